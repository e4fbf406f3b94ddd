"""Lazy views of a matrix, whose rows are computed one block at a time as they are read."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np

from mspp_dask.io.matrix import Matrix, RowSource, is_a, read_rows
from mspp_dask.io.sources import CsrBlocks, Selected, Source, Sparse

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


class TakenRows(Source):
    """Some rows of a source, in long ascending runs, read in blocks of at most `height` rows."""

    def __init__(self, source: Any, rows: np.ndarray, height: int) -> None:
        self.source, self.rows, self.height = source, rows, height
        self.shape, self.dtype = (len(rows), source.shape[1]), source.dtype.newbyteorder("=")
        self.path = getattr(source, "path", Source.path)
        self.is_sparse = getattr(source, "is_sparse", False)
        self.stored = getattr(source, "stored", 0) * len(rows) // max(1, source.shape[0])

    def _runs(self, span: slice) -> Iterator[tuple[int, int, np.ndarray]]:
        rows = self.rows[span]
        breaks = (np.diff(rows // self.height) != 0) | (np.diff(rows) < 0)
        for run in np.split(rows, np.flatnonzero(breaks) + 1):
            yield int(run[0]), int(run[-1]) + 1, run - run[0]

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        runs = self._runs(rows)
        return np.concatenate([read_rows(self.source, a, b)[own, columns] for a, b, own in runs])

    def read_sparse(self, rows: slice, columns: slice) -> Any:
        from scipy.sparse import vstack

        read = partial(self.source.read_sparse, columns=columns)
        return vstack([read(slice(a, b))[own] for a, b, own in self._runs(rows)], format="csr")


@dataclass(frozen=True, eq=False)
class TakenLabels(Mapping[str, np.ndarray]):
    """The labels of some rows. One that is loaded on demand stays unread until it is used."""

    labels: Mapping[str, np.ndarray]
    rows: np.ndarray

    def __getitem__(self, name: str) -> np.ndarray:
        return self.labels[name][self.rows]

    def __iter__(self) -> Iterator[str]:
        return iter(self.labels)

    def __len__(self) -> int:
        return len(self.labels)


def take_points(matrix: Matrix, rows: np.ndarray, height: int | None = None) -> Matrix:
    """The points at distinct `rows`, mostly ascending, with their names and labels.

    Values that are not in memory are read lazily, at most `height` rows of `matrix` at a time.
    """
    if len(rows) == matrix.shape[0] and np.all(rows[1:] > rows[:-1]):
        return matrix
    values: Any = matrix.values
    values = values.source if isinstance(values, CsrBlocks) else values
    indexable = type(values) is np.ndarray or is_a(values, "dask.array", "Array")
    return replace(
        matrix,
        values=values[rows] if indexable else TakenRows(values, rows, height or matrix.height()),
        names=None if matrix.names is None else matrix.names[rows],
        labels=TakenLabels(matrix.labels, rows),
        chunk_rows=1,
        shards=None,
        table=None,
    )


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
    if isinstance(matrix.values, Source) and matrix.is_sparse and not matrix.in_memory:
        taken = replace(matrix, values=Selected(matrix.values, positions.tolist()))
    elif isinstance(matrix.values, Sparse):
        taken = replace(matrix, values=Sparse(matrix.values.matrix[:, positions]))
    else:
        taken = map_rows(matrix, take, len(positions), matrix.values.dtype)
    return replace(
        taken,
        attribute_names=None if names is None else names[positions],
        attribute_labels={key: each[positions] for key, each in matrix.attribute_labels.items()},
    )
