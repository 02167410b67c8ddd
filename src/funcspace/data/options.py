"""What the user says about a file, where the file does not make it plain."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from funcspace import checks
from funcspace.data.table import Name, as_name, as_text, is_position, key
from funcspace.errors import InputError, shown

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}


@dataclasses.dataclass(frozen=True)
class Layout:
    """How to find the table in a file.

    Attributes:
        encoding, sheet, separator, header, skip: As in `read_data`.
        names: Columns that the table should have. They help to find its sheet and header.
        usual_separator: For test rows, that of the training rows.
        usually_bare: For test rows, whether the training rows had no header.
    """

    encoding: str | None = None
    sheet: Name | None = None
    separator: str | None = None
    header: bool | int | None = None
    skip: frozenset[int] = frozenset()
    names: tuple[str, ...] = ()
    usual_separator: str | None = None
    usually_bare: bool = False

    @functools.cached_property
    def _keys(self) -> dict[str, str]:
        return {key(name): name for name in self.names}

    def names_in(self, row: list[str]) -> int:
        """Return how many of the names a row has, leaving out any that may be a position."""
        found = {self._keys.get(key(as_name(cell))) for cell in row} if self.names else set()
        return sum(name is not None and not is_position(name, len(row)) for name in found)


@dataclasses.dataclass(frozen=True)
class Notation:
    """How the cells are written. The attributes are as in `read_data`."""

    decimal: str | None = None
    date_format: str | None = None
    missing: tuple[str, ...] = ()


def checked_layout(
    target: object, encoding: str | None, sheet: Name | None, separator: Any, header: Any, skip: Any
) -> Layout:
    if separator is not None:
        separator = SEPARATORS.get(str(separator).lower(), separator)
        if not isinstance(separator, str) or len(separator) != 1 or separator in '"\r\n\0':
            raise InputError(
                f"separator must be one character, 'tab' or 'space', got {shown(separator)}."
            )
    if isinstance(header, bool | np.bool_):
        header = bool(header)
    elif header is not None:
        header = checks.integer("header, if not True or False, is a row's number and", header, 1)
    rows = frozenset(checks.integer("Each row in skip", row) for row in several(skip))
    names = (target,) if isinstance(target, str) else ()
    return Layout(encoding, sheet, separator, header, rows, names)


def checked_notation(decimal: str | None, date_format: Any, missing: Any) -> Notation:
    if decimal is not None:
        checks.choice("decimal", decimal, (".", ","))
    if date_format is not None and not (isinstance(date_format, str) and "%" in date_format):
        raise InputError(f"date_format must be like '%d/%m/%Y', got {shown(date_format)}.")
    return Notation(decimal, date_format, tuple(map(as_text, several(missing))))


def several(given: Any) -> list[Any]:
    """Return an option that takes one value or many as a list."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
