"""Small matrix products for use inside compiled loops, in float32 and float64.

A matrix is a flat array, the place of its first element and the distance between its rows.
Columns go in whole lanes and bounds are not checked, so pad every array.
"""

from typing import Any

import numpy as np

from funcspace.numerics.instructions import at
from funcspace.numerics.lanes import filled, lane_count, load, store
from funcspace.runtime.compiled import compiled, compiled_sum, inlined

ROWS = 8  # of the results that `multiply` holds in registers
PAD = 16  # columns that fill whole lanes in either precision


@inlined
def padded(count: Any, multiple: Any) -> Any:
    return (count + multiple - 1) // multiple * multiple


@inlined
def _added(sums: Any, a: Any, k: Any, x: Any) -> Any:
    """Add a[k + i] x to each of eight sums."""
    return (
        sums[0] + at(a, k) * x, sums[1] + at(a, k + 1) * x,
        sums[2] + at(a, k + 2) * x, sums[3] + at(a, k + 3) * x,
        sums[4] + at(a, k + 4) * x, sums[5] + at(a, k + 5) * x,
        sums[6] + at(a, k + 6) * x, sums[7] + at(a, k + 7) * x,
    )  # fmt: skip


@inlined
def _store_rows(out: Any, start: Any, step: Any, sums: Any) -> None:
    for row in range(ROWS):
        store(out, start + row * step, sums[row])


@compiled
def multiply(
    a: np.ndarray, a_start: int, a_step: int, b: np.ndarray, b_start: int,
    out: np.ndarray, out_start: int, step: int, rows: int, inner: int, columns: int,
) -> None:  # fmt: skip
    """Write aᵀb, for a (inner × rows) and b (inner × columns). Rows round up to `ROWS`.

    The rows of b and of `out` are both `step` apart.
    """
    lanes, zero = lane_count(b), filled(b, 0)
    zeros = (zero, zero, zero, zero, zero, zero, zero, zero)
    for column in range(0, columns, 2 * lanes):
        for row in range(0, rows, ROWS):
            source, target = b_start + column, out_start + row * step + column
            left = right = zeros
            if column + lanes < columns:
                for k in range(inner):
                    place = a_start + row + k * a_step
                    left = _added(left, a, place, load(b, source + k * step))
                    right = _added(right, a, place, load(b, source + k * step + lanes))
                _store_rows(out, target + lanes, step, right)
            else:
                for k in range(inner):
                    left = _added(left, a, a_start + row + k * a_step, load(b, source + k * step))
            _store_rows(out, target, step, left)


@inlined
def weighted_rows(
    a: Any, a_start: Any, a_step: Any, b: Any, b_start: Any, step: Any, inner: Any
) -> Any:
    """Return the lanes of Σₖ a[k] b[k], where the elements of a are `a_step` apart."""
    w = x = y = z = filled(b, 0)
    for _ in range(inner >> 2):  # four sums hide the latency of each
        w += at(a, a_start) * load(b, b_start)
        x += at(a, a_start + a_step) * load(b, b_start + step)
        y += at(a, a_start + 2 * a_step) * load(b, b_start + 2 * step)
        z += at(a, a_start + 3 * a_step) * load(b, b_start + 3 * step)
        a_start, b_start = a_start + 4 * a_step, b_start + 4 * step
    for k in range(inner & 3):
        w += at(a, a_start + k * a_step) * load(b, b_start + k * step)
    return (w + x) + (y + z)


@compiled_sum
def dot(a: np.ndarray, a_start: int, b: np.ndarray, b_start: int, count: int) -> Any:
    total = a.dtype.type(0)
    for k in range(count):
        total += at(a, a_start + k) * at(b, b_start + k)
    return total


@inlined
def _four(array: Any, start: Any, step: Any) -> Any:
    return (
        np.float64(at(array, start)), np.float64(at(array, start + step)),
        np.float64(at(array, start + 2 * step)), np.float64(at(array, start + 3 * step)),
    )  # fmt: skip


@inlined
def _put_four(out: Any, start: Any, values: Any) -> None:
    for k in range(4):
        out[np.uint64(start + k)] = values[k]


@compiled_sum
def gram_block(
    rows: np.ndarray, first: int, second: int, step: int, count: int,
    out: np.ndarray, out_start: int, out_step: int,
) -> None:  # fmt: skip
    """Write the products of four rows with four others, summed in float64."""
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = d0 = d1 = d2 = d3 = 0.0
    for k in range(count):
        a, b, c, d = _four(rows, first * step + k, step)
        w, x, y, z = _four(rows, second * step + k, step)
        a0, a1, a2, a3 = a0 + a * w, a1 + a * x, a2 + a * y, a3 + a * z
        b0, b1, b2, b3 = b0 + b * w, b1 + b * x, b2 + b * y, b3 + b * z
        c0, c1, c2, c3 = c0 + c * w, c1 + c * x, c2 + c * y, c3 + c * z
        d0, d1, d2, d3 = d0 + d * w, d1 + d * x, d2 + d * y, d3 + d * z
    _put_four(out, out_start, (a0, a1, a2, a3))
    _put_four(out, out_start + out_step, (b0, b1, b2, b3))
    _put_four(out, out_start + 2 * out_step, (c0, c1, c2, c3))
    _put_four(out, out_start + 3 * out_step, (d0, d1, d2, d3))
