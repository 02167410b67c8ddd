"""Explicit SIMD values for compiled loops: 64 bytes, which is 16 float32 or 8 float64.

Numba vectorises a simple loop by itself, but will not keep a block of accumulators in registers,
which a small matrix product needs. Lanes support +, −, * and /, with each other and with scalars.
A narrower processor splits each operation, so the number of lanes is the same everywhere.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from funcspace.numerics.vector import is_single
from funcspace.runtime.compiled import inlined

LANE_BYTES = 64


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, 8 * LANE_BYTES // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
    """Return zeros that start on a cache line. A load across two lines costs double."""
    size = (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + LANE_BYTES, np.uint8)
    start = -raw.ctypes.data % LANE_BYTES
    return raw[start : start + size].view(dtype).reshape(shape)


@inlined
def lane_count(array: Any) -> int:
    """Return how many of a flat array's elements fill the lanes."""
    return LANE_BYTES // 4 if is_single(array[0]) else LANE_BYTES // 8


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, args[0]).data
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    vector = context.get_value_type(Lanes(array.dtype))
    return builder.bitcast(builder.gep(data, [offset], inbounds=True), vector.as_pointer())


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    empty = context.get_value_type(lanes)(ir.Undefined)
    scalar = context.cast(builder, value, kind, lanes.dtype)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), lanes.count)(None))


@intrinsic
def load(context: Any, array: Any, offset: Any) -> Any:
    """Read lanes from `offset` elements past an array's start. Bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=1)

    return Lanes(array.dtype)(array, offset), generate


@intrinsic
def store(context: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Write lanes at `offset` elements past an array's start. Bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=1)

    return types.void(array, offset, lanes), generate


@intrinsic
def filled(context: Any, array: Any, value: Any) -> Any:
    """Return lanes of an array's element type that all hold one value."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(context, builder, args[1], value, signature.return_type)

    return Lanes(array.dtype)(array, value), generate


def _define(operation: Any, in_place: Any, instruction: str) -> None:
    @intrinsic
    def apply(context: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, Lanes) else right

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            a = _spread(context, builder, args[0], left, lanes)
            b = _spread(context, builder, args[1], right, lanes)
            return getattr(builder, instruction)(a, b, flags=["contract"])

        return lanes(left, right), generate

    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba compares the signatures
        if isinstance(left, Lanes) or isinstance(right, Lanes):
            return lambda left, right: apply(left, right)
        return None

    overload(operation, jit_options={"forceinline": True})(choose)
    overload(in_place, jit_options={"forceinline": True})(choose)


_define(operator.add, operator.iadd, "fadd")
_define(operator.sub, operator.isub, "fsub")
_define(operator.mul, operator.imul, "fmul")
_define(operator.truediv, operator.itruediv, "fdiv")
