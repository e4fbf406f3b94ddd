"""Builds the Dask graph of the prefix index: the blocks, their indexes, and the lookups."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from mspp_dask.execution.tasks import shared, task
from mspp_dask.methods.prefix.index import Lookup, Members, build_index, look_up
from mspp_dask.methods.prefix.kernels import Question
from mspp_dask.methods.prefix.layout import ROW_BITS
from mspp_dask.search.method import TASK_COST
from mspp_dask.search.pair_sets.restrictions import LAST, count_pairs
from mspp_dask.search.problem import Part, Problem
from mspp_dask.search.scored_pairs import ScoredPairs
from mspp_dask.spaces.sparse.space import SparseSpace

VALUE_BYTES, ROW_BYTES = 80, 120  # At the peak of building an index, with the rows themselves.
MOST_BLOCK_VALUES = 2**27
LEAST_TASK_VALUES = 2**14


class Sink(NamedTuple):
    """Takes the pairs that are found, and gives the bounds, as an accumulator does."""

    capacity: int  # Of a list, or 0 if it has no limit.
    bound: Callable[[np.ndarray], np.ndarray]
    merge: Callable[[ScoredPairs], None]


@dataclass(frozen=True)
class _Block:
    """Rows that are indexed together, and the other rows that are looked up in them."""

    ids: np.ndarray
    own: bool  # Whether they are also looked up themselves.
    others: list[np.ndarray]

    @property
    def pairs(self) -> float:
        return float(len(self.ids)) * (self.own * len(self.ids) + sum(map(len, self.others)))


def point_bytes(problem: Problem) -> int:
    return VALUE_BYTES * problem.points.space.row_values + ROW_BYTES


def block_size(problem: Problem) -> int:
    """Return the most rows in an index. A worker holds one at a time, which its threads share."""
    most = min(2**ROW_BITS, MOST_BLOCK_VALUES // problem.points.space.row_values)
    return max(1, min(most, problem.executor.memory // (2 * point_bytes(problem))))


class Schedule:
    """The blocks of a part. If they do not all fit in memory, each search indexes them again."""

    def __init__(self, problem: Problem, part: Part, size: int) -> None:
        assert isinstance(part.space, SparseSpace)
        self.problem, self.space, self.size = problem, part.space, size
        self.blocks = list(_blocks(problem, part, size))

    def search(self, choose: Callable[[np.ndarray], np.ndarray], sink: Sink, cost: float) -> None:
        """Look up those of each block's queries that are chosen. `cost` only sizes the tasks."""
        problem, pairs = self.problem, sum(block.pairs for block in self.blocks)
        with problem.executor.stage("exact"):
            for number, batch in enumerate(
                _batches(self.blocks, self.size, problem.executor.workers)
            ):
                build = partial(_build, problem, self.space, batch)
                indexes = problem.keep(f"indexes {number}", None, build)
                lookups = deque(
                    (index, ids, queries is block.ids)
                    for block, index in zip(batch, indexes, strict=True)
                    for queries in [block.ids] * block.own + block.others
                    for ids in self._cut(
                        choose(queries), cost * len(queries) * len(block.ids) / pairs
                    )
                )
                del indexes  # So that they are freed before the next are built.
                self._look_up(lookups, sink)

    def _cut(self, ids: np.ndarray, cost: float) -> list[np.ndarray]:
        """Cut queries into those of each task, and drop any whose neighbours are not wanted."""
        accumulator, slots = self.problem.accumulator, self.problem.executor.slots
        if accumulator.per_point:
            ids = ids[accumulator.bound(ids) > -np.inf]
        parts = max(4 * cost / TASK_COST, 4 * slots * len(ids) / self.size, 2 * slots)
        most = ceil(len(ids) * self.space.row_values / LEAST_TASK_VALUES + cost / TASK_COST)
        return (
            np.array_split(ids, min(slots * ceil(parts / slots), most, len(ids)))
            if len(ids)
            else []
        )

    def _look_up(self, waiting: deque[tuple[Delayed, np.ndarray, bool]], sink: Sink) -> None:
        """Run each lookup, which is an index, the queries, and whether they are its own rows."""
        problem, executor = self.problem, self.problem.executor
        per_point, most = problem.accumulator.per_point, executor.memory // (400 * executor.slots)
        asked = self.space.measure, problem.pair_test, sink.capacity, per_point
        jobs = [
            shared(Lookup(self.space, Question(*asked, own and not per_point), most))
            for own in (False, True)
        ]
        while waiting:
            calls = [waiting.popleft() for _ in range(min(4 * executor.slots, len(waiting)))]
            tasks = []
            for index, ids, own in calls:
                view, bounds = None if own else problem.points.view(ids), sink.bound(ids)
                members = _members(problem, ids)
                tasks.append(task(look_up, jobs[own], index, view, members, bounds.astype(float)))
            if executor.workers > 1:  # Dask would keep all tasks on the worker that has the index.
                tasks = executor.spread(tasks)
            for (index, _, own), (found, rest) in zip(calls, executor.compute(tasks), strict=True):
                sink.merge(found)
                if len(rest):
                    waiting.appendleft((index, rest, own))


def label_keys(problem: Problem) -> list[np.ndarray]:
    """Return the keys of the restrictions that pair only points with equal keys."""
    ranges = problem.pair_set.ranges
    return [each.keys for each in ranges if np.array_equal(each.keys, each.table[:, LAST])]


def _members(problem: Problem, ids: np.ndarray) -> Members:
    groups = np.zeros(len(ids), np.int64)
    for keys in label_keys(problem):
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
