"""The spaces of raw counts: as they are stored, and as their Pearson residuals.

A score equals the correlation of the dense rows that `preparation/depth.py` and
`preparation/covariates.py` would give, but it takes time only for the stored counts and for each
distinct depth.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, vstack

from mspp_dask.io.matrix import Matrix
from mspp_dask.io.sparse import sparse_rows
from mspp_dask.settings import PointSettings
from mspp_dask.spaces import row_states
from mspp_dask.spaces.base import RowView, Scorer, Space
from mspp_dask.spaces.residuals import kernels
from mspp_dask.spaces.residuals.kernels import BASELINE_SQUARES, CUBES, SQUARES

NEGLIGIBLE = 1e-12  # A share of a sum of squares that rounding can explain.


@dataclass(frozen=True)
class CountSpace(Space):
    """Reads rows as they are stored, sparse or dense, for a pass that only describes them."""

    stored: int  # Values in an average row.

    @classmethod
    def of(cls, matrices: list[Matrix], settings: PointSettings) -> Space:
        (matrix,) = matrices
        return cls(settings, matrix.shape[1], np.dtype(np.float32), matrix.stored_width)

    def scorer(self, left: RowView, right: RowView) -> Scorer:
        raise NotImplementedError("Raw counts have no score.")

    @property
    def row_values(self) -> int:
        return max(self.stored, 1)

    def reading(self, matrix: Matrix) -> Matrix:
        return sparse_rows(matrix)


class Model(NamedTuple):
    """The expected counts and their variance, as `kernels.py` describes them."""

    depths: np.ndarray
    levels: np.ndarray
    sizes: np.ndarray
    theta: float
    least_variance: float


class Axes(NamedTuple):
    """Orthonormal vectors over the attributes, in the two forms that the kernels take."""

    basis: np.ndarray
    level_basis: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray, model: Model) -> Self:
        by_level = [np.bincount(model.levels, each, len(model.depths)) for each in vectors]
        return cls(np.ascontiguousarray(vectors.T), np.array(by_level))


@dataclass(frozen=True, eq=False)
class ResidualSpace(CountSpace):
    """Counts must be whole, below 2²⁴ and never missing, so that float32 holds them."""

    model: Model
    removed: Axes  # They span a constant and the covariates.

    @classmethod
    def fit(
        cls,
        counts: Space,
        settings: PointSettings,
        totals: np.ndarray,
        removed: np.ndarray,
        variance: tuple[float, float],
    ) -> Self:
        """Take the `totals` of the columns, and the theta and the floor of the `variance`."""
        depths, levels, sizes = np.unique(totals, return_inverse=True, return_counts=True)
        theta, least = map(float, variance)
        model = Model(depths / totals.sum(), levels.astype(np.int32), 1.0 * sizes, theta, least)
        shape = counts.attributes, counts.dtype, counts.row_values
        return cls(settings, *shape, model, Axes.of(removed, model))

    @property
    def has_perfect_score(self) -> bool:
        """Equal rows are so rare that they are not looked for."""
        return False

    @property
    def row_bytes(self) -> int:
        return 8 * self.row_values

    @property
    def score_cost(self) -> float:
        return 3.0 * (len(self.model.depths) + self.stored)

    def pilot_rows(self, deep: bool) -> int:
        return 24

    def prepare(self, block: Any) -> Any:
        indices, indptr = (x.astype(np.int32, copy=False) for x in (block.indices, block.indptr))
        values = csr_array(
            (block.data.astype(np.float32, copy=False), indices, indptr), block.shape
        )
        if not values.has_canonical_format:
            values = values.copy()
            values.sum_duplicates()
        return values

    def stack(self, blocks: list[Any]) -> RowView:
        return RowView.of(blocks[0] if len(blocks) == 1 else vstack(blocks, format="csr"))

    def is_prepared(self, values: Any, on_cluster: bool) -> bool:
        return False

    def describe(self, values: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count = values.shape[0]
        states = np.where(values.sum(axis=1) > 0, row_states.COMPLETE, row_states.FLAT)
        hashes = np.zeros((count, 2), np.uint64)
        return states.astype(np.uint8), np.zeros((count, 3)), hashes

    def sums(self, view: RowView, positions: np.ndarray, axes: Axes) -> tuple[np.ndarray, ...]:
        """Return what `kernels.sum_rows` does, and the length of each row without `removed`.

        The first of `axes` must be those. The length is NaN if nothing is left of the row.
        """
        rows, model = view.rows[positions].astype(np.int32), tuple(self.model)
        sums, of_baseline, of_spikes = kernels.sum_rows(arrays_of(view), rows, model, *axes)
        removed = (of_baseline + of_spikes)[:, : len(self.removed.level_basis)]
        squares = sums[:, SQUARES] - np.square(removed).sum(axis=1)
        sound = squares > NEGLIGIBLE * (sums[:, SQUARES] + sums[:, BASELINE_SQUARES])
        return sums, of_baseline, of_spikes, np.sqrt(np.where(sound, squares, np.nan))

    def scorer(self, left: RowView, right: RowView) -> Scorer:
        def side(view: RowView, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            distinct, places = np.unique(positions, return_inverse=True)
            _, of_baseline, of_spikes, lengths = self.sums(view, distinct, self.removed)
            return (of_baseline + of_spikes)[places], lengths[places]

        def score(a: np.ndarray, b: np.ndarray, bound: np.ndarray) -> np.ndarray:
            order, products = np.argsort(a, kind="stable"), np.empty(len(a))
            ends = left.rows[a[order]].astype(np.int32), right.rows[b[order]].astype(np.int32)
            rows = arrays_of(left), arrays_of(right)
            products[order] = kernels.residual_products(*rows, *ends, tuple(self.model))
            (x, x_length), (y, y_length) = side(left, a), side(right, b)
            return np.clip((products - (x * y).sum(axis=1)) / (x_length * y_length), -1, 1)

        return score

    def third_moments(self, block: Any) -> np.ndarray:
        """Those of the residuals before covariates are removed, which hardly changes them."""
        view, n = RowView.of(self.prepare(block)), self.attributes
        constant = Axes.of(np.full((1, n), 1 / n), self.model)
        rows = arrays_of(view), view.rows, tuple(self.model)
        sums, of_baseline, of_spikes = kernels.sum_rows(*rows, *constant)
        mean = (of_baseline + of_spikes)[:, 0]
        cubes = sums[:, CUBES] - 3 * mean * sums[:, SQUARES] + 2 * n * mean**3
        return cubes / (sums[:, SQUARES] - n * mean**2) ** 1.5


def arrays_of(view: RowView) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The arrays of a view's CSR matrix, in the types that the kernels are compiled for."""
    values, typed = view.values, partial(np.require, requirements="CW")
    return typed(values.indptr, np.int64), typed(values.indices, np.int32), typed(values.data)
