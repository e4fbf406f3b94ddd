"""Kernels that score pairs of dense rows exactly: in float64, from the original values."""

import math

import numpy as np

from mspp_dask.simd.dots import rough_product, rough_squares
from mspp_dask.simd.jit import kernel
from mspp_dask.simd.scalars import add_product, prefetch
from mspp_dask.simd.vectors import ROUGH_LANES, ROUNDING
from mspp_dask.spaces.row_kernels import COSINE, EUCLIDEAN, SPEARMAN, row_normalisation

Normalisation = tuple[float, float, float]


@kernel
def _distance(x: np.ndarray, y: np.ndarray) -> float:
    squares = 0.0
    for k in range(len(x)):
        step = np.float64(x[k]) - np.float64(y[k])
        squares = add_product(squares, step, step)
    if 1e-250 < squares < np.inf or squares != squares:
        return np.sqrt(squares)
    zoom, squares = 2.0**600 if squares < 1 else 2.0**-600, 0.0
    for k in range(len(x)):
        step = (np.float64(x[k]) - np.float64(y[k])) * zoom
        squares = add_product(squares, step, step)
    return np.sqrt(squares) / zoom


@kernel
def _half_square(
    x: np.ndarray, y: np.ndarray, of_x: Normalisation, of_y: Normalisation, sign: float
) -> float:
    """Half the squared distance between the normalised x and `sign` times the normalised y."""
    squares, scale = 0.0, sign * of_y[2]
    for k in range(len(x)):
        step = ((x[k] - of_x[0]) - of_x[1]) * of_x[2] - ((y[k] - of_y[0]) - of_y[1]) * scale
        squares = add_product(squares, step, step)
    return squares / 2


@kernel
def _correlation(
    x: np.ndarray, y: np.ndarray, of_x: Normalisation, of_y: Normalisation, high: bool
) -> float:
    """Return the correlation. Saying whether it is likely to be `high` only saves time."""
    # The distance of unit rows is accurate near 1, and gives exactly 1 for equal rows.
    score = 1 - _half_square(x, y, of_x, of_y, 1.0) if high else 0.0
    if score > 0.995:
        return score
    if not of_x[2] + of_y[2] > 0:  # A value is missing.
        return np.nan
    # Elsewhere products are better: under scaling by powers of two, whole numbers stay exact.
    x_scale = math.ldexp(1.0, math.frexp(of_x[2])[1] - 1)
    y_scale = math.ldexp(1.0, math.frexp(of_y[2])[1] - 1)
    xy = xx = yy = 0.0
    for k in range(len(x)):
        u, v = ((x[k] - of_x[0]) - of_x[1]) * x_scale, ((y[k] - of_y[0]) - of_y[1]) * y_scale
        xy, xx, yy = add_product(xy, u, v), add_product(xx, u, u), add_product(yy, v, v)
    score = xy / np.sqrt(xx * yy)
    if abs(score) > 0.99:
        sign = np.sign(score)
        return sign * (1 - _half_square(x, y, of_x, of_y, sign))
    return score


@kernel
def _rank_again(ranks: np.ndarray, counts: np.ndarray) -> None:
    """Rank some of a row's ranks among themselves, in place."""
    counts[:] = 0
    for rank in ranks:
        counts[int(2 * rank)] += 1
    for k in range(1, len(counts)):
        counts[k] += counts[k - 1]
    for k in range(len(ranks)):
        level = int(2 * ranks[k])
        ranks[k] = (counts[level - 1] + counts[level] + 1) / 2


@kernel(inline="always")
def _first_value(x: np.ndarray) -> float:
    for value in x:
        if value == value:
            return float(value)
    return 0.0


@kernel
def _score_in_one_pass(x: np.ndarray, y: np.ndarray, centred: bool, min_overlap: int) -> float:
    """Return the correlation or cosine of the shared values, or NaN if sums would lose digits."""
    x_shift, y_shift = (_first_value(x), _first_value(y)) if centred else (0.0, 0.0)
    count = x_sum = y_sum = xx = yy = xy = 0.0
    for k in range(len(x)):
        u, v = x[k] - np.float64(x_shift), y[k] - np.float64(y_shift)
        both = (u == u) & (v == v)
        u, v = u if both else 0.0, v if both else 0.0
        count = add_product(count, 1.0 if both else 0.0, 1.0)
        x_sum, y_sum = add_product(x_sum, u, 1.0), add_product(y_sum, v, 1.0)
        xy, xx, yy = add_product(xy, u, v), add_product(xx, u, u), add_product(yy, v, v)
    x_spread, y_spread = count * xx - centred * x_sum**2, count * yy - centred * y_sum**2
    score = (count * xy - centred * x_sum * y_sum) / np.sqrt(x_spread * y_spread)
    varied = 32 * x_spread > count * xx and 32 * y_spread > count * yy
    in_range = min(xx, yy) > 1e-100 and max(xx, yy) < 1e100
    return score if count >= min_overlap and varied and in_range and abs(score) < 0.99 else np.nan


@kernel
def _copy_shared(mine: np.ndarray, theirs: np.ndarray, x: np.ndarray, y: np.ndarray) -> int:
    """Copy the values that both rows have to the start of `x` and `y`, and count them."""
    shared = np.uint64(0)
    for k in range(len(mine)):
        one, other = mine[k], theirs[k]
        x[shared], y[shared] = one, other
        shared += np.uint64((one == one) & (other == other))
    return int(np.int64(shared))


@kernel
def _score_shared(x: np.ndarray, y: np.ndarray, width: int, kind: int) -> float:
    """Score the values that two rows of `width` attributes have in common."""
    if kind == EUCLIDEAN:
        return _distance(x, y) * np.sqrt(width / len(x))
    if kind == SPEARMAN:
        counts = np.empty(2 * width + 1, np.int64)
        _rank_again(x, counts)
        _rank_again(y, counts)
    of_x, of_y = row_normalisation(x, kind), row_normalisation(y, kind)
    if of_x[2] == 0 or of_y[2] == 0:
        return np.nan
    return _correlation(x, y, of_x, of_y, False)


@kernel(inline="always")
def _cached_normalisation(
    x: np.ndarray, normalisations: np.ndarray, row: int, kind: int
) -> Normalisation:
    if normalisations[row, 2] == 0:
        normalisations[row, 0], normalisations[row, 1], normalisations[row, 2] = row_normalisation(
            x, kind
        )
    return normalisations[row, 0], normalisations[row, 1], normalisations[row, 2]


@kernel(inline="always")
def _surely_below(
    x: np.ndarray,
    y: np.ndarray,
    of_x: Normalisation,
    of_y: Normalisation,
    absolute: bool,
    least: float,
) -> bool:
    """Whether float32 alone shows the correlation, or its size, to be below `least`."""
    if not (min(of_x[2], of_y[2]) > 1e-30 and max(of_x[2], of_y[2]) < 1e30):
        return False
    x_offset, y_offset = -(of_x[0] + of_x[1]) * of_x[2], -(of_y[0] + of_y[1]) * of_y[2]
    product = rough_product(x, y, len(x), (of_x[2], x_offset, of_y[2], y_offset))
    error = 8 * ROUNDING * (len(x) / 64 + 4 + (abs(x_offset) + abs(y_offset)) * np.sqrt(len(x)))
    return (abs(product) if absolute else product) + error * (1 + error) < least


@kernel
def score_pairs(
    left: np.ndarray,
    left_step: int,
    right: np.ndarray,
    right_step: int,
    width: int,
    left_normalisations: np.ndarray,
    right_normalisations: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    kind: int,
    absolute: bool,
    min_overlap: int,
    bound: np.ndarray,
) -> np.ndarray:
    """Score rows `a` of `left` against rows `b` of `right`; NaN where a pair has no score.

    Either side is flat, with rows of `width` values that start a step apart. The normalisations
    start as zeros, and are filled in as rows are met. A pair whose loss exceeds `bound` (one value,
    or one per pair) may get NaN too. A score does not depend on which row is on the left.
    """
    scores = np.full(len(a), np.nan)
    x, y = np.empty(width), np.empty(width)
    wide = width >= ROUGH_LANES
    # Rounding float64 values, unlike their differences, could be far off.
    rough_distance, margin = wide and left.itemsize < 8, 1 + (width / 8 + 32) * ROUNDING
    for p in range(len(a)):
        ahead = min(p + 2, len(a) - 1)
        for k in range(0, min(width, 512 // left.itemsize), 64 // left.itemsize):
            prefetch(left, a[ahead] * left_step + k)
            prefetch(right, b[ahead] * right_step + k)
        mine, theirs = left[a[p] * left_step :][:width], right[b[p] * right_step :][:width]
        most = bound[min(p, len(bound) - 1)]
        if kind == EUCLIDEAN:
            if (
                rough_distance
                and most**2 * margin + 1e-30 < rough_squares(mine, theirs, width) < 1e38
            ):
                continue
            score = _distance(mine, theirs)
        else:
            of_x = _cached_normalisation(mine, left_normalisations, a[p], kind)
            of_y = _cached_normalisation(theirs, right_normalisations, b[p], kind)
            if wide and _surely_below(mine, theirs, of_x, of_y, absolute, -most):
                continue
            score = _correlation(mine, theirs, of_x, of_y, most < -0.995)
            if score != score and kind != SPEARMAN:
                score = _score_in_one_pass(mine, theirs, kind != COSINE, min_overlap)
        if score != score:
            shared = _copy_shared(mine, theirs, x, y)
            if shared >= min_overlap:
                score = _score_shared(x[:shared], y[:shared], width, kind)
        scores[p] = score + 0.0
    return scores
