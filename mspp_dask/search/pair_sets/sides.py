"""The pair sets of one input, of two inputs, and of the rows appended to an input.

Points are known by *ids*, which count the rows of the first input and go on through the second.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from mspp_dask.search.duplicates import DuplicateGroups
from mspp_dask.search.pair_sets.kernels import PairTest
from mspp_dask.search.pair_sets.restrictions import Join, Restriction


@dataclass(frozen=True)
class PairSet(ABC):
    """Which pairs count: how many, which groups of points hold them, and a test for each."""

    points: int
    split: int = 0  # The least id that j can have.
    restrictions: tuple[Restriction, ...] = ()

    @property
    @abstractmethod
    def count(self) -> int:
        """The number of pairs in the answer at most. Restrictions are not taken off."""

    @property
    def new_count(self) -> int:
        """The number of those that have to be searched."""
        return self.count

    @property
    def partners(self) -> int:
        """The number of points that each `i` can be paired with, at most."""
        return self.points - 1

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
        labels = 2 * labels + (ids >= self.split)
        for keys in self.test.keys:
            labels = np.unique(labels, return_inverse=True)[1] * len(ids)
            labels += np.unique(keys[ids], return_inverse=True)[1]
        return labels

    @property
    def separates_duplicates(self) -> bool:
        """Whether two equal points can be searched separately, and so be found at radius 0."""
        return bool(self.split or len(self.test.keys))

    def pairs_duplicates(self, firsts: np.ndarray) -> np.ndarray:
        """Tell, for the first member of each group of duplicates, whether its members pair up."""
        test = self.test
        wanted = (firsts >= test.right_start) & (firsts < test.left_stop)
        for keys, (least, _) in zip(test.keys, test.ranges, strict=True):
            wanted &= np.isfinite(keys[firsts]) & (least <= 0)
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
            joins = [part for join in joins for part in restriction.split(join)]
        return joins


class AllPairs(PairSet):
    """All pairs within one input."""

    @property
    def count(self) -> int:
        return self.points * (self.points - 1) // 2


class AppendedRows(AllPairs):
    """The same, where the answer for the rows before `split` is already known."""

    @property
    def new_count(self) -> int:
        return self.count - self.split * (self.split - 1) // 2


class TwoSets(PairSet):
    """The pairs of a point of the first input, which has `split` rows, and one of the second."""

    @property
    def count(self) -> int:
        return self.split * self.partners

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
