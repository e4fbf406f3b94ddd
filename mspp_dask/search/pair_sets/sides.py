"""The pair sets of one input, of two inputs, and of the rows appended to an input.

Points are known by *ids*, which count the rows of the first input and go on through the second.
"""

from dataclasses import dataclass
from functools import cached_property, partial, reduce

import numpy as np

from mspp_dask.search.duplicates import DuplicateGroups
from mspp_dask.search.pair_sets.kernels import PairTest, wanted_keys
from mspp_dask.search.pair_sets.restrictions import (
    FIRST,
    KEY,
    LAST,
    Counter,
    Join,
    KeyRange,
    Restriction,
    count_pairs,
)
from mspp_dask.search.pair_sets.spans import Spans
from mspp_dask.simd.scalars import LOW


@dataclass(frozen=True)
class PairSet:
    """Which pairs count: how many, which groups of points hold them, and a test for each."""

    points: int
    split: int = 0  # The least id that j can have.
    restrictions: tuple[Restriction, ...] = ()

    @cached_property
    def count(self) -> int:
        """The number of pairs in the answer at most. An exclusion zone is not taken off."""
        return self.count_in([(np.arange(self.points),)])

    @property
    def new_count(self) -> int:
        """The number of those that have to be searched."""
        return self.count

    @property
    def partners(self) -> int:
        """The number of points that each `i` can be paired with, at most."""
        return self.points - 1

    @cached_property
    def ranges(self) -> list[KeyRange]:
        return [each for each in self.restrictions if isinstance(each, KeyRange)]

    @cached_property
    def share(self) -> float:
        """The share of the pairs to be searched that the restrictions leave."""
        if not self.ranges:
            return 1.0
        return self.new_count / max(
            count_pairs(self._joins(*self._sides(np.arange(self.points)))), 1
        )

    @cached_property
    def owners(self) -> np.ndarray:
        """The ids of the points whose neighbours are wanted, if any are."""
        ids = np.arange(self.test.left_stop, dtype=np.int32)
        return reduce(lambda ids, each: each.with_lists(ids), self.restrictions, ids)

    @property
    def left_out(self) -> dict[str, np.ndarray]:
        """The ids that lack a label which the restrictions need, by reason."""
        lacking = {each.reason: np.flatnonzero(each.keys < 0) for each in self.ranges}
        return {reason: ids for reason, ids in lacking.items() if len(ids)}

    def count_in(self, joins: list[Join]) -> int:
        """Count the wanted pairs in some joins."""
        if not self.ranges:
            return count_pairs(joins)
        count, joins = self._count_among, [join for join in joins if count_pairs([join])]
        inner = sum(count(ids) for join in joins if len(join) > 1 for ids in join)
        return sum(count(np.concatenate(join)) for join in joins) - inner

    def _count_among(self, ids: np.ndarray) -> int:
        count: Counter = _count_within_groups
        for each in reversed(self.ranges):
            ids, count = ids[each.keys[ids] >= 0], partial(each.count, rest=count)
        return count(ids, np.zeros(len(ids), np.int64))

    def spans(self, join: Join) -> Spans:
        """Give each point of a join a run of the others that holds all its partners."""
        return Spans.of([self.in_key_order(ids) for ids in join], self.ranges)

    @cached_property
    def spans_are_exact(self) -> bool:
        """Whether every point in a run of `spans` is a partner, but for the point itself."""
        plain = all(
            r.gathers and np.all((r.table[:, FIRST] <= r.keys) | (r.keys < 0)) for r in self.ranges
        )
        return plain and len(self.ranges) < 2

    def count_in_runs(self) -> int:
        """Count the pairs to be searched, with the unwanted ones that their `spans` hold."""
        if self.spans_are_exact:
            return self.new_count
        joins = self.joins(np.arange(self.points))
        return sum(self.spans(join).pairs for join in joins if count_pairs([join]))

    def draw(self, joins: list[Join], count: int, random: np.random.Generator) -> np.ndarray:
        """Return the keys of up to `count` random wanted pairs of some joins, in order."""
        spans = [self.spans(join) for join in self._restricted(joins) if count_pairs([join])]
        keys, total = [np.empty(0, np.int64)], max(sum(each.pairs for each in spans), 1)
        for each in spans:
            size = 4 * count * each.pairs // total  # Not every pair of a run is wanted.
            keys.append(wanted_keys(*each.draw(size, random), each.left, each.right, self.test)[2])
        return np.sort(random.permutation(np.unique(np.concatenate(keys)))[:count])

    def in_key_order(self, ids: np.ndarray) -> np.ndarray:
        """Sort ascending `ids` so that each point's partners are near it, if the keys allow."""
        for each in reversed(self.ranges):
            if each.gathers and np.any((keys := each.keys[ids])[1:] < keys[:-1]):
                # A sort of words that hold the place is stable, and quicker than `argsort`.
                ids = ids[np.sort(keys.astype(np.int64) << 32 | np.arange(len(ids))) & LOW]
        return ids

    @cached_property
    def test(self) -> PairTest:
        return reduce(lambda test, each: each.narrow(test), self.restrictions, self._sides_test())

    def joins(self, ids: np.ndarray) -> list[Join]:
        """Cover the wanted pairs among some ascending `ids`, each pair once."""
        return self._restricted(self._joins(*self._sides(ids)))

    def joins_with(self, ids: np.ndarray, others: np.ndarray) -> list[Join]:
        """Cover the wanted pairs among `ids`, and those between them and the disjoint `others`."""
        return self.joins(ids) + self._restricted(self._joins_between(ids, others))

    # Duplicates are searched once, as their first member. The rest of this class tells when.

    def separate(self, ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Refine the `labels` of equal points, until points with one label have the same pairs."""
        return self.separate_keys(ids, 2 * labels + (ids >= self.split))

    def separate_keys(self, ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Refine `labels` by the restrictions alone: equal rows in different groups differ."""
        for each in self.ranges:
            labels = np.unique(labels, return_inverse=True)[1] << 32 | each.keys[ids] + 1
        return labels

    @property
    def separates_duplicates(self) -> bool:
        """Whether two equal points can be searched separately, and so be found at radius 0."""
        return bool(self.split or len(self.test.keys))

    @property
    def joins_keys(self) -> bool:
        """Whether points with different keys can be a pair."""
        return any(np.any(each.table[:, LAST] > each.keys) for each in self.ranges)

    def pairs_duplicates(self, firsts: np.ndarray) -> np.ndarray:
        """Tell, for the first member of each group of duplicates, whether its members pair up."""
        test = self.test
        wanted = (firsts >= test.right_start) & (firsts < test.left_stop)
        for rows in test.keys[:, firsts] if self.ranges else ():
            wanted &= (rows[:, FIRST] <= rows[:, KEY]) & (rows[:, KEY] <= rows[:, LAST])
        return wanted

    def test_with(self, duplicates: DuplicateGroups) -> PairTest:
        """Return the test for a search in which first members stand for their `duplicates`."""
        if not (self.test.exclusion and len(duplicates.members)):
            return self.test
        last = np.arange(self.points, dtype=np.int32)
        last[duplicates.firsts] = duplicates.lasts
        return self.test._replace(last=last)

    def _sides_test(self) -> PairTest:
        return PairTest(self.points, self.split)

    def _sides(self, ids: np.ndarray) -> list[np.ndarray]:
        return np.split(ids, np.searchsorted(ids, [self.split]))

    def _joins(self, early: np.ndarray, late: np.ndarray) -> list[Join]:
        return [(early, late), (late,)]

    def _joins_between(self, ids: np.ndarray, others: np.ndarray) -> list[Join]:
        early, late = self._sides(ids)
        return [(early, self._sides(others)[1]), (late, others)]

    def _restricted(self, joins: list[Join]) -> list[Join]:
        for restriction in self.restrictions:
            joins = [join for join in joins if count_pairs([join])]
            joins = [part for join in joins for part in restriction.split(join)]
        return joins


def _count_within_groups(ids: np.ndarray, groups: np.ndarray) -> int:
    sizes = np.bincount(groups)
    return int(sizes @ (sizes - 1)) // 2


class AllPairs(PairSet):
    """All pairs within one input."""


class AppendedRows(AllPairs):
    """The same, where the answer for the rows before `split` is already known."""

    @cached_property
    def new_count(self) -> int:
        return self.count - self.count_in([(np.arange(self.split),)])


class TwoSets(PairSet):
    """The pairs of a point of the first input, which has `split` rows, and one of the second."""

    @cached_property
    def count(self) -> int:
        return self.count_in([(np.arange(self.split), np.arange(self.split, self.points))])

    @property
    def partners(self) -> int:
        return self.points - self.split

    def _sides_test(self) -> PairTest:
        return PairTest(self.split, self.split, self.split)

    def _joins(self, early: np.ndarray, late: np.ndarray) -> list[Join]:
        return [(early, late)]

    def _joins_between(self, ids: np.ndarray, others: np.ndarray) -> list[Join]:
        (early, late), (other_early, other_late) = self._sides(ids), self._sides(others)
        return [(early, other_late), (other_early, late)]
