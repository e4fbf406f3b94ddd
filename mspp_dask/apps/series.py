"""Reads a time series, and tracks which of its windows a motif can still use."""

from typing import Any

import numpy as np

from mspp_dask.apps.times import check_times
from mspp_dask.errors import InputError
from mspp_dask.io.inputs import open_series
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.spaces.row_kernels import LARGEST, PEARSON, row_normalisation
from mspp_dask.spaces.windows.series import Windows, window_sums


class Series:
    """A series, and which of its windows can still be part of a motif."""

    def __init__(self, data: Any, reading: ReadSettings, window: int) -> None:
        column = open_series(data, reading)
        check_times(data, reading, column.source)
        self.values = values = np.ascontiguousarray(column.values).ravel()
        self.window, self.source, self.notes = window, column.source, column.notes
        if len(values) < window:
            raise InputError(
                f"window={window:,} is longer than the {len(values):,} values of {self.source}. "
                "Shorten it."
            )
        if len(wild := np.flatnonzero(np.abs(values) > LARGEST)):
            raise InputError(
                f"The value at offset {wild[0]} of {self.source} is infinite. "
                "Make it a gap (NaN), or correct it."
            )
        self.gapped = window_sums(np.isnan(values), window) > 0
        self.flat = window_sums(values[1:] != values[:-1], window - 1) == 0
        self.free = ~self.gapped & ~self.flat

    @property
    def matrix(self) -> Matrix:
        windows = Windows(self.values, self.window)
        return Matrix(windows, source=self.source, notes=self.notes, in_memory=True)

    def take(self, offset: int) -> None:
        """Mark every window that overlaps the one at `offset` as used."""
        self.free[max(0, offset - self.window + 1) : offset + self.window] = False

    def shape_at(self, offset: int, raw: bool) -> np.ndarray:
        """Return the window at `offset`, z-normalised unless `raw`."""
        values = self.values[offset : offset + self.window]
        if raw:
            return values
        shift, mean, scale = row_normalisation(values.copy(), PEARSON)
        return ((values - shift) - mean) * scale * np.sqrt(self.window)
