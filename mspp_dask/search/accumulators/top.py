"""The accumulator of the `top` best pairs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mspp_dask.search.accumulators.base import Accumulator
from mspp_dask.search.row_statistics import RowStatistics
from mspp_dask.search.scored_pairs import BestPairs, ScoredPairs
from mspp_dask.simd.scalars import LOW
from mspp_dask.spaces.pilot import Pilot

MANY = (
    4000  # For a smaller `top`, the first steps of a search show the radius better than a sample.
)


class Top(Accumulator):
    """`best` holds pairs of searched points, and `answer` those that are already expanded."""

    capacity: int

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.capacity = min(self.settings.top or 0, self.pair_set.count)

    @property
    def known_radius(self) -> float:
        if self.known.size < self.capacity:
            return np.inf
        return float(self.space.radius(self.space.loss(self.known.scores[-1])))

    def sample_radius(self, pilot: Pilot, pairs: float) -> float:
        return pilot.distribution.quantile(self.capacity / max(pairs, 1))

    def provisional_radius(self, pilot: Pilot, pairs: float) -> float:
        in_sample = self.capacity * pilot.pairs / max(pairs, 1)
        share = (1.7 * in_sample + 10) / max(pilot.pairs, 1)
        # Where an exclusion zone is needed, close pairs come in runs, which a sample misjudges.
        if self.capacity < MANY or in_sample < 3 or share > 0.5 or self.pair_set.test.exclusion:
            return np.inf
        return 1.001 * pilot.distribution.quantile(share)

    def begin(self, rows: RowStatistics) -> None:
        super().begin(rows)
        self.answer = BestPairs(self.space, self.capacity, ordered=True)
        self.answer.add(self.known)
        self._expand(self.inner)
        self.best = BestPairs(self.space, self.capacity, self.answer.bound, ordered=True)

    def bound(self, ids: np.ndarray) -> np.ndarray:
        best, expanded = self.best.pairs(), self.answer.pairs()
        if len(self.duplicates.members) or expanded.size:
            losses = self.space.loss(np.r_[expanded.scores, best.scores])
            order = np.argsort(losses, kind="stable")
            totals = np.cumsum(np.r_[np.ones(expanded.size), self._weights(best.keys)][order])
            filling = order[np.searchsorted(totals, self.capacity) :][:1]
            self.best.bound = float(losses[filling].min(initial=self.best.bound))
        return np.array([min(self.best.bound, self.space.loss_at(self.provisional))])

    def pairs_to_fill(self, keys: np.ndarray) -> int:
        """Return how many of `keys`, in order, would fill the answer, or more if all would not."""
        losses = self.space.loss(self.answer.pairs().scores)
        room = self.capacity - np.count_nonzero(losses <= self.space.loss(self.space.perfect))
        return int(np.searchsorted(np.cumsum(self._weights(keys)), room)) + 1

    def merge(self, lists: ScoredPairs) -> None:
        self.best.add(lists)

    def snapshot(self) -> ScoredPairs:
        return self.best.pairs()

    def finish(self) -> Iterator[ScoredPairs]:
        self._expand(self.best.pairs())
        if self.answer.pairs().size > self.capacity:
            self.notes.append(
                "The answer ends inside a run of ties, which were taken in order of position. "
                "The options distinct, min_nonzero, log1p and maf can thin out such runs."
            )
        yield self.answer.pairs().take(slice(self.capacity))

    def _expand(self, ranked: ScoredPairs) -> None:
        for piece, done in self.duplicates.expand(ranked, self.least_apart, self.capacity + 1):
            self.answer.add(piece)
            if done < ranked.size and not self.answer.wants(ranked.take(slice(done, done + 1)))[0]:
                break
        self.answer.pairs()

    def _weights(self, keys: np.ndarray) -> np.ndarray:
        """Return how many pairs of the answer each key stands for, at least."""
        if self.pair_set.test.exclusion:
            return np.ones(len(keys))
        sizes = self.duplicates.group_sizes
        return sizes(keys >> 32) * sizes(keys & LOW).astype(float)
