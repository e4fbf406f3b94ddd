"""Reads a matrix, with its names and labels, from any table that yields Arrow batches.

A kind of table, such as a pandas frame or a folder of Parquet files, subclasses `Table` and defines
`batches`. `read_table` does the rest.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from mspp_dask.errors import InputError
from mspp_dask.io import arrow
from mspp_dask.io.arrow import TextColumn
from mspp_dask.io.cells import kind_of_column
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.roles import SAMPLE_ROWS, TEXT, Roles, Schema, find_roles, kind_of_type
from mspp_dask.io.scratch import MOST_IN_MEMORY, join
from mspp_dask.io.shards import Shards
from mspp_dask.io.sources import BLOCK_VALUES, Source, Tile, assemble, cut, length
from mspp_dask.io.tables.conventions import MAXQUANT_NOTE, maxquant_intensities
from mspp_dask.io.texts import read_texts

SLAB_COLUMNS = 256  # Decoded together. In Parquet each holds a page and a dictionary of up to 1 MB.
BATCH_ROWS = 2**16
# Arrow's allocator keeps many times the size of a batch, so batches of few columns are small.
VECTOR_BATCH_VALUES = 2**18
RECORD_BYTES, RECORD_COLUMN_BYTES = 2**23, 2**18
_FITS_FLOAT32 = {pa.float16(), pa.float32(), pa.int8(), pa.uint8()}

# The first row of an Arrow batch, the place of its first column among those asked for, and itself.
Batch = tuple[int, int, Any]


class Table:
    """Columns with Arrow types, which are read by ranges of rows."""

    in_memory = True
    chunk_rows = 1  # Reading any row of a chunk costs as much as reading them all.
    sealed_rows = 0  # The rows whose files an append leaves alone.
    shards: Shards | None = None  # If it is in several files.

    def __init__(self, schema: Any, height: int, source: str) -> None:
        self.height, self.source = height, source
        self.header: list[str] = schema.names
        self.types: list[Any] = schema.types
        self.fields, self.metadata = list(self.header), schema.metadata  # As they are stored.
        self.stored = len(self.header)  # `batches` gives these columns. Later ones are `added`.
        self.added: list[Any] = []
        self.index: list[int] = []  # The columns that name the rows.
        self.categories: list[int] = []  # Other columns that are declared to be labels.
        if schema.metadata:
            self._read_metadata(schema)

    def batches(
        self, rows: slice, columns: Sequence[int], height: int, width: int = SLAB_COLUMNS
    ) -> Iterator[Batch]:
        """Yield batches that cover `rows`, of up to `height` rows and about `width` columns."""
        raise NotImplementedError

    def stamp(self, rows: slice, columns: Sequence[int]) -> Any:
        """Return plain data that changes whenever these sealed values do."""
        return None

    def place(self, row: int) -> tuple[int, str]:
        """Return where a row is, for a message: its number in a file, and that file."""
        return row, self.source

    def sampling(self) -> AbstractContextManager[None]:
        """A context in which one thread reads the first rows, several times over."""
        return nullcontext()

    def add_column(self, title: str, column: Any) -> int:
        """Add a label that is not stored with the other columns, and return its position."""
        self.header.append(title)
        self.types.append(column.type)
        self.added.append(column)
        return len(self.header) - 1

    def read(self, columns: Sequence[int], rows: int | None = None) -> Any:
        """Return the first rows of some columns, or all their rows, as an Arrow table."""
        rows = self.height if rows is None else min(rows, self.height)
        stored = [k for k in columns if k < self.stored]
        chunks: dict[int, list[Any]] = {k: [] for k in stored}
        for _, left, batch in self.batches(slice(0, rows), stored, min(rows or 1, BATCH_ROWS)):
            for k, chunk in zip(stored[left:], batch.columns, strict=False):
                chunks[k].append(
                    chunk if chunk.type == self.types[k] else chunk.cast(self.types[k])
                )
        arrays = [
            pa.chunked_array(chunks[k], self.types[k])
            if k in chunks
            else self.added[k - self.stored][:rows]
            for k in columns
        ]
        return pa.Table.from_arrays(arrays, [self.header[k] for k in columns])

    @property
    def record_names(self) -> list[str]:
        """The names to store the columns by. An index without one gets that which pandas gives."""
        names = [*self.fields, *self.header[self.stored :]]
        for level, k in enumerate(self.index):
            names[k] = names[k] or f"__index_level_{level}__"
        return names

    def records(self) -> Iterator[Any]:
        """Yield all rows with all their columns, as one or more Arrow tables of one schema."""
        stored, types = range(self.stored), self.types
        sample = self.read(stored, 100)
        size = min(RECORD_BYTES, RECORD_COLUMN_BYTES * self.stored)
        height = max(1, size * len(sample) // max(1, sample.nbytes))
        schema = pa.schema(zip(self.record_names, types, strict=True), self.metadata)
        if not self.height:
            yield schema.empty_table()
        for top, _, batch in self.batches(slice(0, self.height), stored, height, self.stored):
            added = [column[top : top + len(batch)] for column in self.added]
            yield pa.Table.from_arrays([*batch.columns, *added], schema=schema)  # This casts.

    def label(self, k: int) -> Any:
        """Return a column as `Matrix.labels` gives it."""
        return TextColumn(self.read([k]).column(0))

    def values(self, roles: Roles, options: ReadSettings) -> Any:
        """Return the values of the matrix: an array, or a source that workers read."""
        source = TableValues(self, roles, options)
        if not self.in_memory:
            return source
        if source.shape[0] * source.shape[1] * source.dtype.itemsize <= MOST_IN_MEMORY:
            return source[:]
        bands = cut(slice(0, self.height), max(1, BLOCK_VALUES // source.shape[1]))
        return join(source[band] for band in bands)

    def holds_numbers(self, k: int, cells: list[str]) -> bool:
        """Whether a column of text is meant as numbers. Digits alone are codes, kept on purpose."""
        return kind_of_column(cells) == "f"

    def _read_metadata(self, schema: Any) -> None:
        """Honour what pandas and Hugging Face record beside the columns."""
        places = {name: k for k, name in enumerate(self.header)}
        # Parsing the record of a wide table takes long, so look first for anything of interest.
        record = schema.metadata.get(b"pandas", b"")
        if any(word in record for word in (b'"categorical"', b'"period[', b"__index_level_")):
            for column in schema.pandas_metadata["columns"]:
                if (k := places.get(column.get("field_name"))) is None:
                    continue
                if self.header[k].startswith("__index_level_"):
                    self.header[k] = str(column["name"] or "")
                coded = column["pandas_type"] == "categorical" or "period[" in column["numpy_type"]
                self.categories += [k] * (coded and kind_of_type(self.types[k]) != TEXT)
        for level in _index_levels(record):
            if isinstance(level, str):
                self.index += [places[level]] if level in places else []
                continue
            span = range(level["start"], level["stop"], level["step"])
            if len(span) == self.height and (level["name"] or span != range(self.height)):
                column = arrow.from_numpy(np.arange(span.start, span.stop, span.step))
                self.index.append(self.add_column(str(level["name"] or ""), column))
        for name, k in places.items():
            # Dask and Hugging Face keep these columns even where they drop pandas' record.
            if name.startswith(("__index_level_", "__null_dask_index__")):
                self.index += [k] * (k not in self.index)
                self.header[k] = "" if self.header[k] == name else self.header[k]
        about = json.loads(schema.metadata.get(b"huggingface", b"{}"))
        for name, feature in about.get("info", {}).get("features", {}).items():
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
                self.categories += [places[name]] if name in places else []


def _index_levels(record: bytes) -> list[Any]:
    """Return `index_columns` from pandas' record, without parsing the entry of every column."""
    _, found, rest = record.partition(b'"index_columns":')
    return json.JSONDecoder().raw_decode(rest.decode().lstrip())[0] if found else []


class ArrowTable(Table):
    """An Arrow table in memory."""

    def __init__(self, table: Any, source: str = "a frame") -> None:
        super().__init__(table.schema, table.num_rows, source)
        self.table = table

    def batches(
        self, rows: slice, columns: Sequence[int], height: int, width: int = SLAB_COLUMNS
    ) -> Iterator[Batch]:
        for slab in cut(slice(0, len(columns)), width):
            top = rows.start
            for batch in self.table.select(columns[slab])[rows].to_batches(height):
                yield top, slab.start, batch
                top += len(batch)


def read_table(table: Table, options: ReadSettings) -> Matrix:
    """Find the matrix in a table. Labels are read only when they are asked for."""
    if options.text is not None:
        labels = Labels(table, range(len(table.header)))
        return replace(read_texts(table, options), labels=labels, shards=table.shards, table=table)
    roles = _find_roles(table, options)
    if added := [table.header[k] for k in roles.values if k >= table.stored]:
        raise InputError(f"In {table.source}, {added[0]!r} can only be a label. Check --columns.")
    names = None
    if len(table.index) > 1 and roles.name == table.index[0] and options.name_column is None:
        levels = table.read(table.index).rename_columns(list(map(str, table.index)))
        names = TextColumn(levels.to_struct_array())
    elif roles.name is not None:
        names = table.label(roles.name)
        if isinstance(names, np.ndarray) and names.dtype != object:
            names = TextColumn(table.read([roles.name]).column(0))
    values, notes, in_memory = table.values(roles, options), roles.notes, table.in_memory
    if (intensities := np.isin(roles.values, maxquant_intensities(table.header))).any():
        values = values[:]  # A table of proteins is small.
        values = np.where(intensities & (values == 0), np.nan, values)
        notes, in_memory = (*notes, MAXQUANT_NOTE), True
    return Matrix(
        values,
        names=names,  # type: ignore[arg-type]
        attribute_names=roles.attribute_names,
        header=tuple(table.header),
        source=table.source,
        notes=notes,
        in_memory=in_memory,
        labels=Labels(table, roles.labels),
        genes=roles.genes,
        shards=table.shards,
        table=table,
    )


def _find_roles(table: Table, options: ReadSettings) -> Roles:
    """Ask `find_roles`, with numbers that a stray word has turned into text counted as numbers."""
    types, declared = list(table.types), {*table.index, *table.categories}
    strings = {each.id for each in arrow.TEXT}
    text = [k for k, each in enumerate(types) if each.id in strings and k not in declared]
    seen = dict(zip(text, table.read(text, SAMPLE_ROWS).columns, strict=True))
    for k, column in seen.items():
        cells = [cell.strip() for cell in column.drop_null().to_pylist()]
        if table.holds_numbers(k, [cell for cell in cells if cell not in options.missing_words]):
            types[k] = pa.float64()

    for k, of in enumerate(table.types):
        if (
            isinstance(of, arrow.LISTS) and of.value_type in arrow.TEXT
        ):  # As `str.split` leaves a vector.
            lengths, cells = arrow.split_vectors(table.read([k], 32).column(0), table.source)
            fractions = kind_of_column(cells.drop_null().to_pylist()) == "f"
            if fractions and len(set(lengths) - {0}) == 1 < lengths.max():
                types[k] = pa.list_(pa.float64())

    def sample(columns: list[int]) -> Any:
        new = [k for k in columns if k not in seen]
        seen.update(zip(new, table.read(new, SAMPLE_ROWS).columns, strict=True))
        return pa.Table.from_arrays([seen[k] for k in columns], [table.header[k] for k in columns])

    positions = table.stored
    while positions - 1 in table.index:
        positions -= 1
    return find_roles(
        Schema(table.header, types),
        sample,
        options,
        index=table.index,
        categories=table.categories,
        positions=positions,
        source=table.source,
    )


class Labels(Mapping[str, Any]):
    """The label columns of a table, which are read on demand since they may hold documents."""

    def __init__(self, table: Table, columns: Sequence[int]) -> None:
        self.table, self.places = table, {table.header[k]: k for k in columns if table.header[k]}

    def arrow(self, name: str) -> Any:
        """Return a label as an Arrow column of its own type, such as numbers or times."""
        return self.table.read([self.places[name]]).column(0)

    def __getitem__(self, name: str) -> Any:
        return self.table.label(self.places[name])

    def __contains__(self, name: object) -> bool:
        return name in self.places

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)


class TableValues(Source):
    """The numeric columns of a table, or its one column of vectors."""

    def __init__(self, table: Table, roles: Roles, options: ReadSettings) -> None:
        self.table, self.path, self.columns = table, table.source, roles.values
        self.missing_words = options.missing_words
        self.width = self._first_width() if roles.width == 0 else roles.width
        types = {
            getattr(each, "value_type", each) for each in {table.types[k] for k in self.columns}
        }
        self.dtype = np.dtype(np.float32 if types <= _FITS_FLOAT32 else np.float64)
        if options.packed and len(types) == 1 and pa.types.is_integer(only := types.pop()):
            self.dtype = np.dtype(str(only))
        self.shape = table.height, self.width or len(self.columns)
        self.chunksize = table.chunk_rows, self.width or 1
        self.sealed = table.sealed_rows, 0

    def _first_width(self) -> int:
        """Look past the first rows, which have no vectors."""
        batches = self.table.batches(slice(0, self.table.height), self.columns, SAMPLE_ROWS)
        lengths = (arrow.split_vectors(batch.column(0), self.path)[0] for _, _, batch in batches)
        return next((int(each.max()) for each in lengths if each.any()), 1)

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        return assemble(self.tiles(rows, columns), rows, columns, self.dtype)

    def stamp(self, rows: slice, columns: slice) -> Any:
        return self.table.stamp(rows, self.columns)

    def tiles(self, rows: slice, columns: slice) -> Iterator[Tile]:
        if self.width:
            wanted, kept, height = self.columns, columns, VECTOR_BATCH_VALUES // self.width
        else:
            wanted, kept = self.columns[columns], slice(None)
            height = BLOCK_VALUES // min(length(columns), SLAB_COLUMNS)
        for top, left, batch in self.table.batches(rows, wanted, max(1, height)):
            values = arrow.to_values(
                batch, self.width, *self.table.place(top), self.dtype, self.missing_words
            )
            yield top, columns.start + left, values[:, kept]
