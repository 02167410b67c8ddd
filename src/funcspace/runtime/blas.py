"""One BLAS thread per caller: funcspace shares out its own work, and results then repeat."""

import contextlib
import functools
import importlib
import threading
from collections.abc import Iterator
from typing import Any

import threadpoolctl

_lock = threading.Lock()
_users = 0
_limit: Any = None


@functools.cache
def _controller() -> threadpoolctl.ThreadpoolController:
    importlib.import_module("scipy.linalg")  # SciPy loads a BLAS of its own
    return threadpoolctl.ThreadpoolController()


@contextlib.contextmanager
def _in_control() -> Iterator[None]:
    """From threadpoolctl 3.8 on, limits set by any thread but the first are silently ignored."""
    clear = getattr(threadpoolctl.OpenBLASController, "clear_controlling_thread", lambda **_: None)
    clear(force=True)
    yield
    clear()


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is process-wide, so the last to leave lifts it."""
    global _users, _limit
    with _lock:
        if _users == 0:
            with _in_control():
                _limit = _controller().limit(limits=1, user_api="blas")
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                with _in_control():
                    _limit.restore_original_limits()
