"""The decorators that compile funcspace's loops, with a cache that cannot go stale."""

import contextlib
import functools
import hashlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from funcspace.runtime.progress import announce_compilation

F = TypeVar("F", bound=Callable[..., Any])

# "contract" allows fused multiply-adds. Full fastmath would break tests for inf and NaN.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}

_PACKAGE = Path(__file__).parents[1]
_modules_with_compiled_code: set[str] = set()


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
    _modules_with_compiled_code.add(function.__module__)
    return cast(F, register_jitable(forceinline=True, **OPTIONS)(function))


def _compile(function: F, options: dict[str, Any]) -> F:
    return cast(F, cached(numba.njit(nogil=True, **options)(function)))


def cached(dispatcher: Any) -> Any:
    """Keep a compiled function on disk, until its source or that of a callee changes."""
    _modules_with_compiled_code.add(dispatcher.py_func.__module__)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in every process
        dispatcher.enable_caching()
        dispatcher._cache.__class__ = _watching_callees(dispatcher._cache.__class__)
    return dispatcher


@functools.cache
def _watching_callees(numba_cache: Any) -> type:
    """Extend one of Numba's caches, which watch only a function's own file."""

    class Cache(numba_cache):
        def _index_key(self, signature: Any, codegen: Any) -> Any:
            return super()._index_key(signature, codegen), _digest(self._py_func.__module__)

        def load_overload(self, signature: Any, context: Any) -> Any:
            result = super().load_overload(signature, context)
            if result is None:
                announce_compilation()
            return result

    return Cache


@functools.cache
def _digest(module: str) -> str:
    """Return a hash of all the source that a module's compiled functions can reach."""
    reached, pending = set(), [module]
    while pending:
        reached.add(name := pending.pop())
        for value in vars(sys.modules[name]).values():
            home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
            if isinstance(home, str) and home in _modules_with_compiled_code - reached:
                pending.append(home)
    files = {Path(inspect.getfile(sys.modules[name])) for name in reached}
    # Activations arrive as arguments, and these numerics are not made by the decorators above.
    files |= {Path(__file__), *_PACKAGE.glob("machines/activations/*.py")}
    files |= {_PACKAGE / "numerics" / f"{name}.py" for name in ("vector", "fits", "lanes")}
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(files))).hexdigest()
