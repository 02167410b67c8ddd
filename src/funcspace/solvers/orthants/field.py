"""A Gaussian field on some rows, reduced to those that differ and factored."""

import dataclasses
import math

import numpy as np

from funcspace.numerics import cholesky
from funcspace.runtime.runner import Runner

# Once all gaps are below this, shrinking them by c shrinks by √c the chance of any disagreement.
SMALLEST_GAP = 1e-10
ROUNDING = 1e-12  # a row with less than this share of its variance left adds no dimension
CLEAR = 1e-8  # and with more than this, it surely adds one


@dataclasses.dataclass(frozen=True)
class Field:
    """The field of row i is a positive multiple of flip[i] · (factor @ z)[source[i]].

    Attributes:
        factor: Unit rows, no two of them equal or opposite.
        source: −1 for a row whose field is exactly zero.
        log_shrink: The log of how much less the rows really differ than `factor` says.
        resolved: False if rounding may have hidden some of the field's dimensions.
    """

    factor: np.ndarray
    source: np.ndarray
    flip: np.ndarray
    log_shrink: float = 0.0
    resolved: bool = True

    @property
    def leaders(self) -> np.ndarray:
        """The first row that stands for each row of `factor`."""
        sources, first = np.unique(self.source, return_index=True)
        return first[sources >= 0]

    def signs(self, bits: np.ndarray) -> np.ndarray:
        """Return the signs that each function asks of the rows of `factor`."""
        return 1.0 - 2.0 * bits[:, self.leaders]

    def bits(self, signs: np.ndarray) -> np.ndarray:
        """Return the outputs on all rows, given those signs."""
        padded = np.hstack([signs, np.zeros((len(signs), 1))])
        return (padded[:, self.source] * self.flip < 0).astype(np.uint8)


def field_of_gaps(gap: np.ndarray, log_scale: float, alive: np.ndarray, runner: Runner) -> Field:
    """Return the field whose correlations are 1 − gap · exp(log_scale)."""
    leaders, source, flip = _merged(gap, alive)
    if len(leaders) < 2:
        return Field(np.ones((len(leaders), len(leaders))), source, flip)
    gap = gap if len(leaders) == len(gap) else gap[np.ix_(leaders, leaders)]
    stretch = stretch_for(gap.max())
    factor, resolved = _anchored_factor(gap, stretch, runner)
    return Field(factor, source, flip, (log_scale - math.log(stretch)) / 2, resolved)


def field_of_vectors(vectors: np.ndarray) -> Field:
    """Return the field vectors @ z, for a standard normal z."""
    largest = abs(vectors).max(axis=1)
    alive = largest > 0
    units = vectors[alive] / largest[alive, None]
    units /= np.sqrt(np.einsum("ij,ij->i", units, units))[:, None]
    source, flip = np.full(len(vectors), -1), np.ones(len(vectors))
    # Rows that are equal up to sign become equal once their first nonzero entry is positive.
    turn = np.sign(units[np.arange(len(units)), (units != 0).argmax(axis=1)])
    first: dict[bytes, int] = {}
    leader = [first.setdefault(row.tobytes(), i) for i, row in enumerate(units * turn[:, None] + 0)]
    leaders, source[alive] = np.unique(np.array(leader, int), return_inverse=True)
    flip[alive] = turn * turn[leader]
    return Field(_independent_columns(units[leaders]), source, flip)


def stretch_for(largest_gap: float) -> float:
    """Return the factor that brings tiny gaps up to where double precision is at ease."""
    return max(1.0, SMALLEST_GAP / largest_gap)


def _merged(gap: np.ndarray, alive: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the live rows that are not ± an earlier one, and each row's source and flip."""
    rows = np.arange(len(gap))
    leader = np.where(alive, (((gap <= 0) | (gap >= 2)) & alive).argmax(axis=1), rows)
    flip = np.where(gap[rows, leader] >= 2, -1.0, 1.0)
    while (leader[leader] != leader).any():  # rounding can chain rows together
        leader, flip = leader[leader], flip * flip[leader]
    leads = alive & (leader == rows)
    return rows[leads], np.where(alive, (np.cumsum(leads) - 1)[leader], -1), flip


def _anchored_factor(gap: np.ndarray, stretch: float, runner: Runner) -> tuple[np.ndarray, bool]:
    """Factor the correlations, with row 0 taken out first so that small gaps lose no digits."""
    anchor = stretch * gap[0]

    def given_anchor() -> np.ndarray:
        covariance = np.multiply.outer(anchor, 1 - anchor)
        covariance += anchor
        covariance -= gap if stretch == 1 else stretch * gap
        return covariance

    factor = given_anchor()
    variance = factor.diagonal()[1:].copy()
    if (
        cholesky.factor(factor[1:, 1:], runner)
        and (factor.diagonal()[1:] ** 2 > CLEAR * variance).all()
    ):
        factor[:, 0] = 1 - anchor
        return np.tril(factor), True
    columns, pivots = cholesky.pivoted(given_anchor(), ROUNDING, runner)
    last_pivot = (columns[pivots, np.arange(len(pivots))] ** 2 / variance[pivots - 1]).min(
        initial=1
    )
    # A true lack of rank shows as a cliff, which two nearly equal rows can mimic.
    close = np.count_nonzero((gap < CLEAR * gap.max()) | (gap > 2 - CLEAR)) > len(gap)
    resolved = len(pivots) == len(gap) - 1 or (last_pivot > CLEAR and not close)
    return np.column_stack([1 - anchor, columns]), resolved


def _independent_columns(units: np.ndarray) -> np.ndarray:
    """Return a factor of the same covariance whose columns are independent, however small."""
    units = units[:, abs(units).any(axis=0)]
    if not units.size:
        return units
    scale = abs(units).max(axis=0)
    left, values, right = np.linalg.svd(units / scale, full_matrices=False)
    rank = np.count_nonzero(values > 1e-14 * values[0] * math.sqrt(len(units)))
    inner = np.linalg.qr((values[:rank, None] * right[:rank] * scale).T, mode="r")
    return left[:, :rank] @ inner.T
