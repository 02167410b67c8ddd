"""Random numbers for compiled loops, in float32 and float64.

A stream is one uint64 key, such as `Streams.words(1)[0]`. Its words are those of SplitMix64
(Steele, Lea and Flood, 2014): a hash of the key and a counter. With no state to carry, loops over
them vectorise, and any word can serve as the key of a stream of its own.
"""

import math
from typing import Any

import numpy as np

from funcspace.numerics.elementary import horner, like, log, sqrt
from funcspace.numerics.vector import is_single
from funcspace.runtime.compiled import compiled, inlined

_STEP = np.uint64(0x9E3779B97F4A7C15)
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(8))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(9))
_SINE_SINGLE, _COSINE_SINGLE = _SINE[:5], _COSINE[:5]


@inlined
def mix(z: Any) -> Any:
    """Hash a uint64, one to one."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inlined
def skip(key: Any, count: Any) -> Any:
    """Return the key of what is left of a stream after `count` words."""
    return np.uint64(key) + np.uint64(count) * _STEP


@inlined
def word(key: Any, index: Any) -> Any:
    """Return 64 random bits: word `index` of a stream."""
    return mix(skip(key, index) + _STEP)


@inlined
def below(bits: Any, bound: Any) -> Any:
    """Turn a word into an integer under `bound` ≤ 2³², uniform to one part in 2⁶⁴ / bound."""
    half, size = np.uint64(32), np.uint64(bound)
    carry = ((bits & np.uint64(0xFFFFFFFF)) * size) >> half
    return ((bits >> half) * size + carry) >> half


@inlined
def uniform32(bits: Any) -> Any:
    """Turn a word into a float32 strictly between 0 and 1, as small as 2⁻⁶³."""
    return np.float32(np.int64(bits >> np.uint64(1)) | 1) * np.float32(2.0**-63 * (1 - 2.0**-24))


@inlined
def uniform64(bits: Any) -> Any:
    """Turn a word into a float64 strictly between 0 and 1, as small as 2⁻⁶³."""
    return np.float64(np.int64(bits >> np.uint64(1)) | 1) * (2.0**-63 * (1 - 2.0**-53))


@inlined
def centred_pair(kind: Any, bits: Any) -> tuple[Any, Any]:
    """Turn a word into two uniform numbers of mean 0 and variance 1, never zero, like `kind`."""
    low, high = np.int32(bits | np.uint64(1)), np.int32(bits >> np.uint64(32) | np.uint64(1))
    unit = like(kind, math.sqrt(3) / 2**31)
    return like(kind, low) * unit, like(kind, high) * unit


@inlined
def _box_muller(u: Any, angle: Any, sine: Any, cosine: Any, bits: Any) -> tuple[Any, Any]:
    """Return two normals from a uniform, an angle within ±π/4, and two bits for its quadrant."""
    radius, square = sqrt(like(u, -2) * log(u)), angle * angle
    x, y = radius * horner(square, cosine), radius * angle * horner(square, sine)
    x = -x if bits & np.uint64(1) else x
    return (y, x) if bits & np.uint64(2) else (x, y)


@inlined
def normals32(bits: Any) -> tuple[Any, Any]:
    """Turn a word into two float32 normals, never zero. 40 bits of radius reach 7.5 σ."""
    u = uniform32((bits & np.uint64(0xFFFFFFFFFF000000)) | np.uint64(0x800000))
    steps = (np.int64(bits & np.uint64(0xFFFFFC)) | 2) - 0x800000
    angle = np.float32(np.int32(steps)) * np.float32(math.pi / 2**25)
    return _box_muller(u, angle, _SINE_SINGLE, _COSINE_SINGLE, bits)


@inlined
def normals64(bits: Any, more_bits: Any) -> tuple[Any, Any]:
    """Turn two words into two float64 normals, never zero. They reach 9.3 σ."""
    angle = np.float64((np.int64(more_bits) >> 2) | 1) * (math.pi / 2**63)
    return _box_muller(uniform64(bits), angle, _SINE, _COSINE, more_bits)


@inlined
def normal_pair(key: Any, pair: Any, single: Any) -> tuple[Any, Any]:
    """Return normals 2 · pair and 2 · pair + 1 of a stream, in either precision."""
    # Widening a float32 and narrowing it again costs nothing once `single` is a constant.
    if single:
        x, y = normals32(word(key, 2 * pair))
        return np.float64(x), np.float64(y)
    return normals64(word(key, 2 * pair), word(key, 2 * pair + 1))


@compiled
def fill_normal(key: Any, out: np.ndarray, count: int) -> Any:
    """Fill out[:count], a contiguous vector, with standard normals. Return the key to use next."""
    single = is_single(out[0])
    for pair in range(count // 2):
        out[2 * pair], out[2 * pair + 1] = normal_pair(key, pair, single)
    if count % 2:
        out[count - 1] = normal_pair(key, count // 2, single)[0]
    return skip(key, count + 1)
