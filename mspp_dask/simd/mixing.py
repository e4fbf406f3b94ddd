"""The function that kernels use to turn a word into a random-looking one."""

import numpy as np

from mspp_dask.simd.jit import kernel


@kernel(inline="always")
def mix(word: np.uint64) -> np.uint64:
    """Permute the 64-bit words, so that every bit of the result depends on every bit given."""
    word = (word ^ (word >> np.uint64(32))) * np.uint64(0xD1342543DE82EF95)
    word = (word ^ (word >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
    return word ^ (word >> np.uint64(32))
