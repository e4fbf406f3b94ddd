"""Scored pairs, and the two containers that keep the best of them.

Workers and the client use the same containers. What they keep never depends on the order in which
pairs arrive, because ties go to the lowest key.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mspp_dask.search.kernels import insert_nearest
from mspp_dask.simd.scalars import LOW
from mspp_dask.spaces.base import Space

NOBODY = 2**31 - 1  # The partner in an empty place of a table of neighbours.


class ScoredPairs(NamedTuple):
    """Pairs of ids and their exact scores. The *key* of a pair is `i << 32 | j`."""

    keys: np.ndarray = np.empty(0, np.int64)
    scores: np.ndarray = np.empty(0)

    @classmethod
    def join(cls, parts: Sequence["ScoredPairs"]) -> "ScoredPairs":
        return cls(*map(np.concatenate, zip(cls(), *parts, strict=True)))

    @property
    def i(self) -> np.ndarray:
        return self.keys >> 32

    @property
    def j(self) -> np.ndarray:
        return self.keys & LOW

    @property
    def size(self) -> int:
        return len(self.keys)

    def take(self, which: np.ndarray | slice) -> "ScoredPairs":
        if isinstance(which, np.ndarray) and which.dtype == bool:
            which = np.flatnonzero(which)  # Several times faster than a mask.
        return ScoredPairs(self.keys[which], self.scores[which])

    def swapped(self) -> "ScoredPairs":
        return ScoredPairs(self.j << 32 | self.i, self.scores)

    def ranked(self, space: Space) -> "ScoredPairs":
        """Sort by loss and then by key, and drop repeated pairs."""
        losses = space.loss(self.scores)
        order = np.argsort(losses)
        losses, keys = losses[order], self.keys[order]
        same = losses[1:] == losses[:-1]
        if not same.any():
            return ScoredPairs(keys, self.scores[order])
        # Only runs of ties need their keys sorted: by key, then by run and the place that gave.
        tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
        by_key = np.argsort(keys[tied])
        runs = np.cumsum(np.r_[0, ~same])[tied]
        order[tied] = order[tied][by_key[np.sort(runs[by_key] << 32 | np.arange(len(tied))) & LOW]]
        keys = self.keys[order]
        return self.take(order[np.r_[True, keys[1:] != keys[:-1]]])


class BestPairs:
    """Keeps the `size` best pairs whose loss is at most `bound`, or all of them if `size` is None.

    `bound` falls as better pairs arrive. At least one more pair is kept if it ties with the last,
    which tells that the answer ends inside a run of ties. Unless `ordered` is set, pairs must come
    once each and are returned in any order, which saves most of the sorting.
    """

    def __init__(
        self, space: Space, size: int | None, bound: float = np.inf, ordered: bool = False
    ) -> None:
        self.space, self.size, self.bound, self.ordered = space, size, float(bound), ordered
        self.parts: list[ScoredPairs] = []
        self.count = self._trimmed = 0
        self._last = np.inf, 2**63 - 1  # The loss and key of that one more pair.

    def add(self, pairs: ScoredPairs) -> None:
        pairs = pairs.take(self.wants(pairs))
        self.parts.append(pairs)
        self.count += pairs.size
        if self.size is not None and self.count >= max(self.size, 1.5 * self._trimmed):
            self.pairs()

    def wants(self, pairs: ScoredPairs) -> np.ndarray:
        """Tell which pairs may be kept. If one may not, neither may any that ranks after it."""
        losses, (loss, key) = self.space.loss(pairs.scores), self._last
        return (losses <= self.bound) & ((losses < loss) | (pairs.keys <= key))

    def pairs(self) -> ScoredPairs:
        pairs = ScoredPairs.join(self.parts)
        if self.size is not None and self.count > self._trimmed:
            pairs = self._trim(pairs, self.size)
            self.count = self._trimmed = pairs.size
        self.parts = [pairs]
        return pairs

    def _trim(self, pairs: ScoredPairs, size: int) -> ScoredPairs:
        if self.ordered:
            pairs = pairs.ranked(self.space).take(slice(size + 1))
        if pairs.size >= size:
            losses = self.space.loss(pairs.scores)
            self.bound = float(
                (losses if self.ordered else np.partition(losses, size - 1))[size - 1]
            )
            pairs = pairs.take(losses <= self.bound)
        if self.ordered and pairs.size > size:
            self._last = self.bound, int(pairs.keys[-1])
        if pairs.size > 1.25 * size + 1:  # A long run of ties.
            pairs = pairs.ranked(self.space).take(slice(size + 1))
        return pairs


def merge_best(parts: list[ScoredPairs], space: Space, size: int) -> ScoredPairs:
    """Return the `size` best of some disjoint lists of pairs."""
    best = BestPairs(space, size)
    best.add(ScoredPairs.join(parts))
    return best.pairs()


class NeighborTable:
    """Keeps, in each of its rows, the `size` best partners whose loss is within the row's bound."""

    def __init__(self, space: Space, size: int, bound: np.ndarray) -> None:
        self.space, self.bound = space, bound.astype(np.float64)
        self.losses = np.full((len(bound), size), np.inf)
        self.partners = np.full((len(bound), size), NOBODY, np.int32)
        self.scores = np.empty((len(bound), size))

    def add(self, rows: np.ndarray, partners: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Offer a partner to each of `rows`, and return those rows whose bound fell."""
        scores = np.require(scores, requirements=["C", "W"])
        new = (
            *(np.require(x, np.int64, ["C", "W"]) for x in (rows, partners)),
            self.space.loss(scores),
            scores,
        )
        return insert_nearest(self.losses, self.partners, self.scores, self.bound, *new)

    def pairs(self, ids: np.ndarray) -> ScoredPairs:
        """Return the pairs row by row, best first. `ids` are the points that the rows belong to."""
        keys = ids.astype(np.int64)[:, None] << 32 | self.partners
        if (filled := self.partners != NOBODY).all():
            return ScoredPairs(keys.ravel(), self.scores.flatten())
        return ScoredPairs(keys[filled], self.scores[filled])
