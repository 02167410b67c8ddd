"""What a processor does in an instruction or two, but Numba does not offer."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from funcspace.numerics.lanes import Lanes
from funcspace.runtime.compiled import inlined


@inlined
def at(array: Any, index: Any) -> Any:
    """Read an element without the test for a negative index, which slows inner loops."""
    return array[np.uint64(index)]


@intrinsic
def negative_bits(context: Any, lanes: Any) -> Any:
    """Return a word whose bit k says that lane k is below zero. Neither 0 nor −0 is."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        negative = builder.fcmp_ordered("<", args[0], args[0].type(None))
        return builder.zext(builder.bitcast(negative, ir.IntType(lanes.count)), ir.IntType(64))

    return types.uint64(lanes), generate


@intrinsic
def differing_bits(context: Any, words: Any, word: Any) -> Any:
    """Count, as float64 lanes, the bits in which each of eight words differs from one word."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, index = args[0].type, ir.IntType(32)
        first = builder.insert_element(kind(ir.Undefined), args[1], index(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(index, 8)(None))
        signature = ir.FunctionType(kind, [kind])
        count = builder.module.declare_intrinsic("llvm.ctpop.v8i64", fnty=signature)
        ones = builder.call(count, [builder.xor(args[0], spread)])
        return builder.sitofp(ones, ir.VectorType(ir.DoubleType(), 8))

    return Lanes(types.float64)(words, types.uint64), generate


@intrinsic
def prefetch(context: Any, array: Any, index: Any) -> Any:
    """Start bringing an element into the cache."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        address, flag = builder.gep(data, [args[1]]), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        call = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(call, [address, flag(1), flag(3), flag(1)])

    return types.void(array, index), generate
