"""Matrices that are read piece by piece, and views of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from mspp_dask.data.files import reading

BLOCK_VALUES = 2**22
TILE_VALUES = 4 * BLOCK_VALUES

# The first row and the first column of some values, and those values: a NumPy or a sparse array.
Tile = tuple[int, int, Any]


class Source:
    """A matrix that gives dense rectangles. Subclasses define `read`."""

    shape: tuple[int, int]
    dtype: np.dtype
    path: str = "the input"
    chunksize: tuple[int, int] = (1, 1)  # Reading any of a chunk costs as much as reading it all.
    sealed: tuple[int, int] = (0, 0)  # The rows and columns whose files an append leaves alone.

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        """The values in two non-empty ranges that lie within the shape."""
        raise NotImplementedError

    def stamp(self, rows: slice, columns: slice) -> Any:
        """Plain data that changes whenever these sealed values do, found without reading them."""
        return None

    def tiles(self, rows: slice, columns: slice) -> Iterator[Tile]:
        """The values in pieces of bounded size, reading each chunk once."""
        height, width = self.chunksize
        width *= max(1, TILE_VALUES // (height * width))
        height *= max(1, TILE_VALUES // (height * min(width, length(columns))))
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
    def T(self) -> Source:
        return Transposed(self)


def length(span: slice) -> int:
    return span.stop - span.start


def shift(span: slice, origin: int) -> slice:
    """`span`, counted from `origin`."""
    return slice(span.start - origin, span.stop - origin)


def overlap(span: slice, start: int, size: int) -> slice:
    """The part of `span` among the `size` places from `start`. Its length may be negative."""
    return slice(max(span.start, start), min(span.stop, start + size))


def cut(span: slice, step: int) -> Iterator[slice]:
    """`span` in parts that end at multiples of `step`."""
    for start in range(span.start - span.start % step, span.stop, step):
        yield overlap(span, start, step)


def assemble(tiles: Iterable[Tile], rows: slice, columns: slice, dtype: np.dtype) -> np.ndarray:
    """The rectangle that `tiles` cover. They may reach beyond it."""
    values = np.empty((length(rows), length(columns)), dtype)
    for top, left, tile in tiles:
        band, slab = overlap(rows, top, tile.shape[0]), overlap(columns, left, tile.shape[1])
        if length(band) > 0 and length(slab) > 0:
            part = tile[shift(band, top), shift(slab, left)]
            values[shift(band, rows.start), shift(slab, columns.start)] = _dense(part)
    return values


def _dense(values: Any) -> np.ndarray:
    return values if isinstance(values, np.ndarray) else values.toarray()


class Sliced(Source):
    """Any array that can be sliced on both axes."""

    def __init__(self, array: Any, path: str = Source.path) -> None:
        self.array, self.path, self.shape, self.dtype = array, path, array.shape, array.dtype
        self.chunksize = getattr(array, "chunks", (1, 1))

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        return self.array[rows, columns]


class Sparse(Source):
    """A SciPy sparse matrix, made dense only in the part that is read."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.shape, self.dtype = matrix.tocsr(), matrix.shape, matrix.dtype

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        return self.matrix[rows, columns].toarray()

    def part(self, start: int, stop: int) -> Sparse:
        """Some rows, still sparse, for sending to a worker."""
        return Sparse(self.matrix[start:stop])

    @property
    def T(self) -> Source:
        return Sparse(self.matrix.T)


class Transposed(Source):
    def __init__(self, source: Source) -> None:
        self.source, self.path, self.dtype = source, source.path, source.dtype
        self.shape, self.chunksize = source.shape[::-1], source.chunksize[::-1]
        self.sealed = source.sealed[::-1]

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        return self.source.read(columns, rows).T

    def stamp(self, rows: slice, columns: slice) -> Any:
        stamp = self.source.stamp(columns, rows)
        return stamp and ("transposed", stamp)

    def tiles(self, rows: slice, columns: slice) -> Iterator[Tile]:
        return ((left, top, values.T) for top, left, values in self.source.tiles(columns, rows))

    @property
    def T(self) -> Source:
        return self.source


class Selected(Source):
    """Some columns of a source."""

    def __init__(self, source: Source, chosen: list[int]) -> None:
        self.source, self.path, self.dtype = source, source.path, source.dtype
        self.chosen = np.array(chosen)
        self.shape = source.shape[0], len(chosen)
        self.chunksize = source.chunksize[0], min(source.chunksize[1], len(chosen))
        self.sealed = source.sealed[0], 0

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        chosen = self.chosen[columns]
        values = np.empty((length(rows), len(chosen)), self.dtype)
        for top, left, tile in self.source.tiles(rows, slice(chosen.min(), chosen.max() + 1)):
            here = np.flatnonzero((left <= chosen) & (chosen < left + tile.shape[1]))
            first, places = top - rows.start, chosen[here] - left
            part = tile.take(places, 1) if isinstance(tile, np.ndarray) else tile[:, places]
            band = values[first : first + tile.shape[0]]
            band[:, here if len(here) < len(chosen) else slice(None)] = _dense(part)
        return values

    def stamp(self, rows: slice, columns: slice) -> Any:
        stamp = self.source.stamp(rows, slice(0, self.source.shape[1]))
        return stamp and (self.chosen[columns].tolist(), stamp)


class Mapped(Source):
    """A source with an elementwise function applied to whatever is read."""

    def __init__(
        self, source: Source, function: Callable[[Any], Any], dtype: np.dtype, key: Any
    ) -> None:
        self.source, self.function, self.dtype, self.key = source, function, dtype, key
        self.path, self.shape = source.path, source.shape
        self.chunksize, self.sealed = source.chunksize, source.sealed

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        return self.function(self.source.read(rows, columns))

    def stamp(self, rows: slice, columns: slice) -> Any:
        stamp = self.source.stamp(rows, columns)
        return (self.key, stamp) if stamp and self.key else stamp

    def over(self, source: Source) -> Mapped:
        """The same function applied to another source."""
        return Mapped(source, self.function, self.dtype, self.key)

    @property
    def T(self) -> Source:
        return self.over(self.source.T)
