"""From the cells of a text file or sheet to a table: titles, the header and empty rows."""

import collections
import re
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
    notes = []
    if start:
        notes.append(f"Skipped the {start} title row(s) above row {rows[start][0]}.")
    has_header = _is_header(rows[start][1], rows[start + 1 :], target)
    header, body = (rows[start][1], rows[start + 1 :]) if has_header else ([], rows[start:])
    width = len(header or body[0][1])
    comments = {line for line, row in body if width > 1 and _is_comment(row)}
    if comments:
        notes.append(f"Skipped {len(comments)} comment row(s), from row {min(comments)}.")
        body = [(line, row) for line, row in body if line not in comments]
    if not body:
        raise InputError(f"{source} has a header, {shown(header)}, but no rows below it.")
    _check_shape(source, body, width)
    if not has_header:
        header = list(range(width))
        notes.append(f"There is no header, so the columns are named 0 to {width - 1}.")
    columns = zip(*(row + [""] * (width - len(row)) for _, row in body), strict=True)
    kept = [
        (name, list(column))
        for name, column in zip(map(as_text, header), columns, strict=True)
        if (name and has_header) or not all(map(_is_empty, column))
    ]
    names, cells = zip(*kept, strict=True)
    return Table(source, list(names), list(cells), [line for line, _ in body], notes)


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
    return named and key(target) in (key(as_text(cell)) for cell in row)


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
    return min(wide + numeric)


def _is_header(row: list[Any], below: list[Row], target: Any) -> bool:
    if _names_target(row, target) or not below:
        return not all(map(is_number, row))
    if len(row) > 2 and [as_text(cell) for cell in row] == [str(k) for k in range(len(row))]:
        return True  # the names that pandas gives to an array's columns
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
