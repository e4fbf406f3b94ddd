"""Sorts points into the cells of a k-d tree, and draws the bounding boxes of the cells."""

import numpy as np

from mspp_dask.simd.jit import kernel
from mspp_dask.simd.scalars import LOW
from mspp_dask.simd.vectors import LEAF

NEAR_POINTS = 2**15  # The points of a cell of this size are moved together, to fit the cache.


def kd_order(points: np.ndarray) -> np.ndarray:
    """Return an order in which each leaf, and each tile, is a cell of a k-d tree."""
    keys, order = np.arange(len(points)), np.arange(len(points))
    size = LEAF << int(np.ceil(np.log2(max(len(points) / LEAF, 1))))
    while size > LEAF:
        if size == NEAR_POINTS < len(points):
            order = keys & LOW
            points, keys = points.take(order, axis=0), np.arange(len(points))
        _split_keys(points, keys, size)
        whole = len(keys) // size * size
        keys[:whole].reshape(-1, size).partition(size // 2, axis=1)
        if len(keys) - whole > size // 2:
            keys[whole:].partition(size // 2)
        size //= 2
    return order[keys & LOW]


@kernel
def _split_keys(points: np.ndarray, keys: np.ndarray, size: int) -> None:
    """In each run of `size` keys, put the widest coordinate above the row in the low 32 bits."""
    bits = points.view(np.int32)
    sums, squares = np.empty(points.shape[1]), np.empty(points.shape[1])
    for start in range(0, len(keys), size):
        run = keys[start : start + size]
        sums[:], squares[:], seen = 0, 0, 0
        for p in range(0, len(run), max(1, len(run) // 32)):
            seen += 1
            for k in range(points.shape[1]):
                value = np.float64(points[run[p] & LOW, k]) - points[run[0] & LOW, k]
                sums[k] += value
                squares[k] += value * value
        widest = 0
        for k in range(points.shape[1]):
            squares[k] -= sums[k] ** 2 / seen
            if squares[k] > squares[widest]:
                widest = k
        for p in range(len(run)):
            row = run[p] & LOW
            word = np.int64(bits[row, widest])
            ordered = word ^ (word >> 63 & 0x7FFFFFFF)  # These integers sort as the floats do.
            run[p] = ordered << 32 | row


@kernel(fastmath=True)
def bounding_boxes(leaves: np.ndarray, coordinates: int, run: int) -> np.ndarray:
    """Return the middle and half-width of the first `coordinates` in each `run` of leaves."""
    boxes = np.empty(((len(leaves) + run - 1) // run, 2, coordinates), np.float32)
    for box in range(len(boxes)):
        for k in range(coordinates):
            low = high = leaves[box * run, k, 0]
            for leaf in range(box * run, min((box + 1) * run, len(leaves))):
                values = leaves[leaf, k]
                for c in range(len(values)):
                    low, high = min(low, values[c]), max(high, values[c])
            boxes[box, 0, k] = (low + high) / 2
            boxes[box, 1, k] = (high - low) / 2 + 4e-7 * max(-low, high)
    return boxes
