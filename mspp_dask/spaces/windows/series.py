"""Presents the windows of a series as the rows of a matrix, without copying them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


@dataclass(frozen=True, eq=False)
class Windows:
    """Row k is `series[k : k + width]`. The series is contiguous float64, at least that long."""

    series: np.ndarray
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def dtype(self) -> np.dtype:
        return self.series.dtype

    @property
    def nbytes(self) -> int:
        return self.series.nbytes

    def __len__(self) -> int:
        return len(self.series) - self.width + 1

    def __getitem__(self, rows: Any) -> np.ndarray:
        return sliding_window_view(self.series, self.width)[rows]

    def part(self, start: int, stop: int) -> "Windows":
        return Windows(self.series[start : stop + self.width - 1], self.width)


def window_sums(values: np.ndarray, width: int) -> np.ndarray:
    """Sum every window, without the drift of a running sum.

    The series is cut into blocks as long as a window. A window is then the end of one block and the
    start of the next, so no value outside it adds rounding error.
    """
    blocks = np.pad(values, (0, width - len(values) % width)).reshape(-1, width)
    sums = np.cumsum(blocks[:-1, ::-1], axis=1)[:, ::-1]
    sums[:, 1:] += np.cumsum(blocks[1:, :-1], axis=1)
    return sums.ravel()[: len(values) - width + 1]
