"""Builds the graph on the workers: first from k-means cells, then by searching the graph itself.

Points are sorted by their cell, so that neighbours lie close in memory, and tables refer to them by
their *position* in that order. Every worker holds all the quantised points. A task computes some
rows of a table from the whole of the last one, so no row depends on how the work is divided.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, sqrt
from typing import Any

import numpy as np
from dask.delayed import Delayed
from scipy.sparse import csr_array

from mspp_dask.execution.executor import Executor
from mspp_dask.execution.tasks import shared, task
from mspp_dask.methods.graph.kernels import EMPTY, add_reverse, explore, search_cells
from mspp_dask.search.points import Coded, Points
from mspp_dask.search.rerank import scores_of
from mspp_dask.search.scored_pairs import ScoredPairs
from mspp_dask.simd.arrays import in_leaves, read_only
from mspp_dask.simd.scalars import LOW
from mspp_dask.spaces.dense.pca_bound import ByteBound

LEAST_CELL = 192  # Points in a cell, on average.
TRAINING_POINTS, TRAINING_STEPS = 32, 3  # K-means runs on so many points for each cell.
POWER=1
TASK_POINTS = 2**16
NOT_ITSELF = -(2**40)  # An offset at which no row meets its own position.


def cell_count(points: int) -> int:
    """Return the number of cells, which balances finding a point's cells against searching them."""
    return ceil(points / max(LEAST_CELL, sqrt(points) / 2.5))


@dataclass(frozen=True)
class Graph:
    """Position p holds the point `ids[p]`, and `table[p]` its nearest known points."""

    ids: np.ndarray
    table: np.ndarray

    def score(self, points: Points, positions: np.ndarray, width: int) -> ScoredPairs:
        """Score exactly the first `width` entries of some rows."""
        entries = self.table[positions, :width]
        filled = entries != EMPTY
        i = np.repeat(self.ids[positions], np.count_nonzero(filled, axis=1))
        j = self.ids[entries[filled] & LOW]
        return ScoredPairs(i.astype(np.int64) << 32 | j, scores_of(points, i, j))


class Builder:
    """Keeps the quantised points with the workers, in the order of the latest graph."""

    def __init__(self, points: Points, encoder: ByteBound, ids: np.ndarray) -> None:
        """`ids` are the points in any order, which is that of `codes`."""
        self.executor, self.encoder, self.ids = points.executor, encoder, ids
        pieces = points.encode(encoder).codes(np.sort(ids))
        (self.codes,) = self.executor.persist([task(_join, pieces, ids)])

    def start(self, probes: int, width: int, degree: int, random: np.random.Generator) -> Graph:
        """Compare each point with the members of the `probes` cells that are nearest to it."""
        executor, count = self.executor, len(self.ids)
        centroids = self._centroids(random)
        leaves, probes = shared(in_leaves(centroids)), min(probes, len(centroids))
        cells = map_rows(executor, count, _nearest_cells, self.codes, leaves, len(centroids), probes)
        order = np.argsort(cells[:, 0], kind="stable")
        self.ids, cells = self.ids[order], cells[order]
        edges = np.searchsorted(cells[:, 0], np.arange(len(centroids) + 1))
        (self.codes,) = executor.persist([task(np.take, self.codes, order, 0)])
        held = self.codes, task(in_leaves, self.codes), shared(cells), edges
        return self._link(map_rows(executor, count, _search_cells, *held, width), degree)

    def refine(self, graph: Graph, expansions: int, width: int, degree: int) -> Graph:
        """Let each point meet the neighbours of so many of its nearest points."""
        asked = self.codes, shared(graph.table), expansions, width
        return self._link(map_rows(self.executor, len(self.ids), _explore, *asked), degree)

    def _link(self, lists: np.ndarray, degree: int) -> Graph:
        """Give each point the `degree` nearest of those that it lists and those that list it."""
        table = map_rows(self.executor, len(lists), _link, shared(lists), degree, most=len(lists))
        return Graph(self.ids, table)

    def _centroids(self, random: np.random.Generator) -> np.ndarray:
        """Run a few steps of Lloyd's algorithm on a sample, and return quantised centroids."""
        cells, count = cell_count(len(self.ids)), len(self.ids)
        chosen = random.choice(count, min(count, TRAINING_POINTS * cells), replace=False)
        (sample,) = self.executor.compute([task(np.take, self.codes, chosen, 0)])
        rows, centroids = self.encoder.unpack_rows(sample), sample[:cells]
        norms = np.linalg.norm(rows, axis=1)
        for _ in range(TRAINING_STEPS):
            asked = shared(sample), shared(in_leaves(centroids)), len(centroids), 1
            labels = map_rows(self.executor, len(sample), _nearest_cells, *asked)[:, 0]
            _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
            weights = (1 / sizes[labels]).astype(np.float32)
            average = csr_array((weights, (labels, np.arange(len(sample)))))
            means = average @ rows
            means *= ((average @ norms / (np.linalg.norm(means, axis=1) + 1e-30)) ** POWER)[:, None]
            centroids = self.encoder.pack_rows(means)
        return centroids


def map_rows(
    executor: Executor,
    count: int,
    function: Callable[..., np.ndarray],
    *arguments: Any,
    most: int = TASK_POINTS,
) -> np.ndarray:
    """Join the results of `function(rows, *arguments)` for slices that cover `count` rows."""
    parts = min(executor.slots * ceil(count / most / executor.slots), count)
    edges = pairwise(np.linspace(0, count, parts + 1).astype(int).tolist())
    tasks: list[Delayed] = [task(function, slice(*span), *arguments) for span in edges]
    if executor.workers > 1:  # Dask would keep all tasks on the worker that has the points.
        tasks = executor.spread(tasks)
    return np.concatenate(executor.compute(tasks))


def _join(pieces: list[Coded], ids: np.ndarray) -> np.ndarray:
    known, codes = map(np.concatenate, zip(*pieces, strict=True))
    if not np.array_equal(known, ids):
        codes = codes[np.searchsorted(known, ids)]
    return codes.view(np.float32)


def _empty(rows: slice, width: int) -> np.ndarray:
    return np.full((rows.stop - rows.start, width), EMPTY)


def _nearest_cells(
    rows: slice, codes: np.ndarray, centroids: np.ndarray, cells: int, probes: int
) -> np.ndarray:
    table = _empty(rows, probes)
    everyone = np.arange(len(table)), np.array([0, len(table)])
    all_centroids = read_only(centroids), read_only(np.array([0, cells]))
    search_cells(read_only(codes[rows]), *everyone, *all_centroids, NOT_ITSELF, table)
    return (table & LOW).astype(np.int32)


def _search_cells(
    rows: slice,
    codes: np.ndarray,
    leaves: np.ndarray,
    cells: np.ndarray,
    edges: np.ndarray,
    width: int,
) -> np.ndarray:
    table, members = _empty(rows, width), (read_only(leaves), read_only(edges))
    # A point's own cell comes first, because its best members keep most others out of the list.
    for visited in np.split(cells[rows].astype(np.int64), [1], axis=1):
        visits = np.sort((visited << 32 | np.arange(len(table))[:, None]).ravel())
        bounds = np.searchsorted(visits, np.arange(len(edges)) << 32)
        search_cells(read_only(codes[rows]), visits & LOW, bounds, *members, rows.start, table)
    return table


def _explore(
    rows: slice, codes: np.ndarray, graph: np.ndarray, expansions: int, width: int
) -> np.ndarray:
    table = _empty(rows, width)
    explore(read_only(codes), read_only(graph), rows.start, expansions, table)
    return table


def _link(rows: slice, lists: np.ndarray, degree: int) -> np.ndarray:
    table = _empty(rows, degree)
    table[:, : lists.shape[1]] = lists[rows]
    add_reverse(read_only(lists), rows.start, table)
    return table
