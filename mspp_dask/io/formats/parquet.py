"""Parquet, as one file or as parts that workers read for themselves."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from mspp_dask.io.file_tables import About, FileTable, within
from mspp_dask.io.files import is_url, open_binary, reading
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.shards import Shards
from mspp_dask.io.sources import cut, length, overlap
from mspp_dask.io.tabular import Batch


class ParquetTable(FileTable):
    _first_file: Any = None

    def __init__(self, path: str, shards: Shards | None, options: ReadSettings) -> None:
        self.token = uuid4().hex
        super().__init__(path, shards, options)

    def describe(self, part: int) -> About:
        footer = _footer(self.paths[part], self.token)
        return About(footer.schema, sum(footer.group_rows), max(footer.group_rows, default=1))

    @contextmanager
    def sampling(self) -> Iterator[None]:
        """Keep the first file open meanwhile. A wide file opens slowly."""
        with self._open_part(0) as self._first_file:
            try:
                yield
            finally:
                self._first_file = None

    def _open_part(self, part: int) -> AbstractContextManager[Any]:
        if part == 0 and self._first_file is not None:
            return nullcontext(self._first_file)
        return _open(self.paths[part], _footer(self.paths[part], self.token).metadata)

    def part_batches(
        self, part: int, rows: slice, names: list[str], height: int, width: int
    ) -> Iterator[Batch]:
        counts = _footer(self.paths[part], self.token).group_rows
        tops = accumulate(counts, initial=0)
        with self._open_part(part) as file:
            for group, (count, top) in enumerate(zip(counts, tops, strict=False)):
                if length(overlap(rows, top, count)) <= 0:
                    continue
                for slab in cut(slice(0, len(names)), width):
                    batches = file.iter_batches(height, [group], names[slab], use_threads=False)
                    for first, batch in within(rows, top, batches):
                        yield first, slab.start, batch.select(names[slab])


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
