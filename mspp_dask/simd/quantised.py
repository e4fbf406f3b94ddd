"""Coordinates rounded to 7 bits, whose products take a quarter of the time of float32's.

They come in *runs* of up to RUN. A run is stored as its scale, a bias, and its bytes, four to a
word. A byte is a rounded coordinate plus MIDDLE. The rounded run has a norm below 2**7.5, so the
product of two fits 16 bits, and sums may wrap around on the way. The biases take the MIDDLEs out.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from mspp_dask.simd.jit import intrinsic, kernel
from mspp_dask.simd.scalars import add_product
from mspp_dask.simd.vectors import (
    BYTE_PAIRS,
    COLUMNS,
    DOT_ROWS,
    F32,
    I8,
    I16,
    I32,
    I64,
    LANES,
    LEAF,
    Vectors,
)

RUN = 256
RUN_WORDS = RUN // 4 + 2
MIDDLE = 64
NORM = 172.9  # Rounding adds at most sqrt(RUN) / 2.


def quantised_words(count: int) -> int:
    """How many words hold `count` coordinates."""
    return -(-count // 4) + 2 * -(-count // RUN)


@kernel(fastmath={"nnan", "nsz"})
def quantise(values: np.ndarray, out: np.ndarray) -> tuple[float, float]:
    """Write float32 `values` to `out` as runs. Returns their squared norm, and squared error."""
    squares = errors = 0.0
    for start in range(0, len(values), RUN):
        run, words = values[start : start + RUN], out[start // RUN * RUN_WORDS :][:RUN_WORDS]
        norm, largest = 0.0, np.float32(0)
        for k in range(len(run)):
            norm = add_product(norm, np.float64(run[k]), np.float64(run[k]))
            largest = max(largest, abs(run[k]))
        scale = np.float32(max(np.sqrt(norm) / NORM, largest / (MIDDLE - 1), 1e-18))
        levels, inverse, total = words[2:].view(np.uint8), 1 / np.float64(scale), 0.0
        levels[-4:] = MIDDLE
        for k in range(len(run)):
            level = np.rint(run[k] * inverse)
            levels[k] = np.int32(level) + MIDDLE
            total = add_product(total, level, 1.0)
            squares = add_product(squares, level * scale, level * scale)
            errors = add_product(errors, level * scale - run[k], level * scale - run[k])
        words[0] = scale
        words.view(np.uint32)[1] = (MIDDLE * int(total) + MIDDLE**2 // 2 * len(levels)) % 2**16
    return squares, errors


def pair_products(v: Vectors, x: Any, y: Any) -> Any:
    """The products of the bytes of two vectors, with neighbours summed in 16 bits."""
    b, count = v.builder, 2 * v.width
    if not BYTE_PAIRS:
        x, y = (b.bitcast(side, ir.VectorType(I16, count)) for side in (x, y))
        low, high = (ir.Constant(x.type, [I16(k)] * count) for k in (255, 8))
        return b.add(b.mul(b.and_(x, low), b.and_(y, low)), b.mul(b.lshr(x, high), b.lshr(y, high)))
    # No sum is large enough to be clipped, but only this very form becomes that one instruction.
    x, y = (b.bitcast(v.call("arithmetic.fence", s), ir.VectorType(I8, 2 * count)) for s in (x, y))
    wide = ir.VectorType(I32, count)
    halves = [range(k, 2 * count, 2) for k in (0, 1)]
    total = b.add(
        *(b.mul(b.sext(v.lanes(x, k), wide), b.zext(v.lanes(y, k), wide)) for k in halves)
    )
    for name, limit in (("smax", -(2**15)), ("smin", 2**15 - 1)):
        total = v.call(name, total, ir.Constant(wide, [I32(limit)] * count))
    return b.trunc(total, ir.VectorType(I16, count))


@intrinsic
def add_quantised_dots(
    typing: Any, left: Any, rows: Any, first: Any, right: Any, leaf: Any, run: Any, words: Any,
    out: Any,
) -> Any:  # fmt: skip
    """Add to `out[first + r, c]` the product of two runs of so many `words`, which lie in leaves.

    One starts `run` after `left[rows[first + r]]`, the other as far after `right[leaf + c]`.
    """

    def generate(context: Any, b: Any, signature: Any, args: Any) -> None:
        v = Vectors(context, b, signature, args, LANES)
        left, rows, first, right, leaf, run, words, out = v.args
        mine = [v.at(left, v.scalar(rows, first, r), run) for r in range(DOT_ROWS)]
        theirs, whole = v.at(right, leaf, run), ir.VectorType(I32, LANES)
        half = v.splat(I32(16))
        for left_edge in range(0, LEAF, COLUMNS):
            columns = range(left_edge, left_edge + COLUMNS, LANES)

            def advance(word: Any, totals: list[Any], columns: range = columns) -> list[Any]:
                offset = b.mul(b.add(word, I64(2)), I64(LEAF))
                others = [v.load(theirs, offset, column) for column in columns]
                owns = (v.splat(v.scalar(row, offset)) for row in mine)
                products = (pair_products(v, own, other) for own in owns for other in others)
                return list(map(b.add, totals, products))

            kind, steps = ir.VectorType(I16, 2 * LANES), b.sub(words, I64(2))
            sums = iter(v.sums(kind, DOT_ROWS * len(columns), steps, advance))
            for r, row in enumerate(mine):
                for column in columns:
                    dot = b.bitcast(next(sums), whole)
                    dot = b.add(dot, b.lshr(dot, half))
                    for bias in v.splat(v.scalar(row, LEAF)), v.load(theirs, LEAF + column):
                        dot = b.sub(dot, b.bitcast(bias, whole))
                    dot = b.sitofp(b.ashr(b.shl(dot, half), half), ir.VectorType(F32, LANES))
                    scale = b.fmul(v.splat(v.scalar(row)), v.load(theirs, column))
                    target = v.at(out, b.mul(first, I64(LEAF)), r * LEAF + column)
                    v.store(v.call("fmuladd", dot, scale, v.load(target)), target)

    return types.void(left, rows, first, right, leaf, run, words, out), generate
