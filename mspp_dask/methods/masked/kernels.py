"""The filter kernel for rows with missing values, which are stored as zeros beside a mask."""

import numpy as np

from mspp_dask.methods.tiles.kernels import LEAVES, TILE, emit, open_strip, spread
from mspp_dask.simd.dots import add_dots
from mspp_dask.simd.jit import kernel
from mspp_dask.simd.vectors import DOT_ROWS, LEAF, ROUNDING, SLAB
from mspp_dask.spaces.row_kernels import COSINE, EUCLIDEAN, SPEARMAN

VALUES, SQUARES, MASKS = range(3)
# The left and right part of each sum. Distance and cosine need only the first four.
SUMS = (
    (VALUES, VALUES),
    (MASKS, MASKS),
    (SQUARES, MASKS),
    (MASKS, SQUARES),
    (VALUES, MASKS),
    (MASKS, VALUES),
)
ZERO, ONE, HALF = np.float32(0), np.float32(1), np.float32(0.5)


@kernel
def filter_masked(
    left: np.ndarray,
    right: np.ndarray,
    kind: int,
    min_overlap: int,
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

    A point is its values, squares and mask, then their count and what a step of 1 is worth.
    """
    width, count = (left.shape[1] - 2) // 3, 0
    size, part = left.shape[1] * LEAF, width * LEAF
    error = np.float32(4 * (width + 8) * ROUNDING)
    centred = np.float32(kind != COSINE)
    ranked = np.float32(kind == SPEARMAN)
    sums = np.zeros((len(SUMS), LEAF + DOT_ROWS, LEAF), np.float32)
    mine, theirs = np.zeros(TILE, np.float32), np.zeros(LEAF, np.float32)
    passed, rows = np.zeros(LEAF, np.int64), np.arange(LEAF + DOT_ROWS) % LEAF
    while strip < len(visits) * LEAVES and count < enough:
        first, stop, leaf = open_strip(visits, strip, len(left), same)
        strip += 1
        if leaf >= len(right):
            continue
        spread(left_radii, first * LEAF, mine)
        spread(right_radii, leaf * LEAF, theirs)
        counts, steps = right[leaf, -2], right[leaf, -1]
        for a in range(first, stop):
            sums[:] = 0
            for s in range(4 if kind in (EUCLIDEAN, COSINE) else 6):
                for k in range(0, width, SLAB):
                    row = a * size + SUMS[s][0] * part + k * LEAF
                    column, depth = leaf * size + SUMS[s][1] * part + k * LEAF, min(SLAB, width - k)
                    for r in range(0, LEAF, DOT_ROWS):
                        at = s * sums[0].size + r * LEAF
                        add_dots(left, rows, r, row, LEAF, right, column, depth, sums, at, LEAF)
            for r in range(LEAF):
                own = mine[(a - first) * LEAF + r]
                own_count, own_step = left[a, -2, r], left[a, -1, r]
                xy, shared, xx, yy = sums[0, r], sums[1, r], sums[2, r], sums[3, r]
                x, y = sums[4, r], sums[5, r]
                if kind == EUCLIDEAN:
                    for c in range(len(passed)):
                        least = (xx[c] + yy[c]) * (ONE - error) - xy[c] - xy[c]
                        radius = max(own, theirs[c])
                        passed[c] = least * np.float32(width) <= radius * radius * shared[c]
                else:
                    for c in range(len(passed)):
                        share = centred / max(shared[c], ONE)
                        product = xy[c] - x[c] * y[c] * share
                        x_norm = np.sqrt(max(xx[c] - x[c] * x[c] * share, ZERO) + error)
                        y_norm = np.sqrt(max(yy[c] - y[c] * y[c] * share, ZERO) + error)
                        # Ranking anew without q attributes moves each rank within a span of q.
                        shift = ranked * HALF * np.sqrt(shared[c])
                        x_shift = shift * (own_count - shared[c]) * own_step
                        y_shift = shift * (counts[c] - shared[c]) * steps[c]
                        most = (abs(product) if absolute else product) + error
                        most += x_shift * y_norm + y_shift * x_norm + x_shift * y_shift
                        x_least = max(x_norm - (error + error) / x_norm - x_shift, ZERO)
                        y_least = max(y_norm - (error + error) / y_norm - y_shift, ZERO)
                        wanted = ONE - HALF * max(own, theirs[c]) ** 2 - error
                        passed[c] = (most >= wanted * x_least * y_least) | (wanted <= ZERO)
                marks = 0
                for c in range(len(passed)):
                    marks |= (passed[c] & (shared[c] >= min_overlap)) << c
                count = emit(marks, a * LEAF + r, leaf * LEAF, same, out, count)
    return strip, count
