"""Reads Zarr arrays.

Chunks with the usual codecs are decoded in the calling thread, straight into the result. Zarr's
own reader would pass each through its event loop and copy it, and cannot tell a chunk that was
lost from one that was never written.
"""

import json
import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import google_crc32c
import numcodecs
import numpy as np

from mspp_dask.data.files import child, is_url, locate
from mspp_dask.data.sources import Sliced, cut, length, shift
from mspp_dask.data.stamps import file_stamps
from mspp_dask.errors import InputError

CRC_RESIDUE = 0x48674BC7  # The CRC-32C of any bytes followed by their CRC-32C.
FETCHED_AT_ONCE = 64


def damaged(path: str, fault: str) -> InputError:
    return InputError(f"The store {path} is damaged: {fault}. Restore it, or write it again.")


def file_keys(array: Any, spans: list[slice]) -> list[str]:
    """The names of the files, chunks or shards, that hold a part of `array`."""
    sizes = array.shards or array.chunks
    grid = (
        range(s.start // size, -(-s.stop // size)) for s, size in zip(spans, sizes, strict=True)
    )
    return [array.metadata.encode_chunk_key(place) for place in product(*grid)]


class Chunks(Sliced):
    """The two-dimensional Zarr `array` at `path`, whose first `written` rows lack no chunk."""

    def __init__(self, array: Any, path: str, written: int = 0) -> None:
        super().__init__(array, path)
        self.written = written
        height, width = array.shards or array.chunks
        self.sealed = self.shape[0] // height * height, self.shape[1] // width * width
        self.direct, self.compressor, self.checksum = _codecs(array)

    def stamp(self, rows: slice, columns: slice) -> Any:
        metadata = self.array.metadata.to_dict() | {"shape": None, "attributes": None}
        stamps = file_stamps(self.path, file_keys(self.array, [rows, columns]))
        return json.dumps(metadata, default=repr, sort_keys=True), stamps

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        if not self.direct:
            return super().read(rows, columns)
        values = np.empty((length(rows), length(columns)), self.dtype)
        height, width = self.chunksize
        keys = file_keys(self.array, [rows, columns])
        parts = product(cut(rows, height), cut(columns, width))
        for (band, slab), key, stored in zip(parts, keys, self._fetch(keys), strict=True):
            part = values[shift(band, rows.start), shift(slab, columns.start)]
            if stored is None and band.start < self.written:
                raise damaged(self.path, f"its chunk {key} is lost")
            if stored is None:
                system, inner = locate(self.path)
                if not any(system.exists(child(inner, name)) for name in ("zarr.json", ".zarray")):
                    raise FileNotFoundError(2, "", self.path)
                part[:] = self.array.fill_value or 0
            elif part.shape == self.chunksize and part.flags.c_contiguous:
                self._decode(stored, part, key)
            else:
                chunk = np.empty(self.chunksize, self.dtype)
                self._decode(stored, chunk, key)
                part[:] = chunk[band.start % height :, slab.start % width :][
                    : length(band), : length(slab)
                ]
        return values

    def _fetch(self, keys: list[str]) -> Iterator[bytes | None]:
        if not is_url(self.path):
            for key in keys:
                try:
                    yield Path(self.path, key).read_bytes()
                except FileNotFoundError:
                    yield None
            return
        system, inner = locate(self.path)
        for start in range(0, len(keys), FETCHED_AT_ONCE):
            paths = [child(inner, key) for key in keys[start : start + FETCHED_AT_ONCE]]
            ends = [None] * len(paths)
            for stored in system.cat_ranges(paths, ends, ends, on_error="return"):
                if isinstance(stored, Exception) and not isinstance(stored, FileNotFoundError):
                    raise stored
                yield None if isinstance(stored, Exception) else stored

    def _decode(self, stored: bytes, chunk: np.ndarray, key: str) -> None:
        if self.checksum and google_crc32c.value(stored) != CRC_RESIDUE:
            raise damaged(self.path, f"its chunk {key} is cut short or fails its checksum")
        data = memoryview(stored)[: -4 if self.checksum else None]
        codec = self.compressor and self.compressor.codec_id
        size = (chunk.nbytes % 2**32).to_bytes(4, "little")
        try:
            # Blosc trusts the sizes in its header, and neither it nor Zstandard minds a short fill.
            if codec == "blosc" and (data[4:8], data[12:16]) != (
                size,
                len(data).to_bytes(4, "little"),
            ):
                raise ValueError("wrong size")
            if codec == "blosc" or (codec == "zstd" and size in stored[5:14]):
                self.compressor.decode(data, chunk)
            else:
                plain = self.compressor.decode(data) if codec else data
                chunk[:] = np.frombuffer(plain, self.dtype).reshape(chunk.shape)
        except MemoryError:
            raise
        except Exception as error:  # Each codec raises a kind of its own.
            raise damaged(self.path, f"its chunk {key} is cut short or corrupt") from error


def _codecs(array: Any) -> tuple[bool, Any, bool]:
    """Whether chunks can be decoded here, their compressor, and whether a checksum ends them."""
    metadata = array.metadata
    if metadata.zarr_format == 2:
        return not metadata.filters and metadata.order == "C", metadata.compressor, False
    first, *rest = (codec.to_dict() for codec in metadata.codecs)
    names = [codec["name"] for codec in rest]
    if checksum := names[-1:] == ["crc32c"]:
        names.pop()
    plain = first["name"] == "bytes" and first.get("configuration", {}).get("endian") != "big"
    if not (plain and array.dtype.isnative and names in ([], ["zstd"], ["blosc"], ["gzip"])):
        return False, None, False
    return True, numcodecs.get_codec({"id": names[0]}) if names else None, checksum


def count_files(array: Any) -> int:
    sizes = array.shards or array.chunks
    return math.prod(-(-total // size) for total, size in zip(array.shape, sizes, strict=True))
