"""The filter kernel that rejects nothing."""

import numpy as np

from mspp_dask.methods.tiles.kernels import LEAVES, emit, open_strip
from mspp_dask.simd.jit import kernel
from mspp_dask.simd.vectors import LEAF


@kernel
def pass_all(
    left_leaves: int,
    right_leaves: int,
    left_limits: np.ndarray,
    right_limits: np.ndarray,
    absolute: bool,
    same: bool,
    visits: np.ndarray,
    strip: int,
    out: np.ndarray,
    enough: int,
) -> tuple[int, int]:
    count = 0
    while strip < len(visits) * LEAVES and count < enough:
        first, stop, leaf = open_strip(visits, strip, left_leaves, same)
        strip += 1
        for row in range(first * LEAF, stop * LEAF if leaf < right_leaves else 0):
            count = emit(-1, row, leaf * LEAF, same, out, count)
    return strip, count
