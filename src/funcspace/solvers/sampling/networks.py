"""Drawing finite networks, by whichever path costs less."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from funcspace.machines.activations.builtin import Linear
from funcspace.machines.inputs import input_vectors
from funcspace.machines.network import Network
from funcspace.numerics.lanes import aligned_zeros
from funcspace.runtime.memory import require_memory
from funcspace.runtime.runner import IN_ORDER, spans
from funcspace.solvers.sampling import fields, weights
from funcspace.solvers.sampling.blocks import draw_keys, in_stages
from funcspace.solvers.sampling.patterns import Patterns
from funcspace.solvers.sampling.plan import Plan, activate, planned

PATHS: dict[str, Any] = {path.METHOD: path for path in (weights, fields)}
BATCH_BYTES = 2**20  # of the draws that go through a layer together, when Python has a part in it


@dataclasses.dataclass(frozen=True)
class NetworkSampler:
    """Draws a network of finite width, or a perceptron of uniform weights."""

    network: Network
    patterns: Patterns
    plan: Plan
    method: str
    cost: float

    @staticmethod
    def of(
        network: Network, rows: np.ndarray, *, precise: bool = False, explicit: bool = False
    ) -> "NetworkSampler":
        """Plan the draws. `precise` insists on float64, and `explicit` on drawing every weight."""
        patterns = Patterns.of(network, rows)
        plan = planned(network, input_vectors(network.inputs, patterns.rows), precise=precise)
        cost, method = min(
            (path.cost(plan), name)
            for name, path in PATHS.items()
            if path is weights or not explicit
        )
        require_memory(
            PATHS[method].draw_bytes(plan),
            f"One network of width {plan.widths.max():,} on {plan.patterns:,} patterns",
            lambda free: "Use fewer nodes or patterns, or width=None for infinite width.",
        )
        if not network.phi.traits.compiled:
            cost += 2.0 * plan.patterns * float(plan.widths[1:].sum())
        return NetworkSampler(network, patterns, plan, method, cost * plan.inputs.itemsize / 4)

    @property
    def length(self) -> int:
        return len(self.patterns.source)

    @property
    def free_bits(self) -> int:
        return self.plan.patterns

    def draw(self, key: np.uint64, span: slice) -> np.ndarray:
        keys, plan, phi = draw_keys(key, span), self.plan, self.network.phi
        path, depth = PATHS[self.method], self.network.depth
        outputs = self._outputs(len(keys))
        if phi.traits.compiled:
            work = path.workspace(plan, 1)
            in_stages(
                lambda start, stop: path.advance(phi, plan, work, keys, start, stop, outputs),
                depth,
                self.cost if len(keys) == 1 else 0,
            )
        else:
            for layer in self.layers(keys, depth):
                if layer.number == depth:
                    outputs[layer.batch, : plan.patterns] = layer.fields[:, 0]
        return self.patterns.tables(outputs)

    def layers(self, keys: np.ndarray, depth: int) -> Iterator["Layer"]:
        """Take batches of draws down to a depth, yielding each layer before its activation."""
        plan, path = self.plan, PATHS[self.method]
        size = min(len(keys), max(1, BATCH_BYTES // path.draw_bytes(plan)))
        work, outputs = path.workspace(plan, size), self._outputs(size)
        for batch in spans(len(keys), size):
            count = batch.stop - batch.start
            for layer in IN_ORDER.steps(range(1, depth + 1)):
                path.advance(Linear(), plan, work, keys[batch], layer - 1, layer, outputs)
                if layer < self.network.depth:
                    states = path.layer_states(plan, work, layer)[:count]
                else:
                    gain = plan.sigma_w / math.sqrt(plan.widths[-2])
                    states = gain * outputs[:count, None, : plan.patterns]
                yield Layer(batch, layer, states, work.excess[:count], work.log_scales[:count])
                if layer < depth:
                    states[...] = self.activated(states)

    def activated(self, fields: np.ndarray) -> np.ndarray:
        if not self.network.phi.traits.compiled:
            return self.network.phi.value(fields)
        states = fields.copy(order="K")
        activate(self.network.phi, states.ravel(order="K"), 0, states.size, 1.0)
        return states

    def _outputs(self, draws: int) -> np.ndarray:
        return aligned_zeros((draws, self.plan.inputs.shape[1]), self.plan.inputs.dtype)


@dataclasses.dataclass(frozen=True)
class Layer:
    """The fields of one layer, draws × nodes × patterns. They are valid until the next is made.

    Attributes:
        excess: The logarithm of the factor that the fields of each draw and pattern lack.
        log_scales: The same for the states that the activation makes of them.
    """

    batch: slice
    number: int
    fields: np.ndarray
    excess: np.ndarray
    log_scales: np.ndarray
