"""The linear algebra of expectation propagation for stacks of small problems, compiled.

The field is x = Az for a standard normal z. Sites exp(νx − τx²/2) turn its law into N(μ, BBᵀ),
where UᵀU = I + AᵀTA and B = AU⁻¹. At these sizes a call into LAPACK costs more than its work.
"""

import math

import numpy as np

from funcspace.numerics.lanes import aligned_zeros, filled, load, store
from funcspace.runtime.compiled import compiled

CHUNK = 32  # columns that `_combine` holds in registers


class SmallPosteriors:
    """Gives the Gaussians that a stack of sites makes of one factor A."""

    def __init__(self, factor: np.ndarray) -> None:
        self.size, self.rank = factor.shape
        self._factor = aligned_zeros((self.size, _padded(self.rank)), np.float64)
        self._factor[:, : self.rank] = factor
        self._work = aligned_zeros((self.rank, _padded(self.rank) + _padded(self.size)), np.float64)

    def marginals(self, tau: np.ndarray, nu: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the means and variances, with shape (problems, rows)."""
        mean, variance = np.zeros_like(tau), np.zeros_like(tau)
        _marginals(self._factor, tau, nu, self._work, np.zeros(self.size), mean, variance)
        return mean, variance

    def pivoted(
        self, tau: np.ndarray, nu: np.ndarray, tolerance: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the means, log det U, and Cholesky factors that take the tightest row first."""
        mean, log_det = np.zeros_like(tau), np.zeros(len(tau))
        columns = aligned_zeros((len(tau), self.rank, _padded(self.size)), np.float64)
        scratch = np.zeros((3, self.size))
        _pivoted(self._factor, tau, nu, tolerance, self._work, scratch, mean, log_det, columns)
        return mean, log_det, columns[:, :, : self.size].transpose(0, 2, 1)


def _padded(count: int) -> int:
    return -(-count // CHUNK) * CHUNK


@compiled
def _combine(
    out: np.ndarray, at: int, weights: np.ndarray, count: int, rows: np.ndarray, start: int,
    width: int,
) -> None:  # fmt: skip
    """Add Σ_{j < count} weights[j] rows[j, start : start + width] to `out`, from offset `at`."""
    for column in range(0, width, CHUNK):
        to, source = at + column, start + column
        a, b, c, d = load(out, to), load(out, to + 8), load(out, to + 16), load(out, to + 24)
        for j in range(count):
            weight = filled(rows, weights[j])
            a += weight * load(rows, source)
            b += weight * load(rows, source + 8)
            c += weight * load(rows, source + 16)
            d += weight * load(rows, source + 24)
            source += rows.shape[1]
        store(out, to, a)
        store(out, to + 8, b)
        store(out, to + 16, c)
        store(out, to + 24, d)


@compiled
def _eliminate(
    factor: np.ndarray, tau: np.ndarray, nu: np.ndarray, work: np.ndarray, weights: np.ndarray,
    mean: np.ndarray, variance: np.ndarray,
) -> float:  # fmt: skip
    """Fill `work` with [U | Bᵀ], add to the means and variances, and return log det U."""
    size, left = factor.shape
    rank, width = work.shape
    log_det = 0.0
    for k in range(rank):
        first = k - k % CHUNK
        at, row, b = k * width + first, work[k], work[k, left:]
        for j in range(width):
            row[j] = 0.0
        for i in range(size):
            b[i], weights[i] = factor[i, k], tau[i] * factor[i, k]
        row[k] = 1.0
        _combine(work, at, weights, size, factor, first, left - first)
        for j in range(k):
            weights[j] = -work[j, k]
        _combine(work, at, weights, k, work, first, width - first)
        scale = 1 / math.sqrt(max(row[k], 1.0))  # only rounding takes a pivot below 1
        log_det -= math.log(scale)
        for j in range(width):
            row[j] *= scale
        pull = 0.0
        for i in range(size):
            pull += b[i] * nu[i]
        for i in range(size):
            mean[i] += pull * b[i]
            variance[i] += b[i] * b[i]
    return log_det


@compiled
def _marginals(
    factor: np.ndarray, tau: np.ndarray, nu: np.ndarray, work: np.ndarray, weights: np.ndarray,
    mean: np.ndarray, variance: np.ndarray,
) -> None:  # fmt: skip
    for f in range(len(tau)):
        _eliminate(factor, tau[f], nu[f], work, weights, mean[f], variance[f])


@compiled
def _pivoted(
    factor: np.ndarray, tau: np.ndarray, nu: np.ndarray, tolerance: float, work: np.ndarray,
    scratch: np.ndarray, mean: np.ndarray, log_det: np.ndarray, columns: np.ndarray,
) -> None:  # fmt: skip
    size, offset = factor.shape
    rank, width = columns.shape[1:]
    weights, variance, left = scratch[0], scratch[1], scratch[2]
    for f in range(len(tau)):
        for i in range(size):
            variance[i] = 0.0
        log_det[f] = _eliminate(factor, tau[f], nu[f], work, weights, mean[f], variance)
        for i in range(size):
            left[i] = variance[i]
        done = columns[f]
        for k in range(rank):
            pivot, tightest = -1, 0.0
            for i in range(size):
                tightness = left[i] / (mean[f, i] ** 2 + 0.01 * variance[i])
                if left[i] > tolerance * variance[i] and tightness > tightest:
                    pivot, tightest = i, tightness
            if pivot < 0:
                break
            for j in range(rank):
                weights[j] = work[j, offset + pivot]
            _combine(done, k * width, weights, rank, work, offset, width)
            for j in range(k):
                weights[j] = -done[j, pivot]
            _combine(done, k * width, weights, k, done, 0, width)
            column, scale = done[k], 1 / math.sqrt(left[pivot])
            for i in range(size):
                column[i] = column[i] * scale if left[i] > 0 else 0.0
                left[i] -= column[i] ** 2
            left[pivot] = 0.0
