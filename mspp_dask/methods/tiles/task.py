"""One task of the loop over all pairs: it filters the tiles of two blocks, and scores the rest."""

from dataclasses import dataclass

import numpy as np

from mspp_dask.methods.tiles.filters import Block, CandidateFilter
from mspp_dask.methods.tiles.kernels import LEAVES, TILE, keep_least, list_visits, within_limits
from mspp_dask.search.pair_sets.kernels import PairTest, wanted_keys
from mspp_dask.search.pair_sets.restrictions import key_boxes, meet
from mspp_dask.search.scored_pairs import BestPairs, NeighborTable, ScoredPairs
from mspp_dask.simd.vectors import LEAF
from mspp_dask.spaces.base import Space

BATCH = 2**15  # The candidates that are scored at a time.
WIDE = 32  # With fewer attributes, scoring a pair costs less than keeping it on a shortlist.


@dataclass(frozen=True)
class Band:
    """A diagonal band of the grid of tiles, which has `tiles` columns and wraps around."""

    start: int
    stop: int
    tiles: int

    def holds(self, lags: np.ndarray) -> np.ndarray:
        """Tell whether it holds the tiles that lie `lags` to the right of the diagonal."""
        return (self.start <= lags % self.tiles) & (lags % self.tiles < self.stop)


@dataclass(frozen=True)
class BandSearch:
    """What the tasks of one band share. `capacity` and `per_point` are the accumulator's."""

    space: Space
    test: PairTest
    filter: CandidateFilter
    band: Band
    capacity: int | None
    per_point: bool
    most: int  # Without a capacity, a task returns early once it has this many pairs.

    def limits(self, bound: np.ndarray) -> np.ndarray:
        return self.filter.limits_at(self.space, bound)


def search_tiles(
    job: BandSearch, blocks: list[Block], bounds: list[np.ndarray], share: slice, strip: int
) -> tuple[ScoredPairs, int | None]:
    """Search a `share` of the band's tiles, within one block or between two, from `strip` on.

    `bounds` has the accumulator's bound for each block. Returns the pairs that were kept, and the
    strip to go on from if the task returned early.
    """
    left, right, same, space = blocks[0], blocks[-1], len(blocks) == 1, job.space
    kept = _PointLists(job, blocks, bounds) if job.per_point else _OneList(job, bounds[0])
    score = space.scorer(left.view, right.view)

    def offer(a: np.ndarray, b: np.ndarray) -> None:
        a, b, keys = wanted_keys(a, b, left.ids, right.ids, job.test)
        kept.add(a, b, ScoredPairs(keys, score(a, b, kept.bound(a, b))))

    shortlist, enough, batch = None, 256, BATCH
    if job.per_point and job.filter.gives_lower_bounds and space.attributes >= WIDE:
        shortlist = _Shortlist(job, blocks)
        enough = batch = shortlist.batch
    elif job.per_point and job.filter.exact and same and job.band.start == 0:
        # A first bound for every point, from those next to it, spares most of its own tile.
        places, batch = np.arange(len(left.ids), dtype=np.int32), batch // 4
        places = places[np.isin(places // TILE, np.arange(left.tiles)[share])]
        for step in range(1, min((job.capacity or 0) + 4, TILE)):
            offer(places.copy(), places // TILE * TILE + (places + step) % TILE)

    out = np.empty((2, batch + TILE * LEAF), np.int32)
    lower = np.empty(0 if shortlist is None else out.shape[1], np.float32)
    run_filter = job.filter.kernel(left, right, space, lower)
    visits = job.filter.prune(left, right, _visits(job, blocks, share), kept.limits, space)
    while strip < len(visits) * LEAVES:
        if kept.is_full():
            return kept.pairs(), strip
        strip, count = run_filter(*kept.limits, space.absolute, same, visits, strip, out, enough)
        if shortlist is None:
            offer(out[0, :count], out[1, :count])
        else:
            offer(*shortlist.likeliest(out, lower[:count]))
            offer(*within_limits(out, lower[:count], *kept.limits))
        enough = min(2 * enough, batch)  # Batches are small while they still tighten the bounds.
    return kept.pairs(), None


def _visits(job: BandSearch, blocks: list[Block], share: slice) -> np.ndarray:
    """List this task's pairs of tiles."""
    left, right, band = blocks[0], blocks[-1], job.band
    few = left.tiles < 8 * share.step  # Too few rows of the grid to deal out, so visits are dealt.
    mine = np.arange(left.tiles)[slice(None) if few else share]
    start, turns = right.first_tile - left.first_tile, np.zeros_like(mine)
    if len(blocks) > 1 and (nearest := job.filter.nearest_tiles(left, right, mine)) is not None:
        # Rotate each row of the grid so that, if it meets the diagonal, its nearest tile is there.
        turns = nearest - (mine - start) % band.tiles
    lags = np.arange(1 - left.tiles if len(blocks) > 1 else 0, right.tiles)
    visits = list_visits(mine, turns, lags[band.holds(lags + start)], right.tiles)
    if len(keys := job.test.keys):
        meeting = meet(key_boxes(keys, left.ids, TILE), key_boxes(keys, right.ids, TILE))
        visits = visits[meeting[visits[:, 0], visits[:, 1]]]
    return visits[share].copy() if few else visits


class _OneList:
    """Keeps the pairs of both blocks in one list, under one bound."""

    def __init__(self, job: BandSearch, bound: np.ndarray) -> None:
        self.job, self.best = job, BestPairs(job.space, job.capacity, bound[0])
        self.limits = [job.limits(bound)] * 2

    def bound(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.array([self.best.bound])

    def add(self, a: np.ndarray, b: np.ndarray, pairs: ScoredPairs) -> None:
        before = self.best.bound
        self.best.add(pairs)
        if self.job.filter.exact and self.best.bound < before:
            self.limits = [self.job.limits(self.bound(a, b))] * 2

    def is_full(self) -> bool:
        return self.job.capacity is None and self.best.count >= self.job.most

    def pairs(self) -> ScoredPairs:
        return self.best.pairs()


class _PointLists:
    """Keeps a list and a bound for each point of either block."""

    def __init__(self, job: BandSearch, blocks: list[Block], bounds: list[np.ndarray]) -> None:
        self.job, self.blocks = job, blocks
        self.tables = [
            NeighborTable(job.space, job.capacity or 0, bound[block.order])
            for block, bound in zip(blocks, bounds, strict=True)
        ]
        limits = [job.limits(table.bound) for table in self.tables]
        self.limits = [limits[0], limits[-1]]

    def bound(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.maximum(self.tables[0].bound.take(a), self.tables[-1].bound.take(b))

    def add(self, a: np.ndarray, b: np.ndarray, pairs: ScoredPairs) -> None:
        scored = np.flatnonzero(pairs.scores == pairs.scores)
        a, b, scores = a.take(scored), b.take(scored), pairs.scores.take(scored)
        for side, mine, theirs in ((0, a, b), (-1, b, a)):
            table = self.tables[side]
            changed = table.add(mine, self.blocks[-1 - side].ids.take(theirs), scores)
            if self.job.filter.exact:
                self.limits[side][changed] = self.job.limits(table.bound.take(changed))

    def is_full(self) -> bool:
        return False

    def pairs(self) -> ScoredPairs:
        both = zip(self.tables, self.blocks, strict=True)
        return ScoredPairs.join([table.pairs(block.ids) for table, block in both])


class _Shortlist:
    """Each point's least lower bounds. Scoring those pairs first spares scoring most others."""

    def __init__(self, job: BandSearch, blocks: list[Block]) -> None:
        self.counts = [len(block.ids) for block in (blocks[0], blocks[-1])]
        # Bounds tighten only between batches, so one must not take all of a point's partners.
        self.batch = int(np.clip(min(job.most, self.counts[1] * TILE // 8), BATCH, 8 * BATCH))
        least = [np.full((len(b.ids), job.capacity or 0), np.inf, np.float32) for b in blocks]
        for table, block in zip(least, blocks, strict=True):
            table[block.ids >= job.test.left_stop] = -np.inf  # A second set has no lists.
        self.least = least[0], least[-1]

    def likeliest(self, pairs: np.ndarray, lower: np.ndarray) -> np.ndarray:
        ends = pairs[:, : len(lower)]
        for side, count in zip(ends, self.counts, strict=True):
            lower[side >= count] = np.inf  # These are padding.
            np.minimum(side, count - 1, out=side)
        for table, side in zip(self.least, ends, strict=True):
            keep_least(table, side, lower)
        return within_limits(pairs, lower, *(table[:, 0] for table in self.least))
