"""The vector loops of a hashing round, on codes that are stored one after another."""

from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mspp_dask.simd.hamming import add_ones, or_complement, word_offsets
from mspp_dask.simd.jit import intrinsic
from mspp_dask.simd.scalars import fetch
from mspp_dask.simd.vectors import I1, I32, I64, LANES, WORD_GROUP, Vectors

AHEAD = 64  # So many codes are on their way from memory while others are compared.


@intrinsic
def hash_masked(
    typing: Any, codes: Any, start: Any, words: Any, flip: Any, mask: Any, salts: Any
) -> Any:
    """64 bits that depend on `(code ^ flip) & mask` alone, for the code from `codes[start]`."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        v = Vectors(context, b, signature, args, WORD_GROUP)
        codes, start, words, flip, mask, salts = v.args
        wide, flip = ir.VectorType(I64, WORD_GROUP), v.splat(b.trunc(flip, I32))

        def advance(group: Any, totals: list[Any]) -> list[Any]:
            at = b.mul(group, I64(WORD_GROUP))
            key = b.zext(b.and_(b.xor(v.load(codes, start, at), flip), v.load(mask, at)), wide)
            return [b.add(totals[0], b.mul(key, b.zext(v.load(salts, at), wide)))]

        (total,) = v.sums(wide, 1, b.udiv(words, I64(WORD_GROUP)), advance)
        return b.mul(v.fold(b.add, total), I64(0x9E3779B97F4A7C15))

    return types.uint64(codes, start, words, flip, mask, salts), generate


@intrinsic
def gather_codes(typing: Any, codes: Any, words: Any, rows: Any, first: Any, out: Any) -> Any:
    """Copy word w of `codes[rows[first + c]]` to `out[w, c]`, for LANES values of c."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> None:
        v = Vectors(context, b, signature, args, WORD_GROUP)
        codes, words, rows, first, out = v.args
        starts = [b.mul(b.zext(v.scalar(rows, first, c), I64), words) for c in range(LANES)]
        with cgutils.for_range(b, b.udiv(words, I64(WORD_GROUP))) as loop:
            parts = [v.load(codes, start, b.mul(loop.index, I64(WORD_GROUP))) for start in starts]
            offsets = word_offsets(v, loop.index, LANES)
            for at, word in zip(offsets, v.transposed(parts), strict=True):
                v.store(word, v.at(out, at))

    return types.void(codes, words, rows, first, out), generate


@intrinsic
def partner_span(typing: Any, starts: Any, stops: Any, first: Any) -> Any:
    """A range that covers those from `starts[first + c]` to `stops[first + c]`, for LANES of c."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        v = Vectors(context, b, signature, args, LANES)
        starts, stops = (v.load(ends, v.args[2]) for ends in v.args[:2])
        some = b.icmp_signed("<", starts, stops)
        span = [
            b.sext(v.fold(partial(v.call, name), b.select(some, ends, v.splat(I32(none)))), I64)
            for name, ends, none in (("smin", starts, 2**31 - 1), ("smax", stops, 0))
        ]
        return context.make_tuple(b, signature.return_type, span)

    return types.UniTuple(types.int64, 2)(starts, stops, first), generate


@intrinsic
def next_near(
    typing: Any, gathered: Any, codes: Any, words: Any, absolute: Any, rows: Any, starts: Any,
    stops: Any, cuts: Any, first: Any, start: Any, stop: Any,
) -> Any:  # fmt: skip
    """The first q from `start` to `stop` at which `codes[rows[q]]` is near a `gathered` code.

    Lane c of those holds the code at `first + c`, whose partners lie from `starts` to `stops`.
    Near is within the cut of either. With q come the lanes that are near; else there are none.

    Most are far. A *folded* distance, in which a column counts once for three words, shows that
    at half the cost, if the cut is within a quarter of the bits.
    """

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        v = Vectors(context, b, signature, args, LANES)
        gathered, codes, words, absolute, rows, starts, stops, cuts, first, start, stop = v.args
        lowest, beyond, cut = (v.load(each, first) for each in (starts, stops, cuts))
        absolute = b.trunc(absolute, I1)
        result = [cgutils.alloca_once_value(b, I64(0)) for _ in range(2)]

        def distances(q: Any, words: Any, folded: bool) -> Any:
            # Atomic, or LLVM would slow the folded pass to keep its parts for the full one.
            row = b.load_atomic(v.at(rows, q), "monotonic", 4)
            code = v.at(codes, b.mul(b.zext(row, I64), words))

            def advance(group: Any, totals: list[Any]) -> list[Any]:
                mine = [v.load(gathered, at) for at in word_offsets(v, group, LANES)]
                theirs = [v.splat(v.scalar(code, at)) for at in word_offsets(v, group, 1)]
                unequal = list(map(b.xor, mine, theirs))
                if folded:
                    unequal = [reduce(b.or_, unequal[k::3]) for k in range(3)]
                return add_ones(v, totals, ([bits] for bits in unequal))

            return v.sums(I32, 1, b.udiv(words, I64(WORD_GROUP)), advance)[0]

        def search(words: Any, folded: bool) -> None:
            with cgutils.for_range(b, stop, start=start) as loop:
                fetch(b, v.at(codes, b.mul(b.zext(v.scalar(rows, loop.index, AHEAD), I64), words)))
                q, h = v.splat(b.trunc(loop.index, I32)), distances(loop.index, words, folded)
                h = h if folded else b.select(absolute, or_complement(v, h, words), h)
                most = v.call("smax", cut, v.splat(v.scalar(cuts, loop.index)))
                near = b.and_(b.icmp_signed("<=", lowest, q), b.icmp_signed("<=", h, most))
                with v.if_any(near):
                    h = distances(loop.index, words, False) if folded else h
                    still = b.and_(b.icmp_signed("<", q, beyond), b.icmp_signed("<=", h, most))
                    with v.if_any(near := b.and_(near, still)):
                        b.store(loop.index, result[0])
                        b.store(v.bits(near), result[1])
                        loop.do_break()

        low = b.icmp_signed("<=", b.sext(v.scalar(cuts, first), I64), b.mul(words, I64(8)))
        short = b.icmp_signed("==", words, I64(WORD_GROUP))  # These stay in registers.
        with b.if_else(b.and_(low, b.not_(absolute))) as folding:
            for folded, branch in zip((True, False), folding, strict=True):
                with branch, b.if_else(short) as lengths:
                    for length, inner in zip((I64(WORD_GROUP), words), lengths, strict=True):
                        with inner:
                            search(length, folded)
        return context.make_tuple(b, signature.return_type, map(b.load, result))

    places = rows, starts, stops, cuts, first, start, stop
    return types.UniTuple(types.int64, 2)(gathered, codes, words, absolute, *places), generate
