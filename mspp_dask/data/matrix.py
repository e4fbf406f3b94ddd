"""A matrix of named points that Dask tasks can read by ranges of rows."""

from dataclasses import dataclass, field
from typing import Any, Protocol
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from dask.task_spec import DataNode, Task

BLOCK_VALUES = 2**22


class RowSource(Protocol):
    """Anything picklable that gives dense rows for `source[start:stop]`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, rows: slice, /) -> Any: ...


def read_rows(source: RowSource, start: int, stop: int) -> np.ndarray:
    return np.asarray(source[start:stop])


@dataclass(frozen=True)
class Matrix:
    """Points as rows. Missing values are NaN."""

    values: RowSource
    names: np.ndarray | None = None
    attribute_names: np.ndarray | None = None
    source: str = "an array"
    notes: tuple[str, ...] = ()  # Sentences for the summary, such as which columns were labels.
    chunk_rows: int = 1  # Reading is cheapest in multiples of this.
    in_memory: bool = False  # The values live in this process, so workers need a copy.
    token: str = field(default_factory=lambda: uuid4().hex, init=False)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def height(self, most_values: int = BLOCK_VALUES) -> int:
        """Rows per block: whole chunks where they fit in a few times `most_values`."""
        rows = max(1, most_values // max(1, self.shape[1]))
        if self.chunk_rows > 4 * rows:
            return 4 * rows
        return max(1, rows // self.chunk_rows) * self.chunk_rows

    def blocks(self, height: int) -> da.Array:
        """The values as a Dask array with chunks of `height` whole rows."""
        if isinstance(self.values, da.Array):
            return self.values.rechunk((height, -1))
        # Built by hand because `da.from_array` copies and hashes the whole of an array.
        name = f"read-{self.token}-{height}"
        chunks = da.core.normalize_chunks((height, -1), self.shape)
        source = DataNode(None, self.values)
        graph = {
            (name, k, 0): Task((name, k, 0), read_rows, source, k * height, k * height + rows)
            for k, rows in enumerate(chunks[0])
        }
        return da.Array(graph, name, chunks, meta=np.empty((0, 0), self.values.dtype))

    def rows(self, start: int, stop: int) -> Delayed:
        """One task's worth of rows, as a NumPy array. Of an array in memory it is a view."""
        if isinstance(self.values, da.Array):
            return self.values[start:stop].rechunk(-1).to_delayed()[0, 0]
        return delayed(read_rows)(DataNode(None, self.values), start, stop)
