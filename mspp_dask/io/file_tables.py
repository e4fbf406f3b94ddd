"""A table in one file or several, whose columns are matched by name.

A format subclasses `FileTable`, and says how to describe one file and how to read rows of it.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from mspp_dask.errors import InputError
from mspp_dask.io import arrow
from mspp_dask.io.columns import listed
from mspp_dask.io.files import reading
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.shards import Shards
from mspp_dask.io.sources import length, overlap, shift
from mspp_dask.io.stamps import file_stamps
from mspp_dask.io.tabular import SLAB_COLUMNS, Batch, Table

NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class About(NamedTuple):
    """What one file holds."""

    schema: Any
    rows: int
    chunk_rows: int = 1


class FileTable(Table):
    in_memory = False

    def __init__(self, path: str, shards: Shards | None, options: ReadSettings) -> None:
        self.options, self.paths = options, shards.paths if shards else [path]
        self.names = shards.names if shards else ("",)
        schema, counts = None, []
        for part, name in enumerate(self.names):
            with reading(self.paths[part]):
                about = self.describe(part)
            if schema is None or not schema.names:
                schema, first = about.schema, name
            elif about.schema.names and not about.schema.equals(schema):  # A file may be empty.
                schema = _unify(schema, about.schema, f"In {path}, {name}", first)
            self.chunk_rows = max(self.chunk_rows, about.chunk_rows)
            counts.append(about.rows)
        assert schema is not None
        self.starts = list(accumulate(counts, initial=0))
        self.shards = shards and shards.with_rows(counts)
        self.sealed_rows = self.starts[-1] if shards else 0
        super().__init__(schema, self.starts[-1], path)
        self._add_partitions(counts)

    def describe(self, part: int) -> About:
        """Say what the file `self.paths[part]` holds."""
        raise NotImplementedError

    def part_batches(
        self, part: int, rows: slice, names: list[str], height: int, width: int
    ) -> Iterator[Batch]:
        """As `batches`, within one file. Rows count from its start."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what tasks do not need, such as the columns with a value for each row."""
        return vars(self) | {"added": [], "types": [], "metadata": None}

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

    def place(self, row: int) -> tuple[int, str]:
        if self.shards is None:
            return row, self.source
        part, row = self.shards.find(row)
        return int(row), self.paths[part]

    def stamp(self, rows: slice, columns: Sequence[int]) -> Any:
        if self.shards is None:
            return None
        files = [(self.names[k], self.starts[k]) for k in self._holding(rows)]
        stamps = file_stamps(self.shards.folder, [name for name, _ in files])
        return [self.fields[k] for k in columns], files, stamps

    def batches(
        self, rows: slice, columns: Sequence[int], height: int, width: int = SLAB_COLUMNS
    ) -> Iterator[Batch]:
        names = [self.fields[k] for k in columns]
        for part in self._holding(rows) if names else []:
            start, stop = self.starts[part : part + 2]
            if length(own := shift(overlap(rows, start, stop - start), start)) > 0:
                with reading(self.paths[part]):
                    for top, left, batch in self.part_batches(part, own, names, height, width):
                        yield start + top, left, batch


def within(rows: slice, top: int, batches: Iterator[Any]) -> Iterator[tuple[int, Any]]:
    """Cut consecutive batches from row `top` down to `rows`, and yield each with its first row."""
    for batch in batches:
        if length(wanted := overlap(rows, top, len(batch))) > 0:
            yield wanted.start, batch[shift(wanted, top)]
        if (top := top + len(batch)) >= rows.stop:
            return


def _partition_keys(name: str) -> dict[str, str]:
    pairs = (folder.partition("=") for folder in PurePosixPath(name).parts[:-1])
    return {unquote(key): unquote(value) for key, sign, value in pairs if sign}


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
