"""What a command returns, and how it is printed."""

import csv as csv_module
import dataclasses
import io
from collections.abc import Iterable, Sequence
from typing import Any

from funcspace.errors import InputError
from funcspace.estimate import Estimate
from funcspace.runtime.files import replacing, to_json, write_text


@dataclasses.dataclass
class Output:
    """An answer in the forms that the command line offers.

    Attributes:
        data: What --json writes. Arrays and anything with `to_dict` may stand in it.
        lines: Sentences for people, printed above the table.
        columns, rows: The table for people and for --csv. Cells may be estimates.
        all_rows: What --csv writes if `rows` is only the top of the table. Either may stop
            short of the last columns.
        notes: Sentences printed below the table.
        interrupted: Whether Ctrl-C cut the work short.
        failed: Whether a part of the work failed, such as one point of a sweep.
    """

    data: Any
    lines: Sequence[str] = ()
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()
    all_rows: Iterable[Sequence[Any]] | None = None
    notes: Sequence[str] = ()
    interrupted: bool = False
    failed: bool = False


def show(output: Output, *, as_json: bool, csv: str | None) -> None:
    if csv:
        write_text(csv, _csv(output))
    if as_json:
        print(to_json(output.data))
        return
    parts = ["\n".join(output.lines), _table(output), "\n".join(output.notes)]
    print("\n\n".join(part for part in parts if part))


def remarks(estimates: Iterable[Estimate]) -> list[str]:
    """Return the distinct methods and notes of some estimates, as sentences for `notes`."""
    estimates = list(estimates)
    methods = [f"Method: {estimate.method} ({estimate.kind})." for estimate in estimates]
    notes = [f"Note: {estimate.note.rstrip('.')}." for estimate in estimates if estimate.note]
    return list(dict.fromkeys(methods + notes))


def save_figure(figure: Any, path: str) -> None:
    """Write a figure in the format that the file's ending names."""
    with replacing(path) as file:
        figure.savefig(file, format=figure_format(path), dpi=150)


def figure_format(path: str) -> str:
    ending = path.rpartition(".")[2].lower()
    if ending not in ("png", "pdf", "svg"):
        raise InputError(f"--plot must end in .png, .pdf or .svg, got {path}.")
    return ending


def _table(output: Output) -> str:
    if not output.rows:
        return ""
    header = [_text(name) for name in output.columns[: len(output.rows[0])]]
    cells = [header, *([_text(cell) for cell in row] for row in output.rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.10g}"
    text = "" if cell is None else str(cell)
    return text if text.isprintable() else repr(text)[1:-1]  # no control codes from users' files


def _csv(output: Output) -> str:
    """Return the table as CSV, where an estimate fills two columns."""
    rows = list(output.rows if output.all_rows is None else output.all_rows)
    names = output.columns[: len(rows[0])] if rows else output.columns
    split = [any(isinstance(row[k], Estimate) for row in rows) for k in range(len(names))]
    text = io.StringIO()
    writer = csv_module.writer(text, lineterminator="\n")
    header = []
    for name, two in zip(names, split, strict=True):
        header += [name, "stderr" if sum(split) == 1 else f"{name} stderr"] if two else [name]
    writer.writerow(map(_inert, header))
    for row in rows:
        cells: list[Any] = []
        for cell, two in zip(row, split, strict=True):
            if isinstance(cell, Estimate):
                cells += [cell.value, cell.stderr]
            else:
                cells += [_inert(cell), None] if two else [_inert(cell)]
        writer.writerow(cells)
    return text.getvalue()


def _inert(cell: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    if isinstance(cell, str) and cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + cell
    return cell
