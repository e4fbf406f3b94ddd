"""The filter, the plan and the cost model of the search for inner products."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from mspp_dask.methods.products.kernels import filter_products
from mspp_dask.methods.tiles.filters import Block, CandidateFilter, FilterKernel, ascending
from mspp_dask.methods.tiles.kernels import TILE
from mspp_dask.methods.tiles.schedule import point_bytes
from mspp_dask.methods.tiles.sweep import Sweep
from mspp_dask.search.method import FINISHED, RUNNING, Method, Outlook
from mspp_dask.search.points import Coded
from mspp_dask.search.problem import Part, Problem
from mspp_dask.simd.arrays import in_leaves
from mspp_dask.spaces.base import RowView, Space
from mspp_dask.spaces.dense.projection import MULTIPLY, projection_cost
from mspp_dask.spaces.products.bound import ProductBound
from mspp_dask.spaces.products.space import ProductPilot

LAY_WORD = 6  # Nanoseconds.


@dataclass(frozen=True)
class ProductFilter(CandidateFilter):
    encoder: ProductBound

    sorts = gives_lower_bounds = True
    dtype = np.float32

    def limits_at(self, space: Space, bound: np.ndarray) -> np.ndarray:
        return -self.encoder.least_products(bound)

    def kernel(self, left: Block, right: Block, space: Space, lower: np.ndarray) -> FilterKernel:
        return partial(filter_products, left.leaves, right.leaves, lower)

    def build(self, pieces: list[Coded], view: RowView, first_tile: int, sort: bool) -> Block:
        ids, points = self.join(pieces)
        # Tasks share out the left tiles. With the shorter rows on the left, each task finds all
        # the long partners of its own rows, and so their final bounds.
        order = ascending(points[:, -1], sort)
        view = RowView(view.values, view.rows[order])
        return Block(order, ids[order], view, in_leaves(points, order), first_tile)

    def prune(
        self, left: Block, right: Block, visits: np.ndarray, limits: list[np.ndarray], space: Space
    ) -> np.ndarray:
        norms, needs = [], []
        for block, limit, tiles in zip((left, right), limits, visits.T, strict=True):
            starts, least = np.arange(block.tiles) * TILE, np.broadcast_to(-limit, len(block.ids))
            norms.append(
                np.maximum.reduceat(block.leaves[:, -1].ravel(), starts, dtype=float)[tiles]
            )
            needs.append(np.minimum.reduceat(least, starts)[tiles])
        near = np.flatnonzero(norms[0] * norms[1] >= np.minimum(*needs))
        return visits[near[np.argsort(-np.maximum(*norms)[near], kind="stable")]]


@dataclass(frozen=True, kw_only=True)
class ProductTiles(Method):
    encoder: ProductBound
    sweep: Sweep | None = None

    @classmethod
    def estimate(cls, problem: Problem, outlook: Outlook) -> Method | None:
        if not isinstance(problem.pilot, ProductPilot):
            return None
        plans = (
            cls(cost=_cost(problem, outlook, problem.pilot, bound), encoder=bound)
            for bound in problem.pilot.bounds
        )
        return min(plans, key=lambda plan: plan.cost)

    def step(self, problem: Problem, part: Part) -> Self:
        candidates = ProductFilter(self.encoder)
        sweep = self.sweep or Sweep.start(problem, candidates, self.cost, None)
        sweep = sweep.advance(problem, part, candidates, "exact")
        return replace(self, sweep=sweep, status=FINISHED if sweep.finished else RUNNING)

    def describe(self) -> dict[str, Any]:
        return {"components": self.encoder.depth}

    def point_bytes(self, problem: Problem) -> int:
        return point_bytes(problem, self.encoder)


def _cost(problem: Problem, outlook: Outlook, pilot: ProductPilot, bound: ProductBound) -> float:
    """Count the pairs of the sample that each bound passes, at the score that the answer needs."""
    part, accumulator, products = outlook.part, problem.accumulator, pilot.products
    least = bound.least_products(np.array([part.space.loss_at(accumulator.known_radius)]))
    if accumulator.per_point:
        least = np.maximum(least, products.max(axis=1, keepdims=True))
    elif accumulator.capacity:
        share = min(accumulator.capacity / max(part.pairs, 1), 1)
        least = np.maximum(least, np.quantile(products, 1 - share, method="higher"))
    multiplied = np.mean(pilot.norm_products >= least)
    passing = np.mean((pilot.bounds[bound] >= least) & (products < least))
    pair = multiplied * (bound.depth + 16) * MULTIPLY + passing * part.space.score_cost
    projections = 0 if bound.directions is None else bound.depth
    point = part.space.read_cost + projection_cost(part.space.attributes, projections)
    point = LAY_WORD * bound.words + point * (bound != outlook.encoder)
    return float(part.points * point + part.pairs * pair)
