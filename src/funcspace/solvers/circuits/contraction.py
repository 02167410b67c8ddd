"""The inner loop of the recursion: reading one input of a gate on all patterns at once.

A table is a matrix whose row is the state of the first patterns and whose column is that of the
rest. A step takes one edge on each pattern, so it is a list of row edges times a list of column
edges. Eight row edges go side by side through the column edges. Nothing is ever subtracted.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from funcspace.numerics.elementary import exp, log
from funcspace.numerics.lanes import filled, load, store
from funcspace.runtime.compiled import compiled, inlined

LANES = 8
TILE = 128  # columns moved between rows and lanes at a time, to stay in the nearest cache
NEGLIGIBLE = -46.0  # a term's logarithm below the largest term's
_PRODUCTS, _LARGEST, _EXPONENTIALS = range(3)
_TAYLOR = tuple(1 / math.factorial(k) for k in range(11, -1, -1))


class Columns(NamedTuple):
    """A step's column edges, as outer edges times inner edges. Offsets count lane elements.

    Attributes:
        outer: The offsets of source, operand and target.
        inner: The offsets of source and operand, in the order of their targets.
        starts: Where the inner edges of each target start.
        places: The offset of each column of the operand.
        sums: Offsets (a, b, c) with operand[a] = operand[b] + operand[c], for ignored inputs.
    """

    outer: np.ndarray
    inner: np.ndarray
    starts: np.ndarray
    places: np.ndarray
    sums: np.ndarray


@intrinsic
def _larger(context: Any, a: Any, b: Any) -> Any:
    """Return the larger in each lane, or b where a is NaN."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return a(a, b), generate


@inlined
def _exp_lanes(work: np.ndarray, x: Any) -> Any:
    small = _larger(x, filled(work, NEGLIGIBLE)) * (1 / 256)
    power = filled(work, 0.0)
    for coefficient in _TAYLOR:
        power = power * small + coefficient
    for _ in range(8):
        power = power * power
    return power


@inlined
def _log_add(a: float, b: float) -> float:
    top = a if a > b else b
    gap = (b if a > b else a) - top
    return top + log(1.0 + exp(gap if gap > NEGLIGIBLE else NEGLIGIBLE))


@compiled
def _add_into(total: np.ndarray, terms: np.ndarray, in_logs: bool) -> None:
    if in_logs:
        for i in range(len(total)):
            total[i] = _log_add(total[i], terms[i])
    else:
        for i in range(len(total)):
            total[i] += terms[i]


@inlined
def _sweep(work: np.ndarray, at: Any, columns: Columns, mode: int) -> None:
    """Go through all column edges. `at` locates source, operand, totals and largest terms."""
    outer, inner, starts = columns.outer, columns.inner, columns.starts
    for edge in range(len(outer)):
        source, operand = at[0] + outer[edge, 0], at[1] + outer[edge, 1]
        for group in range(len(starts) - 1):
            target = outer[edge, 2] + LANES * group
            total, largest = load(work, at[2] + target), load(work, at[3] + target)
            for j in range(starts[group], starts[group + 1]):
                a, b = load(work, source + inner[j, 0]), load(work, operand + inner[j, 1])
                if mode == _PRODUCTS:
                    total += a * b
                elif mode == _LARGEST:
                    largest = _larger(a + b, largest)
                else:
                    total += _exp_lanes(work, a + b - largest)
            if mode == _LARGEST:
                store(work, at[3] + target, largest)
            else:
                store(work, at[2] + target, total)


@compiled
def _multiply(work: np.ndarray, at: Any, columns: Columns, in_logs: bool) -> None:
    """Fill the totals of eight row edges."""
    size = at[3] - at[2]
    for i in range(0, size, LANES):
        store(work, at[2] + i, filled(work, 0.0))
    sums = columns.sums
    if not in_logs:
        for j in range(len(sums)):
            both = load(work, at[1] + sums[j, 1]) + load(work, at[1] + sums[j, 2])
            store(work, at[1] + sums[j, 0], both)
        _sweep(work, at, columns, _PRODUCTS)
        return
    for j in range(len(sums)):
        a, b = load(work, at[1] + sums[j, 1]), load(work, at[1] + sums[j, 2])
        top = _larger(a, b)
        store(work, at[1] + sums[j, 0], top + _log_lanes(_exp_lanes(work, a - top + (b - top))))
    for i in range(0, size, LANES):
        store(work, at[3] + i, filled(work, -np.inf))
    _sweep(work, at, columns, _LARGEST)
    _sweep(work, at, columns, _EXPONENTIALS)
    totals, largest = work[at[2] : at[3]], work[at[3] : at[3] + size]
    for i in range(size):
        totals[i] = largest[i] + log(totals[i])


@inlined
def _log_lanes(x: Any) -> Any:
    """Return log(1 + x) for x from 0 to 1."""
    s = x / (x + 2.0)
    square, series = s * s, s * 0.0
    for k in range(33, 0, -2):
        series = series * square + 2 / k
    return s * series


@compiled
def _is_possible(table: np.ndarray, row: int, known: np.ndarray, zero: float) -> bool:
    """Tell whether a row holds any probability; `known` remembers the answers as ±1."""
    if known[row] == 0:
        known[row] = -1
        for value in table[row]:
            if value != zero:
                known[row] = 1
                break
    return known[row] > 0


@compiled
def _marginal(
    operand: np.ndarray, edge: np.ndarray, known: np.ndarray, total: np.ndarray, in_logs: bool
) -> bool:
    """Sum the operand's rows that an edge accepts, and tell whether there were any."""
    zero = -np.inf if in_logs else 0.0
    found, free = False, edge[2]
    while True:
        row = edge[1] | free
        if _is_possible(operand, row, known, zero):
            if found:
                _add_into(total, operand[row], in_logs)
            else:
                for i in range(len(total)):
                    total[i] = operand[row, i]
            found = True
        if free == 0:
            return found
        free = (free - 1) & edge[2]


@compiled
def contract(
    source: np.ndarray,
    operand: np.ndarray,
    target: np.ndarray,
    rows: np.ndarray,
    columns: Columns,
    in_logs: bool,
) -> None:
    """Add to `target` what the row edges make of `source` on reading `operand`.

    A row edge is (source row, operand's bits, bits that it ignores, target row, weight).
    """
    width, depth = source.shape[1], target.shape[1]
    size = LANES * (width + len(columns.places) + len(columns.sums))
    work = np.empty(size + LANES * (2 * depth + 1), np.float64)
    first = (64 - np.int64(work.ctypes.data) % 64) // 8
    at = (first, first + LANES * width, first + size, first + size + LANES * depth)
    for i in range(first, first + size, LANES):
        store(work, i, filled(work, 0.0))
    known = np.empty(len(source) + len(operand), np.int8)
    for i in range(len(known)):
        known[i] = 0
    marginal, moved = np.empty(operand.shape[1], np.float64), np.empty(TILE, np.float64)
    batch, count = np.empty(LANES, np.int64), 0
    for index in range(len(rows)):
        edge = rows[index]
        if _is_possible(source, edge[0], known, -np.inf if in_logs else 0.0) and _marginal(
            operand, edge, known[len(source) :], marginal, in_logs
        ):
            weight = math.log(edge[4]) if in_logs else edge[4]
            for i in range(len(marginal)):
                value = marginal[i] + weight if in_logs else marginal[i] * weight
                work[np.uint64(at[1] + columns.places[i] + count)] = value
            batch[count] = index
            count += 1
        if count == LANES or (count > 0 and index == len(rows) - 1):
            for start in range(0, width, TILE):
                for lane in range(count):
                    row = source[rows[batch[lane], 0], start : start + TILE]
                    lanes = work[at[0] + LANES * start + lane :]
                    for i in range(len(row)):
                        lanes[LANES * i] = row[i]
            _multiply(work, at, columns, in_logs)
            for start in range(0, depth, TILE):
                for lane in range(count):
                    row = target[rows[batch[lane], 3], start : start + TILE]
                    lanes = work[at[2] + LANES * start + lane :]
                    for i in range(len(row)):
                        moved[i] = lanes[LANES * i]
                    _add_into(row, moved, in_logs)
            count = 0
