"""Chooses the pairs to be scored, from the bounds of some panels.

Panel p meets the rows `ranges[p, 0]` to `ranges[p, 1]`. `lower` has a line of PANEL values for each
of those, panel after panel. They bound the squared radius from below, and NaN bounds nothing.
Adding the widths of the row and of the column gives an upper bound.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from mspp_dask.search.pair_sets.kernels import PairTest, is_wanted
from mspp_dask.simd.jit import intrinsic, kernel
from mspp_dask.simd.scalars import lowest_bit
from mspp_dask.simd.vectors import I32, I64, Vectors

PANEL = 16


@intrinsic
def _within(typing: Any, lower: Any, at: Any, limits: Any, place: Any) -> Any:
    """Return a bit for each value of a line of `lower` that is not above that of `limits`."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        v = Vectors(context, b, signature, args, PANEL)
        return v.bits(b.fcmp_unordered("<=", v.load(*v.args[:2]), v.load(*v.args[2:])))

    return types.int64(lower, at, limits, place), generate


@intrinsic
def _keep_least(
    typing: Any, lower: Any, at: Any, width: Any, widths: Any, column: Any, marks: Any, least: Any,
    place: Any, lines: Any,
) -> Any:  # fmt: skip
    """Insert the marked upper bounds of a line into `lines` of `least`, which ascend."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> None:
        v = Vectors(context, b, signature, args, PANEL)
        lower, at, width, widths, column, marks, least, place, lines = v.args
        upper = b.fadd(b.fadd(v.load(lower, at), v.load(widths, column)), v.splat(width))
        bits = ir.Constant(ir.VectorType(I32, PANEL), [1 << c for c in range(PANEL)])
        marked = b.icmp_signed("==", b.and_(v.splat(b.trunc(marks, I32)), bits), bits)
        marked = b.and_(marked, b.fcmp_ordered("==", upper, upper))
        start = b.select(marked, upper, ir.Constant(upper.type, [np.inf] * PANEL))

        def advance(line: Any, carried: list[Any]) -> list[Any]:
            target = v.at(least, place, b.mul(line, I64(PANEL)))
            held, new = (
                v.load(target),
                b.select(b.icmp_signed("==", line, I64(0)), start, carried[0]),
            )
            v.store(b.select(b.fcmp_ordered("<", new, held), new, held), target)
            return [b.select(b.fcmp_ordered(">", new, held), new, held)]

        v.sums(upper.type, 1, lines, advance)

    return types.void(lower, at, width, widths, column, marks, least, place, lines), generate


@kernel(allocates=False)
def choose_pairs(
    lower: np.ndarray,
    ranges: np.ndarray,
    row_widths: np.ndarray,
    column_widths: np.ndarray,
    row_ids: np.ndarray,
    column_ids: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    own: int,
    test: PairTest,
    tests: bool,
    least: np.ndarray,
    tightens: bool,
    marks: np.ndarray,
    out: np.ndarray,
) -> int:
    """Write the column, the row and the place in `lower` of each pair to score, and count them.

    The partners of column c are the rows from its start to its stop, but for row `own + c`, which
    is the same point. If it `tests`, they must pass `test` too. `least[p, -1]` has the limits of
    panel p. If it `tightens`, `least[p]` keeps the least upper bounds of each column, so that no
    more than the nearest few can pass. `marks` is scratch, with a word for each row.
    """
    count, at, lines = 0, 0, least.shape[1]
    for panel in range(len(ranges)):
        first, stop, column = ranges[panel, 0], ranges[panel, 1], panel * PANEL
        limits, width = ((panel + 1) * lines - 1) * PANEL, min(PANEL, len(column_ids) - column)
        for row in range(first, stop):
            marks[row] = 0
        for c in range(width):  # A column's bit is switched on at its start, and off at its stop.
            if starts[column + c] < stops[column + c]:
                marks[starts[column + c]] ^= 1 << c
                if stops[column + c] < stop:
                    marks[stops[column + c]] ^= 1 << c
        running, ids = 0, column_ids[column : column + width]
        for row in range(first, stop):
            running ^= marks[row]
            line, one = at + (row - first) * PANEL, row_ids[row]
            passed = running & _within(lower, line, least, limits)
            if 0 <= row - own - column < PANEL:
                passed &= ~(1 << row - own - column)
            doubtful = passed if tests else 0
            while doubtful:
                c = lowest_bit(doubtful)
                doubtful &= doubtful - 1
                if not is_wanted(min(one, ids[c]), max(one, ids[c]), test):
                    passed ^= 1 << c
            if passed and tightens:
                place = panel * lines * PANEL
                _keep_least(
                    lower, line, row_widths[row], column_widths, column, passed, least, place, lines
                )
            marks[row] = passed
        for row in range(first, stop):
            passed = marks[row] & _within(lower, at, least, limits)
            while passed:
                c = lowest_bit(passed)
                out[0, count], out[1, count], out[2, count] = column + c, row, at + c
                passed &= passed - 1
                count += 1
            at += PANEL
    return count
