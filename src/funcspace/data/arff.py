"""Weka's ARFF format, in which OpenML's tables come."""

import re

from funcspace.data.frames import column
from funcspace.data.table import Table, Text, as_text

# liac-arff knows no dates, and cuts the fractions off integers, which Weka does not.
_TYPE = re.compile(
    r"""(\s*@attribute\s+(?:"[^"]*"|'[^']*'|\S+))\s*(?:(date\b.*)|integer\b.*)""", re.I
)


def is_arff(lines: list[str]) -> bool:
    first = next((line for line in map(str.strip, lines) if line and line[0] != "%"), "")
    return first.lower().startswith("@relation")


def from_arff(name: str, lines: list[str]) -> Table:
    import arff

    def retyped(line: str) -> str:
        if not line.lstrip().startswith("@"):
            return line
        line = line.replace("\t", " ").strip()
        found = _TYPE.fullmatch(line)
        return f"{found[1]} {'string' if found[2] else 'numeric'}" if found else line

    stored = arff.load(map(retyped, lines))
    names = [as_text(title) for title, _ in stored["attributes"]]
    table = Table(name, names, [])
    for k, (_, kind) in enumerate(stored["attributes"]):
        cells = [row[k] for row in stored["data"]]
        nominal = isinstance(kind, list)
        table.columns.append(
            Text(list(map(as_text, cells)), categorical=True) if nominal else column(cells)
        )
    table.target = "class" if len(table.matches("class")) == 1 else None
    return table
