"""Going through the layers: marginals are held to their exact values, and cycles are skipped."""

import collections
import decimal
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Protocol, TypeVar

import numpy as np

from funcspace.errors import InputError
from funcspace.machines.circuit import Circuit
from funcspace.runtime.runner import Runner
from funcspace.solvers.circuits.marginals import Chances, orbit, true_weights

State = TypeVar("State")

PERIOD = 12  # a cycle is found if its length divides this
SMALLEST_HELD = 1e-100  # a rarer output has no unstable point nearby, and is left alone


class TooCostly(InputError):
    """An exact method would take too long; another method may still answer."""


class Layers(Protocol[State]):
    """A way to hold the law of a node's outputs on some patterns."""

    def start(self) -> State:
        """Return the law in layer 0."""

    def advance(self, state: State, marginals: np.ndarray) -> State:
        """Return the next layer's law, given each pattern's exact chances of False and True."""

    def logs(self, state: State) -> np.ndarray:
        """Return numbers that are equal in two states only if the laws are."""


def at_depths(
    layers: Layers[State],
    circuit: Circuit,
    leaves: np.ndarray,
    depths: Sequence[int],
    runner: Runner,
) -> Iterator[State]:
    """Yield the law at each of the ascending depths.

    Args:
        leaves: The bits that layer 0 can copy, with shape (leaves, patterns).
    """
    state = layers.start()
    if depths[-1] == 0:
        yield state
        return
    counts, kinds = np.unique(leaves.sum(axis=0), return_inverse=True)
    weights = true_weights(circuit)
    orbits = [orbit(weights, Fraction(int(count), len(leaves))) for count in counts]
    history = collections.deque([[next(o) for o in orbits]], maxlen=2 * PERIOD + 1)
    recent = collections.deque([state], maxlen=PERIOD + 1)
    depth, settled = 0, False
    with runner.progress("Layers") as bar:
        for wanted in depths:
            while depth < wanted and not settled:
                history.append([next(o) for o in orbits])
                recent.append(layers.advance(recent[-1], np.array(history[-1], float)[kinds]))
                depth += 1
                if depth % PERIOD == 0 and depth > PERIOD and _at_rest(list(history)[::PERIOD]):
                    settled = _same_logs(layers.logs(recent[0]), layers.logs(recent[-1]))
                bar.update(depth / depths[-1])
            yield recent[-1 - (depth - wanted) % PERIOD]


def _at_rest(marginals: list[list[Chances]]) -> bool:
    """Tell whether three looks show marginals that stop, not creep off an unstable point."""
    first, second, third = np.array(marginals).reshape(3, -1)
    with decimal.localcontext(decimal.Context(traps=[])):
        change = abs(third - second)
        return bool((change <= abs(second - first)).all() and (change * 10**14 <= third).all())


def _same_logs(before: np.ndarray, after: np.ndarray) -> bool:
    return before.shape == after.shape and np.allclose(before, after, rtol=2e-15, atol=1e-13)


def corrections(mass: np.ndarray, bits: np.ndarray, marginals: np.ndarray) -> np.ndarray:
    """Return factors near 1 that give each pattern in turn its exact marginal.

    Args:
        mass: The probabilities of some strings of outputs.
        bits: Their outputs, with shape (patterns, strings).
    """
    factors = np.ones(len(mass))
    for row, exact in zip(bits, marginals, strict=True):
        if min(exact) > SMALLEST_HELD:
            factors *= (exact / np.bincount(row, mass * factors, 2))[row]
    return factors
