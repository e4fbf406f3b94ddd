"""Parquet, as one file or as a folder of parts that workers read for themselves."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import lru_cache
from itertools import accumulate, pairwise
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mspp_dask.errors import InputError
from mspp_dask.io import arrow
from mspp_dask.io.columns import find_column, listed
from mspp_dask.io.files import child, is_folder, is_url, listing, locate, open_binary, reading
from mspp_dask.io.formats import PARQUET_SUFFIXES
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.sources import cut, length, overlap, shift
from mspp_dask.io.stamps import file_stamps
from mspp_dask.io.tabular import SLAB_COLUMNS, Batch, Table, read_table

# Table formats that keep a log of which files are live, by a pattern that matches the log.
# The other files hold deleted rows, earlier versions of rows, and writes that were never committed.
LOGS = {
    "a Delta Lake table": "_delta_log",
    "an Iceberg table": "metadata/*.metadata.json*",
    "a Hudi table": ".hoodie",
    "a Paimon table": "snapshot/snapshot-*",
    "the output of a Spark stream": "_spark_metadata",
}
NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(path: str, options: ReadSettings) -> Matrix:
    table = ParquetTable(path)
    with table.holding_open():
        return read_table(table, options)


def read_parquet_cells(path: str, column: str | int, options: ReadSettings) -> list[str | None]:
    table = ParquetTable(path)
    return [cell or None for cell in table.label(find_column(table.header, column))]


class ParquetTable(Table):
    """The files of one table, in pyarrow's order. Their columns are matched by name."""

    in_memory = False
    _first_file: Any = None

    def __init__(self, path: str) -> None:
        self.token, self.in_folder = uuid4().hex, is_folder(path)
        self.names = _parts(path) if self.in_folder else [""]
        self.paths = [child(path, name) for name in self.names] if self.in_folder else [path]
        schema = _footer(self.paths[0], self.token).schema
        counts = []
        for name, part in zip(self.names, self.paths, strict=True):
            footer = _footer(part, self.token)
            if footer.schema is not schema and not footer.schema.equals(schema):
                schema = _unify(schema, footer.schema, f"In {path}, {name}", self.names[0])
            self.chunk_rows = max([self.chunk_rows, *footer.group_rows])
            counts.append(sum(footer.group_rows))
        self.starts = list(accumulate(counts, initial=0))
        self.sealed_rows = self.starts[-1] * self.in_folder
        self.fields = schema.names
        super().__init__(schema, self.starts[-1], path)
        self._add_partitions(counts)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the columns that have a value for each row, which tasks do not need."""
        return vars(self) | {"added": [], "types": []}

    @contextmanager
    def holding_open(self) -> Iterator[None]:
        """Keep the first file open while one thread samples it. A wide file opens slowly."""
        with self._open_part(0) as self._first_file:
            try:
                yield
            finally:
                self._first_file = None

    def _open_part(self, part: int) -> AbstractContextManager[Any]:
        if part == 0 and self._first_file is not None:
            return nullcontext(self._first_file)
        return _open(self.paths[part], _footer(self.paths[part], self.token).metadata)

    def _add_partitions(self, counts: list[int]) -> None:
        """Make a label of each key in folder names such as `year=2020`."""
        keys = list(map(_partition_keys, self.names))
        for key in dict.fromkeys(key for each in keys for key in each if key not in self.header):
            cells = [each.get(key, "").replace(NO_PARTITION, "") for each in keys]
            owners = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
            column = pa.DictionaryArray.from_arrays(
                arrow.from_numpy(owners), arrow.from_text(cells)
            )
            self.categories.append(self.add_column(key, column))

    def _holding(self, rows: slice) -> list[int]:
        """Return the numbers of the files that hold any of `rows`."""
        spans = enumerate(pairwise(self.starts))
        return [k for k, (start, stop) in spans if start < rows.stop and stop > rows.start]

    def stamp(self, rows: slice, columns: Sequence[int]) -> Any:
        if not self.in_folder:
            return None
        files = [(self.names[k], self.starts[k]) for k in self._holding(rows)]
        stamps = file_stamps(self.source, [name for name, _ in files])
        return [self.fields[k] for k in columns], files, stamps

    def batches(self, rows: slice, columns: Sequence[int], height: int) -> Iterator[Batch]:
        names = [self.fields[k] for k in columns]
        for part in self._holding(rows) if names else []:
            footer = _footer(self.paths[part], self.token)
            tops = accumulate(footer.group_rows, initial=self.starts[part])
            with self._open_part(part) as file:
                for group, (count, top) in enumerate(zip(footer.group_rows, tops, strict=False)):
                    if length(overlap(rows, top, count)) <= 0:
                        continue
                    for slab in cut(slice(0, len(names)), SLAB_COLUMNS):
                        batches = file.iter_batches(height, [group], names[slab], use_threads=False)
                        for first, batch in _within(rows, top, batches):
                            yield first, slab.start, batch.select(names[slab])


def _parts(folder: str) -> list[str]:
    """Return the data files under a folder, sorted as pyarrow and so pandas read them."""
    system, inner = locate(folder)
    names = sorted(listing(folder))
    _refuse_logs(folder, names)
    parts = [
        name
        for name in names
        if not any(step.startswith((".", "_")) for step in PurePosixPath(name).parts)
        # Hive's parts have no suffix, and others end in that of their compression.
        if name.lower().endswith(PARQUET_SUFFIXES) or system.head(child(inner, name), 4) == b"PAR1"
    ]
    if not parts:
        raise InputError(f"{folder} holds no Parquet files. Check the path.")
    return parts


def _partition_keys(name: str) -> dict[str, str]:
    pairs = (folder.partition("=") for folder in PurePosixPath(name).parts[:-1])
    return {unquote(key): unquote(value) for key, sign, value in pairs if sign}


def _refuse_logs(folder: str, names: list[str]) -> None:
    """Refuse a folder that holds a table with a log, or that is a partition of one."""
    system, inner = locate(folder)
    files = [PurePosixPath(name) for name in names]
    inside = {*files, *(parent for file in files for parent in file.parents)}
    roots = [PurePosixPath(inner)]
    while ("=" in roots[-1].name or roots[-1].name == "data") and roots[-1].parent.name:
        roots.append(roots[-1].parent)
    for kind, log in LOGS.items():
        found = any(each.match(log) for each in inside)
        with suppress(PermissionError):  # Access may be granted to this folder alone.
            found |= any(system.glob(child(glob.escape(str(root)), log)) for root in roots)
        if found:
            raise InputError(
                f"{folder} is {kind}, whose files also hold rows that were deleted or replaced. "
                "Read it with its own library, and save its live rows as plain Parquet."
            )


def _unify(schema: Any, other: Any, place: str, first: str) -> Any:
    """Return types that hold the columns of both parts, such as floats for integers and floats."""
    if set(other.names) == set(schema.names):
        with suppress(pa.ArrowException):
            return pa.unify_schemas([schema, other], promote_options="permissive")
    odd = sorted({field.name for field in set(schema) ^ set(other)})
    raise InputError(
        f"{place} has other columns than {first}: {listed(odd, range(len(odd)))}. "
        "Keep only the parts of one table in the folder, with the same names and types."
    )


class _Footer(NamedTuple):
    metadata: Any
    schema: Any
    group_rows: list[int]


@contextmanager
def _open(path: str, metadata: Any = None) -> Iterator[Any]:
    with reading(path), open_binary(path) if is_url(path) else pa.OSFile(path) as file:
        # With a buffer, a tall row group is streamed and not loaded whole.
        yield pq.ParquetFile(
            file,
            metadata=metadata,
            buffer_size=2**16,
            pre_buffer=False,
            page_checksum_verification=True,
        )


@lru_cache(maxsize=4)
def _footer(path: str, token: str) -> _Footer:
    """Parse a file's footer. It can be large, so a process does so once for each `token`."""
    with _open(path) as file:
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        return _Footer(file.metadata, file.schema_arrow, [group.num_rows for group in groups])


def _within(rows: slice, top: int, batches: Iterator[Any]) -> Iterator[tuple[int, Any]]:
    """Cut consecutive batches from row `top` down to `rows`, and yield each with its first row."""
    for batch in batches:
        if length(wanted := overlap(rows, top, len(batch))) > 0:
            yield wanted.start, batch[shift(wanted, top)]
        if (top := top + len(batch)) >= rows.stop:
            return
