"""One task of a scan or an exact search: sieve tiles of two panels, and score what passes."""

from dataclasses import dataclass

import numpy as np

from mspp_dask.kernels.answers import keep_least, within_limits
from mspp_dask.kernels.scope import Scope, keys_in_scope
from mspp_dask.kernels.tiles import LEAVES, TILE, list_visits, tile_gaps
from mspp_dask.kernels.vectors import LEAF
from mspp_dask.stages.keepers import Found, Nearest, Pool
from mspp_dask.stages.measure import Measure, Scorer
from mspp_dask.stages.panels import Panel, Sieve

WIDE = 32  # With fewer attributes, a score costs less than a shortlist.
BATCH = 2**15  # Candidates scored at a time.


@dataclass(frozen=True)
class Band:
    """A diagonal band of the grid of tiles, which has `tiles` columns and wraps around."""

    start: int
    stop: int
    tiles: int

    def holds(self, lags: np.ndarray) -> np.ndarray:
        """Whether it holds the tiles that lie `lags` to the right of the diagonal."""
        return (self.start <= lags % self.tiles) & (lags % self.tiles < self.stop)


@dataclass(frozen=True)
class Wave:
    """What the tasks of one wave share. They keep `top` pairs, `neighbors` per point, or all."""

    measure: Measure
    scope: Scope
    sieve: Sieve
    band: Band
    top: int | None
    neighbors: int | None
    most: int  # A task that keeps all stops early at this many.

    def bounds(self, costs: np.ndarray) -> np.ndarray:
        return self.sieve.bounds(self.measure.radius(costs))


class _Pooled:
    """Both panels feed one list of pairs, under one bound."""

    def __init__(self, wave: Wave, worst: np.ndarray) -> None:
        self.wave, self.best = wave, Pool(wave.measure, wave.top, worst[0])
        self.bounds = [wave.bounds(worst)] * 2

    def worst_of(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.array([self.best.worst])

    def add(self, a: np.ndarray, b: np.ndarray, found: Found) -> None:
        before = self.best.worst
        self.best.add(found)
        if self.wave.sieve.exact and self.best.worst < before:
            self.bounds = [self.wave.bounds(self.worst_of(a, b))] * 2

    def found(self) -> Found:
        return self.best.found()


class _PerPoint:
    """Each point of either panel has its own list and bound."""

    def __init__(self, wave: Wave, panels: list[Panel], worst: list[np.ndarray]) -> None:
        self.wave, self.panels = wave, panels
        self.tables = [
            Nearest(wave.measure, wave.neighbors or 0, costs[panel.order])
            for panel, costs in zip(panels, worst, strict=True)
        ]
        bounds = [wave.bounds(table.worst) for table in self.tables]
        self.bounds = [bounds[0], bounds[-1]]

    def worst_of(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.maximum(self.tables[0].worst.take(a), self.tables[-1].worst.take(b))

    def add(self, a: np.ndarray, b: np.ndarray, found: Found) -> None:
        scored = np.flatnonzero(found.scores == found.scores)
        a, b, scores = a.take(scored), b.take(scored), found.scores.take(scored)
        for side, mine, theirs in ((0, a, b), (-1, b, a)):
            table = self.tables[side]
            changed = table.add(mine, self.panels[-1 - side].ids.take(theirs), scores)
            if self.wave.sieve.exact:
                self.bounds[side][changed] = self.wave.bounds(table.worst.take(changed))

    def found(self) -> Found:
        both = zip(self.tables, self.panels, strict=True)
        return Found.join([table.found(panel.ids) for table, panel in both])


class _Shortlist:
    """Each point's least lower bounds. Scoring those pairs first spares scoring most others."""

    def __init__(self, wave: Wave, panels: list[Panel]) -> None:
        self.counts = [len(panel.ids) for panel in (panels[0], panels[-1])]
        # Bounds tighten between batches, so one must not take all of a point's partners.
        self.batch = int(np.clip(min(wave.most, self.counts[1] * TILE // 8), BATCH, 8 * BATCH))
        least = [np.full((len(p.ids), wave.neighbors or 0), np.inf, np.float32) for p in panels]
        for table, panel in zip(least, panels, strict=True):
            table[panel.ids >= wave.scope.left_stop] = -np.inf  # A second set has no lists.
        self.least = least[0], least[-1]

    def likeliest(self, pairs: np.ndarray, lower: np.ndarray) -> np.ndarray:
        ends = pairs[:, : len(lower)]
        for side, count in zip(ends, self.counts, strict=True):
            lower[side >= count] = np.inf  # Padding.
            np.minimum(side, count - 1, out=side)
        for table, side in zip(self.least, ends, strict=True):
            keep_least(table, side, lower)
        return within_limits(pairs, lower, *(table[:, 0] for table in self.least))


def _visits(wave: Wave, panels: list[Panel], share: slice, bounds: list[np.ndarray]) -> np.ndarray:
    """The pairs of tiles to look at. Where tiles have boxes, nearest first and within `bounds`."""
    left, right, band = panels[0], panels[-1], wave.band
    few = left.tiles < 8 * share.step  # Too few to be dealt out evenly, so their visits are.
    mine = np.arange(left.tiles)[slice(None) if few else share]
    start, turns = right.first_tile - left.first_tile, np.zeros_like(mine)
    if len(panels) > 1 and left.tile_boxes is not None and right.tile_boxes is not None:
        # Turn each row of the grid so that, if it meets the diagonal, its nearest tile lies there.
        middles = left.tile_boxes[mine, 0], right.tile_boxes[:, 0]
        nearest = [np.square(middles[1] - at).sum(axis=1).argmin() for at in middles[0]]
        turns = np.array(nearest, int) - (mine - start) % band.tiles
    lags = np.arange(1 - left.tiles if len(panels) > 1 else 0, right.tiles)
    visits = list_visits(mine, turns, lags[band.holds(lags + start)], right.tiles)
    visits = visits[share].copy() if few else visits
    if left.tile_boxes is None:
        return visits
    reaches = [panel.reaches(radii) for panel, radii in zip((left, right), bounds, strict=True)]
    usual = tile_gaps(left.tile_boxes, right.tile_boxes, *reaches, visits, wave.measure.mirrored)
    near = np.flatnonzero(usual >= 0)
    return visits[near[np.argsort(usual[near])]]


def search_tiles(
    wave: Wave, panels: list[Panel], worst: list[np.ndarray], share: slice, unit: int
) -> tuple[Found, int | None]:
    """Search a `share` of the tiles, within one panel or between two, from `unit` on.

    `worst` bounds the cost for each panel: one value, or one per point for neighbours.
    Returns the pairs kept, and the unit to go on from if the task stopped early.
    """
    left, right, same = panels[0], panels[-1], len(panels) == 1
    measure, sieve = wave.measure, wave.sieve
    keeper = _PerPoint(wave, panels, worst) if wave.neighbors else _Pooled(wave, worst[0])
    score = Scorer(measure, left.held, right.held)

    def offer(a: np.ndarray, b: np.ndarray) -> None:
        a, b, keys = keys_in_scope(a, b, left.ids, right.ids, wave.scope)
        keeper.add(a, b, Found(keys, score(a, b, keeper.worst_of(a, b))))

    worthwhile = wave.neighbors and left.tile_boxes is not None and measure.attributes >= WIDE
    shortlist = _Shortlist(wave, panels) if worthwhile else None
    enough, batch = (256, BATCH) if shortlist is None else (shortlist.batch, shortlist.batch)
    if same and wave.neighbors and sieve.exact and shortlist is None and wave.band.start == 0:
        # A first bound for every point, from those next to it, spares most of its own tile.
        places, batch = np.arange(len(left.ids), dtype=np.int32), batch // 4
        places = places[np.isin(places // TILE, np.arange(left.tiles)[share])]
        for step in range(1, min(wave.neighbors + 4, TILE)):
            offer(places.copy(), places // TILE * TILE + (places + step) % TILE)
    out = np.empty((2, batch + TILE * LEAF), np.int32)
    lower = np.empty(0 if shortlist is None else out.shape[1], np.float32)
    sift = sieve.filter(left, right, measure, lower)
    visits = _visits(wave, panels, share, keeper.bounds)
    while unit < len(visits) * LEAVES:
        if isinstance(keeper, _Pooled) and not wave.top and keeper.best.count >= wave.most:
            return keeper.found(), unit
        unit, count = sift(*keeper.bounds, measure.mirrored, same, visits, unit, out, enough)
        if shortlist is None:
            offer(out[0, :count], out[1, :count])
        else:
            offer(*shortlist.likeliest(out, lower[:count]))
            offer(*within_limits(out, lower[:count], *keeper.bounds))
        enough = min(2 * enough, batch)  # Batches are small while they still tighten the bounds.
    return keeper.found(), None
