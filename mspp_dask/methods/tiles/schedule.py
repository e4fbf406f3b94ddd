"""Builds the Dask graph of the loop over all pairs: the blocks, and the tasks of each band.

Where restrictions leave few of a join's pairs, its points are laid out in the order of their keys.
Each point's partners are then in the tiles near it, and the other blocks and tiles are passed over.
"""

import zlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations, product
from math import ceil
from operator import getitem

import numpy as np
from dask.delayed import Delayed

from mspp_dask.execution.tasks import shared, task
from mspp_dask.methods.tiles.filters import Block, CandidateFilter
from mspp_dask.methods.tiles.kernels import TILE
from mspp_dask.methods.tiles.task import Band, BandSearch, search_tiles
from mspp_dask.search.method import TASK_COST
from mspp_dask.search.pair_sets.restrictions import count_pairs, key_boxes, meet
from mspp_dask.search.points import Coded
from mspp_dask.search.problem import Part, Problem
from mspp_dask.search.scored_pairs import merge_best
from mspp_dask.spaces.base import RowView
from mspp_dask.spaces.encoders import Encoder

MOST_BLOCK_POINTS = 2**20
FEW_PARTNERS = 200  # With fewer partners each, points cost more to sort than to compare.
FEW_WANTED = 0.5  # If less than this share of a join's pairs is wanted, it is put in key order.
LEAST_CELL = 4 * TILE  # In that order, a shorter run of points gains nothing from being sorted.
SEND = 4  # Nanoseconds for a byte to reach another worker.


def point_bytes(problem: Problem, encoder: Encoder | None) -> int:
    """Return the memory that a point takes in a block and in the tasks on that."""
    accumulator = problem.accumulator
    listed = (accumulator.capacity or 0) * accumulator.per_point
    return problem.points.view_bytes + 4 * (encoder.words if encoder else 0) + 48 + 40 * listed


def block_size(problem: Problem, encoder: Encoder | None) -> int:
    """Return the most points that the memory budget allows in a block."""
    fitting = problem.executor.task_memory // (6 * point_bytes(problem, encoder))
    return max(1, min(MOST_BLOCK_POINTS, fitting) // TILE) * TILE


@dataclass(eq=False)
class _PlannedBlock:
    ids: np.ndarray  # Ascending.
    first_tile: int
    built: Delayed
    box: np.ndarray | None  # Its `key_boxes`, if points have keys.

    @property
    def tiles(self) -> int:
        return ceil(len(self.ids) / TILE)


class Schedule:
    """The blocks of a part. If the workers cannot keep them all, each band builds them again."""

    def __init__(
        self, problem: Problem, part: Part, candidates: CandidateFilter, size: int | None = None
    ) -> None:
        self.problem, self.space, self.filter = problem, part.space, candidates
        points, executor, encoder = problem.points, problem.executor, candidates.encoder
        records, most = points.encode(encoder), size or block_size(problem, encoder)
        pair_set, keys = problem.pair_set, problem.pair_test.keys
        counted = [(join, pairs) for join in part.joins if (pairs := pair_set.count_in([join]))]
        sizes = {ids.tobytes(): len(ids) for join, _ in counted for ids in join}
        sort = part.pairs > FEW_PARTNERS * sum(sizes.values())
        # One block sorts best, but several are laid out at once.
        quick = encoder is None or encoder.words < (4096 if candidates.sorts else 128)
        fewest = 1 if sort and quick else 4
        groups: dict[tuple[bytes, int | None], list[_PlannedBlock]] = {}

        def blocks_of(ids: np.ndarray, cell: int | None) -> list[_PlannedBlock]:
            if (name := (ids.tobytes(), cell)) not in groups:
                ids = ids if cell is None else pair_set.in_key_order(ids)
                count = max(ceil(len(ids) / most), fewest if cell is None else 4)
                step = ceil(len(ids) / count / TILE) * TILE
                groups[name] = [
                    plan(ids[k : k + step], k // TILE, cell) for k in range(0, len(ids), step)
                ]
            return groups[name]

        def plan(ordered: np.ndarray, first: int, cell: int | None) -> _PlannedBlock:
            ids = ordered if cell is None else np.sort(ordered)
            parts = records.codes(ids), points.view(ids, part.space), first
            if cell is None:
                built = task(candidates.build, *parts, sort)
            else:
                built = task(_build_in_order, candidates, *parts, ordered, cell)
            return _PlannedBlock(ids, first, built, key_boxes(keys, ids) if len(keys) else None)

        self.joins = []
        for join, pairs in counted:
            cell = None
            if pairs < FEW_WANTED * count_pairs([join]):
                cell = pairs // sum(map(len, join)) // (2 * TILE) * TILE
                cell *= candidates.sorts and cell >= LEAST_CELL
            self.joins.append([blocks_of(ids, cell) for ids in join])
        self.test = shared(problem.pair_test)
        if len(keys):  # These are large, so a cluster gets them once.
            (self.test,) = executor.persist([self.test])
        self.blocks = [block for group in groups.values() for block in group]
        total = point_bytes(problem, encoder) * sum(len(block.ids) for block in self.blocks)
        self.resident, self.sending_cost = executor.fits(total), SEND * total
        if self.resident and self.blocks:
            built = executor.persist([block.built for block in self.blocks])
            for block, kept in zip(self.blocks, built, strict=True):
                block.built = kept

    @cached_property
    def layout(self) -> int:
        """A checksum of which pairs each band holds."""
        sums = self.problem.executor.compute([task(_checksum, b.built) for b in self.blocks])
        return zlib.crc32(np.array(sums, np.int64).data)

    def search(self, start: float, stop: float, cost: float = 0) -> None:
        """Give the accumulator the pairs of a band. From 0 to 1 is the whole grid.

        `cost` is that of the band, and decides only into how many tasks it is cut.
        """
        executor, accumulator = self.problem.executor, self.problem.accumulator
        work, top = list(self._block_pairs(start, stop)), accumulator.shared_capacity
        wanted = max(executor.slots, executor.slots * int(cost / TASK_COST / executor.slots))
        each = ceil(wanted / max(len(work), 1)) if self.resident else 1
        bounds = {b: shared(accumulator.bound(b.ids)) for _, blocks in work for b in blocks}
        waiting = deque(
            (job, [b.built for b in blocks], [bounds[b] for b in blocks], slice(k, None, parts), 0)
            for job, blocks in work
            if (parts := min(max(b.tiles for b in blocks), each))
            for k in range(parts)
        )
        # Results come to the client a batch at a time, unless the workers can merge them.
        batch = len(waiting) if top and self.resident else executor.slots * (1 + self.resident)
        sharing = executor.workers > 1 and len(waiting) > len(work) and cost > self.sending_cost
        while waiting:
            calls = [waiting.popleft() for _ in range(min(batch, len(waiting)))]
            tasks = [task(search_tiles, *call) for call in calls]
            if sharing:  # Dask would keep all tasks of a block on the worker that has it.
                tasks = executor.spread(tasks)
            if top and len(tasks) > 2 * executor.slots:
                merge = partial(merge_best, space=self.space, size=top)
                accumulator.merge(executor.reduce([task(getitem, one, 0) for one in tasks], merge))
                continue
            for call, (lists, strip) in zip(calls, executor.compute(tasks), strict=True):
                accumulator.merge(lists)
                if strip is not None:
                    waiting.appendleft((*call[:-1], strip))

    def _block_pairs(
        self, start: float, stop: float
    ) -> Iterator[tuple[Delayed, list[_PlannedBlock]]]:
        """Yield the single blocks and the pairs of blocks that have tiles in a band."""
        problem, accumulator = self.problem, self.problem.accumulator
        most = problem.executor.memory // (400 * problem.executor.slots)
        kept = accumulator.capacity, accumulator.per_point, most
        for groups in self.joins:
            tiles = sum(block.tiles for block in groups[-1])
            band = Band(ceil(start * tiles), ceil(stop * tiles), tiles)
            job = task(BandSearch, self.space, self.test, self.filter, band, *kept)
            within = [*((block,) for block in groups[0]), *combinations(groups[0], 2)]
            for blocks in product(*groups) if len(groups) > 1 else within:
                left, right = blocks[0], blocks[-1]
                if left.box is not None and right.box is not None and not meet(left.box, right.box):
                    continue
                lags = np.arange(1 - left.tiles if len(blocks) > 1 else 0, right.tiles)
                if band.holds(lags + right.first_tile - left.first_tile).any():
                    yield job, list(blocks)


def _build_in_order(
    candidates: CandidateFilter,
    pieces: list[Coded],
    view: RowView,
    first_tile: int,
    ordered: np.ndarray,
    cell: int,
) -> Block:
    """Build a block with the ids `ordered`. The filter may sort each `cell` of so many points."""
    ids, words = map(np.concatenate, zip(*pieces, strict=True))

    def build(order: np.ndarray, sort: bool) -> Block:
        own = RowView(view.values, view.rows[order])
        block = candidates.build([(ids[order], words[order])], own, first_tile, sort)
        return replace(block, order=order[block.order])

    order = np.searchsorted(ids, ordered)
    if cell:
        cells = np.split(order, range(cell, len(order), cell))
        order = np.concatenate([build(each, True).order for each in cells])
    return build(order, False)


def _checksum(block: Block) -> int:
    return block.checksum()
