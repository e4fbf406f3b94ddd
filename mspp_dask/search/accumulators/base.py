"""What every accumulator offers to the planner and to the methods."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from mspp_dask.search.pair_sets.sides import PairSet
from mspp_dask.search.row_statistics import RowStatistics
from mspp_dask.search.scored_pairs import ScoredPairs
from mspp_dask.settings import SearchSettings
from mspp_dask.spaces.base import Space
from mspp_dask.spaces.pilot import Pilot

NO_LIMIT = 2**62


class Accumulator(ABC):
    """Collects the answer on the client.

    Methods feed it pairs of the searched points, each of which may stand for its duplicates, and
    read back the *bound*: the largest loss that a pair can have and still enter the answer. They
    adapt to `capacity` and `per_point`, and need not know the question.

    `known` is the answer for the rows before those that were appended, and is merged in.
    """

    capacity: int | None = None  # The pairs that one list keeps. If None, the bound never falls.
    per_point = False  # Whether each point has a list and a bound of its own.

    def __init__(
        self,
        settings: SearchSettings,
        space: Space,
        pair_set: PairSet,
        known: ScoredPairs,
        memory: int,
    ) -> None:
        self.settings, self.space, self.pair_set = settings, space, pair_set
        self.known, self.memory = known, memory
        self.streams = False  # Whether the caller takes the answer in batches.
        self.ordered = True  # Whether the caller needs the best pairs first.
        self.provisional = np.inf  # A radius to which the planner limits the search for now.
        self.notes: list[str] = []

    @property
    def shared_capacity(self) -> int:
        """The `capacity` if all pairs compete for one list, and otherwise 0."""
        return 0 if self.per_point else self.capacity or 0

    # Before the search

    @property
    def most_pairs(self) -> int:
        """The size of a full answer, or 0 if the question does not fix it."""
        return (self.capacity or 0) * (self.pair_set.test.left_stop if self.per_point else 1)

    @property
    def known_radius(self) -> float:
        """A bound on the radius of the answer that is known from the start."""
        return np.inf

    @property
    def neighbor_share(self) -> float | None:
        """The share of its partners that each point's list keeps, if points have lists."""
        return None

    @abstractmethod
    def sample_radius(self, pilot: Pilot, pairs: float) -> float:
        """Return the radius of the answer among so many `pairs`, as the sample suggests it."""

    def likely_radius(self, pilot: Pilot, pairs: float, most: float) -> float:
        """Guess the radius of the answer from the sample, knowing that it is at `most` so large."""
        guess = self.sample_radius(pilot, pairs)
        if most == np.inf:
            return guess
        return float(np.clip(np.sqrt(most) * np.sqrt(guess), most / 4, most))

    def provisional_radius(self, pilot: Pilot, pairs: float) -> float:
        """Return a radius that very likely holds the answer, if the sample can tell one."""
        return np.inf

    def expected_pairs(self, pilot: Pilot) -> int | None:
        """Estimate the size of the answer, if the question does not fix it."""
        return None

    def check_size(self, pilot: Pilot) -> None:  # noqa: B027
        """Refuse early an answer that the sample shows to be too large for the memory."""

    # During the search

    def begin(self, rows: RowStatistics) -> None:
        """Start with no pairs but the known ones, and those within groups of duplicates."""
        self.rows, self.duplicates, test = rows, rows.duplicates, self.pair_set.test
        self.least_apart = test.offset + test.exclusion if test.exclusion else 1
        # The pair of a first member with itself stands for the pairs within its group.
        firsts = self.duplicates.firsts[self.pair_set.pairs_duplicates(self.duplicates.firsts)]
        self.inner = ScoredPairs(firsts << 32 | firsts, np.full(len(firsts), self.space.perfect))

    @abstractmethod
    def bound(self, ids: np.ndarray) -> np.ndarray:
        """Return the largest loss that is still wanted: one value, or one for each of `ids`."""

    def radius(self, quantile: float = 0.5) -> float:
        """Return the radius of the bound. Where each point has its own, take this `quantile`."""
        return float(self.space.radius(self.bound(self.rows.complete)[0]))

    def add(self, pairs: ScoredPairs) -> None:
        """Add scored pairs with `i < j`, which were not added before."""
        self.merge(pairs)

    @abstractmethod
    def merge(self, lists: ScoredPairs) -> None:
        """Add what a task has kept, in lists of the same kind as this accumulator's."""

    @abstractmethod
    def snapshot(self) -> ScoredPairs | None:
        """Return what `restore` needs to get back to this state, or None if it is too large."""

    def restore(self, snapshot: ScoredPairs) -> None:
        self.merge(snapshot)

    @abstractmethod
    def finish(self) -> Iterator[ScoredPairs]:
        """Yield the answer in order, with duplicates expanded, in at least one batch."""
