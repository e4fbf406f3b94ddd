"""The filter kernel for binary codes, which passes the pairs within a Hamming distance."""

import numpy as np

from mspp_dask.methods.tiles.kernels import LEAVES, TILE, emit, open_strip, spread
from mspp_dask.simd.hamming import mark_codes_in_leaf
from mspp_dask.simd.jit import kernel
from mspp_dask.simd.vectors import CODE_ROWS, LEAF


@kernel
def filter_codes(
    left: np.ndarray,
    right: np.ndarray,
    left_cuts: np.ndarray,
    right_cuts: np.ndarray,
    absolute: bool,
    same: bool,
    visits: np.ndarray,
    strip: int,
    out: np.ndarray,
    enough: int,
) -> tuple[int, int]:
    """Pass the pairs whose codes are within the cut of either point."""
    words, count = left.shape[1], 0
    marks = np.zeros(CODE_ROWS, np.int64)
    mine, theirs = np.zeros(TILE, np.int32), np.zeros(LEAF, np.int32)
    while strip < len(visits) * LEAVES and count < enough:
        first, stop, leaf = open_strip(visits, strip, len(left), same)
        strip += 1
        if leaf >= len(right):
            continue
        spread(left_cuts, first * LEAF, mine)
        spread(right_cuts, leaf * LEAF, theirs)
        column = leaf * words * LEAF
        for row in range(first * LEAF, stop * LEAF, CODE_ROWS):
            start, own = row // LEAF * words * LEAF + row % LEAF, row - first * LEAF
            if mark_codes_in_leaf(
                left, start, right, column, words, mine, own, theirs, absolute, marks
            ):
                for r in range(CODE_ROWS):
                    count = emit(marks[r], row + r, leaf * LEAF, same, out, count)
    return strip, count
