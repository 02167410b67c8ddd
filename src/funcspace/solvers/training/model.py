"""A finite network's parameters: their layout, their first draw, and what they compute."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from funcspace.machines.network import Network
from funcspace.runtime.streams import Streams

MAX_UNROLLED = 16  # more equal layers than this are stacked, so that they compile once
START, SHUFFLE = range(2)  # the branches of the random streams

Parameters = dict[str, Any]


class Block(NamedTuple):
    """Consecutive layers of one shape: `uses` of them, with `draws` distinct matrices."""

    fan_in: int
    fan_out: int
    uses: int = 1
    draws: int = 1


@dataclasses.dataclass(frozen=True)
class Model:
    """A network with its numbers of inputs and outputs.

    The parameters of block k are "weights{k}", of shape (draws, fan_in, fan_out), and
    "biases{k}", of shape (draws, fan_out). "copies" lists the inputs that a random layer 0 copies.
    """

    network: Network
    inputs: int
    outputs: int
    train_biases: bool

    @functools.cached_property
    def blocks(self) -> tuple[Block, ...]:
        network = self.network
        widths: list[Any] = [self.inputs, *network.hidden_widths]
        if network.random_first_layer:
            widths[0] = widths[1] if len(widths) > 1 else network.width
        shapes = list(itertools.pairwise(widths))
        own = 0 if network.random_first_layer else 1  # a matrix on the inputs is never shared
        blocks = [Block(*shape) for shape in shapes[:own]]
        for shape, equal in itertools.groupby(shapes[own:]):
            uses = len(list(equal))
            if network.recurrent or uses > MAX_UNROLLED:
                blocks.append(Block(*shape, uses, 1 if network.recurrent else uses))
            else:
                blocks += [Block(*shape)] * uses
        return (*blocks, Block(widths[-1], self.outputs))

    @functools.cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {}
        for k, block in enumerate(self.blocks):
            shapes[f"weights{k}"] = (block.draws, block.fan_in, block.fan_out)
            if self.train_biases or self.network.sigma_b:
                shapes[f"biases{k}"] = (block.draws, block.fan_out)
        if self.network.random_first_layer:
            shapes["copies"] = (self.blocks[0].fan_in,)
        return shapes

    @property
    def trained(self) -> list[str]:
        """The names of the parameters that training changes."""
        kinds = ("weights", "biases") if self.train_biases else ("weights",)
        return [name for name in self.shapes if name.startswith(kinds)]

    @property
    def size(self) -> int:
        """The number of trained parameters."""
        return sum(math.prod(self.shapes[name]) for name in self.trained)

    @property
    def products(self) -> int:
        """The multiplications that one row's outputs take."""
        return sum(block.uses * block.fan_in * block.fan_out for block in self.blocks)

    def drawn(self, streams: Streams, run: int) -> Parameters:
        """Draw the parameters from which a run starts."""
        network, rng = self.network, streams.generator(START, run)
        drawn: Parameters = {}
        if network.random_first_layer:
            drawn["copies"] = rng.integers(self.inputs, size=self.shapes["copies"], dtype=np.int32)
        # The readout comes first, so that sharing the hidden layers leaves it as it was.
        for k in np.roll(range(len(self.blocks)), 1):
            shape = self.shapes[f"weights{k}"]
            if network.weights == "uniform":
                unit = (rng.random(shape, np.float32) - 0.5) * math.sqrt(12)
            else:
                unit = rng.standard_normal(shape, np.float32)
            drawn[f"weights{k}"] = unit * (network.sigma_w / math.sqrt(shape[1]))
            biases = rng.standard_normal(shape[::2], np.float32) * network.sigma_b
            drawn[f"biases{k}"] = biases + 0.0  # the sum turns −0.0 into 0.0
        return {name: drawn[name] for name in self.shapes}

    def layers(self, parameters: Mapping[str, Any]) -> Iterator[tuple[Any, Any]]:
        """Yield each layer's weights and its biases or None. Axes of runs may come first."""
        for k, block in enumerate(self.blocks):
            weights, biases = parameters[f"weights{k}"], parameters.get(f"biases{k}")
            for use in range(block.uses):
                draw = use % block.draws
                yield weights[..., draw, :, :], None if biases is None else biases[..., draw, :]

    def fields(self, parameters: Mapping[str, np.ndarray], x: np.ndarray) -> np.ndarray:
        """Return the outputs of many runs on rows, as (runs, rows, outputs), with NumPy."""
        fields = x[:, parameters["copies"]].swapaxes(0, 1) if "copies" in parameters else x
        for layer, (weights, biases) in enumerate(self.layers(parameters)):
            fields = (self.network.phi.value(fields) if layer else fields) @ weights
            if biases is not None:
                fields += biases[:, None]
        return fields
