"""Writes a stream of rows to Zarr arrays whose length is not known in advance.

Chunks are compressed and checksummed here, by the libraries that Zarr uses, and Zarr writes only
the metadata. With Zarr's own writer, ingesting 300 MB of CSV with ten columns takes 13% longer if
it writes the numbers, and 70% longer if it writes the names too, which must be Python strings.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from operator import call
from pathlib import Path
from typing import Any

import google_crc32c
import numcodecs
import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from mspp_dask.errors import InputError
from mspp_dask.io.chunks import MARK, zarr_store
from mspp_dask.io.columns import as_text
from mspp_dask.io.files import child, is_url, locate
from mspp_dask.io.threads import in_threads

CHUNK_VALUES = 2**20
TEXT_CHUNK_ROWS = 2**16
MOST_COMPRESSED = 0.8  # A chunk is left uncompressed if a sample keeps more than this of its size.

Write = Callable[[], None]


def append_arrays(folder: str, parts: Iterable[Mapping[str, Any]]) -> None:
    """Append the rows in each part to the arrays that it names, compressing them in threads."""
    writers: dict[str, _Writer] = {}

    def writes() -> Iterator[Write]:
        for part in parts:
            for name, rows in part.items():
                if name not in writers:
                    writers[name] = _Writer(child(folder, name), rows)
                yield from writers[name].append(rows)
        for writer in writers.values():
            yield from writer.flush()

    for _ in in_threads(call, writes()):
        pass
    for writer in writers.values():
        writer.write_metadata()


class _Writer:
    """Collects the rows of one array into whole chunks, and yields a task to write each."""

    def __init__(self, path: str, first: Any) -> None:
        self.path, self.rows, self.held = path, 0, list[Any]()
        self.is_text = not isinstance(first, np.ndarray) or first.dtype.kind not in "biuf"
        self.dtype: Any = str if self.is_text else first.dtype.newbyteorder("<")
        self.row_shape = () if self.is_text else first.shape[1:]
        fitting = CHUNK_VALUES // max(1, int(np.prod(self.row_shape)))
        self.height = TEXT_CHUNK_ROWS if self.is_text else 1 << max(0, fitting.bit_length() - 1)
        self.system, self.folder = locate(path)
        if not is_url(path):
            Path(path).mkdir(parents=True)

    def append(self, rows: Any) -> Iterator[Write]:
        """Take a NumPy array or, for text, also an Arrow array or a `TextColumn`."""
        if not self.is_text and (
            rows.shape[1:] != self.row_shape or not np.can_cast(rows.dtype, self.dtype)
        ):
            raise InputError("The blocks differ in width or type. Give blocks that are alike.")
        while len(rows):
            room = self.height - self.rows % self.height
            self.held.append(rows[:room])
            self.rows, rows = self.rows + len(self.held[-1]), rows[room:]
            if self.rows % self.height == 0:
                yield self._take_chunk()

    def flush(self) -> Iterator[Write]:
        """Write the last rows. A short array gets a chunk that is no larger than it needs."""
        self.height = min(self.height, 1 << max(0, self.rows - 1).bit_length())
        if self.held:
            yield self._take_chunk()

    def write_metadata(self) -> None:
        size = 1 if self.is_text else self.dtype.itemsize
        zarr.create_array(
            zarr_store(self.path, read_only=False),
            shape=(self.rows, *self.row_shape),
            chunks=(self.height, *(max(1, width) for width in self.row_shape)),
            dtype=self.dtype,
            compressors=[BloscCodec(cname="lz4", shuffle="shuffle", typesize=size), Crc32cCodec()],
            chunk_key_encoding={"name": "default", "separator": "."},
            attributes={MARK: {"rows": self.rows}},
        )

    def _take_chunk(self) -> Write:
        parts, self.held = self.held, []
        return partial(self._write_chunk, (self.rows - 1) // self.height, parts)

    def _write_chunk(self, number: int, parts: list[Any]) -> None:
        lacking = self.height - sum(map(len, parts))  # The last chunk is padded with zeros.
        content: Any
        if self.is_text:  # Zarr's vlen-utf8 starts with the number of strings.
            count = self.height.to_bytes(4, "little")
            content = b"".join([count, *map(_encode_strings, parts), bytes(4 * lacking)])
        elif len(parts) == 1 and not lacking:
            content = np.ascontiguousarray(parts[0], self.dtype)
        else:
            padding = np.zeros((lacking, *self.row_shape), self.dtype)
            content = np.ascontiguousarray(np.concatenate([*parts, padding], dtype=self.dtype))
        stored = _compress(content)
        key = f"c.{number}" + ".0" * len(self.row_shape)
        with self.system.open(child(self.folder, key), "wb") as file:
            file.write(stored)
            file.write(google_crc32c.value(stored).to_bytes(4, "little"))


def _compress(content: Any) -> bytes:
    """Make a Blosc frame, uncompressed if a sample shows that compression would save little."""
    codec = numcodecs.Blosc("lz4", 5, numcodecs.Blosc.SHUFFLE)
    if isinstance(content, np.ndarray) and content.size:
        sample = content.reshape(-1)[content.size // 2 :][: 2**14]
        if len(codec.encode(sample)) > MOST_COMPRESSED * sample.nbytes:
            codec = numcodecs.Blosc("lz4", 0)
    return codec.encode(content)


def _encode_strings(text: Any) -> Any:
    """Encode each string as four bytes of length, followed by its UTF-8."""
    if str(getattr(text, "type", None)) != "string" or text.null_count:
        return numcodecs.VLenUTF8().encode(as_text(np.asarray(text, object)))[4:]
    import pyarrow as pa
    import pyarrow.compute as pc

    sizes = pc.binary_length(text).view(pa.binary(4)).cast(pa.binary())
    no_separator = pc.binary_slice(sizes, 0, 0)
    joined = pc.binary_join_element_wise(sizes, text.view(pa.binary()), no_separator)
    return joined.buffers()[2][: np.frombuffer(joined.buffers()[1], np.int32)[len(joined)]]
