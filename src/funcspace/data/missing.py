"""The ways to write that a cell is missing."""

import contextlib
import re
from collections.abc import Collection

import numpy as np

from funcspace.data.numbers import is_number


def _spellings(words: str) -> frozenset[str]:
    return frozenset(f(word) for word in words.split() for f in (str, str.lower, str.upper))


MISSING = {""} | _spellings(
    r"NA N/A N.A. NaN Nan -nan NaT <NA> Null ? . - – — \N #N/A #DIV/0! #VALUE! #REF! #NAME? #NUM! "
    "#NULL! #SPILL! #CALC!"
)
_AMONG_NUMBERS = _spellings("None Missing --")  # among words, these are categories


def text_gaps(
    cells: list[str], markers: Collection[str], levels: Collection[str], *, literal: bool
) -> np.ndarray:
    """Return which cells are empty or hold a marker: the user's own or, unless `literal`, ours.

    A known category, one of `levels`, is never missing.
    """
    if markers:  # -999 may be written as -999.0
        written = re.compile("|".join(rf"{re.escape(own)}([.,]0+)?" for own in markers))
        markers = set(filter(written.fullmatch, cells))
    suspects = MISSING.union(_AMONG_NUMBERS, markers, "+").intersection(cells)
    usual = set() if literal else MISSING - ({"-"} if "+" in suspects else set())
    in_doubt = usual and not levels and suspects & _AMONG_NUMBERS
    if in_doubt and all(map(is_number, set(cells) - suspects)):
        usual |= _AMONG_NUMBERS
    found = suspects & {"", *markers, *usual} - set(levels)
    if not found:
        return np.zeros(len(cells), bool)
    return np.fromiter(map(found.__contains__, cells), bool, len(cells))


def typed_gaps(values: np.ndarray, markers: Collection[str]) -> np.ndarray:
    """Return which entries are NaN, NaT or one of the user's markers, such as "-999"."""
    absent = values != values
    for marker in markers if values.dtype.kind in "iuf" else ():
        with contextlib.suppress(ValueError):
            absent |= values == float(marker)
    return absent
