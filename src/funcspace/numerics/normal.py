"""Tails of the standard normal law, and draws from a part of it, however far out.

The functions take arrays, or scalars in a compiled loop, where they keep float32 and vectorise.
Masses are good to about 1e-8 and draws to 1e-6, which is ample for sampling.
"""

import math
from typing import Any

from funcspace.numerics.elementary import exp, horner, like, log, sqrt, where
from funcspace.runtime.compiled import inlined

FAR = 1e12  # stands for an infinite bound

# Made by tools/fit_normal.py.
# fmt: off
_MILLS = (
    0.188821282626, 0.151974160053, 0.0967843486048, 0.0466304962319,
    0.0150991609996, 0.00188467219507, -0.000869985756702, -0.000406061909563,
    3.34101068731e-05, 5.44427667061e-05, -4.31498207831e-07, -5.49476097452e-06,
)
_QUANTILE = (
    1.19761466212, 0.296723558881, -0.358513643737, 0.194549864294,
    -0.0921085423145, 0.0545271536519, -0.0372727965052, 0.0279767910947,
    -0.0236751564521, 0.00310871100579, 0.0145973796163, 0.0120548790544,
    -0.0368882244106, 0.0176780782613,
)
# fmt: on


@inlined
def _larger(x: Any, y: Any) -> Any:
    return where(x > y, x, y)


@inlined
def _scaled_tail(x: Any) -> Any:
    """Return P(z > x) exp(x²/2), for x ≥ 0."""
    r = like(x, 4) / (like(x, 4) + x)
    return r * horner(r + r - like(x, 1), _MILLS)


@inlined
def _decay(x: Any) -> Any:
    """Return exp(−x), kept from becoming so small that products with it are subnormal."""
    return exp(_larger(-x, like(x, -40)))


@inlined
def _tail(x: Any) -> tuple[Any, Any]:
    """Return p and k with P(z > x) = p exp(−k), where k = x²/2 if x is positive, else 0."""
    scaled, half_square = _scaled_tail(abs(x)), like(x, 0.5) * x * x
    p = where(x > 0, scaled, like(x, 1) - scaled * _decay(half_square))
    return p, where(x > 0, half_square, like(x, 0))


@inlined
def log_tail(x: Any) -> Any:
    """Return log P(z > x)."""
    p, k = _tail(x)
    return log(p) - k


@inlined
def moments_above(x: Any) -> tuple[Any, Any]:
    """Return the mean of z − x and its variance, given z > x. They are good to 0.1%."""
    p, k = _tail(x)
    hazard = _decay(0.5 * x * x - k) / (math.sqrt(2 * math.pi) * p)
    far = x > 10  # from here on the differences below would cancel
    r = 1 / where(far, x, 10.0)
    mean = where(far, r * horner(r * r, (1.0, -2.0, 10.0)), hazard - x)
    return mean, where(far, r * r * horner(r * r, (1.0, -6.0, 50.0)), 1 - hazard * mean)


@inlined
def draw_between(low: Any, high: Any, uniform: Any) -> tuple[Any, Any]:
    """Turn a uniform number into a normal one between two bounds; also return their log mass.

    An empty interval has a log mass of −FAR².
    """
    mirrored = low + high < 0  # then `high` is positive, and the mass lies nearer to `low`
    low, high = where(mirrored, -high, low), where(mirrored, -low, high)
    above_low, k = _tail(low)
    above_high = _scaled_tail(abs(high)) * _decay(like(k, 0.5) * high * high - k)
    mass = _larger(above_low - above_high, like(k, 1e-15))
    above = above_high + uniform * mass
    upper = (low > 0) | (above < like(k, 0.5))
    s = sqrt(
        like(k, 2) * (k - log(where(upper, above, _larger(like(k, 1) - above, like(k, 3e-8)))))
    )
    r = like(k, 1) / sqrt(s)
    size = s - r * horner(r + r - like(k, 1), _QUANTILE)
    z = _larger(low, where(upper, size, -size))
    z = where(z > high, high, z)
    return where(mirrored, -z, z), where(low < high, log(mass) - k, like(k, -FAR * FAR))
