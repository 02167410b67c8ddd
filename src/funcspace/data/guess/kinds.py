"""What a column of text holds, and how it writes its numbers or dates."""

import collections
import itertools
import math
import re
from collections.abc import Collection, Iterable
from typing import Literal

import numpy as np

from funcspace.data import dates
from funcspace.data.numbers import LIKE_1_234, is_number, number, numbers

Kind = Literal["number", "boolean", "date", "category"]
FEW = 10  # different words; more than this are no slips of the pen
SAMPLE = 1000  # cells, from all over a column, that show its kind
VOTES = 9  # cells that settle a decimal mark, so that one slip does not


def kind(cells: list[str], date_format: str | None) -> Kind:
    """Return what most of a column is. A few odd cells are its faults, and do not change that."""

    sample = cells if len(cells) <= SAMPLE else [cells[k] for k in _scattered(len(cells))]
    if date_format and sample and np.isfinite(dates.days(sample, date_format)).mean() > 0.5:
        return "date"
    odd = itertools.compress(sample, np.isnan(numbers(sample, ".")))
    counts = collections.Counter(cell for cell in odd if not is_number(cell))
    if not counts:
        return "number"
    levels = set(sample)
    if {cell.lower() for cell in levels} <= {"true", "false"}:
        return "boolean"
    if len(counts) > min(len(levels) / 2, max(FEW, len(levels) / 10)):  # tickets: 1601, PC 17599
        return "date" if date_formats(sample) else "category"
    recur = counts.total() >= 3 * len(counts) and len(sample) >= 3 * len(levels)
    return "category" if recur and len(levels) <= FEW else "number"  # doors: 2, 3, 4, 5more


def _scattered(count: int) -> list[int]:
    """Return evenly spread places, which no period of a table can be in step with."""
    return (np.arange(SAMPLE) * (math.sqrt(5) - 1) / 2 % 1 * count).astype(int).tolist()


def has_unit(words: Collection[str]) -> bool:
    """Tell whether words are numbers with one unit, such as "12 kg"."""
    found = (re.fullmatch(r"[-+−]?[\d.,]+ ?([^\d.,]+)", word) for word in words)
    units = {match and match[1] for match in itertools.islice(found, SAMPLE)}
    return len(words) > 2 and len(units) == 1 and None not in units


def evident_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark that cells such as 0,5 show. 1,234 shows none."""
    marked = (own for own in cells if ("." in own or "," in own) and not LIKE_1_234.fullmatch(own))
    readable = ([mark for mark in ".," if not math.isnan(number(cell, mark))] for cell in marked)
    votes = itertools.islice((marks[0] for marks in readable if len(marks) == 1), VOTES)
    return next((mark for mark, _ in collections.Counter(votes).most_common(1)), None)


def is_doubtful(cell: str, among_whole_numbers: bool) -> bool:
    """Tell whether a cell needs a known mark. A point is decimal, unless 1.200 is beside 12."""
    return "," in cell or (among_whole_numbers and "." in cell and cell.endswith("0"))


def date_formats(cells: list[str]) -> list[str]:
    """Return the formats that read the most cells, if they read over half."""
    probes = [cell for cell in cells[:: len(cells) // FEW + 1] if re.search(r"\d\W|\W\d", cell)]
    fitting = [own for own in dates.FORMATS if np.isfinite(dates.days(probes, own)).any()]
    shares = {}
    for own in fitting:
        shares[own] = np.isfinite(dates.days(cells, own)).mean()
        if shares.get(dates.ISO) == 1:
            break
    return [own for own in shares if 0.5 < shares[own] == max(shares.values())]
