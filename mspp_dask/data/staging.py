"""Reads rows from a source whose chunks are far taller than a block.

Each block of rows would decompress the same chunks again. Instead, the first reader on each
machine copies a band of chunks to a scratch file, which all processes there then share.
"""

import os
import shutil
import tempfile
import weakref
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

import numpy as np

from mspp_dask.data.files import reading, writing
from mspp_dask.data.sources import TILE_VALUES, Source, Tile, assemble, cut, length, overlap

MOST_BAND_VALUES = 2 * TILE_VALUES
PREFIX = "mspp-staged-"


class _Lease:
    """Removes a scratch folder when dropped, or when the process ends."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)


# A worker cannot know when a job is over, so it keeps the copies of its last two inputs.
_leases: deque[_Lease] = deque(maxlen=2)


def staged(values: Any) -> Any:
    """`values`, behind a scratch copy if its chunks call for one."""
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
                # Each tile follows four numbers: its first row and column, and its shape.
                while head := file.read(32):
                    top, left, tall, wide = np.frombuffer(head, np.int64).tolist()
                    start, row_bytes = file.tell(), wide * self.dtype.itemsize
                    if length(wanted := overlap(part, top, tall)) > 0:
                        file.seek(start + (wanted.start - top) * row_bytes)
                        values = np.frombuffer(file.read(length(wanted) * row_bytes), self.dtype)
                        yield wanted.start, left, values.reshape(length(wanted), wide)
                    file.seek(start + tall * row_bytes)

    def _open(self, band: slice) -> IO[bytes]:
        import locket

        path = self.folder / f"band-{band.start}"
        with writing(f"a scratch copy of {self.path} in {self.folder.parent} (set by TMPDIR)"):
            if all(lease.folder != self.folder for lease in _leases):
                _remove_abandoned(self.folder)
                _leases.append(_Lease(self.folder))
            self.folder.mkdir(mode=0o700, exist_ok=True)
            (self.folder / f"user-{os.getpid()}").touch()
            with locket.lock_file(str(path.with_suffix(".lock"))):
                if not path.exists():
                    with path.with_suffix(".partial").open("wb") as file:
                        for top, left, values in self._source_tiles(band):
                            file.write(np.array([top, left, *values.shape], np.int64).data)
                            file.write(np.ascontiguousarray(values, self.dtype).data)
                    path.with_suffix(".partial").rename(path)
                return path.open("rb")

    def _source_tiles(self, band: slice) -> Iterator[Tile]:
        with reading(self.path):
            yield from self.source.tiles(band, slice(0, self.shape[1]))


def _remove_abandoned(own: Path) -> None:
    """Remove the copies beside `own` whose users were all killed."""
    import psutil

    for folder in own.parent.glob(f"{PREFIX}*"):
        users = [int(mark.name.removeprefix("user-")) for mark in folder.glob("user-*")]
        if folder != own and users and not any(map(psutil.pid_exists, users)):
            shutil.rmtree(folder, ignore_errors=True)
