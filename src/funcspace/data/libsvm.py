"""The sparse format of LIBSVM and SVMlight: a label, then index:value pairs."""

import array
import itertools
import re

import numpy as np

from funcspace.data.table import Table, Text, rows_in_words
from funcspace.runtime.memory import require_memory

_LINE = re.compile(r"([^\s:]+)(?:\s+qid:\d+)?((?:\s+\d{1,9}:[^\s:,;]+)*)")
_COLUMN_BYTES = 2000  # what the reader holds for a column, besides its numbers


def _content(line: str) -> str:
    return line.partition("#")[0].strip()


def is_libsvm(lines: list[str]) -> bool:
    """Tell whether the first lines are numbers with pairs. A date and a time are not."""
    first = list(itertools.islice(filter(None, map(_content, lines)), 5))
    fit = all(
        _LINE.fullmatch(line) and re.match(r"[+-]?[\d.,]+(e[+-]?\d+)?(\s|$)", line)
        for line in first[:1]
    )
    return fit and any(":" in line and _LINE.fullmatch(line) for line in first)


def from_libsvm(name: str, lines: list[str]) -> Table:
    """Return the column "label", and "x1", "x2", ... for the indices."""
    labels, numbers, counts, faulty = [], [], [], []
    pairs = array.array("d")
    for number, line in enumerate(map(_content, lines), 1):
        if entries := line and _entries(line):
            labels.append(entries[0])
            numbers.append(number)
            counts.append(len(entries[1]) // 2)
            pairs.extend(entries[1])
        elif line:
            faulty.append(number)
    indices, values = np.array(pairs[::2], dtype=int), np.array(pairs[1::2])
    first, stop = indices.min(initial=1), indices.max(initial=0) + 1
    size = int(stop) * (8 * len(labels) + _COLUMN_BYTES)
    require_memory(size, f"{name} as a dense table", lambda _: "Keep fewer rows or features.")
    dense = np.zeros((stop, len(labels)))
    dense[indices, np.repeat(np.arange(len(labels)), counts)] = values
    names = ["label", *(f"x{index}" for index in range(first, stop))]
    table = Table(name, names, [Text(labels), *dense[first:]], np.array(numbers), sparse=True)
    table.target = "label"
    if faulty:
        table.problems.append(
            f"{rows_in_words(faulty)}: LIBSVM's format needs one label, then index:number pairs "
            "with no index twice. Correct it, or give --separator if this is another format."
        )
    return table


def _entries(line: str) -> tuple[str, list[float]] | None:
    """Return a line's label, and its indices and values in turn; None if it is malformed."""
    parts = _LINE.fullmatch(line)
    if parts is None or "," in parts[1]:
        return None
    try:
        flat = list(map(float, parts[2].replace(":", " ").split()))
    except ValueError:
        return None
    return (parts[1], flat) if 2 * len(set(flat[::2])) == len(flat) else None
