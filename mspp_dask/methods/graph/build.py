"""Builds the graph on the workers: first from k-means cells, then by searching the graph itself.

Points are sorted by their cell, so that neighbours lie close in memory, and tables refer to them by
their *position* in that order. Every worker holds all the quantised points. A task computes some
rows of a table from the whole of the last one, so no row depends on how the work is divided.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil, sqrt
from typing import Any

import numpy as np
from dask.delayed import Delayed
from scipy.sparse import csr_array

from mspp_dask.execution.executor import Executor
from mspp_dask.execution.tasks import shared, task
from mspp_dask.methods.graph.kernels import EMPTY, add_reverse, explore, search_cells
from mspp_dask.search.memory import PAIR_BYTES
from mspp_dask.search.method import Outlook
from mspp_dask.search.points import Coded, Points
from mspp_dask.search.problem import Problem
from mspp_dask.search.rerank import scores_of
from mspp_dask.search.scored_pairs import ScoredPairs
from mspp_dask.simd.arrays import in_leaves, read_only
from mspp_dask.simd.bytes import LEAST_COORDINATES
from mspp_dask.simd.quantised import RUN
from mspp_dask.simd.scalars import LOW
from mspp_dask.simd.vectors import LEAF
from mspp_dask.spaces.dense.pca_bound import ByteBound
from mspp_dask.spaces.dense.pilot import DensePilot
from mspp_dask.spaces.dense.projection import MULTIPLY
from mspp_dask.spaces.dense.space import DenseSpace

LEAST_CELL = 192  # Points in a cell, on average.
TRAINING_POINTS, TRAINING_STEPS = 32, 3  # K-means runs on so many points for each cell.
TRIAL_POINTS = 256  # So many points show how many cells each must search.
LEAST_PROBES, MOST_PROBES = 2, 48  # With one, no pass would lead from a cell to another.
TASK_POINTS = 2**16
NOT_ITSELF = -(2**40)  # An offset at which no row meets its own position.
# Nanoseconds to keep a list in order for each of its places, and to fetch a word from anywhere.
KEEP_ENTRY, FETCH_WORD = 300, 0.4


def byte_bound(problem: Problem, outlook: Outlook) -> ByteBound | None:
    """Return the encoder for a graph, if one can be built: of dense rows, with all pairs wanted."""
    space, pair_set, accumulator = outlook.part.space, problem.pair_set, problem.accumulator
    if not accumulator.per_point or accumulator.known_radius < np.inf:
        return None
    if pair_set.split or pair_set.restrictions or type(space) is not DenseSpace or space.absolute:
        return None
    if space.attributes < LEAST_COORDINATES or not isinstance(problem.pilot, DensePilot):
        return None
    encoder = ByteBound(problem.pilot.centring, depth=space.attributes)
    # Points are encoded again unless the encoder is the very same object.
    return outlook.encoder if isinstance(outlook.encoder, ByteBound) else encoder


def pair_cost(encoder: ByteBound) -> float:
    """Return the nanoseconds that it takes to compare a point with one member of a leaf."""
    return MULTIPLY * (encoder.words + 6 * ceil(encoder.depth / RUN))


def cell_count(points: int) -> int:
    """Return the number of cells, which balances finding a point's cells against searching them."""
    return ceil(points / max(LEAST_CELL, sqrt(points) / 2.5))


@dataclass(frozen=True)
class Effort:
    """How much work each point gets in the next pass."""

    neighbors: int
    target: float  # The mean recall that is aimed at.
    scored: int  # The entries that are scored. Rounding may have put a true neighbour further back.
    probes: int  # The cells that it searches.
    expansions: int  # The near points whose neighbours it meets.

    @classmethod
    def first(cls, problem: Problem, target: float) -> "Effort":
        """The `probes` are a guess, until `Builder.start` has tried the data."""
        pilot, neighbors = problem.pilot, problem.accumulator.capacity or 0
        # Neighbours that are hardly nearer than other points lie in many cells.
        contrast = min(pilot.neighbourhood / pilot.distribution.quantile(0.5), 1)
        probes = int(np.clip(3 * contrast**4 / (1 - target), LEAST_PROBES, MOST_PROBES))
        return cls(neighbors, target, neighbors + 2 + neighbors // 10, 0, 0).probing(probes)

    def probing(self, probes: int) -> "Effort":
        """Data whose neighbours lie in many cells needs longer passes too."""
        return replace(self, probes=probes, expansions=6 + probes // 2)

    def raised(self) -> "Effort":
        scored = min(self.scored + 2 + self.scored // 3, self._most_scored)
        return replace(self, expansions=3 * self.expansions // 2, scored=scored)

    @property
    def width(self) -> int:
        """The entries that a point's own search keeps."""
        return max(self.scored + 2, 16)

    @property
    def degree(self) -> int:
        """The entries of a row of the graph, which also has the points that list this one."""
        return self.width + 20

    @property
    def _most_scored(self) -> int:
        return 2 * self.neighbors + 16

    def cell_cost(self, points: int, encoder: ByteBound) -> float:
        cells = cell_count(points)
        pairs = 1.6 * cells + self.probes * (1.3 * points / cells + LEAF)
        return pairs * pair_cost(encoder) + KEEP_ENTRY * (self.width + self.probes)

    def pass_cost(self, encoder: ByteBound) -> float:
        met = 0.6 * self.expansions * self.degree
        return met * (10 + FETCH_WORD * encoder.words) + KEEP_ENTRY * self.width / 2

    def point_bytes(self, encoder: ByteBound) -> int:
        """Return the most memory that a worker needs for each point, in this pass or a later."""
        return 3 * 4 * encoder.words + 3 * 8 * replace(self, scored=self._most_scored).degree


@dataclass(frozen=True)
class Graph:
    """Position p holds the point `ids[p]`, and `table[p]` its nearest known points."""

    ids: np.ndarray
    table: np.ndarray

    def score(self, points: Points, positions: np.ndarray | slice, width: int) -> ScoredPairs:
        """Score exactly the first `width` entries of some rows."""
        entries = self.table[positions, :width]
        filled = entries != EMPTY
        i = np.repeat(self.ids[positions], np.count_nonzero(filled, axis=1))
        j = self.ids[entries[filled] & LOW]
        return ScoredPairs(i.astype(np.int64) << 32 | j, scores_of(points, i, j))

    def deliver(self, problem: Problem, width: int) -> None:
        """Give the accumulator the first `width` entries of every row."""
        step = max(1, problem.executor.memory // (4 * PAIR_BYTES * width))
        with problem.executor.stage("rerank"):
            for start in range(0, len(self.ids), step):
                rows = slice(start, start + step)
                problem.accumulator.merge(self.score(problem.points, rows, width))


class Builder:
    """Keeps the quantised points with the workers, in the order of the latest graph."""

    def __init__(self, points: Points, encoder: ByteBound, ids: np.ndarray) -> None:
        self.executor, self.encoder, self.ids = points.executor, encoder, ids
        pieces = points.encode(encoder).codes(np.sort(ids))
        (self.codes,) = self.executor.persist([task(_join, pieces, ids)])
        points.release()

    def start(self, effort: Effort, seed: list[int]) -> tuple[Graph, Effort]:
        """Compare each point with the members of its nearest cells, as many as the data needs."""
        executor, count, random = self.executor, len(self.ids), np.random.default_rng(seed)
        centroids = self._centroids(random)
        effort = effort.probing(self._probes(centroids, effort, random))
        cells = map_rows(executor, count, _nearest_cells, self.codes, centroids, effort.probes)
        order = np.argsort(cells[:, 0], kind="stable")
        self.ids, cells = self.ids[order], cells[order]
        edges = np.searchsorted(cells[:, 0], np.arange(len(centroids) + 1))
        (self.codes,) = executor.persist([task(np.take, self.codes, order, 0)])
        asked = self.codes, task(in_leaves, self.codes), shared(cells), edges, effort.width
        return self._link(map_rows(executor, count, _search_cells, *asked), effort.degree), effort

    def refine(self, graph: Graph, effort: Effort) -> Graph:
        """Let each point meet the neighbours of its nearest points."""
        asked = self.codes, shared(graph.table), effort.expansions, effort.width
        return self._link(map_rows(self.executor, len(self.ids), _explore, *asked), effort.degree)

    def _link(self, lists: np.ndarray, degree: int) -> Graph:
        """Give each point the `degree` nearest of those that it lists and those that list it."""
        table = map_rows(self.executor, len(lists), _link, shared(lists), degree, most=len(lists))
        return Graph(self.ids, table)

    def _take(self, positions: np.ndarray) -> np.ndarray:
        return self.executor.compute([task(np.take, self.codes, positions, 0)])[0]

    def _centroids(self, random: np.random.Generator) -> np.ndarray:
        """Run a few steps of Lloyd's algorithm on a sample, and return quantised centroids."""
        cells, count = cell_count(len(self.ids)), len(self.ids)
        sample = self._take(random.choice(count, min(count, TRAINING_POINTS * cells), False))
        rows, centroids = self.encoder.unpack_rows(sample), sample[:cells]
        norms = np.linalg.norm(rows, axis=1)
        for _ in range(TRAINING_STEPS):
            asked = shared(sample), centroids, 1
            labels = map_rows(self.executor, len(sample), _nearest_cells, *asked)[:, 0]
            _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
            weights = (1 / sizes[labels]).astype(np.float32)
            average = csr_array((weights, (labels, np.arange(len(sample)))))
            means = average @ rows
            # The mean of scattered points is near the origin, where it would draw in all others.
            means *= (average @ norms / (np.linalg.norm(means, axis=1) + 1e-15))[:, None]
            centroids = self.encoder.pack_rows(means)
        return centroids

    def _probes(self, centroids: np.ndarray, effort: Effort, random: np.random.Generator) -> int:
        """Return how many cells hold enough neighbours of a few points, for one pass to finish."""
        trial, size = self._take(random.integers(len(self.ids), size=TRIAL_POINTS)), effort.width
        lists = map_rows(self.executor, len(self.ids), _search_all, self.codes, trial, size)
        nearest = np.sort(np.hstack(list(lists)), axis=1)[:, 1 : max(effort.neighbors, 5) + 1]
        others = self._take(np.where(nearest == EMPTY, 0, nearest & LOW).ravel())
        most = min(MOST_PROBES, len(centroids))
        homes = _nearest_cells(slice(0, len(others)), others, centroids, 1)
        ranked = _nearest_cells(slice(0, len(trial)), trial, centroids, most)
        found = (ranked[:, None] == homes.reshape(len(trial), -1, 1)).mean(axis=(0, 1)).cumsum()
        # A pass about squares the share that is missed, and the check needs a margin.
        enough = int(np.searchsorted(found, 1 - sqrt(0.6 * (1 - effort.target)))) + 1
        return min(max(enough, LEAST_PROBES), most)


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


def _nearest(codes: np.ndarray, others: np.ndarray, width: int) -> np.ndarray:
    """Return the table of the nearest `others` of each point, by comparing them all."""
    table = _empty(slice(0, len(codes)), width)
    visitors = np.arange(len(codes)), np.array([0, len(codes)])
    members = read_only(in_leaves(others)), read_only(np.array([0, len(others)]))
    search_cells(read_only(codes), *visitors, *members, NOT_ITSELF, table)
    return table


def _nearest_cells(rows: slice, codes: np.ndarray, centroids: np.ndarray, most: int) -> np.ndarray:
    return (_nearest(codes[rows], centroids, most) & LOW).astype(np.int32)


def _search_all(rows: slice, codes: np.ndarray, queries: np.ndarray, width: int) -> np.ndarray:
    table = _nearest(queries, codes[rows], width)
    return np.where(table == EMPTY, EMPTY, table + rows.start)[None]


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
