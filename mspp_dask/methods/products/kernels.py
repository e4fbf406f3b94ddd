"""The filter kernel that rejects pairs by upper bounds on their inner product."""

import numpy as np

from mspp_dask.methods.tiles.kernels import LEAVES, TILE, emit, open_strip, spread
from mspp_dask.simd.dots import add_dots
from mspp_dask.simd.jit import kernel
from mspp_dask.simd.vectors import DOT_ROWS, LEAF, SLAB


@kernel
def filter_products(
    left: np.ndarray,
    right: np.ndarray,
    lower: np.ndarray,
    left_limits: np.ndarray,
    right_limits: np.ndarray,
    absolute: bool,
    same: bool,
    visits: np.ndarray,
    strip: int,
    out: np.ndarray,
    enough: int,
) -> tuple[int, int]:
    """Pass the pairs whose reduced points are within the limit of either point.

    A limit is a negated product, and so are the bounds that `lower` receives unless it is empty.
    """
    depth, size, count = left.shape[1] - 2, left.shape[1] * LEAF, 0
    mine, theirs = np.zeros(TILE, np.float32), np.zeros(LEAF, np.float32)
    rows, starts = np.zeros(TILE + DOT_ROWS, np.int64), np.zeros(TILE + DOT_ROWS, np.int64)
    sums = np.empty((TILE + DOT_ROWS, LEAF), np.float32)
    while strip < len(visits) * LEAVES and count < enough:
        first, stop, leaf = open_strip(visits, strip, len(left), same)
        strip += 1
        if leaf >= len(right):
            continue
        spread(left_limits, first * LEAF, mine)
        spread(right_limits, leaf * LEAF, theirs)
        rests, norms, shortest = right[leaf, depth], right[leaf, depth + 1], np.inf
        for c in range(LEAF):  # A shorter row can give no point of the leaf what it needs.
            shortest = min(shortest, -theirs[c] / norms[c] if norms[c] < np.inf else 0)
        held = 0
        for row in range(first * LEAF, stop * LEAF):
            norm = left[row // LEAF, depth + 1, row % LEAF]
            rows[held], starts[held] = row, row // LEAF * size + row % LEAF
            held += (norm >= shortest) | (norm * norms[-1] >= -mine[row - first * LEAF])

        sums[: held + DOT_ROWS] = 0
        for k in range(0, depth, SLAB):
            slab, column, length = k * LEAF, leaf * size + k * LEAF, min(SLAB, depth - k)
            for p in range(0, held, DOT_ROWS):
                add_dots(left, starts, p, slab, LEAF, right, column, length, sums, p * LEAF, LEAF)
        for p in range(held):
            row, marks = rows[p], np.int64(0)
            rest, limit = left[row // LEAF, depth, row % LEAF], mine[row - first * LEAF]
            for c in range(len(theirs)):
                loss = -(abs(sums[p, c]) if absolute else sums[p, c]) - rest * rests[c]
                marks |= np.int64((loss <= limit) | (loss <= theirs[c])) << c
                sums[p, c] = loss
            if marks:
                before, count = count, emit(int(marks), row, leaf * LEAF, same, out, count)
                for e in range(before, count if len(lower) else 0):
                    lower[e] = sums[p, out[1, e] % LEAF]
    return strip, count
