"""The exact search for neighbours where bounding boxes skip nothing, as among text embeddings.

A rough neighbour graph first gives every point a tight bound. All pairs are then compared by their
quantised coordinates alone, and few are left to score.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from mspp_dask.methods.exact.method import EXACT_FAVOUR
from mspp_dask.methods.graph.build import Builder, Effort, byte_bound, pair_cost
from mspp_dask.methods.tiles.bytes import filter_by_bytes
from mspp_dask.methods.tiles.filters import Block, CandidateFilter, FilterKernel
from mspp_dask.methods.tiles.schedule import point_bytes
from mspp_dask.methods.tiles.sweep import Sweep
from mspp_dask.search.method import DRAFT, FINISHED, RUNNING, Method, Outlook
from mspp_dask.search.problem import Part, Problem
from mspp_dask.spaces.base import Space
from mspp_dask.spaces.dense.pca_bound import ByteBound
from mspp_dask.spaces.dense.pilot import DensePilot

SEED_RECALL = 0.8  # A graph with this recall already gives nearly the final bounds.
SLACK = 0.052  # What rounding takes off a distance, as a share of the points' norm.


@dataclass(frozen=True)
class ByteFilter(CandidateFilter):
    encoder: ByteBound

    gives_lower_bounds = True
    dtype = np.float32

    def limits(self, radii: np.ndarray) -> np.ndarray:
        return self.encoder.centring.scale_radii(radii)

    def kernel(self, left: Block, right: Block, space: Space, lower: np.ndarray) -> FilterKernel:
        return partial(filter_by_bytes, left.leaves, right.leaves, lower)


@dataclass(frozen=True, kw_only=True)
class SeededTiles(Method):
    encoder: ByteBound
    seed: Effort | None  # None once the points have their first bounds.
    sweep: Sweep | None = None

    @classmethod
    def estimate(cls, problem: Problem, outlook: Outlook) -> Method | None:
        part, pilot, previous = outlook.part, problem.pilot, outlook.previous
        if (encoder := byte_bound(problem, outlook)) is None:
            return None
        if previous and previous.status != DRAFT and previous.encoder != encoder:
            return None  # Another exact search has begun.
        assert isinstance(pilot, DensePilot)
        passing = pilot.trials[-1].bounds.share(outlook.radius + SLACK * pilot.norm)
        cost = part.pairs * (pair_cost(encoder) + passing * part.space.score_cost)
        seed = None
        if previous is None or previous.status == DRAFT:
            seed = Effort.first(problem, SEED_RECALL)
            point = seed.cell_cost(part.points, encoder) + seed.pass_cost(encoder)
            cost += part.points * (point + seed.scored * part.space.score_cost)
        return cls(cost=EXACT_FAVOUR * cost + part.read_cost, encoder=encoder, seed=seed)

    def step(self, problem: Problem, part: Part) -> Self:
        if self.seed is not None:
            # The bounds only save time, so a budget that is too small for the graph can do without.
            if part.points * self.seed.point_bytes(self.encoder) <= problem.executor.memory:
                with problem.executor.stage("graph"):
                    builder = Builder(problem.points, self.encoder, part.ids)
                    graph, effort = builder.start(self.seed, [problem.settings.seed])
                    builder.refine(graph, effort).deliver(problem, effort.neighbors)
            return replace(self, seed=None)
        candidates = ByteFilter(self.encoder)
        sweep = self.sweep or Sweep.start(problem, candidates, self.cost, [])
        sweep = sweep.advance(problem, part, candidates, "exact")
        return replace(self, sweep=sweep, status=FINISHED if sweep.finished else RUNNING)

    def describe(self) -> dict[str, Any]:
        return {"components": self.encoder.depth, "quantised": True, "first_bounds": "graph"}

    def point_bytes(self, problem: Problem) -> int:
        return point_bytes(problem, self.encoder)
