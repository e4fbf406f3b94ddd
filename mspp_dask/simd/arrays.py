"""Arrays in the forms that kernels take: read-only, aligned, or laid out in leaves."""

import numpy as np

from mspp_dask.simd.jit import kernel
from mspp_dask.simd.scalars import prefetch
from mspp_dask.simd.vectors import LEAF


def read_only(values: np.ndarray) -> np.ndarray:
    """Return a view that cannot be written. Numba would otherwise compile for both kinds."""
    view = values.view()
    view.flags.writeable = False
    return view


def aligned(shape: tuple[int, ...], dtype: type | np.dtype) -> np.ndarray:
    """Return an empty array that starts on a cache line, so that no vector load spans two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def in_leaves(points: np.ndarray, order: np.ndarray | None = None) -> np.ndarray:
    """Return `points[order]`, whose values have 32 bits, as an array `(leaves, values, LEAF)`."""
    leaves = aligned((-(-len(points) // LEAF), points.shape[1], LEAF), np.uint32)
    order = np.arange(len(points)) if order is None else order
    _transpose(np.ascontiguousarray(points).view(np.uint32), order, leaves)
    return leaves.view(points.dtype)


@kernel
def _transpose(points: np.ndarray, order: np.ndarray, leaves: np.ndarray) -> None:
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
