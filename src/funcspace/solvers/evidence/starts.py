"""Where annealed chains start: the prior, perhaps with each hidden layer's fields rescaled."""

import dataclasses
import math
from typing import Self

import numpy as np

from funcspace.solvers.evidence.draws import activated, narrowed
from funcspace.solvers.evidence.problem import Problem
from funcspace.solvers.evidence.silence import ANY, reviving_signs

DRAWS = 24  # enough to place a median well within a factor of e
# Scales change little beyond these sizes, so larger problems are measured on a part.
MAX_ROWS, MAX_WIDTH = 128, 512
TINY = 1e-300  # stands for a variance of 0, whose logarithm is needed


@dataclasses.dataclass(frozen=True, eq=False)
class Start:
    """A law from which chains start, and the size of what its networks compute.

    Attributes:
        log_gains: The log of what multiplies each hidden layer's fields. Annealing takes it to 0.
        log_variances: The median log variance of each hidden layer's fields, then of the output.
        spread: The standard deviation of the output's log variance between draws.
        alive: The chance that no layer is silent. The two figures above are given that.
        region: Which networks chains may visit, as in `silence`.
        cost: About how many nats the prior charges for undoing the gains.
        jumps: If not 0, chains also rescale single units, to weights of about exp(−jumps).
    """

    log_gains: np.ndarray
    log_variances: np.ndarray
    spread: float
    alive: float
    region: int = ANY
    cost: float = 0.0
    jumps: float = 0.0

    @property
    def rescaled(self) -> bool:
        return bool(self.log_gains.any())

    @classmethod
    def measured(
        cls, problem: Problem, rng: np.random.Generator, wanted: np.ndarray | None = None
    ) -> Self:
        """Measure the prior, or rescale it layer by layer to the `wanted` log variances."""
        network = problem.network
        features = problem.features[None, some_rows(problem)]
        log_gains, log_variances, log_alive = [], [], np.zeros(DRAWS)
        for layer, width in enumerate(network.hidden_widths):
            below = narrowed(features)
            fields = below @ rng.standard_normal((DRAWS, below.shape[2], min(width, MAX_WIDTH)))
            typical = float(np.median(log_variance(below)))
            log_gain = 0.0 if wanted is None else (wanted[layer] - typical) / 2
            fields *= math.exp(log_gain)
            signs, log_chance = reviving_signs(network.phi, fields, rng)
            features = activated(network, fields * signs)
            log_gains.append(log_gain)
            log_variances.append(typical + 2 * log_gain)
            log_alive += log_chance
        outputs = log_variance(features)
        log_variances.append(float(np.median(outputs)))
        alive = float(np.exp(log_alive).mean())
        return cls(np.array(log_gains), np.array(log_variances), float(outputs.std()), alive)


def some_rows(problem: Problem) -> slice:
    """Return evenly spaced rows, no more than `MAX_ROWS`."""
    return slice(None, None, math.ceil(problem.examples / MAX_ROWS))


def log_variance(features: np.ndarray) -> np.ndarray:
    """Return, for each draw, the log variance of the next layer's fields, averaged over rows."""
    return np.log(np.maximum((features**2).sum(axis=2).mean(axis=1), TINY))
