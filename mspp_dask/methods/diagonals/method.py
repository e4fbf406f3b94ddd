"""The plan and the Dask graph of the search along diagonals. Prices are in nanoseconds."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Any, Self

import numpy as np

from mspp_dask.execution.tasks import shared, task
from mspp_dask.methods.diagonals.kernels import LAGS
from mspp_dask.methods.diagonals.task import Grid, best_pairs, nearest_pairs, stride_for
from mspp_dask.search.method import FINISHED, REVIEW, RUNNING, Method, Outlook, steps_for
from mspp_dask.search.problem import Part, Problem
from mspp_dask.spaces.windows.series import Windows
from mspp_dask.spaces.windows.space import WindowSpace

STEP, TEST = 0.09, 1.5  # For a pair in one channel, and for the test of a stride of them.
WIDE = 100  # Values in a window.
PREPARE = 150  # For a window in one channel.


def pair_cost(windows: Windows) -> float:
    return windows.channels * (STEP + TEST / stride_for(windows.width))


@dataclass(frozen=True, kw_only=True)
class Diagonals(Method):
    """Step k of `steps` takes every `steps`-th bundle of diagonals."""

    steps: int
    done: int = 0

    @classmethod
    def estimate(cls, problem: Problem, outlook: Outlook) -> Method | None:
        """Serve the best pairs, and each window's one nearest neighbour."""
        part, previous, accumulator = outlook.part, outlook.previous, problem.accumulator
        if not isinstance(part.space, WindowSpace):
            return None
        if accumulator.per_point:
            serves = accumulator.capacity == 1
        else:  # A sample of windows makes other methods look too slow, until they have been tried.
            serves = bool(accumulator.capacity and previous and previous.status == REVIEW)
        if not serves:
            return None
        sides, lags = _sides(problem), _lags(problem, part)
        pairs = min(problem.pair_set.new_count, len(lags) * LAGS * len(sides[0]))
        cost = pairs * pair_cost(sides[0]) + len(lags) * LAGS * part.space.score_cost
        cost += part.points * PREPARE * sides[0].channels
        steps = steps_for(4 * cost)
        if accumulator.per_point and sides[0].width >= WIDE:
            # The tiles are priced too low here: a wide window's nearest points are its own shifts,
            # which the zone rules out. On an ECG they took seven times as long as the diagonals.
            cost = min(cost, 0.99 * outlook.ceiling)
        return cls(cost=cost, steps=steps)

    def step(self, problem: Problem, part: Part) -> Self:
        executor, accumulator = problem.executor, problem.accumulator
        lags = _lags(problem, part)[self.done :: self.steps]
        with executor.stage("exact"):
            given = part.space, tuple(_sides(problem)), part.ids, problem.pair_test
            (grid,) = problem.keep("grid", None, lambda: executor.persist([task(Grid.of, *given)]))
            bounds = accumulator.bound(np.arange(problem.points.count))
            search: Any = nearest_pairs if accumulator.per_point else best_pairs
            kept = [shared(bounds)] if accumulator.per_point else [accumulator.capacity, bounds[0]]
            parts = min(executor.slots, ceil(len(lags) / 2))
            tasks = [task(search, grid, lags[k::parts], *kept) for k in range(parts)]
            if executor.workers > 1:  # Dask would keep them all on the worker that has the series.
                tasks = executor.spread(tasks)
            for pairs in executor.compute(tasks):
                accumulator.merge(pairs)
        done = self.done + 1
        return replace(self, done=done, status=FINISHED if done == self.steps else RUNNING)

    def describe(self) -> dict[str, Any]:
        return {"diagonals": True}


def _sides(problem: Problem) -> list[Any]:
    return [matrix.values for matrix in problem.points.inputs]


def _lags(problem: Problem, part: Part) -> range:
    """Return the first diagonal, `j - i`, of each bundle that may hold a pair."""
    test, sides = problem.pair_set.test, _sides(problem)
    if test.offset:
        return range(1 - len(sides[0]), len(sides[-1]), LAGS)
    reach = min((each.reach for each in problem.pair_set.ranges), default=len(sides[0]))
    # The first of some equal windows stands for all, and may lie within the exclusion zone.
    merged = not part.joins or len(problem.pair_test.last)
    first = 1 if merged else max(test.exclusion, 1)
    return range(first, reach + 1, LAGS)
