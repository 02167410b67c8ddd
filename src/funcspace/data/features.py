"""How one column becomes features, with all choices made on the training rows."""

import collections
import dataclasses
from typing import Any, Self

import numpy as np

from funcspace.data import dates
from funcspace.data.cells import Cells, Format
from funcspace.data.table import folded

MEDIAN_ROWS = 1000  # rows that give the medians of a block with no missing cell
MAX_LEVELS = 1000  # one-hot features of a column; rarer categories match none


@dataclasses.dataclass(frozen=True)
class Feature:
    """The rules of one column.

    Attributes:
        position: Its place among the columns of the training table.
        format: How its cells are read.
        levels: Its categories, in the order of their features.
        block: How many numbers a cell holds, if the column is a block of them.
        cycles: Those of `dates.CYCLES` that give a date a sine and a cosine.
        fill: What stands for a missing number or date: the median, for each entry of a block.
        indicator: Whether a last feature is 1 where the cell is missing.
    """

    name: str
    position: int
    format: Format
    levels: tuple[str, ...] = ()
    block: int | None = None
    cycles: tuple[str, ...] = ()
    fill: tuple[float, ...] = ()
    indicator: bool = False

    @classmethod
    def learned(
        cls, name: str, position: int, cells: Cells, limit: int | None = MAX_LEVELS
    ) -> Self:
        values, indicator = cells.values, bool(missing_rows(cells.values).any())
        if cells.format.kind == "category":
            common = collections.Counter(values[values != ""].tolist()).most_common(limit)
            levels = sorted((word for word, _ in common), key=lambda word: (word.casefold(), word))
            return cls(name, position, cells.format, tuple(levels), indicator=indicator)
        # Sorting every pixel of complete images would double the time to read them.
        step = 1 + len(values) // MEDIAN_ROWS if values.ndim > 1 and not indicator else 1
        fill = tuple(map(_median, values[::step].reshape(-1, values[0].size).T))
        block = values.shape[1] if values.ndim > 1 else None
        cycles = _cycles(values[~np.isnan(values)]) if cells.format.kind == "date" else ()
        return cls(name, position, cells.format, (), block, cycles, fill, indicator)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        plain: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()
        }
        plain["format"] = Format(**fields["format"])
        return cls(**plain)

    def names(self) -> list[str]:
        if self.format.kind == "category":
            names = [f"{self.name}={level}" for level in self.levels[len(self.levels) == 2 :]]
        elif self.block:
            names = [f"{self.name}[{k}]" for k in range(self.block)]
        else:
            waves = (f"{self.name}: {f}({own})" for own in self.cycles for f in ("sin", "cos"))
            names = [self.name, *waves]
        return names + [f"{self.name} is missing"] * self.indicator

    def codes(self, words: np.ndarray) -> np.ndarray:
        """Return each word's place among the levels, in any spelling, or −1."""
        places = {folded(level): k for k, level in enumerate(self.levels)}
        places |= {level: k for k, level in enumerate(self.levels)}
        known = {
            word: places.get(word, places.get(folded(word), -1)) for word in set(words.tolist())
        }
        return np.fromiter(map((known | {"": -1}).__getitem__, words), int, len(words))

    def encode(self, values: np.ndarray, out: np.ndarray) -> None:
        """Write the features of some cells to `out`, which has a column for each name."""
        absent = missing_rows(values)
        if self.indicator:
            out[:, -1], out = absent, out[:, :-1]
        if self.format.kind == "category":
            codes = self.codes(values)[:, None]
            two = len(self.levels) == 2
            out[:] = (
                np.where(codes < 0, 0.5, codes) if two else codes == np.arange(len(self.levels))
            )
            return
        values = values.reshape(len(values), -1)
        out[:, : values.shape[1]] = (
            np.where(np.isnan(values), self.fill, values) if absent.any() else values
        )
        for k, cycle in enumerate(self.cycles):
            angle = dates.phase(out[:, 0], cycle)
            # Rounded, since sin(π) is not 0 and would be standardised like any feature.
            out[:, 2 * k + 1 : 2 * k + 3] = np.column_stack([np.sin(angle), np.cos(angle)]).round(9)


def missing_rows(values: np.ndarray) -> np.ndarray:
    if values.dtype == object:
        return values == ""
    if values.dtype.kind != "f":
        return np.zeros(len(values), bool)
    return np.isnan(values).reshape(len(values), -1).any(axis=1)


def _median(values: np.ndarray) -> float:
    """Return the median of the numbers that are present, or 0 if none is."""
    values = np.sort(values[values == values])
    middle = values[(len(values) - 1) // 2 : len(values) // 2 + 1].tolist()
    return float(sum(value / len(middle) for value in middle))


def _cycles(days: np.ndarray) -> tuple[str, ...]:
    """Return the cycles that dates go through more than once, and in which they vary."""
    return tuple(
        cycle
        for cycle, length in dates.CYCLES.items()
        if len(days) and np.ptp(days) > length and np.ptp(dates.phase(days, cycle)) > 1e-6
    )
