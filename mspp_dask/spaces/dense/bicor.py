"""The spaces of the biweight midcorrelation (Langfelder and Horvath 2012), as WGCNA computes it.

It is the cosine of rows that are centred on their median, and in which outliers are weighted down.
"""

from dataclasses import dataclass

import numpy as np

from mspp_dask.spaces import row_states
from mspp_dask.spaces.base import RowView, Scorer, Space
from mspp_dask.spaces.dense.bicor_kernels import score_shared
from mspp_dask.spaces.dense.space import DenseSpace


@dataclass(frozen=True)
class BicorSpace(DenseSpace):
    def with_missing_values(self) -> Space:
        return PairwiseBicorSpace(self.settings, self.attributes, self.dtype)

    def for_any_pair(self) -> Space:
        return self.with_missing_values()

    @property
    def reasons(self) -> dict[int, str]:
        return super().reasons | {row_states.FLAT: "constant"}


@dataclass(frozen=True)
class PairwiseBicorSpace(Space):
    """Medians and weights come from the attributes that both rows have, so no bound holds."""

    @property
    def transforms(self) -> list[str]:
        return super().transforms[:-1]

    @property
    def score_cost(self) -> float:
        return 50 * self.attributes

    def prepare(self, block: np.ndarray) -> np.ndarray:
        return super().prepare(block).astype(np.float64)

    def scorer(self, left: RowView, right: RowView) -> Scorer:
        rows = [_with_order(view.take()) for view in (left, right)]
        return lambda a, b, bound: score_shared(*rows[0], *rows[1], a, b, self.min_overlap)

    def radius(self, loss: np.ndarray | float) -> np.ndarray:
        return DenseSpace(self.settings, self.attributes, self.dtype).radius(loss)


def _with_order(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return values, np.argsort(values, axis=1).astype(np.int32)
