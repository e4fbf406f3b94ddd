"""The hash code of sets: one bit from each of many MinHashes (Broder 1997; Li and König 2010).

Two sets with Jaccard index J have the same least element under a random order with probability J,
and a bit of two different elements agrees half the time. So a bit differs with probability
(1 - J) / 2. Each bit has an order of its own, as one-permutation shortcuts would link the bits.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mspp_dask.simd.arrays import read_only
from mspp_dask.spaces.encoders import HashCode
from mspp_dask.spaces.sparse.minhash_kernels import minhash_bits

MINHASH_VALUE = 0.06  # Nanoseconds for one element and one bit.
COLLISION = 1e-4  # Elements are hashed to 32 bits. This allows for two of a set that collide.


@dataclass(frozen=True)
class MinHashCode(HashCode):
    length: int
    seed: tuple[int, ...]

    def flip_probability(self, radius: np.ndarray | float) -> np.ndarray:
        return np.minimum(np.divide(radius, 2) + COLLISION, 0.5)

    def describe(self) -> dict[str, Any]:
        return {"code": "minhash", "code_bits": self.length}

    def encode(self, values: Any, normalisations: np.ndarray, out: np.ndarray) -> None:
        random = np.random.default_rng(self.seed)
        salt = random.integers(2**64, dtype=np.uint64)
        factors, offsets = random.integers(2**32, size=(2, self.length), dtype=np.uint32)
        rows = (
            read_only(each.astype(np.int64, copy=False)) for each in (values.indptr, values.indices)
        )
        minhash_bits(*rows, salt, factors | 1, offsets, out)
