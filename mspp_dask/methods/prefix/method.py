"""The plan, the cost model and the Dask graph of the prefix index. Prices are in nanoseconds."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from math import ceil
from typing import Any, Self

import numpy as np
from dask.delayed import Delayed

from mspp_dask.execution.tasks import shared, task
from mspp_dask.methods.prefix.index import Lookup, Members, build_index, look_up
from mspp_dask.methods.prefix.kernels import Question
from mspp_dask.methods.prefix.layout import ROW_BITS
from mspp_dask.search.method import FINISHED, RUNNING, TASK_COST, Method, Outlook, steps_for
from mspp_dask.search.pair_sets.restrictions import LAST, count_pairs
from mspp_dask.search.problem import Part, Problem
from mspp_dask.spaces.sparse.kernels import EUCLIDEAN, JACCARD
from mspp_dask.spaces.sparse.pilot import SparsePilot
from mspp_dask.spaces.sparse.space import SparseSpace

INDEX_VALUE = 60  # For a stored value to be indexed and looked up.
MEETING, MEETING_VALUE = 0.5, 0.05  # For two prefixes that meet, and for each value of a row.
ADDED_PRODUCT, ADDED_ROW = 0.8, 0.3  # In adding up all products: for each, and for each pair.
SCORED_PER_KEPT = 5  # A list sees so many pairs come and go, while its bound falls.
VALUE_BYTES, ROW_BYTES = 80, 120  # At the peak of building an index, with the rows themselves.
MOST_BLOCK_VALUES = 2**27
LEAST_TASK_VALUES = 2**14


@dataclass(frozen=True)
class _Block:
    """Rows that are indexed together, and the other rows that are looked up in them."""

    ids: np.ndarray
    own: bool  # Whether they are also looked up themselves.
    others: list[np.ndarray]

    @property
    def pairs(self) -> float:
        return float(len(self.ids)) * (self.own * len(self.ids) + sum(map(len, self.others)))


@dataclass(frozen=True, kw_only=True)
class PrefixIndex(Method):
    """Step k of `steps` looks up the k-th share of the queries of every block."""

    steps: int
    done: int = 0
    block_size: int = 0  # It decides which step finds a pair, so a resumed search keeps it.

    @classmethod
    def estimate(cls, problem: Problem, outlook: Outlook) -> Method | None:
        part, space, pair_set = outlook.part, outlook.part.space, problem.pair_set
        if not isinstance(space, SparseSpace) or part.must_be_exact:
            return None
        pilot, accumulator = problem.pilot, problem.accumulator
        assert isinstance(pilot, SparsePilot)
        # Only restrictions to equal labels save work here.
        pairs = part.pairs / (max(pair_set.share, 1e-9) if not _labels(problem) else 1)
        least = _least_product(space, pilot, outlook.radius)
        scanning = pilot.shared(least) * (MEETING + MEETING_VALUE * space.row_values)
        adding_up = pilot.shared(0) * ADDED_PRODUCT + ADDED_ROW
        found = pairs * pilot.distribution.share(outlook.radius)
        if accumulator.capacity:
            found = min(found, SCORED_PER_KEPT * accumulator.most_pairs)
        cost = part.points * space.row_values * INDEX_VALUE + found * space.score_cost
        cost += pairs * min(scanning * (1 + accumulator.per_point), adding_up)
        return cls(cost=cost, steps=steps_for(cost))

    def describe(self) -> dict[str, Any]:
        return {"index": "prefix"}

    def point_bytes(self, problem: Problem) -> int:
        return VALUE_BYTES * problem.points.space.row_values + ROW_BYTES

    def step(self, problem: Problem, part: Part) -> Self:
        executor, space, point_bytes = problem.executor, part.space, self.point_bytes(problem)
        assert isinstance(space, SparseSpace)
        # A worker holds one large index at a time, and its threads share that.
        most = min(2**ROW_BITS, MOST_BLOCK_VALUES // space.row_values)
        size = self.block_size or max(1, min(most, executor.memory // (2 * point_bytes)))
        blocks = list(_blocks(problem, part, size))
        pairs = sum(block.pairs for block in blocks)
        with executor.stage("exact"):
            for number, batch in enumerate(_batches(blocks, size, executor.workers)):
                build = partial(_build, problem, space, batch)
                indexes = problem.keep(f"indexes {number}", None, build)
                self._search(problem, space, list(zip(batch, indexes, strict=True)), size, pairs)
                del indexes
        status = FINISHED if self.done + 1 == self.steps else RUNNING
        return replace(self, done=self.done + 1, block_size=size, status=status)

    def _search(
        self,
        problem: Problem,
        space: SparseSpace,
        indexes: list[tuple[_Block, Delayed]],
        size: int,
        pairs: float,
    ) -> None:
        """Give the accumulator the pairs of this step's queries in some indexes."""
        executor, accumulator = problem.executor, problem.accumulator
        # One more pair than a shared list holds tells whether the answer ends in a run of ties.
        capacity = (accumulator.capacity or 0) + bool(accumulator.shared_capacity)
        asked = space.measure, problem.pair_test, capacity, accumulator.per_point
        most = executor.memory // (400 * executor.slots)
        jobs = [
            shared(Lookup(space, Question(*asked, own and not accumulator.per_point), most))
            for own in (False, True)
        ]
        waiting: deque[tuple[Delayed, np.ndarray, bool]] = deque()
        for block, index in indexes:
            for group in [block.ids] * block.own + block.others:
                edges = (len(group) * k // self.steps for k in (self.done, self.done + 1))
                ids = group[slice(*edges)]
                if accumulator.per_point:
                    ids = ids[accumulator.bound(ids) > -np.inf]
                cost = self.cost * len(ids) * len(block.ids) / pairs
                parts = max(ceil(4 * cost / TASK_COST), ceil(8 * len(ids) / size))
                parts = executor.slots * max(2, ceil(parts / executor.slots))
                parts = min(parts, ceil(len(ids) * space.row_values / LEAST_TASK_VALUES), len(ids))
                for start, stop in pairwise(np.linspace(0, len(ids), parts + 1).astype(int)):
                    waiting.append((index, ids[start:stop], group is block.ids))
        while waiting:
            calls = [waiting.popleft() for _ in range(min(4 * executor.slots, len(waiting)))]
            tasks = []
            for index, ids, own in calls:
                view, bounds = None if own else problem.points.view(ids), accumulator.bound(ids)
                members = _members(problem, ids)
                tasks.append(task(look_up, jobs[own], index, view, members, bounds.astype(float)))
            if executor.workers > 1:  # Dask would keep all tasks on the worker that has the index.
                tasks = executor.spread(tasks)
            for (index, ids, own), (found, done) in zip(
                calls, executor.compute(tasks), strict=True
            ):
                accumulator.merge(found)
                if done < len(ids):
                    waiting.appendleft((index, ids[done:], own))


def _least_product(space: SparseSpace, pilot: SparsePilot, radius: float) -> float:
    """Guess the cosine that a pair needs to be within `radius`. A random pair has almost none."""
    if not space.has_perfect_score:
        return 0.3
    # As a share of a random pair's, each radius is about 1 - cosine, or the root of that.
    share = min(radius / pilot.distribution.quantile(0.5), 1.0)
    if space.kind == JACCARD:
        return 2 * (1 - share) / (2 - share)
    return 1 - share ** (2 if space.kind == EUCLIDEAN else 1)


def _labels(problem: Problem) -> list[np.ndarray]:
    """Return the keys of the restrictions that pair only points with equal keys."""
    ranges = problem.pair_set.ranges
    return [each.keys for each in ranges if np.array_equal(each.keys, each.table[:, LAST])]


def _members(problem: Problem, ids: np.ndarray) -> Members:
    groups = np.zeros(len(ids), np.int64)
    for keys in _labels(problem):
        groups = groups * 2**31 + keys[ids]
    return Members(ids, groups)


def _blocks(problem: Problem, part: Part, size: int) -> Iterator[_Block]:
    """Cover the pairs of a part with blocks of at most `size` rows."""
    per_point = problem.accumulator.per_point

    def cut(ids: np.ndarray) -> list[np.ndarray]:
        return np.array_split(ids, ceil(len(ids) / size))

    for join in part.joins:
        if not count_pairs([join]):
            continue
        if len(join) == 1:
            pieces = cut(join[0])
            for k, ids in enumerate(pieces):
                yield _Block(ids, True, pieces[:k] + pieces[k + 1 :] * per_point)
            continue
        # Indexing a row costs more than looking it up, but lists are kept for queries only.
        small, large = sorted(join, key=len)
        for indexed, queries in [(small, large), (large, small)][: 1 + per_point]:
            if not per_point or problem.accumulator.bound(queries).max() > -np.inf:
                yield from (_Block(ids, False, [queries]) for ids in cut(indexed))


def _batches(blocks: list[_Block], size: int, workers: int) -> Iterator[list[_Block]]:
    """Group small blocks, so that their indexes take no more memory than one of `size` rows."""
    batch: list[_Block] = []
    rows = 0
    for block in blocks:
        if batch and (rows + len(block.ids) > size or len(batch) == 256 * workers):
            yield batch
            batch, rows = [], 0
        batch.append(block)
        rows += len(block.ids)
    if batch:
        yield batch


def _build(problem: Problem, space: SparseSpace, blocks: list[_Block]) -> list[Delayed]:
    """Build indexes on the workers. Bounds only fall, so these also serve later steps."""
    tasks = []
    for block in blocks:
        queries = np.concatenate([block.ids] * block.own + block.others)
        bound = float(problem.accumulator.bound(queries).max())
        view, members = problem.points.view(block.ids), _members(problem, block.ids)
        tasks.append(task(build_index, space, view, members, bound, not block.others))
    return problem.executor.persist(tasks)
