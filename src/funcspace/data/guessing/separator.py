"""The separator and quotation mark of a text table, which CleverCSV detects."""

import csv
import re
import threading
from typing import NamedTuple

from funcspace.data.cells.numbers import is_number

BLANK = " "  # as a separator, it stands for any run of spaces and tabs
SEPARATORS = [",", ";", "\t", "|", ":", BLANK]
# Spaces at the ends of a line, beside a separator, or before another: CleverCSV knows no runs.
_PADDING = re.compile(r"(?m)^ +| +$| +(?=[ ,;|])|(?<=[,;|]) +")
_DETECTING = threading.Lock()


class Dialect(NamedTuple):
    separator: str
    quote: str = '"'
    escape: str | None = None


def detect(sample: list[str], separator: str | None) -> Dialect | None:
    """Return how some lines are split, given the separator if it is known; None if unclear."""
    import clevercsv

    text = _PADDING.sub("", "\n".join(sample))
    with _DETECTING:  # CleverCSV lowers a global limit on cells, and leaves it so if it fails
        limit = clevercsv.field_size_limit()
        try:
            found = clevercsv.Detector().detect(text, [separator] if separator else SEPARATORS)
        finally:
            clevercsv.field_size_limit(limit)
    if found is None:
        return Dialect(separator) if separator else None
    if separator is None:
        separator = found.delimiter or ","
        if _is_aligned(sample, separator):
            separator = BLANK
    quote = "'" if found.quotechar == "'" else '"'
    escape = "\\" if found.escapechar == "\\" else None
    return Dialect(separator, quote, escape)


def _is_aligned(sample: list[str], separator: str) -> bool:
    """Tell whether blanks give even rows, where the separator gives "1.5 2" or uneven tabs."""
    spaced = [line.replace("\t", " ").strip() for line in sample]
    widths = {len(row) for row in csv.reader(spaced, delimiter=" ", skipinitialspace=True)}
    if len(widths) > 1 or widths == {1}:
        return False
    if separator == "\t" and len({line.count("\t") for line in sample}) > 1:
        return True
    return any(map(_holds_several_numbers, sample[-1].split(separator)))


def _holds_several_numbers(cell: str) -> bool:
    words = cell.split()
    return len(words) > 1 and all(map(is_number, words)) and not is_number(cell)
