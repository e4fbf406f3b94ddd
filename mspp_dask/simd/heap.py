"""A bounded max-heap, which keeps the smallest of the entries that it is offered.

A heap is an array that the caller allocates, with a size that the caller tracks. In an array of
one axis the entries are numbers. In one of shape `(capacity, 2)` they are pairs, compared as
tuples are. The entries are in no order until the array is full, and then the largest is first.
"""

from typing import Any

import numpy as np

from mspp_dask.simd.jit import kernel

# These functions allocate nothing, so they need not count references to the array.
_inlined = kernel(no_cpython_wrapper=True, allocates=False, forceinline=True)


@_inlined
def entry_at(heap: np.ndarray, place: int) -> Any:
    if heap.ndim == 1:  # Numba compiles only the branch that fits the array.
        return heap[place]
    return heap[place, 0], heap[place, 1]


@_inlined
def _store(heap: np.ndarray, place: int, entry: Any) -> None:
    if heap.ndim == 1:
        heap[place] = entry
    else:
        heap[place, 0], heap[place, 1] = entry


@_inlined
def sift_down(heap: np.ndarray, size: int, place: int, entry: Any) -> None:
    """Overwrite `place` with `entry`, and move that down until no child is larger."""
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += entry_at(heap, min(child + 1, size - 1)) > entry_at(heap, child)
        if entry_at(heap, child) <= entry:
            break
        _store(heap, place, entry_at(heap, child))
        place = child
    _store(heap, place, entry)


@_inlined
def _heapify(heap: np.ndarray, size: int) -> None:
    for place in range(size // 2 - 1, -1, -1):
        sift_down(heap, size, place, entry_at(heap, place))


@_inlined
def admits(heap: np.ndarray, size: int, entry: Any) -> bool:
    """Whether there is room for `entry`, or it is smaller than the largest."""
    return size < len(heap) or entry < entry_at(heap, np.int64(0))


@_inlined
def push(heap: np.ndarray, size: int, entry: Any) -> int:
    """Add an entry that the heap admits, and return the new size. A full heap drops its largest."""
    if size == len(heap):
        sift_down(heap, size, np.int64(0), entry)
        return size
    _store(heap, size, entry)
    if size + 1 == len(heap):
        _heapify(heap, size + 1)
    return size + 1


@_inlined
def sort(heap: np.ndarray, size: int) -> None:
    """Put the entries in ascending order, after which the array is no longer a heap."""
    _heapify(heap, size)
    for last in range(size - 1, 0, -1):
        entry = entry_at(heap, last)
        _store(heap, last, entry_at(heap, np.int64(0)))
        sift_down(heap, last, np.int64(0), entry)
