"""Sieves all pairs of windows by running products, at a cost that ignores their width.

This is the search for windows that no sketch tells apart, such as those of noise.
"""

from dataclasses import dataclass

import numpy as np

from mspp_dask.kernels.diagonals import LAGS, Terms, sift_diagonals
from mspp_dask.kernels.scope import Scope, keys_in_scope
from mspp_dask.stages.keepers import Found, Pool
from mspp_dask.stages.measure import Held, Measure, Scorer
from mspp_dask.stages.tiles import BATCH
from mspp_dask.stages.windows import Windows, window_sums

RUN = 8192  # Steps after which products are summed afresh, or four windows if that is more.
MOST_ERROR = 1e-3  # As a share of the spread of all but the flattest windows.


@dataclass(frozen=True, eq=False)
class Diagonals:
    """The windows of one series or two, moved to 0 and scaled by `gain`."""

    sides: list[Windows]
    terms: list[Terms]
    gain: float
    error: float  # The most that rounding does to a product, or to the bound on it.
    run: int

    @classmethod
    def of(cls, sides: list[Windows], ids: np.ndarray, unit: bool) -> "Diagonals | None":
        """For the windows `ids`. None if rounding would let too many pairs through."""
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

    def bound(self, radius: float, unit: bool) -> tuple[float, float]:
        """The kernel's `factor` and `slack` that pass every pair within `radius`."""
        if not unit:
            return 1.0, self.error + min(radius * self.gain, 1e150) ** 2 / 2
        least = 1 - radius**2 / 2
        return (least, self.error) if least > 0 else (0.0, np.inf)


def search_diagonals(
    diagonals: Diagonals, measure: Measure, scope: Scope, lags: range, top: int, worst: float
) -> Found:
    """The `top` pairs that cost at most `worst`, on the diagonals from each of `lags`."""
    held = [Held(side, np.arange(len(side), dtype=np.int32)) for side in diagonals.sides]
    left, right, width = held[0], held[-1], measure.attributes
    score, best = Scorer(measure, left, right), Pool(measure, top, worst)
    right_ids, (series, *numbers) = right.rows + np.int32(scope.offset), diagonals.terms[-1]
    terms = diagonals.terms[0], (series, *(numbers if measure.unit else numbers[::-1]))
    out, enough = np.empty((2, BATCH + LAGS), np.int32), 1
    bound = diagonals.bound(float(measure.radius(worst)), measure.unit)
    for lag in lags:
        row, end = max(0, 1 - lag - LAGS), min(len(left.rows), len(right.rows) - lag)
        while row < end:
            stop = min(row + diagonals.run, end)
            row, count = sift_diagonals(*terms, width, *bound, lag, row, stop, out, enough)
            if count:
                a, b, keys = keys_in_scope(*out[:, :count], left.rows, right_ids, scope)
                best.add(Found(keys, score(a, b, np.array([best.worst]))))
                bound = diagonals.bound(float(measure.radius(best.worst)), measure.unit)
                enough = min(2 * count, BATCH)  # Small while batches still tighten the bound.
    return best.found()
