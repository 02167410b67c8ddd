"""What the cells of a column mean: numbers, booleans or words, with none missing."""

import collections
from typing import Any, Literal

import numpy as np

from funcspace.data.numbers import Readings, readings
from funcspace.data.table import Table, as_text, folded
from funcspace.errors import InputError, shown

Meaning = Literal["any", "numbers", "words"]

MISSING = {"", "na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "?", "-", "–", "—", ".", "#n/a"}
MISSING |= {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "\\n"}
_BOOLEANS = {"true": True, "false": False}


def interpreted(
    table: Table, meanings: dict[int, Meaning], decimal: str | None
) -> dict[int, np.ndarray]:
    """Return some columns as arrays of numbers, booleans or strings."""
    read = {
        k: readings(cells)
        for k, meaning in meanings.items()
        if isinstance(cells := table.columns[k], list) and meaning != "words"
    }
    marks = set().union(*(column.marks() for column in read.values() if column.is_number.all()))
    arrays = {}
    for k, meaning in meanings.items():
        cells = table.columns[k]
        if meaning == "words":
            arrays[k] = _words(table, k, literal=True)
        elif isinstance(cells, np.ndarray):
            arrays[k] = _finite(table, k, cells)
        elif all(as_text(cell).lower() in _BOOLEANS for cell in cells):
            arrays[k] = np.array([_BOOLEANS[as_text(cell).lower()] for cell in cells])
        elif meaning == "numbers" or read[k].is_number.any():
            arrays[k] = _numbers(table, k, read[k], decimal, marks)
        else:
            arrays[k] = _words(table, k, literal=False)
    return arrays


def _missing(table: Table, row: int, column: int, cell: Any) -> InputError:
    found = f" ({as_text(cell)!r})" if as_text(cell) else ""
    return InputError(
        f"{table.place(row, column)}: the value is missing{found}. Fill it, delete the row, or "
        "leave the column out with --ignore."
    )


def _finite(table: Table, column: int, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        place = tuple(np.argwhere(~np.isfinite(values))[0].tolist())
        where = table.place(place[0], column) + "".join(f"[{k}]" for k in place[1:])
        entry = "missing (NaN)" if np.isnan(values[place]) else "infinite"
        raise InputError(f"{where}: the value is {entry}. Fill it or delete the row.")
    return values


def _numbers(
    table: Table, column: int, read: Readings, decimal: str | None, file_marks: set[str]
) -> np.ndarray:
    cells = table.columns[column]
    if not read.is_number.all():
        raise _mixed(table, column, read.is_number)
    marks = {decimal} if decimal else read.marks() or file_marks
    differ = np.flatnonzero(read.point != read.comma).tolist()
    if len(read.marks()) > 1 and not decimal:
        marks = {"." if np.isnan(read.comma).sum() >= np.isnan(read.point).sum() else ","}
    elif len(marks) != 1 and len(differ):
        # A lone point is decimal, unless the file also has decimal commas or 1.200 stands by 12.
        ragged = len(differ) < len(cells)
        doubts = [k for k in differ if marks or "," in cells[k] or (ragged and cells[k][-1] == "0")]
        if doubts:
            raise InputError(
                f"{table.place(doubts[0], column)}: {cells[doubts[0]]!r} may mean "
                f"{read.point[doubts[0]]:.10g} or {read.comma[doubts[0]]:.10g}. Name the decimal "
                "mark with --decimal . or --decimal ,"
            )
    mark = "," if marks == {","} else "."
    values = read.comma if mark == "," else read.point
    if np.isnan(values).any():
        row = int(np.isnan(values).argmax())
        raise InputError(
            f"{table.place(row, column)}: {cells[row]!r} is not a number with the decimal mark "
            f"{mark!r}, which the column uses. Write all its numbers in one way."
        )
    return values


def _mixed(table: Table, column: int, is_number: np.ndarray) -> InputError:
    row = int(is_number.argmin())
    cell = table.columns[column][row]
    if as_text(cell).lower() in MISSING:
        return _missing(table, row, column, cell)
    advice = "If this is a row of units, delete it." if row == 0 else "Correct it."
    return InputError(
        f"{table.place(row, column)}: {shown(cell)} is not a finite number, though "
        f"{is_number.sum():,} of the column's {len(is_number):,} cells are. {advice} For a column "
        "of categories, use --categorical."
    )


def _words(table: Table, column: int, *, literal: bool) -> np.ndarray:
    """Return a column as strings. If `literal`, a word such as "NA" is a category too."""
    cells = table.columns[column]
    if isinstance(cells, np.ndarray):
        if cells.ndim > 1:
            raise InputError(f"{table.names[column]!r} is a block of numbers, not categories.")
        cells = _finite(table, column, cells).tolist()
    words = [as_text(cell) for cell in cells]
    counts = collections.Counter(words)
    gaps = MISSING - {"-"} if "+" in counts else MISSING
    for word in counts:
        if word == "" or (not literal and word.lower() in gaps):
            raise _missing(table, words.index(word), column, word)
    if not literal:
        spellings = _one_spelling(table, column, words, counts)
        words = [spellings[word] for word in words]
    return np.array(words, dtype=object)


def _one_spelling(
    table: Table, column: int, words: list[str], counts: collections.Counter[str]
) -> dict[str, str]:
    """Take "yes" for "Yes", but refuse short codes such as "Aa" and "aa", which may differ."""
    usual: dict[str, str] = {}
    merged = []
    for word, _ in counts.most_common():
        other = usual.setdefault(folded(word), word)
        if other != word and len(word) < 3 and word.lower() != "no":
            raise InputError(
                f"{table.place(words.index(word), column)}: {word!r} and {other!r} differ only in "
                "case or form. Spell them alike or, if they do differ, use --categorical."
            )
        if other != word:
            merged.append(f"{word!r} as {other!r}")
    if merged:
        table.notes.append(f"In {table.names[column]!r}, read {', '.join(merged[:5])}.")
    return {word: usual[folded(word)] for word in counts}
