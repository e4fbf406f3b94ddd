"""The kernel that computes one-bit MinHashes."""

import numpy as np

from mspp_dask.simd.jit import kernel
from mspp_dask.simd.mixing import mix


@kernel
def minhash_bits(
    indptr: np.ndarray,
    indices: np.ndarray,
    salt: np.uint64,
    factors: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write a bit for each row and each odd factor.

    Elements are first hashed to random words, so one product and sum is enough to order them anew.
    """
    least = np.empty(len(factors), np.uint32)
    for row in range(len(indptr) - 1):
        least[:] = 2**32 - 1
        for column in indices[indptr[row] : indptr[row + 1]]:
            element = np.uint32(mix(mix(np.uint64(column) ^ salt)))
            for k in range(len(least)):
                least[k] = min(least[k], np.uint32(element * factors[k] + offsets[k]))
        for word in range(out.shape[1]):
            bits = np.uint64(0)
            for k in range(32):
                own = np.uint64(least[32 * word + k]) << np.uint64(32) | offsets[32 * word + k]
                bits |= mix(own) >> np.uint64(63) << np.uint64(k)
            out[row, word] = bits
