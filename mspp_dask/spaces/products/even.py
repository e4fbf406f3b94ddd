"""The inner product of rows that all have about one length, such as normalised embeddings.

A product then bounds the cosine closely, so these rows are searched as they would be by cosine,
with all the bounds and hash codes of dense rows, and only their scores are products.
"""

from dataclasses import dataclass

import numpy as np

from mspp_dask.simd.arrays import read_only
from mspp_dask.spaces import row_kernels, row_states
from mspp_dask.spaces.base import RowView, Scorer
from mspp_dask.spaces.dense.space import DenseSpace
from mspp_dask.spaces.products.kernels import inner_products

SLACK = 1e-8  # Taken off a cosine, to cover the rounding of a product and of the norms.


@dataclass(frozen=True)
class EvenProductSpace(DenseSpace):
    """A row of zeros stays at the origin, which is within the radius of a score of 0."""

    least: float  # The squared norms of the shortest row that is not zero, and of the longest.
    most: float

    @property
    def kind(self) -> int:
        return row_kernels.COSINE

    def scorer(self, left: RowView, right: RowView) -> Scorer:
        return product_scorer(left, right)

    def radius(self, loss: np.ndarray | float) -> np.ndarray:
        with np.errstate(over="ignore"):
            cosine = -np.divide(loss, np.where(np.less(loss, 0), self.most, self.least))
        return super().radius(SLACK - cosine)

    def loss_at(self, radius: float) -> float:
        loss = super().loss_at(radius) - SLACK
        return loss * (self.most if loss < 0 else self.least)

    def describe(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        states, normalisations, hashes = super().describe(values)
        states[states == row_states.FLAT] = row_states.COMPLETE
        return states, normalisations, hashes


def product_scorer(left: RowView, right: RowView) -> Scorer:
    rows = read_only(left.values), read_only(right.values)
    return lambda a, b, bound: inner_products(*rows, left.rows[a], right.rows[b])
