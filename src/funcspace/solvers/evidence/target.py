"""What Markov chains sample, and where each of its matrices lies in their memory."""

import dataclasses
import math
from typing import Any, Self

import numpy as np

from funcspace.errors import InputError
from funcspace.machines.network import Network
from funcspace.numerics.lanes import LANE_BYTES
from funcspace.runtime.memory import require_memory
from funcspace.solvers.evidence import hamiltonian as core
from funcspace.solvers.evidence.draws import prior_features, prior_size
from funcspace.solvers.evidence.problem import (
    Problem,
    copying_nodes,
    is_linear,
    weight_draws,
)

SINGLE_CONDITION = 5e4  # beta times the kernel's trace, beyond which float32 is too coarse
MAX_CONDITION = 1e14
BLUR = 1.25  # of a kink, in the distance that a field moves in one step


@dataclasses.dataclass(frozen=True, eq=False)
class Target:
    """What chains sample: a network conditioned on y, in the form that the compiled core takes.

    Attributes:
        basis: Orthonormal columns that span the rows' features; the weights on them are the
            only ones of the first layer that the data inform.
        scale: The factor of the last layer's features, which is moved into y and b.
    """

    network: Network
    x: np.ndarray
    y: np.ndarray
    basis: np.ndarray
    dtype: Any
    scale: float
    prior_variance: float
    layout: core.Layout
    length: int

    @classmethod
    def of(cls, problem: Problem, beta: float, rng: np.random.Generator, threads: int) -> Self:
        """Prepare for precisions up to beta, or refuse what is too large."""
        network, y, nodes = problem.network, problem.ys[0], copying_nodes(problem.network)
        basis = np.linalg.svd(problem.features, full_matrices=False)[2].T
        fan_in = nodes + bool(network.sigma_b) if nodes else basis.shape[1]
        widths = [nodes, *network.hidden_widths]
        scales = [network.sigma_w / math.sqrt(width) if width else 1.0 for width in widths]
        entries = _laid_out(network, y.shape, fan_in, scales, 1)[1]
        require_memory(
            LANE_BYTES * entries * threads + 64 * prior_size(network, len(y)),
            f"Annealing this network on {len(y):,} rows",
            lambda free: "Use fewer rows or threads; for a wide network, ask for method='1/n'.",
        )
        layers = prior_features(network, problem.x, 8, rng)
        variances = [_typical((layer**2).sum(axis=2).mean(axis=1)) for layer in layers]
        variance = max(variances[-1], float((y**2).mean()))
        condition = beta * variance * len(y) if len(y) > 1 else 1.0
        if condition > MAX_CONDITION:
            raise InputError(
                f"At beta={beta:g} the noise is below the rounding error of the network's "
                f"output. Give a beta under {MAX_CONDITION / variance / len(y):.0e}."
            )
        sizes = [*variances, variance, beta, *(scale**2 for scale in scales)]
        single = condition < SINGLE_CONDITION and min(sizes) > 1e-10 and max(sizes) < 1e10
        dtype = np.dtype(np.float32 if single else np.float64)
        layout, length = _laid_out(network, y.shape, fan_in, scales, LANE_BYTES // dtype.itemsize)
        if network.phi.traits.degree == 1 and not is_linear(network):
            layout = layout._replace(blurs=BLUR * np.sqrt(variances))
        return cls(network, problem.x, y, basis, dtype, scales[-1], variances[-1], layout, length)

    @property
    def variance(self) -> float:
        """The larger of the output's prior variance and the mean square of y."""
        return max(self.prior_variance, float((self.y**2).mean()))

    @property
    def lanes(self) -> int:
        return LANE_BYTES // self.dtype.itemsize

    @property
    def cost(self) -> float:
        """The time of one chain's gradient, in multiply-adds of float32."""
        net = self.layout
        units, fan_in = net.layers[:, core.UNITS], net.layers[:, core.FAN_IN]
        padded = net.examples + 4
        layers = float((units * (3 * fan_in + 20)).sum()) * padded
        solving = 2 * padded * net.features * (min(padded, net.features) + net.outputs + 8)
        return (layers + solving + 2000) * 16 / self.lanes

    @property
    def unit_edges(self) -> np.ndarray:
        """Where in θ each unit's incoming weights start, and where the last stop."""
        table = self.layout.layers[self.layout.layers[:, core.SHARED] == 0]
        sizes = np.repeat(table[:, core.FAN_IN], table[:, core.UNITS])
        return np.r_[0, np.cumsum(sizes)] * self.lanes


def _typical(variances: np.ndarray) -> float:
    """Return the median of the draws that are not silent."""
    alive = np.sort(variances[variances > 1e-140])
    return float(alive[len(alive) // 2]) if len(alive) else 1e-140


def _laid_out(
    network: Network, shape: tuple[int, ...], fan_in: int, scales: list[float], lanes: int
) -> tuple[core.Layout, int]:
    """Give every matrix its place, and return the total length too."""
    (examples, outputs), draws, widths = shape, weight_draws(network), network.hidden_widths
    length = 0

    def place(entries: int) -> int:
        nonlocal length
        length += entries * lanes
        return length - entries * lanes

    rows = [fan_in, *(width + bool(network.sigma_b) for width in widths)]
    sizes = {draw: width * count for draw, width, count in zip(draws, widths, rows, strict=False)}
    weights = [place(size) for size in sizes.values()]
    size, copies = length, [place(sum(sizes.values())) for _ in range(4)]
    features = [place(count * examples) for count in rows]
    table = np.zeros((len(widths), 7), np.int64)
    for k, (draw, width) in enumerate(zip(draws, widths, strict=True)):
        # Gradients are taken from the top down, so a layer adds to that of the one above it.
        shared = draws[k + 1 : k + 2] == [draw]
        slopes = place(width * examples)
        table[k] = width, rows[k], weights[draw], features[k], features[k + 1], slopes, shared
    short, long = sorted((examples, rows[-1]))
    matrices = (examples * outputs, short * (short + outputs + long + 1), long * outputs)
    starts = [*copies, features[-1], *map(place, matrices), place(max(rows) * examples + 3)]
    smooth = network.phi.traits.has_slope
    fixed = (
        table,
        np.array(scales),
        np.zeros(len(scales)),
        examples,
        outputs,
        rows[-1],
        smooth,
        size,
    )
    return core.Layout(*fixed, *starts), length
