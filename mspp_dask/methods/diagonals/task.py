"""Prepares series for the kernel, and searches some of their diagonals in one task."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mspp_dask.methods.diagonals.kernels import LAGS, MOST_STRIDE, PAD, Terms, filter_diagonals
from mspp_dask.search.pair_sets.kernels import PairTest
from mspp_dask.search.scored_pairs import BestPairs, NeighborTable, ScoredPairs
from mspp_dask.simd.vectors import ROUNDING
from mspp_dask.spaces.base import Space
from mspp_dask.spaces.windows.moments import EPSILON, Moments, gains_of
from mspp_dask.spaces.windows.series import Windows
from mspp_dask.spaces.windows.space import distances_between

BATCH = 2**16  # The candidates that are scored at a time, at least.
MARGIN = 1 + 1e-9  # It covers the rounding of an exact score.


def stride_for(width: int) -> int:
    """Return how many steps are tested at once. Windows must change little over so many."""
    return MOST_STRIDE if width >= 320 else 16 if width >= 100 else 8


@dataclass(frozen=True, eq=False)
class Grid:
    """The table of pairs: its rows are the first of `sides`, and its columns the last."""

    space: Space
    sides: list[Windows]
    terms: list[Terms]
    test: PairTest

    @classmethod
    def of(cls, space: Space, sides: list[Windows], ids: np.ndarray, test: PairTest) -> "Grid":
        """Prepare the windows `ids`."""
        usable, gains = np.zeros(sum(map(len, sides)), bool), gains_of(sides)
        usable[ids] = True
        marks = np.split(usable, [len(sides[0])])
        return cls(space, sides, list(map(_terms, sides, [gains] * 2, marks)), test)

    def squared(self, distances: np.ndarray | float) -> np.ndarray:
        """Return a bound on distances as the kernel's limit. A negative one stays negative."""
        with np.errstate(over="ignore"):
            scaled = np.multiply(distances, self.terms[0].moments.gain * MARGIN)
            return scaled * np.abs(scaled) + 1e-300


def _terms(windows: Windows, gains: np.ndarray, usable: np.ndarray) -> Terms:
    width, stride = windows.width, stride_for(windows.width)
    padded = replace(windows, series=np.pad(windows.series, [(0, 0), (PAD, PAD)], "edge"))
    moments = Moments.of(padded, gains, np.pad(usable, PAD))
    values, leads = moments.values, moments.leads

    def over_stride(combine: np.ufunc, array: np.ndarray) -> np.ndarray:
        array, covered = array.copy(), 1
        while covered < stride:  # Runs may overlap, which only loosens a sum.
            step = min(covered, stride - covered)
            array[..., :-step] = combine(array[..., :-step], array[..., step:])
            covered += step
        return array

    with np.errstate(all="ignore"):
        changes = np.zeros((len(values), 2, len(padded)))
        steps = values[:, width:] - values[:, :-width]
        changes[:, 0, 1:] = steps / 2
        # The new value less the new mean, plus the lost value less the old mean.
        changes[:, 1, 1:] = values[:, width:] - values[:, 1 : len(padded)]
        changes[:, 1, 1:] += leads[:, 1:] + leads[:, :-1]
        # The errors of the means, and underflow in float32, count as rounding of larger changes.
        lost = moments.spreads * (width * EPSILON / ROUNDING) ** 2
        lost[:, 1:] += lost[:, :-1]
        sizes = np.sqrt(over_stride(np.add, np.sum(changes**2, axis=1) + lost)) + 1e-15
        means = np.empty((len(values), 2, 0))
        if moments.weight:
            middle = values[:, : len(padded)] - leads
            margin = 4 * EPSILON * np.abs(middle)
            ends = (
                over_stride(np.minimum, middle - margin),
                over_stride(np.maximum, middle + margin),
            )
            means = np.stack(ends, axis=1)
        scales, energy = over_stride(np.maximum, moments.scales), moments.energy
        return Terms(
            moments, changes.astype("f4"), sizes, scales, means, over_stride(np.minimum, energy)
        )


class _Walk:
    """The kernel's way along some bundles of diagonals, and the candidates that it has listed."""

    def __init__(self, grid: Grid, bounds: list[np.ndarray], room: int, nearest: bool) -> None:
        self.grid, self.nearest, self.most, self.count, self.enough = grid, nearest, np.inf, 0, room
        self.out = np.empty((2, room + LAGS * MOST_STRIDE), np.int32)
        self.lower = np.empty(self.out.shape[1])
        limits = (np.pad(grid.squared(each), PAD, constant_values=-np.inf) for each in bounds)
        # The kernel lowers the second row as it goes, so that may start as high as it likes.
        self.limits = [np.array([each, np.full(len(each), each.max())]) for each in limits]

    def pauses(self, lags: range) -> Iterator[None]:
        """Run the kernel, and pause whenever there are `enough` candidates and at the end."""
        grid, left, right = self.grid, self.grid.sides[0], self.grid.sides[-1]
        first_column = grid.test.right_start - grid.test.offset
        sides = grid.terms[0], grid.terms[-1], (self.limits[0], self.limits[-1])
        for lag in lags:
            totals = np.zeros((left.channels, 2, LAGS))
            totals[:, 1] = np.inf
            row, stop = max(0, first_column + 1 - lag - LAGS), min(len(left), len(right) - lag)
            while row < stop:
                wanted = self.most, self.nearest, grid.test, stride_for(left.width)
                lists = self.out, self.lower, self.count, self.enough
                row, self.count = filter_diagonals(*sides, *wanted, lag, row, stop, totals, *lists)
                if self.count >= self.enough:
                    yield
        yield


def best_pairs(grid: Grid, lags: range, top: int, bound: float) -> ScoredPairs:
    """Return the `top` pairs within `bound`, on the bundles of diagonals that start at `lags`."""
    distances = distances_between(grid.sides[0], grid.sides[-1])
    walk = _Walk(grid, [np.full(len(side), np.inf) for side in grid.sides], BATCH, False)
    best = BestPairs(grid.space, top, bound)
    walk.most, walk.enough = float(grid.squared(bound)), 1
    for _ in walk.pauses(lags):
        a, b = walk.out[:, : walk.count]
        best.add(ScoredPairs(a.astype(np.int64) << 32 | b + grid.test.offset, distances(a, b)))
        # Batches are small while they tighten the bound.
        walk.most, walk.enough = float(grid.squared(best.bound)), min(2 * len(a) + 1, BATCH)
        walk.count = 0
    return best.pairs()


def nearest_pairs(grid: Grid, lags: range, bounds: np.ndarray) -> ScoredPairs:
    """Return each window's nearest within its bound, on the bundles that start at `lags`.

    A candidate is scored only if no later one has ruled it out, unless the list is getting full.
    """
    distances = distances_between(grid.sides[0], grid.sides[-1])
    table = NeighborTable(grid.space, 1, bounds)
    by_side = np.split(bounds, [len(grid.sides[0])])[: len(grid.sides)]
    walk = _Walk(grid, by_side, max(BATCH, 4 * len(bounds)), True)
    for _ in walk.pauses(lags):
        (a, b), lower = walk.out[:, : walk.count], walk.lower[: walk.count]
        limits = np.maximum(walk.limits[0][0, PAD:].take(a), walk.limits[-1][0, PAD:].take(b))
        kept = np.flatnonzero(~(lower > limits))
        a, b, full = a.take(kept), b.take(kept), walk.count >= walk.enough
        if full and 2 * len(kept) < walk.enough:
            walk.count = len(kept)
            walk.out[:, : len(kept)], walk.lower[: len(kept)] = (a, b), lower.take(kept)
            continue
        scores, b, walk.count = distances(a, b), b + grid.test.offset, 0
        table.add(a, b, scores)
        table.add(b, a, scores)
    return table.pairs(np.arange(len(bounds)))
