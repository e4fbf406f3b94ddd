"""Keeps the best few (value, key) pairs: the highest values, and among equals the lowest keys.

Row 0 of the array holds the number of pairs and the least value to accept. The other rows are a
heap of `(-value, key)`.
"""

import numpy as np

from mspp_dask.sequences.kernels.arrays import inlined, internal
from mspp_dask.simd import heap


@internal
def new_best(capacity: int, least: int) -> np.ndarray:
    best = np.empty((capacity + 1, 2), np.int64)
    best[0, 0], best[0, 1] = 0, least
    return best


@inlined
def is_full(best: np.ndarray) -> bool:
    return best[0, 0] == len(best) - 1


@inlined
def cutoff(best: np.ndarray) -> int:
    """The value below which no pair is accepted."""
    return -best[1, 0] if is_full(best) else best[0, 1]


@inlined
def accepts(best: np.ndarray, value: int, key: int) -> bool:
    return (-value, key) < (best[1, 0], best[1, 1]) if is_full(best) else value >= best[0, 1]


@inlined
def keep(best: np.ndarray, value: int, key: int) -> None:
    """Add a pair that `best` accepts."""
    best[0, 0] = heap.push(best[1:], best[0, 0], (-value, key))


@internal
def ranked(best: np.ndarray) -> np.ndarray:
    """Return rows of value and key, best first. No pair can be added afterwards."""
    rows = best[1 : best[0, 0] + 1]
    heap.sort(rows, len(rows))
    for row in range(len(rows)):
        rows[row, 0] = -rows[row, 0]
    return rows
