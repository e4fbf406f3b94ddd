"""The bounds of panels of dense rows, from their products in float32."""

from typing import Any

import numpy as np
from numba import types

from mspp_dask.methods.direct.kernels import PANEL
from mspp_dask.simd.jit import intrinsic, kernel
from mspp_dask.simd.scalars import add_product, prefetch
from mspp_dask.simd.vectors import DOT_ROWS, F32, I32, I64, ROUNDING, Vectors
from mspp_dask.spaces.row_kernels import EUCLIDEAN, row_normalisation

UNDERFLOW, LARGEST = 1e-36, 1e36  # For squared norms in float32.
AHEAD = 8  # Rows are fetched so far ahead, since those of a group may lie anywhere.


@intrinsic
def _bound_lines(
    typing: Any, rows: Any, squares: Any, first: Any, width: Any, panel: Any, absolute: Any,
    out: Any, at: Any,
) -> Any:  # fmt: skip
    """Write the squared distances of DOT_ROWS rows to a panel, whose last line is its squares."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> None:
        v = Vectors(context, b, signature, args, PANEL)
        rows, squares, first, width, panel, absolute, out, at = v.args
        starts = [v.at(rows, b.mul(b.add(first, I64(r)), width)) for r in range(DOT_ROWS)]

        def advance(k: Any, totals: list[Any]) -> list[Any]:
            values = v.load(panel, b.mul(k, I64(PANEL)))
            pairs = zip(starts, totals, strict=True)
            return [v.call("fmuladd", v.splat(v.scalar(x, k)), values, dot) for x, dot in pairs]

        keep = v.splat(b.lshr(I32(-1), b.trunc(absolute, I32)))  # All bits, or all but the sign.
        for r, dot in enumerate(v.sums(F32, DOT_ROWS, width, advance)):
            dot = b.bitcast(b.and_(b.bitcast(dot, keep.type), keep), dot.type)
            both = b.fadd(
                v.load(panel, b.mul(width, I64(PANEL))), v.splat(v.scalar(squares, first, r))
            )
            v.store(b.fsub(both, b.fadd(dot, dot)), v.at(out, at, r * PANEL))

    return types.void(rows, squares, first, width, panel, absolute, out, at), generate


@kernel
def place_rows(
    values: np.ndarray, rows: np.ndarray, kind: int, centre: np.ndarray, out: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Write some rows to `out` in float32: normalised, or for distances less `centre`.

    Returns their squared norms, less their share of the rounding of a squared distance, and their
    widths, which are twice that share.
    """
    squares, widths = np.zeros((2, len(out) + PANEL), np.float32)
    flat, width = values.reshape(-1), values.shape[1]
    rounding = 2 * (width + 8) * ROUNDING
    for p in range(len(rows)):
        ahead = rows[min(p + AHEAD, len(rows) - 1)] * width
        for k in range(0, min(width, 1024 // values.itemsize), 64 // values.itemsize):
            prefetch(flat, ahead + k)
        x, y, total = values[rows[p]], out[p], np.float32(0)
        if kind == EUCLIDEAN:
            for k in range(width):
                y[k] = value = np.float32(x[k] - centre[k])
                total = add_product(total, value, value)
        else:
            shift, mean, scale = row_normalisation(x, kind)
            for k in range(width):
                y[k] = ((x[k] - shift) - mean) * scale
            total = np.float32(1)
        error = rounding * total + UNDERFLOW
        squares[p], widths[p] = total - error if total < LARGEST else np.nan, 2 * error
    return squares, widths


@kernel
def bound_panels(
    rows: np.ndarray,
    row_squares: np.ndarray,
    columns: np.ndarray,
    column_squares: np.ndarray,
    ranges: np.ndarray,
    absolute: bool,
    lower: np.ndarray,
) -> None:
    """Fill `lower`. It and `rows` have room for DOT_ROWS more, and `columns` for a whole panel."""
    width, at = rows.shape[1], 0
    panel = np.empty((width + 2) * PANEL, np.float32)
    panel = panel[-np.int64(panel.ctypes.data) // 4 % PANEL :]  # Starts on a cache line.
    for p in range(len(ranges)):
        for c in range(PANEL):
            column = columns[p * PANEL + c]
            for k in range(width):
                panel[np.uint64(k * PANEL + c)] = column[k]
            panel[width * PANEL + c] = column_squares[p * PANEL + c]
        for row in range(ranges[p, 0], ranges[p, 1], DOT_ROWS):
            line = at + (row - ranges[p, 0]) * PANEL
            _bound_lines(rows, row_squares, row, width, panel, absolute, lower, line)
        at += (ranges[p, 1] - ranges[p, 0]) * PANEL
