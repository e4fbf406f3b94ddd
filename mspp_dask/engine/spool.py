"""Sorts more pairs than memory holds, through runs in a scratch folder."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import dask
import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.stages.keepers import Found
from mspp_dask.stages.measure import Measure

RECORD = np.dtype([("key", np.int64), ("score", np.float64)])


class Spool:
    """Keeps up to `room` pairs in memory. Pairs must be distinct."""

    def __init__(self, measure: Measure, room: int) -> None:
        self.measure, self.room = measure, room
        self.parts: list[Found] = []
        self.runs: list[Path] = []
        self.count = self._waiting = 0
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def add(self, found: Found) -> None:
        self.count += found.size
        while found.size > (free := self.room - self._waiting):
            self.parts.append(found.take(slice(free)))
            self._spill()
            found = found.take(slice(free, None))
        self.parts.append(found)
        self._waiting += found.size

    def _spill(self) -> None:
        found, self.parts, self._waiting = Found.join(self.parts), [], 0
        records = np.empty(found.size, RECORD)
        records["key"], records["score"] = found.ranked(self.measure)
        parent = dask.config.get("temporary-directory", None) or tempfile.gettempdir()
        try:
            self._folder = self._folder or tempfile.TemporaryDirectory(prefix="mspp-", dir=parent)
            self.runs.append(Path(self._folder.name, str(len(self.runs))))
            self.runs[-1].write_bytes(records.data)
        except OSError as error:
            raise InputError(
                f"Cannot keep {self.count:,} pairs in {parent} while sorting: {error.strerror}. "
                "Point TMPDIR at a disk with 16 bytes free per pair, or tighten the threshold."
            ) from None

    def ranked(self) -> Iterator[Found]:
        """All pairs, best first, a batch at a time."""
        if self._folder is None:
            yield Found.join(self.parts).ranked(self.measure)
            return
        with self._folder:
            self._spill()
            yield from self._merge()

    def _merge(self) -> Iterator[Found]:
        step = max(self.room // len(self.runs), 256)
        read = dict.fromkeys(self.runs, 0)
        lasts = dict.fromkeys(self.runs, (-np.inf, 0))  # The last pair read of each run.
        waiting = Found()
        while lasts:
            # Read on in the runs that lag, then give out what no run can still precede.
            parts = [waiting]
            for _ in range(max(1, len(lasts) // 2)):
                run = min(lasts, key=lasts.__getitem__)
                records = np.fromfile(run, RECORD, step, offset=read[run] * RECORD.itemsize)
                read[run] += len(records)
                parts.append(Found(records["key"], records["score"]))
                if len(records) < step:
                    del lasts[run]
                else:
                    lasts[run] = float(self.measure.cost(records["score"][-1])), records["key"][-1]
            waiting = Found.join(parts).ranked(self.measure)
            cost, key = min(lasts.values(), default=(np.inf, 0))
            costs = self.measure.cost(waiting.scores)
            safe = np.count_nonzero((costs < cost) | ((costs == cost) & (waiting.keys <= key)))
            if safe:
                yield waiting.take(slice(safe))
            waiting = waiting.take(slice(safe, None))
