"""Parquet, as one file or a folder of parts: a wide table, or a column of vectors."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mspp_dask.data.columns import as_text, assign_roles, find_column, listed
from mspp_dask.data.files import (
    child,
    is_folder,
    is_url,
    listing,
    open_binary,
    reading,
    split,
)
from mspp_dask.data.inputs import PARQUET_SUFFIXES
from mspp_dask.data.matrix import MOST_POINTS, Matrix
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.sources import BLOCK_VALUES, Source, Tile, assemble, cut, length, overlap, shift
from mspp_dask.data.stamps import file_stamps
from mspp_dask.data.tables.cells import kind_of_column
from mspp_dask.errors import InputError

SAMPLE_ROWS = 100
SLAB_COLUMNS = 256  # Decoded together. Each holds a page and a dictionary, of up to 1 MB.


def read_parquet(path: str, options: ReadSettings) -> Matrix:
    parts = _Parts(path)
    schema = parts.schema
    titles, types = schema.names, schema.types
    header = ["" if name.startswith("__index_level_") else name for name in titles]
    kinds = "".join(map(_kind, types))
    indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    index = next((titles.index(name) for name in indexes if name in titles), None)
    vectors = tuple(k for k, kind in enumerate(kinds) if kind == "v")
    if options.columns is None and vectors:
        options = replace(options, columns=options.array or vectors)
    roles = assign_roles(header, kinds.replace("v", " "), options, index)
    if text := [k for k in roles.values if kinds[k] not in "ifv"]:
        raise InputError(f"In {path}, {listed(header, text)} holds no numbers. Check --columns.")
    if len(roles.values) > 1 and (chosen := [k for k in roles.values if k in vectors]):
        raise InputError(
            f"{path} has vectors in {listed(header, chosen)}. Choose one alone with --columns."
        )
    for k in [] if vectors else roles.guessed:
        cells = parts.column(titles[k], SAMPLE_ROWS)
        if kind_of_column(cells) == "f":
            raise InputError(
                f"In {path}, {listed(header, [k])} holds numbers as text, as a stray word among "
                f"them would cause. Save it as numbers, or give --skip-columns {header[k]}."
            )
    source = _Vectors if roles.values[0] in vectors else _Columns
    values = source(parts, [titles[k] for k in roles.values], {types[k] for k in roles.values})
    # Beside vectors, even numbers are labels.
    others = [k for k, kind in enumerate(kinds) if kind in "if"] if vectors else []
    labels = _Labels(parts, [header[k] for k in sorted({*roles.labels, *others}) if header[k]])
    return Matrix(
        values,
        names=None if roles.name is None else parts.column(titles[roles.name]),
        attribute_names=None if source is _Vectors else as_text(values.columns),
        labels=labels,
        notes=roles.notes,
    )


def read_parquet_cells(path: str, column: str | int, options: ReadSettings) -> list[str | None]:
    parts = _Parts(path)
    names = parts.schema.names
    return [cell or None for cell in parts.column(names[find_column(names, column)])]


def _kind(of: Any) -> str:
    """As for `assign_roles`, or v for vectors."""
    types = pa.types
    if types.is_integer(of):
        return "i"
    if types.is_floating(of) or types.is_boolean(of) or types.is_decimal(of):
        return "f"
    if types.is_list(of) or types.is_large_list(of) or types.is_fixed_size_list(of):
        return "v" if _kind(of.value_type) in "if" else " "
    return " " if types.is_nested(of) or types.is_null(of) else "t"


def _natural(name: str) -> list[Any]:
    """Sorts part.2 before part.10."""
    return [int(run) if run.isdecimal() else run for run in re.split(r"(\d+)", name)]


class _Footer(NamedTuple):
    metadata: Any
    schema: Any
    group_rows: list[int]


@contextmanager
def _open(path: str, metadata: Any = None) -> Iterator[Any]:
    with reading(path), open_binary(path) if is_url(path) else pa.OSFile(path) as file:
        # With a buffer, a tall row group is streamed and not loaded whole.
        yield pq.ParquetFile(file, metadata=metadata, buffer_size=2**16, pre_buffer=False)


@lru_cache(maxsize=4)
def _footer(path: str, token: str) -> _Footer:
    """A footer grows with the file, so a process parses it once for each opening, or `token`."""
    with _open(path) as file:
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        return _Footer(file.metadata, file.schema_arrow, [group.num_rows for group in groups])


class _Parts:
    """The files of one table, and the rows in each."""

    def __init__(self, path: str) -> None:
        self.path, self.in_folder, self.token = path, is_folder(path), uuid4().hex
        if self.in_folder:
            names = [name for name in listing(path) if not re.search(r"(^|/)[._]", name)]
            names = [name for name in names if name.lower().endswith(PARQUET_SUFFIXES)]
            self.folder, self.names = path, sorted(names, key=_natural)
        else:
            self.folder, name = split(path)
            self.names = [name]
        if not self.names:
            raise InputError(f"{path} holds no Parquet files. Check the path.")
        counts, self.tallest, self.same_types = [], 1, True
        schema = self.schema
        for name in self.names:
            footer = _footer(child(self.folder, name), self.token)
            if set(footer.schema.names) != set(schema.names):
                raise InputError(
                    f"In {path}, {name} has other columns than {self.names[0]}. "
                    "Keep only the parts of one table in the folder."
                )
            self.same_types &= footer.schema.equals(schema)
            self.tallest = max([self.tallest, *footer.group_rows])
            counts.append(sum(footer.group_rows))
        self.starts = list(accumulate(counts, initial=0))

    @property
    def schema(self) -> Any:
        return _footer(child(self.folder, self.names[0]), self.token).schema

    def holding(self, rows: slice) -> list[tuple[str, int]]:
        """The files that hold any of `rows`, each with its first row."""
        spans = zip(self.names, self.starts, self.starts[1:], strict=False)
        return [
            (name, start) for name, start, stop in spans if start < rows.stop and stop > rows.start
        ]

    def batches(
        self, rows: slice, columns: list[str], height: int
    ) -> Iterator[tuple[int, int, Any]]:
        """Arrow batches that cover `rows`, each with its first row and its place in `columns`."""
        for name, start in self.holding(rows):
            footer = _footer(path := child(self.folder, name), self.token)
            tops = accumulate(footer.group_rows, initial=start)
            with _open(path, footer.metadata) as file:
                for group, (count, top) in enumerate(zip(footer.group_rows, tops, strict=False)):
                    if length(overlap(rows, top, count)) <= 0:
                        continue
                    for slab in cut(slice(0, len(columns)), SLAB_COLUMNS):
                        batches = file.iter_batches(
                            height, [group], columns[slab], use_threads=False
                        )
                        for first, batch in _within(rows, top, batches):
                            yield first, slab.start, batch.select(columns[slab])

    def column(self, name: str, most: int = MOST_POINTS) -> np.ndarray:
        batches = self.batches(slice(0, most), [name], min(most, 2**16))
        return as_text([cell for _, _, batch in batches for cell in batch[0].to_pylist()])


def _within(rows: slice, top: int, batches: Iterator[Any]) -> Iterator[tuple[int, Any]]:
    """The parts within `rows` of consecutive batches from row `top`, each with its first row."""
    for batch in batches:
        if length(wanted := overlap(rows, top, len(batch))) > 0:
            yield wanted.start, batch[shift(wanted, top)]
        if (top := top + len(batch)) >= rows.stop:
            return


class _Labels(Mapping[str, np.ndarray]):
    """Columns that are read only if asked for, as they may hold whole documents."""

    def __init__(self, parts: _Parts, names: list[str]) -> None:
        self.parts, self.names = parts, names

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.names:
            raise KeyError(name)
        return self.parts.column(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


class _Columns(Source):
    def __init__(self, parts: _Parts, columns: list[str], types: set[Any]) -> None:
        self.parts, self.path, self.columns = parts, parts.path, columns
        types = {getattr(each, "value_type", each) for each in types}
        narrow = parts.same_types and types <= {pa.float16(), pa.float32(), pa.int8(), pa.uint8()}
        self.dtype = np.dtype(np.float32 if narrow else np.float64)
        self.shape, self.chunksize = (parts.starts[-1], len(columns)), (parts.tallest, 1)
        self.sealed = self.shape[0] * parts.in_folder, 0

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        return assemble(self.tiles(rows, columns), rows, columns, self.dtype)

    def stamp(self, rows: slice, columns: slice) -> Any:
        files = self.parts.holding(rows)
        return self.columns, files, file_stamps(self.parts.folder, [name for name, _ in files])

    def tiles(self, rows: slice, columns: slice) -> Iterator[Tile]:
        height = max(1, BLOCK_VALUES // min(length(columns), SLAB_COLUMNS))
        for top, left, batch in self.parts.batches(rows, self.columns[columns], height):
            yield top, columns.start + left, self._to_numpy(batch.columns)

    def _to_numpy(self, arrays: list[Any]) -> np.ndarray:
        wanted = pa.from_numpy_dtype(self.dtype)
        # Arrow's own cast from decimals is not correctly rounded.
        arrays = [
            each.cast(pa.string()) if pa.types.is_decimal(each.type) else each for each in arrays
        ]
        arrays = [each if each.type == wanted else each.cast(wanted, safe=False) for each in arrays]
        batch = pa.RecordBatch.from_arrays(arrays, [""] * len(arrays))
        return np.asarray(batch.to_tensor(null_to_nan=True))


class _Vectors(_Columns):
    def __init__(self, parts: _Parts, columns: list[str], types: set[Any]) -> None:
        super().__init__(parts, columns, types)
        batches = parts.batches(slice(0, self.shape[0]), self.columns, 64)
        lengths = (pc.max(pc.list_value_length(batch[0])).as_py() for _, _, batch in batches)
        width = next(filter(None, lengths), 1)
        self.shape, self.chunksize = (self.shape[0], width), (parts.tallest, width)

    def tiles(self, rows: slice, columns: slice) -> Iterator[Tile]:
        width = self.shape[1]
        for top, _, batch in self.parts.batches(rows, self.columns, max(1, 2**20 // width)):
            lengths = np.nan_to_num(self._to_numpy([pc.list_value_length(batch[0])])[:, 0])
            if (odd := np.flatnonzero((lengths != width) & (lengths != 0))).size:
                raise InputError(
                    f"In {self.path}, row {top + odd[0]} has a vector of {lengths[odd[0]]:.0f} "
                    f"numbers, where others have {width}. Give vectors of one length."
                )
            values = self._to_numpy([batch[0].flatten()]).reshape(-1, width)
            if len(values) < len(batch):  # Rows with no vector are all missing.
                present, values = values, np.full((len(batch), width), np.nan, self.dtype)
                values[lengths != 0] = present
            yield top, columns.start, values[:, columns]
