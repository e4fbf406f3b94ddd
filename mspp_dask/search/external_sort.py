"""Sorts more pairs than memory holds, by merging sorted runs from a scratch folder."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import dask
import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.drafts import scratch_folder
from mspp_dask.search.scored_pairs import ScoredPairs
from mspp_dask.spaces.base import Space

RECORD = np.dtype([("key", np.int64), ("score", np.float64)])


class ExternalSort:
    """Keeps up to `room` pairs in memory, and the rest on disk. Pairs must be distinct."""

    def __init__(self, space: Space, room: int) -> None:
        self.space, self.room = space, room
        self.parts: list[ScoredPairs] = []
        self.runs: list[Path] = []
        self.count = self._waiting = 0
        self._folder: Path | None = None
        self._cleanup = ExitStack()

    def add(self, pairs: ScoredPairs) -> None:
        self.count += pairs.size
        while pairs.size > (free := self.room - self._waiting):
            self.parts.append(pairs.take(slice(free)))
            self._spill()
            pairs = pairs.take(slice(free, None))
        self.parts.append(pairs)
        self._waiting += pairs.size

    def _spill(self) -> None:
        pairs, self.parts, self._waiting = ScoredPairs.join(self.parts), [], 0
        records = np.empty(pairs.size, RECORD)
        records["key"], records["score"] = pairs.ranked(self.space)
        parent = dask.config.get("temporary-directory", None) or tempfile.gettempdir()
        try:
            self._folder = self._folder or self._cleanup.enter_context(scratch_folder(parent))
            self.runs.append(self._folder / str(len(self.runs)))
            self.runs[-1].write_bytes(records.data)
        except OSError as error:
            raise InputError(
                f"Cannot keep {self.count:,} pairs in {parent} while sorting: {error.strerror}. "
                "Point TMPDIR at a disk with 16 bytes free per pair, or tighten the threshold."
            ) from None

    def ranked(self) -> Iterator[ScoredPairs]:
        """Yield all pairs in batches, best first."""
        if self._folder is None:
            yield ScoredPairs.join(self.parts).ranked(self.space)
            return
        with self._cleanup:
            self._spill()
            yield from self._merge()

    def _merge(self) -> Iterator[ScoredPairs]:
        step = max(self.room // len(self.runs), 256)
        read = dict.fromkeys(self.runs, 0)
        lasts = dict.fromkeys(self.runs, (-np.inf, 0))  # The last pair read of each run.
        waiting = ScoredPairs()
        while lasts:
            # Read on in the runs that lag, then give out what no run can still precede.
            parts = [waiting]
            for _ in range(max(1, len(lasts) // 2)):
                run = min(lasts, key=lasts.__getitem__)
                records = np.fromfile(run, RECORD, step, offset=read[run] * RECORD.itemsize)
                read[run] += len(records)
                parts.append(ScoredPairs(records["key"], records["score"]))
                if len(records) < step:
                    del lasts[run]
                else:
                    lasts[run] = float(self.space.loss(records["score"][-1])), records["key"][-1]
            waiting = ScoredPairs.join(parts).ranked(self.space)
            loss, key = min(lasts.values(), default=(np.inf, 0))
            losses = self.space.loss(waiting.scores)
            safe = np.count_nonzero((losses < loss) | ((losses == loss) & (waiting.keys <= key)))
            if safe:
                yield waiting.take(slice(safe))
            waiting = waiting.take(slice(safe, None))
