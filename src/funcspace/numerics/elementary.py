"""Elementary functions that let a formula be written once.

Called from Python, each takes numbers, the arrays of NumPy or JAX, or mpmath numbers.
In a compiled loop it takes float32 or float64, keeps that type, and vectorises.
"""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from funcspace.numerics import fits, vector
from funcspace.runtime.compiled import OPTIONS, inlined


def _compiles_as(form: Callable[..., Any]) -> Any:
    """Give a function its form for compiled loops, which must name its arguments as it does."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        choose = functools.wraps(function)(lambda *args: form)
        overload(function, jit_options=OPTIONS | {"forceinline": True}, strict=False)(choose)
        return function

    return register


def _is_mpmath(x: Any) -> bool:
    return hasattr(x, "_mpf_")


def _library(x: Any) -> Any:
    """Return the module that holds functions for x."""
    if _is_mpmath(x):
        return x.context
    return x.__array_namespace__() if "jax" in type(x).__module__ else np


@_compiles_as(lambda x, value: vector.like(x, value))
def like(x: Any, value: Any) -> Any:
    """Return a constant in the precision of x, so that float32 loops stay float32."""
    return value


@_compiles_as(lambda condition, x, y: x if condition else y)
def where(condition: Any, x: Any, y: Any) -> Any:
    if isinstance(condition, bool):
        return x if condition else y
    return _library(condition).where(condition, x, y)


@_compiles_as(lambda x, coefficients: vector.horner(x, coefficients))
def horner(x: Any, coefficients: tuple[float, ...]) -> Any:
    """Evaluate a polynomial of two or more coefficients, lowest power first."""
    return functools.reduce(lambda total, term: total * x + term, reversed(coefficients))


@_compiles_as(lambda x: math.sqrt(x))
def sqrt(x: Any) -> Any:
    return _library(x).sqrt(x)


@_compiles_as(vector.exp)
def exp(x: Any) -> Any:
    """Return e^x. Compiled loops clip x to ±708 (float32: ±87), so it is never 0 or inf."""
    return _library(x).exp(x)


@_compiles_as(vector.log)
def log(x: Any) -> Any:
    """Return log x. Compiled loops need a positive, finite and normal x."""
    return _library(x).log(x)


@_compiles_as(vector.tanh)
def tanh(x: Any) -> Any:
    return _library(x).tanh(x)


@_compiles_as(vector.erf)
def erf(x: Any) -> Any:
    if _is_mpmath(x):
        return x.context.erf(x)
    if _library(x) is not np:
        return sys.modules["jax"].lax.erf(x)
    from scipy import special

    return special.erf(x)


@_compiles_as(vector.normal_cdf)
def normal_cdf(x: Any) -> Any:
    """Return Φ(x), to relative accuracy. Compiled loops give 0 below −26 (float32: −9)."""
    if _is_mpmath(x):
        return x.context.ncdf(x)
    if _library(x) is not np:
        return sys.modules["jax"].lax.erfc(x * -math.sqrt(0.5)) / 2
    from scipy import special

    return special.ndtr(x)


@_compiles_as(vector.arctan2)
def arctan2(y: Any, x: Any) -> Any:
    """Return the angle of (x, y), for x > 0."""
    return _library(x).atan2(y, x)


@inlined
def _fitted_arc(y: Any) -> tuple[Any, Any]:
    root, t = sqrt(y), 2 * y - 1
    return root * horner(t, fits.ANGLE), y * root * horner(t, fits.ANGLE_EXCESS)


@_compiles_as(lambda y: _fitted_arc(y))
def arc(y: Any) -> tuple[Any, Any]:
    """Return θ/π and (sin θ − θ cos θ)/π where cos θ = 1 − y, however small y ≤ 1 is."""
    if not _is_mpmath(y):
        return _fitted_arc(y)
    mp = y.context
    with mp.extraprec(max(0, -mp.mag(y)) if y else 0):  # the difference cancels to order y
        theta = 2 * mp.asin(mp.sqrt(y / 2))
        return theta / mp.pi, (mp.sin(theta) - theta * mp.cos(theta)) / mp.pi
