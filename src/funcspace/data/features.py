"""From columns to a matrix of features, with all choices made on the training rows."""

import dataclasses
import re

import numpy as np

from funcspace.data.table import Table, folded
from funcspace.errors import InputError, shown

MAX_LEVELS = 1000
FEW_LEVELS = 20  # a column with no more words than this is never taken for names
_QUANTITY = re.compile(r"[-+−<>~]? ?\d[\d.,]* ?(.*)")


@dataclasses.dataclass(frozen=True)
class Feature:
    """How one column becomes features. `levels` is None for numbers, else its categories."""

    name: str
    levels: list[str] | None = None
    block: int | None = None

    @classmethod
    def fitted(cls, name: str, values: np.ndarray) -> "Feature":
        if values.dtype != object:
            return cls(name, block=values.shape[1] if values.ndim > 1 else None)
        levels = sorted(set(values), key=lambda word: (word.casefold(), word))
        if len(levels) > MAX_LEVELS:
            raise InputError(
                f"The column {name!r} has {len(levels):,} categories, and at most {MAX_LEVELS:,} "
                "are encoded. Group them, or leave it out with --ignore."
            )
        return cls(name, levels)

    def names(self) -> list[str]:
        if self.levels is not None:
            return [f"{self.name}={level}" for level in self.levels[len(self.levels) == 2 :]]
        return [f"{self.name}[{k}]" for k in range(self.block)] if self.block else [self.name]

    def encoded(self, values: np.ndarray, notes: list[str]) -> np.ndarray:
        """Return numbers as they are, two categories as 0 and 1, and more as one-hot columns."""
        if self.levels is None:
            if (values.shape[1:] or (1,)) != (self.block or 1,):
                raise InputError(f"{self.name!r} has another shape in the test rows.")
            return values.reshape(len(values), -1)
        places = {folded(level): k for k, level in enumerate(self.levels)}
        places |= {level: k for k, level in enumerate(self.levels)}
        codes = np.array([places.get(word, places.get(folded(word), -1)) for word in values])
        if (codes < 0).any():
            unseen = shown(sorted(set(values[codes < 0])))
            notes.append(f"No training row has {self.name!r} in {unseen}: those match no category.")
        if len(self.levels) == 2:
            return np.where(codes < 0, 0.5, codes)[:, None]
        return codes[:, None] == np.arange(len(self.levels))


def is_row_name(table: Table, column: int, values: np.ndarray) -> bool:
    """Tell whether a column only names the rows. Dates and numbers with units are refused."""
    name = table.names[column]
    unnamed = name == "" or name.startswith("Unnamed: ")
    if values.dtype != object:
        if values.ndim > 1 or values.dtype == bool:
            return False
        counts = values.astype(float) == float(values[0]) + np.arange(len(values))
        if counts.all() and len(values) > FEW_LEVELS and not unnamed:
            table.notes.append(f"{name!r} counts the rows. If it is no feature, use --ignore.")
        return unnamed and column == 0 and len(set(values.tolist())) == len(values)
    levels = set(values)
    if unnamed and len(levels) == len(values):
        return True
    many = len(levels) > max(FEW_LEVELS, len(values) // 2)
    if len(levels) > 2 and _are_quantities(levels, many or len(levels) == len(values)):
        raise InputError(
            f"{table.place(0, column)}: {shown(values[0])} is not a number. Turn dates and "
            "measures into plain numbers, or use --ignore or --categorical."
        )
    return many and len(levels) >= 0.9 * len(values)


def _are_quantities(words: set[str], distinct: bool) -> bool:
    """Tell whether words are numbers with one unit or, if `distinct`, start like numbers."""
    units = [found[1] for word in words if (found := _QUANTITY.fullmatch(word))]
    if distinct:
        return len(units) > 0.9 * len(words)
    return len(units) == len(words) and len(set(units)) == 1


def standardize_columns(x: np.ndarray, x_test: np.ndarray | None) -> None:
    """Give each column mean 0 and variance 1 on x, in place. A constant one becomes 0."""
    low, high = x.min(axis=0), x.max(axis=0)
    unit = np.ldexp(1.0, np.frexp(np.maximum(-low, high))[1] - 1)  # so that squares stay in range
    x /= unit
    mean = x.mean(axis=0)
    x -= mean
    spread = np.where(low == high, np.inf, np.sqrt(np.einsum("ij,ij->j", x, x) / len(x)))
    x /= spread
    if x_test is not None:
        x_test /= unit
        x_test -= mean
        x_test /= spread


def standardize_rows(x: np.ndarray) -> None:
    """Give each row mean 0 and variance 1 over its own entries, in place, as suits images."""
    standardize_columns(x.T, None)
