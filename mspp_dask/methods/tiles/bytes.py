"""The filter kernel for points whose coordinates are all quantised."""

import numpy as np

from mspp_dask.methods.tiles.kernels import LEAVES, TILE, emit, open_strip, spread
from mspp_dask.simd.bytes import mark_near_bytes
from mspp_dask.simd.jit import kernel
from mspp_dask.simd.vectors import DOT_ROWS, LEAF

HALF = np.float32(0.5001)  # A little above a half, for the rounding of the limits.


@kernel
def filter_by_bytes(
    left: np.ndarray,
    right: np.ndarray,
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
    """Pass the pairs that may be within the radius of either point, given their rounding errors.

    Unless `lower` is empty, it receives a lower bound on the distance of each pair that passes.
    `absolute` must be false.
    """
    words, count, loaded, worst = left.shape[1], 0, -1, np.float32(0)
    starts, marks = np.zeros(TILE + DOT_ROWS, np.int64), np.zeros(DOT_ROWS, np.int64)
    mine, errors = np.zeros(TILE, np.float32), np.zeros(TILE, np.float32)
    row_limits, limits = np.zeros(TILE + DOT_ROWS, np.float32), np.zeros(LEAF, np.float32)
    squares = np.zeros((DOT_ROWS, LEAF), np.float32)
    while strip < len(visits) * LEAVES and count < enough:
        first, stop, leaf = open_strip(visits, strip, len(left), same)
        strip += 1
        if leaf >= len(right):
            continue
        if first != loaded:
            loaded, worst = first, np.float32(0)
            spread(left_radii, first * LEAF, mine)
            for p in range(min(LEAVES, len(left) - first) * LEAF):
                starts[p] = (first + p // LEAF) * words * LEAF + p % LEAF
                errors[p] = left[first + p // LEAF, -1, p % LEAF]
                worst = max(worst, errors[p])
        # Each limit allows for the largest error on the other side.
        limits[:], largest = 0, np.float32(0)
        spread(right_radii, leaf * LEAF, limits)
        for c in range(LEAF):
            largest = max(largest, right[leaf, -1, c])
            limits[c] = HALF * (limits[c] + right[leaf, -1, c] + worst) ** 2
        for p in range(len(mine)):
            row_limits[p] = HALF * (mine[p] + errors[p] + largest) ** 2
        held, column = (stop - first) * LEAF, leaf * words * LEAF
        for p in range(0, held, DOT_ROWS):
            mark_near_bytes(
                left, starts, row_limits, p, LEAF, right, column, limits, words, marks, squares
            )
            for r in range(min(DOT_ROWS, held - p)):
                if not marks[r]:
                    continue
                row = first * LEAF + p + r
                before, count = count, emit(marks[r], row, leaf * LEAF, same, out, count)
                for e in range(before, count if len(lower) else 0):
                    c = out[1, e] % LEAF
                    distance = np.sqrt(max(squares[r, c], np.float32(0)) / HALF)
                    lower[e] = distance - errors[p + r] - right[leaf, -1, c]
    return strip, count
