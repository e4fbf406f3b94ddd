"""The plan of the search among the residuals of sparse counts."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np
from dask.delayed import Delayed

from mspp_dask.execution.blas import one_blas_thread
from mspp_dask.execution.tasks import shared, task
from mspp_dask.methods.residuals.task import (
    Candidates,
    baseline_axes,
    build_group,
    likeliest,
    search_groups,
)
from mspp_dask.search.method import FINISHED, RUNNING, STEP_OVERHEAD, Method, Outlook, steps_for
from mspp_dask.search.problem import Part, Problem
from mspp_dask.search.rerank import rerank
from mspp_dask.spaces.residuals.space import ResidualSpace

MOST_ROWS = 2560  # In a group.
PRODUCT = 0.03  # For each pair and each count of an average row, as most pairs have a sparser one.


@dataclass(frozen=True, kw_only=True)
class ResidualProducts(Method):
    group_rows: int = 0  # It decides which pairs a step has, so a resumed search keeps it.
    done: int = 0

    @classmethod
    def estimate(cls, problem: Problem, outlook: Outlook) -> Method | None:
        space, count = outlook.part.space, outlook.part.points
        if not isinstance(space, ResidualSpace) or problem.accumulator.per_point:
            return None
        products = count**2 / 2 * space.stored * PRODUCT
        return cls(cost=2 * STEP_OVERHEAD + 2 * count * space.score_cost + products)

    def describe(self) -> dict[str, Any]:
        return {"products": "sparse counts"}

    def step(self, problem: Problem, part: Part) -> Self:
        executor, accumulator = problem.executor, problem.accumulator
        fitting = executor.task_memory // (16 * problem.points.view_bytes)
        rows = self.group_rows or max(1, min(MOST_ROWS, fitting, -(-len(part.ids) // 2)))
        least, capacity = -float(accumulator.bound(part.ids)[0]), accumulator.capacity
        with executor.stage("exact"), one_blas_thread():
            group = problem.keep("groups", None, partial(_Groups, problem, part, rows))
            pairs = list(combinations_with_replacement(range(0, len(part.ids), rows), 2))
            steps = min(steps_for(self.cost), len(pairs))
            asked = problem.pair_test, part.space.absolute, capacity, least
            tasks = [
                task(search_groups, list(map(group, sorted({*pair}))), *asked)
                for pair in pairs[self.done :: steps]
            ]
            candidates = executor.reduce(tasks, partial(_merge, capacity=capacity))
        if finished := self.done + 1 == steps:
            del group, tasks
            problem.release()
        scored = rerank(problem.points, candidates.keys)
        accumulator.add(scored.take(np.flatnonzero(part.space.loss(scored.scores) <= -least)))
        status = FINISHED if finished else RUNNING
        return replace(self, group_rows=rows, done=self.done + 1, status=status)


def _merge(parts: list[Candidates], capacity: int | None) -> Candidates:
    return likeliest(parts, capacity)[0]


class _Groups:
    """Gives the task of the group that starts at a place. The workers keep all, if they can."""

    def __init__(self, problem: Problem, part: Part, rows: int) -> None:
        assert isinstance(part.space, ResidualSpace)
        self.points, self.ids, self.rows = problem.points, part.ids, rows
        self.shared = shared(part.space), shared(baseline_axes(part.space))
        self.kept: dict[int, Delayed] = {}
        if problem.executor.fits(
            len(part.ids) * (6 * part.space.stored + part.space.attributes / 128)
        ):
            starts = range(0, len(part.ids), rows)
            self.kept = dict(
                zip(starts, problem.executor.persist(list(map(self, starts))), strict=True)
            )

    def __call__(self, start: int) -> Delayed:
        if start in self.kept:
            return self.kept[start]
        ids = self.ids[start : start + self.rows]
        return task(build_group, *self.shared, ids, self.points.view(ids))
