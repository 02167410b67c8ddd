"""BLAS and LAPACK calls that work in place on blocks of a matrix and release the GIL.

SciPy's Python wrappers copy a block that is not contiguous, and NumPy's product cannot add to
its output, so these call the routines behind `scipy.linalg.cython_blas`. Arrays are float64 with
contiguous rows. Fortran sees their transposes, so sides and triangles are swapped below.
"""

import ctypes
import functools
import importlib
import math
from typing import Any

import numpy as np

LARGE_PRODUCT = 2**20  # multiplications; smaller ones never wait for compiled code to load


def gemm(c: np.ndarray, a: np.ndarray, b: np.ndarray, alpha: float, beta: float = 1.0) -> None:
    """Set c = alpha a b + beta c. Either factor may be a transposed view."""
    (rows, columns), inner = c.shape, a.shape[1]
    if a.shape != (rows, inner) or b.shape != (inner, columns):
        raise ValueError(f"Shapes {a.shape} and {b.shape} do not multiply to {c.shape}.")
    (form_a, kept_a), (form_b, kept_b) = _stored(a), _stored(b)
    if wide := _wide((rows, columns, inner), c, kept_a, kept_b):
        if beta != 1:
            c[...] = beta * c if beta else 0.0
        wide.add_product(c, a, b, float(alpha))
        return
    sizes = columns, rows, inner
    _call("blas", "dgemm", form_b, form_a, *sizes, float(alpha), kept_b, kept_a, float(beta), c)


def syrk(c: np.ndarray, a: np.ndarray, alpha: float, beta: float = 1.0) -> None:
    """Set the lower triangle of c to that of alpha a aᵀ + beta c. `a` may be a transposed view."""
    size, inner = a.shape
    _require_square(c, size)
    form, a = _stored(a)
    flipped = b"T" if form == b"N" else b"N"
    _call("blas", "dsyrk", b"U", flipped, size, inner, float(alpha), a, float(beta), c)


def trsm(lower: np.ndarray, rows: np.ndarray, *, transposed: bool = False) -> None:
    """Replace each row v by L⁻¹v, or by L⁻ᵀv if `transposed`. Only L's lower triangle is read."""
    count, size = rows.shape
    _require_square(lower, size)
    if (wide := _wide((count, size, size), lower, rows)) and size <= wide.DEPTH:
        wide.solve_rows(lower, rows, transposed)
        return
    form = b"N" if transposed else b"T"
    _call("blas", "dtrsm", b"L", b"U", form, b"N", size, count, 1.0, lower, rows)


def potrf(a: np.ndarray) -> bool:
    """Replace the lower triangle by its Cholesky factor; False if it is not positive definite."""
    _require_square(a, len(a))
    info = ctypes.c_int64(0)
    _call("lapack", "dpotrf", b"U", len(a), a, ctypes.byref(info))
    return info.value == 0


def _wide(sizes: tuple[int, int, int], *matrices: np.ndarray) -> Any:
    """Return the module of AVX-512 loops if it would do this job faster than BLAS, else None."""
    if min(sizes) < 32 or math.prod(sizes) < LARGE_PRODUCT or not all(map(_is_matrix, matrices)):
        return None
    from funcspace.numerics import wide_gemm

    return wide_gemm if wide_gemm.beats_blas() else None


def _require_square(a: np.ndarray, size: int) -> None:
    if a.shape != (size, size):
        raise ValueError(f"Expected a {size} × {size} matrix, got shape {a.shape}.")


def _is_matrix(a: np.ndarray) -> bool:
    """Tell whether an array is float64 with contiguous rows."""
    rows, columns = a.shape
    spaced = rows == 1 or a.strides[0] >= 8 * columns
    contiguous = a.size == 0 or (spaced and (columns == 1 or a.strides[1] == 8))
    return contiguous and a.dtype == np.float64


def _stored(a: np.ndarray) -> tuple[bytes, np.ndarray]:
    return (b"N", a) if _is_matrix(a) else (b"T", a.T)


def _call(library: str, name: str, *arguments: Any) -> None:
    """Pass everything by reference, and each matrix with its leading dimension."""
    passed: list[Any] = []
    for value in arguments:
        if isinstance(value, np.ndarray):
            if not _is_matrix(value):
                raise ValueError(f"{name} needs float64 matrices with contiguous rows.")
            passed.append(ctypes.c_void_p(value.ctypes.data))
            value = max(value.strides[0] // 8, value.shape[1], 1)
        if isinstance(value, int):  # little-endian, so a 32-bit BLAS reads it rightly too
            value = ctypes.byref(ctypes.c_int64(value))
        elif isinstance(value, float):
            value = ctypes.byref(ctypes.c_double(value))
        passed.append(value)
    _routine(library, name)(*passed)


@functools.cache
def _routine(library: str, name: str) -> Any:
    capsule = importlib.import_module(f"scipy.linalg.cython_{library}").__pyx_capi__[name]
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    signature = get_name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    address = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature)
    return ctypes.CFUNCTYPE(None)(address)
