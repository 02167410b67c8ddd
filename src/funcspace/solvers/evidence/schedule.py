"""The path of an annealing run: where it pauses, how many moves each leg gets, and how large."""

import dataclasses
import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Self

import numpy as np

from funcspace.solvers.evidence.chains import Chains
from funcspace.solvers.evidence.target import Target

LEG = 0.4  # the longest leg of the path, in log(1 + b / base)
MAX_LEGS = 64
TRAJECTORY = 0.4  # in radians of the prior's flow; momentum carries over from move to move
MAX_STEPS = 24
PILOT_MOVES = 3  # per leg
HOLD = 8  # moves without a gradient between changes of the precision


@dataclasses.dataclass(frozen=True)
class Schedule:
    """Legs that raise the precision b from 0, each evenly in log(1 + b / base).

    Attributes:
        largest: The largest step size.
        ends: The precision at which each leg ends. All those asked for are among them.
        angles, moves: Each leg's step size and number of moves.
    """

    smooth: bool
    largest: float
    base: float
    ends: np.ndarray
    angles: np.ndarray
    moves: np.ndarray

    @classmethod
    def first(cls, target: Target, precisions: Sequence[float]) -> Self:
        """Return a short schedule whose step sizes are still to be found."""
        base = 1 / (math.sqrt(target.y.size) * target.variance)
        length = math.log1p(precisions[-1] / base)
        legs = min(MAX_LEGS, math.ceil(length / LEG) + 1)
        ends = np.union1d(base * np.expm1(length * np.arange(1, legs) / legs), precisions)
        smooth, count = target.layout.smooth, len(ends)
        largest = 0.8 if smooth else max(len(target.unit_edges) / 2, 1)
        return cls(smooth, largest, base, ends, np.full(count, 0.75 * largest), np.ones(count, int))

    @property
    def steps(self) -> np.ndarray:
        """How many gradients a move of each leg follows."""
        if not self.smooth:
            return np.ones_like(self.moves)
        return np.clip(np.ceil(TRAJECTORY / self.angles), 2, MAX_STEPS).astype(int)

    @property
    def evaluations(self) -> int:
        return int(self.moves @ (self.steps + self.smooth))

    def path(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the leg and the precision of every move."""
        leg = np.repeat(np.arange(len(self.ends)), self.moves)
        left = np.cumsum(self.moves)[leg] - 1 - np.arange(len(leg))
        if not self.smooth:
            left -= left % HOLD
        marks = np.log1p(np.r_[0, self.ends] / self.base)
        between = np.expm1(marks[leg + 1] - np.diff(marks)[leg] * left / self.moves[leg])
        return leg, np.where(left > 0, self.base * between, self.ends[leg])

    def piloted(self, chains: Chains) -> tuple["Schedule", np.ndarray]:
        """Find step sizes on the way, and return the log weights at each leg's end too."""
        pilot = dataclasses.replace(self, angles=self.angles.copy(), moves=self.moves * PILOT_MOVES)
        angle, log_weights = self.angles[:1], np.empty((len(self.ends), chains.lanes))
        for leg, precision in zip(*pilot.path(), strict=True):
            pilot.angles[leg] = angle[0]
            trace = chains.move(np.array([precision]), angle, pilot.steps[leg : leg + 1])[0]
            angle = self._bounded(angle * math.exp(trace[1].mean() - self._acceptance))
            log_weights[leg] = trace[0]
        return pilot, log_weights

    def retuned(self, acceptance: np.ndarray) -> "Schedule":
        """Return the schedule with step sizes corrected for each leg's rate of acceptance."""
        # A Gaussian energy error of deviation s is accepted at the rate 2Φ(−s/2).
        rates = np.clip(np.r_[self._acceptance, acceptance], 0.02, 0.995)
        errors = np.array([NormalDist().inv_cdf(rate / 2) for rate in rates])
        factors = np.clip(np.sqrt(errors[0] / errors[1:]), 0.5, 1.5)
        return dataclasses.replace(self, angles=self._bounded(self.angles * factors))

    def stretched(self, factor: float, log_weights: np.ndarray) -> "Schedule":
        """Return the cheapest schedule whose log weights vary `factor` times less than these.

        A leg's variance falls as one over its moves, so they go as √(variance · moves / cost).
        """
        alive = log_weights[:, np.isfinite(log_weights[-1])]
        gains = np.diff(alive, axis=0, prepend=0)
        friction = np.array([spread(leg) for leg in gains]) * self.moves + 1e-12
        shares = np.sqrt(friction / (self.steps + 1))
        moves = shares * factor * (friction / shares).sum() / (friction / self.moves).sum()
        return dataclasses.replace(self, moves=np.ceil(np.clip(moves, 1, 1e9)).astype(int))

    def shrunk(self, factor: float) -> "Schedule":
        return dataclasses.replace(self, moves=np.maximum((self.moves * factor).astype(int), 1))

    @property
    def _acceptance(self) -> float:
        return 0.8 if self.smooth else 0.35

    def _bounded(self, angles: np.ndarray) -> np.ndarray:
        return np.clip(angles, 1e-9, self.largest)


def spread(log_weights: np.ndarray) -> float:
    """Return their variance, with stragglers drawn in: those weigh nothing, however low."""
    ordered = np.sort(log_weights[np.isfinite(log_weights)])
    if len(ordered) < 2:
        return 1e6
    floor = 2 * ordered[len(ordered) // 2] - ordered[-1]
    return float(np.maximum(ordered, floor).var(ddof=1))
