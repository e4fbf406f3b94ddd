"""The best few of (value, key) pairs: higher values first, then lower keys.

Row 0 of a heap holds its size and the least value that it takes. The worst pair is in row 1.
"""

import numpy as np

from mspp_dask.sequences.kernels.common import inner, leaf


@inner
def new_heap(room: int, floor: int) -> np.ndarray:
    heap = np.empty((room + 1, 2), np.int64)
    heap[0, 0], heap[0, 1] = 0, floor
    return heap


@leaf
def is_full(heap: np.ndarray) -> bool:
    return heap[0, 0] == len(heap) - 1


@leaf
def bar(heap: np.ndarray) -> int:
    """No lower value can enter."""
    return heap[1, 0] if is_full(heap) else heap[0, 1]


@leaf
def _beats(value: int, key: int, heap: np.ndarray, row: int) -> bool:
    return value > heap[row, 0] or (value == heap[row, 0] and key < heap[row, 1])


@leaf
def admits(heap: np.ndarray, value: int, key: int) -> bool:
    return _beats(value, key, heap, np.int64(1)) if is_full(heap) else value >= heap[0, 1]


@leaf
def _replace_worst(heap: np.ndarray, size: int, value: int, key: int) -> None:
    row = 1
    while 2 * row <= size:
        child = 2 * row
        if child < size and _beats(heap[child, 0], heap[child, 1], heap, child + 1):
            child += 1
        if not _beats(value, key, heap, child):
            break
        heap[row, 0], heap[row, 1], row = heap[child, 0], heap[child, 1], child
    heap[row, 0], heap[row, 1] = value, key


@leaf
def push(heap: np.ndarray, value: int, key: int) -> None:
    """Add a pair that the heap admits."""
    if is_full(heap):
        _replace_worst(heap, heap[0, 0], value, key)
        return
    heap[0, 0] += 1
    row = heap[0, 0]
    while row > 1 and not _beats(value, key, heap, row >> 1):
        heap[row, 0], heap[row, 1], row = heap[row >> 1, 0], heap[row >> 1, 1], row >> 1
    heap[row, 0], heap[row, 1] = value, key


@leaf
def sort_heap(heap: np.ndarray) -> int:
    """Put the pairs in rows 1 to size, best first, and return the size. This ends the heap."""
    for last in range(heap[0, 0], 1, -1):
        value, key = heap[last, 0], heap[last, 1]
        heap[last, 0], heap[last, 1] = heap[1, 0], heap[1, 1]
        _replace_worst(heap, last - 1, value, key)
    return heap[0, 0]
