"""Typed columns: arrays, data frames and Parquet."""

import contextlib
import dataclasses
import datetime
import sys
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from funcspace.data.table import Column, Table, Text, as_text
from funcspace.errors import InputError, shown


def from_parquet(name: str, path: Path) -> Table:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        stored = file.read()
    metadata = stored.schema.pandas_metadata or {}
    for own in metadata.get("columns", []):  # Parquet itself keeps only categories of strings
        if own["pandas_type"] == "categorical":
            k = stored.column_names.index(own["field_name"])
            stored = stored.set_column(k, own["field_name"], stored[k].dictionary_encode())
    index = metadata.get("index_columns", [])
    index = [own for own in index if isinstance(own, str)]  # a range is not stored as a column
    named = {own: stored[own] for own in index if not own.startswith("__index_level")}
    return from_frame(name, stored.drop_columns(index), named)


def from_frame(name: str, frame: Any, index: dict[str, Any] | None = None) -> Table:
    """Take the columns of a pandas, Polars or Arrow table, and then any named index."""
    if hasattr(frame, "column_names") and hasattr(frame, "flatten"):
        frame = frame.flatten()  # each field of an Arrow struct is a column
    names = list(getattr(frame, "column_names", frame.columns))
    if len(set(names)) < len(names):
        raise InputError(f"{name} repeats a column's name in {shown(names)}. Rename one.")
    if index is None:
        levels = getattr(getattr(frame, "index", None), "names", [])
        index = {own: frame.index.get_level_values(own) for own in levels if own is not None}
    index = {own: values for own, values in index.items() if own not in names}
    columns = [column(values) for values in (*(frame[own] for own in names), *index.values())]
    if not all(isinstance(own, Text) for own in columns):
        for own in columns:  # digits that the frame holds as text, beside numbers, are codes
            if isinstance(own, Text) and "".join(own.tolist()).isdigit():
                own.categorical = True
    named = names != list(range(len(names)))
    titles = [as_text(own) for own in (*names, *index)]
    return Table(name, titles, columns, named=named, index_columns=len(index))


def from_array(name: str, array: np.ndarray) -> Table:
    if array.dtype.names:
        return from_arrays(name, {field: array[field] for field in array.dtype.names})
    if array.ndim == 2:
        names = [str(k) for k in range(array.shape[1])]
        columns = array.T.copy() if np.ma.is_masked(array) else np.ascontiguousarray(array.T)
        return Table(name, names, list(map(column, columns)), named=False)
    if array.ndim < 2:
        raise InputError(f"{name} must have rows and columns, but its shape is {array.shape}.")
    return Table(name, ["x"], [column(array)])


def from_arrays(name: str, arrays: dict[Any, Any]) -> Table:
    """Take arrays as columns. Those named like x_test and y_test are the test rows."""
    columns = {as_text(label): column(array) for label, array in arrays.items()}
    test = {_bare(label): own for label, own in columns.items() if _part(label) == "test"}
    if not any(getattr(own, "ndim", 1) > 1 for own in test.values()):  # a column like test_score
        return from_columns(name, columns)
    train = {_bare(label): own for label, own in columns.items() if _part(label) != "test"}
    return dataclasses.replace(from_columns(name, train), test=from_columns(name, test))


def _part(label: str) -> str:
    return next((word for word in label.lower().split("_") if word in ("train", "test")), "")


def _bare(label: str) -> str:
    return "_".join(word for word in label.split("_") if word.lower() != _part(label))


def from_columns(name: str, columns: dict[str, Column]) -> Table:
    lengths = {label: len(own) for label, own in columns.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The arrays in {name} must have a row per example, but have {lengths}.")
    table = Table(name, list(columns), list(columns.values()))
    table.target = "y" if table.matches("y") and len(columns) == 2 else None
    return table


def column(values: Any) -> Column:
    """Return an array, a list or a frame's column as numbers, booleans, dates or text."""
    kind = str(getattr(values, "dtype", None) if not hasattr(values, "to_pylist") else values.type)
    if kind.lower().startswith(("categor", "dictionary", "enum")):
        cells = values.to_pylist() if hasattr(values, "to_pylist") else list(values)
        return Text([as_text(None if _is_null(cell) else cell) for cell in cells], categorical=True)
    if hasattr(values, "to_pylist") and values.null_count:  # NumPy would lose Arrow's gaps
        return _from_objects(values.to_pylist())
    if np.ma.is_masked(values):
        if values.dtype.kind not in "iuf":
            return _from_objects(values.tolist())
        values = values.astype(float).filled(np.nan)
    if isinstance(values, list | tuple):
        return _from_objects(list(values))
    array = np.atleast_1d(np.asarray(values))
    if array.dtype.kind == "m":
        return array / np.timedelta64(1, "s")
    if array.dtype.kind in "biuf" and (array.size or not len(array)):
        return array.reshape(len(array), -1) if array.ndim > 2 and array.size else array
    if array.dtype.kind == "c" or (array.ndim > 1 and array.dtype.kind != "O"):
        raise InputError(f"Expected real numbers or a column of labels, got {shown(values)}.")
    return array if array.dtype.kind == "M" else _from_objects(array.tolist())


def _is_null(cell: Any) -> bool:
    pandas = sys.modules.get("pandas")
    null = cell is None or (pandas is not None and (cell is pandas.NA or cell is pandas.NaT))
    return null or (isinstance(cell, float | np.floating) and cell != cell)


def _from_objects(cells: list[Any]) -> Column:
    cells = [cell if isinstance(cell, str) or not _is_null(cell) else None for cell in cells]
    types = set(map(type, cells)) - {type(None)}

    def all_are(*kinds: type) -> bool:
        return bool(types) and all(issubclass(own, kinds) for own in types)

    if all_are(bool, np.bool_) and None not in cells:
        return np.array(cells)
    if all_are(Real, Decimal) and bool not in types:
        with contextlib.suppress(OverflowError):  # as text, it is reported with its row
            return np.array(cells, dtype=float)
    if all_are(datetime.timedelta):
        return np.array([np.nan if cell is None else cell.total_seconds() for cell in cells])
    if all_are(list, tuple, np.ndarray) and (block := _block(cells)) is not None:
        return block
    return Text([as_text(cell) for cell in cells])  # dates print as ISO 8601, and read back


def _block(cells: list[Any]) -> np.ndarray | None:
    """Return lists of numbers, such as embeddings, as a block; None if they do not form one."""
    present = [cell is not None for cell in cells]
    try:
        rows = np.array([cell for cell in cells if cell is not None], dtype=float)
    except (TypeError, ValueError, OverflowError):
        return None
    block = np.full((len(cells), rows[0].size), np.nan)
    block[present] = rows.reshape(len(rows), -1)
    return block if block.size else None
