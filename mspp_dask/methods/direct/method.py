"""The plan of the direct search, and the Dask graph of each of its steps."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil
from typing import Any, Self

import numpy as np

from mspp_dask.execution.tasks import shared, task
from mspp_dask.methods.direct.bounds import BOUNDS
from mspp_dask.methods.direct.task import NO_ROW, Runs, RunSearch, search_runs
from mspp_dask.methods.tiles.schedule import point_bytes
from mspp_dask.search.method import FINISHED, RUNNING, Method, Outlook, steps_for
from mspp_dask.search.pair_sets.kernels import PairTest
from mspp_dask.search.pair_sets.restrictions import Join, count_pairs
from mspp_dask.search.problem import Part, Problem

PAIR, POINT = 1, 150  # Nanoseconds, besides those for the attributes.
FEW_QUERIES = 32  # More than this, each paired with all points, may gain from a pilot's bounds.
MOST_ATTRIBUTES = 2**14  # A batch has at least 256 rows, however wide.
TASK_BYTES = 2**25  # The rows of a task, if they are read for it.


@dataclass(frozen=True, kw_only=True)
class Direct(Method):
    """Step k of `steps` takes the k-th part of the longer side of each join."""

    steps: int
    done: int = 0

    merges_duplicates = False

    @classmethod
    def estimate(cls, problem: Problem, outlook: Outlook) -> None:
        """Wherever this method suits, it is chosen before there is a pilot to estimate from."""

    @classmethod
    def without_pilot(cls, problem: Problem, part: Part) -> Method | None:
        space, pair_set = part.space, problem.pair_set
        if (bounds := BOUNDS.get(type(space))) is None or pair_set.test.exclusion:
            return None
        if not (pair_set.ranges or pair_set.test.offset):
            return None
        near = any(each.gathers for each in pair_set.ranges)
        most = part.points * (bounds.most_partners if near else FEW_QUERIES)
        if part.pairs > most or (pairs := pair_set.count_in_runs()) > most:
            return None
        if space.row_values > MOST_ATTRIBUTES and bounds.most_partners < np.inf:
            return None
        cost = pairs * (PAIR + bounds.attribute_cost * space.attributes) + part.read_cost
        cost = cost * (1 + problem.accumulator.per_point) + POINT * part.points
        return cls(cost=cost, steps=steps_for(cost))

    def step(self, problem: Problem, part: Part) -> Self:
        executor, bytes_each = problem.executor, point_bytes(problem, None)
        with executor.stage("exact"):
            runs = problem.keep(
                "runs", None, lambda: [r for j in part.joins for r in _runs(problem, j)]
            )
            parts = [self._share(each) for each in runs]
            total = sum(max(len(each.columns), len(each.rows)) for each in parts)
            size = min(executor.task_memory // 8, TASK_BYTES * executor.slots) // bytes_each
            tasks = executor.slots * ceil(total / max(size, 256) / executor.slots)
            size = max(ceil(total / max(tasks, 1)), 256)
            parts = [
                piece
                for each in parts
                for piece in each.cut(
                    [*range(0, len(each.columns), size), len(each.columns)], _rows(each, size)
                )
            ]
            wave = max(
                executor.slots, executor.memory * executor.workers // (12 * bytes_each * size)
            )
            _search(problem, parts, wave)
        done = self.done + 1
        return replace(self, done=done, status=FINISHED if done == self.steps else RUNNING)

    def _share(self, runs: Runs) -> Runs:
        if self.steps == 1:
            return runs
        longer = max(len(runs.columns), len(runs.rows))
        own = slice(*(longer * k // self.steps for k in (self.done, self.done + 1)))
        whole = slice(0, longer)
        return runs.part(own, whole) if longer == len(runs.columns) else runs.part(whole, own)

    def describe(self) -> dict[str, Any]:
        return {"direct": True}


def _rows(runs: Runs, size: int) -> int:
    """Return the rows that a task may have. Those of `size` columns are often a few more."""
    return 2 * size if len(runs.columns) > size else size


def _runs(problem: Problem, join: Join) -> Iterator[Runs]:
    """Lay out the pairs of a join. Only columns have lists, so for neighbours both sides are."""
    pair_set, accumulator = problem.pair_set, problem.accumulator
    if not count_pairs([join]):
        return
    joins = [tuple(sorted(join, key=len))]
    if accumulator.per_point:
        joins = [join, join[::-1]][: len(join)]
        joins = [each for each in joins if np.any(accumulator.bound(each[0]) > -np.inf)]
    for spans in map(pair_set.spans, joins):
        starts = spans.starts if accumulator.per_point else spans.firsts
        own = 0 if spans.same else NO_ROW
        yield Runs(spans.left, spans.right, starts, np.maximum(starts, spans.stops), own)


def _search(problem: Problem, parts: list[Runs], wave: int) -> None:
    """Run a task for each part, in waves of so many, which read their blocks together."""
    executor, accumulator, points = problem.executor, problem.accumulator, problem.points
    tests = not problem.pair_set.spans_are_exact
    test = problem.pair_test if tests else problem.pair_test._replace(keys=PairTest(0, 0).keys)
    most = executor.memory // (400 * min(wave, max(len(parts), 1)))
    kept = accumulator.capacity, accumulator.per_point, most
    job = shared(RunSearch(points.space, test, tests, *kept))
    waiting = deque((runs, 0) for runs in parts)
    while waiting:
        calls = [waiting.popleft() for _ in range(min(wave, len(waiting)))]
        sides = [_sides(runs) for runs, _ in calls]
        views = iter(points.views([ids for own in sides for ids in own]))
        tasks = [
            task(
                search_runs,
                job,
                runs,
                own,
                [next(views) for _ in own],
                accumulator.bound(own[0]),
                batch,
            )
            for (runs, batch), own in zip(calls, sides, strict=True)
        ]
        for (runs, _), (pairs, batch) in zip(calls, executor.compute(tasks), strict=True):
            accumulator.merge(pairs)
            if batch is not None:
                waiting.appendleft((runs, batch))


def _sides(runs: Runs) -> list[np.ndarray]:
    """Return the ascending ids of the columns and of the rows, or of both if they overlap."""
    if -len(runs.columns) < runs.own < len(runs.rows):
        before, after = runs.columns[: max(-runs.own, 0)], runs.columns[len(runs.rows) - runs.own :]
        return [np.sort(np.concatenate([before, runs.rows, after]))]
    return [np.sort(runs.columns), np.sort(runs.rows)]
