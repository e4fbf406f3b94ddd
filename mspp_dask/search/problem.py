"""Everything that the planner and the methods work on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from mspp_dask.execution.executor import Executor
from mspp_dask.search.accumulators.base import Accumulator
from mspp_dask.search.pair_sets.kernels import PairTest
from mspp_dask.search.pair_sets.restrictions import Join
from mspp_dask.search.pair_sets.sides import PairSet
from mspp_dask.search.points import Points
from mspp_dask.search.recall_budget import RecallBudget
from mspp_dask.search.row_statistics import RowStatistics, read_row_statistics
from mspp_dask.search.sample import draw_sample, run_pilot
from mspp_dask.settings import SearchSettings
from mspp_dask.spaces.base import Space
from mspp_dask.spaces.encoders import Encoder
from mspp_dask.spaces.pilot import Pilot

Built = TypeVar("Built")


@dataclass(frozen=True)
class Part:
    """Pairs that lie in one space, and so can be searched by one method.

    Before the first pass only the counts are known, and `ids` and `joins` are empty.
    """

    space: Space
    points: int
    pairs: float
    ids: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    joins: list[Join] = field(default_factory=list)
    must_be_exact: bool = False

    @property
    def read_cost(self) -> float:
        """The cost of one pass over the points, in nanoseconds of one core."""
        return self.points * self.space.read_cost


@dataclass
class Problem:
    settings: SearchSettings
    points: Points
    pair_set: PairSet
    accumulator: Accumulator
    budget: RecallBudget
    excluded: np.ndarray | None = None  # The ids of points that take no part.
    resumable: bool = False  # Whether checkpoints are saved.
    notes: list[str] = field(default_factory=list)  # Sentences for the report.
    rows: RowStatistics = field(init=False)  # `first_pass` sets these three.
    pair_test: PairTest = field(init=False)
    parts: list[Part] = field(init=False)
    _kept: tuple[str, Encoder | None, Any] | None = field(init=False, default=None)

    @property
    def executor(self) -> Executor:
        return self.points.executor

    @cached_property
    def pilot(self) -> Pilot:
        """It is drawn when it is first needed. The planner may put a deep one in its place."""
        return self.draw_pilot(deep=False)

    def draw_pilot(self, deep: bool) -> Pilot:
        sample = draw_sample(self.points, self.pair_set)
        return run_pilot(self.points, sample, self.accumulator.neighbor_share, deep)

    def first_pass(self, encoder: Encoder | None, merge: bool = True) -> None:
        """Check and encode every row, and divide the pairs into parts.

        The first part has the pairs of complete points, and the second all the others.
        Duplicates are looked for only if they are to `merge`.
        """
        pair_set, space = self.pair_set, self.points.space
        self.points.check_budget(encoder)
        self.rows = rows = read_row_statistics(self.points, pair_set, encoder, self.excluded, merge)
        self.pair_test = pair_set.test_with(rows.duplicates)
        self.accumulator.begin(rows)
        # Duplicates are merged, so usually no two points that are left have a radius of 0.
        settled = merge and not pair_set.separates_duplicates and self.accumulator.radius(1) == 0
        complete = [] if settled else pair_set.joins(rows.complete)
        incomplete = pair_set.joins_with(rows.incomplete, rows.complete)
        self.parts = [
            self._part(space, rows.complete, complete, must_be_exact=False),
            self._part(
                space.with_missing_values(), rows.incomplete, incomplete, must_be_exact=True
            ),
        ]

    def keep(self, name: str, encoder: Encoder | None, build: Callable[[], Built]) -> Built:
        """Call `build`, unless the last call had this `name` and this very `encoder`.

        This lets steps share data on the workers. No checkpoint holds it, so it must be possible to
        build it again.
        """
        if self._kept is None or self._kept[0] != name or self._kept[1] is not encoder:
            self.release()
            self._kept = name, encoder, build()
        return self._kept[2]

    def release(self) -> None:
        """Drop what `keep` holds."""
        self._kept = None

    def _part(self, space: Space, ids: np.ndarray, joins: list[Join], must_be_exact: bool) -> Part:
        return Part(
            space, max(len(ids), 1), self.pair_set.count_in(joins), ids, joins, must_be_exact
        )
