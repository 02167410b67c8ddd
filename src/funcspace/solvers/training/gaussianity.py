"""How far a layer's weights are from a Gaussian."""

import functools
import math

import numpy as np

BINS = 50
NULL_SAMPLES = 400
MAX_NULL_SIZE = 20_000  # beyond it, the null's mean and spread fall as 1 / size, to a few percent


def divergence(weights: np.ndarray) -> float:
    """Return KL(histogram ‖ normal) of standardised weights, or NaN if they have no spread.

    The bins are equal and span the data, with the outer two reaching to infinity.
    """
    from scipy.special import log_ndtr

    z = _standardised(weights)
    if not np.isfinite(z).all():
        return math.nan
    counts, edges = np.histogram(z, BINS)
    edges[0], edges[-1] = -np.inf, np.inf
    # Each bin is mirrored into the left tail, where its probability does not cancel.
    left = edges[:-1] < -edges[1:]
    low, high = np.where(left, edges[:-1], -edges[1:]), np.where(left, edges[1:], -edges[:-1])
    log_q = log_ndtr(high) + np.log1p(-np.exp(log_ndtr(low) - log_ndtr(high)))
    seen = counts > 0
    shares = counts[seen] / z.size
    return float(shares @ (np.log(shares) - log_q[seen]))


def measures(weights: np.ndarray, start: np.ndarray) -> tuple[float, float, float, float]:
    """Return the divergence now and at the start, the excess kurtosis, and the growth in scale."""
    squares = _standardised(weights) ** 2
    with np.errstate(all="ignore"):
        growth = weights.std(dtype=np.float64) / start.std(dtype=np.float64)
    return divergence(weights), divergence(start), float(np.mean(squares**2) - 3), float(growth)


def _standardised(weights: np.ndarray) -> np.ndarray:
    values = weights.astype(np.float64).ravel()
    with np.errstate(all="ignore"):
        return (values - values.mean()) / values.std()


@functools.cache
def null(size: int) -> tuple[float, float]:
    """Return the mean and standard deviation of `divergence` on this many Gaussian weights."""
    drawn = min(size, MAX_NULL_SIZE)
    rng = np.random.default_rng(drawn)
    values = np.array([divergence(rng.standard_normal(drawn)) for _ in range(NULL_SAMPLES)])
    return float(values.mean() * drawn / size), float(values.std(ddof=1) * drawn / size)
