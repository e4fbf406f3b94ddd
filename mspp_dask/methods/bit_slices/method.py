"""The filter, the plan and the cost model of the search in bit slices. Prices are nanoseconds."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from mspp_dask.methods.bit_slices.kernels import GROUP, MOST_LISTED, cut_slices, filter_slices
from mspp_dask.methods.tiles.filters import Block, CandidateFilter, FilterKernel, ascending
from mspp_dask.methods.tiles.kernels import LEAVES, TILE
from mspp_dask.methods.tiles.schedule import point_bytes
from mspp_dask.methods.tiles.sweep import Sweep, widening_bands
from mspp_dask.search.method import FINISHED, RUNNING, Method, Outlook
from mspp_dask.search.points import Coded
from mspp_dask.search.problem import Part, Problem
from mspp_dask.simd.arrays import aligned, read_only
from mspp_dask.simd.vectors import FLOAT_SLOWNESS
from mspp_dask.spaces.base import RowView, Space
from mspp_dask.spaces.binary.space import BinaryPilot, BinarySpace, count_ones

# For one bit of one pair. It is two thirds of the measured price, as this search misses nothing,
# and the rounds that it competes with meet more close pairs in real fingerprints than they expect.
ADD_SLICE = 0.0006 * FLOAT_SLOWNESS
CUT_WORD = 8
SAMPLED_TILES = 16  # These tell which bits are rare.


@dataclass(frozen=True)
class SlicedBlock(Block):
    """Its `leaves` are the slices of each tile."""

    ones: np.ndarray  # The set bits of each point.
    rarest: np.ndarray  # The attributes, with those first that most points lack.


def _tiles_at_once(block: SlicedBlock) -> int:
    """Return how many tiles' lists of set bits fit the cache together."""
    return int(np.clip(512 // (block.ones.max() + 1), 1, 8))


@dataclass(frozen=True)
class SliceFilter(CandidateFilter):
    space: BinarySpace

    sorts = True

    def limits(self, radii: np.ndarray) -> np.ndarray:
        radii = np.minimum(radii, 1 if self.space.jaccard else self.space.attributes)
        return (radii / (2 - radii) if self.space.jaccard else radii) + 1e-9

    def kernel(self, left: Any, right: Any, space: Space, lower: np.ndarray) -> FilterKernel:
        blocks = left.leaves, right.leaves, left.ones, right.ones, right.rarest
        shape = _tiles_at_once(left), TILE, min(left.ones.max(), MOST_LISTED) + GROUP
        lists, listed = np.empty(shape, np.uint32), np.full(shape[0], -1)
        return partial(filter_slices, *blocks, lists, listed, self.space.jaccard)

    def prune(
        self, left: Any, right: Block, visits: np.ndarray, limits: list[np.ndarray], space: Space
    ) -> np.ndarray:
        """Let a few left tiles take turns at each right tile, while it is in the cache."""
        ranks = np.cumsum(np.bincount(visits[:, 0]) > 0)[visits[:, 0]] - 1
        return visits[
            np.argsort(ranks // _tiles_at_once(left) * right.tiles + visits[:, 1], kind="stable")
        ]

    def build(self, pieces: list[Coded], view: RowView, first_tile: int, sort: bool) -> Block:
        ids, ones = self.join(pieces)[0], count_ones(view.values)[view.rows]
        order = ascending(ones.astype(np.min_scalar_type(ones.max())), sort)
        view = RowView(view.values, view.rows[order])
        slices = aligned((-(-len(ids) // TILE), 64 * self.space.words + 1, LEAVES), np.uint64)
        cut_slices(read_only(view.values), view.rows, slices)
        slices[:, -1] = 0
        sample = slices[:: 1 + len(slices) // SAMPLED_TILES, :-1]
        rarest = np.argsort(-np.bitwise_count(sample).sum(axis=(0, 2), dtype=np.int64))
        return SlicedBlock(order, ids[order], view, slices, first_tile, ones[order], rarest)


@dataclass(frozen=True, kw_only=True)
class BitSlices(Method):
    sweep: Sweep | None = None

    @classmethod
    def estimate(cls, problem: Problem, outlook: Outlook) -> Method | None:
        part, pilot, space = outlook.part, problem.pilot, outlook.part.space
        if not (isinstance(space, BinarySpace) and isinstance(pilot, BinaryPilot)):
            return None
        # A row is done with a tile when even the closest of its points lacks too many bits.
        radii = np.array([outlook.radius, pilot.distribution.quantile(1 / TILE)])
        allowed, closest = SliceFilter(None, space).limits(radii)
        slices = 12 + pilot.ones * min(allowed / closest, 1)
        passing = pilot.distribution.share(outlook.radius) * (
            8 if problem.accumulator.per_point else 2
        )
        pair = ADD_SLICE * slices + min(passing, 1) * space.score_cost
        return cls(cost=part.read_cost + part.points * CUT_WORD * space.words + part.pairs * pair)

    def step(self, problem: Problem, part: Part) -> Self:
        assert isinstance(part.space, BinarySpace)
        candidates = SliceFilter(None, part.space)
        edges = widening_bands(problem, part) if problem.accumulator.per_point else None
        sweep = self.sweep or Sweep.start(problem, candidates, self.cost, edges)
        sweep = sweep.advance(problem, part, candidates, "exact")
        return replace(self, sweep=sweep, status=FINISHED if sweep.finished else RUNNING)

    def point_bytes(self, problem: Problem) -> int:
        return point_bytes(problem, None)
