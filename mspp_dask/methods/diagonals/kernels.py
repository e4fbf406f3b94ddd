"""The filter kernel that updates the covariances of windows along a bundle of diagonals."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from mspp_dask.search.pair_sets.kernels import PairTest, is_wanted
from mspp_dask.simd.jit import intrinsic, kernel
from mspp_dask.simd.scalars import add_product
from mspp_dask.simd.vectors import F32, LANES, ROUNDING, Vectors
from mspp_dask.spaces.windows.moments import Moments

LAGS = 256  # Diagonals side by side.
MOST_STRIDE = 32  # The most steps along them that are tested at once.
PAD = LAGS + MOST_STRIDE  # The unused windows at either end of every array.
WIDTH = 4 * LANES  # The diagonals that the registers hold at once.
STALE = 0.01  # A total is summed afresh if its error is this share of a candidate's distance.


class Terms(NamedTuple):
    """What the kernel needs of a padded series. The first axis is the channel.

    From windows i - 1 and j - 1 to windows i and j, the covariance grows by
    `changes[0, i] * changes[1, j] + changes[1, i] * changes[0, j]`. The other arrays hold extremes
    over the *stride* of windows that starts at each place.
    """

    moments: Moments
    changes: np.ndarray
    sizes: np.ndarray  # The norm of the changes.
    scales: np.ndarray  # The largest.
    means: np.ndarray  # The least and the largest.
    energy: np.ndarray  # The least, with no axis for the channel.


@intrinsic
def _sum_changes(
    typing: Any, left: Any, row: Any, right: Any, column: Any, steps: Any, out: Any, lane: Any
) -> Any:
    """Sum `steps` changes of WIDTH diagonals. `out` gets the sums and the largest partial sums."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> None:
        v = Vectors(context, b, signature, args, WIDTH)
        left, row, right, column, steps, out, lane = v.args
        lengths = [
            b.extract_value(context.make_array(signature.args[k])(context, b, args[k]).shape, 1)
            for k in (0, 2)
        ]

        def advance(t: Any, totals: list[Any]) -> list[Any]:
            first, second = (v.splat(v.scalar(left, row, t, step)) for step in (0, lengths[0]))
            change = b.fmul(first, v.load(right, column, t, lengths[1]))
            total = b.fadd(totals[0], v.call("fmuladd", second, v.load(right, column, t), change))
            return [total, b.select(b.fcmp_ordered(">", total, totals[1]), total, totals[1])]

        for k, result in enumerate(v.sums(ir.VectorType(F32, WIDTH), 2, steps, advance)):
            v.store(result, v.at(out, lane, k * LAGS))

    return types.void(left, row, right, column, steps, out, lane), generate


@kernel
def _covariance(left: Moments, right: Moments, c: int, i: int, j: int) -> tuple[float, float]:
    """Return the covariance of two windows in one channel, and a bound on its error."""
    x, y = left.values[c, i : i + left.width], right.values[c, j : j + left.width]
    x_first, y_first, x_lead, y_lead = x[0], y[0], left.leads[c, i], right.leads[c, j]
    xy = xx = yy = 0.0
    for k in range(len(x)):
        u, v = (x[k] - x_first) + x_lead, (y[k] - y_first) + y_lead
        xy, xx, yy = add_product(xy, u, v), add_product(xx, u, u), add_product(yy, v, v)
    return xy, left.doubt * np.sqrt(xx) * np.sqrt(yy)


@kernel(fastmath={"contract"})
def filter_diagonals(
    left: Terms,
    right: Terms,
    limits: tuple[np.ndarray, np.ndarray],
    most: float,
    nearest: bool,
    test: PairTest,
    stride: int,
    lag: int,
    start: int,
    stop: int,
    totals: np.ndarray,
    out: np.ndarray,
    lower: np.ndarray,
    count: int,
    enough: int,
) -> tuple[int, int]:
    """List the close pairs of windows i from `start`, and j on LAGS diagonals from `i + lag`.

    A pair is close if its squared distance may be within `most` and within the limit of either
    window. Each side's `limits` has a row of those, and a row that is at least their maximum over
    a stride. If only the `nearest` are wanted, limits fall as close pairs are met.

    `totals` holds each channel's covariances and their errors, which start as infinity. Pairs are
    appended to `out` after its first `count`, with lower bounds in `lower`. Stops at the row
    `stop`, or once there are `enough`. Returns the next row and their number.
    """
    (x, y), (mine, theirs) = (left.moments, right.moments), limits
    channels, weight, doubt = len(totals), x.weight, 4 * x.doubt
    sums, squares = np.empty((channels, 2, LAGS), np.float32), np.empty(LAGS)
    passed, walk = np.zeros(LAGS, np.uint8), np.empty((3, stride))
    rounding, words = (stride + 8) * ROUNDING, passed.view(np.uint64)
    changes, distances, slacks = walk[0], walk[1], walk[2]
    for i in range(start + PAD, stop + PAD, stride):
        j, energy = i + lag, left.energy[i]
        if energy == np.inf:  # Skipping these rows loses the totals.
            totals[:, 1] = np.inf
            continue
        energies, reach = right.energy[j:], mine[0, i]
        for t in range(stride):
            reach = max(reach, mine[0, i + t])
        for k in range(LAGS):
            squares[k] = (energy + energies[k]) * (1 - doubt)
        for c in range(channels):
            own = sums[c]
            for k in range(0, LAGS, WIDTH):
                _sum_changes(left.changes[c], i, right.changes[c], j + k, stride, own, k)
            size, scale = rounding * left.sizes[c, i], 2 * left.scales[c, i]
            sizes, scales = right.sizes[c, j:], right.scales[c, j:]
            covariances, errors, ends, peaks = totals[c, 0], totals[c, 1], own[0], own[1]
            for k in range(LAGS):
                error, before = errors[k] + size * sizes[k], covariances[k]
                overflow = np.float32(0) * ends[k]  # NaN, unless the sum is finite.
                end = ends[k] = ends[k] + overflow
                covariances[k], errors[k] = before + end, error
                peak = before + error + (peaks[k] + overflow)
                squares[k] -= scale * scales[k] * (0.0 if peak < 0 else peak)
            if weight:
                low, high = left.means[c, 0, i], left.means[c, 1, i]
                lows, highs = right.means[c, 0, j:], right.means[c, 1, j:]
                for k in range(LAGS):
                    gap = max(max(low - highs[k], lows[k] - high), 0.0)
                    squares[k] += weight * (1 - doubt) * gap * gap
        reaches = theirs[1, j:]
        for k in range(LAGS):
            far = (squares[k] > most) | ((squares[k] > reach) & (squares[k] > reaches[k]))
            passed[k] = not (far | (energies[k] == np.inf))

        for word in range(LAGS // 8):
            for k in range(8 * word, 8 * word + 8 * (words[word] != 0)):
                if not passed[k]:
                    continue
                # Walk the stride of this diagonal, and again if its totals prove too uncertain.
                column, fresh, again = j + k, False, True
                own_limits, other_limits = mine[0, i:], theirs[0, column:]
                x_energy, y_energy = x.energy[i:], y.energy[column:]
                while again:
                    for t in range(stride):
                        distances[t] = x_energy[t] + y_energy[t]
                        slacks[t] = doubt * distances[t]
                    for c in range(channels):
                        df, dg = left.changes[c, 0, i:], left.changes[c, 1, i:]
                        ef, eg = right.changes[c, 0, column:], right.changes[c, 1, column:]
                        total, error = totals[c, 0, k] - sums[c, 0, k], totals[c, 1, k]
                        for t in range(stride):
                            total += np.float64(df[t]) * eg[t] + np.float64(dg[t]) * ef[t]
                            changes[t] = total
                        x_scales, y_scales = x.scales[c, i:], y.scales[c, column:]
                        for t in range(stride):
                            scale = 2 * x_scales[t] * y_scales[t]
                            distances[t] -= scale * changes[t]
                            slacks[t] += scale * error
                        for t in range(stride if weight else 0):
                            gap = x.values[c, i + t] - y.values[c, column + t]
                            gap -= x.leads[c, i + t] - y.leads[c, column + t]
                            distances[t] += weight * gap * gap
                            slacks[t] += doubt * weight * gap * gap
                    again, widest = False, -np.inf
                    for t in range(stride):
                        widest = max(widest, other_limits[t])
                        least = distances[t] - slacks[t]
                        if least > min(most, max(own_limits[t], other_limits[t])):
                            continue
                        a, b = i + t - PAD, column + t - PAD
                        if x_energy[t] == np.inf or y_energy[t] == np.inf:
                            continue
                        if not is_wanted(a, b + test.offset, test):
                            continue
                        if not (fresh or slacks[t] < STALE * distances[t]):
                            again = True
                            break
                        fresh = True  # No pair may be listed twice.
                        out[0, count], out[1, count], lower[count] = a, b, least
                        count += 1
                        upper = distances[t] + slacks[t]
                        if nearest and upper < own_limits[t]:
                            own_limits[t] = upper
                        if nearest and upper < other_limits[t]:
                            other_limits[t] = upper
                    if again:
                        fresh = True
                        for c in range(channels):
                            total, error = _covariance(x, y, c, i - 1, column - 1)
                            totals[c, 0, k] = total + sums[c, 0, k]
                            error += rounding * left.sizes[c, i] * right.sizes[c, column]
                            totals[c, 1, k] = error
                    else:
                        theirs[1, column] = widest
        if count >= enough:
            return i + stride - PAD, count
    return stop, count
