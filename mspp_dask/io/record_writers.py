"""Writes chosen rows of an input, with all their columns, in bounded memory."""

import gzip
import json
import math
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain, compress
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mspp_dask.errors import InputError
from mspp_dask.io import arrow
from mspp_dask.io.atomic import atomic_file
from mspp_dask.io.files import Where, absolute, suffixes
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.records import read_records
from mspp_dask.io.threads import ahead
from mspp_dask.io.writers import delimited_lines, without_formulas

GROUP_BYTES = 2**24  # Of a row group.
_NUMBERS = r"^-?[\d.]+([eE][-+]?\d+)?([ ,;|]+-?[\d.]+([eE][-+]?\d+)?)*$"


def check_record_format(path: Where) -> None:
    suffix, compression = suffixes(path)
    if suffix not in WRITERS or compression not in (None, suffix != ".parquet" and "gzip"):
        raise InputError(
            f"The suffix of {path} names no format for rows. End it in one of "
            f"{', '.join(WRITERS)}; text may have .gz after that."
        )


def write_records(
    matrix: Matrix,
    data: Any,
    options: ReadSettings,
    chosen: np.ndarray,
    path: Where,
    check: Callable[[], None],
) -> None:
    """Write the rows where `chosen` is true, of the `matrix` that was opened from `data`.

    If that fails, or `check` raises an error afterwards, what was at `path` is still there.
    """
    suffix, compression = suffixes(path)
    with (
        atomic_file(absolute(path)) as file,
        gzip.GzipFile("", "wb", 1, file, 0) if compression else nullcontext(file) as sink,
    ):
        if WRITERS[suffix] is _write_json and hasattr(matrix.table, "lines"):
            lines = chain.from_iterable(matrix.table.lines())
            sink.writelines(f"{line}\n".encode() for line in compress(lines, chosen))
        else:
            WRITERS[suffix](ahead(_filtered(read_records(matrix, data, options), chosen)), sink)
        check()


def _filtered(tables: Iterator[Any], chosen: np.ndarray) -> Iterator[Any]:
    top = 0
    for table in tables:
        own, top = chosen[top : top + len(table)], top + len(table)
        mask = arrow.from_numpy(own.view(np.uint8)).cast(pa.bool_())
        yield table if own.all() else table.filter(mask)


def _distinct_names(table: Any) -> Any:
    """Number the repeats of a heading as pandas does: `a`, `a.1`."""
    seen, names = Counter[str](), []
    for name in table.schema.names:
        names.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return table if len(seen) == len(names) else table.rename_columns(names)


def _write_parquet(tables: Iterator[Any], file: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    tables = map(_distinct_names, tables)
    held = [next(tables)]
    # Vectors and other floats seldom repeat, and looking for repeats takes most of the time.
    coded = [
        each.name
        for each in held[0].schema
        if not (each.type.num_fields or pa.types.is_floating(each.type))
    ]
    with pq.ParquetWriter(file, held[0].schema, use_dictionary=coded) as writer:
        size = held[0].nbytes
        for table in tables:
            if size >= GROUP_BYTES:
                writer.write_table(pa.concat_tables(held))
                held, size = [], 0
            held.append(table)
            size += table.nbytes
        writer.write_table(pa.concat_tables(held))


def _write_json(tables: Iterator[Any], file: IO[bytes]) -> None:
    for table in tables:
        for batch in _distinct_names(table).to_batches(1024):
            file.write("".join(f"{_to_json(row)}\n" for row in batch.to_pylist()).encode())


def _to_json(value: Any) -> str:
    dump = partial(json.dumps, ensure_ascii=False, allow_nan=False, default=_as_text)
    try:
        return dump(value)
    except ValueError:
        return dump(_finite(value))


def _finite(value: Any) -> Any:
    """JSON has neither NaN, which becomes null, nor infinity, which becomes text."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _write_delimited(tables: Iterator[Any], file: IO[bytes], separator: str) -> None:
    first = next(tables)
    headings = [_cells(arrow.from_text([name])) for name in first.schema.names]
    file.write(delimited_lines(headings, separator))
    for table in chain([first], tables):
        for batch in table.to_batches():
            file.write(delimited_lines(list(map(_cells, batch.columns)), separator))


def _cells(column: Any) -> Any:
    """Return a column that CSV can hold. Lists and structures become JSON."""
    column, types = arrow.plain(column), pa.types
    if column.type in arrow.TEXT:
        column = column.cast(pa.string())
        return pc.if_else(
            pc.match_substring_regex(column, _NUMBERS), column, without_formulas(column)
        )
    if types.is_float16(column.type):
        return column.cast(pa.float32())
    if types.is_primitive(column.type) or types.is_decimal(column.type):
        return column
    cells = (
        cell
        if cell is None
        else _to_json(cell)
        if isinstance(cell, list | dict)
        else _as_text(cell)
        for cell in column.to_pylist()
    )
    return without_formulas(pa.array(cells, pa.string()))


WRITERS: dict[str, Any] = {
    ".parquet": _write_parquet,
    ".jsonl": _write_json,
    ".ndjson": _write_json,
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
}
