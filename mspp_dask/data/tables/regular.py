"""Parses, with Arrow, blocks of text that hold nothing but full rows of numbers and labels."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from mspp_dask.data.matrix import Matrix
from mspp_dask.data.tables.cells import MISSING
from mspp_dask.data.tables.layout import Layout

MOST_COLUMNS = 1000  # Beyond this, Arrow's cost per column outweighs its speed per cell.
PADDING = (b"  ", b"\n ", b" \n", b" \r")

Read = Callable[..., Any]  # `_read`, with the dialect filled in.


def parse_regular(block: bytes, layout: Layout, separator: str, quoted: bool) -> Matrix | None:
    """The matrix in `block`, or None if any row needs a closer look."""
    if b"#" in block and (block.startswith(b"# ") or b"\n# " in block):
        return None
    if separator == " " and not quoted and any(gap in block for gap in PADDING):
        block = b"\n".join(b" ".join(line.split()) for line in block.splitlines())
    read = partial(_read, separator=separator, decimal=layout.decimal, quoted=quoted)
    try:
        if len(layout.roles.values) > MOST_COLUMNS:
            values, labels = _parse_wide(block, layout, separator.encode(), read)
        else:
            values, labels = _parse_narrow(block, layout, read)
    except (pa.ArrowInvalid, _Irregular):
        return None
    if np.isnan(values[np.isnan(values[:, 0])]).all(axis=1).any():
        mark = re.escape(separator).encode()
        if re.search(rb'(?m)^(?:[#!`]|[ "]*%b[%b "]*\r?$)' % (mark, mark), block):
            return None  # Arrow took an empty row or a comment for missing values.
    blanks = {b" ", b"\t", b'"'} - {separator.encode()}  # Quotes may hide any.
    if not block.isascii() or any(blank in block for blank in blanks):
        labels = list(map(_stripped, labels))
    return layout.roles.matrix(values, labels, in_memory=True)


class _Irregular(Exception):
    pass


def _parse_narrow(block: bytes, layout: Layout, read: Read) -> tuple[np.ndarray, list[Any]]:
    roles = layout.roles
    types = dict.fromkeys(roles.values, pa.float64()) | _other_types(layout)
    batch = read(block, len(roles.header), types)
    values = batch.select(range(len(roles.values))).to_tensor(null_to_nan=True)
    return np.asarray(values), [batch[str(k)] for k in roles.labels]


def _parse_wide(
    block: bytes, layout: Layout, mark: bytes, read: Read
) -> tuple[np.ndarray, list[Any]]:
    """Read the middles of the lines as one long column, and their ends as a narrow table."""
    roles = layout.roles
    first, last, others = min(roles.values), max(roles.values), _other_types(layout)
    trailing = len(roles.header) - 1 - last
    if any(first < k < last for k in others):
        raise _Irregular
    middles, ends = [], []
    for line in filter(None, block.splitlines()):
        *before, rest = line.split(mark, first)
        middle, *after = rest.rsplit(mark, trailing)
        if count(middle, mark) != last - first:
            raise _Irregular
        middles.append(middle.replace(mark, b"\n"))
        ends.append(mark.join([*before, b"0", *after]))
    long = read(b"\n".join([*middles, b""]), 1, {0: pa.float64()}, gaps=True)
    place = {k: k if k < first else k - (last - first) for k in others}
    types = {first: pa.int8()} | {place[k]: kind for k, kind in others.items()}
    short = read(b"\n".join([*ends, b""]), first + 1 + trailing, types)
    if (len(short), len(long)) != (len(ends), len(ends) * (last + 1 - first)):
        raise _Irregular  # A quoted cell holds a separator or a line break.
    values = np.asarray(long.to_tensor(null_to_nan=True)).reshape(len(ends), -1)
    chosen = values.take(np.subtract(roles.values, first), axis=1)
    return chosen, [short[str(place[k])] for k in roles.labels]


def _other_types(layout: Layout) -> dict[int, Any]:
    return dict.fromkeys(layout.roles.labels, pa.string()) | dict.fromkeys(layout.unused, pa.null())


def _read(
    block: bytes,
    width: int,
    types: dict[int, Any],
    separator: str,
    decimal: str,
    quoted: bool,
    gaps: bool = False,
) -> Any:
    """The columns in `types` as one Arrow batch. With `gaps`, an empty line is a missing value."""
    quotes = count(block, b'"') if quoted else 0
    table = pyarrow.csv.read_csv(
        pa.BufferReader(block),
        pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(block) + 1, column_names=list(map(str, range(width)))
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            quote_char=quotes > 0 and '"',
            newlines_in_values=quotes > 0,
            ignore_empty_lines=not gaps,
        ),
        pyarrow.csv.ConvertOptions(
            column_types={str(k): kind for k, kind in types.items()},
            include_columns=list(map(str, types)),
            null_values=list(MISSING - {""} if separator == " " else MISSING),
            decimal_point=decimal,
        ),
    )
    if not table.num_rows or quotes % 2:
        raise _Irregular
    return table.combine_chunks().to_batches()[0]


def count(block: bytes, byte: bytes) -> int:
    """Several times as quick as `block.count(byte)`, and other threads run meanwhile."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == byte[0])) if byte in block else 0


def _stripped(cells: Any) -> Any:
    import pyarrow.compute

    return pyarrow.compute.utf8_trim_whitespace(cells)
