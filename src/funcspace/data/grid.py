"""From the cells of a text file or sheet to a table: titles, the header and empty rows."""

import collections
import re
import statistics
from typing import Any

from funcspace.data.numbers import is_number
from funcspace.data.table import Table, as_text, key
from funcspace.errors import InputError, shown

MAX_PREAMBLE = 100  # rows in which the header is looked for
_TOTAL = re.compile(r"(grand |sub ?)?totals?:?|sum:?|average:?|summe:?|gesamt:?", re.IGNORECASE)

Row = tuple[int, list[Any]]  # its number, from 1, and its cells up to the last filled one


def from_grid(source: str, grid: list[list[Any]], target: Any) -> Table:
    """Find the table among rows of cells; the target's name helps to find the header."""
    rows = [(line, row) for line, cells in enumerate(grid, 1) if (row := _trimmed(cells))]
    if not rows:
        raise InputError(f"{source} is empty. It needs a header and a row per example.")
    start = _first_row(rows, target)
    notes = [f"Skipped the {start} title row(s) above row {rows[start][0]}."] * (start > 0)
    header, body = _header_and_body(source, rows, start, target, notes)
    width = len(header)
    if comments := {line for line, row in body if width > 1 and _is_comment(row)}:
        notes.append(f"Skipped {len(comments)} comment row(s), from row {min(comments)}.")
        body = [(line, row) for line, row in body if line not in comments]
    if not body:
        raise InputError(f"{source} has a header, {shown(header)}, but no rows below it.")
    _check_shape(source, body, width)
    columns = zip(*(row + [""] * (width - len(row)) for _, row in body), strict=True)
    kept = [
        (name, list(column))
        for name, column in zip(header, columns, strict=True)
        if name or not all(map(_is_empty, column))
    ]
    names, cells = zip(*kept, strict=True)
    return Table(source, list(names), list(cells), [line for line, _ in body], notes)


def has_column(grid: list[list[Any]], target: Any) -> bool:
    """Tell whether a row near the top could be a header that names the target."""
    return any(_filled(row) > 1 and _names_target(row, target) for row in grid[:MAX_PREAMBLE])


def _header_and_body(
    source: str, rows: list[Row], start: int, target: Any, notes: list[str]
) -> tuple[list[str], list[Row]]:
    (line, first), below = rows[start], rows[start + 1 :]
    numbers = [str(k) for k in range(len(first))]
    if _names(first) == numbers and below and not all(n.isdigit() for n in _names(below[0][1])):
        notes.append(f"Took row {line}, which counts the columns as pandas does, for the header.")
        return numbers, below
    if _is_header(first, below, target):
        return _names(first), below
    heading = rows[start - 1][1] if start else []
    if len(heading) == 1 and not _is_comment(heading) and _looks_split(rows[start:]):
        raise InputError(
            f"{source} may be one column with decimal commas, or two below a title. Write "
            "decimal points, or name both columns."
        )
    notes.append(f"There is no header, so the columns are named 0 to {len(first) - 1}.")
    return numbers, rows[start:]


def _names(row: list[Any]) -> list[str]:
    return [as_text(cell).removeprefix("# ") for cell in row]  # numpy.savetxt writes "# a,b"


def _looks_split(rows: list[Row]) -> bool:
    return all(len(row) == 2 and str(row[1]).isdigit() for _, row in rows)


def _is_empty(cell: Any) -> bool:
    return isinstance(cell, str) and not cell.strip(" \t\r\n\xa0\ufeff\x1a")


def _trimmed(cells: list[Any]) -> list[Any]:
    while cells and _is_empty(cells[-1]):
        cells.pop()
    return cells


def _filled(row: list[Any]) -> int:
    return sum(not _is_empty(cell) for cell in row)


def _is_comment(row: list[Any]) -> bool:
    return len(row) == 1 and str(row[0]).lstrip().startswith("#")


def _names_target(row: list[Any], target: Any) -> bool:
    named = isinstance(target, str) and not is_number(target)
    return named and key(target) in map(key, _names(row))


def _first_row(rows: list[Row], target: Any) -> int:
    """Return the index of the header, or of the first row of data if there is none."""
    top = [row for _, row in rows[:MAX_PREAMBLE]]
    counts = collections.Counter(_filled(row) for row in top)
    width = max(counts, key=lambda count: (counts[count] * count, count))
    wide = [k for k, row in enumerate(top) if _filled(row) >= max(width - 1, min(width, 2))]
    named = [k for k, row in enumerate(top) if _names_target(row, target) and _filled(row) > 1]
    if named:
        return next((k for k in named if k in wide), named[0])
    # Rows of numbers are data, however many cells they lack.
    numeric = [k for k, row in enumerate(top) if len(row) > 1 and is_number(row[0])]
    usual = max(statistics.multimode(len(top[k]) for k in wide))
    return min([k for k in wide if len(top[k]) >= usual] + numeric)


def _is_header(row: list[Any], below: list[Row], target: Any) -> bool:
    if _names_target(row, target) or not below:
        return not all(map(is_number, row))
    words = [k for k, cell in enumerate(row) if not is_number(cell) and not _is_empty(cell)]
    # A word heads a column of numbers; among words, only a first row with no number does.
    heads = any(is_number(cell) for k in words for cell in below[0][1][k : k + 1])
    return heads or len(words) == _filled(row)


def _check_shape(source: str, body: list[Row], width: int) -> None:
    for line, row in body:
        if len(row) > width:
            raise InputError(
                f"{source}, row {line} has {len(row)} cells, but the first row has {width}. "
                "Name every column, and quote any cell that holds the separator, such as a "
                "decimal comma."
            )
    line, last = body[-1]
    first = as_text(last[0])
    if _TOTAL.fullmatch(first) and sum(as_text(row[0]) == first for _, row in body) == 1:
        raise InputError(
            f"{source}, row {line} is a summary ({first!r}), not an example. Delete it."
        )
