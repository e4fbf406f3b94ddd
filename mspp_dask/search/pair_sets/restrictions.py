"""Restrictions narrow a pair set. They combine, and every space and method honours them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, ClassVar, Self

import numpy as np

from mspp_dask.io.matrix import Matrix
from mspp_dask.search.pair_sets.kernels import PairTest
from mspp_dask.settings import SearchSettings

# A join is the ascending ids of one group of points, to be paired among themselves, or those of two
# disjoint groups, to be paired with each other. A group never mixes points of two inputs.
Join = tuple[np.ndarray, ...]
Counter = Callable[[np.ndarray, np.ndarray], int]

KEY, FIRST, LAST = range(3)
ANY_KEY = 2**31 - 1
MOST_PARTS, LEAST_PART = 16, 512  # Points that share a key are set apart if there are so many.


def count_pairs(joins: list[Join]) -> int:
    """Count all the pairs in some joins, whether they are wanted or not."""
    sizes = [list(map(len, join)) for join in joins]
    return sum(n[0] * n[1] if len(n) > 1 else n[0] * (n[0] - 1) // 2 for n in sizes)


class Restriction(ABC):
    @classmethod
    def asked_for(cls, matrices: list[Matrix], settings: SearchSettings) -> "Restriction | None":
        """Return the restriction if the settings ask for it.

        `Points.restrictions` asks this of each class in `registry.RESTRICTIONS`, for every search.
        """
        return None

    @abstractmethod
    def narrow(self, test: PairTest) -> PairTest:
        """Add this restriction to the test that every candidate pair goes through."""

    def split(self, join: Join) -> list[Join]:
        """Cut a join into disjoint ones that hold all its wanted pairs, and fewer of the others.

        This only saves work: blocks of points that no join brings together are never compared.
        """
        return [join]

    def with_lists(self, ids: np.ndarray) -> np.ndarray:
        """Return those of `ids` whose neighbours are wanted."""
        return ids


@dataclass(frozen=True, eq=False)
class KeyRange(Restriction):
    """Gives each point a key, and the range of keys that its partners may have.

    `table` has a row `(key, first, last)` for each id. A pair is wanted if the higher of its two
    keys is in the range of the point with the lower. Keys are ranks and not the labels themselves,
    so no test is rounded. A point with a negative key is in no pair, for the given `reason`.

    A subclass must override `count` to be counted rightly beside `Apart` or another general range.
    """

    table: np.ndarray
    reason: str = ""

    # Whether sorting by key brings partners together. If so, `last` must rise with the key.
    gathers: ClassVar[bool] = True

    @classmethod
    def of(cls, keys: np.ndarray, first: Any, last: Any, reason: str = "") -> Self:
        """Build the table. `first` and `last` are inclusive, and are arrays or one key for all."""
        table = np.empty((len(keys), 3), np.int32)
        table[:, KEY], table[:, FIRST], table[:, LAST] = keys, first, last
        table[keys < 0] = -1, ANY_KEY, -1
        return cls(table, reason)

    @cached_property
    def keys(self) -> np.ndarray:
        return np.ascontiguousarray(self.table[:, KEY])

    @cached_property
    def reach(self) -> int:
        """A bound on how far apart the ids of a pair are. It is tight if keys rise with the ids."""
        ids = np.flatnonzero(self.keys >= 0)
        table, keys = self.table[ids], self.keys[ids]
        lasts, firsts = (
            np.zeros(keys.max(initial=0) + 1, int),
            np.full(keys.max(initial=0) + 1, ANY_KEY),
        )
        np.maximum.at(lasts, keys, ids)
        np.minimum.at(firsts, keys, ids)
        ahead = np.maximum.accumulate(lasts).take(table[:, LAST], mode="clip") - ids
        behind = ids - np.minimum.accumulate(firsts[::-1])[::-1].take(table[:, FIRST], mode="clip")
        return int(np.maximum(ahead, behind).max(initial=0))

    def take(self, ids: np.ndarray) -> Self:
        """Return the restriction for a search of just these points, in this order."""
        return replace(self, table=self.table[ids])

    def narrow(self, test: PairTest) -> PairTest:
        tables = np.stack([*test.keys, self.table]) if len(test.keys) else self.table[None]
        return test._replace(keys=tables)

    def split(self, join: Join) -> list[Join]:
        """Set apart the points of each common key, and join only the parts that may meet."""
        sides = [self._parts(ids) for ids in join]
        if len(sides) > 1:
            return [(a, b) for a, mine in sides[0] for b, theirs in sides[1] if meet(mine, theirs)]
        pairs = combinations_with_replacement(sides[0], 2)
        return [
            (a,) if a is b else (a, b) for (a, mine), (b, theirs) in pairs if meet(mine, theirs)
        ]

    def _parts(self, ids: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        keys = self.keys[ids]
        common = np.flatnonzero(np.bincount(keys + 1)[1:] >= max(len(ids) / MOST_PARTS, LEAST_PART))
        parts = [ids[keys == key] for key in common] + [ids[(keys >= 0) & ~np.isin(keys, common)]]
        return [(part, key_boxes(self.table[None], part)) for part in parts if len(part)]

    def count(self, ids: np.ndarray, groups: np.ndarray, rest: Counter) -> int:
        """Count the wanted pairs of `ids` that lie within one of their `groups`.

        `rest` counts in the same way under the restrictions that follow. A general range cannot
        call on it, so it comes last; of two such, the second is not taken off.
        """
        keys = groups << 32 | self.keys[ids]
        order = np.argsort(keys, kind="stable")
        keys, table, groups = keys[order], self.table.take(ids[order], axis=0), groups[order] << 32
        starts = np.maximum(count_below(keys, groups | table[:, FIRST]), np.arange(len(ids)) + 1)
        stops = count_below(keys, groups + table[:, LAST] + 1)
        return int(np.maximum(stops - starts, 0).sum())


def count_below(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Return how many of some ascending `values` are below each of `limits`."""
    if not len(values) or values[0] < 0 or values[-1] > 4 * len(limits):
        return np.searchsorted(values, limits)
    return np.cumsum(np.r_[0, np.bincount(values)]).take(limits, mode="clip")  # This is quicker.


def key_boxes(tables: np.ndarray, ids: np.ndarray, run: int | None = None) -> np.ndarray:
    """Sum up the keys of each `run` of some ids, or of all of them, for `meet`.

    The axes are the table, then the least key, the most, the least first and the most last key of
    a partner, and then the run.
    """
    rows, starts = tables.take(ids, axis=1), np.arange(0, len(ids), run or len(ids))
    ends = (np.minimum, KEY), (np.maximum, KEY), (np.minimum, FIRST), (np.maximum, LAST)
    return np.stack([end.reduceat(rows[..., column], starts, axis=1) for end, column in ends], 1)


def meet(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Tell for each left run of `key_boxes` and each right one whether they may hold a pair."""
    a, b = left[..., :, None], right[..., None, :]
    upwards = (a[:, 2] <= b[:, 1]) & (a[:, 3] >= b[:, 0]) & (a[:, 0] <= b[:, 1])
    downwards = (b[:, 2] <= a[:, 1]) & (b[:, 3] >= a[:, 0]) & (b[:, 0] <= a[:, 1])
    return np.logical_and.reduce(upwards | downwards)


@dataclass(frozen=True)
class ExclusionZone(Restriction):
    """The pairs of rows with `j - i >= width`, such as windows of a series that do not overlap.

    Unlike a `KeyRange` on positions, it lets duplicates be searched once.
    """

    width: int

    def narrow(self, test: PairTest) -> PairTest:
        return test._replace(exclusion=max(test.exclusion, self.width))
