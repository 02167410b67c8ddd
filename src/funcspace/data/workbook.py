"""Spreadsheets: XLSX, XLS and ODS."""

import datetime
from pathlib import Path
from typing import Any

from funcspace.data.grid import TOP, from_grid
from funcspace.data.options import Layout
from funcspace.data.table import Table, as_text, key
from funcspace.errors import InputError, shown, suggestion


def from_workbook(name: str, path: Path, layout: Layout) -> Table:
    """Read the sheet asked for, or else the first visible one that names the most columns."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with CalamineWorkbook.from_path(path) as book:

        def cells(sheet: str, rows: int | None = None) -> list[list[Any]]:
            found = book.get_sheet_by_name(sheet, load_merged_cells=False)
            # The empty area keeps the rows' numbers.
            return found.to_python(skip_empty_area=False, nrows=rows, preserve_errors=True)

        def fit(sheet: str) -> tuple[int, bool]:
            rows = (list(filter(None, map(_text, row))) for row in cells(sheet, TOP))
            names = [layout.names_in(row) for row in rows if len(row) > 1]
            return max(names, default=0), bool(names)

        sheets = book.sheet_names
        if layout.sheet is None:
            visible = SheetVisibleEnum.Visible
            rivals = [own.name for own in book.sheets_metadata if own.visible == visible] or sheets
            chosen = max(rivals, key=fit) if len(rivals) > 1 else rivals[0]
        else:
            chosen = _named(name, sheets, str(layout.sheet))
        grid = cells(chosen)
    if len(sheets) > 1:
        others = "" if layout.sheet is not None else f" of {shown(sheets)}; choose with --sheet"
        name = f"{name} (sheet {chosen!r}{others})"
    return from_grid(name, (list(map(_text, row)) for row in grid), layout)


def _named(name: str, sheets: list[str], wanted: str) -> str:
    places = {str(k): own for k, own in enumerate(sheets)} | {key(own): own for own in sheets}
    if key(wanted) not in places:
        raise InputError(f"{name} has no sheet {shown(wanted)}. {suggestion(wanted, sheets)}")
    return places[key(wanted)]


def _text(cell: Any) -> str:
    """Write a typed cell so that it reads back as itself, whatever the text cells are like."""
    if type(cell) is float:
        text = repr(cell).removesuffix(".0")
        return text + "0" if text[-4:-3] == "." else text  # 1.2500 cannot be 1,250
    if isinstance(cell, str):
        return cell.replace("\0", "")
    if isinstance(cell, datetime.timedelta):
        return _text(cell.total_seconds())
    return as_text(getattr(cell, "value", cell))  # an error cell's value is its name, as #N/A
