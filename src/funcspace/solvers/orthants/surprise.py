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
from funcspace.numerics.normal import draw_between
from funcspace.numerics.random import fill_normal
from funcspace.runtime.blas import single_threaded_blas
from funcspace.runtime.effort import Effort
from funcspace.runtime.streams import Streams
from funcspace.solvers.orthants.field import Field
from funcspace.solvers.orthants.orthant import log_orthants

METHOD = "mean of -log P over drawn functions"
FIRST_FUNCTIONS = 64
FIRST_BLOCKS = 4
MOST_FUNCTIONS = 200_000  # at 32 patterns; fewer in proportion for more
BLOCK = 512  # cheap draws made at a time


def mean_surprise(field: Field, error: float, effort: Effort) -> Estimate:
    """Return the entropy of the signs of a field on all patterns."""
    size = len(field.factor)
    if size < 2:
        return Estimate.exact(size * math.log(2), METHOD)
    with single_threaded_blas(), effort.runner.progress("Entropy") as bar:
        study = _Study(field, min(error / 3, 0.3), effort)
        most = max(effort.max_draws or MOST_FUNCTIONS * 32 // size, FIRST_FUNCTIONS // 2)
        functions, blocks = min(FIRST_FUNCTIONS, most), FIRST_BLOCKS
        while True:
            study.extend(functions, blocks)
            value, scored, cheap = study.entropy()
            stderr = max(math.sqrt(scored + cheap), 1e-14 * value)
            bar.update((error / max(stderr, error)) ** 2, f"± {stderr:.2g}")
            # Four fifths of the variance go to the scored functions, which cost far more.
            wanted = np.clip(1.1 * np.array([scored / 0.8, cheap / 0.2]) / error**2, 1, 6)
            more = np.minimum(np.ceil(wanted * (functions, blocks)), most).astype(int)
            if stderr <= error or (more <= (functions, blocks)).all():
                return Estimate(value, stderr, METHOD, "sampled", converged=stderr <= error)
            functions, blocks = more


class _Study:
    """Functions that are not constant: a few with their log P, and many with features alone."""

    def __init__(self, field: Field, error: float, effort: Effort) -> None:
        self._field, self._error, self._effort = field, error, effort
        self._draws = _Draws(field)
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
            self._features = np.r_[self._features, features(bits[kept])]

    def entropy(self) -> tuple[float, float, float]:
        """Return the entropy, and its variances from the scored and from the cheap draws."""
        moments, draws = np.mean(self._moments, axis=0), BLOCK * len(self._moments)
        first, second = moments[0], moments[1:]
        centre = first / first[0]
        slopes, noise = _regression(self._features - np.r_[0, centre[1:]], self._surprise)
        shrink = math.exp(self._field.log_shrink)
        varied = min(first[0] * shrink, 1 - 1e-16)  # the chance of not being a constant
        log_constant = math.log((1 - varied) / self._draws.constants)
        value = varied * slopes[0] - (1 - varied) * log_constant
        # The gradient of that value with respect to the mean weighted features.
        gradient = (
            shrink * np.r_[slopes[0] - slopes[1:] @ centre[1:] + log_constant + 1, slopes[1:]]
        )
        cheap = max(gradient @ second @ gradient - (gradient @ first) ** 2, 0) / draws
        return value, varied**2 * noise, cheap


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


class _Draws:
    """Draws functions that are not constant, with weights whose mean is their total chance."""

    def __init__(self, field: Field) -> None:
        self._field = field
        common = field.factor[:, 0]
        self.constants = 2
        self._conditioned = bool((common > 0.5).all())
        scale = common[:, None] if self._conditioned else 1.0
        self._factor = (field.factor / scale).astype(np.float32)

    def weighted(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the bits and weights of a block of draws."""
        z = np.empty((BLOCK, self._factor.shape[1]), np.float32)
        fill_normal(rng.integers(2**64, dtype=np.uint64), z.ravel(), z.size)
        if not self._conditioned:
            x = z @ self._factor.T
            return self._field.bits(x), ((x.min(axis=1) < 0) & (x.max(axis=1) > 0)).astype(float)
        # The mode that all rows share is drawn last, from where it leaves both signs.
        z[:, 0] = 0
        x = z @ self._factor.T
        low, high = -x.max(axis=1).astype(float), -x.min(axis=1).astype(float)
        uniform = rng.random(BLOCK)
        common, log_mass = draw_between(low, high, uniform)
        narrow = high - low < 0.01  # where the density is flat, and the mass would lose digits
        flat = (high - low) * np.exp(-((low + high) ** 2) / 8) / math.sqrt(2 * math.pi)
        x += np.where(narrow, low + uniform * (high - low), common)[:, None]
        return self._field.bits(x), np.where(narrow, flat, np.exp(log_mass))

    def functions(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return the bits of functions drawn in proportion to their weights."""
        found, ceiling = [], 0.0
        while sum(map(len, found)) < count:
            bits, weights = self.weighted(rng)
            ceiling = ceiling or min(1.0, 2 * weights.max())
            found.append(bits[rng.random(BLOCK) * ceiling < weights])
        return np.concatenate(found)[:count]


def _moments(draws: _Draws, streams: Streams, block: int) -> np.ndarray:
    """Return the mean of a block's weighted features, above their mean products."""
    bits, weights = draws.weighted(streams.generator(block))
    weighted = features(bits) * weights[:, None]
    return np.vstack([weighted.mean(axis=0), weighted.T @ weighted / BLOCK])


FEATURES = 8


def features(bits: np.ndarray) -> np.ndarray:
    """Return what predicts log P: a constant, the balance, and the Walsh power by degree."""
    count, size = bits.shape
    rows, columns, by_degree, log_choices = _tables(size)
    spins = (1 - 2 * bits.astype(np.float32)).reshape(count, len(rows), len(columns))
    walsh = (rows @ (spins.reshape(-1, len(columns)) @ columns).reshape(spins.shape)).reshape(
        count, size
    )
    power = (walsh * walsh @ by_degree).astype(float) / size**2
    balance = log_choices[np.count_nonzero(bits, axis=1)] / size
    return np.c_[np.ones(count), balance, np.sqrt(abs(1 - power[:, 0])), power]


@functools.cache
def _tables(size: int) -> tuple[np.ndarray, ...]:
    def hadamard(order: int) -> np.ndarray:
        codes = np.arange(order)
        return np.where(np.bitwise_count(codes[:, None] & codes) & 1, -1, 1).astype(np.float32)

    degree = np.bitwise_count(np.arange(size))
    by_degree = np.c_[degree[:, None] == np.arange(4), degree].astype(np.float32)
    log_factorial = np.r_[0, np.log(np.arange(1, size + 1)).cumsum()]
    log_choices = log_factorial[-1] - log_factorial - log_factorial[::-1]
    return hadamard(size // 32), hadamard(32), by_degree, log_choices
