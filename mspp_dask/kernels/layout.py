"""Lays points out in leaves, with near points together."""

import numpy as np

from mspp_dask.kernels.compiler import kernel
from mspp_dask.kernels.scalars import prefetch
from mspp_dask.kernels.vectors import LEAF

LOW = 2**32 - 1


@kernel
def split_keys(points: np.ndarray, keys: np.ndarray, size: int) -> None:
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
            run[p] = (
                word ^ (word >> 63 & 0x7FFFFFFF)
            ) << 32 | row  # Integers in the floats' order.


@kernel
def to_leaves(points: np.ndarray, order: np.ndarray, leaves: np.ndarray) -> None:
    """Transpose `points[order]` into `leaves`. The last point also fills the padding."""
    flat, starts = points.reshape(-1), np.empty(LEAF, np.uint64)
    for leaf in range(len(leaves)):
        for c in range(LEAF):
            starts[c] = order[min(leaf * LEAF + c, len(order) - 1)] * points.shape[1]
            for k in range(0, points.shape[1], 16):
                prefetch(flat, np.int64(starts[c]) + k)
        for k in range(points.shape[1]):
            for c in range(LEAF):
                leaves[leaf, k, c] = flat[starts[c] + np.uint64(k)]


@kernel(fastmath=True)
def bounding_boxes(leaves: np.ndarray, coordinates: int, run: int) -> np.ndarray:
    """The middle and half-width of the first `coordinates` in each `run` of leaves."""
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
