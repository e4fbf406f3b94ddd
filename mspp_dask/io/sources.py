"""Sources: matrices that are read one rectangle at a time, and lazy views of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from mspp_dask.io.files import reading

BLOCK_VALUES = 2**22  # The usual size of a block of rows, which one task reads.
TILE_VALUES = 4 * BLOCK_VALUES
CSR_ARRAYS = ("data", "indices", "indptr")

# A rectangle of a matrix: its first row, its first column, and a NumPy or a SciPy sparse array.
Tile = tuple[int, int, Any]


class Source:
    """A picklable matrix that is read on demand. Subclasses set its shape and define `read`."""

    shape: tuple[int, int]
    dtype: np.dtype
    path: str = "the input"  # For messages.
    chunksize: tuple[int, int] = (1, 1)  # Reading part of a chunk costs as much as reading it all.
    sealed: tuple[int, int] = (0, 0)  # How many rows and columns lie in files that appends keep.
    is_sparse = False  # Whether the values are stored sparse, so that `read_sparse` is cheap.
    stored: int = 0  # If so, about how many values are stored.

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        """Return the dense values in two non-empty ranges that lie within the shape."""
        raise NotImplementedError

    def read_sparse(self, rows: slice, columns: slice) -> Any:
        """Return the same values as a CSR array. Sparse tiles are never made dense."""
        from scipy.sparse import coo_array

        pieces = []
        for band, slab, tile in _clip(self.tiles(rows, columns), rows, columns):
            entries = coo_array(tile)
            pieces.append((entries.data, entries.row + band.start, entries.col + slab.start))
        data, *places = map(np.concatenate, zip(*pieces, strict=True))
        return coo_array((data, places), (length(rows), length(columns))).tocsr()

    def tiles(self, rows: slice, columns: slice) -> Iterator[Tile]:
        """Yield the values in tiles of bounded size, reading each chunk once."""
        height, width = self.chunksize
        width *= max(1, TILE_VALUES // (height * width))
        height *= max(1, TILE_VALUES // (height * min(width, length(columns))))
        for band in cut(rows, height):
            for slab in cut(columns, width):
                yield band.start, slab.start, self.read(band, slab)

    def stamp(self, rows: slice, columns: slice) -> Any:
        """Return plain data that changes whenever these sealed values do, without reading them."""
        return None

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
    """Return `span`, counted from `origin`."""
    return slice(span.start - origin, span.stop - origin)


def overlap(span: slice, start: int, size: int) -> slice:
    """Intersect `span` with the `size` places from `start`. The length may come out negative."""
    return slice(max(span.start, start), min(span.stop, start + size))


def cut(span: slice, step: int) -> Iterator[slice]:
    """Split `span` at the multiples of `step`."""
    for start in range(span.start - span.start % step, span.stop, step):
        yield overlap(span, start, step)


def assemble(tiles: Iterable[Tile], rows: slice, columns: slice, dtype: np.dtype) -> np.ndarray:
    """Fill a dense rectangle from tiles that cover it, and may reach beyond it."""
    values = np.empty((length(rows), length(columns)), dtype)
    for band, slab, tile in _clip(tiles, rows, columns):
        values[band, slab] = _dense(tile)
    return values


def _clip(tiles: Iterable[Tile], rows: slice, columns: slice) -> Iterator[tuple[slice, slice, Any]]:
    """Yield the part of each tile that is inside a rectangle, with its place in that rectangle."""
    for top, left, tile in tiles:
        band, slab = overlap(rows, top, tile.shape[0]), overlap(columns, left, tile.shape[1])
        if length(band) > 0 and length(slab) > 0:
            part = tile[shift(band, top), shift(slab, left)]
            yield shift(band, rows.start), shift(slab, columns.start), part


def _dense(values: Any) -> np.ndarray:
    return values if isinstance(values, np.ndarray) else values.toarray()


def read_csr(arrays: Any, rows: slice, width: int) -> Any:
    """Read some rows of a CSR matrix, given its stored `indptr`, `indices` and `data` by name."""
    from scipy.sparse import csr_array

    bounds = np.array(arrays["indptr"][rows.start : rows.stop + 1])
    stored = [arrays[name][int(bounds[0]) : int(bounds[-1])] for name in ("data", "indices")]
    matrix = csr_array((*stored, bounds - bounds[0]), (length(rows), width))
    matrix.check_format()  # SciPy trusts the indices, and would write beyond its arrays.
    return matrix


def _sparse_bands(source: Source, rows: slice, columns: slice) -> Iterator[Tile]:
    """Yield tiles of whole rows, each with a bounded number of stored values."""
    height = max(1, 2 * BLOCK_VALUES * source.shape[0] // max(1, source.stored))
    for band in cut(rows, height):
        yield band.start, columns.start, source.read_sparse(band, columns)


class Sliced(Source):
    """Any array that can be sliced on both axes."""

    def __init__(self, array: Any, path: str = Source.path) -> None:
        self.array, self.path, self.shape, self.dtype = array, path, array.shape, array.dtype
        self.chunksize = getattr(array, "chunks", (1, 1))

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        return self.array[rows, columns]


class SparseRows(Source):
    """A sparse matrix that is stored by rows. Subclasses define `read_sparse`."""

    is_sparse = True

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        return self.read_sparse(rows, columns).toarray()

    def tiles(self, rows: slice, columns: slice) -> Iterator[Tile]:
        return _sparse_bands(self, rows, columns)


class Sparse(SparseRows):
    """A SciPy sparse matrix in memory."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix.tocsr()
        self.shape, self.dtype, self.stored = matrix.shape, matrix.dtype, self.matrix.nnz

    def read_sparse(self, rows: slice, columns: slice) -> Any:
        from scipy.sparse import csr_array

        if length(columns) < self.shape[1]:
            return csr_array(self.matrix[rows, columns])
        bounds = self.matrix.indptr[rows.start : rows.stop + 1]
        stored = (each[bounds[0] : bounds[-1]] for each in (self.matrix.data, self.matrix.indices))
        return csr_array((*stored, bounds - bounds[0]), (length(rows), self.shape[1]))

    def part(self, start: int, stop: int) -> Sparse:
        """Return some rows, still sparse, to send to a worker."""
        return Sparse(self.matrix[start:stop])

    @property
    def T(self) -> Source:
        return Sparse(self.matrix.T)


class View(Source):
    """A source that reads from another, and starts with that one's properties."""

    def __init__(self, source: Source) -> None:
        self.source, self.path, self.is_sparse = source, source.path, source.is_sparse
        self.shape, self.dtype = source.shape, source.dtype
        self.chunksize, self.sealed, self.stored = source.chunksize, source.sealed, source.stored

    def stamp(self, rows: slice, columns: slice) -> Any:
        return self.source.stamp(rows, columns)


class CsrBlocks(View):
    """A sparse source that gives CSR arrays for `source[start:stop]`, where others are dense."""

    def read_sparse(self, rows: slice, columns: slice) -> Any:
        return self.source.read_sparse(rows, columns)

    def __getitem__(self, rows: slice, /) -> Any:
        from scipy.sparse import csr_array

        start, stop, _ = rows.indices(self.shape[0])
        if start >= stop or not self.shape[1]:
            return csr_array((max(0, stop - start), self.shape[1]), dtype=self.dtype)
        with reading(self.path):
            return self.read_sparse(slice(start, stop), slice(0, self.shape[1]))

    def part(self, start: int, stop: int) -> CsrBlocks:
        """Return some rows to send to a worker."""
        if hasattr(self.source, "part"):
            return CsrBlocks(self.source.part(start, stop))
        return CsrBlocks(Sparse(self[start:stop]))


class Transposed(View):
    """A source with its rows and columns exchanged."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.shape, self.sealed = source.shape[::-1], source.sealed[::-1]
        self.chunksize = source.chunksize[::-1]

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        return self.source.read(columns, rows).T

    def tiles(self, rows: slice, columns: slice) -> Iterator[Tile]:
        return ((left, top, values.T) for top, left, values in self.source.tiles(columns, rows))

    def stamp(self, rows: slice, columns: slice) -> Any:
        stamp = self.source.stamp(columns, rows)
        return stamp and ("transposed", stamp)

    @property
    def T(self) -> Source:
        return self.source


class Selected(View):
    """Some columns of a source, in any order."""

    def __init__(self, source: Source, chosen: list[int]) -> None:
        super().__init__(source)
        self.chosen = np.array(chosen)
        self.stored = source.stored * len(chosen) // max(1, source.shape[1])
        self.shape, self.sealed = (source.shape[0], len(chosen)), (source.sealed[0], 0)
        self.chunksize = source.chunksize[0], min(source.chunksize[1], len(chosen))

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

    def read_sparse(self, rows: slice, columns: slice) -> Any:
        whole = self.source.read_sparse(rows, slice(0, self.source.shape[1]))
        return whole[:, self.chosen[columns]]

    def tiles(self, rows: slice, columns: slice) -> Iterator[Tile]:
        return (_sparse_bands if self.is_sparse else Source.tiles)(self, rows, columns)

    def stamp(self, rows: slice, columns: slice) -> Any:
        stamp = self.source.stamp(rows, slice(0, self.source.shape[1]))
        return stamp and (self.chosen[columns].tolist(), stamp)


class Mapped(View):
    """A source with an elementwise function applied to whatever is read.

    `key` is plain data that identifies the function in stamps. It is empty for a function that
    only checks the values.
    """

    def __init__(self, source: Source, function: Callable[[Any], Any], key: Any) -> None:
        super().__init__(source)
        zero = function(np.zeros((1, 1), source.dtype))
        self.function, self.key, self.dtype = function, key, zero.dtype
        self.is_sparse = source.is_sparse and not zero.any()

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        return self.function(self.source.read(rows, columns))

    def tiles(self, rows: slice, columns: slice) -> Iterator[Tile]:
        if not self.is_sparse:
            yield from super().tiles(rows, columns)
            return
        for top, left, stored in self.source.tiles(rows, columns):
            tile = stored.tocsr(copy=True)
            tile.sum_duplicates()
            tile.data = self.function(tile.data)
            yield top, left, tile

    def stamp(self, rows: slice, columns: slice) -> Any:
        stamp = self.source.stamp(rows, columns)
        return (self.key, stamp) if stamp and self.key else stamp

    @property
    def T(self) -> Source:
        return Mapped(self.source.T, self.function, self.key)
