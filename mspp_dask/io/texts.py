"""Opens a table's texts as a matrix with one column of `str`, for `preparation/text` to split."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from mspp_dask.errors import InputError
from mspp_dask.io import arrow
from mspp_dask.io.arrow import TextColumn
from mspp_dask.io.columns import IDENTIFIER, find_column, listed
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.roles import SAMPLE_ROWS
from mspp_dask.io.sources import Source

if TYPE_CHECKING:
    from mspp_dask.io.tabular import Table

LONGEST_NAME = 200  # Texts of up to so many characters name themselves, if nothing else does.


class Texts(Source):
    """One column of a table. A null reads as an empty text."""

    dtype = np.dtype(object)

    def __init__(self, table: "Table", column: int) -> None:
        self.table, self.column, self.path = table, column, table.source
        self.group_rows = table.chunk_rows  # Not `chunksize`, which would have tall ones staged.
        self.shape, self.sealed = (table.height, 1), (table.sealed_rows, 0)

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        batches = self.table.batches(rows, [self.column], SAMPLE_ROWS)
        cells = [cell or "" for _, _, batch in batches for cell in batch[0].to_pylist()]
        return np.array(cells, object)[:, None]

    def stamp(self, rows: slice, columns: slice) -> Any:
        return self.table.stamp(rows, [self.column])

    def part(self, start: int, stop: int) -> np.ndarray:
        """Return some rows for sending to a worker, without the rest of the table."""
        return self[start:stop]


def read_texts(table: "Table", options: ReadSettings) -> Matrix:
    """Take the column that `options.text` names as the points, and choose one to name them."""
    header = table.header
    stored = [k for k in range(table.stored) if k not in table.index]
    if options.text is True and len(stored) != 1:
        raise InputError(
            f"{table.source} has the columns {listed(header, stored)}. "
            "Say which holds the texts, with --text COLUMN."
        )
    column = stored[0] if options.text is True else find_column(header, options.text or 0)
    kind = table.types[column]
    if column >= table.stored or getattr(kind, "value_type", kind) not in (*arrow.TEXT, pa.null()):
        if table.height:
            raise InputError(
                f"In {table.source}, {listed(header, [column])} holds {kind}, and not text. "
                "Check --text."
            )
    elif isinstance(kind, arrow.LISTS):
        raise InputError(
            f"In {table.source}, {listed(header, [column])} holds lists. Join each into one text."
        )
    values = Texts(table, column)
    keys = [k for k in stored if k != column and IDENTIFIER.fullmatch(header[k])]
    if options.name_column is not None:
        keys = [find_column(header, options.name_column)]
    elif not (keys := [k for k in table.index if header[k]] or keys or table.index):
        short = max(map(len, values[:SAMPLE_ROWS][:, 0]), default=0) <= LONGEST_NAME
        keys = [column] * short
    return Matrix(
        values,
        names=TextColumn(table.read(keys[:1]).column(0)) if keys else None,  # type: ignore[arg-type]
        source=table.source,
        in_memory=table.in_memory,
    )
