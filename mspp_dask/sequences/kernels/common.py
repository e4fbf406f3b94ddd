"""The layout of an indexed pool, and what all the kernels share."""

from typing import Any, NamedTuple

import numpy as np

from mspp_dask.simd import scalars
from mspp_dask.simd.jit import kernel

SEPARATOR = 0
CAP = 255  # Common prefixes are measured this far: CAP stands for "at least CAP".
LIMB = 62  # Bits in the low part of a total.
LONGEST_QUERY = 3_000_000  # Its totals still fit the low part.

# For kernels that only kernels call. Leaving out the entry points halves the compile time.
inner = kernel(no_cpython_wrapper=True, no_cfunc_wrapper=True)
# For those that also allocate nothing, and so need not count references to their arrays.
# They are inlined, since a call would copy every field of every array in a Pool.
leaf = kernel(no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False, forceinline=True)
# A type checker would take these for the functions that generate them.
popcount: Any = scalars.popcount
prefetch: Any = scalars.prefetch


class Pool(NamedTuple):
    """Equal items are stored once, as an *entry*. Entries are in order of first appearance."""

    text: np.ndarray  # The entries' symbols, as ranks from 1, each entry followed by SEPARATOR.
    starts: np.ndarray  # By entry, where it starts in `text`; then the length of `text`.
    first: np.ndarray  # By entry, the position of its first item.
    next_copy: np.ndarray  # By position, the next equal item, or -1.
    suffixes: np.ndarray  # The suffix array of `text`, without suffixes that start at a separator.
    owners: np.ndarray  # By suffix, its entry.
    shared: np.ndarray  # By suffix, its common prefix with the one before; then 0.


@leaf
def triangle(length: int) -> int:
    """What a query position adds to the total when its longest match has `length` symbols."""
    return length * (length + 1) >> 1


@leaf
def power_of_two(least: int) -> int:
    size = 1
    while size < least:
        size *= 2
    return size


@kernel
def common_prefixes(text: np.ndarray, suffixes: np.ndarray) -> np.ndarray:
    """Return `Pool.shared`. A common prefix ends at a separator, or at CAP."""
    shared = np.zeros(len(suffixes) + 1, np.uint8)
    batch = 256
    for start in range(1, len(suffixes), batch):
        stop = min(start + batch, len(suffixes))
        for rank in range(start, stop):  # Without branches, so that the cache misses overlap.
            shared[rank] = text[suffixes[rank - 1]] == text[suffixes[rank]]
        for rank in range(start, stop):
            a, b, length = suffixes[rank - 1], suffixes[rank], np.int64(shared[rank])
            while 0 < length < CAP and text[a + length] == text[b + length] != SEPARATOR:
                length += 1
            shared[rank] = length
    return shared
