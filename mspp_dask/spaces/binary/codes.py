"""Hash codes of rows of bits: sampled bits for Hamming distance, and MinHash bits for Jaccard."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from mspp_dask.spaces.binary.kernels import min_hash_bits
from mspp_dask.spaces.encoders import HashCode


@dataclass(frozen=True)
class SampledBits(HashCode):
    """Bits of the row, drawn with replacement (Indyk and Motwani 1998)."""

    attributes: int
    length: int
    seed: tuple[int, ...]

    def flip_probability(self, radius: np.ndarray | float) -> np.ndarray:
        return np.minimum(np.floor(radius) / self.attributes, 1)

    def describe(self) -> dict[str, Any]:
        return {"code": "sampled", "code_bits": self.length}

    def encode(self, values: np.ndarray, normalisations: np.ndarray, out: np.ndarray) -> None:
        chosen = np.random.default_rng(self.seed).integers(self.attributes, size=self.length)
        masks = (128 >> chosen % 8).astype(np.uint8)
        bits = values.view(np.uint8).take(chosen // 8, axis=1) & masks
        out[:] = np.packbits(bits, axis=1).view(np.uint32)


@dataclass(frozen=True)
class MinHashBits(HashCode):
    """One bit of each of many independent MinHashes (Li and König 2010).

    Two rows have the same MinHash with probability J, and otherwise the same bit half the time.
    """

    attributes: int
    length: int
    seed: tuple[int, ...]

    @property
    def projections(self) -> int:
        return self.length

    def flip_probability(self, radius: np.ndarray | float) -> np.ndarray:
        return np.minimum(radius, 1) / 2

    def describe(self) -> dict[str, Any]:
        return {"code": "minhash", "code_bits": self.length}

    def encode(self, values: np.ndarray, normalisations: np.ndarray, out: np.ndarray) -> None:
        ranks = _draw_ranks(self.seed, 64 * values.shape[1], self.length)
        out[:] = np.packbits(min_hash_bits(values, ranks), axis=1).view(np.uint32)


@lru_cache(maxsize=1)
def _draw_ranks(seed: tuple[int, ...], bits: int, length: int) -> np.ndarray:
    return np.random.default_rng(seed).integers(2**32, size=(bits, length), dtype=np.uint32)
