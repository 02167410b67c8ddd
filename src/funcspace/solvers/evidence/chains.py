"""A group of Markov chains over a network's hidden weights, one in each vector lane."""

import math

import numpy as np

from funcspace.machines.inputs import input_vectors
from funcspace.numerics.lanes import aligned_zeros
from funcspace.runtime.runner import IN_ORDER, spans
from funcspace.solvers.evidence import hamiltonian as core
from funcspace.solvers.evidence.callbacks import Callback
from funcspace.solvers.evidence.draws import copied_features, narrowed
from funcspace.solvers.evidence.problem import (
    copying_nodes,
    input_features,
)
from funcspace.solvers.evidence.target import Target

CALL_COST = 2e8  # multiply-adds per lane between checks for Ctrl-C
MEMORY = 1.0  # how long momentum lasts, in radians of the prior's flow


class Chains:
    """Chains that start from the prior, at precision 0 and with log weight 0."""

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self._target, self._rng, self._net = target, rng, target.layout
        self._phi = Callback(target.network.phi, target.dtype)
        self._work = aligned_zeros(target.length, target.dtype)
        self._state = np.zeros((5, target.lanes))
        self.lanes, self._next_unit = target.lanes, 0
        network, net = target.network, target.layout
        rng.standard_normal(out=self._work[: net.momentum + net.size], dtype=target.dtype)
        self._matrix(net.y, *target.y.shape)[:] = target.y[:, :, None] / target.scale
        if network.sigma_b:
            for layer, scale in zip(net.layers, net.scales[1:], strict=True):
                outputs = self._matrix(layer[core.OUTPUTS], layer[core.UNITS] + 1, net.examples)
                outputs[-1] = network.sigma_b / scale
        self._first = net.layers[0, core.INPUTS] if len(net.layers) else net.last
        self._copies: np.ndarray | None = None
        if nodes := copying_nodes(network):
            self._inputs = input_vectors(network.inputs, target.x).shape[1]
            self._set_copies(rng.integers(self._inputs, size=(target.lanes, nodes)))
        else:
            first = (input_features(network, target.x) @ target.basis).T
            self._matrix(self._first, *first.shape)[:] = first[:, :, None]

    def move(self, precisions: np.ndarray, angles: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Move once at each precision, and return the trace that `hamiltonian.advance` fills."""
        target, count = self._target, len(precisions)
        moves, trace = np.zeros((count, 6)), np.empty((count, 3, target.lanes))
        moves[:, 0], moves[:, 2], moves[:, 4] = precisions * target.scale**2, steps, self._net.size
        moves[:, 1] = angles * self._rng.uniform(0.7, 1.3, count)
        if self._net.smooth:
            moves[:, 5] = np.exp(-angles * steps / MEMORY)
        else:
            moves[:, 1], moves[:, 3:5] = self._sweep(moves[:, 1])

        def run(span: slice) -> None:
            key = self._rng.integers(2**64, dtype=np.uint64)
            phi, state = self._phi.pointer, self._state
            core.advance(self._work, self._net, phi, key, moves[span], state, trace[span])
            if self._copies is not None:
                self._move_copies(self._copies, moves[span.start, 0])
            self._phi.check()

        size = int(CALL_COST / target.cost / (steps.max() + 1)) if self._copies is None else 1
        IN_ORDER.each(run, spans(count, max(size, 1)))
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
            outside = narrowed((first - inside @ basis.T)[None])[0]
            lanes, _, units = weights[0].shape
            free = self._rng.standard_normal((lanes, outside.shape[1], units))
            inside, weights[0] = np.hstack([inside, outside]), np.hstack([weights[0], free])
        return inside[None], weights

    def _sweep(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return angles and parts of θ for moves with no gradient, which take the units in turn.

        A size up to 1 turns one unit by that share of a right angle; a larger one redraws as many.
        """
        edges, counts = self._target.unit_edges, np.maximum(sizes, 1).astype(int)
        units = max(len(edges) - 1, 1)
        first = (self._next_unit + np.cumsum(counts) - counts) % units
        self._next_unit += int(counts.sum())
        parts = edges.take(np.column_stack([first, first + counts]), mode="clip")
        return np.minimum(sizes, 1) * math.pi / 2, parts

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
        core.evaluate(self._work, self._net, self._phi.pointer, precision, 0.0, state)
        taken = state[core.NEW_FIT] + rng.exponential(size=len(copies)) > state[core.FIT]
        state[core.FIT, taken] = state[core.NEW_FIT, taken]
        self._set_copies(np.where(taken[:, None], offered, copies))
