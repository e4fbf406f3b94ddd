"""The plan of the search that scores every pair."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from mspp_dask.methods.brute_force.kernels import pass_all
from mspp_dask.methods.tiles.filters import Block, CandidateFilter, FilterKernel
from mspp_dask.methods.tiles.sweep import Sweep
from mspp_dask.search.method import FINISHED, RUNNING, Method, Outlook
from mspp_dask.search.problem import Part, Problem
from mspp_dask.spaces.base import Space


class NoFilter(CandidateFilter):
    def kernel(self, left: Block, right: Block, space: Space, lower: np.ndarray) -> FilterKernel:
        return partial(pass_all, len(left.leaves), len(right.leaves))


@dataclass(frozen=True, kw_only=True)
class BruteForce(Method):
    sweep: Sweep | None = None

    @classmethod
    def estimate(cls, problem: Problem, outlook: Outlook) -> Method | None:
        if outlook.ceiling < np.inf:  # Its row is the last, so another method has offered a plan.
            return None
        return cls(cost=outlook.part.pairs * outlook.part.space.score_cost)

    def step(self, problem: Problem, part: Part) -> Self:
        sweep = self.sweep or Sweep.start(problem, NoFilter(None), self.cost, None)
        sweep = sweep.advance(problem, part, NoFilter(None), "exact")
        return replace(self, sweep=sweep, status=FINISHED if sweep.finished else RUNNING)
