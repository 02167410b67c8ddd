"""From a file of any supported format, or a data frame, to a table."""

import contextlib
import dataclasses
import os
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from funcspace.data.grid import from_grid, has_column
from funcspace.data.idx import labels_beside, read_idx
from funcspace.data.mnist import mnist_files
from funcspace.data.table import Column, Table, as_text, key
from funcspace.errors import InputError, shown, suggestion
from funcspace.runtime.memory import require_memory

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_UNREAD = (".gz", ".zip", ".bz2", ".xz", ".json", ".pkl", ".h5", ".mat", ".feather", ".pdf")
TEXT_GROWTH = 30  # bytes of memory for a byte of text: each cell becomes a string
_READING_TEXT = threading.Lock()


def load(source: Any, target: Any, encoding: str | None, sheet: str | int | None) -> Table:
    """Read a table. The target helps to find the header of a text file or sheet."""
    if isinstance(source, np.ndarray | list):
        return _from_array("The array", np.asarray(source, dtype=getattr(source, "dtype", object)))
    if isinstance(source, Mapping):
        return _from_arrays("The table", dict(source))
    if hasattr(source, "columns"):
        return _from_frame("The data frame", source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"The data must be a file name or a data frame, got {shown(source)}.")
    path = Path(source).expanduser()
    if str(source).lower() == "mnist" and not path.is_file():
        files = mnist_files()
        table = _from_idx("MNIST", *files[:2])
        table.test = _from_idx("The MNIST test set", *files[2:])
        return table
    if not os.path.isfile(path):  # unlike Path.is_file, it takes any name
        problem = "is not a regular file" if os.path.exists(path) else "does not exist"
        raise InputError(f"The data file {source} {problem}.")
    if sheet is not None and path.suffix.lower() not in WORKBOOKS:
        raise InputError(f"sheet is {shown(sheet)}, but {source} is not a workbook.")
    return _from_file(str(source), path, target, encoding, sheet)


def _from_file(name: str, path: Path, target: Any, encoding: str | None, sheet: Any) -> Table:
    ending = path.suffix.lower()
    if ending in WORKBOOKS:
        return _from_workbook(name, path, target, sheet)
    if ending in (".parquet", ".pq"):
        return _from_parquet(name, path)
    if ending in (".npy", ".npz"):
        with _explained(name, "a NumPy file of plain arrays"), path.open("rb") as file:
            stored = np.load(file)
            stored = stored if isinstance(stored, np.ndarray) else dict(stored)
        return _from_arrays(name, stored) if isinstance(stored, dict) else _from_array(name, stored)
    if path.name.lower().removesuffix(".gz").endswith(("ubyte", ".idx", "idx1", "idx2", "idx3")):
        named = isinstance(target, str | os.PathLike) and os.path.isfile(target)
        return _from_idx(name, path, Path(target) if named else labels_beside(path))
    if ending in _UNREAD:
        raise InputError(
            f"Cannot read {name}, a {ending} file. Unpack it, or save it as CSV, TSV, XLSX, "
            "Parquet, NPY, NPZ or IDX."
        )
    return _from_text(name, path, target, encoding)


@contextlib.contextmanager
def _explained(name: str, form: str) -> Iterator[None]:
    """Turn the many errors of a reading library into one that names the file."""
    try:
        yield
    except InputError:
        raise
    except UnicodeError as cause:
        raise InputError(
            f"Cannot decode {name} ({cause}). Name its encoding, as in --encoding utf-8."
        ) from None
    except Exception as cause:
        reason = str(cause)[:200].rstrip(".") or "no separator was found"
        raise InputError(f"Cannot read {name} as {form}: {reason}.") from None


@contextlib.contextmanager
def _cell_limit_kept() -> Iterator[None]:
    """CleverCSV lowers a global limit on cells while it detects, and leaves it so if it fails."""
    import clevercsv

    with _READING_TEXT:
        limit = clevercsv.field_size_limit()
        try:
            yield
        finally:
            clevercsv.field_size_limit(limit)


def _from_text(name: str, path: Path, target: Any, encoding: str | None) -> Table:
    import clevercsv

    size = path.stat().st_size
    require_memory(TEXT_GROWTH * size, f"Reading {name}", lambda _: "Save it as Parquet or NPY.")
    if size == 0:
        return from_grid(name, [], target)
    with _explained(name, "a text table"), _cell_limit_kept():
        dialect = clevercsv.detect_dialect(path, num_chars=65536, encoding=encoding)
        assert dialect is not None
        dialect.quotechar = dialect.quotechar or '"'  # the first may come after the part seen
        grid = clevercsv.read_table(path, dialect, encoding)
    last = grid[-1][-1] if grid and grid[-1] else ""
    if any(str(dialect.delimiter) in line for line in last.splitlines()[1:]):  # it swallowed rows
        raise InputError(f"{name}, row {len(grid)} opens a quotation mark that never closes.")
    return from_grid(name, grid, target)


def _from_workbook(name: str, path: Path, target: Any, sheet: str | int | None) -> Table:
    """Read the sheet asked for, or else the first that has the target."""
    from python_calamine import CalamineWorkbook

    with _explained(name, "a workbook"), CalamineWorkbook.from_path(path) as book:

        def cells(own: str) -> list[list[Any]]:
            found = book.get_sheet_by_name(own, load_merged_cells=False)
            return found.to_python(skip_empty_area=False)  # keeps the rows' numbers

        sheets = book.sheet_names
        places = {str(k): own for k, own in enumerate(sheets)} | {key(own): own for own in sheets}
        if sheet is None:
            rivals = sheets if len(sheets) > 1 else []
            chosen = next((own for own in rivals if has_column(cells(own), target)), sheets[0])
        elif (chosen := places.get(key(str(sheet)), "")) == "":
            raise InputError(f"{name} has no sheet {shown(sheet)}. {suggestion(sheet, sheets)}")
        grid = cells(chosen)
    if len(sheets) > 1:
        others = "" if sheet is not None else f" of {shown(sheets)}; choose with --sheet"
        name = f"{name} (sheet {chosen!r}{others})"
    return from_grid(name, grid, target)


def _from_parquet(name: str, path: Path) -> Table:
    from pyarrow import parquet

    with _explained(name, "Parquet"), parquet.ParquetFile(path) as file:
        stored = file.read()
        index = (stored.schema.pandas_metadata or {}).get("index_columns", [])
        index = [column for column in index if str(column).startswith("__index_level")]
        return _from_frame(name, stored.drop_columns(index))


def _from_frame(name: str, frame: Any) -> Table:
    """Take the columns of a pandas, Polars or Arrow table."""
    names = list(getattr(frame, "column_names", frame.columns))
    if len(set(names)) < len(names):
        raise InputError(f"{name} repeats a column's name in {shown(names)}. Rename one.")
    return Table(name, [as_text(own) for own in names], [_column(frame[own]) for own in names])


def _from_array(name: str, array: np.ndarray) -> Table:
    if array.dtype.names:
        return _from_arrays(name, {field: array[field] for field in array.dtype.names})
    if array.ndim == 2:
        return Table(name, [str(k) for k in range(array.shape[1])], list(map(_column, array.T)))
    if array.ndim < 2:
        raise InputError(f"{name} must have rows and columns, but its shape is {array.shape}.")
    return Table(name, ["x"], [_column(array)])


def _from_arrays(name: str, arrays: dict[Any, Any]) -> Table:
    """Take arrays as columns. Those named like x_test and y_test are the test rows."""
    named = {as_text(label): array for label, array in arrays.items()}
    test = {_bare(label): array for label, array in named.items() if _part(label) == "test"}
    if not any(np.ndim(array) > 1 for array in test.values()):  # none, or a column like test_score
        return _from_columns(name, named)
    train = {_bare(label): array for label, array in named.items() if _part(label) != "test"}
    return dataclasses.replace(_from_columns(name, train), test=_from_columns(name, test))


def _part(label: str) -> str:
    return next((word for word in label.lower().split("_") if word in ("train", "test")), "")


def _bare(label: str) -> str:
    return "_".join(word for word in label.split("_") if word.lower() != _part(label))


def _from_columns(name: str, arrays: dict[str, Any]) -> Table:
    lengths = {label: len(array) if np.ndim(array) else 0 for label, array in arrays.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The arrays in {name} must have a row per example, but have {lengths}.")
    table = Table(name, list(arrays), [_column(array) for array in arrays.values()])
    table.target = "y" if table.matches("y") and len(arrays) == 2 else None
    return table


def _from_idx(name: str, images: Path, labels: Path | None) -> Table:
    if labels is None:
        return _from_array(name, read_idx(images))
    table = _from_columns(name, {"pixel": read_idx(images), "label": read_idx(labels)})
    table.target = "label"
    return table


def _column(values: Any) -> Column:
    if hasattr(values, "to_pylist") and values.null_count:  # NumPy would lose Arrow's gaps
        values = np.array(values.to_pylist(), dtype=object)
    array = np.atleast_1d(np.asarray(values))
    if array.dtype.kind in "biuf":
        return array.reshape(len(array), -1) if array.ndim > 2 and array.size else array
    if array.ndim > 1 or array.dtype.kind == "c":
        raise InputError(f"Expected real numbers or a column of labels, got {shown(values)}.")
    cells = (array if array.dtype.kind == "O" else array.astype(str)).tolist()
    return [cell if isinstance(cell, str | int | float) else as_text(cell) for cell in cells]
