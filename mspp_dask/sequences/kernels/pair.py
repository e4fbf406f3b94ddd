"""Finds, for each position of one query, its longest match in one text and where that starts.

These lengths are the matching statistics of Chang and Lawler (1994).
"""

import numpy as np

from mspp_dask.sequences.kernels.arrays import LOW_BITS, triangle
from mspp_dask.simd.jit import kernel

SHORT_TEXT = (1 << 16) - 1


@kernel
def match_directly(query: np.ndarray, text: np.ndarray) -> np.ndarray:
    """Return a row of match lengths and a row of text offsets, by dynamic programming.

    The text has at most SHORT_TEXT symbols.
    """
    matches = np.empty((2, len(query)), np.int64)
    runs, later = np.zeros(len(text) + 1, np.uint32), np.zeros(len(text) + 1, np.uint32)
    for i in range(len(query) - 1, -1, -1):
        symbol, best = query[i], np.uint32(0)
        for j in range(len(text)):
            runs[j] = (later[j + 1] + 1) * (text[j] == symbol)
            best = max(best, np.uint32(runs[j] << 16 | SHORT_TEXT - j))  # Longest, then first.
        matches[0, i], matches[1, i] = best >> 16, SHORT_TEXT - (best & SHORT_TEXT)
        runs, later = later, runs
    return matches


@kernel
def match_sorted(joined: np.ndarray, suffixes: np.ndarray, size: int) -> np.ndarray:
    """Return what `match_directly` does, given the suffix array of `joined`.

    `joined` is the query of `size` symbols, a unique symbol, the text and a separator. A query
    suffix matches best with the nearest text suffix on either side. If position i matches L symbols
    on one side, position i + 1 matches at least L - 1 there, so the work is linear.
    """
    matches = np.zeros((2, size), np.int64)
    nearest, end = np.empty(size + 1, np.uint32), len(joined) - 1
    for side in (1, -1):
        last = end
        for rank in range(len(suffixes)):
            suffix = suffixes[np.uint64(rank if side > 0 else end - rank)]
            last = suffix if suffix > size else last
            nearest[np.uint64(min(suffix, size))] = last
        length = 0
        for i in range(size):
            place = np.int64(nearest[i])
            length = max(length - 1, 0) if place < end else 0
            while joined[np.uint64(i + length)] == joined[np.uint64(place + length)]:
                length += 1
            matches[1, i] = place - size - 1 if length > matches[0, i] else matches[1, i]
            matches[0, i] = max(matches[0, i], length)
    return matches


@kernel
def sum_triangles(lengths: np.ndarray) -> tuple[int, int]:
    """Return the total for these match lengths, as its high part and its LOW_BITS."""
    high = low = 0
    for length in lengths:
        low += triangle(length)
        high, low = high + (low >> LOW_BITS), low & ((1 << LOW_BITS) - 1)
    return high, low
