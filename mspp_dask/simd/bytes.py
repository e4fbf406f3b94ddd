"""Vector loops for the distance between points whose coordinates are all quantised.

A point is laid out as by `ByteBound`: half its squared norm is word HALF_NORM, its runs (see
`quantised.py`) start at word RUNS, and its last word bounds its rounding error. Both loops return
half a squared distance, and give a pair the very same value.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mspp_dask.simd.jit import intrinsic
from mspp_dask.simd.quantised import RUN_WORDS, pair_products
from mspp_dask.simd.vectors import COLUMNS, DOT_ROWS, F32, I16, I32, I64, LANES, LEAF, Vectors

HALF_NORM, RUNS = 1, 2
ROW_LANES = min(LANES, 8)
LEAST_COORDINATES = 16  # With fewer, a row is shorter than one vector.


def _over_runs(v: Vectors, words: Any, totals: int, dots: Any) -> list[Any]:
    """Sum over the runs the products that `dots(start, length)` gives as integers with scales."""
    b = v.builder
    slots = [cgutils.alloca_once(b, ir.VectorType(F32, v.width)) for _ in range(totals)]
    for slot in slots:
        b.store(ir.Constant(slot.type.pointee, None), slot)
    stop = b.sub(words, I64(1))
    with cgutils.for_range_slice(b, I64(RUNS), stop, I64(RUN_WORDS)) as (start, _):
        left = b.sub(stop, start)
        length = b.select(b.icmp_signed("<", left, I64(RUN_WORDS)), left, I64(RUN_WORDS))
        for slot, (dot, scale) in zip(slots, dots(start, b.sub(length, I64(2))), strict=True):
            b.store(v.call("fmuladd", b.sitofp(dot, scale.type), scale, b.load(slot)), slot)
    return [b.load(slot) for slot in slots]


def _unbiased(v: Vectors, sums: Any, *biases: Any) -> Any:
    """Add the two 16-bit sums in each word, take off the biases, and extend the sign."""
    b, half = v.builder, v.splat(I32(16))
    dot = b.bitcast(sums, half.type)
    dot = b.add(dot, b.shl(dot, half))
    for bias in biases:
        dot = b.sub(dot, b.shl(b.bitcast(bias, half.type), half))
    return b.ashr(dot, half)


@intrinsic
def mark_near_bytes(
    typing: Any, left: Any, rows: Any, row_limits: Any, first: Any, step: Any, right: Any,
    leaf: Any, limits: Any, words: Any, marks: Any, squares: Any,
) -> Any:  # fmt: skip
    """Compare DOT_ROWS points with a leaf, and write half the squared distances to `squares`.

    Word k of point r is `left[rows[first + r] + k * step]`, and the leaf starts at `right[leaf]`.
    Bit c of `marks[r]` is set if the value is within `row_limits[first + r]` or `limits[c]`.
    """

    def generate(context: Any, b: Any, signature: Any, args: Any) -> None:
        v = Vectors(context, b, signature, args, LANES)
        left, rows, row_limits, first, step, right, leaf, limits, words, marks, squares = v.args
        mine = [v.at(left, v.scalar(rows, first, r)) for r in range(DOT_ROWS)]
        for r in range(DOT_ROWS):
            b.store(I64(0), v.at(marks, r))

        def own(r: int, word: Any) -> Any:
            return v.splat(v.scalar(mine[r], b.mul(word, step)))

        with cgutils.for_range_slice(b, I64(0), I64(LEAF), I64(COLUMNS)) as (edge, _):
            columns = range(0, COLUMNS, LANES)
            places = [(r, column) for r in range(DOT_ROWS) for column in columns]

            def other(column: int, word: Any) -> Any:
                return v.load(right, leaf, edge, b.mul(word, I64(LEAF)), column)

            def dots(start: Any, length: Any) -> Any:
                def advance(k: Any, totals: list[Any]) -> list[Any]:
                    word = b.add(start, b.add(k, I64(2)))
                    others = [other(column, word) for column in columns]
                    owns = (own(r, word) for r in range(DOT_ROWS))
                    return list(
                        map(b.add, totals, (pair_products(v, x, y) for x in owns for y in others))
                    )

                bias = b.add(start, I64(1))
                sums = v.sums(ir.VectorType(I16, 2 * LANES), len(places), length, advance)
                for (r, column), total in zip(places, sums, strict=True):
                    dot = _unbiased(v, total, own(r, bias), other(column, bias))
                    yield dot, b.fmul(own(r, start), other(column, start))

            products = _over_runs(v, words, len(places), dots)
            for (r, column), product in zip(places, products, strict=True):
                halves = b.fadd(own(r, I64(HALF_NORM)), other(column, I64(HALF_NORM)))
                square = b.fsub(halves, product)
                v.store(square, v.at(squares, edge, r * LEAF + column))
                one, two = v.splat(v.scalar(row_limits, first, r)), v.load(limits, edge, column)
                limit = b.select(b.fcmp_ordered(">", one, two), one, two)
                bits = b.shl(v.bits(b.fcmp_ordered("<=", square, limit)), b.add(edge, I64(column)))
                b.store(b.or_(v.scalar(marks, r), bits), v.at(marks, r))

    arguments = left, rows, row_limits, first, step, right, leaf, limits, words, marks, squares
    return types.void(*arguments), generate


@intrinsic
def byte_square(typing: Any, points: Any, one: Any, other: Any, words: Any) -> Any:
    """Half the squared distance between the rows that start at `points[one]` and at `other`."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        v, scalar = (Vectors(context, b, signature, args, width) for width in (ROW_LANES, 1))
        points, one, other, words = v.args
        rows, kind = (v.at(points, one), v.at(points, other)), ir.VectorType(I16, 2 * v.width)

        def dots(start: Any, length: Any) -> Any:
            def products(word: Any) -> Any:
                return pair_products(v, *(v.load(row, start, word, 2) for row in rows))

            def advance(k: Any, totals: list[Any]) -> list[Any]:
                return [b.add(totals[0], products(b.mul(k, I64(v.width))))]

            (total,) = v.sums(kind, 1, b.udiv(length, I64(v.width)), advance)
            # The last vector overlaps the words before it, so only its new lanes count.
            lanes = ir.Constant(kind, [v.width - k // 2 for k in range(kind.count)])
            rest = v.splat(b.mul(b.trunc(b.urem(length, I64(v.width)), I32), I32(0x10001)))
            new = b.icmp_signed("<=", lanes, b.bitcast(rest, kind))
            total = b.select(new, b.add(total, products(b.sub(length, I64(v.width)))), total)
            total = scalar.splat(b.zext(v.fold(b.add, total), I32))
            dot = _unbiased(scalar, total, *(scalar.load(row, start, 1) for row in rows))
            yield dot, b.fmul(*(scalar.load(row, start) for row in rows))

        (product,) = _over_runs(scalar, words, 1, dots)
        halves = b.fadd(*(scalar.load(row, HALF_NORM) for row in rows))
        return b.extract_element(b.fsub(halves, product), I32(0))

    return types.float32(points, one, other, words), generate
