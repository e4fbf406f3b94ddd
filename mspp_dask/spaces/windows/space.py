"""The space of the windows of one series or two."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import Delayed

from mspp_dask.io.matrix import Matrix
from mspp_dask.settings import PointSettings
from mspp_dask.spaces.base import RowView, Scorer, Space
from mspp_dask.spaces.dense.pca_bound import PcaBound
from mspp_dask.spaces.dense.space import DenseSpace
from mspp_dask.spaces.encoders import Encoder
from mspp_dask.spaces.windows.kernels import window_distances
from mspp_dask.spaces.windows.series import Windows
from mspp_dask.spaces.windows.sliding import encode_windows

LEAST_WIDTH = 64  # It is quicker to copy narrower windows than to slide over them.
SLIDING_ROWS = 2**15  # The windows in a block.
SCORE_VALUE = 0.35  # Nanoseconds for each value of a pair that is scored.
SLIDE_POINT, SLIDE_COMPONENT = 150, 6  # Nanoseconds for a window, and for each of its components.


@dataclass(frozen=True)
class WindowSpace(DenseSpace):
    """Dense rows that are scored where they lie in the series, and reduced by sliding along it."""

    @classmethod
    def of(cls, matrices: list[Matrix], settings: PointSettings) -> Space | None:
        """Take windows under the Euclidean metric, if only those with gaps are to be left out."""
        windows = all(isinstance(matrix.values, Windows) for matrix in matrices)
        filtered = settings.distinct or settings.min_nonzero or settings.maf or settings.log1p
        plain = settings.metric == "euclidean" and settings.missing == "skip" and not filtered
        return super().of(matrices, settings) if windows and plain else None

    def scorer(self, left: RowView, right: RowView) -> Scorer:
        if not isinstance(left.values, Windows):  # The rows have been copied.
            return super().scorer(left, right)
        distances = distances_between(left.values, right.values)
        return lambda a, b, bound: distances(left.rows[a], right.rows[b])

    def is_prepared(self, values: Any, on_cluster: bool) -> bool:
        return True

    def encoding_shortcut(
        self, values: Delayed | None, count: int, encoder: Encoder | None, most_rows: int
    ) -> tuple[da.Array, Callable[..., np.ndarray], Delayed] | None:
        if values is None or not (encoder is None or self._slides(encoder)):
            return None
        offsets = da.arange(count, chunks=min(SLIDING_ROWS, most_rows))[:, None]
        return offsets, encode_windows, values

    @property
    def score_cost(self) -> float:
        return 60 + SCORE_VALUE * self.attributes

    @property
    def random_access(self) -> bool:
        """A sample needs this: a run of windows holds little but the shifts of one shape."""
        return True

    def reduction_cost(self, bound: PcaBound) -> float:
        if self._slides(bound):
            return SLIDE_POINT + SLIDE_COMPONENT * bound.depth
        return super().reduction_cost(bound)

    def _slides(self, encoder: Encoder | None) -> bool:
        projects = isinstance(encoder, PcaBound) and encoder.directions is not None
        return projects and self.attributes >= LEAST_WIDTH


def distances_between(
    left: Windows, right: Windows
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Return a function that gives the exact distances of the windows at two arrays of offsets."""
    mine, theirs = (np.zeros((len(w) * w.normalised, w.channels, 2)) for w in (left, right))
    given = left.series, right.series, left.width, mine, mine if left is right else theirs
    return lambda a, b: window_distances(*given, a.astype(np.int32), b.astype(np.int32))
