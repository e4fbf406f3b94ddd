"""Reads rows from a source whose chunks are far taller than a block.

Each block of rows would decompress the same chunks again. Instead, the first reader on each
machine copies a band of chunks to a scratch file, which all processes there then share.
"""

import os
import shutil
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

import numpy as np

from mspp_dask.data.files import reading, writing
from mspp_dask.data.sources import (
    TILE_VALUES,
    Mapped,
    Source,
    Tile,
    assemble,
    cut,
    length,
    overlap,
    shift,
)

MOST_BAND_VALUES = 2 * TILE_VALUES
PREFIX = "mspp-staged-"
DENSE = -1  # In place of the number of values that a sparse tile stores.


class _Lease:
    """Removes a scratch folder when dropped, or when the process ends."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)


# A worker cannot know when a job is over, so it keeps the copies of its last two inputs.
_leases: deque[_Lease] = deque(maxlen=2)
_leasing = threading.Lock()  # A second lease of one folder would remove it while it is in use.


def staged(values: Any) -> Any:
    """`values`, behind a scratch copy if its chunks call for one."""
    if isinstance(values, Mapped):  # Copy the stored values, which may be sparse or narrower.
        return values.over(staged(values.source))
    if isinstance(values, Source):
        height = min(values.chunksize[0], values.shape[0])
        if height > 1 and height * values.shape[1] > MOST_BAND_VALUES:
            return Staged(values)
    return values


class Staged(Source):
    def __init__(self, source: Source) -> None:
        self.source, self.path, self.dtype = source, source.path, source.dtype
        self.shape, self.sealed = source.shape, source.sealed
        self.token = uuid4().hex
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    @property
    def folder(self) -> Path:
        return Path(tempfile.gettempdir(), PREFIX + self.token)

    @property
    def T(self) -> Source:
        return self.source.T

    def stamp(self, rows: slice, columns: slice) -> Any:
        return self.source.stamp(rows, columns)

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        return assemble(self._stored_tiles(rows), rows, columns, self.dtype)

    def _stored_tiles(self, rows: slice) -> Iterator[Tile]:
        height = self.source.chunksize[0]
        for part in cut(rows, height):
            band = overlap(slice(0, self.shape[0]), part.start - part.start % height, height)
            with self._open(band) as file:
                yield from _read_tiles(file, part, self.dtype)

    def _open(self, band: slice) -> IO[bytes]:
        import locket

        path = self.folder / f"band-{band.start}"
        with writing(f"a scratch copy of {self.path} in {self.folder.parent} (set by TMPDIR)"):
            with _leasing:
                if all(lease.folder != self.folder for lease in _leases):
                    _remove_abandoned(self.folder)
                    _leases.append(_Lease(self.folder))
            self.folder.mkdir(mode=0o700, exist_ok=True)
            (self.folder / f"user-{os.getpid()}").touch()
            with locket.lock_file(str(path.with_suffix(".lock"))):
                if not path.exists():
                    with path.with_suffix(".partial").open("wb") as file:
                        for tile in self._source_tiles(band):
                            _write_tile(file, tile, self.dtype)
                    path.with_suffix(".partial").rename(path)
                return path.open("rb")

    def _source_tiles(self, band: slice) -> Iterator[Tile]:
        with reading(self.path):
            yield from self.source.tiles(band, slice(0, self.shape[1]))


def _write_tile(file: IO[bytes], tile: Tile, dtype: np.dtype) -> None:
    """Five numbers, then the values row by row; if sparse, after their rows' bounds and columns."""
    top, left, values = tile
    if isinstance(values, np.ndarray):
        count, arrays = DENSE, [np.ascontiguousarray(values, dtype)]
    else:
        values = values.tocsr()
        values.sum_duplicates()
        count = values.nnz
        arrays = [
            values.indptr.astype("i8"),
            values.indices.astype("i4"),
            values.data.astype(dtype),
        ]
    for array in (np.array([top, left, *values.shape, count], "i8"), *arrays):
        file.write(array.data)


def _read_tiles(file: IO[bytes], rows: slice, dtype: np.dtype) -> Iterator[Tile]:
    """What each tile in the file holds of `rows`, dense."""

    def take(origin: int, kind: Any, start: int, stop: int) -> np.ndarray:
        size = np.dtype(kind).itemsize
        file.seek(origin + start * size)
        return np.frombuffer(file.read((stop - start) * size), kind)

    while head := file.read(40):
        top, left, tall, wide, count = np.frombuffer(head, "i8").tolist()
        at, wanted = file.tell(), shift(overlap(rows, top, tall), top)
        columns_at = at + 8 * (tall + 1)
        values_at, count = (at, tall * wide) if count == DENSE else (columns_at + 4 * count, count)
        if length(wanted) > 0:
            if values_at == at:
                values = take(at, dtype, wanted.start * wide, wanted.stop * wide).reshape(-1, wide)
            else:
                bounds = take(at, "i8", wanted.start, wanted.stop + 1)
                span, values = bounds[[0, -1]].tolist(), np.zeros((length(wanted), wide), dtype)
                owners = np.repeat(np.arange(len(values)), np.diff(bounds))
                values[owners, take(columns_at, "i4", *span)] = take(values_at, dtype, *span)
            yield top + wanted.start, left, values
        file.seek(values_at + count * dtype.itemsize)


def _remove_abandoned(own: Path) -> None:
    """Remove the copies beside `own` whose users were all killed."""
    import psutil

    for folder in own.parent.glob(f"{PREFIX}*"):
        users = [int(mark.name.removeprefix("user-")) for mark in folder.glob("user-*")]
        if folder != own and users and not any(map(psutil.pid_exists, users)):
            shutil.rmtree(folder, ignore_errors=True)
