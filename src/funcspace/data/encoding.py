"""What is learned from a table's training rows, and turns any later rows into features."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from funcspace.data.cells import Cells, Reader
from funcspace.data.examples import with_targets
from funcspace.data.features import Feature, missing_rows
from funcspace.data.formats import load
from funcspace.data.guess.kinds import FEW
from funcspace.data.options import Layout, Notation
from funcspace.data.scaling import ROUNDING, SINGLE_ROUNDING, Scaling, standardize_rows
from funcspace.data.table import Table, listed
from funcspace.errors import InputError, shown
from funcspace.runtime.memory import require_memory

ROWS_PER_LEVEL = 10  # with fewer on average, a column's categories are too rare to learn one by one


@dataclasses.dataclass(frozen=True)
class Encoding:
    """The rules by which a table's rows become features. `to_dict` gives them as plain JSON.

    Attributes:
        columns: The names of all the training table's columns, used or not.
        named: False if that table had no header, so that its columns are numbered.
        separator: Its separator, if it was text.
        notation: The decimal mark, date format and markers of missing cells that the user gave.
        features: The rules of each column that gives features, in their order.
        target: Those of the target, if there is one.
        standardize: True for each feature, "rows" for each row, or False.
        scaling: The shift and scale of each feature, if `standardize` is True.
    """

    columns: tuple[str, ...]
    named: bool
    separator: str | None
    notation: Notation
    features: tuple[Feature, ...]
    target: Feature | None
    standardize: bool | str
    scaling: Scaling | None = None

    def names(self) -> list[str]:
        """Return the name of each feature."""
        return [name for feature in self.features for name in feature.names()]

    def transform(self, source: Any) -> np.ndarray:
        """Return the features of every row of a file, data frame or array. Targets are not read."""
        return self.read(self.load(source), with_target=False)[0]

    def to_dict(self) -> dict[str, Any]:
        """Return the rules as dictionaries, lists, strings and finite numbers."""
        return _plain(self)

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        """Return the encoding that `to_dict` described."""
        try:
            notation, target, scaling = fields["notation"], fields["target"], fields["scaling"]
            return cls(
                tuple(fields["columns"]),
                fields["named"],
                fields["separator"],
                Notation(**notation | {"missing": tuple(notation["missing"])}),
                tuple(map(Feature.from_dict, fields["features"])),
                target and Feature.from_dict(target),
                fields["standardize"],
                scaling and Scaling(**{name: tuple(part) for name, part in scaling.items()}),
            )
        except (KeyError, TypeError, AttributeError) as cause:
            raise InputError(f"This is not what Encoding.to_dict returns: {cause!r}.") from None

    def load(self, source: Any, given: Layout | None = None) -> Table:
        """Find the table in a source of later rows, with the options given for the first."""
        given, wanted = given or Layout(), [*self.features, *filter(None, [self.target])]
        layout = Layout(
            given.encoding,
            header=given.header and True,
            names=tuple(own.name for own in wanted if own.name and self.named),
            usual_separator=self.separator,
            usually_bare=not self.named,
        )
        return load(source, self.target and self.target.name, layout)

    def read(self, table: Table, *, with_target: bool = True) -> tuple[np.ndarray, Any]:
        """Return the features and any targets of later rows. The table gets the notes."""
        table, places = self._matched(table)
        wanted = list(self.features)
        if with_target and self.target and (label := places.get(self.target.position)) is not None:
            absent = Reader(table, self.notation).gaps(
                label, self.target.format, self.target.levels
            )
            if not absent.all():  # an empty column only awaits the predictions
                table = with_targets(table, absent)
                wanted.append(self.target)
        reader, values = Reader(table, self.notation), {}
        for own in wanted:
            k = places[own.position]
            values[own.position] = cells = reader.read(k, own.format, own.levels).values
            if (size := cells[:1].size) != (own.block or 1):
                table.complain(
                    [0], k, f"it holds {size} value(s), but {own.block or 1} in training."
                )
        table.check()
        return self.encoded(values, table.notes)

    def encoded(self, values: Mapping[int, np.ndarray], notes: list[str]) -> tuple[np.ndarray, Any]:
        """Return the features and any targets, from the cells of each position."""
        rows = len(values[self.features[0].position])
        edges = [0, *itertools.accumulate(len(own.names()) for own in self.features)]
        require_memory(
            8 * rows * edges[-1], "The table of features", lambda _: "Use --rows or --ignore."
        )
        x = np.empty((rows, edges[-1]))
        for own, (start, stop) in zip(self.features, itertools.pairwise(edges), strict=True):
            own.encode(values[own.position], x[:, start:stop])
        notes += self._remarks(values)
        if self.standardize == "rows":
            standardize_rows(x)
        elif self.scaling:
            self.scaling.apply(x)
        if self.target is None or self.target.position not in values:
            return x, None
        return x, _target_values(self.target, values[self.target.position])

    def _remarks(self, values: Mapping[int, np.ndarray]) -> list[str]:
        """Return notes on the cells that are missing, or are no category of the training rows."""
        notes, filled = [], []
        for own in self.features:
            cells = values[own.position]
            absent = missing_rows(cells)
            if absent.any():
                filled.append(f"{own.name!r} ({absent.sum():,})")
            if own.levels and (unseen := (own.codes(cells) < 0) & ~absent).any():
                words = shown(sorted(set(cells[unseen])))
                notes.append(f"{own.name!r} has no feature for {words}: those match no category.")
        if filled:
            notes.append(
                f"Filled the missing cells of {listed(filled, 30)}: a number gets the training "
                "rows' median, and a word no category. A feature marks each column's gaps, if it "
                "has any in the training rows."
            )
        return notes

    def _matched(self, table: Table) -> tuple[Table, dict[int, int]]:
        """Return where a later table has each training position: by name, or else by order."""
        used = [own.position for own in self.features]
        label = [self.target.position] if self.target else []
        every = list(range(len(self.columns)))
        if tuple(table.names) == self.columns:
            return table, {k: k for k in every}
        lacking = [self.columns[k] for k in used if not table.matches(self.columns[k])]
        if not table.named or (lacking and not self.named):
            for order in (every, used, [k for k in every if k not in label], sorted(used + label)):
                if len(order) == len(table.names):
                    return table, {k: place for place, k in enumerate(order)}
            raise InputError(
                f"{table.source} has {len(table.names)} column(s), and no names to match. It "
                f"needs the training rows' {len(every)}, with or without the target."
            )
        if lacking:
            if not table.sparse:
                raise InputError(
                    f"The test rows in {table.source} lack {listed(map(repr, lacking))}."
                )
            columns = table.columns + [np.zeros(len(table))] * len(lacking)
            table = dataclasses.replace(table, names=table.names + lacking, columns=columns)
        found = [k for k in used + label if table.matches(self.columns[k])]
        return table, {k: table.find(self.columns[k], "testing") for k in found}


def learn(
    table: Table,
    cells: Mapping[int, Cells],
    label: int | None,
    notation: Notation,
    standardize: bool | str,
    chosen: set[int],
) -> tuple[Encoding, np.ndarray, Any]:
    """Return the encoding of some columns' training cells, with their features and targets.

    Args:
        chosen: The columns that the user named as categorical.
    """
    features = [Feature.learned(table.names[k], k, own) for k, own in cells.items() if k != label]
    target = (
        None if label is None else Feature.learned(table.names[label], label, cells[label], None)
    )
    columns = tuple(table.names)
    encoding = Encoding(
        columns, table.named, table.separator, notation, tuple(features), target, standardize
    )
    x, y = encoding.encoded({k: own.values for k, own in cells.items()}, table.notes)
    # Standardised one by one, many rare categories are noise that drowns the other columns.
    most = max(FEW, len(x) / ROWS_PER_LEVEL)
    shared = [len(own.levels) > most and own.position not in chosen for own in features]
    table.notes += _summary(features, shared, standardize)
    if standardize is not True:
        return encoding, x, y
    widths = [len(own.names()) for own in features]
    single = [cells[own.position].values.dtype == np.float32 for own in features]
    rounding = np.repeat(np.where(single, SINGLE_ROUNDING, ROUNDING), widths)
    scaling = Scaling.standardize(x, rounding, np.repeat(shared, widths))
    return dataclasses.replace(encoding, scaling=scaling), x, y


def _target_values(target: Feature, values: np.ndarray) -> np.ndarray:
    """Return a target in one form for every format: strings, booleans, int64 or float64."""
    if target.format.kind == "category":  # in the training rows' spelling
        codes = target.codes(values)
        return np.where(codes < 0, values, np.array(target.levels, dtype=object)[codes]).astype(str)
    if target.format.kind == "boolean":
        return values.astype(bool)
    values = values.astype(float)
    whole = (values == np.round(values)).all() and np.abs(values).max() < 2**53
    return values.astype(np.int64) if whole else values


def _summary(features: list[Feature], shared: list[bool], standardize: bool | str) -> list[str]:
    notes = []
    if words := [f"{own.name!r} {shown(list(own.levels))}" for own in features if own.levels]:
        notes.append(f"Encoded as categories: {listed(words)}.")
    if times := [repr(own.name) for own in features if own.format.kind == "date"]:
        notes.append(f"Encoded as dates, by their time and its cycles: {listed(times)}.")
    if standardize == "rows":
        return [*notes, "Each row is standardised to mean 0 and variance 1 over its own entries."]
    if not standardize:
        return [*notes, "The features are not standardised."]
    notes.append(
        "Each feature is standardised to mean 0 and variance 1, from the training rows alone."
    )
    if many := [repr(own.name) for own in itertools.compress(features, shared)]:
        notes.append(
            f"The rare categories of {listed(many)} are only centred, to weigh as one feature."
        )
    return notes


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {name: _plain(item) for name, item in vars(value).items()}
    return list(map(_plain, value)) if isinstance(value, tuple) else value
