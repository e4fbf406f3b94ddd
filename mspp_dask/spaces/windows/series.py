"""Presents the windows of a series as the rows of a matrix, without copying them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mspp_dask.simd.arrays import read_only
from mspp_dask.spaces.windows.kernels import normalised_windows


@dataclass(frozen=True, eq=False)
class Windows:
    """Row k is `series[:, k : k + width]`, with each channel z-normalised if `normalised`.

    `series` has a row for each channel, or is one channel on one axis.
    """

    series: np.ndarray
    width: int
    normalised: bool = False

    def __post_init__(self) -> None:
        series = np.ascontiguousarray(np.atleast_2d(self.series), np.float64)
        object.__setattr__(self, "series", read_only(series))

    @property
    def channels(self) -> int:
        return len(self.series)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.channels * self.width

    @property
    def dtype(self) -> np.dtype:
        return self.series.dtype

    @property
    def nbytes(self) -> int:
        return self.series.nbytes

    def __len__(self) -> int:
        return self.series.shape[1] - self.width + 1

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        offsets: Any = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        if self.normalised:
            values = normalised_windows(self.series, self.width, offsets.astype(np.int64))
        else:
            values = sliding_window_view(self.series, self.width, 1).swapaxes(0, 1)[offsets]
        return values.reshape(len(offsets), self.shape[1])

    def part(self, start: int, stop: int) -> "Windows":
        return replace(self, series=self.series[:, start : stop + self.width - 1])

    def gapped(self) -> np.ndarray:
        """Tell which windows have a missing value."""
        return _hold_any(np.isnan(self.series).any(axis=0), self.width)

    def flat(self) -> np.ndarray:
        """Tell which windows are constant in every channel."""
        return ~_hold_any((self.series[:, 1:] != self.series[:, :-1]).any(axis=0), self.width - 1)


def _hold_any(marks: np.ndarray, width: int) -> np.ndarray:
    """Tell which runs of `width` marks hold one that is set, by doubling the width."""
    covered = 1
    while covered < width:
        step = min(covered, width - covered)
        marks, covered = marks[:-step] | marks[step:], covered + step
    return marks
