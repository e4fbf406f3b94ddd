"""Vector loops that multiply float32 points, for projections and for lower bounds."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from mspp_dask.simd.jit import intrinsic
from mspp_dask.simd.vectors import (
    COLUMNS,
    DOT_ROWS,
    F32,
    HALF_LEAF,
    I8,
    I32,
    I64,
    LEAF,
    ROUGH_LANES,
    Vectors,
)


def _dots(v: Vectors, rows: Sequence[Any], step: Any, columns: Any, depth: Any) -> list[Any]:
    """Each row, whose values lie `step` apart, times some columns of a leaf."""

    def advance(k: Any, totals: list[Any]) -> list[Any]:
        values = v.load(columns, v.builder.mul(k, I64(LEAF)))
        offset = v.builder.mul(k, step)
        return [
            v.call("fmuladd", v.splat(v.scalar(row, offset)), values, total)
            for row, total in zip(rows, totals, strict=True)
        ]

    return v.sums(F32, len(rows), depth, advance)


def _dot_adder(columns: int) -> Any:
    @intrinsic
    def add_dots(
        typing: Any, left: Any, rows: Any, first: Any, start: Any, step: Any, right: Any, leaf: Any,
        depth: Any, out: Any, place: Any, out_step: Any,
    ) -> Any:  # fmt: skip
        """Add the products of DOT_ROWS rows and a leaf to `out`.

        Value k of row r is `left[rows[first + r] + start + k * step]`, that of column c is
        `right[leaf + k * LEAF + c]`, and their sum goes to `out[place + r * out_step + c]`.
        """

        def generate(context: Any, b: Any, signature: Any, args: Any) -> None:
            v = Vectors(context, b, signature, args, min(columns, COLUMNS))
            left, rows, first, start, step, right, leaf, depth, out, place, out_step = v.args
            starts = [v.at(left, v.scalar(rows, first, r), start) for r in range(DOT_ROWS)]
            for column in range(0, columns, v.width):
                for r, dot in enumerate(_dots(v, starts, step, v.at(right, leaf, column), depth)):
                    target = v.at(out, place, b.mul(out_step, I64(r)), column)
                    v.store(b.fadd(v.load(target), dot), target)

        arguments = left, rows, first, start, step, right, leaf, depth, out, place, out_step
        return types.void(*arguments), generate

    return add_dots


add_dots, add_half_dots = _dot_adder(LEAF), _dot_adder(HALF_LEAF)


def _rough_sum(v: Vectors, terms: Callable[[Any, Any], tuple[Any, Any]]) -> Any:
    """Sum in float32 the products of the `terms` of two rows of at least `v.width` values."""
    b, floats, (x, y, length) = v.builder, ir.VectorType(F32, v.width), v.args[:3]

    def read(row: Any, start: Any) -> Any:
        values = b.load(v.wide(v.at(row, start)), align=1)
        if row.type.pointee == I8:
            return b.sitofp(b.zext(values, ir.VectorType(I32, v.width)), floats)
        return values if values.type == floats else b.fptrunc(values, floats)

    def advance(step: Any, totals: list[Any]) -> list[Any]:
        start = b.mul(step, I64(v.width))
        return [v.call("fmuladd", *terms(read(x, start), read(y, start)), totals[0])]

    (total,) = v.sums(F32, 1, b.udiv(length, I64(v.width)), advance)
    # The last vector overlaps the one before, so only its new lanes count.
    start = b.sub(length, I64(v.width))
    lanes = ir.Constant(ir.VectorType(I32, v.width), list(range(v.width, 0, -1)))
    new = b.icmp_signed("<=", lanes, v.splat(b.trunc(b.urem(length, I64(v.width)), I32)))
    total = b.select(new, v.call("fmuladd", *terms(read(x, start), read(y, start)), total), total)
    return v.fold(b.fadd, total)


@intrinsic
def rough_squares(typing: Any, x: Any, y: Any, length: Any) -> Any:
    """The squared distance, in float32, of rows of `length` values, at least ROUGH_LANES."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        v = Vectors(context, b, signature, args, ROUGH_LANES)
        return _rough_sum(v, lambda x, y: (b.fsub(x, y),) * 2)

    return types.float32(x, y, length), generate


@intrinsic
def rough_product(typing: Any, x: Any, y: Any, length: Any, maps: Any) -> Any:
    """Likewise the product of `x * maps[0] + maps[1]` and `y * maps[2] + maps[3]`."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        v = Vectors(context, b, signature, args, ROUGH_LANES)
        maps = [v.splat(b.fptrunc(b.extract_value(v.args[3], k), F32)) for k in range(4)]

        def terms(x: Any, y: Any) -> tuple[Any, Any]:
            return v.call("fmuladd", x, *maps[:2]), v.call("fmuladd", y, *maps[2:])

        return _rough_sum(v, terms)

    return types.float32(x, y, length, maps), generate


@intrinsic
def mark_near_points(
    typing: Any, left: Any, rows: Any, row_reach: Any, first: Any, right: Any, leaf: Any,
    reach: Any, depth: Any, rest: Any, tails: Any, tail: Any, absolute: Any, marks: Any,
    squares: Any,
) -> Any:  # fmt: skip
    """Set bit c of `marks[r]` if half the squared distance of two points is within a limit.

    Points lie in leaves, one from `left[rows[first + r]]`, the other from `right[leaf + c]`.
    `tails[tail + r * LEAF + c]` is the product of their coordinates beyond the first `depth`.
    `rest` further on come the residual norm and half the squared norm. `row_reach[first + r]`
    and `reach[:, c]` hold a radius and an error. The limit is the square of the larger radius plus
    both errors. If `absolute`, the negated point counts too.
    The half squares go to `squares[r, c]`.
    """

    def generate(context: Any, b: Any, signature: Any, args: Any) -> None:
        v = Vectors(context, b, signature, args, COLUMNS)
        left, rows, row_reach, first, right, leaf, reach, depth, rest = v.args[:9]
        tails, (absolute, marks, squares) = v.at(*v.args[9:11]), v.args[11:]
        starts = [v.at(left, v.scalar(rows, first, r)) for r in range(DOT_ROWS)]
        keep = v.splat(b.lshr(I32(-1), b.trunc(absolute, I32)))  # All bits, or all but the sign.
        for column in range(0, LEAF, COLUMNS):
            points = v.at(right, leaf, column)
            for r, dot in enumerate(_dots(v, starts, I64(LEAF), points, depth)):
                dot = b.fadd(dot, v.load(tails, r * LEAF + column))
                dot = b.bitcast(b.and_(b.bitcast(dot, keep.type), keep), dot.type)
                rests = v.splat(v.scalar(starts[r], rest)), v.load(points, rest)
                halves = b.fadd(
                    v.splat(v.scalar(starts[r], rest, LEAF)), v.load(points, rest, LEAF)
                )
                mine, error = (
                    v.splat(v.scalar(row_reach, first, first, 2 * r + k)) for k in (0, 1)
                )
                theirs = v.load(reach, column)
                limit = b.select(b.fcmp_ordered(">", mine, theirs), mine, theirs)
                limit = b.fadd(limit, b.fadd(error, v.load(reach, LEAF + column)))
                square = b.fsub(halves, v.call("fmuladd", *rests, dot))
                v.store(square, v.at(squares, r * LEAF + column))
                v.mark(b.fcmp_ordered("<=", square, b.fmul(limit, limit)), v.at(marks, r), column)

    places = left, rows, row_reach, first, right, leaf, reach, depth, rest
    return types.void(*places, tails, tail, absolute, marks, squares), generate
