"""The kernels that store rows with missing values, and that filter their pairs.

A point is a run of words for each segment of its row: the values, the same in 7 bits if products
are taken on those, and the totals that `intrinsics.py` lists.
"""

import numpy as np

from mspp_dask.methods.masked.intrinsics import (
    COUNT,
    ERROR,
    FLOOR,
    NORM,
    OTHERS,
    PLANE,
    SHIFT,
    SPREAD,
    SQUARES,
    SUM,
    TOTALS,
    add_distances,
    add_rank_radii,
    add_unit_radii,
    all_below,
    lost_sums,
    lost_sums_and_counts,
    mark_within,
    transpose_columns,
)
from mspp_dask.methods.tiles.kernels import LEAVES, TILE, emit, open_strip, spread
from mspp_dask.simd.dots import add_dots
from mspp_dask.simd.jit import kernel
from mspp_dask.simd.quantised import RUN_WORDS, add_quantised_dots, quantise
from mspp_dask.simd.scalars import add_product
from mspp_dask.simd.vectors import DOT_ROWS, LANES, LEAF, SLAB
from mspp_dask.spaces.row_kernels import COSINE, EUCLIDEAN, SPEARMAN

MARGIN = 1.001  # More than rounding takes off a norm.


@kernel(inline="always")
def _repeated_value(x: np.ndarray) -> float:
    """Return the first value that comes twice in a row, or 0. If most are equal, it is theirs."""
    for k in range(len(x) - 1):
        if x[k] == x[k + 1]:
            return x[k]
    return 0.0


@kernel
def store_rows(
    values: np.ndarray,
    scales: np.ndarray,
    differences: np.ndarray,
    centre: np.ndarray,
    kind: int,
    out: np.ndarray,
) -> None:
    """Store a segment of rows, given their `differences` from the centre after scaling."""
    width = values.shape[1]
    for r in range(len(values)):
        x, u, totals = values[r], differences[r], out[r, -TOTALS:]
        count = total = squares = own_squares = 0.0
        for k in range(width):
            present = x[k] == x[k]
            out[r, k] = u[k] + np.float32(0) if present else np.float32(-0.0)
            value = np.float64(u[k]) + centre[k] if present else 0.0
            count, total = add_product(count, present * 1.0, 1.0), add_product(total, value, 1.0)
            squares = add_product(squares, value, value)
            own_squares = add_product(own_squares, np.float64(u[k]), np.float64(u[k]))
        totals[:] = 0
        totals[SUM], totals[SQUARES], totals[COUNT] = total + 0.0, squares, count
        totals[SPREAD], totals[NORM] = own_squares, MARGIN * np.sqrt(own_squares)
        if out.shape[1] > width + TOTALS:
            totals[ERROR] = MARGIN * np.sqrt(quantise(u, out[r, width:-TOTALS])[1])
        if kind != EUCLIDEAN:
            usual, others, bits = (
                0.0 if kind == COSINE else _repeated_value(x),
                0,
                np.int64(2**63 - 1),
            )
            for k in range(width):
                apart = abs(x[k] - usual)
                others += apart > 0
                # Positive floats sort as their bits do, and a minimum of integers is vectorised.
                bits = min(bits, np.float64(apart if apart > 0 else np.inf).view(np.int64))
            step = np.int64(bits).view(np.float64)
            totals[OTHERS], totals[FLOOR] = others, min((step * scales[r]) ** 2, 4) / 2 / MARGIN
            # Without q attributes, all ranks fall by 0 to q, and those that tie fall together.
            totals[SHIFT] = MARGIN * scales[r] * np.sqrt(min(count / 4, others))


@kernel(inline="always")
def _multiply(
    left: np.ndarray,
    mine: int,
    right: np.ndarray,
    theirs: int,
    words: np.ndarray,
    rows: np.ndarray,
    products: np.ndarray,
) -> None:
    """Multiply the points of the leaves that start at `mine` and `theirs`, in one segment."""
    for k in range(len(products)):
        products[k] = 0
    for r in range(len(rows)):
        rows[r] = mine + r % LEAF
    values, rounded, totals = words[0], words[1], words[2]
    for k in range(rounded, totals, RUN_WORDS):
        length = min(RUN_WORDS, totals - k)
        for r in range(0, LEAF, DOT_ROWS):
            add_quantised_dots(left, rows, r, right, theirs, k * LEAF, length, products)
    for k in range(values, rounded if rounded == totals else 0, SLAB):
        start, depth = k * LEAF, min(SLAB, rounded - k)
        for r in range(0, LEAF, DOT_ROWS):
            add_dots(
                left, rows, r, start, LEAF, right, theirs + start, depth, products, r * LEAF, LEAF
            )


@kernel
def filter_masked(
    left: np.ndarray,
    left_lacking: np.ndarray,
    left_starts: np.ndarray,
    right: np.ndarray,
    right_lacking: np.ndarray,
    right_starts: np.ndarray,
    layout: np.ndarray,
    facts: np.ndarray,
    centre: np.ndarray,
    kind: int,
    lower: np.ndarray,
    left_radii: np.ndarray,
    right_radii: np.ndarray,
    absolute: bool,
    same: bool,
    visits: np.ndarray,
    strip: int,
    out: np.ndarray,
    enough: int,
) -> tuple[int, int]:
    """Pass the pairs that may be within the radius of either point.

    For each segment, `layout` has the words where its three parts start, and `facts` what
    `add_radii` takes. Segment g of point p lacks the words from `lacking[starts[p * segments + g]]`
    on. Unless `lower` is empty, it receives a lower bound on the radius of each pair that passes.
    """
    size, segments, count = left.shape[1] * LEAF, len(layout), 0
    has_centre = len(centre) > 0
    spread_kind = SPREAD if has_centre else SQUARES
    screens = segments == 1 and not has_centre and kind not in (EUCLIDEAN, SPEARMAN)
    # A weighted sum of scores 1 - s / 2 has this squared radius, plus the weighted sum of the s.
    offset = np.float32(2)
    for g in range(segments):
        offset -= 2 * facts[g, -1]
    scratch = np.zeros(12 * PLANE, np.float32)
    scratch = scratch[-np.int64(scratch.ctypes.data) // 4 % 16 :]  # Starts on a cache line.
    by_column, lost = scratch[: 3 * PLANE], scratch[3 * PLANE : 7 * PLANE]
    sums, products = scratch[7 * PLANE : 9 * PLANE], scratch[9 * PLANE :][: PLANE + DOT_ROWS * LEAF]
    mine, theirs = np.zeros(TILE, np.float32), np.zeros(LEAF, np.float32)
    rows, marks = np.zeros(LEAF + DOT_ROWS, np.int64), np.zeros(1, np.int64)
    beyond = np.zeros(LEAF, np.bool_)
    while strip < len(visits) * LEAVES and count < enough:
        first, stop, leaf = open_strip(visits, strip, len(left), same)
        strip += 1
        if leaf >= len(right):
            continue
        spread(left_radii, first * LEAF, mine)
        spread(right_radii, leaf * LEAF, theirs)
        for a in range(first, stop):
            for k in range(PLANE):
                sums[k], sums[PLANE + k] = offset, offset * np.float32(1e-6)
            for g in range(segments):
                _multiply(left, a * size, right, leaf * size, layout[g], rows, products)
                for c in range(LEAF):
                    at = (leaf * LEAF + c) * segments + g
                    lost_sums(
                        left, a * size, right_lacking, right_starts[at], right_starts[at + 1],
                        centre, has_centre, by_column, c * LEAF,
                    )  # fmt: skip
                totals, known = layout[g, 2] * LEAF, facts[g]
                for r in range(LEAF):
                    for plane in range(0, (spread_kind + 1) * PLANE * (r % LANES == 0), PLANE):
                        transpose_columns(by_column, plane + r, lost, plane + LANES * LEAF)
                    at = (a * LEAF + r) * segments + g
                    lost_sums_and_counts(
                        right, leaf * size, left_lacking, left_starts[at], left_starts[at + 1],
                        centre, has_centre, lost, 0,
                    )  # fmt: skip
                    x, y = a * size + totals + r, leaf * size + totals
                    own = mine[(a - first) * LEAF + r]
                    beyond[r] = screens and all_below(
                        left, x, right, y, lost, products, r, known, own, theirs
                    )
                    if beyond[r]:
                        continue
                    if kind == EUCLIDEAN:
                        add_distances(
                            left, x, right, y, lost, spread_kind, products, r, known, sums
                        )
                    elif kind == SPEARMAN:
                        add_rank_radii(
                            left, x, right, y, lost, spread_kind, products, r, known, sums
                        )
                    else:
                        add_unit_radii(
                            left, x, right, y, lost, spread_kind, products, r, known, sums
                        )
            for r in range(LEAF):
                if beyond[r]:
                    continue
                mark_within(sums, r * LEAF, absolute, mine[(a - first) * LEAF + r], theirs, marks)
                before, count = count, emit(marks[0], a * LEAF + r, leaf * LEAF, same, out, count)
                for e in range(before, count if len(lower) else 0):
                    square = sums[r * LEAF + out[1, e] % LEAF]
                    lower[e] = np.sqrt(square) if square > 0 else 0
    return strip, count
