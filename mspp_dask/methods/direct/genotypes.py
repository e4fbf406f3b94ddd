"""The bounds of panels of genotypes. Two counts of bits rule out most pairs."""

from typing import Any

import numpy as np
from numba import types

from mspp_dask.methods.direct.kernels import PANEL
from mspp_dask.simd.jit import intrinsic, kernel
from mspp_dask.simd.vectors import I64, Vectors
from mspp_dask.spaces.genotypes.kernels import COUNTS, MISSING, ONES, TWOS, correlation

WIDTH = 1e-6  # It covers the rounding of a squared radius, which is at most 4, to float32.


def _add_bits(b: Any, x: Any, y: Any, z: Any) -> tuple[Any, Any]:
    """Return the high and the low bit of the sum of three bits, at each place."""
    odd = b.xor(y, z)
    return b.or_(b.and_(y, z), b.and_(odd, x)), b.xor(odd, x)


@intrinsic
def _products(typing: Any, row: Any, size: Any, panel: Any, out: Any) -> Any:
    """Write the sum of (x - 1)(y - 1) for a variant x and each y of a panel."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> None:
        v = Vectors(context, b, signature, args, PANEL)
        row, size, panel, out = v.args

        def words(k: Any) -> tuple[Any, Any]:
            line = v.at(panel, b.mul(k, I64(2 * PANEL)))
            both = b.and_(v.splat(v.scalar(row, k)), v.load(line))
            return both, b.and_(both, b.xor(v.splat(v.scalar(row, size, k)), v.load(line, PANEL)))

        def advance(step: Any, totals: list[Any]) -> list[Any]:
            # A carry-save adder turns two words into one of twice the weight, and a remainder.
            ones, twos, total = totals
            (first, opposed), (second, more) = (
                words(b.add(b.add(step, step), I64(k))) for k in (0, 1)
            )
            carry, ones = _add_bits(b, ones, first, second)
            fours, twos = _add_bits(b, twos, opposed, more)
            fours = v.call("ctpop", fours)
            return [ones, twos, b.add(total, b.sub(v.call("ctpop", carry), b.add(fours, fours)))]

        ones, twos, total = v.sums(I64, 3, b.lshr(size, I64(1)), advance)
        total = b.sub(total, v.call("ctpop", twos))
        v.store(b.add(b.add(total, total), v.call("ctpop", ones)), out)

    return types.void(row, size, panel, out), generate


@kernel(inline="always")
def _least_sums(ones: float, twos: float, lost: float) -> tuple[float, float]:
    """Return the least sum of calls, and of their squares, once `lost` samples are dropped."""
    fewer_twos = min(twos, lost)
    ones, twos = ones - min(ones, lost - fewer_twos), twos - fewer_twos
    return ones + 2 * twos, ones + 4 * twos


@kernel
def bound_variants(
    rows: np.ndarray,
    row_places: np.ndarray,
    columns: np.ndarray,
    column_places: np.ndarray,
    ranges: np.ndarray,
    samples: int,
    min_overlap: int,
    absolute: bool,
    least: float,
    lower: np.ndarray,
) -> None:
    """Fill `lower`, with infinity for the pairs whose correlation is surely below `least`."""
    size, at = (rows.shape[1] - COUNTS) // 3, 0
    panel, products = np.empty((size, 2, PANEL), np.int64), np.empty(PANEL, np.int64)
    counts, margins = np.empty((3, PANEL)), np.empty(len(products))
    square = max(least, 0) ** 2 * (1 - WIDTH)
    for p in range(len(ranges)):
        places = column_places[p * PANEL : (p + 1) * PANEL]
        for c in range(PANEL):
            y = columns[places[min(c, len(places) - 1)]]
            for k in range(size):
                panel[k, 0, c], panel[k, 1, c] = y[k], y[size + k]
            counts[0, c], counts[1, c], counts[2, c] = y[ONES], y[TWOS], y[MISSING]
        for row in range(ranges[p, 0], ranges[p, 1]):
            x = rows[row_places[row]]
            _products(x, size, panel, products)
            ones, twos, lacks = float(x[ONES]), float(x[TWOS]), float(x[MISSING])
            for c in range(len(margins)):
                # The sums over the shared samples lie between these, and the variant's own.
                x_sum, y_sum = ones + 2 * twos, counts[0, c] + 2 * counts[1, c]
                x_least, x_squares = _least_sums(ones, twos, counts[2, c])
                y_least, y_squares = _least_sums(counts[0, c], counts[1, c], lacks)
                shared = max(samples - lacks - counts[2, c], 0.0)
                product = np.int32(products[c]) + x_sum + y_sum - 64 * size
                most = max(samples * product - x_least * y_least, x_sum * y_sum - shared * product)
                xx, yy = shared * x_squares - x_sum * x_sum, shared * y_squares - y_sum * y_sum
                margins[c] = most * most - square * max(xx, 0.0) * max(yy, 0.0)
            for c in range(PANEL):
                lower[at + c] = np.inf
                if margins[c] >= 0 and c < len(places):
                    y = columns[places[c]]
                    product = products[c] + x[ONES] + y[ONES] + 2 * (x[TWOS] + y[TWOS]) - 64 * size
                    score = correlation(x, y, product, samples, min_overlap)
                    lower[at + c] = (1 - (abs(score) if absolute else score)) ** 2 - WIDTH
            at += PANEL
