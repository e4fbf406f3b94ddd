"""The space of the windows of one series or two."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import Delayed

from mspp_dask.io.matrix import Matrix
from mspp_dask.settings import PointSettings
from mspp_dask.spaces.base import Space
from mspp_dask.spaces.dense.pca_bound import PcaBound
from mspp_dask.spaces.dense.space import DenseSpace
from mspp_dask.spaces.encoders import Encoder
from mspp_dask.spaces.windows.series import Windows
from mspp_dask.spaces.windows.sliding import encode_windows

LEAST_WIDTH = 64  # It is quicker to copy narrower windows than to slide over them.
SLIDING_ROWS = 2**15  # The windows in a block.
SLIDE_POINT, SLIDE_COMPONENT = 150, 6  # Nanoseconds for a window, and for each of its components.


@dataclass(frozen=True)
class WindowSpace(DenseSpace):
    """Dense rows that are scored where they lie in the series, and reduced by sliding along it."""

    @classmethod
    def of(cls, matrices: list[Matrix], settings: PointSettings) -> Space | None:
        windows = all(isinstance(matrix.values, Windows) for matrix in matrices)
        space = super().of(matrices, settings) if windows else None
        return None if space is None or space.transforms else space

    def is_prepared(self, values: Any, on_cluster: bool) -> bool:
        return True

    def encoding_shortcut(
        self, values: Delayed | None, count: int, encoder: Encoder | None, most_rows: int
    ) -> tuple[da.Array, Callable[..., np.ndarray], Delayed] | None:
        if values is None or not self._slides(encoder):
            return None
        offsets = da.arange(count, chunks=min(SLIDING_ROWS, most_rows))[:, None]
        return offsets, encode_windows, values

    def reduction_cost(self, bound: PcaBound) -> float:
        if self._slides(bound):
            return SLIDE_POINT + SLIDE_COMPONENT * bound.depth
        return super().reduction_cost(bound)

    def _slides(self, encoder: Encoder | None) -> bool:
        settings = self.settings
        filtered = settings.distinct or settings.min_nonzero or settings.maf
        plain = settings.metric in ("euclidean", "pearson") and not filtered
        projects = isinstance(encoder, PcaBound) and encoder.directions is not None
        return plain and projects and self.attributes >= LEAST_WIDTH
