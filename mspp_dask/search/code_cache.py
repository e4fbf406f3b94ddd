"""Keeps the records of encoded rows in files, so that a later search need not encode them again.

The files affect only speed. A plan may count on them, but never checks whether they are there.
"""

import hashlib
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from dask.delayed import Delayed

from mspp_dask.errors import InputError
from mspp_dask.execution.tasks import shared, task
from mspp_dask.io.atomic import atomic_file
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.sources import cut
from mspp_dask.registry import load
from mspp_dask.spaces.base import Space
from mspp_dask.spaces.encoders import HashCode


class UnreadableCodes(Exception):
    """A file of records is damaged, or out of a worker's reach."""


@dataclass
class CodeCache:
    """`folder` must hold records of these rows under these settings, and of nothing else.

    `code` is at first the code of the known answer, if there is one, and then the one used last.
    """

    folder: Path
    code: HashCode | None = None

    def save_code(self) -> dict[str, Any] | None:
        """Return the parameters of `code`, for a JSON file."""
        if self.code is None:
            return None
        name = f"{type(self.code).__module__.partition('.')[2]}:{type(self.code).__name__}"
        return {"class": name} | asdict(self.code)  # type: ignore[call-overload]

    def load_code(self, saved: dict[str, Any]) -> None:
        fields = {
            name: np.array(value) if isinstance(value, list) else value
            for name, value in saved.items()
        }
        # The first state folders knew only one class of codes, and did not name it.
        kind = load(str(fields.pop("class", "spaces.dense.gaussian_code:GaussianCode")))
        self.code = kind(**fields | {"seed": tuple(saved["seed"])})

    def blocks(
        self, matrix: Matrix, height: int, space: Space, code: HashCode
    ) -> Iterator[tuple[int, Delayed]]:
        """Yield the height and the records of each block, which are loaded or else saved."""
        self.code, label, how = code, _label(code), (shared(space), shared(code))
        names = (path.name.split("-") for path in self.folder.glob(f"{label}-*"))
        kept = sorted((int(start), int(stop)) for _, start, stop in names)
        done, count = 0, matrix.shape[0]
        for start, stop in [*kept, (count, count)]:
            if start < done or stop > count:
                continue
            for span in cut(slice(done, start), height) if done < start else ():
                path = self.folder / f"{label}-{span.start}-{span.stop}"
                rows = matrix.rows(span.start, span.stop)
                yield span.stop - span.start, task(_encode_and_keep, rows, *how, path)
            if start < stop:
                yield (
                    stop - start,
                    task(_load, self.folder / f"{label}-{start}-{stop}", stop - start),
                )
            done = stop

    def clear(self, but: HashCode | None = None) -> None:
        for path in self.folder.iterdir():
            if but is None or not path.name.startswith(_label(but)):
                path.unlink(missing_ok=True)


def _label(code: HashCode) -> str:
    arrays = [each.tobytes() for each in vars(code).values() if isinstance(each, np.ndarray)]
    return hashlib.sha256(repr(code).encode() + b"".join(arrays)).hexdigest()[:16]


def _encode_and_keep(block: np.ndarray, space: Space, code: HashCode, path: Path) -> np.ndarray:
    records = space.encode(block, code)
    with suppress(InputError), atomic_file(path) as file:  # A worker may not have the folder.
        file.write(records.data)
        file.write(np.uint32(zlib.crc32(records.data)).tobytes())
    return records


def _load(path: Path, rows: int) -> np.ndarray:
    with suppress(OSError):
        words = np.fromfile(path, np.uint32)
        if len(words) > 1 and zlib.crc32(words[:-1].data) == words[-1]:
            return words[:-1].reshape(rows, -1)
    raise UnreadableCodes(path)
