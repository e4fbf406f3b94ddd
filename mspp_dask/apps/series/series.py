"""Lays out the series of an input as one run of windows, and turns their ids back into offsets."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from mspp_dask.apps.base import Call
from mspp_dask.errors import InputError
from mspp_dask.io.columns import as_text
from mspp_dask.io.matrix import Matrix, check_limits
from mspp_dask.io.recordings import Recording
from mspp_dask.search.pair_sets.restrictions import ExclusionZone
from mspp_dask.search.search import Search
from mspp_dask.settings import SearchSettings
from mspp_dask.spaces.windows.series import Windows


@dataclass(frozen=True, eq=False)
class Series:
    """The series of one input, end to end. A window's *id* is its offset in that whole.

    Gaps between the series keep each window, and each exclusion zone, within one of them.
    """

    recording: Recording
    windows: Windows
    exclusion: int
    starts: np.ndarray  # The id of the first window of each series.
    label: str | None  # The one that tells the series apart.
    groups: dict[str, np.ndarray]  # For each label of `within` and `across`, its code by series.

    @classmethod
    def of(cls, recording: Recording, window: int, exclusion: int, raw: bool, **more: Any) -> Self:
        lengths, source = recording.lengths, recording.table.source
        if window > lengths.max():
            longest = "" if len(lengths) == 1 else "the longest series of "
            raise InputError(
                f"window={window:,} is longer than the {lengths.max():,} values of {longest}"
                f"{source}. Shorten it."
            )
        exclusion = min(exclusion, int(lengths.max()))
        gap = np.full((recording.table.shape[1], max(1, exclusion - window + 1)), np.nan)
        check_limits(int(lengths.sum()) + gap.shape[1] * len(lengths), 1, source)
        pieces = [piece for k in range(len(lengths)) for piece in (recording.values(k), gap)][:-1]
        windows = Windows(np.hstack(pieces) if len(pieces) > 1 else pieces[0], window, not raw)
        starts = np.r_[0, np.cumsum(lengths + gap.shape[1])[:-1]]
        series = cls(recording, windows, exclusion, starts, **more)
        absent = lengths.sum() > recording.table.shape[0]
        if absent and series.gapped.all():
            raise InputError(
                f"Every window of {source} touches a gap, as some times have no row. Shorten the "
                "window, or give --time none to take the rows as consecutive readings."
            )
        return series

    @property
    def source(self) -> str:
        return self.recording.table.source

    @cached_property
    def gapped(self) -> np.ndarray:
        return self.windows.gapped()

    @cached_property
    def ids(self) -> np.ndarray:
        """Those of the windows that lie in one series. Each has a row in the profile."""
        return self.first_ids(self.recording.lengths)

    def first_ids(self, lengths: np.ndarray) -> np.ndarray:
        """Return the ids of the windows in the first so many values of each series."""
        stops = self.starts + lengths - self.windows.width + 1
        return np.concatenate(list(map(np.arange, self.starts, stops)))

    def series_of(self, ids: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, ids, "right") - 1

    def may_meet(self, k: int, other: Self, asked: SearchSettings) -> np.ndarray:
        """Tell which series of `other` may be compared with series `k` of this input."""
        allowed = np.ones(len(other.starts), bool)
        for label, compare in ((asked.within, np.equal), (asked.across, np.not_equal)):
            if label is not None:
                allowed &= compare(other.groups[label], self.groups[label][k])
        return allowed

    @cached_property
    def matrix(self) -> Matrix:
        sizes = np.diff(np.minimum(self.starts, len(self.windows)), append=len(self.windows))
        labels = {name: np.repeat(codes, sizes) for name, codes in self.groups.items()}
        return Matrix(self.windows, source=self.source, in_memory=True, labels=labels)

    @cached_property
    def times(self) -> Any:
        """A pandas Index with the time of each value of each series, or None."""
        times = self.recording.times
        return times[0].append(times[1:]) if times else None

    def locate(self, ids: np.ndarray, end: str) -> dict[str, np.ndarray]:
        """Return the columns for the end `i` or `j` of some pairs. An id of -1 is no window."""
        absent, own = ids < 0, self.series_of(np.maximum(ids, 0))
        columns = {end: np.where(absent, -1, ids - self.starts[own]).astype(np.int64)}
        if self.label is not None:
            names = as_text(self.recording.names)
            columns[f"{self.label}_{end}"] = np.where(absent, "", names[own])
        if self.times is not None:
            before = np.r_[0, np.cumsum(self.recording.lengths)]
            times = self.times[before[own] + np.maximum(columns[end], 0)]
            times = times.where(~absent) if absent.any() else times
            is_duration = times.dtype.kind == "m"
            columns[f"time_{end}"] = (times.astype(str) if is_duration else times).to_numpy()
        return columns


def search_of(call: Call[Any], sides: list[Series], asked: SearchSettings, **more: Any) -> Search:
    """Return the search among the windows of one input, or between those of two."""
    against = sides[1].matrix if len(sides) > 1 else None
    zone = [] if against or asked.across else [ExclusionZone(sides[0].exclusion + 1)]
    return Search(sides[0].matrix, asked, call.executor, against, restrictions=zone, **more)
