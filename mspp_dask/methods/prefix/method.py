"""The plan and the cost model of the prefix index. Prices are in nanoseconds."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mspp_dask.methods.prefix.schedule import Schedule, Sink, block_size, label_keys, point_bytes
from mspp_dask.search.method import FINISHED, Method, Outlook, steps_for
from mspp_dask.search.problem import Part, Problem
from mspp_dask.search.scored_pairs import BestPairs
from mspp_dask.spaces.sparse.kernels import EUCLIDEAN, JACCARD
from mspp_dask.spaces.sparse.pilot import SparsePilot
from mspp_dask.spaces.sparse.space import SparseSpace

INDEX_VALUE = 60  # For a stored value to be indexed and looked up.
BLOCK_VALUES = 2**24  # In a typical index. It is fixed, so that the plan is the same in any memory.
MEETING, MEETING_VALUE = 0.5, 0.05  # For two prefixes that meet, and for each value of a row.
ADDED_PRODUCT, ADDED_ROW = 0.8, 0.3  # In adding up all products: for each, and for each pair.
SCORED_PER_KEPT = 5  # A list sees so many pairs come and go, while its bound falls.
STRIDE, SAMPLE_MARGIN, LEAST_SAMPLED = 32, 1.4, 60  # See `PrefixIndex`.


@dataclass(frozen=True, kw_only=True)
class PrefixIndex(Method):
    """Step k of `steps` looks up the k-th share of the queries of every block.

    The bound of a long list of best pairs falls slowly, and a low bound is costly. So one query in
    `STRIDE` is looked up first, and the loss of the `sampled`-th best pair of those is taken as a
    `guess` at the final bound. If too few pairs are within it, the search starts over with a looser
    guess, so the guess affects only speed.
    """

    steps: int
    done: int = 0
    block_size: int = 0  # It decides which step finds a pair, so a resumed search keeps it.
    sampled: int = 0  # If 0, no guess is made.
    guess: float | None = None

    @classmethod
    def estimate(cls, problem: Problem, outlook: Outlook) -> Method | None:
        part, space, pair_set = outlook.part, outlook.part.space, problem.pair_set
        if not isinstance(space, SparseSpace) or part.must_be_exact:
            return None
        pilot, accumulator = problem.pilot, problem.accumulator
        assert isinstance(pilot, SparsePilot)
        # Only restrictions to equal labels save work here.
        pairs = part.pairs / (max(pair_set.share, 1e-9) if not label_keys(problem) else 1)
        least = _least_product(space, pilot, outlook.radius)
        scanning = pilot.shared(least) * (MEETING + MEETING_VALUE * space.row_values)
        adding_up = pilot.shared(0) * ADDED_PRODUCT + ADDED_ROW
        found = pairs * pilot.distribution.share(outlook.radius)
        if accumulator.capacity:
            found = min(found, SCORED_PER_KEPT * accumulator.most_pairs)
        values = part.points * space.row_values
        lookups = max(1, (1 + values / BLOCK_VALUES) / 2)  # A row meets half of the other blocks.
        cost = values * lookups * INDEX_VALUE + found * space.score_cost
        cost += pairs * min(scanning * (1 + accumulator.per_point), adding_up)
        sampled = SAMPLE_MARGIN * accumulator.shared_capacity // STRIDE + LEAST_SAMPLED
        if sampled >= accumulator.shared_capacity or part.points < STRIDE**2:
            sampled = 0
        return cls(cost=cost, steps=steps_for(cost), sampled=int(sampled))

    def describe(self) -> dict[str, Any]:
        return {"index": "prefix"}

    def point_bytes(self, problem: Problem) -> int:
        return point_bytes(problem)

    def step(self, problem: Problem, part: Part) -> Self:
        accumulator, size = problem.accumulator, self.block_size or block_size(problem)
        schedule, plan = Schedule(problem, part, size), replace(self, block_size=size)
        if self.sampled and self.guess is None:
            best = BestPairs(part.space, self.sampled, accumulator.bound(part.ids)[0])
            sink = Sink(self.sampled, lambda ids: np.array([best.bound]), best.add)
            schedule.search(lambda ids: ids[::STRIDE], sink, self.cost / STRIDE)
            best.pairs()
            return replace(plan, guess=best.bound)

        def share(ids: np.ndarray) -> np.ndarray:
            return np.array_split(ids, self.steps)[self.done]

        # One more pair than a shared list holds tells whether the answer ends in a run of ties.
        capacity = (accumulator.capacity or 0) + bool(accumulator.shared_capacity)
        guess = np.inf if self.guess is None else self.guess
        sink = Sink(capacity, lambda ids: accumulator.bound(ids).clip(max=guess), accumulator.merge)
        schedule.search(share, sink, self.cost / self.steps)
        if self.done + 1 < self.steps:
            return replace(plan, done=self.done + 1)
        if self.sampled and accumulator.bound(part.ids)[0] > guess:
            more = 4 * self.sampled
            return replace(plan, done=0, sampled=more * (more < capacity), guess=None)
        return plan.with_status(FINISHED)


def _least_product(space: SparseSpace, pilot: SparsePilot, radius: float) -> float:
    """Guess the cosine that a pair needs to be within `radius`. A random pair has almost none."""
    if not space.has_perfect_score:
        return 0.3
    # As a share of a random pair's, each radius is about 1 - cosine, or the root of that.
    share = min(radius / pilot.distribution.quantile(0.5), 1.0)
    if space.kind == JACCARD:
        return 2 * (1 - share) / (2 - share)
    return 1 - share ** (2 if space.kind == EUCLIDEAN else 1)
