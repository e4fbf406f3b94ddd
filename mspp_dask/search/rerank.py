"""Scores candidate pairs exactly, on the workers, reading only the blocks that hold them."""

from collections.abc import Iterator
from math import ceil, sqrt

import numpy as np
from dask.delayed import Delayed

from mspp_dask.execution.tasks import task
from mspp_dask.search.points import Points
from mspp_dask.search.scored_pairs import ScoredPairs
from mspp_dask.simd.scalars import LOW
from mspp_dask.spaces.base import RowView, Space

MOST_GROUPS = 48
TASK_VALUES = 2**24


def _score(space: Space, left: RowView, right: RowView, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return space.scorer(left, right)(a, b, np.full(1, np.inf))


def _narrow(view: RowView, which: np.ndarray) -> RowView:
    return RowView.of(view.take(which))


def rerank(points: Points, keys: np.ndarray) -> ScoredPairs:
    """Score the pairs `keys`: in one pass if the workers can hold their rows, else in several."""
    executor, keys = points.executor, np.sort(keys)
    group = max(2, executor.task_memory // (8 * points.view_bytes))
    # Gathering copies rows for a moment, which only a cluster's workers can spill.
    most = group * min((2 if executor.client is None else 4) * executor.slots, MOST_GROUPS)
    ends = np.column_stack([keys >> 32, keys & LOW]).astype(np.int32)
    scores = np.empty(len(keys))
    with executor.stage("rerank"):
        if min(ends.size, points.count) > most:
            for pairs in _passes(ends, most):
                scores[pairs] = _one_pass(points, ends[pairs], group)
        elif len(keys):
            scores = _one_pass(points, ends, group)
    return ScoredPairs(keys, scores)


def scores_of(points: Points, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Return the scores of pairs of different points, given in any order and with any repeats."""
    executor, count = points.executor, points.count
    if len(points.inputs) == 1 and len(i) and 4 * count * points.view_bytes <= executor.task_memory:
        # A task can hold all rows, so the pairs need no sorting and keep any useful order.
        used = np.zeros(count, bool)
        used[i] = used[j] = True
        view, rows = points.view(np.flatnonzero(used)), np.cumsum(used, dtype=np.int32) - 1
        parts = zip(*(np.array_split(rows[end], executor.slots) for end in (i, j)), strict=True)
        with executor.stage("rerank"):
            tasks = [task(_score, points.space, view, view, a, b) for a, b in parts]
            return np.concatenate(executor.compute(tasks))
    keys = np.minimum(i, j).astype(np.int64) << 32 | np.maximum(i, j)
    keys, places = np.unique(keys, return_inverse=True)
    return rerank(points, keys).scores[places]


def _passes(ends: np.ndarray, most: int) -> Iterator[np.ndarray]:
    """Cut pairs, sorted by i, into passes that each have at most `most` rows.

    A pass takes a band of i and a band of j, and reads only the blocks of those. So p passes read
    the input about the root of 2.7 p times, and not p times.
    """
    bands = ceil(sqrt(1.5 * ends.size / most))
    order = np.lexsort([ends[:, 1], np.arange(len(ends)) * bands // len(ends)])
    while len(order):
        ahead = order[: 8 * most]
        firsts = np.sort(np.unique(ends[ahead], return_index=True)[1])
        pairs = ahead[: firsts[most] // 2] if len(firsts) > most else ahead
        yield pairs
        order = order[len(pairs) :]


def _one_pass(points: Points, ends: np.ndarray, group: int) -> np.ndarray:
    """Gather the rows in groups, and score the pairs between each two groups."""
    ids, places = np.unique(ends, return_inverse=True)
    edges = np.union1d(np.arange(0, len(ids), group), np.searchsorted(ids, points.starts))
    space = points.space.for_any_pair()
    views = [points.view(part, space) for part in np.split(ids, edges[1:-1])]
    groups = np.searchsorted(edges, places, "right") - 1
    places = (places - edges[groups]).astype(np.int32)
    tiles = groups[:, 0] * len(views) + groups[:, 1]
    order = np.argsort(tiles.astype(np.uint16), kind="stable")

    def side(pairs: np.ndarray, end: int) -> tuple[Delayed, np.ndarray]:
        rows, wanted = views[groups[pairs[0], end]], places[pairs, end]
        if len(views) <= 2:
            return rows, wanted
        which, wanted = np.unique(wanted, return_inverse=True)  # Only these need travel.
        return task(_narrow, rows, which), wanted.astype(np.int32)

    tasks = []
    for tile in np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1):
        parts = min(ceil(len(tile) * points.space.row_values / TASK_VALUES), points.executor.slots)
        for pairs in np.array_split(tile, min(parts, len(tile))):
            (left, a), (right, b) = side(pairs, 0), side(pairs, 1)
            tasks.append(task(_score, space, left, right, a, b))
    scores = np.empty(len(ends))
    scores[order] = np.concatenate(points.executor.compute(tasks))
    return scores
