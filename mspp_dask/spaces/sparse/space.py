"""The space of sparse rows, which are held as SciPy's CSR arrays from the input to the score."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np

from mspp_dask.io.matrix import Matrix
from mspp_dask.io.sparse import canonical, sparse_rows, with_sorted_indices
from mspp_dask.registry import METRICS
from mspp_dask.settings import PointSettings
from mspp_dask.simd.arrays import read_only
from mspp_dask.spaces import row_states, transforms
from mspp_dask.spaces.base import LARGEST_FACTOR, RowView, Scorer, Space
from mspp_dask.spaces.encoders import HashCode
from mspp_dask.spaces.pilot import PROBES, Pilot
from mspp_dask.spaces.sparse import kernels
from mspp_dask.spaces.sparse.kernels import Rows
from mspp_dask.spaces.sparse.minhash import MINHASH_VALUE, MinHashCode
from mspp_dask.spaces.sparse.pilot import SparsePilot, count_meetings
from mspp_dask.spaces.sparse.scores import Measure, score_pairs, scoring_room

KINDS = {
    "distance": kernels.EUCLIDEAN,
    "angle": kernels.COSINE,
    "correlation": kernels.PEARSON,
    "product": kernels.DOT,
    "overlap": kernels.JACCARD,
    "bits": kernels.HAMMING,
}
# Rows are searched as dense ones if they are this narrow, or if this share of values is stored.
NARROW, DENSE_SHARE = 256, 1 / 20
READ_VALUE, SCORE_VALUE = 30, 6  # Nanoseconds for a stored value.
PILOT_VALUES, SCORED_ROWS = 2**14, 64  # On either side of the pilot.


@dataclass(frozen=True)
class SparseSpace(Space):
    """Prepared rows have ascending indices of int64, values of float64 and no stored zeros."""

    mean_stored: int  # The stored values in a row.

    @classmethod
    def of(cls, matrices: list[Matrix], settings: PointSettings) -> "Space | None":
        if not any(matrix.is_sparse for matrix in matrices):
            return None
        attributes = matrices[0].shape[1]
        # A dense second set is taken to be like the sparse one.
        sparse = [matrix for matrix in matrices if matrix.is_sparse]
        rows = sum(matrix.shape[0] for matrix in sparse)
        stored = sum(matrix.shape[0] * matrix.stored_width for matrix in sparse) / max(rows, 1)
        space = cls(settings, attributes, np.dtype(np.float64), max(ceil(stored), 1))
        if space.kind >= kernels.JACCARD:  # Their rows in the registry try packed bits first.
            return space
        needs_dense = settings.maf or settings.chosen_method not in ("auto", "exact")
        quicker_dense = attributes <= NARROW or stored > DENSE_SHARE * attributes
        return None if needs_dense or quicker_dense else space

    @property
    def kind(self) -> int:
        """The metric, as the kernels know it."""
        return KINDS[METRICS[self.settings.metric].compares]

    @property
    def measure(self) -> Measure:
        return Measure(self.kind, self.absolute, self.attributes, self.min_overlap)

    def arrays(self, values: Any, kind: int | None = None) -> Rows:
        """Return prepared rows as the kernels take them."""
        indptr, indices = (
            read_only(np.ascontiguousarray(each, np.int64))
            for each in (values.indptr, values.indices)
        )
        data, kind = read_only(values.data), self.kind if kind is None else kind
        moments = kernels.row_moments(indptr, data, self.attributes, kind)
        return Rows(indptr, indices, data, read_only(moments))

    def scorer(self, left: RowView, right: RowView) -> Scorer:
        mine = self.arrays(left.values)
        theirs = mine if right.values is left.values else self.arrays(right.values)
        room, measure = scoring_room(mine, theirs), self.measure

        def score(a: np.ndarray, b: np.ndarray, bound: np.ndarray) -> np.ndarray:
            scores = np.empty(len(a))
            a, b = left.rows[a].astype(np.int64), right.rows[b].astype(np.int64)
            score_pairs(mine, a, theirs, b, measure, room, scores)
            return scores

        return score

    def reading(self, matrix: Matrix) -> Matrix:
        # Without a budget to keep to, unsorted indices are sorted once and not in every pass.
        return sparse_rows(matrix if self.settings.memory else with_sorted_indices(matrix))

    @property
    def row_values(self) -> int:
        return self.mean_stored + 2

    @property
    def row_bytes(self) -> int:
        return 16 * self.row_values

    def prepare(self, block: Any) -> Any:
        values = _in_float64(block)
        for name in self.transforms:
            values.data = getattr(transforms, name)(values.data)
        return values

    def stack(self, blocks: list[Any]) -> RowView:
        from scipy.sparse import vstack

        return RowView.of(blocks[0] if len(blocks) == 1 else vstack(blocks, "csr"))

    def is_prepared(self, values: Any, on_cluster: bool) -> bool:
        return False

    def describe(self, values: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, pairwise = self.arrays(values), self.kind < kernels.DOT
        least = self.min_overlap * pairwise
        states, hashes = kernels.describe_rows(rows, self.attributes, self.kind, least)

        def having(entries: np.ndarray) -> np.ndarray:
            return np.searchsorted(rows.indptr, np.flatnonzero(entries), "right") - 1

        if not pairwise:
            missing = having(np.isnan(rows.data))
            states[missing[states[missing] <= row_states.FLAT]] = self.state_of_incomplete
        if self.kind == kernels.DOT:
            states[having(np.abs(rows.data) > LARGEST_FACTOR)] = row_states.INFINITE
        return states, rows.moments, hashes

    def raw_hashes(self, block: Any) -> np.ndarray:
        rows = self.arrays(_in_float64(block), kernels.EUCLIDEAN)
        return kernels.describe_rows(rows, self.attributes, kernels.EUCLIDEAN, 0)[1]

    def moments(self, block: Any) -> tuple[np.ndarray, np.ndarray]:
        values = _in_float64(block)
        rows = np.repeat(np.arange(values.shape[0]), np.diff(values.indptr))
        present = values.data == values.data

        def total(terms: np.ndarray) -> np.ndarray:
            return np.bincount(rows, np.where(present, terms, 0), values.shape[0])

        zeros = self.attributes - np.diff(values.indptr)
        counts = np.maximum(zeros + total(np.ones(1)), 1)
        with np.errstate(over="ignore"):
            means = total(values.data) / counts
            squares = total((values.data - means[rows]) ** 2) + zeros * means**2
        return self.attributes - counts.astype(np.int64), squares / counts

    def apply_filters(self, block: Any, states: np.ndarray) -> None:
        if least := self.settings.min_nonzero:
            values = _in_float64(block)
            counts = np.diff(np.r_[0, np.cumsum(values.data == values.data)][values.indptr])
            states[(counts < least) & (states <= row_states.INCOMPLETE)] = row_states.FEW_NONZERO

    @property
    def reasons(self) -> dict[int, str]:
        flat = {} if self.kind == kernels.PEARSON else {row_states.FLAT: "all zero"}
        return super().reasons | flat

    def hash_codes(
        self, pilot: Pilot, length: int, radius: float, seed: tuple[int, ...]
    ) -> Iterator[tuple[HashCode, float]]:
        if self.kind == kernels.JACCARD:
            yield MinHashCode(length, seed), length * (1 + MINHASH_VALUE * self.mean_stored)

    @property
    def read_cost(self) -> float:
        return READ_VALUE * self.row_values

    @property
    def score_cost(self) -> float:
        return 40 + SCORE_VALUE * self.row_values

    def pilot_rows(self, deep: bool) -> int:
        return int(np.clip(PILOT_VALUES // self.row_values, SCORED_ROWS, PROBES))

    def pilot(
        self,
        samples: list[RowView],
        points: int,
        neighbor_share: float | None,
        two_sets: bool,
        deep: bool,
    ) -> Pilot:
        few = [
            view._replace(rows=view.rows[:: 1 + len(view.rows) // SCORED_ROWS]) for view in samples
        ]
        scored = super().pilot(few, points, neighbor_share, two_sets, deep)
        meetings = count_meetings(samples[0].values, samples[1].values, self.kind < kernels.JACCARD)
        return SparsePilot(**vars(scored), meetings=meetings)


def _in_float64(block: Any) -> Any:
    values = canonical(block)
    values.data = np.ascontiguousarray(values.data, np.float64)
    return values
