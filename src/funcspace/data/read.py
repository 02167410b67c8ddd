"""A user's table as rows of features and their targets."""

import dataclasses
import os
import re
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np

from funcspace import checks
from funcspace.data.cells import Cells, Format, Reader
from funcspace.data.encoding import Encoding, learn, with_targets
from funcspace.data.features import missing_rows
from funcspace.data.formats import load
from funcspace.data.guess.identifiers import names_rows, numbers_rows
from funcspace.data.options import Notation, checked_layout, checked_notation, several
from funcspace.data.table import Name, Table, listed
from funcspace.data.targets import Targets, looks_like_classes
from funcspace.errors import InputError, shown
from funcspace.runtime.streams import Seed, Streams


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Data:
    """Rows and targets. It unpacks as `x, y`.

    Attributes:
        x, x_test: Features as float64, a row per example. `x_test` is None without test rows.
        y, y_test: Numbers, booleans or strings, as the file has them; None without a target.
        features: The name of each column of x.
        notes: What was skipped, filled, encoded and rescaled.
        encoding: The rules that made x, for later rows: `data.encoding.transform("new.csv")`.
    """

    x: np.ndarray
    y: Any
    x_test: np.ndarray | None
    y_test: Any
    source: str
    target: str | None
    features: list[str]
    standardized: bool | str
    notes: list[str]
    encoding: Encoding | None = None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.x, self.y))

    def __getitem__(self, index: Any) -> Any:
        return (self.x, self.y)[index]

    def numeric_y(self) -> np.ndarray:
        """Return numbers as they are, two words as ±1, and more words as centred one-hot rows."""
        targets = Targets.checked(self.y, len(self.x), guess=False)
        if targets.classes is None:
            return targets.values
        return 1.0 - 2.0 * targets.bits() if len(targets.classes) == 2 else targets.matrix()

    def describe(self) -> str:
        """Return the source and size of the data, in one line."""
        test = "" if self.x_test is None else f" (and {_count(self.x_test, 'test row')})"
        target = "" if self.target is None else f", target {self.target!r}"
        size = f"{_count(self.x, 'row')}{test}, {_count(self.features, 'feature')}"
        return f"{self.source}: {size}{target}."

    def to_dict(self) -> dict[str, Any]:
        """Return all but the arrays."""
        return {
            "source": self.source,
            "rows": len(self.x),
            "test_rows": 0 if self.x_test is None else len(self.x_test),
            "features": self.features,
            "target": self.target,
            "standardized": self.standardized,
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        return "\n".join([self.describe(), *self.notes])


def _count(items: Sized, noun: str) -> str:
    return f"{len(items):,} {noun}{'s' * (len(items) != 1)}"


def read_data(
    path: Any,
    target: Name | os.PathLike[str] | None = None,
    standardize: bool | str = True,
    *,
    test: Any = None,
    holdout: float | None = None,
    rows: int | None = None,
    ignore: Name | Iterable[Name] = (),
    keep: Name | Iterable[Name] = (),
    categorical: Name | Iterable[Name] = (),
    missing: str | float | Iterable[str | float] = (),
    skip: int | Iterable[int] = (),
    separator: str | None = None,
    header: bool | int | None = None,
    encoding: str | None = None,
    sheet: Name | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    rng: Seed = 0,
) -> Data:
    """Read a table: `x, y = read_data("wine.csv", "cultivar")`.

    Args:
        path: A CSV, TSV, XLSX, Parquet, ARFF, LIBSVM, PLA, NPY, NPZ or IDX file, a data frame,
            or "mnist".
        target: The column to predict, by name or by position from 0. For IDX, the labels' file.
        standardize: True rescales each feature, "rows" each row (for images), False nothing.
        test: A file of test rows with the same columns; it may lack the target.
        holdout: The share of the rows to set aside as test rows instead.
        rows: Train on a random subset of this size.
        ignore: Columns to leave out.
        keep: Columns to use even if they look like identifiers, row counters or free text.
        categorical: Columns whose cells are categories as they stand, even if they are numbers.
        missing: More ways in which the file marks a missing cell, such as -999 or "unknown".
        skip: Rows to leave out, numbered as messages number them.
        separator: One character, "tab", or "space" for any run of spaces and tabs.
        header: Whether there is a header, or the number of its row, from 1.
        encoding, sheet, decimal, date_format: The text encoding, worksheet, decimal mark ("." or
            ",") and format of dates ("%d/%m/%Y"), where the file does not make them plain.
        rng: The seed that picks `rows` and `holdout`.
    """
    if standardize != "rows":
        standardize = checks.flag("standardize", standardize)
    if test is not None and holdout is not None:
        raise InputError("Give either test or holdout, not both.")
    layout = checked_layout(target, encoding, sheet, separator, header, skip)
    notation = checked_notation(decimal, date_format, missing)
    table = load(path, target, layout)
    standardize = False if table.spins else standardize
    label = _target_column(table, target)
    ignored, kept, chosen = (
        {table.find(name, role) for name in several(names)}
        for role, names in (("ignore", ignore), ("keep", keep), ("categorical", categorical))
    )
    if label in ignored or ignored & kept:
        raise InputError("A column that is the target, or is kept, cannot also be ignored.")
    formats = {
        k: Format("category", literal=True) if k in chosen else Format()
        for k in range(len(table.names))
        if k not in ignored
    }
    table, cells = _examples(table, formats, label, kept | chosen, notation)
    if label is not None and label not in chosen:
        cells[label] = _numbered_classes(cells[label])
    train, held = _split(table, rows, holdout, rng)
    training = _training_cells(table, cells, train, label)
    rules, x, y = learn(table, training, label, notation, standardize, chosen)
    x_test, y_test = None, None
    test_notes: list[str] = []
    if holdout is not None:
        x_test, y_test = rules.encoded({k: cells[k].values[held] for k in training}, test_notes)
    elif (other := table.test if test is None else rules.load(test, layout)) is not None:
        (x_test, y_test), test_notes = rules.read(other), other.notes
    notes = table.notes + [f"In the test rows: {note}" for note in test_notes]
    name = None if label is None else table.names[label]
    return Data(x, y, x_test, y_test, table.source, name, rules.names(), standardize, notes, rules)


def _target_column(table: Table, target: Any) -> int | None:
    is_file = isinstance(target, str | os.PathLike) and os.path.isfile(target)
    if target is None or (table.target and (is_file or table.spins)):
        target = table.target
    return None if target is None else table.find(target, "the target")


def _examples(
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


def _training_cells(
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


def _split(table: Table, rows: int | None, holdout: float | None, rng: Seed) -> tuple[Any, Any]:
    """Return the indices of the training rows and the held-out rows, each in the file's order."""
    if rows is None and holdout is None:
        return slice(None), slice(0)
    total, held = len(table), 0
    if holdout is not None:
        held = round(checks.number("holdout", holdout, 0, 1) * total)
        if not 0 < held < total:
            raise InputError(f"holdout={holdout:g} of {total:,} rows leaves one part empty.")
        table.notes.append(f"Held out {held:,} random rows for testing.")
    kept = total - held if rows is None else min(checks.integer("rows", rows, 1), total - held)
    if kept < total - held:
        table.notes.append(f"Took {kept:,} of the {total - held:,} training rows at random.")
    order = Streams.from_rng(rng).generator().permutation(total)
    return np.sort(order[held : held + kept]), np.sort(order[:held])
