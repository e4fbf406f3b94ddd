"""Keep the best pairs, or the nearest of each point. Order of arrival never matters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mspp_dask.kernels.answers import insert_nearest
from mspp_dask.kernels.layout import LOW
from mspp_dask.stages.measure import Measure

NOBODY = 2**31 - 1


class Found(NamedTuple):
    """Scored pairs. A key is `i << 32 | j`."""

    keys: np.ndarray = np.empty(0, np.int64)
    scores: np.ndarray = np.empty(0)

    @classmethod
    def join(cls, parts: Sequence["Found"]) -> "Found":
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

    def take(self, which: np.ndarray | slice) -> "Found":
        if isinstance(which, np.ndarray) and which.dtype == bool:
            which = np.flatnonzero(which)  # Several times faster than a mask.
        return Found(self.keys[which], self.scores[which])

    def turned(self) -> "Found":
        return Found(self.j << 32 | self.i, self.scores)

    def ranked(self, measure: Measure) -> "Found":
        """Best first, then by key, and each pair once."""
        costs = measure.cost(self.scores)
        order = np.argsort(costs)
        costs, keys = costs[order], self.keys[order]
        same = costs[1:] == costs[:-1]
        if not same.any():
            return Found(keys, self.scores[order])
        # Only runs of ties need their keys sorted: by key, then by run and the place that gave.
        tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
        by_key = np.argsort(keys[tied])
        runs = np.cumsum(np.r_[0, ~same])[tied]
        order[tied] = order[tied][by_key[np.sort(runs[by_key] << 32 | np.arange(len(tied))) & LOW]]
        keys = self.keys[order]
        return self.take(order[np.r_[True, keys[1:] != keys[:-1]]])


class Best:
    """The `size` best pairs that cost at most `worst`; all of them if `size` is None.

    One more is kept if it ties with the last, to tell that the answer ends inside a run of ties.
    """

    def __init__(self, measure: Measure, size: int | None, worst: float = np.inf) -> None:
        self.measure, self.size, self.worst = measure, size, float(worst)
        self.parts: list[Found] = []
        self.count = self.settled = 0
        self.last = np.inf, 2**63 - 1  # The cost and key of that one more.

    def add(self, found: Found) -> None:
        found = found.take(self.wants(found))
        self.parts.append(found)
        self.count += found.size
        if self.size is not None and self.count >= max(self.size, 1.5 * self.settled):
            self.found()

    def wants(self, found: Found) -> np.ndarray:
        """Whether each pair may be kept. If one is not, neither is any that ranks after it."""
        costs, (cost, key) = self.measure.cost(found.scores), self.last
        return (costs <= self.worst) & ((costs < cost) | (found.keys <= key))

    def found(self) -> Found:
        found = Found.join(self.parts)
        if self.size is not None and self.count > self.settled:
            found = found.ranked(self.measure).take(slice(self.size + 1))
            if found.size >= self.size:
                self.worst = float(self.measure.cost(found.scores[self.size - 1]))
                found = found.take(self.measure.cost(found.scores) <= self.worst)
            if found.size > self.size:
                self.last = self.worst, int(found.keys[-1])
            self.count = self.settled = found.size
        self.parts = [found]
        return found


class Pool(Best):
    """The same for pairs that come once each. It sorts only to cut a long run of ties."""

    def found(self) -> Found:
        found = Found.join(self.parts)
        if self.size is not None and self.count >= max(self.size, self.settled + 1):
            costs = self.measure.cost(found.scores)
            self.worst = float(np.partition(costs, self.size - 1)[self.size - 1])
            found = found.take(costs <= self.worst)
            if found.size > 1.25 * self.size + 1:
                found = found.ranked(self.measure).take(slice(self.size + 1))
            self.count = self.settled = found.size
        self.parts = [found]
        return found


def merge_best(parts: list[Found], measure: Measure, size: int) -> Found:
    best = Pool(measure, size)
    best.add(Found.join(parts))
    return best.found()


class Nearest:
    """For each slot, the `size` best partners that cost at most its `worst`."""

    def __init__(self, measure: Measure, size: int, worst: np.ndarray) -> None:
        self.measure, self.worst = measure, worst.astype(np.float64)
        self.costs = np.full((len(worst), size), np.inf)
        self.partners = np.full((len(worst), size), NOBODY, np.int32)
        self.scores = np.empty((len(worst), size))

    def add(self, slots: np.ndarray, partners: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Returns the slots whose `worst` fell."""
        scores = np.require(scores, requirements=["C", "W"])
        new = slots.astype(np.int64), partners.astype(np.int64), self.measure.cost(scores), scores
        return insert_nearest(self.costs, self.partners, self.scores, self.worst, *new)

    def found(self, ids: np.ndarray) -> Found:
        """Slot by slot, best first. `ids` name the slots."""
        filled = self.partners != NOBODY
        owners = np.repeat(ids.astype(np.int64), np.count_nonzero(filled, axis=1))
        return Found(owners << 32 | self.partners[filled], self.scores[filled])
