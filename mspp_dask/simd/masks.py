"""A type for kernels that holds 512 bits in vector registers, with the operators &, | and ^."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, overload, register_model

from mspp_dask.simd.jit import intrinsic
from mspp_dask.simd.vectors import I64, Vectors

MASK_WORDS = 8


class _Mask(types.Type):
    def __init__(self) -> None:
        super().__init__("mask")


@register_model(_Mask)
class _MaskModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.VectorType(I64, MASK_WORDS))


_MASK = _Mask()


def _generator(build: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        v = Vectors(context, builder, signature, args, MASK_WORDS)
        return build(v, *v.args)

    return generate


@intrinsic
def load_mask(typing: Any, words: Any, start: Any) -> Any:
    """The mask that starts at a position, counted flat, in a contiguous array of 64-bit words."""
    return _MASK(words, start), _generator(Vectors.load)


@intrinsic
def store_mask(typing: Any, words: Any, start: Any, mask: Any) -> Any:
    store = _generator(lambda v, words, start, mask: v.store(mask, v.at(words, start)))
    return types.void(words, start, mask), store


@intrinsic
def repeated(typing: Any, word: Any) -> Any:
    """The mask whose words all equal `word`."""
    return _MASK(word), _generator(Vectors.splat)


@intrinsic
def is_full(typing: Any, mask: Any) -> Any:
    """Whether every bit is set."""

    def build(v: Vectors, mask: Any) -> Any:
        full = v.builder.icmp_signed("==", mask, v.splat(I64(-1)))
        return v.builder.icmp_signed("==", v.bits(full), I64(2**MASK_WORDS - 1))

    return types.boolean(mask), _generator(build)


def _define(symbol: Any, instruction: str) -> None:
    @intrinsic
    def combine(typing: Any, x: Any, y: Any) -> Any:
        return _MASK(x, y), _generator(lambda v, x, y: getattr(v.builder, instruction)(x, y))

    @overload(symbol)
    def implement(x, y):  # type: ignore[no-untyped-def]  # Numba compares the annotations.
        return (lambda x, y: combine(x, y)) if x == y == _MASK else None


_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
