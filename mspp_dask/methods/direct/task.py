"""One task of the direct search: some columns against the rows of their runs, a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np

from mspp_dask.methods.direct.bounds import BOUNDS
from mspp_dask.methods.direct.kernels import PANEL, choose_pairs
from mspp_dask.search.pair_sets.kernels import PairTest
from mspp_dask.search.scored_pairs import BestPairs, NeighborTable, ScoredPairs
from mspp_dask.simd.arrays import aligned
from mspp_dask.simd.vectors import DOT_ROWS
from mspp_dask.spaces.base import RowView, Space

BATCH_LINES, BATCH_BYTES = 2**15, 2**21  # A batch's bounds and its rows stay in the cache.
NO_ROW = -(2**40)


@dataclass(frozen=True)
class Runs:
    """Column c, which is the point `columns[c]`, is to meet `rows[starts[c]:stops[c]]`."""

    columns: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    own: int = NO_ROW  # Row `own + c`, if there is one, is the same point as column c.
    first: int = 0  # The place of column 0 in the runs that these are a part of.

    def part(self, columns: slice, rows: slice) -> "Runs":
        """Keep some columns, and those of some rows that they meet."""
        starts, stops = self.starts[columns], self.stops[columns]
        low = max(rows.start, int(starts[0]) if len(starts) else 0)
        high = max(low, min(rows.stop, int(stops[-1]) if len(stops) else 0))
        starts, stops = (
            np.minimum(np.maximum(ends - low, 0), high - low) for ends in (starts, stops)
        )
        own, first = self.own + columns.start - low, self.first + columns.start
        return Runs(self.columns[columns], self.rows[low:high], starts, stops, own, first)

    def cut(self, edges: list[int], most_rows: int) -> Iterator["Runs"]:
        """Cut between the columns at `edges`, and then into parts of at most so many rows."""
        for columns in (slice(*span) for span in pairwise(edges) if span[0] < span[1]):
            low, high = int(self.starts[columns.start]), int(self.stops[columns.stop - 1])
            for start in range(low, high, most_rows):
                if np.any((part := self.part(columns, slice(start, start + most_rows))).lengths):
                    yield part

    @property
    def lengths(self) -> np.ndarray:
        return self.stops - self.starts

    @property
    def ranges(self) -> np.ndarray:
        """The first row that each panel meets, and the one after its last."""
        lasts = np.minimum(np.arange(PANEL, len(self.stops) + PANEL, PANEL), len(self.stops)) - 1
        return np.column_stack([self.starts[::PANEL], self.stops[lasts]])


@dataclass(frozen=True)
class RunSearch:
    """What the tasks of one step share. `capacity` and `per_point` are the accumulator's."""

    space: Space
    test: PairTest
    tests: bool  # Whether a run may hold points that are no partners.
    capacity: int | None
    per_point: bool
    most: int  # Without a capacity, a task returns early once it has this many pairs.

    def limits(self, bound: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return (self.space.radius(bound) ** 2 * (1 + 1e-6) + 1e-37).astype(np.float32)


def search_runs(
    job: RunSearch,
    runs: Runs,
    ids: list[np.ndarray],
    views: list[RowView],
    bound: np.ndarray,
    batch: int,
) -> tuple[ScoredPairs, int | None]:
    """Search some runs from one `batch` on. Return the pairs, and the next batch if one is left.

    `views` hold the columns and the rows, or both in one, with the ascending `ids`. `bound` is the
    accumulator's for the first of those.
    """
    space, capacity, left, right = job.space, job.capacity, views[0], views[-1]
    places = _places(ids[0], runs.columns), _places(ids[-1], runs.rows)
    runs, score = Runs(*places, runs.starts, runs.stops, runs.own), space.scorer(left, right)
    # The lists are in the order of the columns, so that a batch works on consecutive ones.
    lists = NeighborTable(space, capacity or 0, bound[runs.columns]) if job.per_point else None
    best = BestPairs(space, capacity, bound[0])
    most_rows = int(np.clip(BATCH_BYTES // space.row_bytes, 16 * PANEL, BATCH_LINES // 4))
    lower = np.empty((BATCH_LINES + 2 * most_rows + DOT_ROWS) * PANEL, np.float32)
    marks, out = np.empty(2 * most_rows, np.int64), np.empty((3, len(lower)), np.int32)
    for number, part in enumerate(islice(_batches(runs, most_rows), batch, None), batch):
        if capacity is None and best.count >= job.most:
            return best.pairs(), number
        ranges = part.ranges
        losses = (
            np.array([best.bound])
            if lists is None
            else lists.bound[part.first :][: len(part.columns)]
        )
        rows, columns = (
            RowView(v.values, v.rows[p]) for v, p in [(right, part.rows), (left, part.columns)]
        )
        widths = BOUNDS[type(space)].fill(space, rows, columns, ranges, losses.max(), lower)
        limits = np.zeros(len(ranges) * PANEL, np.float32)
        limits[: len(part.columns)] = np.where(losses > -np.inf, job.limits(losses), -np.inf)
        least = aligned((len(ranges), 1 if lists is None else capacity or 1, PANEL), np.float32)
        least[:] = limits.reshape(-1, 1, PANEL)
        row_ids, column_ids = ids[-1].take(part.rows), ids[0].take(part.columns)
        count = choose_pairs(
            lower, ranges, *widths, row_ids, column_ids, part.starts, part.stops, part.own,
            job.test, job.tests, least, job.per_point, marks, out,
        )  # fmt: skip
        c, r, at = out[:, :count]
        if lists is None and capacity and count > 2 * capacity:
            upper = np.nan_to_num(lower[at] + widths[0][r] + widths[1][c], nan=np.inf)
            near = np.flatnonzero(~(lower[at] > np.partition(upper, capacity - 1)[capacity - 1]))
            c, r = c[near], r[near]
        j = row_ids.take(r)
        scores = score(part.columns.take(c), part.rows.take(r), np.array([losses.max()]))
        if lists is not None:
            lists.add(part.first + c, j, scores)
        else:
            i = column_ids.take(c).astype(np.int64)
            best.add(ScoredPairs(np.minimum(i, j) << 32 | np.maximum(i, j), scores))
    return best.pairs() if lists is None else lists.pairs(ids[0].take(runs.columns)), None


def _places(ids: np.ndarray, some: np.ndarray) -> np.ndarray:
    """Return where `some` points are among ascending `ids`."""
    if ids[-1] - ids[0] >= 16 * len(ids):
        return np.searchsorted(ids, some)
    places = np.empty(ids[-1] - ids[0] + 1, np.int32)  # Far quicker than a search for each.
    places[ids - ids[0]] = np.arange(len(ids))
    return places.take(some - ids[0]).astype(np.int64)


def _batches(runs: Runs, most_rows: int) -> Iterator[Runs]:
    """Cut runs into parts of fewer than `BATCH_LINES + 2 * most_rows` lines."""
    lines = np.clip(np.diff(runs.ranges)[:, 0], PANEL * BATCH_LINES // most_rows, 2 * most_rows)
    edges = (np.flatnonzero(np.diff(np.cumsum(lines) // BATCH_LINES)) + 1) * PANEL
    return runs.cut([0, *edges.tolist(), len(runs.columns)], 2 * most_rows)
