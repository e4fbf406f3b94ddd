"""Opens texts that are not in a typed table: rows of cells, lines, and lists of strings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import pyarrow as pa

from mspp_dask.errors import InputError
from mspp_dask.io import arrow
from mspp_dask.io.columns import as_text
from mspp_dask.io.files import open_text
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.roles import SAMPLE_ROWS
from mspp_dask.io.scratch import TableSpool
from mspp_dask.io.tables.delimited import MOST_LINE_BYTES
from mspp_dask.io.tabular import BATCH_ROWS
from mspp_dask.io.texts import LONGEST_NAME


def table_of_rows(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Any:
    """Gather rows of cells in an Arrow table of text, which maps a scratch file if it is large."""
    spool, rows, names = TableSpool(), iter(rows), list(header)
    places = [spool.add(pa.table([arrow.from_text([])] * len(names), names))]
    while batch := _next_batch(rows):
        columns = list(map(arrow.from_text, zip(*batch, strict=True)))
        places.append(spool.add(pa.table(columns, names)))
    return pa.concat_tables(spool.tables(places))


def in_slices(table: Any) -> Iterator[Any]:
    """Yield a table a few rows at a time, and at least once."""
    return (table.slice(top, SAMPLE_ROWS) for top in range(0, len(table) or 1, SAMPLE_ROWS))


def _next_batch(rows: Iterator[Sequence[str]]) -> list[Sequence[str]]:
    batch, size = [], 0
    for row in islice(rows, BATCH_ROWS):
        batch.append(row)
        if (size := size + sum(map(len, row))) > 2**24:
            break
    return batch


def table_of_lines(path: str, options: ReadSettings) -> Any:
    """Return a file's lines as the column `text`. Empty ones count, so rows are line numbers."""

    def lines() -> Iterator[list[str]]:
        with open_text(path, options.encoding) as file:
            while line := file.readline(MOST_LINE_BYTES + 1):
                if len(line) > MOST_LINE_BYTES:
                    raise InputError(
                        f"{path} has a line that is longer than the limit of {MOST_LINE_BYTES:,} "
                        "characters. Save such texts as a column of Parquet."
                    )
                yield [line.removesuffix("\n")]

    return table_of_rows(["text"], lines())


def from_strings(data: Any, options: ReadSettings) -> Matrix:
    """Take a list or an array of `str`, in which None and NaN are empty texts."""
    cells = list(data) if isinstance(data, Iterable) and not isinstance(data, set) else [data]
    for row, cell in enumerate(cells):
        if not (
            isinstance(cell, str) or cell is None or (isinstance(cell, float) and cell != cell)
        ):
            raise InputError(
                f"Item {row} is a {type(cell).__name__}, and not a text. Give a list of str."
            )
    texts = as_text([cell if isinstance(cell, str) else "" for cell in cells])
    short = max(map(len, texts[:SAMPLE_ROWS]), default=0) <= LONGEST_NAME
    matrix = Matrix(texts[:, None], source="a list of texts", in_memory=True)
    return replace(matrix, names=texts) if short else matrix
