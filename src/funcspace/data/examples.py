"""Which of a table's rows are examples, and which of its columns are features."""

import re

import numpy as np

from funcspace.data.cells import Cells, Format, Reader
from funcspace.data.features import missing_rows
from funcspace.data.guess.identifiers import names_rows, numbers_rows
from funcspace.data.options import Notation
from funcspace.data.table import Table, listed, rows_in_words
from funcspace.data.targets import looks_like_classes
from funcspace.errors import InputError, shown


def with_targets(table: Table, absent: np.ndarray) -> Table:
    """Return the rows that have a target, and note the others."""
    if not absent.any():
        return table
    rows = rows_in_words(table.row_numbers()[absent])
    table.notes.append(f"Set aside {absent.sum():,} row(s) whose target is missing: {rows}.")
    return table.subset(~absent)


def examples(
    table: Table, formats: dict[int, Format], label: int | None, kept: set[int], notation: Notation
) -> tuple[Table, dict[int, Cells]]:
    """Return the rows that have a target, and the cells of the target and of each feature."""
    total = len(table)
    if label is not None:
        absent = Reader(table, notation).gaps(label, formats[label])
        if absent.all():
            raise InputError(f"{table.source} has no value of the target {table.names[label]!r}.")
        table = with_targets(table, absent)
    reader = Reader(table, notation)
    cells = {k: reader.read(k, form) for k, form in formats.items()}
    others = [k for k in cells if k != label]
    for k in others:
        if k not in kept and (reason := _no_feature(table, k, cells[k], total, len(others) == 1)):
            del cells[k]
            name = table.names[k]
            note = f"Left out the column {name!r}, which {reason}; --keep {name or k!r} uses it."
            table.notes.append(note)
    for k, own in cells.items():
        if formats[k].literal and own.values.ndim > 1:
            table.complain([0], k, "it is a block of numbers, not categories.")
        if own.format.kind == "category" and not own.format.literal:
            own.values = reader.one_spelling(k, own.values)
    table.check()
    if label is not None and label not in kept:
        cells[label] = _numbered_classes(cells[label])
    return table, cells


def _no_feature(table: Table, k: int, cells: Cells, total: int, alone: bool) -> str | None:
    """Return why a column is no feature, if it is none. The file has `total` rows."""
    if k >= len(table.names) - table.index_columns:
        return "is the index"
    name = re.sub(r"^Unnamed: \d+$", "", table.names[k]) if table.named else None
    if cells.format.kind == "category" and names_rows(cells.values, name):
        return "names the rows or is free text"
    plain = cells.format.kind == "number" and cells.values.ndim == 1 and not table.sparse
    with np.errstate(invalid="ignore"):  # infinities are reported with the other problems
        counts = plain and numbers_rows(cells.values, name, total, first=k == 0, alone=alone)
    return "numbers the rows" if counts else None


def _numbered_classes(cells: Cells) -> Cells:
    """Return declared categories such as "-1" and "1" as numbers, if those are classes too."""
    words = cells.values.tolist() if cells.format.literal else []
    if words and all(re.fullmatch(r"0|[+-]?[1-9]\d{0,14}", word) for word in set(words)):
        numbers = np.array(words, dtype=float)
        if looks_like_classes(numbers):
            return Cells(Format("number"), numbers)
    return cells


def training_cells(
    table: Table, cells: dict[int, Cells], train: np.ndarray | slice, label: int | None
) -> dict[int, Cells]:
    """Return the training rows' cells, without the columns that have none."""
    training = {k: Cells(own.format, own.values[train]) for k, own in cells.items()}
    empty = [
        k for k, own in training.items() if own.values.ndim == 1 and missing_rows(own.values).all()
    ]
    if empty:
        names = listed(repr(table.names[k]) for k in empty)
        table.notes.append(f"Left out {names}: no training row has a value there.")
    if not training.keys() - {label, *empty}:
        raise InputError(
            f"{table.source} has no feature among its columns {shown(table.names)}. "
            + " ".join(note for note in table.notes if note.startswith("Left out"))
        )
    return {k: own for k, own in training.items() if k not in empty}
