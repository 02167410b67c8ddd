"""Where arrays live: in main memory under NumPy, or on an NVIDIA card under CuPy."""

import functools
import importlib.metadata
from typing import Any

import numpy as np

from funcspace import checks
from funcspace.errors import InputError

DEVICES = ("cpu", "cuda")


def checked_device(device: Any, *arrays: Any) -> str:
    """Check a question's `device=`. None means the card if an array is already on it."""
    given_on_card = any(map(on_card, arrays))
    if device is None:
        device = "cuda" if given_on_card else "cpu"
    if checks.choice("device", device, DEVICES) == "cuda":
        cupy()
    elif given_on_card:
        raise InputError("device is 'cpu', but an array is on the GPU. Copy it with its .get().")
    return device


@functools.cache
def cupy() -> Any:
    """Return CuPy, having checked that it and Numba can reach a card."""
    try:
        module = importlib.import_module("cupy")
        importlib.metadata.version("numba-cuda")
    except ImportError as cause:
        raise InputError(
            "device='cuda' needs CuPy and numba-cuda, which the extra funcspace[cuda] installs: "
            f'run pip install ".[cuda]" in a clone ({str(cause).strip().splitlines()[0]}).'
        ) from None
    try:
        module.cuda.Device().synchronize()
    except RuntimeError as cause:
        raise InputError(
            f"device='cuda' needs an NVIDIA card and its driver, but CUDA reports: {cause}. "
            "Use device='cpu' on this machine."
        ) from None
    return module


def on_card(array: Any) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def namespace(array: Any) -> Any:
    """Return the module that makes arrays like this one."""
    return cupy() if on_card(array) else np


def on_host(array: Any) -> np.ndarray:
    """Return an array in main memory, copying it there if need be."""
    return cupy().asnumpy(array) if on_card(array) else np.asarray(array)


def free_on_card() -> int:
    """Return the bytes that arrays can still take on the card."""
    xp = cupy()
    return xp.cuda.Device().mem_info[0] + xp.get_default_memory_pool().free_bytes()
