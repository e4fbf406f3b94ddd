"""The innermost loops on bits."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mspp_dask.kernels.compiler import intrinsic
from mspp_dask.kernels.vectors import (
    CODE_ROWS,
    F32,
    HALF_LEAF,
    I8,
    I32,
    I64,
    LEAF,
    STRIP,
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


def _differences(v: Vectors, rows: Any, columns: Any, step: Any, words: Any) -> list[Any]:
    """Hamming distances of CODE_ROWS neighbouring codes to a strip of others."""
    b = v.builder
    as_bytes = ir.VectorType(I8, 4 * v.width)

    def count(bits: Any) -> Any:
        # Without a popcount of words, that of bytes is a table look-up or one instruction.
        if WORD_POPCOUNT:
            return v.call("ctpop", bits)
        return b.bitcast(v.call("ctpop", b.bitcast(bits, as_bytes)), bits.type)

    def add_halves(value: Any, half: int, keep: int) -> Any:
        low = v.splat(I32(keep))
        return b.add(b.and_(value, low), b.and_(b.lshr(value, v.splat(I32(half))), low))

    def advance(group: Any, totals: list[Any]) -> list[Any]:
        parts = totals if WORD_POPCOUNT else [v.splat(I32(0))] * CODE_ROWS
        for word in range(WORD_GROUP):
            offset = b.mul(b.add(b.mul(group, I64(WORD_GROUP)), I64(word)), step)
            strip = v.load(columns, offset)
            parts = [
                b.add(part, count(b.xor(strip, v.splat(v.scalar(rows, offset, row)))))
                for row, part in enumerate(parts)
            ]
        if WORD_POPCOUNT:
            return parts
        return [
            b.add(total, add_halves(add_halves(part, 8, 0x00FF00FF), 16, 0xFFFF))
            for total, part in zip(totals, parts, strict=True)
        ]

    return v.sums(I32, CODE_ROWS, b.udiv(words, I64(WORD_GROUP)), advance)


def _code_marker(columns: int, later: bool) -> Any:
    """With `later`, both sides are one array, and only a code after its partner is marked."""

    @intrinsic
    def mark_near_codes(
        typing: Any, left: Any, row: Any, right: Any, column: Any, step: Any, words: Any,
        row_cuts: Any, row_cut: Any, cuts: Any, cut: Any, mirrored: Any, marks: Any,
    ) -> Any:  # fmt: skip
        """Set bit c of `marks[r]` if two codes differ in few bits, and return whether any do.

        The codes start at `left[row + r]` and `right[column + c]`, with words `step` apart. Few is
        at most `row_cuts[row_cut + r]` or `cuts[cut + c]`. If `mirrored`, complements count too.
        `marks` means nothing after a false return.
        """

        def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
            v = Vectors(context, b, signature, args, min(columns, STRIP))
            left, row, right, column, step, words, *bounds, mirrored, marks = v.args
            row_cuts, cuts = v.at(*bounds[:2]), v.at(*bounds[2:])
            bits = v.splat(b.trunc(b.mul(words, I64(32)), I32))
            found = cgutils.alloca_once_value(b, ir.IntType(1)(0))
            for start in range(0, columns, v.width):
                plain = _differences(v, v.at(left, row), v.at(right, column, start), step, words)
                slots = [cgutils.alloca_once_value(b, h) for h in plain]
                with b.if_then(b.trunc(mirrored, ir.IntType(1))):
                    for slot, h in zip(slots, plain, strict=True):
                        b.store(v.call("smin", h, b.sub(bits, h)), slot)
                distances = [b.load(slot) for slot in slots]
                for r in range(CODE_ROWS * later):
                    lanes = ir.Constant(bits.type, list(range(start - r, start - r + v.width)))
                    after = b.icmp_signed(">", lanes, v.splat(b.trunc(b.sub(row, column), I32)))
                    distances[r] = b.select(after, distances[r], v.splat(I32(2**30)))
                mine = [v.splat(v.scalar(row_cuts, r)) for r in range(CODE_ROWS)]
                theirs = v.load(cuts, start)
                least, most = distances[0], mine[0]
                for h, cut in zip(distances[1:], mine[1:], strict=True):
                    least, most = v.call("smin", least, h), v.call("smax", most, cut)
                some = b.icmp_signed("<=", least, v.call("smax", most, theirs))
                some = b.bitcast(some, ir.IntType(v.width))
                for r in range(CODE_ROWS if v.width < columns and start == 0 else 0):
                    b.store(I64(0), v.at(marks, r))
                with b.if_then(b.icmp_unsigned("!=", some, some.type(0)), likely=False):
                    b.store(ir.IntType(1)(1), found)
                    for r, h in enumerate(distances):
                        passed = b.icmp_signed("<=", h, v.call("smax", mine[r], theirs))
                        v.mark(passed, v.at(marks, r), start)
            return b.load(found)

        places = left, row, right, column, step, words
        return types.boolean(*places, row_cuts, row_cut, cuts, cut, mirrored, marks), generate

    return mark_near_codes


mark_codes_in_leaf = _code_marker(LEAF, later=False)
mark_later_codes = _code_marker(HALF_LEAF, later=True)
