"""Keeps the records of encoded rows in files, so that a later search need not encode them again.

Only time depends on the files. A plan may count on them, but never looks whether they are there.
"""

import hashlib
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from dask.delayed import Delayed

from mspp_dask.data.files import atomic_file
from mspp_dask.data.matrix import Matrix
from mspp_dask.data.sources import cut
from mspp_dask.engine.graph import shared, task
from mspp_dask.errors import InputError
from mspp_dask.stages.encoders import Bits, encode_block
from mspp_dask.stages.measure import Measure


class Unreadable(Exception):
    """A file of records is damaged, or out of a worker's reach."""


@dataclass
class Shelf:
    """`folder` must hold records of these rows under these settings, and of nothing else.

    `code` is that of the known answer, if there is one, and then the one used last.
    """

    folder: Path
    code: Bits | None = None

    def blocks(
        self, matrix: Matrix, height: int, measure: Measure, code: Bits
    ) -> Iterator[tuple[int, Delayed]]:
        """The height and the records of each block: from a file, or encoded and put in one."""
        self.code, label, how = code, _label(code), (shared(measure), shared(code))
        names = (path.name.split("-") for path in self.folder.glob(f"{label}-*"))
        kept = sorted((int(start), int(stop)) for _, start, stop in names)
        done, count = 0, matrix.shape[0]
        for start, stop in [*kept, (count, count)]:
            if start < done or stop > count:
                continue
            for gap in cut(slice(done, start), height) if done < start else ():
                path = self.folder / f"{label}-{gap.start}-{gap.stop}"
                rows = matrix.rows(gap.start, gap.stop)
                yield gap.stop - gap.start, task(_encode_and_keep, rows, *how, path)
            if start < stop:
                yield (
                    stop - start,
                    task(_load, self.folder / f"{label}-{start}-{stop}", stop - start),
                )
            done = stop

    def clear(self, but: Bits | None = None) -> None:
        for path in self.folder.iterdir():
            if but is None or not path.name.startswith(_label(but)):
                path.unlink(missing_ok=True)


def _label(code: Bits) -> str:
    return hashlib.sha256(repr(code).encode() + code.centre.tobytes()).hexdigest()[:16]


def _encode_and_keep(block: np.ndarray, measure: Measure, code: Bits, path: Path) -> np.ndarray:
    records = encode_block(block, measure, code)
    with suppress(InputError), atomic_file(path) as file:  # A worker may not have the folder.
        file.write(records.data)
        file.write(np.uint32(zlib.crc32(records.data)).tobytes())
    return records


def _load(path: Path, rows: int) -> np.ndarray:
    with suppress(OSError):
        words = np.fromfile(path, np.uint32)
        if len(words) > 1 and zlib.crc32(words[:-1].data) == words[-1]:
            return words[:-1].reshape(rows, -1)
    raise Unreadable(path)
