"""The partners of each point as one run of points, with both sides in the order of their keys."""

from typing import NamedTuple

import numpy as np

from mspp_dask.search.pair_sets.restrictions import KEY, LAST, KeyRange, count_below


class Spans(NamedTuple):
    """The partners of the point `left[p]` are all among `right[starts[p]:stops[p]]`.

    Both `starts` and `stops` ascend. If the sides are the `same`, a run holds its own point too.
    """

    left: np.ndarray
    right: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    same: bool

    @classmethod
    def of(cls, sides: list[np.ndarray], ranges: list[KeyRange]) -> "Spans":
        """Find the runs from the first key that `sides` are sorted by, and then the second."""
        left, right = (ids.astype(np.int32, copy=False) for ids in (sides[0], sides[-1]))
        starts, stops = np.zeros(len(left), np.int64), np.full(len(left), len(right))
        groups = [np.zeros(len(ids), np.int64) for ids in sides]
        for each in [each for each in ranges if each.gathers][:2]:
            tables = [each.table.take(ids, axis=0) for ids in sides]
            keys = [g << 32 | table[:, KEY] for g, table in zip(groups, tables, strict=True)]
            lasts = [g << 32 | table[:, LAST] for g, table in zip(groups, tables, strict=True)]
            starts = count_below(np.maximum(lasts[-1], keys[-1]), keys[0])
            stops = count_below(keys[-1], np.maximum(lasts[0], keys[0]) + 1)
            if not all(map(np.array_equal, keys, lasts)):
                break  # The runs overlap, so no later key can narrow them.
            groups = [table[:, KEY].astype(np.int64) for table in tables]
        return cls(left, right, starts, stops, len(sides) == 1)

    @property
    def firsts(self) -> np.ndarray:
        """The starts of runs that hold each pair just once."""
        return (
            np.maximum(self.starts, np.arange(1, len(self.left) + 1)) if self.same else self.starts
        )

    @property
    def pairs(self) -> int:
        return int(np.maximum(self.stops - self.firsts, 0).sum())

    def draw(self, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the places on either side of some random pairs."""
        totals = np.cumsum(np.maximum(self.stops - self.firsts, 0))
        drawn = random.integers(max(totals[-1], 1), size=count)
        a = np.searchsorted(totals, drawn, "right")
        return a.astype(np.int32), (self.stops[a] - (totals[a] - drawn)).astype(np.int32)
