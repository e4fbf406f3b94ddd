"""Opens texts as a matrix with one column of `str`, for `preparation/text` to split."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from mspp_dask.errors import InputError
from mspp_dask.io import arrow
from mspp_dask.io.arrow import TextColumn
from mspp_dask.io.columns import IDENTIFIER, as_text, find_column, listed
from mspp_dask.io.files import open_text
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.roles import SAMPLE_ROWS
from mspp_dask.io.scratch import TableSpool
from mspp_dask.io.sources import Source
from mspp_dask.io.tables.delimited import MOST_LINE_BYTES
from mspp_dask.io.tabular import BATCH_ROWS, ArrowTable, Labels, Table

LONGEST_NAME = 200  # Texts of up to so many characters name themselves, if nothing else does.


class Texts(Source):
    """One column of a table. A null reads as an empty text."""

    dtype = np.dtype(object)

    def __init__(self, table: Table, column: int) -> None:
        self.table, self.column, self.path = table, column, table.source
        self.shape, self.sealed = (table.height, 1), (table.sealed_rows, 0)

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        batches = self.table.batches(rows, [self.column], SAMPLE_ROWS)
        return np.concatenate([np.asarray(TextColumn(each[0])) for _, _, each in batches])[:, None]

    def stamp(self, rows: slice, columns: slice) -> Any:
        return self.table.stamp(rows, [self.column])

    def part(self, start: int, stop: int) -> np.ndarray:
        """Return some rows for sending to a worker, without the rest of the table."""
        return self[start:stop]


def read_texts(table: Table, options: ReadSettings) -> Matrix:
    """Take the column that `options.text` names as the points, and all others as labels."""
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
        labels=Labels(table, range(len(header))),
    )


def texts_of_rows(
    header: Sequence[str], rows: Iterable[Sequence[str]], source: str, options: ReadSettings
) -> Matrix:
    """The same for rows of cells that must be read in order. Many go to a scratch file."""
    spool, rows, names = TableSpool(), iter(rows), list(header)
    places = [spool.add(pa.table([arrow.from_text([])] * len(names), names))]
    while batch := _next_batch(rows):
        columns = list(map(arrow.from_text, zip(*batch, strict=True)))
        places.append(spool.add(pa.table(columns, names)))
    return read_texts(ArrowTable(pa.concat_tables(spool.tables(places)), source), options)


def _next_batch(rows: Iterator[Sequence[str]]) -> list[Sequence[str]]:
    batch, size = [], 0
    for row in islice(rows, BATCH_ROWS):
        batch.append(row)
        if (size := size + sum(map(len, row))) > 2**24:
            break
    return batch


def read_lines(path: str, options: ReadSettings) -> Matrix:
    """Take each line as a text. Empty lines count, so that positions are line numbers from 0."""

    def lines() -> Iterator[list[str]]:
        with open_text(path, options.encoding) as file:
            while line := file.readline(MOST_LINE_BYTES + 1):
                if len(line) > MOST_LINE_BYTES:
                    raise InputError(
                        f"{path} has a line that is longer than the limit of {MOST_LINE_BYTES:,} "
                        "characters. Save such texts as a column of Parquet."
                    )
                yield [line.removesuffix("\n")]

    return texts_of_rows(["text"], lines(), path, options)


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
