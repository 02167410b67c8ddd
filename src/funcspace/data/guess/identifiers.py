"""Columns that name or count the rows. As features they are noise, or give sorted labels away."""

import re

import numpy as np

from funcspace.data.guess.kinds import FEW

YEARS = (1800, 2100)  # a run of these is a trend
_ID = re.compile(r"(?i:(^|[\W_])(id|uid)|^(index|idx|row|rownames?))$|[a-z](Id|ID)$")


def names_rows(words: np.ndarray, name: str | None) -> bool:
    """Tell whether a column of words is names or free text. `name` is None with no header."""
    present = words[words != ""].tolist()
    distinct = len(set(present))
    labelled = name == "" or bool(_ID.search(name or ""))
    return distinct > max(FEW, len(present) / 2) or (labelled and distinct == len(words))


def numbers_rows(
    values: np.ndarray, name: str | None, total: int, *, first: bool, alone: bool
) -> bool:
    """Tell whether numbers count or identify the rows, of which the file has `total`.

    A counter that is `alone` beside the target is the variable of a series.
    """
    if (values[:FEW] % 1).any() or (values % 1).any():
        return False
    low, high, rows = float(values.min()), float(values.max()), len(values)
    serial = first and name is None and rows >= 100 and np.median(values) > 1e5  # as in UCI's files
    if serial or _ID.search(name or ""):
        return len(np.unique(values)) > max(2, rows * 0.9 if serial else rows / 2)
    # Rows may have been deleted or shuffled since they were counted.
    dense = FEW < rows <= high - low + 1 < 1.25 * total and not YEARS[0] <= low < high <= YEARS[1]
    counter = (dense and (first or low in (0, 1))) or (first and name == "")
    return counter and not alone and len(np.unique(values)) == rows
