"""Masks of the attributes that each posting's row has, which test 64 postings at a time.

An attribute falls in one of a few hundred *planes*. A plane has a bit for every posting, which is
set if the posting's row has any attribute of that plane. Eight words of a plane lie side by side,
so a query reads only a cache line for each of its attributes and 512 postings.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from mspp_dask.simd.jit import intrinsic, kernel
from mspp_dask.simd.vectors import I1, I8, I64, Vectors

WORD, LINE = 64, 8  # The postings in a word, and the words of a plane that lie together.


@kernel(inline="always")
def word_start(word: int, planes: int) -> int:
    """Return where a word of plane 0 lies. That of plane p is `p * LINE` further on."""
    return (word >> 3) * planes * LINE + (word & 7)


@kernel(_nrt=False)
def transpose_bits(words: np.ndarray) -> None:
    """Transpose 64 unsigned words of 64 bits, in place."""
    span, low = 32, np.uint64(0xFFFFFFFF)
    while span:
        shift = np.uint64(span)
        for pair in range(WORD // 2):
            first = np.uint64(pair + (pair & -span))
            swapped = ((words[first] >> shift) ^ words[first + shift]) & low
            words[first] ^= swapped << shift
            words[first + shift] ^= swapped
        span >>= 1
        low ^= low << np.uint64(span)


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
