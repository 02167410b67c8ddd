"""Compiling and launching GPU kernels. Only code that runs on the card imports this."""

import warnings
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
from numba import config, cuda

from funcspace.runtime.compiled import cached

BLOCK = 128

if not hasattr(np, "row_stack") and not config.ENABLE_CUDASIM:
    # numba-cuda 0.30 looks up this name as it loads, and NumPy 2.5 has dropped it.
    with mock.patch.object(np, "row_stack", lambda arrays: np.vstack(arrays), create=True):
        cuda.descriptor.cuda_target.target_context.refresh()


def gpu_kernel(function: Callable[..., None]) -> Any:
    """Compile a kernel on first use. It may call any `inlined` function."""
    kernel = cuda.jit(function)
    return kernel if config.ENABLE_CUDASIM else cached(kernel)


def launch(kernel: Any, threads: Any, *arguments: Any, block: Any = BLOCK, shared: int = 0) -> None:
    """Start at least so many threads, a count or a pair; each must check that it has work."""
    sizes, block = ((threads,), (block,)) if isinstance(threads, int) else (threads, block)
    grid = tuple(-(-size // side) for size, side in zip(sizes, block, strict=True))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*Grid size")  # a small job is no fault
        kernel[grid, block, 0, shared](*arguments)
