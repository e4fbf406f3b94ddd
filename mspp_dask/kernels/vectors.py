"""The innermost loops, written as portable LLVM vector operations.

Each keeps a block of pairs in registers. Vectors are as wide as suits the processor, and LLVM
splits them over its own. Arrays are flat, and positions in them are counted in elements.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

LEAF = 64  # Points side by side in memory, one attribute or word after another.
HALF_LEAF = LEAF // 2
DOT_ROWS = 6
CODE_ROWS = 4
ROUGH_LANES = 32
WORD_GROUP = 8  # Codes come in whole groups of this many 32-bit words.

_FEATURES = set(cpu_target.target_context.codegen().magic_tuple()[2].split(","))
_STRIP = 64 if "+avx512f" in _FEATURES else 16  # Columns that the registers hold at once.
_WORD_POPCOUNT = "+avx512vpopcntdq" in _FEATURES
# How many times longer than with all of AVX-512 the kernels take, roughly.
FLOAT_SLOWNESS = 1 if _STRIP == 64 else 2
CODE_SLOWNESS = 1 if _WORD_POPCOUNT else 2.5 * FLOAT_SLOWNESS

I8, I32, I64, F32 = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.FloatType()


class _Vectors:
    """Shorthand for building operations on vectors of one width."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any, width: int) -> None:
        self.builder, self.width = builder, width
        self.args = [
            self._unwrap(context, kind, value)
            for kind, value in zip(signature.args, args, strict=True)
        ]

    def _unwrap(self, context: Any, kind: Any, value: Any) -> Any:
        """An array becomes its data pointer, and an integer 64 bits wide."""
        if isinstance(kind, types.Array):
            return context.make_array(kind)(context, self.builder, value).data
        if isinstance(kind, types.Integer | types.Boolean):
            return context.cast(self.builder, value, kind, types.int64)
        return value

    def at(self, pointer: Any, *steps: Any) -> Any:
        for step in steps:
            pointer = self.builder.gep(pointer, [I64(step) if isinstance(step, int) else step])
        return pointer

    def scalar(self, pointer: Any, *steps: Any) -> Any:
        return self.builder.load(self.at(pointer, *steps))

    def wide(self, pointer: Any) -> Any:
        kind = ir.VectorType(pointer.type.pointee, self.width)
        return self.builder.bitcast(pointer, kind.as_pointer())

    def load(self, pointer: Any, *steps: Any) -> Any:
        return self.builder.load(self.wide(self.at(pointer, *steps)), align=4)

    def store(self, value: Any, pointer: Any) -> None:
        self.builder.store(value, self.wide(pointer), align=4)

    def splat(self, value: Any) -> Any:
        empty = ir.Constant(ir.VectorType(value.type, self.width), ir.Undefined)
        lanes = ir.Constant(ir.VectorType(I32, self.width), None)
        return self.builder.shuffle_vector(
            self.builder.insert_element(empty, value, I32(0)), empty, lanes
        )

    def call(self, name: str, *values: Any) -> Any:
        kind = values[0].type
        element = "f32" if kind.element == F32 else str(kind.element)
        function = cgutils.get_or_insert_function(
            self.builder.module,
            ir.FunctionType(kind, [kind] * len(values)),
            f"llvm.{name}.v{kind.count}{element}",
        )
        return self.builder.call(function, values)

    def sums(self, kind: Any, rows: int, steps: Any, advance: Callable[..., Any]) -> list[Any]:
        """Loop `steps` times, replacing a vector per row by `advance(step, vectors)`."""
        zero = ir.Constant(ir.VectorType(kind, self.width), None)
        slots = [cgutils.alloca_once_value(self.builder, zero) for _ in range(rows)]
        with cgutils.for_range(self.builder, steps) as loop:
            totals = advance(loop.index, [self.builder.load(slot) for slot in slots])
            for slot, total in zip(slots, totals, strict=True):
                self.builder.store(total, slot)
        return [self.builder.load(slot) for slot in slots]

    def dots(self, rows: Sequence[Any], step: Any, columns: Any, depth: Any) -> list[Any]:
        """Each row, whose values lie `step` apart, times a strip of a leaf."""

        def advance(k: Any, totals: list[Any]) -> list[Any]:
            strip = self.load(columns, self.builder.mul(k, I64(LEAF)))
            offset = self.builder.mul(k, step)
            return [
                self.call("fmuladd", self.splat(self.scalar(row, offset)), strip, total)
                for row, total in zip(rows, totals, strict=True)
            ]

        return self.sums(F32, len(rows), depth, advance)

    def differences(self, rows: Any, columns: Any, step: Any, words: Any) -> list[Any]:
        """Hamming distances of CODE_ROWS neighbouring codes to a strip of others."""
        b = self.builder
        as_bytes = ir.VectorType(I8, 4 * self.width)

        def count(bits: Any) -> Any:
            # Without a popcount of words, that of bytes is a table look-up or one instruction.
            if _WORD_POPCOUNT:
                return self.call("ctpop", bits)
            return b.bitcast(self.call("ctpop", b.bitcast(bits, as_bytes)), bits.type)

        def add_halves(value: Any, half: int, keep: int) -> Any:
            low = self.splat(I32(keep))
            return b.add(b.and_(value, low), b.and_(b.lshr(value, self.splat(I32(half))), low))

        def advance(group: Any, totals: list[Any]) -> list[Any]:
            parts = totals if _WORD_POPCOUNT else [self.splat(I32(0))] * CODE_ROWS
            for word in range(WORD_GROUP):
                offset = b.mul(b.add(b.mul(group, I64(WORD_GROUP)), I64(word)), step)
                strip = self.load(columns, offset)
                parts = [
                    b.add(part, count(b.xor(strip, self.splat(self.scalar(rows, offset, row)))))
                    for row, part in enumerate(parts)
                ]
            if _WORD_POPCOUNT:
                return parts
            return [
                b.add(total, add_halves(add_halves(part, 8, 0x00FF00FF), 16, 0xFFFF))
                for total, part in zip(totals, parts, strict=True)
            ]

        return self.sums(I32, CODE_ROWS, b.udiv(words, I64(WORD_GROUP)), advance)

    def mark(self, passed: Any, marks: Any, column: int) -> None:
        """Set the bits of a 64-bit word, from `column` on, where `passed` holds."""
        b = self.builder
        bits = b.shl(b.zext(b.bitcast(passed, ir.IntType(self.width)), I64), I64(column))
        b.store(b.or_(b.load(marks), bits) if column else bits, marks)


def _dot_adder(columns: int) -> Any:
    @intrinsic
    def add_dots(
        typing: Any, left: Any, row: Any, row_step: Any, step: Any, right: Any, leaf: Any, depth: Any,
        out: Any, place: Any, out_step: Any,
    ) -> Any:  # fmt: skip
        """Add the products of DOT_ROWS rows and a leaf to `out`.

        Value k of row r is `left[row + r * row_step + k * step]`, that of column c is
        `right[leaf + k * LEAF + c]`, and their sum goes to `out[place + r * out_step + c]`.
        """

        def generate(context: Any, b: Any, signature: Any, args: Any) -> None:
            v = _Vectors(context, b, signature, args, min(columns, _STRIP))
            left, row, row_step, step, right, leaf, depth, out, place, out_step = v.args
            rows = [v.at(left, row, b.mul(row_step, I64(r))) for r in range(DOT_ROWS)]
            for column in range(0, columns, v.width):
                for r, dot in enumerate(v.dots(rows, step, v.at(right, leaf, column), depth)):
                    target = v.at(out, place, b.mul(out_step, I64(r)), column)
                    v.store(b.fadd(v.load(target), dot), target)

        arguments = left, row, row_step, step, right, leaf, depth, out, place, out_step
        return types.void(*arguments), generate

    return add_dots


def _rough_sum(
    v: _Vectors, x: Any, y: Any, length: Any, terms: Callable[[Any, Any], tuple[Any, Any]]
) -> Any:
    """Sum in float32 the products of the `terms` of two rows of at least `v.width` values."""
    b, floats = v.builder, ir.VectorType(F32, v.width)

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
    while (half := total.type.count // 2) > 0:
        halves = [
            ir.Constant(ir.VectorType(I32, half), list(range(k, k + half))) for k in (0, half)
        ]
        total = b.fadd(*(b.shuffle_vector(total, total, lanes) for lanes in halves))
    return b.extract_element(total, I32(0))


@intrinsic
def rough_squares(typing: Any, x: Any, y: Any, length: Any) -> Any:
    """The squared distance, in float32, of rows of `length` values, at least ROUGH_LANES."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        v = _Vectors(context, b, signature, args, ROUGH_LANES)
        return _rough_sum(v, *v.args, lambda x, y: (b.fsub(x, y),) * 2)

    return types.float32(x, y, length), generate


@intrinsic
def rough_product(typing: Any, x: Any, y: Any, length: Any, maps: Any) -> Any:
    """Likewise the product of `x * maps[0] + maps[1]` and `y * maps[2] + maps[3]`."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        v = _Vectors(context, b, signature, args, ROUGH_LANES)
        maps = [v.splat(b.fptrunc(b.extract_value(v.args[3], k), F32)) for k in range(4)]

        def terms(x: Any, y: Any) -> tuple[Any, Any]:
            return v.call("fmuladd", x, *maps[:2]), v.call("fmuladd", y, *maps[2:])

        return _rough_sum(v, *v.args[:3], terms)

    return types.float32(x, y, length, maps), generate


@intrinsic
def mark_near_sketches(
    typing: Any, left: Any, rows: Any, row_limits: Any, first: Any, right: Any, leaf: Any,
    limits: Any, depth: Any, mirrored: Any, marks: Any,
) -> Any:  # fmt: skip
    """Set bit c of `marks[r]` if half the squared distance of two sketches is within a limit.

    Sketches lie in leaves: `depth` coordinates, the norm of the rest, half the squared norm.
    One starts at `left[rows[first + r]]`, the other at `right[leaf + c]`, and the larger of
    `row_limits[first + r]` and `limits[c]` counts. If `mirrored`, so does the negated sketch.
    """

    def generate(context: Any, b: Any, signature: Any, args: Any) -> None:
        v = _Vectors(context, b, signature, args, _STRIP)
        left, rows, row_limits, first, right, leaf, limits, depth, mirrored, marks = v.args
        starts = [v.at(left, v.scalar(rows, first, r)) for r in range(DOT_ROWS)]
        rest = b.mul(depth, I64(LEAF))
        keep = v.splat(b.lshr(I32(-1), b.trunc(mirrored, I32)))  # All bits, or all but the sign.
        for column in range(0, LEAF, _STRIP):
            strip = v.at(right, leaf, column)
            for r, dot in enumerate(v.dots(starts, I64(LEAF), strip, depth)):
                dot = b.bitcast(b.and_(b.bitcast(dot, keep.type), keep), dot.type)
                dot = v.call(
                    "fmuladd", v.splat(v.scalar(starts[r], rest)), v.load(strip, rest), dot
                )
                halves = b.fadd(v.splat(v.scalar(starts[r], rest, LEAF)), v.load(strip, rest, LEAF))
                mine, theirs = v.splat(v.scalar(row_limits, first, r)), v.load(limits, column)
                limit = b.select(b.fcmp_ordered(">", mine, theirs), mine, theirs)
                v.mark(b.fcmp_ordered("<=", b.fsub(halves, dot), limit), v.at(marks, r), column)

    arguments = left, rows, row_limits, first, right, leaf, limits, depth, mirrored, marks
    return types.void(*arguments), generate


@intrinsic
def positive_bits(typing: Any, values: Any, start: Any) -> Any:
    """A word that tells which of 32 float32 values are positive."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        v = _Vectors(context, b, signature, args, 32)
        return b.bitcast(b.fcmp_ordered(">", v.load(*v.args), v.splat(F32(0))), I32)

    return types.uint32(values, start), generate


def _code_marker(columns: int) -> Any:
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
            v = _Vectors(context, b, signature, args, min(columns, _STRIP))
            left, row, right, column, step, words, *bounds, mirrored, marks = v.args
            row_cuts, cuts = v.at(*bounds[:2]), v.at(*bounds[2:])
            bits = v.splat(b.trunc(b.mul(words, I64(32)), I32))
            found = cgutils.alloca_once_value(b, ir.IntType(1)(0))
            for start in range(0, columns, v.width):
                plain = v.differences(v.at(left, row), v.at(right, column, start), step, words)
                slots = [cgutils.alloca_once_value(b, h) for h in plain]
                with b.if_then(b.trunc(mirrored, ir.IntType(1))):
                    for slot, h in zip(slots, plain, strict=True):
                        b.store(v.call("smin", h, b.sub(bits, h)), slot)
                distances = [b.load(slot) for slot in slots]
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


add_dots, add_half_dots = _dot_adder(LEAF), _dot_adder(HALF_LEAF)
mark_codes_in_leaf = _code_marker(LEAF)
mark_codes_in_half_leaf = _code_marker(HALF_LEAF)
