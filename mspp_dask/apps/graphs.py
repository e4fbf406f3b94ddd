"""Connected components and a greedy independent set of the threshold graph.

Neither lists all the edges inside a dense cluster.
"""

from collections.abc import Callable, Iterable, Iterator
from math import ceil, sqrt

import numpy as np

from mspp_dask.apps.base import Call
from mspp_dask.apps.graph_kernels import independent_set
from mspp_dask.apps.points import Edges, draw, pairs_of, search_among
from mspp_dask.apps.result import Outcome
from mspp_dask.execution.tasks import task
from mspp_dask.search.points import Points
from mspp_dask.search.rerank import rerank
from mspp_dask.spaces.base import RowView, Space

PairFilter = Callable[[np.ndarray, np.ndarray], np.ndarray]  # Which pairs (i, j) count as edges.

FEW_EDGES, EDGES_PER_POINT = 2**18, 16  # Listing this many costs no more than a search does.
SAMPLED_EDGES = 30  # What a sample holds if there are just that many.


class ThresholdGraph:
    """The graph that links the points within the threshold, if the pair passes `accept`.

    Its methods work among ascending `rows`, or between them and `others`.
    """

    def __init__(
        self, call: Call, points: Points, report: Outcome, accept: PairFilter | None = None
    ) -> None:
        self.call, self.points, self.report, self.accept = call, points, report, accept
        self.random = np.random.default_rng(points.settings.seed)

    def edges(self, rows: np.ndarray, others: np.ndarray | None = None) -> Iterator[Edges]:
        """Search for the edges, and yield them in batches, in any order."""
        search = search_among(self.call, self.points, rows, others)
        for pairs in search.batches(ordered=False):
            i, j = rows[pairs.i], (rows if others is None else others)[pairs.j]
            chosen = slice(None) if self.accept is None else self.accept(i, j)
            yield i[chosen], j[chosen], pairs.score[chosen]
        self.report.absorb(search.report)

    def crowding(self, rows: np.ndarray, others: np.ndarray | None = None) -> float:
        """Estimate the number of edges, as a multiple of the number that is worth listing."""
        points, sides = self.points, [rows] if others is None else [rows, others]
        most = FEW_EDGES + EDGES_PER_POINT * sum(map(len, sides))
        if len(rows) * len(sides[-1]) <= most:
            return 0.0
        if points.restrictions:
            return self._restricted_edges(tuple(sides), most) / most
        share = sqrt(SAMPLED_EDGES / most)
        drawn = [draw(self.random, side, ceil(share * len(side))) for side in sides]
        with points.executor.stage("sample"):
            views = list(map(points.view, drawn))
            counting = task(_count_close, points.space, points.settings.threshold, views)
            (found,) = points.executor.compute([counting])
        return found * len(rows) / len(drawn[0]) * len(sides[-1]) / len(drawn[-1]) / most

    def _restricted_edges(self, sides: tuple[np.ndarray, ...], most: int) -> float:
        """Estimate the edges from a sample of the pairs that count, which may be unlike others."""
        pair_set, space = pairs_of(self.points), self.points.space
        if len(sides) > 1:  # They may overlap, and a join's sides may not.
            sides = sides[0], np.setdiff1d(sides[1], sides[0], assume_unique=True)
        if (pairs := pair_set.count_in([sides])) <= most:
            return 0.0
        keys = pair_set.draw([sides], ceil(SAMPLED_EDGES * pairs / most), self.random)
        close = space.loss(rerank(self.points, keys).scores) <= space.loss(
            self.points.settings.threshold or 0
        )
        return pairs * np.count_nonzero(close) / max(len(keys), 1)


def _count_close(space: Space, threshold: float, sides: list[RowView]) -> int:
    """Count the pairs within the threshold among a few points, or between two sets of them."""
    left, right = sides[0], sides[-1]
    score, bound = space.scorer(left, right), space.loss(np.full(1, threshold))
    count = 0
    for a in range(len(left.rows)):
        others = np.arange(len(right.rows) if len(sides) > 1 else a)
        count += int(np.sum(space.loss(score(np.full_like(others, a), others, bound)) <= bound))
    return count


def choose_leaders(
    graph: ThresholdGraph, ranked: np.ndarray, settled: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Go through `ranked`, and keep each row that is not close to one already kept or `settled`.

    Returns, for every row, the first kept row that is close to it, or else itself;
    and the score of the two.
    """
    points = graph.points
    leaders, scores = np.arange(points.count), np.full(points.count, points.space.perfect)
    ranks = np.zeros(points.count, np.int64)
    settled = ranked[:0] if settled is None else settled
    by_rank = np.concatenate([settled, ranked])
    ranks[by_rank] = np.arange(len(by_rank))

    def follow(earlier: np.ndarray, later: np.ndarray, score: np.ndarray) -> None:
        offered, first = ranks[earlier], ranks[leaders]
        np.minimum.at(first, later, offered)
        best = np.flatnonzero(offered == first[later])
        leaders[later[best]], scores[later[best]] = earlier[best], score[best]

    if len(settled) and len(ranked):
        for edges in graph.edges(np.sort(settled), np.sort(ranked)):
            follow(*edges)
        ranked = ranked[leaders[ranked] == ranked]

    # If there are too many edges to list, decide a batch of the first rows. Those that are kept
    # then remove most of the remaining rows.
    while len(ranked):
        size = len(ranked)
        while (crowding := graph.crowding(np.sort(ranked[:size]))) > 1:
            size = ceil(size / (2 * sqrt(crowding)))
        batch, rest = np.sort(ranked[:size]), ranked[size:]
        i, j, score = map(np.concatenate, zip(*graph.edges(batch), strict=True))
        ends = ranks[i], ranks[j]
        earlier, later = np.minimum(*ends), np.maximum(*ends)
        kept = independent_set(np.sort(earlier << 32 | later), points.count)
        stands = np.flatnonzero(kept[earlier])
        follow(by_rank[earlier[stands]], by_rank[later[stands]], score[stands])
        if len(rest):
            for edges in graph.edges(batch[kept[ranks[batch]]], np.sort(rest)):
                follow(*edges)
        ranked = rest[leaders[rest] == rest]
    return leaders, scores


class Components:
    """The connected components found so far. Rows of one component have the same label."""

    def __init__(self, graph: ThresholdGraph) -> None:
        self.graph, self.labels = graph, np.arange(graph.points.count)

    def join(self, i: np.ndarray, j: np.ndarray) -> None:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        labels = self.labels
        if len(i):
            graph = coo_array((np.ones(len(i), bool), (labels[i], labels[j])), (len(labels),) * 2)
            self.labels = connected_components(graph, directed=False)[1][labels]

    def link(self, rows: np.ndarray, others: np.ndarray | None = None) -> None:
        """Join the close pairs among `rows`, or between them and `others`.

        In a dense cluster, the edges of a few rows connect most of it. The rows are then split
        along component boundaries, until each part has few edges or is one component.
        """
        graph = self.graph
        if self._connected(rows, others):
            return
        if (crowding := graph.crowding(rows, others)) <= 1:
            self._join_all(graph.edges(rows, others))
            return
        few = draw(graph.random, rows, ceil(len(rows) / (4 * crowding)))
        self._join_all(graph.edges(few, rows if others is None else others))
        if self._connected(rows, others):
            return
        if others is None:
            first, second = self._halves(rows)
            parts = [(first, None), (second, None), (first, second)]
        else:
            whole, cut = sorted([rows, others], key=lambda side: (self._mixed(side), len(side)))
            parts = [(half, whole) for half in self._halves(cut)]
        for part in parts:
            self.link(*part)

    def _join_all(self, batches: Iterable[Edges]) -> None:
        for i, j, _ in batches:
            self.join(i, j)

    def _mixed(self, rows: np.ndarray) -> bool:
        return bool(np.any(self.labels[rows] != self.labels[rows[:1]]))

    def _connected(self, rows: np.ndarray, others: np.ndarray | None) -> bool:
        return not self._mixed(rows if others is None else np.concatenate([rows, others]))

    def _halves(self, rows: np.ndarray) -> list[np.ndarray]:
        """Two parts of about one size, of whole components if there are several."""
        rows, middle = rows[np.argsort(self.labels[rows])], len(rows) // 2
        if len(cuts := np.flatnonzero(np.diff(self.labels[rows])) + 1):
            middle = cuts[np.argmin(np.abs(cuts - middle))]
        return [np.sort(half) for half in np.split(rows, [middle])]
