"""Where a table starts among the top rows of a file, and whether it has a header."""

import collections
import itertools
import math
from collections.abc import Iterable

import numpy as np

from funcspace.data.guess.kinds import kind
from funcspace.data.missing import MISSING
from funcspace.data.numbers import is_number, numbers
from funcspace.data.options import Layout

Rows = list[list[str]]  # without the empty cells at their ends
DOUBT = 0.1  # a row that is this likely to be an example is not taken for a header


def is_comment(row: list[str]) -> bool:
    lone = row[0].startswith("#") and row[0] not in MISSING and not any(row[1:])
    return lone or row[0].startswith("# ")


def usual(lengths: Iterable[int]) -> int:
    """Return the length of row that holds the most cells."""
    tally = collections.Counter(lengths)
    return max(tally, key=lambda length: (tally[length] * length, length))


def first_row(rows: Rows, layout: Layout) -> int:
    """Return the index of the header or first example. Titles above it have fewer cells."""
    plain = [k for k, row in enumerate(rows) if not is_comment(row)] or [0]
    filled = [sum(map(bool, row)) for row in rows]
    count, length = usual(filled[k] for k in plain), usual(len(rows[k]) for k in plain)
    wide = [own >= max(count - 1, min(count, 2)) for own in filled]
    starts = collections.Counter(row[0] for row in rows if row[0])
    for k in plain:
        like_others = is_number(rows[k][0]) or starts[rows[k][0]] > 2  # however many cells it lacks
        if (wide[k] and len(rows[k]) >= length) or (filled[k] > 1 and like_others):
            break
    names = {
        j: layout.names_in(row)
        for j, row in enumerate(rows)
        if filled[j] >= min(count, 2) and (j <= k or kind(row, None) != "number")
    }
    if any(names.values()):
        return max(names, key=lambda j: (names[j], wide[j], j in plain, -j))
    if k and any(map(is_number, rows[k])) and is_comment(rows[k - 1]):  # as numpy.savetxt writes
        return k - (len(rows[k - 1]) == length and layout.header is not False)
    return k


def is_header(row: list[str], below: Rows, layout: Layout) -> bool | None:
    """Tell a header from an example by how it fits the columns below it; None if it is unclear."""
    counts = row == list(map(str, range(len(row))))  # as pandas names the columns of an array
    if counts and below and (len(row) > 5 or not all(map(str.isdigit, below[0]))):
        return True
    if layout.names_in(row) or is_comment(row):
        return True
    columns = list(zip(row, itertools.zip_longest(*below, fillvalue=""), strict=False))
    numeric = [(cell, own) for cell, own in columns if is_number(cell)]
    words = [(cell, own) for cell, own in columns if cell not in MISSING and not is_number(cell)]
    repeats = below.count(row)  # of the header, where files were joined
    if any(own.count(cell) == repeats and _heads(cell, own) for cell, own in words):
        recurs = any(own.count(cell) > repeats for cell, own in words + numeric)
        slip = numeric and (recurs or not all(cell.isdigit() for cell, _ in numeric))
        return None if slip else True
    if layout.usually_bare or any(cell in own for cell, own in words):
        return False
    if numeric:
        far = len(numeric) > 1 and len(below) >= 5 and all(_is_far(*pair) for pair in numeric)
        return None if far else False  # years and wavelengths head columns too
    if not words or MISSING & set(row) - {""}:
        return not below and not any(map(is_number, row))
    # Good and Turing's estimate of the chance that an example has a new word in every column.
    singles = (list(collections.Counter(own).values()).count(1) for _, own in words)
    return math.prod((single + 1) / (len(below) + 1) for single in singles) < DOUBT or None


def _heads(word: str, column: tuple[str, ...]) -> bool:
    """Tell whether a word stands above numbers, dates or booleans."""
    present = [cell for cell in column if cell not in MISSING and cell != word]
    return bool(present) and kind(present, None) not in ("category", kind([word], None))


def _is_far(cell: str, column: tuple[str, ...]) -> bool:
    values = numbers([cell, *column], "," if "," in "".join(column) else ".") / 8  # no overflow
    rest = values[1:][np.isfinite(values[1:])]
    return len(rest) > 0 and abs(values[0] - rest[0]) > 3 * np.ptp(rest) > 0


def lacks_row_names(header: list[str], below: Rows, *, bare_commas: bool) -> bool:
    """Tell whether a header is one cell short because it has none over the rows' names, as in R.

    With `bare_commas`, which R does not write, 1,5 is more likely a number that was split.
    """
    firsts = (row[0] for row in below)
    names = {own for own in firsts if not is_number(own) or (own.isdigit() and not bare_commas)}
    short = len(names) == len(below) > 0 and usual(map(len, below)) == len(header) + 1
    return short and len(header) > 1 and not any(map(is_number, header))
