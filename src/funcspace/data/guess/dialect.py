"""The separator and quotation mark of a text table, which CleverCSV detects."""

import csv
import re
import threading

from funcspace.data.numbers import is_number
from funcspace.data.options import Layout

SEPARATORS = [",", ";", "\t", "|", ":", " "]
_PADDING = re.compile(r"(?m)^ +| +$| +(?=[ ,;|])|(?<=[,;|]) +")  # CleverCSV knows no runs of spaces
_DETECTING = threading.Lock()


def dialect(sample: list[str], layout: Layout) -> tuple[str | None, str, str | None]:
    """Return the separator (None if it is unclear), the quotation mark and the escape character."""
    import clevercsv

    separator, text = layout.separator, _PADDING.sub("", "\n".join(sample))
    first, usual = text.partition("\n")[0], layout.usual_separator
    if usual and (usual in first or is_number(first) or layout.names_in([first])):
        separator = usual
    with _DETECTING:  # it lowers a global limit on cells, and leaves it so if it fails
        limit = clevercsv.field_size_limit()
        try:
            found = clevercsv.Detector().detect(text, [separator] if separator else SEPARATORS)
        finally:
            clevercsv.field_size_limit(limit)
    if found is None:
        return separator or usual, '"', None
    if separator is None:
        separator = " " if _is_aligned(sample, found.delimiter or ",") else found.delimiter or ","
    return (
        separator,
        "'" if found.quotechar == "'" else '"',
        "\\" * (found.escapechar == "\\") or None,
    )


def _is_aligned(sample: list[str], separator: str) -> bool:
    """Tell whether blanks give even rows, where the separator gives ragged ones or "1.5 2"."""
    blanks = [line.replace("\t", " ").strip() for line in sample]
    widths = {len(row) for row in csv.reader(blanks, delimiter=" ", skipinitialspace=True)}
    rows = [line.split(separator) for line in sample]
    cells = [cell.split() for cell in rows[-1] if not is_number(cell)]
    joined = any(len(words) > 1 and all(map(is_number, words)) for words in cells)
    ragged = separator == "\t" and len(set(map(len, rows))) > 1
    return len(widths) == 1 and widths != {1} and (joined or ragged)
