"""The answer so far to each of the three questions.

A search feeds it pairs of first members of classes of equal points, and reads back the most that a
pair may still cost. The pairs that those stand for are worked out here.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mspp_dask.engine.memory import PAIR_BYTES
from mspp_dask.engine.spool import Spool
from mspp_dask.engine.survey import Survey
from mspp_dask.errors import InputError
from mspp_dask.kernels.scope import Scope
from mspp_dask.stages.keepers import LOW, Best, Found, Nearest
from mspp_dask.stages.measure import Measure

ALL = 2**62


def too_large(pairs: float, memory: int, cure: str) -> InputError:
    return InputError(
        f"The answer would have about {pairs:,.0f} pairs and need {pairs * PAIR_BYTES / 1e9:,.2f} "
        f"GB, but the memory budget is {memory / 1e9:,.2f} GB. {cure}, or raise memory."
    )


def too_many_within(pairs: float, memory: int) -> InputError:
    cure = "Stream it (`mspp pairs -o FILE`, or `stream_pairs`), tighten the threshold"
    return too_large(pairs, memory, cure)


@dataclass(frozen=True)
class Setting:
    """What every kind of answer needs to know."""

    measure: Measure
    scope: Scope
    survey: Survey
    known: Found  # The answer for the points before `scope.right_start`, if it is to be merged.
    memory: int


class Answer(ABC):
    top: int | None = None
    neighbors: int | None = None

    def __init__(self, setting: Setting) -> None:
        self.setting, self.measure, self.scope = setting, setting.measure, setting.scope
        self.twins = setting.survey.twins
        self.apart = self.scope.offset + self.scope.gap if self.scope.gap else 1
        self.ends_in_ties = False
        # A class's own pairs, as the pair of its first member with itself.
        firsts = self.twins.firsts
        firsts = firsts[(firsts >= self.scope.right_start) & (firsts < self.scope.left_stop)]
        self.inner = Found(firsts << 32 | firsts, np.full(len(firsts), self.measure.perfect))

    @abstractmethod
    def worst(self, ids: np.ndarray) -> np.ndarray:
        """The most that a pair may cost: one value, or one for each of `ids`."""

    @abstractmethod
    def add(self, found: Found) -> None: ...

    @abstractmethod
    def so_far(self) -> Found | None:
        """What `restore` needs to come back to this state; None if that is too much to save."""

    @abstractmethod
    def batches(self) -> Iterator[Found]:
        """The final pairs, in order."""

    def restore(self, found: Found) -> None:
        self.add(found)

    def add_scored(self, found: Found) -> None:
        """Add pairs that are each given once, with `i < j`."""
        self.add(found)

    def radius(self, quantile: float = 0.5) -> float:
        """The radius still to be searched; where each point has its own, that `quantile`."""
        return float(self.measure.radius(self.worst(self.setting.survey.complete)[0]))


class Top(Answer):
    def __init__(self, setting: Setting, size: int) -> None:
        super().__init__(setting)
        self.top = self.size = size
        self.final = Best(self.measure, size)
        self.final.add(setting.known)
        self._expand(self.inner)
        self.best = Best(self.measure, size, self.final.worst)
        self.hope = np.inf  # No dearer pair is sought, in the hope that enough are cheaper.

    def _expand(self, ranked: Found) -> None:
        for piece, done in self.twins.expand(ranked, self.apart, self.size + 1):
            self.final.add(piece)
            if done < ranked.size and not self.final.wants(ranked.take(slice(done, done + 1)))[0]:
                break
        self.final.found()

    def worst(self, ids: np.ndarray) -> np.ndarray:
        found, sure = self.best.found(), self.final.found()
        if len(self.twins.members) or sure.size:
            costs = self.measure.cost(np.r_[sure.scores, found.scores])
            order = np.argsort(costs, kind="stable")
            totals = np.cumsum(np.r_[np.ones(sure.size), self._weights(found.keys)][order])
            filled = order[np.searchsorted(totals, self.size) :][:1]
            self.best.worst = float(costs[filled].min(initial=self.best.worst))
        return np.array([min(self.best.worst, self.hope)])

    def _weights(self, keys: np.ndarray) -> np.ndarray:
        """How many pairs each stands for, at least."""
        if self.scope.gap:
            return np.ones(len(keys))
        return self.twins.class_sizes(keys >> 32) * self.twins.class_sizes(keys & LOW).astype(float)

    def filling(self, keys: np.ndarray) -> int:
        """How many of `keys`, in order, would fill the answer. More than all, if they would not."""
        found = self.final.found()
        perfect = np.count_nonzero(
            self.measure.cost(found.scores) <= self.measure.cost(self.measure.perfect)
        )
        return int(np.searchsorted(np.cumsum(self._weights(keys)), self.size - perfect)) + 1

    def add(self, found: Found) -> None:
        self.best.add(found)

    def so_far(self) -> Found:
        return self.best.found()

    def batches(self) -> Iterator[Found]:
        self._expand(self.best.found())
        self.ends_in_ties = self.final.found().size > self.size
        yield self.final.found().take(slice(self.size))


class Within(Answer):
    def __init__(self, setting: Setting, threshold: float, streams: bool) -> None:
        super().__init__(setting)
        self.cost, self.streams = self.measure.cost(threshold), streams
        self.spool = Spool(self.measure, setting.memory // PAIR_BYTES // (2 if streams else 1))
        sizes = self.twins.sizes[np.isin(self.twins.firsts, self.inner.i)].astype(float)
        if not self.scope.gap:
            self._check(sizes @ (sizes - 1) / 2)

    def _check(self, pairs: float) -> None:
        if not self.streams and pairs > self.spool.room:
            raise too_many_within(pairs, self.setting.memory)

    def worst(self, ids: np.ndarray) -> np.ndarray:
        return np.array([self.cost])

    def add(self, found: Found) -> None:
        found = found.take(self.measure.cost(found.scores) <= self.cost)
        for piece, _ in self.twins.expand(found, self.apart, ALL):
            self.restore(piece)

    def restore(self, found: Found) -> None:
        self._check(self.spool.count + found.size)
        self.spool.add(found)

    def so_far(self) -> Found | None:
        return None if self.spool.runs else Found.join(self.spool.parts)

    def batches(self) -> Iterator[Found]:
        self.add(self.inner)
        self.restore(self.setting.known)
        return self.spool.ranked()


class Neighbors(Answer):
    def __init__(self, setting: Setting, size: int) -> None:
        super().__init__(setting)
        self.neighbors = self.size = size
        self.ids = np.arange(self.scope.left_stop)
        self.final = Nearest(self.measure, size, np.full(len(self.ids), np.inf))
        self.final.add(setting.known.i, setting.known.j, setting.known.scores)
        self._expand(self.inner)
        self.table = Nearest(self.measure, size, self.final.worst)

    def _expand(self, found: Found) -> None:
        """Give every member of a class the first members of the classes that it is near."""
        step = max(1, 2**19 // (self.size + 1))
        for start in range(0, found.size, step):
            part = self.twins.first_members(found.take(slice(start, start + step)), self.size + 1)
            # Shorten each class's list before it is copied to all its members.
            owners, slots = np.unique(part.i, return_inverse=True)
            lists = Nearest(self.measure, self.size + 1, np.full(len(owners), np.inf))
            lists.add(slots, part.j, part.scores)
            turned = self.twins.first_members(lists.found(owners).turned(), ALL)
            turned = turned.take(turned.i != turned.j)
            self.final.add(turned.j, turned.i, turned.scores)

    def worst(self, ids: np.ndarray) -> np.ndarray:
        return np.where(ids < len(self.ids), self.table.worst.take(ids, mode="clip"), -np.inf)

    def radius(self, quantile: float = 0.5) -> float:
        ids = self.setting.survey.complete
        costs = self.worst(
            ids[ids < len(self.ids)] if len(ids) and ids[0] < len(self.ids) else self.ids
        )
        return float(self.measure.radius(np.quantile(costs, quantile, method="higher")))

    def add(self, found: Found) -> None:
        self.table.add(found.i, found.j, found.scores)

    def add_scored(self, found: Found) -> None:
        self.add(Found.join([found, found.turned()]))

    def so_far(self) -> Found:
        return self.table.found(self.ids)

    def batches(self) -> Iterator[Found]:
        if len(self.twins.members) or self.setting.known.size:
            self._expand(self.so_far())
            yield self.final.found(self.ids)
        else:
            yield self.so_far()
