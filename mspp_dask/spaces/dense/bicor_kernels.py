"""The kernel that scores pairs by the biweight midcorrelation of the values that both rows have."""

import numpy as np

from mspp_dask.simd.jit import kernel


@kernel
def _median_and_deviation(ascending: np.ndarray) -> tuple[float, float]:
    """Return the median, and the median distance from it, by walking outwards from the middle."""
    count = len(ascending)
    median = (ascending[(count - 1) // 2] + ascending[count // 2]) / 2
    low, high, last, distance = count // 2 - 1, count // 2, 0.0, 0.0
    for _ in range(count // 2 + 1):
        below = median - ascending[low] if low >= 0 else np.inf
        above = ascending[high] - median if high < count else np.inf
        last, distance = distance, min(below, above)
        low, high = low - (below < above), high + (below >= above)
    return median, distance if count % 2 else (last + distance) / 2


@kernel
def _weigh(x: np.ndarray, order: np.ndarray, other: np.ndarray, out: np.ndarray) -> int:
    """Fill `out` with the weighted `x`, and 0 where either row lacks a value. Count the rest."""
    count = 0
    for k in order:
        out[count] = x[k]
        count += x[k] == x[k] and other[k] == other[k]
    if count == 0:
        return 0
    centre, deviation = _median_and_deviation(out[:count])
    mean, scale = 0.0, 0.0
    if deviation > 0:
        scale = 1 / (9 * deviation)
    else:
        for k in range(count):
            mean += (out[k] - centre) / count
    for k in range(len(x)):
        step = (x[k] - centre) - mean
        weight = max(0.0, 1 - (step * scale) ** 2)
        out[k] = step * weight * weight if step == step and other[k] == other[k] else 0.0
    return count


@kernel(fastmath={"reassoc"})
def score_shared(
    left: np.ndarray,
    left_order: np.ndarray,
    right: np.ndarray,
    right_order: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    min_overlap: int,
) -> np.ndarray:
    """Score rows `a` of `left` against rows `b` of `right`, given the `argsort` of each row."""
    scores, u, v = np.full(len(a), np.nan), np.empty(left.shape[1]), np.empty(left.shape[1])
    for p in range(len(a)):
        x, y = left[a[p]], right[b[p]]
        if min(_weigh(x, left_order[a[p]], y, u), _weigh(y, right_order[b[p]], x, v)) < min_overlap:
            continue
        uv = uu = vv = 0.0
        for k in range(len(u)):
            uv, uu, vv = uv + u[k] * v[k], uu + u[k] * u[k], vv + v[k] * v[k]
        if uu > 0 and vv > 0:
            scores[p] = max(-1.0, min(1.0, uv / np.sqrt(uu * vv)))
    return scores
