"""The space of genotypes, held in bits, under Pearson's correlation.

It has no hash codes and no principal components, so it takes only searches within `max_apart`.
Missing calls cost it little, and so a variant that has some counts as complete.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.labels import are_variants
from mspp_dask.io.mapped import MappedRows
from mspp_dask.io.matrix import Matrix, read_rows
from mspp_dask.io.sources import BLOCK_VALUES, Source, cut
from mspp_dask.registry import METRICS
from mspp_dask.settings import PointSettings
from mspp_dask.simd.arrays import read_only
from mspp_dask.spaces import row_states
from mspp_dask.spaces.base import RowView, Scorer, Space, salts
from mspp_dask.spaces.genotypes import kernels
from mspp_dask.spaces.genotypes.kernels import COUNTS, MISSING, ONES, SIGN, TWOS
from mspp_dask.spaces.row_kernels import EUCLIDEAN, describe_rows


class BedRows(Source):
    """Genotypes in PLINK's codes. A source that stores them so has `read_bed(start, stop)`."""

    dtype = np.dtype(np.uint8)

    def __init__(self, source: Any) -> None:
        self.source, self.path = source, getattr(source, "path", Source.path)
        self.shape = source.shape[0], -(-source.shape[1] // 4)

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        if read_bed := getattr(self.source, "read_bed", None):
            return read_bed(rows.start, rows.stop)[:, columns]
        parts = []
        for some in cut(rows, max(1, BLOCK_VALUES // 4 // self.source.shape[1])):
            values = np.ascontiguousarray(read_rows(self.source, some.start, some.stop), np.float32)
            codes, valid = kernels.to_codes(read_only(values))
            if not valid:
                raise InputError(
                    f"{self.path} is marked as genotypes, but has values other than 0, 1 and 2. "
                    "Give method scan, which takes any numbers."
                )
            parts.append(codes[:, columns])
        return np.concatenate(parts)


@dataclass(frozen=True)
class GenotypeSpace(Space):
    @classmethod
    def of(cls, matrices: list[Matrix], settings: PointSettings) -> Space | None:
        near = getattr(settings, "max_apart", None) is not None
        # Prepared values, such as residuals, are mapped, and are no longer counts.
        packed = are_variants(matrices) and all(
            m.genotypes
            and m.shape[1] > 1
            and isinstance(m.values, Source | np.ndarray)
            and not isinstance(m.values, MappedRows)
            for m in matrices
        )
        plain = not (settings.log1p or settings.distinct or METRICS[settings.metric].transform)
        if near and packed and plain and settings.chosen_method in ("auto", "exact"):
            return cls(settings, matrices[0].shape[1], np.dtype(np.uint8))
        return None

    def reading(self, matrix: Matrix) -> Matrix:
        if matrix.shape[1] != self.attributes:  # These are some rows of such a matrix.
            return matrix
        return matrix.with_values(BedRows(matrix.values))

    def for_subset(self, settings: PointSettings) -> Space:
        return replace(self, settings=settings)

    def scorer(self, left: RowView, right: RowView) -> Scorer:
        planes, sizes = (left.values, right.values), (self.attributes, self.min_overlap)
        planes = read_only(planes[0]), read_only(planes[1])
        return lambda a, b, bound: kernels.score_variants(
            *planes, left.rows[a], right.rows[b], *sizes
        )

    @property
    def row_values(self) -> int:
        return -(-self.attributes // 4)

    @property
    def row_bytes(self) -> int:
        return 8 * (6 * -(-self.attributes // 128) + COUNTS)

    @property
    def score_cost(self) -> float:
        return 20 + self.attributes / 40

    def prepare(self, block: Any) -> np.ndarray:
        return kernels.to_planes(read_only(np.ascontiguousarray(block, np.uint8)), self.attributes)

    def is_prepared(self, values: Any, on_cluster: bool) -> bool:
        return False

    def _tally(self, planes: np.ndarray) -> np.ndarray:
        """Count each variant's calls of no, one and two minor alleles."""
        ones, twos = planes[:, ONES], planes[:, TWOS]
        return np.array([self.attributes - planes[:, MISSING] - ones - twos, ones, twos])

    def states(self, block: Any) -> np.ndarray:
        states = self._own_states(planes := self.prepare(block))
        self._filter(planes, states)
        return states

    def _own_states(self, planes: np.ndarray) -> np.ndarray:
        tally, states = self._tally(planes), np.zeros(len(planes), np.uint8)
        if self.settings.missing != "pairwise":
            states[planes[:, MISSING] > 0] = row_states.INCOMPLETE
        states[np.count_nonzero(tally, axis=0) < 2] = row_states.FLAT
        states[tally.sum(axis=0) < self.min_overlap] = row_states.EMPTY
        return states

    def describe(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._own_states(values), np.empty((len(values), 3)), _hashes(values)

    def raw_hashes(self, block: Any) -> np.ndarray:
        return _hashes(self.prepare(block))

    def moments(self, block: Any) -> tuple[np.ndarray, np.ndarray]:
        tally = self._tally(self.prepare(block))
        counts = np.maximum(tally.sum(axis=0), 1)
        sums, squares = tally[1] + 2 * tally[2], tally[1] + 4 * tally[2]
        return self.attributes - counts, (counts * squares - sums**2) / counts**2

    def apply_filters(self, block: Any, states: np.ndarray) -> None:
        if self.settings.maf or self.settings.min_nonzero:
            self._filter(self.prepare(block), states)

    def _filter(self, planes: np.ndarray, states: np.ndarray) -> None:
        nones, ones, twos = self._tally(planes)
        nonzero = ones + np.where(planes[:, SIGN] > 0, twos, nones)
        few = nonzero < self.settings.min_nonzero
        states[few & (states <= row_states.INCOMPLETE)] = row_states.FEW_NONZERO
        rare = (ones + 2 * twos) / np.maximum(2 * (nones + ones + twos), 1) < self.settings.maf
        states[rare & (states <= row_states.INCOMPLETE)] = row_states.RARE


def _hashes(planes: np.ndarray) -> np.ndarray:
    halves = read_only(planes.view(np.uint32).astype(np.float64))
    return describe_rows(halves, EUCLIDEAN, 0, salts(halves.shape[1]))[2]
