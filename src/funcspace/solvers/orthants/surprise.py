"""The entropy of many variables, as the mean of −log P over drawn functions.

A histogram could never show more than log(draws). Here each drawn function gets its own log P.
Cheap features of a function predict most of that, so a regression, read off at the features' mean
over many more draws, removes most of the variance. The two constants are counted apart, because
in a deep network they may be all that plain draws would show.
"""

import functools
import math

import numpy as np

from funcspace.estimate import Estimate
from funcspace.runtime.blas import single_threaded_blas
from funcspace.runtime.effort import Effort
from funcspace.runtime.streams import Streams
from funcspace.solvers.orthants.draws import BLOCK, FEATURES, Draws
from funcspace.solvers.orthants.field import Field
from funcspace.solvers.orthants.orthant import log_orthants
from funcspace.solvers.orthants.strategy import SINGLE_PRECISION

METHOD = "mean of -log P over drawn functions"
FIRST_FUNCTIONS = 48
FIRST_BLOCKS = 2
MOST_FUNCTIONS = 200_000  # at 32 patterns; fewer in proportion for more


def mean_surprise(field: Field, error: float, effort: Effort) -> Estimate:
    """Return the entropy of the signs of a field on all patterns."""
    size = len(field.factor)
    if size < 2:
        return Estimate.exact(size * math.log(2), METHOD)
    with single_threaded_blas(), effort.runner.progress("Entropy") as bar:
        study = _Study(field, min(max(math.sqrt(error) / 2, 0.03), 0.3), effort)
        most = max(effort.max_draws or MOST_FUNCTIONS * 32 // size, 3 * FEATURES)
        functions, blocks = min(FIRST_FUNCTIONS, most), FIRST_BLOCKS
        while True:
            study.extend(functions, blocks)
            value, scored, cheap = study.entropy()
            stderr = max(math.sqrt(scored + cheap), 1e-14 * value)
            bar.update((error / max(stderr, error)) ** 2, f"± {stderr:.2g}")
            # The scored functions cost far more, so they may keep most of the variance.
            shares = np.array([0.8, max(0.2, 1 - scored / error**2)]) * error**2
            wanted = np.array([scored, cheap]) / shares
            wanted = np.where(wanted > 0.999, np.minimum(1.1 * wanted, (6, 30)), 1)
            more = np.minimum(np.ceil(wanted * (functions, blocks)), most).astype(int)
            if stderr <= error or (more <= (functions, blocks)).all():
                return Estimate(value, stderr, METHOD, "sampled", converged=stderr <= error)
            functions, blocks = more


class _Study:
    """Functions that are not constant: a few with their log P, and many with features alone."""

    def __init__(self, field: Field, error: float, effort: Effort) -> None:
        self._field, self._error, self._effort = field, error, effort
        self._draws = Draws(field)
        self._moments: list[np.ndarray] = []
        self._features, self._surprise = np.empty((0, FEATURES)), np.empty(0)

    def extend(self, functions: int, blocks: int) -> None:
        """Bring the scored functions and the blocks of cheap draws up to these numbers."""
        streams, runner = self._effort.streams, self._effort.runner
        task = functools.partial(_moments, self._draws, streams.child(0))
        self._moments += runner.map(task, range(len(self._moments), blocks))
        if count := functions - len(self._surprise):
            bits = self._draws.functions(count, streams.generator(1, functions))
            effort = Effort(None, None, streams.child(2, functions), runner)
            results = log_orthants(
                self._field, bits, np.full(count, self._error), effort, rough=True
            )
            # The logarithm of a mean weight is low by half its variance.
            surprise = -results["value"] - results["stderr"] ** 2 / 2
            kept = np.isfinite(surprise)  # rounding can, very rarely, draw an impossible function
            self._surprise = np.r_[self._surprise, surprise[kept]]
            self._features = np.r_[self._features, self._draws.features(bits[kept])]

    def entropy(self) -> tuple[float, float, float]:
        """Return the entropy, and its variances from the scored and from the cheap draws."""
        moments, draws = np.mean(self._moments, axis=0), BLOCK * len(self._moments)
        first, second = moments[0], moments[1:]
        centre = first / first[0]
        slopes, noise = _regression(self._features - np.r_[0, centre[1:]], self._surprise)
        shrink = math.exp(self._field.log_shrink)
        varied = min(first[0] * shrink, 1 - 1e-16)  # the chance of not being a constant
        log_constant = math.log((1 - varied) / 2)
        value = varied * slopes[0] - (1 - varied) * log_constant
        # The gradient of that value with respect to the mean weighted features.
        gradient = (
            shrink * np.r_[slopes[0] - slopes[1:] @ centre[1:] + log_constant + 1, slopes[1:]]
        )
        cheap = max(gradient @ second @ gradient - (gradient @ first) ** 2, 0) / draws
        rounding = SINGLE_PRECISION * len(self._field.factor)  # which no averaging removes
        return value, varied**2 * max(noise, rounding**2), cheap


def _regression(design: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, float]:
    """Return least-squares coefficients, and the jackknife variance of the first."""
    scale = np.sqrt((design**2).mean(axis=0)) + 1e-4
    scaled = design / scale
    # A light ridge copes with features that do not vary, or only in one function.
    ridge = np.diag(np.r_[0, np.full(len(scale) - 1, 0.01)])
    solver = np.linalg.solve(scaled.T @ scaled + ridge, scaled.T)
    slopes = solver @ values
    left_out = (values - scaled @ slopes) / (1 - np.einsum("ij,ji->i", scaled, solver))
    return slopes / scale, float(((solver[0] / scale[0] * left_out) ** 2).sum())


def _moments(draws: Draws, streams: Streams, block: int) -> np.ndarray:
    """Return the mean of a block's weighted features, above their mean products."""
    bits, weights = draws.weighted(streams.generator(block))
    weighted = draws.features(bits) * weights[:, None]
    return np.vstack([weighted.mean(axis=0), weighted.T @ weighted / BLOCK])
