"""The IDX format, in which MNIST comes."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np

from funcspace.errors import InputError

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_idx(path: Path) -> np.ndarray:
    """Return the array in an IDX file, which may be gzipped."""
    raw = path.read_bytes()
    try:
        raw = gzip.decompress(raw) if raw[:2] == b"\x1f\x8b" else raw
    except (OSError, EOFError, zlib.error) as cause:
        raise InputError(f"{path} is a damaged gzip file: {cause}.") from None
    if len(raw) < 8 or raw[:2] != b"\0\0" or raw[2] not in _TYPES or not 0 < raw[3] < len(raw) // 4:
        raise InputError(f"{path} is not an IDX file: it starts with {raw[:4]!r}.")
    shape, start = np.frombuffer(raw, ">u4", raw[3], 4).tolist(), 4 + 4 * raw[3]
    kind = np.dtype(_TYPES[raw[2]])
    if len(raw) - start != math.prod(shape) * kind.itemsize:
        raise InputError(
            f"{path} is cut short or damaged: it declares the shape {tuple(shape)}, but holds "
            f"{len(raw) - start:,} bytes."
        )
    return np.frombuffer(raw, kind, offset=start).reshape(shape)


def labels_beside(images: Path) -> Path | None:
    """Return the labels of a file such as train-images-idx3-ubyte, if they lie next to it."""
    labels = images.with_name(images.name.replace("images", "labels").replace("idx3", "idx1"))
    return labels if labels != images and labels.is_file() else None
