"""Single LLVM operations that Numba does not offer."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mspp_dask.simd.jit import intrinsic

LOW = 2**32 - 1  # The lower half of a 64-bit word, such as the j of a pair's key `i << 32 | j`.


@intrinsic
def popcount(typing: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.cast(builder, builder.ctpop(args[0]), word, types.int64)

    return types.int64(word), generate


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The position of the lowest set bit of a non-zero 64-bit word."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(word), generate


@intrinsic
def choose(typing: Any, condition: Any, one: Any, other: Any) -> Any:
    """`one if condition else other`, without a branch, for conditions that follow no pattern."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), generate


@intrinsic
def add_product(typing: Any, total: Any, x: Any, y: Any) -> Any:
    """`total + x * y`, in a sum that may be vectorised.

    Unlike `fastmath`, it leaves the subtractions that made `x` and `y` in their order.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.fmul(args[1], args[2], flags=["contract"])
        return builder.fadd(args[0], product, flags=["reassoc", "contract", "nsz"])

    return total(total, total, total), generate


def fetch(builder: Any, pointer: Any) -> None:
    flag = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(pointer, cgutils.voidptr_t), flag(0), flag(3), flag(1)])


@intrinsic
def prefetch(typing: Any, array: Any, position: Any) -> Any:
    """Start loading an element of a contiguous array, counted flat, into the cache."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        fetch(builder, builder.gep(data, [args[1]]))

    return types.void(array, types.int64), generate
