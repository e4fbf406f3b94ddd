"""Vector loops that count the bits in which binary codes differ."""

from collections.abc import Iterable
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mspp_dask.simd.jit import intrinsic
from mspp_dask.simd.vectors import (
    CODE_ROWS,
    COLUMNS,
    F32,
    I1,
    I8,
    I32,
    I64,
    LEAF,
    WORD_GROUP,
    WORD_POPCOUNT,
    Vectors,
)


@intrinsic
def positive_bits(typing: Any, values: Any, start: Any) -> Any:
    """A word that tells which of 32 float32 values are positive."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        v = Vectors(context, b, signature, args, 32)
        return b.bitcast(b.fcmp_ordered(">", v.load(*v.args), v.splat(F32(0))), I32)

    return types.uint32(values, start), generate


def add_ones(v: Vectors, totals: list[Any], words: Iterable[list[Any]]) -> list[Any]:
    """Add to each total the set bits, lane by lane, of its vector in each of a group of `words`."""
    b, as_bytes = v.builder, ir.VectorType(I8, 4 * v.width)
    # Without a popcount of words, that of bytes is a table look-up or one instruction.
    parts = totals if WORD_POPCOUNT else [ir.Constant(as_bytes, None)] * len(totals)
    for vectors in words:
        parts = [
            b.add(part, v.call("ctpop", b.bitcast(bits, part.type)))
            for part, bits in zip(parts, vectors, strict=True)
        ]
    if WORD_POPCOUNT:
        return parts
    parts = [b.bitcast(part, totals[0].type) for part in parts]
    for half, keep in (8, 0x00FF00FF), (16, 0xFFFF):
        low, shift = v.splat(I32(keep)), v.splat(I32(half))
        parts = [b.add(b.and_(part, low), b.and_(b.lshr(part, shift), low)) for part in parts]
    return list(map(b.add, totals, parts))


def or_complement(v: Vectors, h: Any, words: Any) -> Any:
    """The lesser of the distances to a code and to its complement."""
    b = v.builder
    return v.call("smin", h, b.sub(v.splat(b.trunc(b.mul(words, I64(32)), I32)), h))


def word_offsets(v: Vectors, group: Any, step: int, size: int = WORD_GROUP) -> list[Any]:
    """Where the words of a group of `size` lie, if words are `step` apart."""
    first = v.builder.mul(group, I64(size * step))
    return [v.builder.add(first, I64(k * step)) for k in range(size)]


@intrinsic
def mark_codes_in_leaf(
    typing: Any, left: Any, row: Any, right: Any, leaf: Any, words: Any, row_cuts: Any,
    row_cut: Any, cuts: Any, absolute: Any, marks: Any,
) -> Any:  # fmt: skip
    """Set bit c of `marks[r]` if two codes differ in few bits, and return whether any do.

    The codes lie in leaves, from `left[row + r]` and `right[leaf + c]`. Few is at most
    `row_cuts[row_cut + r]` or `cuts[c]`. If `absolute`, complements count too.
    `marks` means nothing after a false return.
    """

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        v = Vectors(context, b, signature, args, COLUMNS)
        left, row, right, leaf, words, row_cuts, row_cut, cuts, absolute, marks = v.args
        size = 1 if WORD_POPCOUNT else WORD_GROUP  # More words at once would spill the sums.
        found = cgutils.alloca_once_value(b, I1(0))
        for start in range(0, LEAF, COLUMNS):

            def advance(group: Any, totals: list[Any], start: int = start) -> list[Any]:
                def unequal(at: Any) -> list[Any]:
                    theirs_words = v.load(right, leaf, start, at)
                    owns = (v.splat(v.scalar(left, row, at, r)) for r in range(CODE_ROWS))
                    return [b.xor(own, theirs_words) for own in owns]

                return add_ones(v, totals, map(unequal, word_offsets(v, group, LEAF, size)))

            plain = v.sums(I32, CODE_ROWS, b.udiv(words, I64(size)), advance)
            slots = [cgutils.alloca_once_value(b, h) for h in plain]
            with b.if_then(b.trunc(absolute, I1)):
                for slot, h in zip(slots, plain, strict=True):
                    b.store(or_complement(v, h, words), slot)
            distances = [b.load(slot) for slot in slots]
            mine = [v.splat(v.scalar(row_cuts, row_cut, r)) for r in range(CODE_ROWS)]
            theirs = v.load(cuts, start)
            least = reduce(partial(v.call, "smin"), distances)
            some = b.icmp_signed("<=", least, reduce(partial(v.call, "smax"), [*mine, theirs]))
            for r in range(CODE_ROWS if COLUMNS < LEAF and start == 0 else 0):
                b.store(I64(0), v.at(marks, r))
            with v.if_any(some):
                b.store(I1(1), found)
                for r, h in enumerate(distances):
                    passed = b.icmp_signed("<=", h, v.call("smax", mine[r], theirs))
                    v.mark(passed, v.at(marks, r), start)
        return b.load(found)

    places = left, row, right, leaf, words
    return types.boolean(*places, row_cuts, row_cut, cuts, absolute, marks), generate
