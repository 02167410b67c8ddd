"""Numbers as people and spreadsheets write them."""

import contextlib
import math
import re
import unicodedata

import numpy as np

LIKE_1_234 = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")  # a number with either decimal mark
_ASCII = str.maketrans("−–—‐‑’", "-----'", "$€£¥")
_DRESSED = re.compile(r"'?(?:\((.+)\)|(.+)-|(-)? ?(.+?))")  # (3), 3- and -3; ' is "keep as text"
# Digits alone, in groups of three, or in groups of two and then three as in India.
_WHOLE = r"(\d*|[1-9]\d{0,2}(?:_\d{3})+|[1-9]\d?(?:_\d\d)+_\d{3})"
_FORMS = {
    mark: re.compile(rf"\+?{_WHOLE.replace('_', groups)}(?:[{mark}](\d*))?([eE][+-]?\d+)? ?(%?)")
    for mark, groups in ((".", "[,' ]"), (",", "[.' ]"))
}


def number(cell: str, mark: str) -> float:
    """Return a cell's value with this decimal mark, or NaN if it is no finite number."""
    parts = _DRESSED.fullmatch(unicodedata.normalize("NFKC", cell).translate(_ASCII).strip())
    form = parts and _FORMS[mark].fullmatch((parts[1] or parts[2] or parts[4]).strip())
    if not parts or not form or not (form[1] or form[2]) or (form[3] and form[4]):
        return math.nan
    whole, fraction, exponent, percent = form.groups("")
    sign = "-" if any(parts.groups()[:3]) else ""
    digits = "".join(filter(str.isdigit, whole))
    value = float(f"{sign}{digits}.{fraction}{'e-2' if percent else exponent}")
    return value if math.isfinite(value) else math.nan


def is_number(cell: str) -> bool:
    return any(not math.isnan(number(cell, mark)) for mark in _FORMS)


def numbers(cells: list[str], mark: str) -> np.ndarray:
    """Return `number` of each cell."""
    text = "\0".join(cells)
    if not text.encode(errors="replace").translate(None, f"0123456789eE+- \0{mark}".encode()):
        with contextlib.suppress(ValueError):  # plain numbers are twenty times as fast this way
            plain = cells if mark == "." else text.replace(",", ".").split("\0")
            values = np.fromiter(map(float, plain), float, len(cells))
            return np.where(np.isfinite(values), values, np.nan)
    distinct = {cell: number(cell, mark) for cell in set(cells)}
    return np.fromiter(map(distinct.__getitem__, cells), float, len(cells))
