"""Masks of the attributes that each posting's row has, which test 64 postings at a time.

An attribute falls in one of a few hundred *planes*. A plane has a bit for every posting, which is
set if the posting's row has any attribute of that plane. Eight words of a plane lie side by side,
so a query reads only a cache line for each of its attributes and 512 postings.
"""

from typing import Any

from llvmlite import ir
from numba import types

from mspp_dask.simd.jit import intrinsic, kernel
from mspp_dask.simd.vectors import I1, I8, I32, I64, Vectors

WORD, LINE = 64, 8  # The postings in a word, and the words of a plane that lie together.


@kernel(inline="always")
def word_start(word: int, planes: int) -> int:
    """Return where a word of plane 0 lies. That of plane p is `p * LINE` further on."""
    return (word >> 3) * planes * LINE + (word & 7)


@intrinsic
def transpose_bits(typing: Any, words: Any) -> Any:
    """Transpose 64 words of 64 bits in place, by swapping ever smaller squares of bits."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        v, b = Vectors(context, builder, signature, args, WORD), builder
        rows = v.load(v.args[0])
        for span in (32, 16, 8, 4, 2, 1):
            low = sum(1 << bit for bit in range(WORD) if not bit & span)
            own = ir.Constant(rows.type, [~low if k & span else low for k in range(WORD)])
            first = ir.Constant(ir.VectorType(I1, WORD), [not k & span for k in range(WORD)])
            partners = ir.Constant(ir.VectorType(I32, WORD), [k ^ span for k in range(WORD)])
            other, shift = b.shuffle_vector(rows, rows, partners), v.splat(I64(span))
            moved = b.select(first, b.shl(other, shift), b.lshr(other, shift))
            rows = b.or_(b.and_(rows, own), b.and_(moved, b.not_(own)))
        v.store(rows, v.args[0])

    return types.void(words), generate


@intrinsic
def lacking_at_most(
    typing: Any,
    masks: Any,
    start: Any,
    places: Any,
    shares: Any,
    first: Any,
    count: Any,
    most: Any,
    lacking: Any,
) -> Any:
    """Mark the postings of a word whose rows lack at `most` so much of a query.

    From `first` on, `count` of the query's attributes have their plane at `start + places[k]` and
    a byte in `shares[k]`. The sum of the bytes of those that each row lacks goes to `lacking`.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        v = Vectors(context, builder, signature, args, WORD)
        masks, start, places, shares, first, count, most, lacking = v.args
        nothing = v.splat(I8(0))

        def advance(k: Any, totals: list[Any]) -> list[Any]:
            word = v.scalar(masks, start, v.scalar(places, first, k))
            has = builder.bitcast(word, ir.VectorType(I1, WORD))
            share = builder.select(has, nothing, v.splat(v.scalar(shares, first, k)))
            return [v.call("uadd.sat", totals[0], share)]

        (total,) = v.sums(I8, 1, count, advance)
        v.store(total, lacking)
        passed = builder.icmp_unsigned("<=", total, v.splat(builder.trunc(most, I8)))
        return builder.bitcast(passed, I64)

    return types.int64(masks, start, places, shares, first, count, most, lacking), generate
