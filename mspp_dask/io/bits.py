"""Matrices whose values are bits, stored several to an integer."""

from dataclasses import replace
from typing import Any

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.matrix import Matrix, is_a, read_rows
from mspp_dask.io.sources import Sliced, Source, View


class Bits(View):
    """The first `count` bits of each row of unsigned integers, as booleans.

    Their order is that of `np.unpackbits` on the integers' bytes, the lowest byte first.
    """

    def __init__(self, source: Source, count: int) -> None:
        super().__init__(source)
        self.shape, self.dtype, self.is_sparse = (source.shape[0], count), np.dtype(bool), False
        self.chunksize, self.sealed = (source.chunksize[0], max(count, 1)), (source.sealed[0], 0)

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        return _unpack(self.source[rows])[:, columns]

    def part(self, start: int, stop: int) -> "Bits":
        """Return some rows, still packed, to send to a worker."""
        return Bits(Sliced(read_rows(self.source, start, stop)), self.shape[1])

    def stamp(self, rows: slice, columns: slice) -> Any:
        return self.source.stamp(rows, slice(0, self.source.shape[1]))


def unpacked(matrix: Matrix) -> Matrix:
    """Return a matrix with an attribute for each bit of the integers. Booleans stay as they are."""
    values: Any = matrix.values
    if values.dtype == bool:
        return matrix
    if values.dtype.kind != "u":
        raise InputError(
            f"packed is for bits that are stored in unsigned integers, but {matrix.source} is "
            f"read as {values.dtype}. Convert it, as with x.view('uint64'), or drop packed."
        )
    each, names = 8 * values.dtype.itemsize, matrix.attribute_names
    count = each * matrix.shape[1]
    if is_a(values, "dask.array", "Array"):
        chunks, meta = (values.chunks[0], (count,)), np.empty((0, 0), bool)
        values = values.rechunk({1: -1}).map_blocks(_unpack, chunks=chunks, meta=meta)
    else:
        values = Bits(values if isinstance(values, Source) else Sliced(values), count)
    if names is not None:
        names = np.array([f"{name}.{bit}" for name in names for bit in range(each)], object)
    matrix = replace(matrix, attribute_names=names, attribute_labels={}, flat=False)
    return matrix.with_values(values, notes=(*matrix.notes, f"Each point has {count:,} bits."))


def _unpack(integers: np.ndarray) -> np.ndarray:
    stored = np.ascontiguousarray(integers, integers.dtype.newbyteorder("<")).view(np.uint8)
    # On one axis, short rows unpack several times faster.
    return np.unpackbits(stored.ravel()).reshape(len(stored), 8 * stored.shape[1]).view(bool)
