"""Files that are written whole or not at all, and strict JSON."""

import contextlib
import json
import math
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from funcspace.errors import InputError, shown

FilePath = str | os.PathLike[str]
MAX_SETTINGS_BYTES = 10**7


def read_settings(path: FilePath, what: str, advice: str = "") -> str:
    """Return the text of a small UTF-8 file, with or without a byte-order mark."""
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig") as file:
            text = file.read(MAX_SETTINGS_BYTES + 1)
    except OSError as cause:
        raise InputError(f"Cannot read the {what} {path}: {cause.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"The {what} {path} is not UTF-8. Save it as UTF-8.") from None
    if len(text) > MAX_SETTINGS_BYTES:
        raise InputError(f"{path} is over 10 MB, which is too large for a {what}.{advice}")
    return text


def writable_path(path: FilePath) -> Path:
    """Check, before any work, that a result can be written to this path."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The output must be a file name, got {shown(path)}.")
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is a folder or device. Give a file name.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: the folder {target.parent} is read-only.")
    return target


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Give a file that takes the place of `path` once it is complete."""
    target = writable_path(path)
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: FilePath, text: str) -> None:
    """Write UTF-8 text, whole or not at all."""
    with replacing(path) as file:
        file.write(text.encode())


def to_json(value: Any) -> str:
    """Write strict JSON: infinities become "inf" and "-inf", and NaN becomes null."""
    return json.dumps(_plain(value), allow_nan=False)


def _plain(value: Any) -> Any:
    if hasattr(value, "to_dict"):
        value = value.to_dict()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
