"""The plan and the Dask graph of the search along diagonals."""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Any, Self

from mspp_dask.execution.tasks import shared, task
from mspp_dask.methods.diagonals.kernels import LAGS
from mspp_dask.methods.diagonals.products import RunningProducts, search_diagonals
from mspp_dask.search.method import FINISHED, REVIEW, RUNNING, TASK_COST, Method, Outlook, steps_for
from mspp_dask.search.problem import Part, Problem
from mspp_dask.search.scored_pairs import merge_best
from mspp_dask.spaces.windows.space import WindowSpace

# Nanoseconds for a pair. It takes 0.32, but the exact tiles overrun their price on windows too.
DIAGONAL_PAIR = 0.16


@dataclass(frozen=True, kw_only=True)
class Diagonals(Method):
    """Step k of `steps` takes every `steps`-th bundle of diagonals."""

    steps: int
    done: int = 0

    @classmethod
    def estimate(cls, problem: Problem, outlook: Outlook) -> Method | None:
        """Offer a plan only in a review: a sample of windows makes other methods look too slow."""
        space, previous = outlook.part.space, outlook.previous
        if not (isinstance(space, WindowSpace) and previous and previous.status == REVIEW):
            return None
        if space.settings.metric not in ("euclidean", "pearson") or space.absolute:
            return None
        cost = problem.pair_set.count * DIAGONAL_PAIR
        if not problem.accumulator.shared_capacity or cost >= outlook.ceiling:
            return None
        usable = _running_products(problem, outlook.part) is not None
        return cls(cost=cost, steps=steps_for(cost)) if usable else None

    def step(self, problem: Problem, part: Part) -> Self:
        executor, accumulator, test = problem.executor, problem.accumulator, problem.pair_test
        lengths = [matrix.shape[0] for matrix in problem.points.inputs]
        first = 1 - lengths[0] if test.offset else 1
        # The first of some equal windows stands for all, and may lie within the exclusion zone.
        if test.exclusion and not len(test.last):
            first = test.exclusion
        lags = range(first, lengths[-1], LAGS)[self.done :: self.steps]
        parts = executor.slots * ceil(self.cost / self.steps / TASK_COST / executor.slots)
        kept = accumulator.shared_capacity, float(accumulator.bound(part.ids)[0])
        with executor.stage("exact"):
            (products,) = problem.keep(
                "running products",
                None,
                lambda: executor.persist([shared(_running_products(problem, part))]),
            )
            tasks = [
                task(search_diagonals, products, part.space, test, lags[k::parts], *kept)
                for k in range(parts)
            ]
            if executor.workers > 1:  # Dask would keep them all on the worker that has the series.
                tasks = executor.spread(tasks)
            merge = partial(merge_best, space=part.space, size=kept[0])
            accumulator.merge(executor.reduce(tasks, merge))
        done = self.done + 1
        return replace(self, done=done, status=FINISHED if done == self.steps else RUNNING)

    def describe(self) -> dict[str, Any]:
        return {"diagonals": True}


def _running_products(problem: Problem, part: Part) -> RunningProducts | None:
    assert isinstance(part.space, WindowSpace)
    sides: list[Any] = [matrix.values for matrix in problem.points.inputs]
    return RunningProducts.of(sides, part.ids, part.space.unit)
