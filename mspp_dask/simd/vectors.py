"""Builds the innermost loops from portable LLVM vector operations.

Each loop keeps a block of pairs in registers. Vectors are as wide as suits the processor, and LLVM
splits them over its own. Arrays are flat, and positions in them are counted in elements.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mspp_dask.simd.jit import CPU_FEATURES

LEAF = 64  # The points in a leaf, which stores them side by side, one attribute after another.
HALF_LEAF = LEAF // 2
DOT_ROWS = 6  # The rows that are multiplied with a leaf at once.
CODE_ROWS = 4  # The codes that are compared with a leaf at once.
SLAB = 128  # Values summed in one go: a leaf of them fits the cache, and rounding stays small.
ROUGH_LANES = 32  # The vector width of the float32 sums that reject a pair before it is scored.
ROUNDING = 2.0**-24  # The relative rounding error of float32.
WORD_GROUP = 8  # Codes come in whole groups of this many 32-bit words.

COLUMNS = 64 if "+avx512f" in CPU_FEATURES else 16  # Columns that the registers hold at once.
WORD_POPCOUNT = "+avx512vpopcntdq" in CPU_FEATURES
LANES = 16 if COLUMNS == 64 else 8 if "+avx2" in CPU_FEATURES else 4  # 32-bit words in a register.
BYTE_PAIRS = "+ssse3" in CPU_FEATURES  # One instruction multiplies bytes and adds neighbours.
# How many times longer than with all of AVX-512 the kernels take, roughly.
FLOAT_SLOWNESS = 1 if COLUMNS == 64 else 2
CODE_SLOWNESS = 1 if WORD_POPCOUNT else 2.5 * FLOAT_SLOWNESS

I1, I8, I16, I32, I64 = map(ir.IntType, (1, 8, 16, 32, 64))
F32 = ir.FloatType()


class Vectors:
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
        self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=4)

    def splat(self, value: Any) -> Any:
        empty = ir.Constant(ir.VectorType(value.type, self.width), ir.Undefined)
        lanes = ir.Constant(ir.VectorType(I32, self.width), None)
        return self.builder.shuffle_vector(
            self.builder.insert_element(empty, value, I32(0)), empty, lanes
        )

    def lanes(self, value: Any, which: range, more: Any = None) -> Any:
        """Some lanes of `value`, counted on through `more`."""
        chosen = ir.Constant(ir.VectorType(I32, len(which)), list(which))
        return self.builder.shuffle_vector(value, value if more is None else more, chosen)

    def fold(self, combine: Callable[[Any, Any], Any], value: Any) -> Any:
        """All lanes combined into one scalar."""
        while (half := value.type.count // 2) > 0:
            value = combine(*(self.lanes(value, range(k, k + half)) for k in (0, half)))
        return self.builder.extract_element(value, I32(0))

    def transposed(self, rows: list[Any]) -> list[Any]:
        """One vector for each lane of `rows`. Both counts are powers of two."""
        count, width = len(rows), rows[0].type.count
        while len(rows) > width:
            joined = range(2 * rows[0].type.count)
            rows = [self.lanes(x, joined, y) for x, y in zip(rows[::2], rows[1::2], strict=True)]
        if count < width:
            starts = range(0, width, count)
            rows = [self.lanes(x, range(k, k + count)) for x in rows for k in starts]
        for _ in range(width.bit_length() - 1):
            rows = [
                self.lanes(x, range(odd, 2 * count, 2), y)
                for odd in (0, 1)
                for x, y in zip(rows[::2], rows[1::2], strict=True)
            ]
        return rows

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
        kind = kind if isinstance(kind, ir.VectorType) else ir.VectorType(kind, self.width)
        zero = ir.Constant(kind, None)
        slots = [cgutils.alloca_once_value(self.builder, zero) for _ in range(rows)]
        with cgutils.for_range(self.builder, steps) as loop:
            totals = advance(loop.index, [self.builder.load(slot) for slot in slots])
            for slot, total in zip(slots, totals, strict=True):
                self.builder.store(total, slot)
        return [self.builder.load(slot) for slot in slots]

    def bits(self, passed: Any) -> Any:
        """A 64-bit word with a bit for each lane where `passed` holds."""
        return self.builder.zext(self.builder.bitcast(passed, ir.IntType(self.width)), I64)

    def if_any(self, passed: Any) -> Any:
        """A context whose operations run, and seldom, if `passed` holds in some lane."""
        some = self.builder.icmp_unsigned("!=", self.bits(passed), I64(0))
        return self.builder.if_then(some, likely=False)

    def mark(self, passed: Any, marks: Any, column: int) -> None:
        """Set the bits of a 64-bit word, from `column` on, where `passed` holds."""
        b = self.builder
        bits = b.shl(self.bits(passed), I64(column))
        b.store(b.or_(b.load(marks), bits) if column else bits, marks)
