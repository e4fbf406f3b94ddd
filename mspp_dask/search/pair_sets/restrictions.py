"""Restrictions narrow a pair set. They combine, and every space and method honours them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from mspp_dask.io.matrix import Matrix
from mspp_dask.search.pair_sets.kernels import PairTest
from mspp_dask.settings import SearchSettings

# A join is the ascending ids of one group of points, to be paired among themselves, or those of two
# disjoint groups, to be paired with each other. A group never mixes points of two inputs.
Join = tuple[np.ndarray, ...]


def count_pairs(joins: list[Join]) -> float:
    return sum(len(j[0]) * (len(j[1]) if len(j) > 1 else (len(j[0]) - 1) / 2) for j in joins)


class Restriction(ABC):
    @classmethod
    def asked_for(cls, matrices: list[Matrix], settings: SearchSettings) -> "Restriction | None":
        """Return the restriction if the settings ask for it. `registry.RESTRICTIONS` calls this."""
        return None

    @abstractmethod
    def narrow(self, test: PairTest) -> PairTest:
        """Add this restriction to the test that every candidate pair goes through."""

    def split(self, join: Join) -> list[Join]:
        """Cut a join into disjoint ones that hold all its wanted pairs, and fewer of the others.

        This only saves work: blocks of points that no join brings together are never compared.
        """
        return [join]


@dataclass(frozen=True, eq=False)
class KeyRange(Restriction):
    """The pairs whose keys differ by at least `least` and at most `most`.

    There is a key for each point, counted on through the second set. A point whose key is NaN is in
    no pair. Equal labels are the range from 0 to 0 of their codes, and unequal ones that from 1 up.
    """

    keys: np.ndarray
    least: float = 0
    most: float = np.inf

    def narrow(self, test: PairTest) -> PairTest:
        keys = np.array([*test.keys, self.keys], np.float64)
        return test._replace(keys=keys, ranges=np.vstack([test.ranges, [self.least, self.most]]))


@dataclass(frozen=True)
class ExclusionZone(Restriction):
    """The pairs of rows with `j - i >= width`, such as windows of a series that do not overlap.

    Unlike a `KeyRange` on positions, it lets duplicates be searched once. It does not support
    neighbours.
    """

    width: int

    def narrow(self, test: PairTest) -> PairTest:
        return test._replace(exclusion=max(test.exclusion, self.width))
