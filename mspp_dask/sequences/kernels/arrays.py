"""The arrays of an index, and the constants and decorators that the sequence kernels share.

The index is a suffix array with its array of longest common prefixes, or LCP (Manber and Myers,
1993), built over all entries together.
"""

from typing import Any, NamedTuple

import numpy as np

from mspp_dask.simd import scalars
from mspp_dask.simd.jit import kernel

SEPARATOR = 0
MAX_LCP = 255  # Longer common prefixes are stored as this value.
LOW_BITS = 62  # A total that may pass 64 bits is split into these low bits and the rest.
LONGEST_QUERY = 3_000_000  # The totals of a query of up to this length fit in LOW_BITS.

# For kernels that only kernels call. Leaving out the entry points halves the compile time.
internal = kernel(no_cpython_wrapper=True, no_cfunc_wrapper=True)
# For those that also allocate nothing, and so need not count references to their arrays.
# They are inlined, since a call would copy every field of every array in a IndexArrays.
inlined = kernel(no_cpython_wrapper=True, no_cfunc_wrapper=True, allocates=False, forceinline=True)
# A type checker would take these for the functions that generate them.
popcount: Any = scalars.popcount
prefetch: Any = scalars.prefetch


class IndexArrays(NamedTuple):
    """The suffix array of a collection. Entries are in order of first appearance."""

    text: np.ndarray  # The entries' symbols, as ids from 1, each entry followed by SEPARATOR.
    starts: np.ndarray  # By entry, where it starts in `text`; then the length of `text`.
    first: np.ndarray  # By entry, the position of its first item.
    next_equal: np.ndarray  # By position, the next equal item, or -1.
    suffixes: np.ndarray  # The suffix array of `text`, without suffixes that start at a separator.
    suffix_entries: np.ndarray  # By suffix, its entry.
    lcp: np.ndarray  # By suffix, its common prefix with the previous suffix; then 0.


@inlined
def triangle(length: int) -> int:
    """What a query position adds to the total when its longest match has `length` symbols."""
    return length * (length + 1) >> 1


@inlined
def power_of_two(least: int) -> int:
    """The smallest power of two that is at least `least`."""
    size = 1
    while size < least:
        size *= 2
    return size


@kernel
def common_prefixes(text: np.ndarray, suffixes: np.ndarray) -> np.ndarray:
    """Compute `IndexArrays.lcp`. A common prefix ends at a separator, or at MAX_LCP."""
    lcp = np.zeros(len(suffixes) + 1, np.uint8)
    batch = 256
    for start in range(1, len(suffixes), batch):
        stop = min(start + batch, len(suffixes))
        for rank in range(start, stop):  # Without branches, so that the cache misses overlap.
            lcp[rank] = text[suffixes[rank - 1]] == text[suffixes[rank]]
        for rank in range(start, stop):
            a, b, length = suffixes[rank - 1], suffixes[rank], np.int64(lcp[rank])
            while 0 < length < MAX_LCP and text[a + length] == text[b + length] != SEPARATOR:
                length += 1
            lcp[rank] = length
    return lcp
