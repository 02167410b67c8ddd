"""Named columns as a file holds them, before any is interpreted."""

import dataclasses
import re
import unicodedata
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from funcspace.errors import InputError, shown, suggestion

# An array of numbers or booleans (a 2-D one is a block of features), or a list of cells.
Column = np.ndarray | list[Any]
Name = str | int


@dataclasses.dataclass
class Table:
    """Columns of equal length.

    Attributes:
        source: The file, as messages name it.
        lines: Each row's number as the user sees it; None if they count from 0.
        notes: What the reader skipped or assumed.
        target: The target column, if the format names one.
        test: Test rows, if the file brings its own.
    """

    source: str
    names: list[str]
    columns: list[Column]
    lines: Sequence[int] | None = None
    notes: list[str] = dataclasses.field(default_factory=list)
    target: str | None = None
    test: "Table | None" = None

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def matches(self, name: str) -> list[int]:
        """Return the columns of this name or, failing that, of it in another spelling."""
        exact = [k for k, own in enumerate(self.names) if own == tidy(name)]
        return exact or [k for k, own in enumerate(self.names) if key(own) == key(name)]

    def find(self, name: Name, role: str) -> int:
        """Return the one column that a name, or a position counted from 0, stands for."""
        if isinstance(name, bool) or not isinstance(name, str | Integral):
            raise InputError(f"{role} must be a column's name or position, got {shown(name)}.")
        found = self.matches(name) if isinstance(name, str) else []
        if len(found) > 1:
            raise InputError(
                f"{self.source} has {len(found)} columns named {shown(name)}. Rename one, or "
                f"give a position: {' or '.join(map(str, found))}."
            )
        if found:
            return found[0]
        count = len(self.names)
        if re.fullmatch(r"-?\d{1,9}", str(name)) and -count <= int(name) < count:
            return int(name) % count
        listed = [repr(own[:80]) for own in self.names[:30]] + ["..."] * (count > 30)
        near = suggestion(name, self.names)
        raise InputError(
            f"{self.source} has no column {shown(name)} for {role}. "
            + (near if near.startswith("Did") else f"Its columns are {', '.join(listed)}.")
        )

    def place(self, row: int, column: int) -> str:
        """Return where a cell is, as the start of a message."""
        line = f"{row} (counting from 0)" if self.lines is None else self.lines[row]
        return f"{self.source}, row {line}, column {self.names[column]!r}"


_INVISIBLE = re.compile("[\u200b-\u200f\u202a-\u202e\u2060\ufeff]")


def tidy(text: str) -> str:
    """Return a cell with one spelling of its accents and spaces, and no spaces around it."""
    if not text.isascii():
        text = _INVISIBLE.sub("", unicodedata.normalize("NFC", text))
    return " ".join(text.split())


def key(name: str) -> str:
    """Return what is left of a name without its letter case and its separators."""
    return re.sub(r"[\s_\-]+", "", unicodedata.normalize("NFKC", tidy(name)).casefold())


def folded(word: str) -> str:
    """Return what the spellings of one label share, such as "Red", "red" and "red."."""
    return unicodedata.normalize("NFKC", word).casefold().removesuffix(".")


def as_text(cell: Any) -> str:
    """Return a cell as a label: a spreadsheet's 3.0 is "3", and a missing cell is empty."""
    if cell is None:
        return ""
    return f"{cell:.15g}" if isinstance(cell, float) else tidy(str(cell))
