"""`Matrix`: an opened input, with its names and labels, that Dask tasks read in blocks of rows."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol
from uuid import uuid4

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.sources import BLOCK_VALUES, CsrBlocks, Sparse
from mspp_dask.io.staging import staged

if TYPE_CHECKING:
    import dask.array as da
    from dask.delayed import Delayed

    from mspp_dask.io.shards import Shards
    from mspp_dask.io.stamps import Snapshot

MOST_POINTS = 2**31 - 1
MOST_ATTRIBUTES = 2**24


class RowSource(Protocol):
    """Anything picklable that gives dense rows for `source[start:stop]`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, rows: slice, /) -> Any: ...


def read_rows(source: RowSource, start: int, stop: int) -> Any:
    """Read a range of rows as a NumPy array in native byte order, or as a `CsrBlocks` gives it."""
    rows = source[start:stop]
    rows = rows if isinstance(source, CsrBlocks) else np.asarray(rows)
    return rows if rows.dtype.isnative else rows.astype(rows.dtype.newbyteorder("="))


def is_a(data: object, module: str, name: str) -> bool:
    """Test `isinstance(data, module.name)` without importing the module."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def check_limits(points: int, attributes: int, source: str) -> None:
    """Refuse a shape that no search supports. With two sets, `points` counts both.

    For a sparse matrix, `attributes` is the number that a row stores.
    """
    if points > MOST_POINTS:
        raise InputError(
            f"{source} has {points:,} points, and the limit is {MOST_POINTS:,}. Split it."
        )
    if attributes > MOST_ATTRIBUTES:
        raise InputError(
            f"{source} has {attributes:,} attributes, and the limit is {MOST_ATTRIBUTES:,}. "
            "Check which axis holds the points (--points), or choose some with --columns."
        )


@dataclass(frozen=True)
class Matrix:
    """An input with one point in each row and one attribute in each column.

    `values[start:stop]` reads some rows, in which missing values are NaN.
    """

    values: RowSource
    names: np.ndarray | None = None
    attribute_names: np.ndarray | None = None
    source: str = "an array"
    notes: tuple[str, ...] = ()  # Sentences for the summary, such as which columns were labels.
    chunk_rows: int = 1  # Reading is cheapest in multiples of this many rows.
    in_memory: bool = False  # The values live in this process, so workers need a copy.
    labels: Mapping[str, np.ndarray] = field(default_factory=dict)  # Such as a class, per point.
    attribute_labels: Mapping[str, np.ndarray] = field(default_factory=dict)
    genes: str | None = None  # "points" or "attributes", where the format says which they are.
    genotypes: bool = False  # The values count alleles: 0, 1, 2 or NaN.
    from_text: bool = False  # The values are the shingles of texts.
    flat: bool = False  # The input is a series. If it had one axis, that is given as one column.
    header: tuple[str, ...] = ()  # The headings of all columns, if the input is a table.
    decimal: str | None = "."  # The decimal mark in text labels, or None if files disagree on it.
    missing_codes: tuple[float, ...] = ()  # Set by a format; `open_matrix` reads them as NaN.
    mean_stored: int | None = None  # Per row, where `values` is a Dask array of CSR arrays.
    snapshot: Snapshot | None = field(default=None, repr=False)  # Of its files, when opened.
    shards: Shards | None = field(default=None, repr=False)  # If the points are in several files.
    table: Any = field(default=None, repr=False)  # The `tabular.Table` whose rows the points are.
    token: str = field(default_factory=lambda: uuid4().hex, init=False)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    @property
    def has_sparse_blocks(self) -> bool:
        """Whether rows are read as CSR arrays. `io/sparse.py` switches this on and off."""
        meta = getattr(self.values, "_meta", None)
        return isinstance(self.values, CsrBlocks) or is_a(meta, "scipy.sparse", "sparray")

    @property
    def is_sparse(self) -> bool:
        """Whether the values are stored sparse."""
        return self.has_sparse_blocks or getattr(self.values, "is_sparse", False)

    @property
    def stored_width(self) -> int:
        """The number of values that a row stores on average, rounded up."""
        if not self.is_sparse:
            return self.shape[1]
        stored = getattr(self.values, "stored", 0)
        return self.mean_stored or max(1, -(-stored // max(1, self.shape[0])))

    @property
    def origins(self) -> dict[str, Any]:
        """For an input of several files, the columns `file` and `row`, to index by positions."""
        return self.shards.columns() if self.shards else {}

    @property
    def is_text(self) -> bool:
        """Whether the points are texts that are yet to be split, in one column of `str`."""
        return self.values.dtype == object

    @property
    def reported_shape(self) -> tuple[int, int]:
        """The shape as reports give it, in which texts have no attributes."""
        return self.shape[0], 0 if self.is_text or self.from_text else self.shape[1]

    def with_values(self, values: Any, **changes: Any) -> Matrix:
        """Return a copy with other values, and with any other fields changed."""
        values = staged(values)
        chunk_rows = max(1, getattr(values, "chunksize", (1,))[0])
        return replace(self, values=values, chunk_rows=chunk_rows, **changes)

    def transposed(self) -> Matrix:
        """Exchange the points and the attributes, without reading any values."""
        return self.with_values(
            self.values.T,  # type: ignore[attr-defined]
            names=self.attribute_names,
            attribute_names=self.names,
            labels=self.attribute_labels,
            attribute_labels=self.labels,
            shards=None,
            table=None,
            genes=self.genes and ("attributes" if self.genes == "points" else "points"),
        )

    def part(self, start: int, stop: int) -> Matrix:
        """Read a range of points into memory, with their names and labels."""
        rows = read_rows(self.values, start, stop)
        return self.with_values(
            Sparse(rows) if self.has_sparse_blocks else rows,
            names=None if self.names is None else self.names[start:stop],
            labels={key: column[start:stop] for key, column in self.labels.items()},
            in_memory=True,
            shards=None,
            table=None,
        )

    def parts(self) -> Iterator[Matrix]:
        """Read all points block by block. An empty matrix gives one empty part."""
        whole, height = replace(self, labels=dict(self.labels)), self.height()
        for start in range(0, max(1, self.shape[0]), height):
            yield whole.part(start, start + height)

    def height(self, most_values: int = BLOCK_VALUES) -> int:
        """Choose how many rows a block has, so that it holds about `most_values` values.

        Blocks are whole chunks, unless a chunk is more than four times too large.
        """
        width = self.stored_width if self.has_sparse_blocks else self.shape[1]
        rows = max(1, most_values // max(1, width))
        if self.chunk_rows > 4 * rows:
            parts = -(-self.chunk_rows // (4 * rows))
            return -(-self.chunk_rows // parts)
        return max(1, rows // self.chunk_rows) * self.chunk_rows

    def blocks(self, height: int) -> da.Array:
        """Return the values as a Dask array with chunks of `height` whole rows."""
        import dask.array as da
        from dask.task_spec import DataNode, Task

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
        meta = np.empty((0, 0), self.values.dtype.newbyteorder("="))
        return da.Array(graph, name, chunks, meta=meta)

    def block_tasks(self, height: int) -> list[Delayed]:
        """Return a task for each of the `blocks`, without the slow import of Dask's arrays."""
        if (count := self.shape[0]) and is_a(self.values, "dask.array", "Array"):
            return list(self.blocks(height).to_delayed().ravel())
        return [self.rows(k, min(k + height, count)) for k in range(0, count, height)]

    def rows(self, start: int, stop: int) -> Delayed:
        """Return a task that reads a range of rows. For an array in memory it gives a view."""
        from dask.delayed import delayed
        from dask.task_spec import DataNode

        if is_a(self.values, "dask.array", "Array"):
            return self.values[start:stop].rechunk(-1).to_delayed()[0, 0]
        return delayed(read_rows)(DataNode(None, self.values), start, stop)
