"""Matrices that are read piece by piece, and views of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from mspp_dask.data.files import reading
from mspp_dask.data.matrix import BLOCK_VALUES

# The first row and the first column of some values, and those values.
Tile = tuple[int, int, np.ndarray]


class Source:
    """A matrix that pickles small and gives dense rectangles. Subclasses define `read`."""

    shape: tuple[int, int]
    dtype: np.dtype
    chunksize: tuple[int, int] = (1, 1)  # Reading any of a chunk costs as much as reading it all.
    path: str = "the input"

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        """The values in two non-empty ranges that lie within the shape."""
        raise NotImplementedError

    def tiles(self, rows: slice, columns: slice) -> Iterator[Tile]:
        """The same values in pieces of bounded size, reading each chunk once."""
        height, width = self.chunksize
        width *= max(1, 4 * BLOCK_VALUES // (height * width))
        height *= max(1, 4 * BLOCK_VALUES // (height * min(width, columns.stop - columns.start)))
        for band in cut(rows, height):
            for slab in cut(columns, width):
                yield band.start, slab.start, self.read(band, slab)

    def __getitem__(self, rows: slice, /) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        if start >= stop or not self.shape[1]:
            return np.empty((max(0, stop - start), self.shape[1]), self.dtype)
        with reading(self.path):
            return self.read(slice(start, stop), slice(0, self.shape[1]))

    @property
    def T(self) -> Any:
        return Transposed(self)


def cut(span: slice, step: int) -> Iterator[slice]:
    """`span` in parts that end at multiples of `step`."""
    for start in range(span.start - span.start % step, span.stop, step):
        yield slice(max(start, span.start), min(start + step, span.stop))


class Transposed(Source):
    def __init__(self, source: Source) -> None:
        self.source, self.path, self.dtype = source, source.path, source.dtype
        self.shape, self.chunksize = source.shape[::-1], source.chunksize[::-1]

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        return self.source.read(columns, rows).T

    def tiles(self, rows: slice, columns: slice) -> Iterator[Tile]:
        return ((left, top, values.T) for top, left, values in self.source.tiles(columns, rows))

    @property
    def T(self) -> Any:
        return self.source
