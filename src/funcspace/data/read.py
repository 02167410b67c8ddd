"""A user's table as rows of features and their targets."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np

from funcspace import checks
from funcspace.data.cells import Meaning, interpreted
from funcspace.data.features import Feature, is_row_name, standardize_columns, standardize_rows
from funcspace.data.formats import load
from funcspace.data.table import Name, Table, folded
from funcspace.data.targets import Targets
from funcspace.errors import InputError, shown
from funcspace.runtime.memory import require_memory
from funcspace.runtime.streams import Seed, Streams

_SCALINGS = {
    True: "Each feature is standardised to mean 0 and variance 1, from the training rows alone.",
    False: "The features are not standardised.",
    "rows": "Each row is standardised to mean 0 and variance 1 over its own entries.",
}


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Data:
    """Rows and targets. It unpacks as `x, y`.

    Attributes:
        x, x_test: Features as float64, a row per example. `x_test` is None without test rows.
        y, y_test: Numbers, booleans or strings, as the file has them; None without a target.
        features: The name of each column of x.
        notes: What was skipped, encoded and rescaled.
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
    categorical: Name | Iterable[Name] = (),
    encoding: str | None = None,
    sheet: Name | None = None,
    decimal: str | None = None,
    rng: Seed = 0,
) -> Data:
    """Read a table: `x, y = read_data("wine.csv", "cultivar")`.

    Args:
        path: A CSV, TSV, XLSX, Parquet, NPY, NPZ or IDX file, a data frame, or "mnist".
        target: The column to predict, by name or by position from 0. For IDX, the labels' file.
        standardize: True rescales each feature, "rows" each row (for images), False nothing.
        test: A file of test rows with the same columns; it may lack the target.
        holdout: The share of the rows to set aside as test rows instead.
        rows: Train on a random subset of this size.
        ignore: Columns to leave out.
        categorical: Columns whose cells are categories as they stand, even if they are numbers.
        encoding, sheet, decimal: The text encoding, worksheet and decimal mark ("." or ","),
            where the file does not make them plain.
        rng: The seed that picks `rows` and `holdout`.
    """
    if standardize != "rows":
        standardize = checks.flag("standardize", standardize)
    if decimal is not None:
        checks.choice("decimal", decimal, (".", ","))
    if test is not None and holdout is not None:
        raise InputError("Give either test or holdout, not both.")
    table = load(path, target, encoding, sheet)
    label = _target_column(table, target)
    meanings = _meanings(table, label, ignore, categorical)
    columns = interpreted(table, meanings, decimal)
    used = _feature_columns(table, columns, label, meanings)
    train, held = _split(table, rows, holdout, rng)
    features = {k: Feature.fitted(table.names[k], columns[k][train]) for k in used}
    name = None if label is None else table.names[label]
    tested = {k: values[held] for k, values in columns.items()} if holdout is not None else {}
    other = table.test if test is None else load(test, name, encoding, None)
    if other is not None and holdout is None:
        tested = _test_columns(table, other, used, columns, label, decimal)
    columns = {k: values[train] for k, values in columns.items()}
    x, x_test = _matrices(features, columns, tested, standardize, table.notes)
    y, y_test = (None if label is None else _target(part.get(label)) for part in (columns, tested))
    names = [name for feature in features.values() for name in feature.names()]
    return Data(x, y, x_test, y_test, table.source, name, names, standardize, table.notes)


def _target_column(table: Table, target: Any) -> int | None:
    if len(table) == 0:
        raise InputError(f"{table.source} has no rows.")
    is_file = isinstance(target, str | os.PathLike) and os.path.isfile(target)
    if target is None or (table.target and is_file):
        target = table.target
    return None if target is None else table.find(target, "the target")


def _meanings(table: Table, label: int | None, ignore: Any, categorical: Any) -> dict[int, Meaning]:
    def columns(role: str, names: Any) -> set[int]:
        many = isinstance(names, Iterable) and not isinstance(names, str)
        return {table.find(name, role) for name in (names if many else [names])}

    ignored, literal = columns("ignore", ignore), columns("categorical", categorical)
    if label in ignored:
        raise InputError("The target cannot also be ignored.")
    kept = [k for k in range(len(table.names)) if k not in ignored]
    return {k: "words" if k in literal else "any" for k in kept}


def _feature_columns(
    table: Table, columns: dict[int, np.ndarray], label: int | None, meanings: dict[int, Meaning]
) -> list[int]:
    used = []
    for k, values in columns.items():
        if k != label and meanings[k] == "any" and is_row_name(table, k, values):
            table.notes.append(f"Left out the column {table.names[k]!r}, which names the rows.")
        elif k != label:
            used.append(k)
    if not used:
        raise InputError(f"{table.source} has no feature among its columns {shown(table.names)}.")
    return used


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


def _test_columns(
    table: Table,
    other: Table,
    features: list[int],
    columns: dict[int, np.ndarray],
    label: int | None,
    decimal: str | None,
) -> dict[int, np.ndarray]:
    """Read the test table's columns by name, each with the meaning that it has in training."""
    if len(other) == 0:
        raise InputError(f"{other.source} has no test rows.")
    wanted = list(features)
    numbered = other.names == [str(k) for k in range(len(other.names))]
    if numbered and len(other.names) == len(features) < len(table.names):
        places = {k: place for place, k in enumerate(wanted)}  # the features alone, with no header
    else:
        if label is not None and other.matches(table.names[label]):
            wanted.append(label)
        for k in wanted:
            if not other.matches(table.names[k]):
                raise InputError(f"The test rows in {other.source} lack {table.names[k]!r}.")
        places = {k: other.find(table.names[k], "testing") for k in wanted}
    meanings: dict[int, Meaning] = {
        place: "words" if columns[k].dtype == object else "numbers" for k, place in places.items()
    }
    read = interpreted(other, meanings, decimal)
    if label in places and columns[label].dtype == object:
        known = {folded(word): word for word in set(columns[label])}
        known |= {word: word for word in columns[label]}
        words = [known.get(word) or known.get(folded(word), word) for word in read[places[label]]]
        read[places[label]] = np.array(words, dtype=object)
    table.notes += [f"In the test rows: {note}" for note in other.notes]
    return {k: read[place] for k, place in places.items()}


def _matrices(
    features: dict[int, Feature],
    train: dict[int, np.ndarray],
    test: dict[int, np.ndarray],
    standardize: bool | str,
    notes: list[str],
) -> tuple[np.ndarray, np.ndarray | None]:
    def matrix(columns: dict[int, np.ndarray]) -> np.ndarray:
        size = 8 * len(columns[min(features)]) * sum(len(own.names()) for own in features.values())
        require_memory(size, "The table of features", lambda _: "Take a subset with --rows.")
        parts = [feature.encoded(columns[k], notes) for k, feature in features.items()]
        return np.ascontiguousarray(np.concatenate(parts, axis=1, dtype=np.float64))

    if encoded := [own for own in features.values() if own.levels]:
        listed = ", ".join(f"{own.name!r} {shown(own.levels)}" for own in encoded[:10])
        notes.append(f"Encoded as categories: {listed}{', ...' * (len(encoded) > 10)}.")
    x, x_test = matrix(train), matrix(test) if test else None
    if standardize == "rows":
        for part in (x,) if x_test is None else (x, x_test):
            standardize_rows(part)
    elif standardize:
        standardize_columns(x, x_test)
    notes.append(_SCALINGS[standardize])
    return x, x_test


def _target(values: np.ndarray | None) -> np.ndarray | None:
    """Return a target in one form for every format: strings, booleans, int64 or float64."""
    if values is None or values.dtype == bool:
        return values
    if values.dtype == object:
        return values.astype(str)
    values = values.astype(float)
    whole = (values == np.round(values)).all() and np.abs(values).max() < 2**53
    return values.astype(np.int64) if whole else values
