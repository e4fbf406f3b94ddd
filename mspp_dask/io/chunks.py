"""Reads the chunks of one Zarr array, and notices those that are lost or damaged."""

import json
import math
import re
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import google_crc32c
import numcodecs
import numpy as np
from zarr.storage import FsspecStore, LocalStore

from mspp_dask.errors import InputError
from mspp_dask.io.files import child, is_url, is_web, listing, locate, storage_options
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.objects import check_numbers, from_array
from mspp_dask.io.sources import Sliced, cut, length, overlap, shift
from mspp_dask.io.stamps import file_stamps

MARK = "mspp"  # The attribute under which our own groups and arrays describe themselves.
CHUNK_KEY = re.compile(r"(c[./])?\d+([./]\d+)*")
CRC_RESIDUE = 0x48674BC7  # The CRC-32C of any bytes followed by their own CRC-32C.


def zarr_store(path: str, read_only: bool = True) -> Any:
    if is_url(path):
        return FsspecStore.from_url(*storage_options(path), read_only)
    return LocalStore(path, read_only=read_only)


def damaged(path: str, fault: str) -> InputError:
    return InputError(f"The store {path} is damaged: {fault}. Restore it, or write it again.")


def open_array(array: Any, path: str | None) -> Matrix:
    """Open a Zarr array of numbers lazily. `path` is None if only the object is known."""
    source = path or "the Zarr array"
    check_numbers(array, source)
    if array.ndim == 1:
        import dask.array as da

        matrix = from_array(da.from_array(array, _file_shape(array), name=False), source)
    else:
        matrix = Matrix(Chunks(array, path) if path else Sliced(array, source), source=source)
    listable = path is not None and not is_web(path)
    return replace(matrix, notes=report_absent(array, source) if listable else ())


def report_absent(array: Any, path: str) -> tuple[str, ...]:
    """Refuse an array that lacks a chunk that we wrote. Count other absent chunks in a note."""
    present = set(filter(CHUNK_KEY.fullmatch, listing(path)))
    ours = [_own_key(array, row) for row in range(0, _written_rows(array), array.chunks[0])]
    if lost := [key for key in ours if key not in present]:
        raise damaged(path, f"{len(lost):,} of its {len(ours):,} chunks are lost, first {lost[0]}")
    sizes = zip(array.shape, _file_shape(array), strict=True)
    total = math.prod(-(-size // step) for size, step in sizes)
    note = (
        f"{total - len(present):,} of the store's {total:,} chunks are absent and read as "
        f"{array.fill_value or 0}. That is right only if they held nothing else."
    )
    return (note,) if len(present) < total else ()


def check_not_lost(array: Any, path: str, start: int, rows: np.ndarray) -> None:
    """Refuse rows, read from `start` on, if a chunk that we wrote for them is gone.

    Zarr reads an absent chunk as the fill value, so only chunks that came out so are looked up.
    """
    system, inner = locate(path)
    span = overlap(slice(0, _written_rows(array)), start, len(rows))
    for band in cut(span, array.chunks[0]) if length(span) > 0 else ():
        key, is_fill = _own_key(array, band.start), rows[shift(band, start)] == array.fill_value
        if is_fill.all() and not system.exists(child(inner, key)):
            raise damaged(path, f"its chunk {key} is lost")


def _written_rows(array: Any) -> int:
    """The number of rows that we wrote, with every chunk. It is 0 for anyone else's array."""
    return min(array.shape[0], array.attrs.get(MARK, {}).get("rows", 0))


def _own_key(array: Any, row: int) -> str:
    """The chunk that holds a row of an array that we wrote. Such chunks span all columns."""
    return array.metadata.encode_chunk_key((row // array.chunks[0], 0)[: array.ndim])


def _file_shape(array: Any) -> tuple[int, ...]:
    return array.shards or array.chunks


class CheckedVector:
    """One of our own arrays with one axis. A slice of it is refused if a chunk is lost."""

    def __init__(self, array: Any, path: str | None) -> None:
        self.array, self.path = array, path

    def __getitem__(self, span: slice) -> np.ndarray:
        values = self.array[span]
        if self.path:
            check_not_lost(self.array, self.path, span.start, values)
        return values


class Chunks(Sliced):
    """A Zarr array with two axes, at `path`.

    Local chunks that are compressed with Zstandard or Blosc are decompressed here, straight into
    the result. Zarr's own reader copies each chunk once more, which makes a search of 1,000,000 ×
    256 values in Zstandard 13% slower, and a pass over one of our stores twice as slow. It reads
    all other chunks.
    """

    def __init__(self, array: Any, path: str) -> None:
        super().__init__(array, path)
        height, width = _file_shape(array)
        self.sealed = self.shape[0] // height * height, self.shape[1] // width * width
        self.codecs = None if is_url(path) else _DIRECT_CODECS.get(_codec_names(array))

    def stamp(self, rows: slice, columns: slice) -> Any:
        metadata = self.array.metadata.to_dict() | {"shape": None, "attributes": None}
        stamps = file_stamps(self.path, [key for key, _, _ in self._files(rows, columns)])
        return json.dumps(metadata, default=repr, sort_keys=True), stamps

    def _files(self, rows: slice, columns: slice) -> list[tuple[str, slice, slice]]:
        """The name of each file that holds part of a rectangle, and that part."""
        height, width = _file_shape(self.array)
        name = self.array.metadata.encode_chunk_key
        return [
            (name((band.start // height, slab.start // width)), band, slab)
            for band, slab in product(cut(rows, height), cut(columns, width))
        ]

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        if self.codecs is None:
            return self._read_with_zarr(rows, columns)
        values = np.empty((length(rows), length(columns)), self.dtype)
        for key, band, slab in self._files(rows, columns):
            part = values[shift(band, rows.start), shift(slab, columns.start)]
            if not Path(self.path, key).exists():
                Path(self.path).stat()  # Fail if the whole store is gone.
                part[:] = self._read_with_zarr(band, slab)
            elif part.shape == self.chunksize and part.flags.c_contiguous:
                self._decode(part, key)
            else:
                self._decode(chunk := np.empty(self.chunksize, self.dtype), key)
                top, left = band.start % chunk.shape[0], slab.start % chunk.shape[1]
                part[:] = chunk[top : top + length(band), left : left + length(slab)]
        return values

    def _read_with_zarr(self, rows: slice, columns: slice) -> np.ndarray:
        values = self.array[rows, columns]
        check_not_lost(self.array, self.path, rows.start, values)
        return values

    def _decode(self, chunk: np.ndarray, key: str) -> None:
        assert self.codecs is not None
        (compressor, has_checksum), stored = self.codecs, Path(self.path, key).read_bytes()
        if has_checksum and google_crc32c.value(stored) != CRC_RESIDUE:
            raise damaged(self.path, f"its chunk {key} is cut short or fails its checksum")
        data = memoryview(stored)[: -4 if has_checksum else None]
        size, packed_size = (np.uint32(n % 2**32).tobytes() for n in (chunk.nbytes, len(data)))
        # Both formats give the sizes in their header. Blosc trusts them, and neither codec
        # complains if it leaves part of the output unfilled.
        is_blosc = compressor.codec_id == "blosc"
        if is_blosc and (data[4:8], data[12:16]) != (size, packed_size):
            raise damaged(self.path, f"its chunk {key} is cut short or corrupt")
        if is_blosc or size in stored[5:14]:
            compressor.decode(data, chunk)
        else:
            chunk[:] = np.frombuffer(compressor.decode(data), self.dtype).reshape(chunk.shape)


# For each chain of codecs that `Chunks` decodes: the compressor, and whether a checksum follows.
_DIRECT_CODECS = {
    ("bytes", "zstd"): (numcodecs.Zstd(), False),
    ("bytes", "blosc"): (numcodecs.Blosc(), False),
    ("bytes", "blosc", "crc32c"): (numcodecs.Blosc(), True),
}


def _codec_names(array: Any) -> tuple[str, ...]:
    """The array's codecs, of which "bytes" stands for values stored row by row as in memory."""
    metadata = array.metadata
    if metadata.zarr_format == 2:
        plain = not metadata.filters and metadata.order == "C" and metadata.compressor
        return ("bytes", metadata.compressor.codec_id) if plain else ()
    codecs = [codec.to_dict() for codec in metadata.codecs]
    native = array.dtype.isnative and codecs[0].get("configuration", {}).get("endian") != "big"
    return tuple(codec["name"] for codec in codecs) if native else ()
