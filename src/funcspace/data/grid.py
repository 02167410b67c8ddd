"""From the rows of a text file or sheet to a table."""

import array
import collections
import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np

from funcspace.data.guess import header as guess
from funcspace.data.missing import MISSING
from funcspace.data.numbers import is_number
from funcspace.data.options import Layout
from funcspace.data.table import BLANKS, Table, Text, as_name, rows_in_words
from funcspace.errors import InputError, shown

TOP = 100  # rows in which the header is looked for
BATCH = 2**13  # cells that are held as separate strings at once
_TOTAL = re.compile(r"(grand |sub ?)?totals?:?|sum:?|average:?|summe:?|gesamt:?", re.IGNORECASE)

Row = tuple[int, list[str]]  # its number, from 1, and its cells


def from_grid(
    source: str,
    grid: Iterable[list[str]],
    layout: Layout,
    separator: str | None = None,
    *,
    quoted: bool = False,
) -> Table:
    """Find the table among rows of cells. `quoted` says whether a text quotes its first row."""
    rows = (
        (line, cells)
        for line, cells in enumerate(grid, 1)
        if cells and (cells[0].strip(BLANKS) or _trimmed(cells)) and line not in layout.skip
    )
    top, seen = [], 0
    for line, cells in rows:
        top.append((line, cells))
        seen += not guess.is_comment(cells) and line > (layout.header or 0)
        if seen == TOP:
            break
    if not top:
        raise InputError(f"{source} is empty. It needs a header and a row per example.")
    table = Table(source, [], [], separator=separator)
    start = _read_header(table, top, layout, separator == "," and not quoted)
    wordy = table.named and len(table.names) > 1 and not any(map(is_number, table.names))
    _read_body(table, itertools.chain(top[start:], rows), top[start - 1][1] if wordy else None)
    if len(table) == 0:
        table.check()
        raise InputError(f"{source} has a header, {shown(table.names)}, but no rows below it.")
    if len(table.names) == 1:  # an empty row may be a missing cell
        lines = table.row_numbers()
        if len(empty := np.setdiff1d(np.arange(lines[0], lines[-1]), [*lines, *layout.skip])):
            table.notes.append(f"Skipped the empty {rows_in_words(empty)}.")
    used = [k for k, name in enumerate(table.names) if name or any(table.columns[k].tolist())]
    table.names, table.columns = [table.names[k] for k in used], [table.columns[k] for k in used]
    return table


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip(BLANKS) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _read_header(table: Table, top: list[Row], layout: Layout, bare_commas: bool) -> int:
    """Name the table's columns, and return the index of the first example."""
    lines, rows = [line for line, _ in top], [_trimmed(cells) for _, cells in top]

    def below(k: int) -> list[list[str]]:
        return [row for row in rows[k + 1 :] if not guess.is_comment(row)]

    def lacks_row_names(k: int) -> bool:
        return k >= 0 and guess.lacks_row_names(top[k][1], below(k), bare_commas=bare_commas)

    if isinstance(layout.header, bool | None):
        start, named = guess.first_row(rows, layout), layout.header
    elif layout.header in lines:
        start, named = lines.index(layout.header), True
    else:
        raise InputError(f"header is {layout.header}, but {table.source} has nothing in that row.")
    if layout.header is None or layout.header is True:
        found = guess.is_header(rows[start], below(start), layout)
        if not found and lacks_row_names(start - 1):
            start, found = start - 1, True
        named = layout.header or found
    if start:
        table.notes.append(f"Skipped the {start} title row(s) above row {lines[start]}.")
    if named is None:
        table.problems.append(
            f"row {lines[start]}: {shown(rows[start])} may be a header or an example. Give "
            "--header yes or --header no."
        )
    elif named and layout.header is None and not layout.names_in(rows[start]):
        table.notes.append(f"Took row {lines[start]} for the header.")
    if named is False:
        _number_columns(table, top, start)
        return start
    width = max(len(rows[start]), guess.usual(map(len, below(start) or rows)))
    table.names = [""] * lacks_row_names(start) + list(map(as_name, top[start][1][:width]))
    return start + 1


def _number_columns(table: Table, top: list[Row], start: int) -> None:
    rows = [cells for _, cells in top[start:] if not guess.is_comment(cells)] or [top[start][1]]
    width = min(guess.usual(map(len, rows)), max(len(_trimmed(row)) for row in rows))
    table.named, table.names = False, list(map(str, range(width)))
    table.notes.append(f"There is no header, so the columns are named 0 to {width - 1}.")
    title = top[start - 1][1] if start else []
    split = width == 2 and table.separator == "," and all(row[-1].isdigit() for row in rows)
    if split and len(title) == 1 and not guess.is_comment(title):
        table.problems.append(
            f"row {top[start][0]}: this may be one column with decimal commas, or two below a "
            f"title. Give --separator ';' for the one, or --skip {top[start - 1][0]} for the two."
        )


def _read_body(table: Table, rows: Iterator[Row], header: list[str] | None) -> None:
    """Fill the table's columns, a batch of rows at a time, without repeats of `header`."""
    width = len(table.names)
    columns, lines = [Text() for _ in range(width)], array.array("q")
    comments, short, misfits = [], [], collections.defaultdict(list)
    ending: collections.deque[Row] = collections.deque(maxlen=TOP)
    while batch := list(itertools.islice(rows, BATCH // width + TOP)):
        kept = []
        for line, row in batch:
            if row == header or ("#" in row[0] and width > 1 and guess.is_comment(row)):
                comments.append(line)
                continue
            if len(row) != width:
                # Blanks cannot show which cell a row lacks.
                if "".join(row[width:]).strip(BLANKS) or table.separator == " ":
                    misfits[len(_trimmed(row))].append(line)
                    continue
                short += [line] * (len(row) < width)
                row = (row + [""] * width)[:width]
            kept.append(row)
            lines.append(line)
        ending.extend(zip(lines[len(lines) - len(kept) :], kept, strict=True))
        for column, cells in zip(columns, zip(*kept, strict=True), strict=False):
            column.extend(cells)
    table.columns, table.lines = list(columns), np.array(lines, dtype=int)
    comments += _cut_ending(table, list(ending))
    if comments:
        table.notes.append(f"Skipped comments or repeated headers: {rows_in_words(comments)}.")
    if short := sorted(set(short) - set(comments)):
        table.notes.append(f"Took the last cells for missing in the short {rows_in_words(short)}.")
    for count, where in misfits.items():
        table.problems.append(
            f"{rows_in_words(where)} {'has' if len(where) == 1 else 'have'} {count} cells, but "
            f"the table has {width} column(s). Quote any cell that holds the separator, such as a "
            "decimal comma, or use --separator, --header ROW or --skip ROW."
        )


def _cut_ending(table: Table, ending: list[Row]) -> list[int]:
    """Take footnotes and a summary off the end of a table, and return the footnotes' rows."""
    firsts = collections.Counter(row[0] for _, row in ending)
    cut, footnotes = [], []
    for line, row in reversed(ending[1:]):
        if firsts[row[0]] > 1 or row[0] in MISSING or is_number(row[0]):
            break
        if _TOTAL.fullmatch(row[0].strip()):
            problem = f"row {line} is a summary ({row[0]!r}), not an example. Use --skip {line}."
            table.problems.append(problem)
        elif len(_trimmed(row)) == 1 and len(table.names) > 2:
            footnotes.append(line)
        else:
            break
        cut.append(line)
    if cut:
        rest = table.subset(~np.isin(table.row_numbers(), cut))
        table.columns, table.lines = rest.columns, rest.lines
    return footnotes[::-1]
