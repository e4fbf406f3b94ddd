"""Holds what had to be read from start to end: in memory while it is small, then on disk."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from itertools import chain
from mmap import ACCESS_READ, mmap
from tempfile import SpooledTemporaryFile, TemporaryFile, gettempdir
from threading import Lock
from typing import Any

import numpy as np

from mspp_dask.io.columns import as_text
from mspp_dask.io.files import writing
from mspp_dask.io.matrix import Matrix

MOST_IN_MEMORY = 2**28  # Bytes.
MOST_GATHERED = 2**26  # Bytes of a table's values. Joining them in memory takes twice as many.
MOST_TEXT = 2**22  # Bytes of its names and labels. As Python strings they take five times as many.


def join(arrays: Iterable[np.ndarray], most_bytes: int | None = None) -> np.ndarray:
    """Concatenate arrays of one type. A large result maps a file that vanishes with it."""
    arrays, held, size = iter(arrays), [], 0
    for array in arrays:
        held.append(array)
        if (size := size + array.nbytes) > (most_bytes or MOST_IN_MEMORY):
            break
    else:
        return np.concatenate(held)
    dtype, row_shape = held[0].dtype, held[0].shape[1:]
    with _writing_scratch(), TemporaryFile() as file:
        for array in chain((held.pop(0) for _ in range(len(held))), arrays):
            file.write(np.ascontiguousarray(array).data)
        file.flush()
        return np.asarray(np.memmap(file, dtype, "c")).reshape(-1, *row_shape)


def gather(pieces: Iterable[Matrix]) -> Matrix:
    """Join consecutive pieces of a matrix, whose labels are text. The last has the final notes."""
    pieces = iter(pieces)
    last = first = next(pieces)
    # The names are often one of the labels too, and are then stored once.
    titles = [title for title, column in first.labels.items() if column is not first.names]
    texts = _TextSpool(len(titles) + (first.names is not None))

    def values() -> Iterator[np.ndarray]:
        nonlocal last
        for last in chain([first], pieces):
            names = [] if last.names is None else [last.names]
            texts.append([*(last.labels[title] for title in titles), *names])
            yield np.asarray(last.values)

    with texts.file:
        joined, columns = join(values(), MOST_GATHERED), texts.columns()
    names: Any = None if first.names is None else columns.pop()
    labels = dict.fromkeys(first.labels, names) | dict(zip(titles, columns, strict=True))
    return replace(last, values=joined, names=names, labels=labels)


class TableSpool:
    """Holds Arrow tables, which any thread may add. Add them all before asking for any."""

    def __init__(self) -> None:
        self.file = SpooledTemporaryFile(MOST_GATHERED)  # noqa: SIM115
        self.lock = Lock()

    def add(self, table: Any) -> slice:
        """Store a table, and return its place."""
        import pyarrow as pa

        with self.lock, _writing_scratch():
            start = self.file.tell()
            with pa.ipc.new_stream(self.file, table.schema) as writer:
                writer.write(table)
            return slice(start, self.file.tell())

    def tables(self, places: Iterable[slice]) -> list[Any]:
        import pyarrow as pa

        return [pa.ipc.open_stream(self._content[place]).read_all() for place in places]

    @cached_property
    def _content(self) -> Any:
        with self.file:
            return _content_of(self.file, MOST_GATHERED)


def _content_of(file: Any, most_bytes: int) -> Any:
    """Return a spooled file as an Arrow buffer, which maps the file if it has gone to disk."""
    import pyarrow as pa

    with _writing_scratch():
        file.flush()
    short = file.tell() <= most_bytes
    file.seek(0)
    return pa.py_buffer(file.read() if short else mmap(file.fileno(), 0, access=ACCESS_READ))


class _TextSpool:
    """Columns of text that grow together, in Arrow's stream format."""

    def __init__(self, count: int) -> None:
        import pyarrow as pa

        self.schema = pa.schema([("", pa.large_string())] * count)
        self.file = SpooledTemporaryFile(MOST_TEXT)  # noqa: SIM115
        self.writer = pa.ipc.new_stream(self.file, self.schema)

    def append(self, columns: list[Any]) -> None:
        import pyarrow as pa

        from mspp_dask.io.arrow import from_text

        arrays = [x if isinstance(x, pa.Array) else from_text(as_text(x).tolist()) for x in columns]
        with _writing_scratch():
            self.writer.write(pa.record_batch(arrays, self.schema.names).cast(self.schema))

    def columns(self) -> list[Any]:
        """Arrays of `str` if the text is short, and else `TextColumn`s that map the file."""
        import pyarrow as pa

        from mspp_dask.io.arrow import TextColumn

        with _writing_scratch():
            self.writer.close()
        short = self.file.tell() <= MOST_TEXT
        columns = pa.ipc.open_stream(_content_of(self.file, MOST_TEXT)).read_all().columns
        return [np.array(x.to_pylist(), object) if short else TextColumn(x) for x in columns]


def _writing_scratch() -> AbstractContextManager[None]:
    return writing(f"a scratch file in {gettempdir()} (set by TMPDIR)")
