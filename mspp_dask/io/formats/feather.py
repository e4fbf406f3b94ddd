"""Arrow's file and stream formats, Feather, and the folders of Hugging Face's `save_to_disk`."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, product
from typing import Any

import pyarrow as pa

from mspp_dask.errors import InputError
from mspp_dask.io.file_tables import About, FileTable, within
from mspp_dask.io.files import child, is_url, open_binary, read_range, suffixes
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.shards import Shards, saved_files
from mspp_dask.io.sources import cut, length, overlap
from mspp_dask.io.tabular import ArrowTable, Batch, Table

FILE_MARK, FEATHER_1_MARK = b"ARRO", b"FEA1"


def open_arrow(path: str, shards: Shards | None, options: ReadSettings) -> Table:
    table = IpcTable(path, shards, options)
    if not shards or not (names := saved_files(shards.folder, "_indices_data_files")):
        return table
    if list(shards.names) != saved_files(shards.folder, "_data_files"):
        raise InputError(f"{shards.folder} maps its rows by indices. Give the folder itself.")
    # Hugging Face saved a selection or a shuffle as the numbers of its rows.
    paths = tuple(child(shards.folder, name) for name in names)
    indices = IpcTable(path, Shards("", paths), options).read([0]).column(0)
    rows = table.read(range(table.stored)).rename_columns(table.fields)
    return ArrowTable(rows.take(indices).replace_schema_metadata(table.metadata), path)


class IpcTable(FileTable):
    """Workers read the batches of a file by their numbers, and go through a stream to theirs."""

    def __init__(self, path: str, shards: Shards | None, options: ReadSettings) -> None:
        self.counts: dict[int, list[int]] = {}  # The rows of each batch, for each file.
        super().__init__(path, shards, options)

    def describe(self, part: int) -> About:
        path = self.paths[part]
        if (mark := read_range(path, 0, 4)) == FILE_MARK:
            with _open(path) as file:
                schema = pa.ipc.open_file(file).schema
                reader = pa.ipc.open_file(file, options=_only([0]))
                counts = [len(reader.get_batch(k)) for k in range(reader.num_record_batches)]
            self.counts[part] = counts
            return About(schema, sum(counts), max(counts, default=1))
        with _stream(path) as reader:
            sizes = [(len(batch), batch.nbytes) for batch in reader]
        rows, size = map(sum, zip((0, 0), *sizes, strict=True))
        # Passing over a batch is free only where it is mapped into memory as it is stored.
        mapped = not (is_url(path) or suffixes(path)[1] or mark == FEATHER_1_MARK)
        return About(reader.schema, rows, 1 if mapped and size <= _size(path) else max(1, rows))

    def part_batches(
        self, part: int, rows: slice, names: list[str], height: int, width: int
    ) -> Iterator[Batch]:
        for top, batch in self._stored_batches(part, rows, names):
            for band, slab in product(
                cut(slice(0, len(batch)), height), range(0, len(names), width)
            ):
                yield top + band.start, slab, batch[band].select(names[slab : slab + width])

    def _stored_batches(self, part: int, rows: slice, names: list[str]) -> Iterator[Any]:
        if part not in self.counts:
            with _stream(self.paths[part]) as reader:
                yield from within(rows, 0, iter(reader))
            return
        counts = self.counts[part]
        with _open(self.paths[part]) as file:
            places = {name: k for k, name in enumerate(pa.ipc.open_file(file).schema.names)}
            reader = pa.ipc.open_file(file, options=_only([places[name] for name in names]))
            for k, (count, top) in enumerate(zip(counts, accumulate([0, *counts]), strict=False)):
                if length(overlap(rows, top, count)) > 0:
                    yield from within(rows, top, iter([reader.get_batch(k)]))


def _only(columns: list[int]) -> Any:
    return pa.ipc.IpcReadOptions(included_fields=columns, use_threads=False)


def _size(path: str) -> int:
    with _open(path) as file:
        return file.size()


def _open(path: str) -> Any:
    return open_binary(path) if is_url(path) or suffixes(path)[1] else pa.memory_map(path)


@contextmanager
def _stream(path: str) -> Iterator[Any]:
    with _open(path) as file:
        if read_range(path, 0, 4) == FEATHER_1_MARK:
            from pyarrow import feather

            yield feather.read_table(file).to_reader()
        else:
            yield pa.ipc.open_stream(file)
