import struct

import numpy as np
import pytest


@pytest.fixture(scope="session")
def digits_folder(tmp_path_factory):
    """Four small IDX files in which class c is a bright band of rows."""
    folder, rng = tmp_path_factory.mktemp("digits"), np.random.default_rng(0)
    for prefix, count in (("train", 200), ("t10k", 50)):
        labels = (np.arange(count) % 10).astype(np.uint8)
        band = abs(np.arange(28) - 2.8 * labels[:, None] - 1) < 2.8
        images = (rng.integers(0, 50, (count, 28, 28)) + 200 * band[..., None]).astype(np.uint8)
        for name, array in (("images-idx3", images), ("labels-idx1", labels)):
            header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
            (folder / f"{prefix}-{name}-ubyte").write_bytes(header + array.tobytes())
    return folder


@pytest.fixture(autouse=True)
def small_digits(digits_folder, monkeypatch):
    monkeypatch.setenv("FUNCSPACE_DATA", str(digits_folder))
