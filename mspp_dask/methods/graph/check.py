"""Measures the mean recall of a graph on a random sample, and bounds it from below.

Nothing that is computed here goes back into the graph, and the sample has a random stream of its
own. So the sampled points are independent draws, whichever pass they are checked after.
"""

from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np

from mspp_dask.execution.tasks import task
from mspp_dask.methods.graph.build import Builder, Graph, map_rows
from mspp_dask.methods.tiles.bytes import filter_by_bytes
from mspp_dask.methods.tiles.kernels import LEAVES, TILE
from mspp_dask.search.problem import Problem
from mspp_dask.search.rerank import scores_of
from mspp_dask.search.scored_pairs import NeighborTable, ScoredPairs
from mspp_dask.simd.arrays import in_leaves
from mspp_dask.simd.vectors import LEAF

STAKES = np.array([0.1, 0.4, 0.7, 0.95])  # The shares of its capital that each bettor stakes.
BATCH = 2**18  # The candidates that a task lists at a time.
MOST_CANDIDATES = 2**21  # Beyond this, the rounding of the points hides who their neighbours are.


def sample_size(target: float, attributes: int) -> int:
    """Return a size at which the bound is close to the mean. Wide points get a smaller sample."""
    return ceil(float(np.clip(2**14 / attributes, 24, 64)) / min(1 - target, 0.05))


def lower_bound(values: np.ndarray, risk: float) -> float:
    """Bound from below the mean of independent `values` from 0 to 1, but for a chance of `risk`.

    This is the bound by betting of Waudby-Smith and Ramdas (2024). A bettor stakes a fixed share of
    its capital on each value, at odds that are fair if the mean is m. Its expected capital is then
    at most 1, so by Markov's inequality a capital of 1 / `risk` rules out m, and all means below.
    """
    levels, counts = np.unique(values, return_counts=True)
    low, high = 0.0, 1.0
    for _ in range(30):
        mean = (low + high) / 2
        capitals = np.log1p(np.outer(STAKES, levels / mean - 1)) @ counts
        ruled_out = np.logaddexp.reduce(capitals) >= np.log(len(STAKES) / risk)
        low, high = (mean, high) if ruled_out else (low, mean)
    return low


@dataclass(frozen=True)
class Sample:
    """Some points of a graph, and the true losses of their nearest neighbours, in order."""

    positions: np.ndarray  # Each comes once.
    draws: np.ndarray  # For each draw, its place in `positions`.
    losses: np.ndarray

    @classmethod
    def draw(
        cls, problem: Problem, builder: Builder, graph: Graph, size: int, seed: list[int]
    ) -> "Sample | None":
        """Draw points with replacement and search them exactly, unless that takes too long."""
        points, space = problem.points, problem.points.space
        rows = np.cumsum(problem.rows.duplicates.group_sizes(graph.ids))  # Each row counts alike.
        drawn = np.searchsorted(rows, np.random.default_rng(seed).integers(1, rows[-1] + 1, size))
        positions, draws = np.unique(drawn, return_inverse=True)
        ids = graph.ids[positions]
        known = _nearest(problem, ids, graph.score(points, positions, graph.table.shape[1]))
        radii = builder.encoder.centring.scale_radii(space.radius(known[:, -1]))
        most = max(MOST_CANDIDATES, 8 * known.size)
        asked = builder.codes, task(np.take, builder.codes, positions, 0), radii, most
        mine, theirs = map_rows(problem.executor, len(graph.ids), _candidates, *asked).T
        if len(mine) >= most or np.any(mine < 0):
            return None
        i, j = ids[mine], graph.ids[theirs]
        i, j = i[i != j], j[i != j]
        true = ScoredPairs(i.astype(np.int64) << 32 | j, scores_of(points, i, j))
        return cls(positions, draws, _nearest(problem, ids, true))

    def recalls(self, problem: Problem, graph: Graph, width: int) -> np.ndarray:
        """Return each draw's recall, if the first `width` entries of its list are scored.

        A point that ties with the last true neighbour can stand in for it, but for no nearer one.
        """
        scored = graph.score(problem.points, self.positions, width)
        found, last = _nearest(problem, graph.ids[self.positions], scored), self.losses[:, -1:]
        tied = np.minimum(np.sum(found == last, axis=1), np.sum(self.losses == last, axis=1))
        return ((np.sum(found < last, axis=1) + tied) / found.shape[1])[self.draws]


def _nearest(problem: Problem, ids: np.ndarray, pairs: ScoredPairs) -> np.ndarray:
    """Return the least losses that `pairs` give each of `ids`, with all duplicates counted."""
    space, size = problem.points.space, problem.accumulator.capacity or 0
    order, own = np.argsort(ids), ids.astype(np.int64)
    pairs = ScoredPairs.join(
        [pairs, ScoredPairs(own << 32 | own, np.full(len(ids), space.perfect))]
    )
    table = NeighborTable(space, size, np.full(len(ids), np.inf))
    for start in range(0, pairs.size, step := max(1, BATCH // size)):
        part = pairs.take(slice(start, start + step))
        part = problem.rows.duplicates.first_members(part, size + 1)
        part = part.take(part.i != part.j)
        table.add(order[np.searchsorted(ids[order], part.i)], part.j, part.scores)
    return table.losses


def _candidates(
    rows: slice, codes: np.ndarray, sample: np.ndarray, radii: np.ndarray, most: int
) -> np.ndarray:
    """List the places in `sample` and the positions in `rows` that may be within `radii`.

    If there are `most` or more, the only pair is (-1, -1).
    """
    left, right = in_leaves(sample), in_leaves(codes[rows])
    tiles = [ceil(len(side) / LEAVES) for side in (left, right)]
    visits = np.indices(tiles, np.int32).reshape(2, -1).T.copy()
    out, strip, found = np.empty((2, BATCH + TILE * LEAF), np.int32), 0, []
    lower, no_radius = np.empty(out.shape[1], np.float32), np.zeros(1, np.float32)
    run_filter = partial(
        filter_by_bytes, left, right, lower, radii, no_radius, False, False, visits
    )
    while strip < len(visits) * LEAVES:
        strip, count = run_filter(strip, out, BATCH)
        pairs = out[:, :count].T + np.array([0, rows.start], np.int32)
        near = lower[:count] <= radii.take(pairs[:, 0], mode="clip")
        found.append(pairs[near & (pairs[:, 0] < len(sample)) & (pairs[:, 1] < rows.stop)])
        if sum(map(len, found)) >= most:
            return np.full((1, 2), -1, np.int32)
    return np.concatenate(found)
