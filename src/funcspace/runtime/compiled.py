"""The decorators that compile funcspace's loops."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from funcspace.errors import InputError
from funcspace.runtime.code_cache import keep_on_disk

F = TypeVar("F", bound=Callable[..., Any])

# "contract" allows fused multiply-adds. Full fastmath would break tests for inf and NaN.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}

if numba.config.DISABLE_JIT:
    raise InputError(
        "NUMBA_DISABLE_JIT is set, but funcspace's loops use vector instructions that exist only "
        "in compiled code. Unset NUMBA_DISABLE_JIT."
    )

# This leans on a private lock of Numba's. Without it, Ctrl-C is merely less tidy.
with contextlib.suppress(ImportError, AttributeError):
    from funcspace.runtime.compiler_interrupts import interrupt_between_passes

    interrupt_between_passes()


def compiled(function: F) -> F:
    """Compile a loop on first use. It is serial, releases the GIL and is cached on disk."""
    return _compile(function, OPTIONS)


def compiled_sum(function: F) -> F:
    """Like `compiled`, but sums may be reordered, which lets a reduction vectorise."""
    return _compile(function, OPTIONS | {"fastmath": {"contract", "reassoc", "nsz"}})


def borrowing(function: F) -> F:
    """Like `compiled`, for a loop that makes no arrays: views then need no reference counts."""
    return _compile(function, OPTIONS | {"_nrt": False})


def inlined(function: F) -> F:
    """Let compiled loops inline a function. It stays plain Python otherwise."""
    return cast(F, register_jitable(forceinline=True, **OPTIONS)(function))


def _compile(function: F, options: dict[str, Any]) -> F:
    dispatcher = numba.njit(nogil=True, **options)(function)
    keep_on_disk(dispatcher)
    return cast(F, dispatcher)
