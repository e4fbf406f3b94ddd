"""Writes tables of results, batch by batch."""

import gzip
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from datetime import datetime
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.atomic import atomic_file, check_writable
from mspp_dask.io.files import Where, absolute, is_stream, suffixes
from mspp_dask.io.shards import includes
from mspp_dask.io.threads import in_threads

Batch = Mapping[str, np.ndarray]

PIECE_ROWS = 2**18
TEXT_ROWS = 2**13
FORMULA = r"^([=+\-@\t\r])"


def check_output(path: Where | None, inputs: Iterable[object] = (), table: bool = True) -> None:
    """Raise `InputError` unless a table, or any file, can go to `path` without harm to `inputs`."""
    if path is None or is_stream(absolute(path)):
        return
    target = absolute(path)
    suffix = output_format(target) if table else None
    for each in inputs:
        if includes(each, target):
            raise InputError(
                f"The output {path} is also an input, or would become part of one. "
                "Choose another name for it."
            )
    if suffix == ".zarr":
        from mspp_dask.io.stores import check_replaceable

        check_replaceable(target, "table")
    elif Path(target).is_dir():
        raise InputError(f"The output {path} is a folder. Give the name of a file.")
    check_writable(path)


def write_table(batches: Iterable[Batch], path: Where | None, private: bool = False) -> int:
    """Write one or more batches of equal columns, and return the number of rows.

    The suffix of `path` gives the format, and None is CSV on standard output. If anything fails,
    what was at `path` before is still there. Only its owner can read a `private` file.
    """
    rows = 0

    def pieces() -> Iterator[Batch]:
        nonlocal rows
        for batch in batches:
            length = len(next(iter(batch.values())))
            rows += length
            for start in range(0, max(1, length), PIECE_ROWS):
                yield {name: column[start : start + PIECE_ROWS] for name, column in batch.items()}

    if path is None:
        sys.stdout.flush()
        _write_text(pieces(), sys.stdout.buffer, ",")
        sys.stdout.buffer.flush()
        return rows
    target = absolute(path)
    suffix = ".csv" if is_stream(target) else output_format(target)
    if suffix == ".zarr":
        from mspp_dask.io.stores import write_columns

        write_columns(pieces(), target)
        return rows
    with (
        atomic_file(target, private) as file,
        gzip.GzipFile("", "wb", 1, file, 0) if suffixes(target)[1] else nullcontext(file) as sink,
    ):
        WRITERS[suffix](pieces(), sink)
    return rows


def output_format(path: str) -> str:
    """The suffix that gives the format of a table at `path`. Raise `InputError` if none does."""
    known = [*WRITERS, ".csv.gz", ".tsv.gz", ".zarr"]
    if not path.lower().endswith(tuple(known)) or not (suffix := suffixes(path)[0]):
        raise InputError(
            f"The suffix of {path} names no output format. End it in one of {', '.join(known)}."
        )
    return suffix


def _to_arrow(column: np.ndarray) -> Any:
    """Convert a column, where possible without `pyarrow.array`.

    That function imports pandas, which makes `mspp pairs` on a small table 17% slower.
    """
    import pyarrow as pa

    from mspp_dask.io.arrow import from_numpy, from_text

    column = np.asarray(column)
    if column.dtype.kind in "iuf":
        return from_numpy(column)
    if column.dtype == bool:
        return from_numpy(column.view(np.uint8)).cast(pa.bool_())
    if column.dtype.kind not in "OUST":
        return pa.array(column)
    cells = column.tolist()
    if cells and isinstance(cells[0], datetime):  # Times with a zone.
        return pa.array(column, from_pandas=True)
    if set(map(type, cells)) - {str}:
        return pa.array(cells, pa.string())
    return from_text(cells).cast(pa.string())


def _has_marks(array: Any) -> bool:
    """Tell whether any cell has a character that may need care. It is quicker than a pattern."""
    text = bytes(array.buffers()[2] or b"")
    return any(mark in text for mark in b'=+-@,;\t"\r\n')


def without_formulas(text: Any) -> Any:
    """Put an apostrophe before each cell that a spreadsheet would run, which makes it text."""
    import pyarrow.compute as pc

    return pc.replace_substring_regex(text, FORMULA, r"'\1") if _has_marks(text) else text


def _to_text(columns: list[np.ndarray], separator: str) -> Any:
    import pyarrow as pa

    arrays = [without_formulas(x) if x.type == pa.string() else x for x in map(_to_arrow, columns)]
    return delimited_lines(arrays, separator)


def delimited_lines(arrays: list[Any], separator: str) -> Any:
    """Lines of text from Arrow arrays. Floats get the fewest digits that read back exactly."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    arrays = [_to_whole_seconds(x) if pa.types.is_timestamp(x.type) else x for x in arrays]
    texts = (array for array in arrays if array.type == pa.string() and _has_marks(array))
    special = any(pc.any(pc.match_substring_regex(x, r'[,;\t"\r\n]')).as_py() for x in texts)
    quoting = "needed" if special else "none"
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style=quoting
    )
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.RecordBatch.from_arrays(arrays, [""] * len(arrays)), text, options)
    return text.getvalue()


def _to_whole_seconds(times: Any) -> Any:
    """Drop the decimals of a second, unless some time has any."""
    import pyarrow as pa

    with suppress(pa.ArrowInvalid):
        return times.cast(pa.timestamp("s", times.type.tz))
    return times


def _write_text(batches: Iterator[Batch], file: IO[bytes], separator: str) -> None:
    first = next(batches)
    file.write(_to_text([np.array([name], object) for name in first], separator))
    # Strings lie all over memory, so a few lines at a time keep theirs in the cache.
    pieces = (
        [column[start : start + TEXT_ROWS] for column in batch.values()]
        for batch in chain([first], batches)
        for start in range(0, len(next(iter(batch.values()))), TEXT_ROWS)
    )
    for text in in_threads(partial(_to_text, separator=separator), pieces):
        file.write(text)


def _write_parquet(batches: Iterator[Batch], file: IO[bytes]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (
        pa.Table.from_arrays(list(map(_to_arrow, batch.values())), list(batch)) for batch in batches
    )
    first = next(tables)
    text = [each.name for each in first.schema if each.type == pa.string()]
    with pq.ParquetWriter(file, first.schema, use_dictionary=text) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


WRITERS: dict[str, Any] = {
    ".csv": partial(_write_text, separator=","),
    ".tsv": partial(_write_text, separator="\t"),
    ".parquet": _write_parquet,
}
