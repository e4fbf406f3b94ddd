"""The space of rows of bits. The radius is the Hamming distance, or 1 less the Jaccard index."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mspp_dask.io.matrix import Matrix
from mspp_dask.registry import METRICS
from mspp_dask.settings import PointSettings
from mspp_dask.simd.arrays import read_only
from mspp_dask.spaces import row_states
from mspp_dask.spaces.base import RowView, Scorer, Space, salts
from mspp_dask.spaces.binary.codes import MinHashBits, SampledBits
from mspp_dask.spaces.binary.kernels import score_bits
from mspp_dask.spaces.encoders import HashCode
from mspp_dask.spaces.pilot import PROBES, Pilot
from mspp_dask.spaces.row_kernels import EUCLIDEAN, describe_rows

MOST_SPARSE_COLUMNS = 8192  # A wider sparse matrix is not packed.
# Nanoseconds to read a bit, to sample one, and to rank one set bit for one MinHash.
READ_BIT, SAMPLE_BIT, RANK_BIT = 0.4, 1.0, 0.1


@dataclass(frozen=True)
class BinaryPilot(Pilot):
    ones: float  # The mean number of set bits in a row.


@dataclass(frozen=True)
class BinarySpace(Space):
    """Prepared rows are 64-bit words, with a set bit for each value that is not zero."""

    @classmethod
    def of(cls, matrices: list[Matrix], settings: PointSettings) -> Space | None:
        sparse = any(matrix.is_sparse for matrix in matrices)
        if sparse and matrices[0].shape[1] > MOST_SPARSE_COLUMNS:
            return None
        return super().of(matrices, settings)

    @property
    def jaccard(self) -> bool:
        return METRICS[self.settings.metric].compares == "overlap"

    @property
    def words(self) -> int:
        return max(1, -(-self.attributes // 64))

    def scorer(self, left: RowView, right: RowView) -> Scorer:
        rows, jaccard = (read_only(left.values), read_only(right.values)), self.jaccard
        return lambda a, b, bound: score_bits(*rows, left.rows[a], right.rows[b], jaccard)

    @property
    def row_bytes(self) -> int:
        """A block of the exact search holds each row twice: as it is, and in bit slices."""
        return 16 * self.words

    def prepare(self, block: Any) -> np.ndarray:
        bits = block if block.dtype == bool else block != 0
        if self.attributes % 64:
            bits = np.pad(bits, ((0, 0), (0, -self.attributes % 64)))
        return read_only(np.packbits(bits, axis=None).view(np.uint64).reshape(-1, self.words))

    def is_prepared(self, values: Any, on_cluster: bool) -> bool:
        return False

    def describe(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        octets = values.view(np.uint8)
        states, normalisations, hashes = describe_rows(octets, EUCLIDEAN, 0, salts(8 * self.words))
        if self.jaccard:  # Two empty sets would score 0 / 0.
            states[~values.any(axis=1)] = row_states.FLAT
        return states, normalisations, hashes

    def apply_filters(self, block: Any, states: np.ndarray) -> None:
        super().apply_filters(block, states)
        if block.dtype == bool:
            return
        least, most = np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1)
        if block.dtype.kind == "f":
            states[np.isnan(block).any(axis=1)] = self.state_of_incomplete
        if self.jaccard:
            states[most == np.inf], states[least < 0] = row_states.INFINITE, row_states.NEGATIVE
        else:
            fractions = (
                ((block > 0) & (block < 1)).any(axis=1) if block.dtype.kind == "f" else False
            )
            states[(least < 0) | (most > 1) | fractions] = row_states.NOT_BITS

    @property
    def reasons(self) -> dict[int, str]:
        return super().reasons | {row_states.FLAT: "all zero"}

    @property
    def read_cost(self) -> float:
        return 30 + READ_BIT * self.attributes

    @property
    def score_cost(self) -> float:
        return 60 + self.words

    def pilot_rows(self, deep: bool) -> int:
        return PROBES * 3 // 4

    def pilot(
        self,
        samples: list[RowView],
        points: int,
        neighbor_share: float | None,
        two_sets: bool,
        deep: bool,
    ) -> Pilot:
        pilot = super().pilot(samples, points, neighbor_share, two_sets, deep)
        ones = np.concatenate([count_ones(view.take()) for view in samples])
        return BinaryPilot(**vars(pilot), ones=float(ones.mean()))

    def hash_codes(
        self, pilot: Pilot, length: int, radius: float, seed: tuple[int, ...]
    ) -> Iterator[tuple[HashCode, float]]:
        assert isinstance(pilot, BinaryPilot)
        if self.jaccard:
            yield MinHashBits(self.attributes, length, seed), length * RANK_BIT * (pilot.ones + 4)
        else:
            yield SampledBits(self.attributes, length, seed), length * SAMPLE_BIT


def count_ones(rows: np.ndarray) -> np.ndarray:
    """Return the number of set bits in each prepared row."""
    return np.bitwise_count(rows).sum(axis=1, dtype=np.int32)
