"""Prepares series for running products, and searches some of their diagonals in one task."""

from dataclasses import dataclass

import numpy as np

from mspp_dask.methods.diagonals.kernels import LAGS, Terms, filter_diagonals
from mspp_dask.search.pair_sets.kernels import PairTest, wanted_keys
from mspp_dask.search.scored_pairs import BestPairs, ScoredPairs
from mspp_dask.spaces.base import RowView
from mspp_dask.spaces.dense.space import DenseSpace
from mspp_dask.spaces.windows.series import Windows, window_sums

BATCH = 2**15  # The candidates that are scored at a time.
RUN = 8192  # Steps after which products are summed afresh, or four windows if that is more.
MOST_ERROR = 1e-3  # As a share of the spread of all but the flattest windows.


@dataclass(frozen=True, eq=False)
class RunningProducts:
    """The windows of one series or two, moved to 0 and scaled by `gain`."""

    sides: list[Windows]
    terms: list[Terms]
    gain: float
    error: float  # The most that rounding does to a product, or to the bound on it.
    run: int

    @classmethod
    def of(cls, sides: list[Windows], ids: np.ndarray, unit: bool) -> "RunningProducts | None":
        """Prepare the windows `ids`, or return None if rounding would let too many pairs pass."""
        width, run = sides[0].width, max(RUN, 4 * sides[0].width)
        values = np.concatenate([side.series for side in sides])
        level = np.nanmedian(values)
        gain = 2.0 ** -max(np.frexp(np.nanmax(np.abs(values - level)))[1], -1000)
        moved = [np.nan_to_num(side.series - level) * gain for side in sides]
        sums = np.concatenate([window_sums(series, width) for series in moved])
        squares = np.concatenate([window_sums(series**2, width) for series in moved])
        error = 8 * (run + width) * np.finfo(float).eps * squares.max()
        spreads = squares - sums**2 / width
        if error >= MOST_ERROR * np.quantile(spreads[ids], 0.01):
            return None
        numbers = np.full((2, len(sums)), np.nan)
        if unit:
            numbers[:, ids] = sums[ids] / np.sqrt(width), np.sqrt((spreads[ids] - error).clip(0))
        else:
            numbers[0, ids], numbers[1] = squares[ids] / 2, 1
        terms = []
        for series, own in zip(moved, np.hsplit(numbers, [len(sides[0])]), strict=False):
            first, second = (np.pad(row, LAGS, constant_values=np.nan) for row in own)
            terms.append((np.pad(series, LAGS), first, second))
        return cls(sides, terms, gain, error, run)

    def limits(self, radius: float, unit: bool) -> tuple[float, float]:
        """Return the kernel's `factor` and `slack` that pass every pair within `radius`."""
        if not unit:
            return 1.0, self.error + min(radius * self.gain, 1e150) ** 2 / 2
        least = 1 - radius**2 / 2
        return (least, self.error) if least > 0 else (0.0, np.inf)


def search_diagonals(
    products: RunningProducts,
    space: DenseSpace,
    test: PairTest,
    lags: range,
    top: int,
    bound: float,
) -> ScoredPairs:
    """Return the `top` pairs within `bound`, on the bundles of diagonals that start at `lags`."""
    left, right = RowView.of(products.sides[0]), RowView.of(products.sides[-1])
    score, best = space.scorer(left, right), BestPairs(space, top, bound)
    right_ids, (series, *numbers) = right.rows + np.int32(test.offset), products.terms[-1]
    terms = products.terms[0], (series, *(numbers if space.unit else numbers[::-1]))
    out, enough = np.empty((2, BATCH + LAGS), np.int32), 1
    limits = products.limits(float(space.radius(bound)), space.unit)
    for lag in lags:
        row, end = max(0, 1 - lag - LAGS), min(len(left.rows), len(right.rows) - lag)
        while row < end:
            rows = row, min(row + products.run, end)
            row, count = filter_diagonals(
                *terms, space.attributes, *limits, lag, *rows, out, enough
            )
            if count:
                a, b, keys = wanted_keys(*out[:, :count], left.rows, right_ids, test)
                best.add(ScoredPairs(keys, score(a, b, np.array([best.bound]))))
                limits = products.limits(float(space.radius(best.bound)), space.unit)
                enough = min(2 * count, BATCH)  # Batches are small while they tighten the bound.
    return best.pairs()
