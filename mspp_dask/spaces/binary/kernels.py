"""Kernels on rows of bits, which are packed into 64-bit words."""

import numpy as np

from mspp_dask.simd.jit import kernel
from mspp_dask.simd.scalars import lowest_bit, popcount, prefetch

AHEAD = 8  # Rows are fetched so many pairs before they are scored.


@kernel
def score_bits(
    left: np.ndarray, right: np.ndarray, a: np.ndarray, b: np.ndarray, jaccard: bool
) -> np.ndarray:
    """Score rows `a` of `left` against rows `b` of `right`.

    The Jaccard index is a single division, so 7 of 10 gives the very float that 0.7 is read as.
    """
    scores, words = np.empty(len(a)), left.shape[1]
    for p in range(len(a)):
        ahead = min(p + AHEAD, len(a) - 1)
        for k in range(0, min(words, 32), 8):
            prefetch(left, a[ahead] * words + k)
            prefetch(right, b[ahead] * words + k)
        x, y, both, either = left[a[p]], right[b[p]], 0, 0
        for k in range(words):
            both += popcount(x[k] & y[k])
            either += popcount(x[k] | y[k])
        scores[p] = both / either if jaccard else either - both
    return scores


@kernel
def min_hash_bits(rows: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return, for each column of `ranks`, the parity of the least rank of a row's set bits."""
    parities = np.empty((len(rows), ranks.shape[1]), np.uint8)
    least = np.empty(ranks.shape[1], np.uint32)
    for r in range(len(rows)):
        least[:] = 2**32 - 1
        for k in range(rows.shape[1]):
            word = rows[r, k]
            while word:
                own = ranks[64 * k + lowest_bit(word)]
                word &= word - np.uint64(1)
                for c in range(len(least)):
                    least[c] = min(least[c], own[c])
        for c in range(len(least)):
            parities[r, c] = least[c] & 1
    return parities
