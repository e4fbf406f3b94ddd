"""The parts that all filter kernels share, and the kernels of the shortlist.

`visits` lists pairs of tiles. A *strip* is the left tile of a visit against one leaf of its right
tile. A filter kernel starts at `strip`, writes the positions of the pairs that pass to `out`, and
stops between two strips once it has `enough`. It returns the next strip and the count. The padding
at the end of a block may pass.
"""

import numpy as np

from mspp_dask.simd.heap import sift_down
from mspp_dask.simd.jit import kernel
from mspp_dask.simd.scalars import lowest_bit
from mspp_dask.simd.vectors import LEAF

LEAVES = 8
TILE = LEAVES * LEAF


@kernel(inline="always")
def open_strip(
    visits: np.ndarray, strip: int, left_leaves: int, same: bool
) -> tuple[int, int, int]:
    """Return the first left leaf of a strip, the one after its last, and its right leaf."""
    first = visits[strip // LEAVES, 0] * LEAVES
    leaf = visits[strip // LEAVES, 1] * LEAVES + strip % LEAVES
    return first, min(first + LEAVES, leaf + 1 if same else left_leaves), leaf


@kernel(inline="always")
def emit(marks: int, row: int, column: int, same: bool, out: np.ndarray, count: int) -> int:
    """Write out the marked pairs of one row. Within one block, only those above the diagonal."""
    if same and row >= column:
        marks &= -2 << (row - column)
    while marks:
        out[0, count], out[1, count] = row, column + lowest_bit(marks)
        marks &= marks - 1
        count += 1
    return count


@kernel(inline="always")
def spread(bounds: np.ndarray, start: int, out: np.ndarray) -> None:
    """Fill `out` from `bounds`, which holds one value in all or one per position."""
    if len(bounds) == 1:
        for k in range(len(out)):
            out[k] = bounds[0]
    else:
        part = bounds[start : start + len(out)]
        for k in range(len(part)):
            out[k] = part[k]


@kernel
def list_visits(mine: np.ndarray, turns: np.ndarray, lags: np.ndarray, tiles: int) -> np.ndarray:
    """Pair each of `mine` with those of the `tiles` that lie `lags` on, turned round by `turns`."""
    visits, count = np.empty((len(mine) * min(len(lags), tiles), 2), np.int32), 0
    for row in range(len(mine)):
        a, turn = mine[row], turns[row] % tiles
        for lag in lags:
            if 0 <= a + lag < tiles:
                b = a + lag + turn
                visits[count, 0], visits[count, 1] = a, b - tiles * (b >= tiles)
                count += 1
    return visits[:count]


@kernel(allocates=False)
def keep_least(least: np.ndarray, slots: np.ndarray, values: np.ndarray) -> None:
    """Offer `values` to the rows `slots` of `least`, each a heap with its largest value first."""
    for p in range(len(slots)):
        if values[p] < least[slots[p], 0]:
            sift_down(least[slots[p]], least.shape[1], np.int64(0), values[p])


@kernel
def within_limits(
    pairs: np.ndarray, values: np.ndarray, mine: np.ndarray, theirs: np.ndarray
) -> np.ndarray:
    """Return the columns of `pairs` whose value is within the limit of either point.

    Their values are made infinite, so that a later call leaves them out.
    """
    chosen, count = np.empty((2, len(values) + 1), np.int32), 0
    for p in range(len(values)):
        a, b, value = pairs[0, p], pairs[1, p], values[p]
        chosen[0, count], chosen[1, count] = a, b
        within = (value <= max(mine[a], theirs[b])) & (value < np.inf)
        values[p] = np.inf if within else value
        count += within
    return chosen[:, :count]
