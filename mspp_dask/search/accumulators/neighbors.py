"""The accumulator of each point's nearest `neighbors`, all within a `threshold` if one is set."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mspp_dask.search.accumulators.base import NO_LIMIT, Accumulator
from mspp_dask.search.row_statistics import RowStatistics
from mspp_dask.search.scored_pairs import NeighborTable, ScoredPairs
from mspp_dask.spaces.pilot import Pilot


class Neighbors(Accumulator):
    """`table` holds lists of searched points, and `answer` those that are already expanded."""

    capacity: int
    per_point = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.capacity = min(self.settings.neighbors or 0, self.pair_set.partners)
        self.owners = self.pair_set.test.left_stop  # Only ids below this can have lists.
        threshold = self.settings.threshold
        self.most_loss = np.inf if threshold is None else float(self.space.loss(threshold))

    @property
    def known_radius(self) -> float:
        return float(self.space.radius(self.most_loss))

    @property
    def neighbor_share(self) -> float:
        pair_set = self.pair_set
        ends = pair_set.count * (1 if pair_set.test.offset else 2)
        partners = min(ends / max(len(pair_set.owners), 1), pair_set.partners)
        return min(self.capacity / partners, 1)

    def sample_radius(self, pilot: Pilot, pairs: float) -> float:
        return min(pilot.neighbourhood, self.known_radius)

    def begin(self, rows: RowStatistics) -> None:
        super().begin(rows)
        bound = np.full(self.owners, -np.inf)  # Nothing enters the list of a point that has none.
        bound[self.pair_set.owners] = self.most_loss
        self.answer = NeighborTable(self.space, self.capacity, bound)
        self.answer.add(self.known.i, self.known.j, self.known.scores)
        self._expand(self.inner)
        self.table = NeighborTable(self.space, self.capacity, self.answer.bound)

    def bound(self, ids: np.ndarray) -> np.ndarray:
        return np.where(ids < self.owners, self.table.bound.take(ids, mode="clip"), -np.inf)

    def radius(self, quantile: float = 0.5) -> float:
        losses = self.bound(self.rows.complete)
        losses = losses[losses > -np.inf] if np.any(losses > -np.inf) else self.table.bound
        return float(self.space.radius(np.quantile(losses, quantile, method="higher")))

    def add(self, pairs: ScoredPairs) -> None:
        self.merge(ScoredPairs.join([pairs, pairs.swapped()]))

    def merge(self, lists: ScoredPairs) -> None:
        self.table.add(lists.i, lists.j, lists.scores)

    def snapshot(self) -> ScoredPairs:
        return self.table.pairs(np.arange(self.owners))

    def finish(self) -> Iterator[ScoredPairs]:
        if len(self.duplicates.members) or self.known.size:
            lists, grouped = self.snapshot(), np.zeros(self.pair_set.points, bool)
            grouped[self.duplicates.firsts] = True
            touched = grouped[lists.i] | grouped[lists.j]
            plain = lists.take(~touched)
            self.answer.add(plain.i, plain.j, plain.scores)
            self._expand(lists.take(touched))
            yield self.answer.pairs(np.arange(self.owners))
        else:
            yield self.snapshot()

    def _expand(self, pairs: ScoredPairs) -> None:
        """Give every member of a group the first members of the groups that it is near."""
        if self.pair_set.test.exclusion:
            self._expand_around_zones(pairs)
            return
        size = self.capacity + 1  # A point is in its own group's list, and is dropped last.
        step = max(1, 2**19 // size)
        for start in range(0, pairs.size, step):
            part = self.duplicates.first_members(pairs.take(slice(start, start + step)), size)
            # Shorten each group's list before it is copied to all its members.
            owners, rows = np.unique(part.i, return_inverse=True)
            lists = NeighborTable(self.space, size, np.full(len(owners), np.inf))
            lists.add(rows, part.j, part.scores)
            swapped = self.duplicates.first_members(lists.pairs(owners).swapped(), NO_LIMIT)
            swapped = swapped.take(swapped.i != swapped.j)
            self.answer.add(swapped.j, swapped.i, swapped.scores)

    def _expand_around_zones(self, pairs: ScoredPairs) -> None:
        """Do the same under an exclusion zone, where each member has partners of its own."""
        pairs = self.duplicates.first_members(pairs.swapped(), NO_LIMIT).swapped()
        for after in (None, self.least_apart):
            found = self.duplicates.first_members(pairs, self.capacity, after)
            found = found.take(np.abs(found.j - found.i) >= self.least_apart)
            self.answer.add(found.i, found.j, found.scores)
