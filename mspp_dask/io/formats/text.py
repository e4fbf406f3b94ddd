"""CSV, TSV and other delimited text.

The first rows give the layout. Arrow then converts whole blocks to numbers, on several threads.
A block with anything irregular in it is converted cell by cell, which reads it or names the fault.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mspp_dask.errors import InputError
from mspp_dask.io.files import reading, suffixes
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.plain_texts import in_slices, table_of_lines, table_of_rows
from mspp_dask.io.scratch import gather
from mspp_dask.io.tables.delimited import Block, DelimitedFile, count, count_lines
from mspp_dask.io.tables.layout import Layout, find_layout
from mspp_dask.io.tables.records import records_of
from mspp_dask.io.tables.text_columns import cells_of_column, whole_rows
from mspp_dask.io.tabular import ArrowTable, read_table
from mspp_dask.io.threads import in_threads
from mspp_dask.io.values import EXACT_INTEGERS

BLOCK_BYTES = 2**22
WIDE = 1000  # With more columns, Arrow's cost per column outweighs its speed per cell.


def read_text(path: str, options: ReadSettings) -> Matrix:
    if options.text is not None:
        # Without `table`, its records are read again, and numbers among them become numbers.
        return replace(read_table(ArrowTable(_as_texts(path, options), path), options), table=None)
    return gather(stream_text(path, options))


def _as_texts(path: str, options: ReadSettings) -> Any:
    """Read every cell, or every line, as text."""
    if (column := options.text or 0) is not True:
        return table_of_rows(*whole_rows(DelimitedFile(path, options, column), column, options))
    if suffixes(path)[0] in (".csv", ".tsv"):
        raise InputError(
            f"{path} is a table. Say which column holds the texts, with --text COLUMN."
        )
    return table_of_lines(path, options)


def stream_text(path: str, options: ReadSettings, block_bytes: int = 0) -> Iterator[Matrix]:
    """The matrix in pieces of bounded size. Later pieces' labels may be Arrow arrays."""
    file = DelimitedFile(path, options)
    layout = find_layout(file, options)

    def convert(block: Block) -> Matrix:
        regular = _convert_regular(block, file, layout)
        return regular or layout.convert(file.split(block), block.line)

    with reading(path):
        yield from layout.finish(
            in_threads(convert, file.blocks(block_bytes or BLOCK_BYTES, layout.first_line))
        )


def read_text_records(path: str, options: ReadSettings) -> Iterator[Any]:
    if options.text is not None:
        return in_slices(_as_texts(path, options))
    return records_of(DelimitedFile(path, options), options)


def read_text_cells(path: str, column: str | int, options: ReadSettings) -> list[str | None]:
    return cells_of_column(DelimitedFile(path, options, column), column, options)


def _convert_regular(block: Block, file: DelimitedFile, layout: Layout) -> Matrix | None:
    """Convert a block at once, or return None if any of its rows needs a closer look."""
    text, separator = block.text, file.separator.encode()
    quotes = count(text, b'"') if file.quotes else 0
    if quotes % 2 or (b"#" in text and (text.startswith(b"# ") or b"\n# " in text)):
        return None
    gaps = (
        (b"  ", b"\n ", b" \n", b" \r") if separator == b" " else [separator + b' "'] * (quotes > 0)
    )
    if text.startswith(b" ") or any(gap in text for gap in gaps):
        text = file.without_padding(text)
    nulls = [word for word in layout.missing if word or separator != b" "]
    parse = partial(file.parse, null_values=nulls, decimal_point=layout.decimal)
    try:
        if len(layout.roles.values) > WIDE:
            values, labels = _parse_wide(text, layout, separator, parse)
        else:
            values, labels = _parse_narrow(Block(block.line, text), layout, parse)
    except ValueError:  # Arrow's errors are of this type too.
        return None
    if np.isnan(values[np.isnan(values[:, 0])]).all(axis=1).any():
        mark = re.escape(separator)
        if re.search(rb'(?m)^(?:[#!`]|[ "]*%b[%b "]*\r?$)' % (mark, mark), text):
            return None  # An empty row or a comment was taken for missing values.
    large = (values >= EXACT_INTEGERS).any() or (values <= -EXACT_INTEGERS).any()
    if large and re.search(rb"(?<![\d.])\d{16}", text):
        return None  # An integer may have been rounded.
    if quotes and len(values) < count_lines(text.rstrip(b"\r\n")) + 1:
        list(file.split(block))  # Checks that stray quotes have not joined rows.
    if not text.isascii() or any(blank in text for blank in {b" ", b"\t", b'"'} - {separator}):
        labels = list(map(pc.utf8_trim_whitespace, labels))
    if block.line == layout.first_line:  # Callers inspect this piece with NumPy.
        labels = [np.array(column.to_pylist(), object) for column in labels]
    return layout.matrix(values, labels)


def _parse_narrow(block: Block, layout: Layout, parse: Any) -> tuple[np.ndarray, list[Any]]:
    roles = layout.roles
    types = dict.fromkeys(roles.values, pa.string() if roles.width else pa.float64())
    batch = parse(block.text, len(roles.header), types | _other_types(layout))
    labels = [batch[str(k)] for k in roles.labels]
    if roles.width:
        return layout.vectors(batch[0], block.line), labels
    return np.asarray(batch.select(range(len(roles.values))).to_tensor(null_to_nan=True)), labels


def _parse_wide(
    text: bytes, layout: Layout, separator: bytes, parse: Any
) -> tuple[np.ndarray, list[Any]]:
    """Parse the values of all lines as one long column, and the labels around them as a table."""
    roles = layout.roles
    first, last, others = min(roles.values), max(roles.values), _other_types(layout)
    trailing = len(roles.header) - 1 - last
    if any(first < k < last for k in others):
        raise ValueError("There are labels among the values.")
    middles, ends = [], []
    for line in filter(None, text.splitlines()):
        *before, rest = line.split(separator, first)
        middle, *after = rest.rsplit(separator, trailing)
        if count(middle, separator) != last - first:
            raise ValueError("A line has another width.")
        middles.append(middle.replace(separator, b"\n"))
        ends.append(separator.join([*before, b"0", *after]))
    long = parse(b"\n".join([*middles, b""]), 1, {0: pa.float64()}, empty_lines=True)
    place = {k: k if k < first else k - (last - first) for k in others}
    types = {first: pa.int8()} | {place[k]: kind for k, kind in others.items()}
    short = parse(b"\n".join([*ends, b""]), first + 1 + trailing, types)
    if (len(short), len(long)) != (len(ends), len(ends) * (last + 1 - first)):
        raise ValueError("A quoted cell holds a separator or a line break.")
    values = np.asarray(long.to_tensor(null_to_nan=True)).reshape(len(ends), -1)
    chosen = values.take(np.subtract(roles.values, first), axis=1)
    return chosen, [short[str(place[k])] for k in roles.labels]


def _other_types(layout: Layout) -> dict[int, Any]:
    return dict.fromkeys(layout.roles.labels, pa.string()) | dict.fromkeys(layout.unused, pa.null())
