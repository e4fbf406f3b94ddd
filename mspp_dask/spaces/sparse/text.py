"""The space of texts, once `preparation/text` has turned them into sparse rows of shingles."""

from dataclasses import dataclass

import numpy as np

from mspp_dask.io.matrix import Matrix
from mspp_dask.settings import PointSettings
from mspp_dask.spaces import row_states
from mspp_dask.spaces.base import Space
from mspp_dask.spaces.sparse.space import SparseSpace


@dataclass(frozen=True)
class TextSpace(SparseSpace):
    """Its rows have far too many columns for any dense space to take over."""

    @classmethod
    def of(cls, matrices: list[Matrix], settings: PointSettings) -> Space | None:
        if not matrices[0].from_text:
            return None
        stored = max(matrix.stored_width for matrix in matrices)
        return cls(settings, matrices[0].shape[1], np.dtype(np.float64), stored)

    @property
    def min_overlap(self) -> int:
        return 0

    @property
    def reasons(self) -> dict[int, str]:
        return super().reasons | {row_states.FLAT: "empty text"}
