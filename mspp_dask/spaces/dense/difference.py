"""The space in which a pair is close if its correlation differs between two groups of columns."""

from dataclasses import dataclass, replace

import numpy as np

from mspp_dask.simd.arrays import read_only
from mspp_dask.spaces.base import RowView, Scorer
from mspp_dask.spaces.dense.incomplete import Segment
from mspp_dask.spaces.dense.space import IncompleteSpace

LEAST_GROUP = 4  # Fisher's z has a variance of 1 / (n - 3).


@dataclass(frozen=True)
class DifferenceSpace(IncompleteSpace):
    """The score is half the correlation on the first `split` attributes less half that on the rest.

    So it lies between -1 and 1 as a correlation does, but equal rows score 0.
    """

    split: int

    @property
    def has_perfect_score(self) -> bool:
        return False

    @property
    def segments(self) -> tuple[Segment, ...]:
        groups = (0, self.split, 0.5), (self.split, self.attributes - self.split, -0.5)
        return tuple(
            Segment(start, width, max((width + 1) // 2, LEAST_GROUP), weight)
            for start, width, weight in groups
        )

    def scorer(self, left: RowView, right: RowView) -> Scorer:
        first, second = (self.segment_scorer(left, right, each) for each in self.segments)
        unbounded = np.full(1, np.inf)
        return lambda a, b, bound: (first(a, b, unbounded) - second(a, b, unbounded)) / 2

    def describe(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A row has the worse of its two states, and both normalisations side by side."""
        states, normalisations, hashes = zip(
            *(
                IncompleteSpace(
                    replace(self.settings, min_overlap=each.min_overlap), each.width, self.dtype
                ).describe(read_only(np.ascontiguousarray(values[:, each.columns])))
                for each in self.segments
            ),
            strict=True,
        )
        return np.maximum(*states), np.hstack(normalisations), hashes[0] + 3 * hashes[1]
