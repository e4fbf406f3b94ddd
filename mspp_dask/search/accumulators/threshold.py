"""The accumulator of all pairs within a `threshold`, whose number may outgrow memory."""

from collections.abc import Iterator

import numpy as np

from mspp_dask.search.accumulators.base import NO_LIMIT, Accumulator
from mspp_dask.search.external_sort import ExternalSort
from mspp_dask.search.memory import PAIR_BYTES, too_large
from mspp_dask.search.row_statistics import RowStatistics
from mspp_dask.search.scored_pairs import ScoredPairs
from mspp_dask.spaces.pilot import Pilot

CURE = "Stream it (`mspp pairs -o FILE`, or `stream_pairs`), tighten the threshold"
LEAST_SAMPLED = 30  # With fewer of its pairs in the sample, an answer's size is too uncertain.


class Threshold(Accumulator):
    @property
    def known_radius(self) -> float:
        return float(self.space.radius(self.bound(np.empty(0))[0]))

    def sample_radius(self, pilot: Pilot, pairs: float) -> float:
        return self.known_radius

    def expected_pairs(self, pilot: Pilot) -> int:
        return round(self.pair_set.new_count * pilot.distribution.share(self.known_radius))

    def check_size(self, pilot: Pilot) -> None:
        expected = self.expected_pairs(pilot)
        sure = expected * pilot.pairs > LEAST_SAMPLED * self.pair_set.new_count
        sure &= not self.pair_set.ranges  # The pairs of the sample may be unlike the wanted ones.
        if sure and not self.streams and expected * PAIR_BYTES > 2 * self.memory:
            raise too_large(expected, self.memory, CURE)

    def begin(self, rows: RowStatistics) -> None:
        super().begin(rows)
        room = self.memory // PAIR_BYTES // (2 if self.streams else 1)
        self.pairs = ExternalSort(self.space, room)
        if not self.pair_set.test.exclusion:
            sizes = self.duplicates.group_sizes(self.inner.i).astype(float)
            self._check_room(sizes @ (sizes - 1) / 2)

    def bound(self, ids: np.ndarray) -> np.ndarray:
        return self.space.loss(np.array([self.settings.threshold]))

    def merge(self, lists: ScoredPairs) -> None:
        within = lists.take(self.space.loss(lists.scores) <= self.bound(np.empty(0)))
        for piece, _ in self.duplicates.expand(within, self.least_apart, NO_LIMIT):
            self.restore(piece)

    def snapshot(self) -> ScoredPairs | None:
        return None if self.pairs.runs else ScoredPairs.join(self.pairs.parts)

    def restore(self, snapshot: ScoredPairs) -> None:
        self._check_room(self.pairs.count + snapshot.size)
        self.pairs.add(snapshot)

    def finish(self) -> Iterator[ScoredPairs]:
        self.merge(self.inner)
        self.restore(self.known)
        if self.ordered or self.pairs.runs:
            return self.pairs.ranked()
        return iter([ScoredPairs.join(self.pairs.parts)])

    def _check_room(self, pairs: float) -> None:
        if not self.streams and pairs > self.pairs.room:
            raise too_large(pairs, self.memory, CURE)
