"""Connected components and a greedy independent set of the threshold graph.

Neither lists all the edges inside a dense cluster.
"""

from collections.abc import Callable, Iterable, Iterator
from math import ceil, sqrt

import numpy as np

from mspp_dask.apps.pool import Edges, Pool

PairFilter = Callable[[np.ndarray, np.ndarray], np.ndarray]  # Which pairs (i, j) count as edges.


def _edges(
    pool: Pool, accept: PairFilter | None, rows: np.ndarray, others: np.ndarray | None = None
) -> Iterator[Edges]:
    for i, j, score in pool.edges(rows, others):
        chosen = slice(None) if accept is None else accept(i, j)
        yield i[chosen], j[chosen], score[chosen]


def choose_leaders(
    pool: Pool, ranked: np.ndarray, accept: PairFilter | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Go through `ranked`, and keep each row that is not close to one already kept.

    Returns, for every row of the pool, the first kept row that is close to it, or else itself;
    and the score of the two.
    """
    leaders, scores = np.arange(pool.count), np.full(pool.count, pool.measure.perfect)
    ranks = np.zeros(pool.count, np.int64)
    ranks[ranked] = np.arange(len(ranked))

    def follow(earlier: np.ndarray, later: np.ndarray, score: np.ndarray) -> None:
        order = np.argsort(ranks[earlier], kind="stable")
        best = order[np.unique(later[order], return_index=True)[1]]
        best = best[ranks[earlier[best]] < ranks[leaders[later[best]]]]
        leaders[later[best]], scores[later[best]] = earlier[best], score[best]

    # If there are too many edges to list, decide a batch of the first rows. Those that are kept
    # then remove most of the remaining rows.
    while len(ranked):
        size = len(ranked)
        while (crowding := pool.crowding(np.sort(ranked[:size]))) > 1:
            size = ceil(size / (2 * sqrt(crowding)))
        batch, rest = np.sort(ranked[:size]), ranked[size:]
        i, j, score = map(np.concatenate, zip(*_edges(pool, accept, batch), strict=True))
        earlier, later = np.where(ranks[i] < ranks[j], [i, j], [j, i])
        kept = _independent_set(ranks[earlier], ranks[later], pool.count)
        stands = kept[ranks[earlier]]
        follow(earlier[stands], later[stands], score[stands])
        if len(rest):
            for edges in _edges(pool, accept, batch[kept[ranks[batch]]], np.sort(rest)):
                follow(*edges)
        ranked = rest[leaders[rest] == rest]
    return leaders, scores


def _independent_set(earlier: np.ndarray, later: np.ndarray, count: int) -> np.ndarray:
    """Return the greedy independent set: in order, each kept rank removes its later neighbours."""
    order, kept = np.argsort(earlier), np.ones(count, bool)
    ranks, starts = np.unique(earlier[order], return_index=True)
    bounds, later = [*starts.tolist(), len(order)], later[order]
    for k, rank in enumerate(ranks.tolist()):
        if kept[rank]:
            kept[later[bounds[k] : bounds[k + 1]]] = False
    return kept


class Components:
    """The connected components found so far. Rows of one component have the same label."""

    def __init__(self, pool: Pool, accept: PairFilter | None = None) -> None:
        self.pool, self.accept, self.labels = pool, accept, np.arange(pool.count)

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
        pool = self.pool
        if self._connected(rows, others):
            return
        if (crowding := pool.crowding(rows, others)) <= 1:
            self._join_all(_edges(pool, self.accept, rows, others))
            return
        few = pool.draw(rows, ceil(len(rows) / (4 * crowding)))
        self._join_all(_edges(pool, self.accept, few, rows if others is None else others))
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
