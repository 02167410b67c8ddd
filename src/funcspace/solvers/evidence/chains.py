"""A group of Markov chains over a network's hidden weights, one in each vector lane."""

import dataclasses
import math
from typing import Any, Self

import numpy as np

from funcspace.errors import InputError
from funcspace.machines.inputs import input_vectors
from funcspace.machines.network import Network
from funcspace.numerics.lanes import LANE_BYTES, aligned_zeros
from funcspace.runtime.memory import require_memory
from funcspace.runtime.runner import Runner, spans
from funcspace.solvers.evidence import hamiltonian as core
from funcspace.solvers.evidence.callbacks import Callback
from funcspace.solvers.evidence.draws import copied_features, prior_features, prior_size
from funcspace.solvers.evidence.problem import (
    Problem,
    copying_nodes,
    input_features,
    weight_draws,
)

SINGLE_CONDITION = 5e4  # beta times the kernel's trace, beyond which float32 is too coarse
MAX_CONDITION = 1e14
CALL_COST = 2e8  # multiply-adds per lane between checks for Ctrl-C
_IN_PLACE = Runner(1)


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
        variances = [max(float((layer**2).sum(axis=2).mean()), 1e-140) for layer in layers]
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
        layout = _laid_out(network, y.shape, fan_in, scales, LANE_BYTES // dtype.itemsize)
        return cls(network, problem.x, y, basis, dtype, scales[-1], variances[-1], *layout)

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

    def units(self) -> np.ndarray:
        """Return the start and stop in θ of each unit's incoming weights."""
        table = self.layout.layers[self.layout.layers[:, core.SHARED] == 0]
        ends = np.cumsum(np.repeat(table[:, core.FAN_IN], table[:, core.UNITS])) * self.lanes
        return np.column_stack([np.r_[0, ends[:-1]], ends]) if len(ends) else np.zeros((1, 2))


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
    size, copies = length, [place(sum(sizes.values())) for _ in range(3)]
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
    fixed = (table, np.array(scales), examples, outputs, rows[-1], smooth, size)
    return core.Layout(*fixed, *starts), length


class Chains:
    """Chains that start from the prior, at precision 0 and with log weight 0."""

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self._target, self._rng, self._net = target, rng, target.layout
        self._phi = Callback(target.network.phi, target.dtype)
        self._work = aligned_zeros(target.length, target.dtype)
        self._state = np.zeros((5, target.lanes))
        self.lanes, self._moves_made = target.lanes, 0
        network, net = target.network, target.layout
        rng.standard_normal(out=self._work[: net.size], dtype=target.dtype)
        self._matrix(net.y, *target.y.shape)[:] = target.y[:, :, None] / target.scale
        if network.sigma_b:
            for layer, scale in zip(net.layers, net.scales[1:], strict=True):
                outputs = self._matrix(layer[core.OUTPUTS], layer[core.UNITS] + 1, net.examples)
                outputs[-1] = network.sigma_b / scale
        self._first = net.layers[0, core.INPUTS] if len(net.layers) else net.last
        self._copies = None
        if nodes := copying_nodes(network):
            self._inputs = input_vectors(network.inputs, target.x).shape[1]
            self._set_copies(rng.integers(self._inputs, size=(target.lanes, nodes)))
        else:
            first = (input_features(network, target.x) @ target.basis).T
            self._matrix(self._first, *first.shape)[:] = first[:, :, None]

    def move(self, precisions: np.ndarray, angles: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Make a move at each precision. Return (moves, log weight | acceptance | energy, lanes)."""
        target, count = self._target, len(precisions)
        moves, trace = np.zeros((count, 5)), np.empty((count, 3, target.lanes))
        moves[:, 0], moves[:, 2], moves[:, 4] = precisions * target.scale**2, steps, self._net.size
        moves[:, 1] = angles * self._rng.uniform(0.7, 1.3, count)
        if not self._net.smooth:  # with no gradient to follow, only one unit can move far
            units = target.units()
            moves[:, 3:] = units[(self._moves_made + np.arange(count)) % len(units)]
        self._moves_made += count

        def run(span: slice) -> None:
            key = self._rng.integers(2**64, dtype=np.uint64)
            phi, state = self._phi.pointer, self._state
            core.advance(self._work, self._net, phi, key, moves[span], state, trace[span])
            if self._copies is not None:
                self._move_copies(self._copies, moves[span.start, 0])
            self._phi.check()

        size = int(CALL_COST / target.cost / (steps.max() + 1)) if self._copies is None else 1
        _IN_PLACE.each(run, spans(count, max(size, 1)))
        trace[:, 2] *= target.scale**2
        # A draw that overflows or fails to factor lies far out, where the target vanishes.
        trace[:, 0][np.isnan(trace[:, 0])] = -math.inf
        return np.nan_to_num(trace, copy=False, neginf=-math.inf)

    def snapshot(self, x: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the first features of some rows, and weights for `hidden_features`."""
        network, basis = self._target.network, self._target.basis
        table = self._net.layers[self._net.layers[:, core.SHARED] == 0]
        columns = table[:, [core.WEIGHTS, core.UNITS, core.FAN_IN]]
        weights = [np.array(self._matrix(*layer).T, float, order="C") for layer in columns]
        if self._copies is not None:
            return copied_features(network, x, self._copies), weights
        first = input_features(network, x)
        inside = first @ basis
        if len(basis) > basis.shape[1] and len(x) > self._net.examples:
            # Test rows also meet weights that the training rows leave at their prior.
            outside = np.linalg.qr((first - inside @ basis.T).T, mode="r").T
            lanes, _, units = weights[0].shape
            free = self._rng.standard_normal((lanes, outside.shape[1], units))
            inside, weights[0] = np.hstack([inside, outside]), np.hstack([weights[0], free])
        return inside[None], weights

    def _matrix(self, start: int, rows: int, columns: int) -> np.ndarray:
        size = rows * columns * self._target.lanes
        return self._work[start : start + size].reshape(rows, columns, -1)

    def _set_copies(self, copies: np.ndarray) -> None:
        first = copied_features(self._target.network, self._target.x, copies).T
        self._matrix(self._first, *first.shape[:2])[:] = first / self._net.scales[0]
        self._copies = copies

    def _move_copies(self, copies: np.ndarray, precision: float) -> None:
        """Offer one node of layer 0 another input, by Metropolis's rule."""
        state, offered, rng = self._state, copies.copy(), self._rng
        offered[:, rng.integers(copies.shape[1])] = rng.integers(self._inputs, size=len(copies))
        self._set_copies(offered)
        core.evaluate(self._work, self._net, self._phi.pointer, precision, state)
        taken = state[core.NEW_FIT] + rng.exponential(size=len(copies)) > state[core.FIT]
        state[core.FIT, taken] = state[core.NEW_FIT, taken]
        self._set_copies(np.where(taken[:, None], offered, copies))
