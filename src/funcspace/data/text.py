"""Text files: their encoding, separator and quotation marks."""

import csv
import functools
import re
from collections.abc import Iterator
from pathlib import Path

from funcspace.data.grid import from_grid
from funcspace.data.guess.dialect import dialect
from funcspace.data.options import Layout
from funcspace.data.table import Table
from funcspace.errors import InputError

_COMMENT = re.compile(r"^#+(?!N/A) *")  # between blanks, any # starts one, as in NumPy
SAMPLE = 2**15  # characters from which the separator is detected


def read_lines(name: str, path: Path, encoding: str | None) -> list[str]:
    """Return a text file's lines, with their ends."""
    import chardet

    size = path.stat().st_size
    encoding = encoding or chardet.detect(path.read_bytes(), max_bytes=size + 1)["encoding"]
    if encoding is not None:
        with path.open(encoding=encoding, newline="") as file:
            lines = [file.readline().removeprefix("\ufeff"), *file]
    if encoding is None or any("\0" in line for line in lines):
        raise InputError(f"Cannot read {name}: it is not text. If it is, give its --encoding.")
    return lines


def from_lines(name: str, lines: list[str], layout: Layout) -> Table:
    """Read a table of separated cells."""
    sample = _sample(lines, layout)
    separator, quote, escape = dialect(sample, layout) if sample else (",", '"', None)
    if separator is None:
        raise InputError(f"Cannot tell what separates the cells of {name}. Give --separator.")
    rows = _rows(name, lines, separator, quote, escape)
    return from_grid(name, rows, layout, separator, quoted=quote in "".join(sample[:1]))


def _sample(lines: list[str], layout: Layout) -> list[str]:
    """Return the first lines that are not empty, comments, skipped or above a given header."""
    sample: list[str] = []
    size = 0
    for number, line in enumerate(lines, 1):
        if size > SAMPLE and len(sample) > 1:
            break
        wanted = number >= (layout.header or 0) and number not in layout.skip
        remark = line.startswith(("# ", "sep=")) or (line[:1] == "#" and " " in line.strip())
        if wanted and line.strip() and not remark:
            sample.append(line.rstrip("\r\n"))
            size += len(line)
    return sample


def _rows(
    name: str, lines: list[str], separator: str, quote: str, escape: str | None
) -> Iterator[list[str]]:
    """Split lines into cells. A space as the separator stands for any run of spaces and tabs."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
        lines = [_COMMENT.sub("# ", line) if line[0] == "#" else line for line in lines]
    reader = functools.partial(
        csv.reader, delimiter=separator, quotechar=quote, escapechar=escape, skipinitialspace=True
    )
    # A quotation mark in a comment opens nothing.
    rows = reader(line.replace(quote, "") if line[:2] == "# " else line for line in lines)
    start, done = 0, 0
    try:
        for row in rows:
            if rows.line_num > start + 1:  # a stray quotation mark would swallow rows
                next(reader(lines[start : rows.line_num], strict=True))
            start, done = rows.line_num, done + 1
            if separator == " " and len(row) > 1 and row[0] == "#":
                row[:2] = [f"# {row[1]}"]
            yield row
    except csv.Error:
        raise InputError(
            f"{name}, row {done + 1} opens a quotation mark that never closes, or has a cell of "
            f"over {csv.field_size_limit():,} characters. Correct it."
        ) from None
