"""Lazy views of a matrix, whose rows are computed one block at a time as they are read."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np

from mspp_dask.io.matrix import Matrix, RowSource, is_a, read_rows
from mspp_dask.io.sources import Source

RowFunction = Callable[[np.ndarray], np.ndarray]


class MappedRows(Source):
    """A function of each block of whole rows of a source."""

    def __init__(self, source: RowSource, function: RowFunction, width: int, dtype: Any) -> None:
        self.source, self.function = source, function
        self.shape, self.dtype = (source.shape[0], width), np.dtype(dtype).newbyteorder("=")
        self.path = getattr(source, "path", Source.path)

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        # The source may be much wider than the result, so it is read in steps of the same size.
        step = max(1, (rows.stop - rows.start) * self.shape[1] // self.source.shape[1])
        blocks = [
            self.function(read_rows(self.source, start, min(start + step, rows.stop)))[:, columns]
            for start in range(rows.start, rows.stop, step)
        ]
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    def part(self, start: int, stop: int) -> "MappedRows":
        """Some rows for sending to a worker. They stay unmapped, so sparse rows stay small."""
        cut = getattr(self.source, "part", partial(read_rows, self.source))
        return MappedRows(cut(start, stop), self.function, self.shape[1], self.dtype)


def map_rows(matrix: Matrix, function: RowFunction, width: int, dtype: Any) -> Matrix:
    """Apply `function` lazily to blocks of rows. Each result row must depend on one row alone."""
    if not is_a(matrix.values, "dask.array", "Array"):
        return replace(matrix, values=MappedRows(matrix.values, function, width, dtype))
    blocks = matrix.blocks(matrix.height())
    chunks, meta = (blocks.chunks[0], (width,)), np.empty((0, 0), dtype)
    return matrix.with_values(
        blocks.map_blocks(function, name=f"map-{uuid4().hex}", chunks=chunks, meta=meta)
    )


def take_attributes(matrix: Matrix, positions: np.ndarray) -> Matrix:
    """The attributes at `positions`, in that order, with their names and labels."""
    if np.array_equal(positions, np.arange(matrix.shape[1])):
        return matrix
    take, names = partial(np.take, indices=positions, axis=1), matrix.attribute_names
    return replace(
        map_rows(matrix, take, len(positions), matrix.values.dtype),
        attribute_names=None if names is None else names[positions],
        attribute_labels={key: each[positions] for key, each in matrix.attribute_labels.items()},
    )
