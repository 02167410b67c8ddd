"""Numbers as people and spreadsheets write them."""

import dataclasses
import math
import re
import unicodedata
from decimal import Decimal
from typing import Any

import numpy as np

_PLAIN = re.compile(r"[0-9eE+\-. \n]*")
_MINUS = str.maketrans("−–—‐‑’", "-----'")
_DRESSED = re.compile(
    r"(\()?([+-]?) ?[$€£¥]? ?([+-]?[\d.,][\d.,' eE+-]*?) ?[$€£¥]? ?(%?)(?(1)\)|(-?))"
)
# Digits in groups of three, or of two and then three as in India.
_WHOLE = r"(?:\d*|[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+|[1-9]\d?(?:[{marks}]\d\d)+[{marks}]\d{{3}})"
_FORMS = {
    point: re.compile(_WHOLE.format(marks=marks) + rf"(?:[{point}]\d*)?(?:[eE][+-]?\d+)?")
    for point, marks in ((".", ",' "), (",", ".' "))
}
_GROUPED = re.compile(r"\s*[+-]?(?:\d+|[1-9]\d{0,2}\.\d{3})\s*")


@dataclasses.dataclass(frozen=True)
class Readings:
    """A column's values with a decimal point and with a decimal comma; NaN where it has none."""

    point: np.ndarray
    comma: np.ndarray

    @property
    def is_number(self) -> np.ndarray:
        return np.isfinite(self.point) | np.isfinite(self.comma)

    def marks(self) -> set[str]:
        """Return the decimal marks that some cell can only be read with."""
        point, comma = np.isfinite(self.point), np.isfinite(self.comma)
        return {mark for mark, only in ((".", point > comma), (",", comma > point)) if only.any()}


def readings(cells: list[Any]) -> Readings:
    """Read a column both ways, since one cell such as 1,234 cannot tell which is meant."""
    plain = _plain_numbers(cells)
    if plain is not None and "." not in "".join(cells):
        return Readings(plain, plain)
    if plain is not None and not all(map(_GROUPED.fullmatch, cells)):
        return Readings(plain, np.where(["." in cell for cell in cells], np.nan, plain))
    distinct = {cell: _both(cell) for cell in set(cells)}
    return Readings(*np.array([distinct[cell] for cell in cells]).reshape(-1, 2).T)


def is_number(cell: Any) -> bool:
    return any(map(math.isfinite, _both(cell)))


def _plain_numbers(cells: list[Any]) -> np.ndarray | None:
    try:
        return np.array(cells, dtype=float) if _PLAIN.fullmatch("\n".join(cells)) else None
    except (TypeError, ValueError):
        return None


def _both(cell: Any) -> tuple[float, float]:
    if isinstance(cell, int | float | Decimal):
        return float(cell), float(cell)
    if not isinstance(cell, str):
        return math.nan, math.nan
    text = unicodedata.normalize("NFKC", cell).translate(_MINUS).strip()
    parts = _DRESSED.fullmatch(text.removeprefix("'"))  # a spreadsheet's mark for "keep as text"
    if parts is None:
        return math.nan, math.nan
    bracket, sign, digits, percent, trailing = parts.groups("")
    signs = bracket + sign + trailing + digits[0] * (digits[0] in "+-")
    if len(signs) > 1:
        return math.nan, math.nan
    digits, negative = digits.lstrip("+-"), signs not in ("", "+")
    point, comma = (_value(digits, mark, percent) for mark in _FORMS)
    return (-point, -comma) if negative else (point, comma)


def _value(digits: str, point: str, percent: str) -> float:
    if not _FORMS[point].fullmatch(digits):
        return math.nan
    bare = re.sub(rf"[^\deE+\-{point}]", "", digits).replace(",", ".")
    try:
        return float(bare + "e-2" * bool(percent))
    except ValueError:
        return math.nan
