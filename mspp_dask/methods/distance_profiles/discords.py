"""Finds the windows that are farthest from their nearest neighbour, without the whole profile.

Every window has an upper bound: its distance to the nearest window met so far. A *probe* compares
the window with the highest bound with the series, stretch by stretch, and gives up once that bound
falls below the best discord so far, as in HOT SAX (Keogh, Lin and Fu 2005). The windows beside it
are then scored against those beside its neighbour, which drops most of them too.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mspp_dask.execution.executor import Executor
from mspp_dask.execution.tasks import shared, task
from mspp_dask.methods.distance_profiles.bounds import Stretches
from mspp_dask.search.pair_sets.kernels import PairTest, wanted_keys
from mspp_dask.spaces.windows.moments import Moments, gains_of
from mspp_dask.spaces.windows.series import Windows
from mspp_dask.spaces.windows.space import SCORE_VALUE, distances_between

LEAST_SEGMENT = 256  # The consecutive windows that a task works on together.
CALL, FFT_VALUE = 4e4, 10  # Nanoseconds for a few calls to NumPy, and for a value in a stretch.

Rank = tuple[float, int]  # A distance and a negated offset, so that the greater is the discord.


class Bounds(NamedTuple):
    """What is known of some windows. A window that cannot be a discord has a distance of -inf."""

    distances: np.ndarray  # To `partners`, or infinite if no neighbour has been met.
    partners: np.ndarray
    exact: np.ndarray  # Whether that partner is the nearest.

    def take(self, rows: slice) -> "Bounds":
        return Bounds(*(each[rows] for each in self))

    def best(self, start: int = 0) -> Rank:
        """Return the rank of the farthest window whose distance is exact."""
        distances = np.where(self.exact, self.distances, -np.inf)
        return float(distances.max()), -start - int(distances.argmax())

    def above(self, rank: Rank, start: int = 0) -> np.ndarray:
        """Tell which windows are not exact, and may rank higher than `rank`."""
        higher = self.distances > rank[0]
        if rank[0] > -np.inf:
            earlier = slice(max(0, -rank[1] - start))
            higher[earlier] |= self.distances[earlier] == rank[0]
        return higher & ~self.exact


@dataclass(frozen=True, eq=False)
class Prepared:
    """The windows that may be discords, and those that may be their neighbours."""

    sides: tuple[Windows, ...]
    source: Moments
    others: Stretches
    test: PairTest
    ids: np.ndarray = field(repr=False)

    @classmethod
    def of(cls, sides: tuple[Windows, ...], usable: np.ndarray, test: PairTest) -> "Prepared":
        gains, first = gains_of(list(sides)), sides[0]
        others = Stretches.of(sides[-1], gains, usable[test.offset :])
        source = Moments.of(first, gains, usable[: len(first)]) if test.offset else others.moments
        return cls(sides, source, others, test, np.arange(len(usable), dtype=np.int32))


def farthest_windows(
    executor: Executor,
    sides: list[Windows],
    usable: np.ndarray,
    test: PairTest,
    bounds: Bounds,
    exclusion: int,
    top: int,
    budget: float,
) -> list[int] | None:
    """Return the offsets of the `top` discords, or None once that has cost more than `budget`.

    `usable` marks the ids that are compared. `bounds` starts with what is known of the others, and
    is updated in place.
    """
    size, chosen = max(sides[0].width, LEAST_SEGMENT), list[int]()
    starts = np.arange(0, len(sides[0]), size)
    left = bounds._replace(distances=bounds.distances.copy())  # Without the zones of the chosen.
    with executor.stage("exact"):
        (prepared,) = executor.persist([task(Prepared.of, tuple(sides), shared(usable), test)])

        def refine(segments: np.ndarray, rank: Rank | None) -> float:
            parts = [
                segments[k :: executor.slots] for k in range(min(executor.slots, len(segments)))
            ]
            pieces = [tuple((s, left.take(slice(s, s + size))) for s in part) for part in parts]
            tasks = [task(_refine, prepared, own, rank, budget) for own in pieces]
            results = executor.compute(executor.spread(tasks) if executor.workers > 1 else tasks)
            for start, found in (each for own, _ in results for each in own):
                for whole, part in zip(left, found, strict=True):
                    whole[start : start + size] = part
            return sum(cost for _, cost in results)

        budget -= refine(starts, None)  # A first bound for most windows shows where to look.
        batch = executor.slots
        while len(chosen) < top and budget > 0:
            rank = left.best()
            highest = np.maximum.reduceat(np.where(left.above(rank), left.distances, -1), starts)
            if count := np.count_nonzero(highest >= 0):
                budget -= refine(starts[np.argsort(-highest)[: min(count, batch)]], rank)
                batch *= 4
            elif rank[0] == -np.inf:
                break
            else:
                chosen.append(i := -rank[1])
                bounds.distances[i], batch = rank[0], executor.slots
                left.distances[max(0, i - exclusion) : i + exclusion + 1] = -np.inf
    np.copyto(bounds.distances, left.distances, where=left.distances >= 0)
    return chosen if budget > 0 else None


def _refine(
    prepared: Prepared, segments: tuple[tuple[int, Bounds], ...], rank: Rank | None, budget: float
) -> tuple[list[tuple[int, Bounds]], float]:
    """Probe until no window of the `segments` may beat `rank`. Return their bounds and the cost.

    Without a rank, each segment gets one probe of one stretch.
    """
    prober, results = _Prober(prepared), []
    with np.errstate(all="ignore"):
        for start, given in segments:
            results.append((start, bounds := Bounds(*(each.copy() for each in given))))
            while prober.cost < budget:
                if not len(rows := np.flatnonzero(bounds.above(rank or (-np.inf, 0), start))):
                    break
                highest = rows[bounds.distances[rows] == bounds.distances[rows].max()]
                row = highest[len(highest) // 2 * (bounds.distances[highest[0]] == np.inf)]
                prober.probe(bounds, start, row, rank or (np.inf, 0))
                prober.follow(bounds, start, row, rows)
                if rank is None:
                    break
                rank = max(rank, bounds.best(start))
    return results, prober.cost


class _Prober:
    def __init__(self, prepared: Prepared) -> None:
        self.prepared, self.others, self.cost = prepared, prepared.others, 0.0
        self.between = distances_between(prepared.sides[0], prepared.sides[-1])

    def probe(self, bounds: Bounds, start: int, row: int, rank: Rank) -> None:
        """Look for the nearest neighbour of one window, as long as it may beat `rank`."""
        others, i = self.others, start + row
        query = others.query(self.prepared.source, i)
        best = bounds.distances[row], bounds.partners[row]
        # Neighbours are most often found nearby.
        apart = np.abs(np.arange(len(others)) - i // others.step)
        for k in np.argsort(apart, kind="stable").tolist():
            lower = others.lower_bounds(query, k)
            self.cost += CALL + FFT_VALUE * others.length * len(query.spectra)
            if len(j := np.flatnonzero(lower <= min(best[0], np.finfo(float).max))):
                j = self._wanted(np.full(len(j), i), j + k * others.step)[1]
            if len(j):
                lower = lower[j - k * others.step]
                likeliest = self._score(np.array([i]), j[[lower.argmin()]])[0]
                j = j[lower <= likeliest]
                distances = self._score(np.full(len(j), i), j)
                best = min(best, (distances.min(), j[distances.argmin()]))
            if (best[0], -i) < rank:
                break
        else:
            bounds.exact[row] = True
        lonely = bounds.exact[row] and best[0] == np.inf
        bounds.distances[row], bounds.partners[row] = -np.inf if lonely else best[0], best[1]

    def follow(self, bounds: Bounds, start: int, row: int, rows: np.ndarray) -> None:
        """Score the windows `rows` along the diagonal on which `row` has its neighbour."""
        energy, j = self.others.moments.energy, rows + (bounds.partners[row] - row)
        kept = (j >= 0) & (j < len(energy)) & (energy.take(j, mode="clip") != np.inf)
        i, j = self._wanted(start + rows[kept], j[kept])
        distances = self._score(i, j)
        nearer = distances < bounds.distances[i - start]
        bounds.distances[i[nearer] - start] = distances[nearer]
        bounds.partners[i[nearer] - start] = j[nearer]

    def _wanted(self, i: np.ndarray, j: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ids, test = self.prepared.ids, self.prepared.test
        return wanted_keys(i.astype(np.int32), j.astype(np.int32), ids, ids[test.offset :], test)[
            :2
        ]

    def _score(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        self.cost += CALL + len(i) * SCORE_VALUE * self.prepared.sides[0].shape[1]
        return self.between(i, j)
