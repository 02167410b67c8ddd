"""Running sums of importance weights, and the error of their mean."""

import numpy as np

from funcspace.numerics.normal import FAR

# With fewer draws per unit of relative variance, the variance is itself a guess. Weights that are
# not tame have heavier tails the more they vary, and need up to the second number.
FEWEST_DRAWS, AMPLE_DRAWS = 200, 2500
GROWTH = 9  # how many times more draws a round may bring


def summarised(log_weights: np.ndarray) -> np.ndarray:
    """Return each row's count, its largest entry, and the sums of w and w² relative to that."""
    largest = log_weights.max(axis=1)
    weights = np.exp(log_weights - largest[:, None])
    count = np.full(len(weights), weights.shape[1])
    return np.array([count, largest, weights.sum(axis=1), np.einsum("ij,ij->i", weights, weights)])


class Tally:
    """The weights drawn so far for each of several problems."""

    def __init__(self, log_scale: np.ndarray, tame: bool) -> None:
        self._log_scale, self._tame = log_scale, tame
        self.draws, self._sum, self._squares = np.zeros((3, len(log_scale)))
        self._largest = np.full(len(log_scale), -(FAR**3))

    def add(self, problems: np.ndarray, summaries: np.ndarray) -> None:
        """Take in the `summarised` rows of weights, given the problem that each belongs to."""
        counts, largest, sums, squares = summaries
        top, size = self._largest.copy(), len(self.draws)
        np.maximum.at(top, problems, largest)
        old, new = np.exp(self._largest - top), np.exp(largest - top[problems])
        self.draws += np.bincount(problems, counts, size)
        self._sum = self._sum * old + np.bincount(problems, sums * new, size)
        self._squares = self._squares * old**2 + np.bincount(problems, squares * new**2, size)
        self._largest = top

    @property
    def value(self) -> np.ndarray:
        """The logarithm of the mean weight."""
        empty = self._largest < -FAR / 2
        return np.where(
            empty, -np.inf, self._log_scale + self._largest + np.log(self._sum / self.draws)
        )

    @property
    def variance(self) -> np.ndarray:
        """The variance of the weights over their squared mean."""
        variance = np.maximum(self._squares * self.draws / self._sum**2 - 1, 0)
        return np.where(self._largest < -FAR / 2, np.inf, variance)

    @property
    def stderr(self) -> np.ndarray:
        """The error of `value`. The largest weight counts twice, for those yet to be seen."""
        outlier = self.draws / self._sum - 1
        return np.sqrt(self.variance / self.draws + (outlier / self.draws) ** 2)

    def needed(self, error: np.ndarray) -> np.ndarray:
        """Return how many draws in all would give an error, and one that can be trusted."""
        variance = self.variance
        trusted = (
            FEWEST_DRAWS
            if self._tame
            else np.minimum(FEWEST_DRAWS * (1 + 8 * variance), AMPLE_DRAWS)
        )
        return np.maximum(self.draws * (self.stderr / error) ** 2, trusted * variance)

    def wanted(self, error: np.ndarray) -> np.ndarray:
        """Return how many more draws to make in the next round."""
        short = self.needed(error) / self.draws
        return np.where(short > 1, self.draws * np.minimum(1.15 * short - 1, GROWTH), 0)
