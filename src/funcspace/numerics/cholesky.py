"""Cholesky factors and what follows from them: in place, in tiles, on a runner's threads.

The size of the matrix alone fixes the tiles, so results repeat bit for bit, and no call into
BLAS lasts long enough to hold up Ctrl-C. A factor L is the lower triangle of its array. The
strict upper triangle is never touched, so `restore` can bring the matrix back without a copy.
Right-hand sides are rows.
"""

import functools
import math

import numpy as np

from funcspace.numerics import lapack
from funcspace.runtime.blas import single_threaded_blas
from funcspace.runtime.compiled import compiled
from funcspace.runtime.runner import IN_ORDER, Runner, spans

TILE = 192  # columns that are finished at a time
STRIP = 384  # rows in one thread's share of a step


def factor(a: np.ndarray, runner: Runner) -> bool:
    """Overwrite the lower triangle with L, where LLᵀ = a. False if `a` is not positive definite."""
    size = len(a)
    with single_threaded_blas(), runner.progress("Factorising") as bar:
        if not lapack.potrf(a[:TILE, :TILE]):
            return False
        for tile in spans(size, TILE)[:-1]:
            ahead = slice(tile.stop, tile.stop + TILE)
            strips = [ahead, *(slice(row, row + STRIP) for row in range(ahead.stop, size, STRIP))]
            runner.each(functools.partial(_factor_strip, a, tile), strips)
            if not lapack.potrf(a[ahead, ahead]):
                return False
            done = tile.stop / size
            bar.update(done**2 * (3 - 2 * done))
    return True


def _factor_strip(a: np.ndarray, tile: slice, strip: slice) -> None:
    _forward(a, a[strip], tile)
    if strip.start == tile.stop:  # the next diagonal tile, while other threads finish this column
        lapack.syrk(a[strip, strip], a[strip, : tile.stop], -1.0)


def restore(a: np.ndarray, diagonal: np.ndarray) -> None:
    """Rebuild a symmetric matrix from its strict upper triangle and a diagonal."""
    for tile in spans(len(a), TILE):
        upper = np.triu(a[tile, tile], 1)
        a[tile, tile] = upper + upper.T
        for start in range(tile.stop, len(a), TILE):
            a[start : start + TILE, tile] = a[tile, start : start + TILE].T
    np.fill_diagonal(a, diagonal)


def solve_lower(
    lower: np.ndarray, rows: np.ndarray, runner: Runner, *, transposed: bool = False
) -> np.ndarray:
    """Replace each row v by L⁻¹v, or by L⁻ᵀv if `transposed`, and return `rows`."""
    tiles = spans(len(lower), TILE)
    step, order = (_backward, tiles[::-1]) if transposed else (_forward, tiles)
    runner.each(
        lambda strip: IN_ORDER.each(functools.partial(step, lower, rows[strip]), order),
        spans(len(rows), STRIP),
    )
    return rows


def solve(lower: np.ndarray, rows: np.ndarray, runner: Runner) -> np.ndarray:
    """Replace each row v by (LLᵀ)⁻¹v, and return `rows`."""
    return solve_lower(lower, solve_lower(lower, rows, runner), runner, transposed=True)


def _forward(lower: np.ndarray, rows: np.ndarray, tile: slice) -> None:
    if tile.start:
        lapack.gemm(rows[:, tile], rows[:, : tile.start], lower[tile, : tile.start].T, -1.0)
    lapack.trsm(lower[tile, tile], rows[:, tile])


def _backward(lower: np.ndarray, rows: np.ndarray, tile: slice) -> None:
    if tile.stop < len(lower):
        lapack.gemm(rows[:, tile], rows[:, tile.stop :], lower[tile.stop :, tile], -1.0)
    lapack.trsm(lower[tile, tile], rows[:, tile], transposed=True)


def inverse_diagonal(lower: np.ndarray, runner: Runner) -> np.ndarray:
    """Return the diagonal of (LLᵀ)⁻¹, for the work of a factorisation and little memory."""
    diagonal = np.empty(len(lower))

    def fill(strip: slice) -> None:
        rest = lower[strip.start :, strip.start :]
        columns = solve_lower(rest, np.eye(strip.stop - strip.start, len(rest)), IN_ORDER)
        diagonal[strip] = np.einsum("ij,ij->i", columns, columns)

    runner.each(fill, _identity_strips(len(lower)), "Inverting")
    return diagonal


def inverse(lower: np.ndarray, runner: Runner) -> np.ndarray:
    """Return (LLᵀ)⁻¹ as a new symmetric array."""
    result = np.eye(len(lower))

    def fill(strip: slice) -> None:
        start = strip.start
        solve(lower[start:, start:], result[strip, start:], IN_ORDER)

    runner.each(fill, _identity_strips(len(lower)), "Inverting")
    restore(result, result.diagonal().copy())
    return result


def _identity_strips(size: int) -> list[slice]:
    """Cut the identity finely enough that little work goes on its zeros."""
    return spans(size, STRIP // 4 if size < 1000 else STRIP // 2 if size < 4000 else STRIP)


def product(a: np.ndarray, b: np.ndarray, runner: Runner) -> np.ndarray:
    """Return the matrix product. Either factor may be a transposed view."""
    result = np.zeros((len(a), b.shape[1]))
    blocks = [(i, j) for i in spans(len(a), STRIP) for j in spans(b.shape[1], STRIP)]
    runner.each(lambda at: lapack.gemm(result[at], a[at[0]], b[:, at[1]], 1.0), blocks)
    return result


def pivoted(a: np.ndarray, tolerance: float, runner: Runner) -> tuple[np.ndarray, np.ndarray]:
    """Return F, where FFᵀ = a, and the pivot row of each of its columns.

    The largest variance left goes first. A row is finished once less than `tolerance` of its own
    variance is left, so F has as many columns as `a` has rank. F's pivot rows form a lower
    triangle. The lower triangle of `a` is used up.
    """
    left = a.diagonal().copy()
    floor, pivots, rank = tolerance * left, np.empty(len(a), np.intp), 0
    panels = [np.zeros((len(a), 0))]
    while (left > floor).any():
        panel = np.zeros((min(len(a), TILE // 3 if len(a) < 2000 else TILE), len(a)))
        count = _fill_panel(panel, a, left, floor, pivots, rank)
        panels.append(np.ascontiguousarray(panel[:count].T))
        rank += count
        if (left > floor).any():
            runner.each(functools.partial(_downdate, a, panels[-1]), spans(len(a), TILE))
    return np.hstack(panels), pivots[:rank]


@compiled
def _fill_panel(
    panel: np.ndarray, a: np.ndarray, left: np.ndarray, floor: np.ndarray, pivots: np.ndarray,
    rank: int,
) -> int:  # fmt: skip
    """Put the next columns of F into the rows of `panel`, and return how many there were."""
    size = len(a)
    for count in range(len(panel)):
        column, pivot = panel[count], -1
        for i in range(size):
            if left[i] > floor[i] and (pivot < 0 or left[i] > left[pivot]):
                pivot = i
        if pivot < 0:
            return count
        for i in range(size):
            column[i] = a[max(i, pivot), min(i, pivot)]
        for k in range(count):
            earlier, weight = panel[k], panel[k, pivot]
            for i in range(size):
                column[i] -= weight * earlier[i]
        for k in range(rank + count):
            column[pivots[k]] = 0.0
        column[pivot], root = left[pivot], math.sqrt(left[pivot])
        for i in range(size):
            column[i] /= root
            left[i] -= column[i] ** 2
        left[pivot], pivots[rank + count] = 0.0, pivot
    return len(panel)


def _downdate(a: np.ndarray, columns: np.ndarray, strip: slice) -> None:
    lapack.gemm(a[strip, : strip.start], columns[strip], columns[: strip.start].T, -1.0)
    lapack.syrk(a[strip, strip], columns[strip], -1.0)
