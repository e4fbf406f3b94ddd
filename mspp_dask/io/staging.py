"""Scratch copies of sources whose chunks are far taller than a block of rows.

Every block would decompress the same chunks again. Instead, the first reader on each machine copies
a band, one chunk high and all columns wide, to a scratch folder that all processes there share.
"""

import os
import shutil
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from mspp_dask.io.files import reading, writing
from mspp_dask.io.sources import (
    CSR_ARRAYS,
    TILE_VALUES,
    Mapped,
    Source,
    Tile,
    View,
    assemble,
    cut,
    length,
    overlap,
    read_csr,
    shift,
)
from mspp_dask.io.threads import NPY_HEADER_LOCK

MOST_BAND_VALUES = 2 * TILE_VALUES  # A larger band is copied.
PREFIX = "mspp-staged-"


class _Lease:
    """Removes a scratch folder when it is garbage collected, or when the process ends."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)


# A worker cannot know when a job is over, so it keeps the copies of its last two inputs.
_leases: deque[_Lease] = deque(maxlen=2)
_leasing = threading.Lock()  # A second lease of one folder would remove it while it is in use.


def staged(values: Any) -> Any:
    """Put `values` behind a scratch copy if its chunks are too tall to read block by block."""
    if isinstance(values, Mapped):  # Copy the stored values, which may be sparse or narrower.
        return Mapped(staged(values.source), values.function, values.key)
    if isinstance(values, Source):
        height = min(values.chunksize[0], values.shape[0])
        if height > 1 and height * values.shape[1] > MOST_BAND_VALUES:
            return Staged(values)
    return values


class Staged(View):
    """A source that is read from its scratch copy, in which each tile is saved as .npy files."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.chunksize, self.token = (1, 1), uuid4().hex
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    @property
    def folder(self) -> Path:
        return Path(tempfile.gettempdir(), PREFIX + self.token)

    @property
    def T(self) -> Source:
        return self.source.T

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        return assemble(self.tiles(rows, columns), rows, columns, self.dtype)

    def read_sparse(self, rows: slice, columns: slice) -> Any:
        from scipy.sparse import hstack

        tiles = sorted(self.tiles(rows, columns), key=lambda tile: tile[1])
        side_by_side = all(values.shape[0] == length(rows) for _, _, values in tiles)
        if self.is_sparse and side_by_side and length(columns) == self.shape[1]:
            return hstack([values for _, _, values in tiles], format="csr")
        return super().read_sparse(rows, columns)

    def tiles(self, rows: slice, columns: slice) -> Iterator[Tile]:
        height = self.source.chunksize[0]
        for part in cut(rows, height):
            band = overlap(slice(0, self.shape[0]), part.start - part.start % height, height)
            yield from _load_tiles(self._copy_of(band), part)

    def _copy_of(self, band: slice) -> Path:
        """Return the folder that holds a band. The first caller on this machine fills it."""
        import locket

        final = self.folder / f"band-{band.start}"
        with writing(f"a scratch copy of {self.path} in {self.folder.parent} (set by TMPDIR)"):
            with _leasing:
                if all(lease.folder != self.folder for lease in _leases):
                    _remove_abandoned(self.folder)
                    _leases.append(_Lease(self.folder))
            self.folder.mkdir(mode=0o700, exist_ok=True)
            (self.folder / f"user-{os.getpid()}").touch()
            with locket.lock_file(str(final.with_suffix(".lock"))):
                if not final.exists():
                    draft = Path(tempfile.mkdtemp(dir=self.folder))
                    for tile in self._source_tiles(band):
                        _save_tile(draft, tile)
                    draft.rename(final)
        return final

    def _source_tiles(self, band: slice) -> Iterator[Tile]:
        with reading(self.path):
            yield from self.source.tiles(band, slice(0, self.shape[1]))


def _save_tile(band: Path, tile: Tile) -> None:
    """Save a tile by rows, in a folder whose name gives its place and shape."""
    top, left, values = tile
    folder = band / "_".join(map(str, (top, left, *values.shape)))
    folder.mkdir()
    if isinstance(values, np.ndarray):
        np.save(folder / "dense.npy", np.ascontiguousarray(values))
    else:
        values = values.tocsr()
        for name in CSR_ARRAYS:
            np.save(folder / f"{name}.npy", getattr(values, name))


def _load_tiles(band: Path, rows: slice) -> Iterator[Tile]:
    """Yield the part of each saved tile that lies in `rows`."""
    for folder in band.iterdir():
        top, left, height, width = map(int, folder.name.split("_"))
        if length(part := shift(overlap(rows, top, height), top)) > 0:
            with NPY_HEADER_LOCK:
                arrays = {path.stem: np.load(path, mmap_mode="c") for path in folder.iterdir()}
            values = arrays["dense"][part] if "dense" in arrays else read_csr(arrays, part, width)
            yield top + part.start, left, values


def _remove_abandoned(own: Path) -> None:
    """Remove the scratch copies beside `own` whose processes have all been killed."""
    import psutil

    for folder in own.parent.glob(f"{PREFIX}*"):
        users = [int(mark.name.removeprefix("user-")) for mark in folder.glob("user-*")]
        if folder != own and users and not any(map(psutil.pid_exists, users)):
            shutil.rmtree(folder, ignore_errors=True)
