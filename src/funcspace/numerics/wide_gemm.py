"""Matrix products and triangular solves on AVX-512, for where they beat OpenBLAS.

They do on Zen 5, and wherever OpenBLAS has chosen half that width, as on a processor newer than
the library. The scheme is Goto's: a block of b is packed so that it stays in cache, and 6 × 32
results stay in registers.
"""

import functools
import threading
from typing import Any

import llvmlite.binding
import numpy as np
import threadpoolctl

from funcspace.numerics.instructions import at
from funcspace.numerics.lanes import aligned_zeros, filled, load, store
from funcspace.runtime.compiled import compiled, inlined

ROWS, COLUMNS = 6, 32  # of the results in registers
DEPTH, WIDTH = 256, 192  # of the packed block


class _Room(threading.local):
    """Each thread's packed block. Making one takes as long as a small product."""

    def __init__(self) -> None:
        self.packed = aligned_zeros(DEPTH * WIDTH + ROWS * COLUMNS, np.float64)


_room = _Room()


@functools.cache
def beats_blas() -> bool:
    """Tell whether this processor has AVX-512, and BLAS makes less of it than these loops."""
    if not llvmlite.binding.get_host_cpu_features().get("avx512f", False):
        return False
    kernels = {pool.get("architecture") for pool in threadpoolctl.threadpool_info()}
    return bool(kernels & {"Haswell", "Zen"}) or llvmlite.binding.get_host_cpu_name() == "znver5"


def add_product(c: np.ndarray, a: np.ndarray, b: np.ndarray, alpha: float) -> None:
    """Add alpha a b to c, whose rows are contiguous. All three are float64, with rising strides."""
    packed = _room.packed
    (m, n), (target, down, _) = c.shape, _flat(c)
    _multiply(target, down, *_flat(a), *_flat(b), m, n, len(b), alpha, packed)


def solve_rows(lower: np.ndarray, rows: np.ndarray, transposed: bool) -> None:
    """Do the job of `lapack.trsm`, for a triangle of at most DEPTH rows."""
    packed = _room.packed
    (a, down, across), (b, spacing, _), last = _flat(lower), _flat(rows), len(lower) - 1
    # Read from its far corner, the transpose is a lower triangle too.
    triangle = (last * (down + across), -across, -down) if transposed else (0, down, across)
    start, step = (last, -1) if transposed else (0, 1)
    _substitute(a, *triangle, b, start, step, spacing, len(lower), len(rows), packed)


def _flat(a: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Return the memory that a matrix spans, and its steps down and across."""
    down, across = (stride // 8 for stride in a.strides)
    span = (a.shape[0] - 1) * down + (a.shape[1] - 1) * across + 1
    return np.lib.stride_tricks.as_strided(a, (span,), (8,)), down, across


@inlined
def _load_row(array: np.ndarray, spot: int) -> Any:
    return load(array, spot), load(array, spot + 8), load(array, spot + 16), load(array, spot + 24)


@inlined
def _store_row(array: np.ndarray, spot: int, row: Any) -> None:
    store(array, spot, row[0])
    store(array, spot + 8, row[1])
    store(array, spot + 16, row[2])
    store(array, spot + 24, row[3])


@inlined
def _plus(row: Any, weight: float, b: Any) -> Any:
    return (row[0] + weight * b[0], row[1] + weight * b[1],
            row[2] + weight * b[2], row[3] + weight * b[3])  # fmt: skip


@compiled
def _pack(
    packed: np.ndarray, b: np.ndarray, start: int, down: int, across: int, depth: int, width: int
) -> None:
    """Copy a block of b as panels of 32 columns. Columns past `width` give unused results."""
    for first in range(0, width, COLUMNS):
        for p in range(depth):
            source, target = start + p * down + first * across, first * depth + p * COLUMNS
            for j in range(min(COLUMNS, width - first)):
                packed[np.uintp(target + j)] = at(b, source + j * across)


@compiled
def _block(
    packed: np.ndarray, panel: int, a: np.ndarray, start: int, down: int, across: int,
    rows: int, depth: int,
) -> None:  # fmt: skip
    """Multiply six rows of a by a panel, into the end of `packed`. The last row fills any gap."""
    zero, last = filled(a, 0.0), rows - 1
    r0 = r1 = r2 = r3 = r4 = r5 = (zero, zero, zero, zero)
    a1, a2, a3 = min(1, last) * down, min(2, last) * down, min(3, last) * down
    a4, a5 = min(4, last) * down, min(5, last) * down
    for p in range(depth):
        b, spot = _load_row(packed, panel + p * COLUMNS), start + p * across
        r0, r1 = _plus(r0, at(a, spot), b), _plus(r1, at(a, spot + a1), b)
        r2, r3 = _plus(r2, at(a, spot + a2), b), _plus(r3, at(a, spot + a3), b)
        r4, r5 = _plus(r4, at(a, spot + a4), b), _plus(r5, at(a, spot + a5), b)
    out = DEPTH * WIDTH
    _store_row(packed, out, r0)
    _store_row(packed, out + COLUMNS, r1)
    _store_row(packed, out + 2 * COLUMNS, r2)
    _store_row(packed, out + 3 * COLUMNS, r3)
    _store_row(packed, out + 4 * COLUMNS, r4)
    _store_row(packed, out + 5 * COLUMNS, r5)


@inlined
def _add_block(
    c: np.ndarray, start: int, down: int, rows: int, columns: int, alpha: float, packed: np.ndarray
) -> None:
    for i in range(rows):
        spot, out = start + i * down, DEPTH * WIDTH + i * COLUMNS
        if columns >= COLUMNS:
            _store_row(c, spot, _plus(_load_row(c, spot), alpha, _load_row(packed, out)))
        else:
            for j in range(columns):
                c[spot + j] += alpha * packed[out + j]


@compiled
def _multiply(
    c: np.ndarray, c_down: int, a: np.ndarray, a_down: int, a_across: int,
    b: np.ndarray, b_down: int, b_across: int, m: int, n: int, k: int, alpha: float,
    packed: np.ndarray,
) -> None:  # fmt: skip
    for left in range(0, n, WIDTH):
        for p in range(0, k, DEPTH):
            depth, width = min(DEPTH, k - p), min(WIDTH, n - left)
            _pack(packed, b, p * b_down + left * b_across, b_down, b_across, depth, width)
            for i in range(0, m, ROWS):
                rows, start = min(ROWS, m - i), i * a_down + p * a_across
                for j in range(0, width, COLUMNS):
                    _block(packed, j * depth, a, start, a_down, a_across, rows, depth)
                    _add_block(c, i * c_down + left + j, c_down, rows, width - j, alpha, packed)


@compiled
def _substitute(
    a: np.ndarray, corner: int, down: int, across: int, b: np.ndarray, start: int, step: int,
    spacing: int, size: int, count: int, packed: np.ndarray,
) -> None:  # fmt: skip
    """Solve for 32 right-hand sides at a time, which lie across the lanes."""
    panel = 0 * size  # a literal 0 would have `_block` compiled a second time
    for first in range(0, count, COLUMNS):
        width, origin = min(COLUMNS, count - first), start + first * spacing
        _pack(packed, b, origin, step, spacing, size, width)
        for top in range(0, size, ROWS):
            rows = min(ROWS, size - top)
            _block(packed, panel, a, corner + top * down, down, across, rows, top)
            for i in range(top, top + rows):
                known = _load_row(packed, DEPTH * WIDTH + (i - top) * COLUMNS)
                row, spot = _plus(_load_row(packed, i * COLUMNS), -1.0, known), corner + i * down
                for p in range(top, i):
                    row = _plus(row, -at(a, spot + p * across), _load_row(packed, p * COLUMNS))
                r = 1 / at(a, spot + i * across)
                _store_row(packed, i * COLUMNS, (row[0] * r, row[1] * r, row[2] * r, row[3] * r))
        for j in range(width):
            for i in range(size):
                b[np.uintp(origin + j * spacing + i * step)] = at(packed, i * COLUMNS + j)
