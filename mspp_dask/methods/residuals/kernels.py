"""Kernels that lay out the spikes of a group of rows, and multiply those of two groups.

The columns are cut into chunks. A group's spikes are `(starts, columns, values)`: those of row r in
chunk c lie from `starts[c, r]` to `starts[c, r + 1]`, with columns counted from the chunk's first.
"""

from typing import Any

import numpy as np

from mspp_dask.simd.jit import kernel

PANEL, CHUNK = 128, 512  # The rows and columns that are made dense at a time, in the level 2 cache.
FLUSH = 16  # So many chunks are summed in float32.
ROUNDINGS = FLUSH * CHUNK // 4 + 4 * FLUSH + 8  # The most that one product goes through.


@kernel
def lay_out(
    rows: Any, order: np.ndarray, totals: np.ndarray, lengths: np.ndarray, model: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the spikes of the rows in `order`, divided by their `lengths`."""
    (indptr, indices, data), (depths, levels, _, theta, least) = rows, model
    cursors, stored = np.empty(len(order), np.int64), 0
    for r, row in enumerate(order):
        cursors[r] = indptr[row]
        stored += indptr[row + 1] - indptr[row]
    starts = np.empty((-(-len(levels) // CHUNK), len(order) + 1), np.uint32)
    columns, values, place = np.empty(stored, np.uint16), np.empty(stored, np.float32), 0
    for chunk in range(len(starts)):
        for r, row in enumerate(order):
            starts[chunk, r], k = place, cursors[r]
            while k < indptr[row + 1] and indices[k] < (chunk + 1) * CHUNK:
                expected = totals[r] * depths[levels[indices[k]]]
                deviation = np.sqrt(max(expected * (1 + expected * (1 / theta)), least))
                columns[place], values[place] = (
                    indices[k] % CHUNK,
                    data[k] / (deviation * lengths[r]),
                )
                place, k = place + 1, k + 1
            cursors[r] = k
        starts[chunk, len(order)] = place
    return starts, columns, values


@kernel(inline="always")
def _scatter(spikes: Any, chunk: int, first: int, panel: np.ndarray, factor: float) -> None:
    starts, columns, values = spikes
    for r in range(first, min(first + PANEL, starts.shape[1] - 1)):
        for k in range(starts[chunk, r], starts[chunk, r + 1]):
            panel[columns[k], np.uint32(r - first)] = values[k] * factor


@kernel(fastmath={"contract"})
def add_products(
    dense: Any,
    first_dense: int,
    sparse: Any,
    first_sparse: int,
    panel: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` the products of the rows of `sparse` from a first one on, with a panel of rows.

    `panel`, of shape (CHUNK, PANEL), and `sums`, of the shape of `out`, are and stay zero.
    """
    starts, columns, values = sparse
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    for chunk in range(len(starts)):
        _scatter(dense, chunk, first_dense, panel, np.float32(1))
        for r in range(len(out)):
            k, stop = (
                np.uint64(starts[chunk, first_sparse + r]),
                starts[chunk, first_sparse + r + 1],
            )
            while k + four <= stop:
                a, b, c, d = columns[k], columns[k + one], columns[k + two], columns[k + three]
                w, x, y, z = values[k], values[k + one], values[k + two], values[k + three]
                for n in range(PANEL):
                    sums[r, n] += (
                        w * panel[a, n] + x * panel[b, n] + y * panel[c, n] + z * panel[d, n]
                    )
                k += four
            while k < stop:
                a, w = columns[k], values[k]
                for n in range(PANEL):
                    sums[r, n] += w * panel[a, n]
                k += one
        _scatter(dense, chunk, first_dense, panel, np.float32(0))
        if chunk % FLUSH == FLUSH - 1 or chunk == len(starts) - 1:
            for r in range(len(out)):
                for n in range(PANEL):
                    out[r, n] += sums[r, n]
                    sums[r, n] = 0
