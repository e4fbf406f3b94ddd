"""Exact scores, in float64, from the original values."""

import math

import numpy as np

from mspp_dask.kernels.compiler import kernel
from mspp_dask.kernels.rows import EUCLIDEAN, SPEARMAN, row_shape
from mspp_dask.kernels.scalars import add_product, prefetch

Shape = tuple[float, float, float]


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
def _unit_gap(x: np.ndarray, y: np.ndarray, of_x: Shape, of_y: Shape, sign: float) -> float:
    """Half the squared distance between the mapped x and `sign` times the mapped y."""
    squares, scale = 0.0, sign * of_y[2]
    for k in range(len(x)):
        step = ((x[k] - of_x[0]) - of_x[1]) * of_x[2] - ((y[k] - of_y[0]) - of_y[1]) * scale
        squares = add_product(squares, step, step)
    return squares / 2


@kernel
def _correlation(
    x: np.ndarray, y: np.ndarray, of_x: Shape, of_y: Shape, mirrored: bool, least: float
) -> float:
    """The correlation; good only to 1e-13 where it, or its size if `mirrored`, is below `least`."""
    rough = 1 - _unit_gap(x, y, of_x, of_y, 1.0)
    # The distance of unit rows is accurate near 1, and gives exactly 1 for equal rows.
    if rough > 0.99 or not (abs(rough) if mirrored else rough) >= least - 1e-12:
        return max(rough, -1.0) if rough == rough else rough
    if rough < -0.99:
        return _unit_gap(x, y, of_x, of_y, -1.0) - 1
    # Elsewhere products are better: under scaling by powers of two, whole numbers stay exact.
    x_scale = math.ldexp(1.0, math.frexp(of_x[2])[1] - 1)
    y_scale = math.ldexp(1.0, math.frexp(of_y[2])[1] - 1)
    xy = xx = yy = 0.0
    for k in range(len(x)):
        u, v = ((x[k] - of_x[0]) - of_x[1]) * x_scale, ((y[k] - of_y[0]) - of_y[1]) * y_scale
        xy, xx, yy = add_product(xy, u, v), add_product(xx, u, u), add_product(yy, v, v)
    return xy / np.sqrt(xx * yy)


@kernel
def _rank_again(ranks: np.ndarray, counts: np.ndarray) -> None:
    """Close the gaps in some of a row's ranks."""
    counts[:] = 0
    for rank in ranks:
        counts[int(2 * rank)] += 1
    for k in range(1, len(counts)):
        counts[k] += counts[k - 1]
    for k in range(len(ranks)):
        level = int(2 * ranks[k])
        ranks[k] = (counts[level - 1] + counts[level] + 1) / 2


@kernel
def _score_shared(x: np.ndarray, y: np.ndarray, width: int, kind: int) -> float:
    """Score the values that two rows of `width` attributes have in common."""
    if kind == EUCLIDEAN:
        return _distance(x, y) * np.sqrt(width / len(x))
    if kind == SPEARMAN:
        counts = np.empty(2 * width + 1, np.int64)
        _rank_again(x, counts)
        _rank_again(y, counts)
    of_x, of_y = row_shape(x, kind), row_shape(y, kind)
    if of_x[2] == 0 or of_y[2] == 0:
        return np.nan
    return _correlation(x, y, of_x, of_y, np.bool_(False), -1.0)


@kernel
def _known_shape(x: np.ndarray, shapes: np.ndarray, row: int, kind: int) -> Shape:
    if shapes[row, 2] == 0:
        shapes[row, 0], shapes[row, 1], shapes[row, 2] = row_shape(x, kind)
    return shapes[row, 0], shapes[row, 1], shapes[row, 2]


@kernel
def score_pairs(
    left: np.ndarray,
    left_step: int,
    right: np.ndarray,
    right_step: int,
    width: int,
    left_shapes: np.ndarray,
    right_shapes: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    kind: int,
    mirrored: bool,
    min_overlap: int,
    least: float,
) -> np.ndarray:
    """Score rows `a` of `left` against rows `b` of `right`; NaN where a pair has no score.

    Either side is flat, with rows of `width` values that start a step apart.
    The shapes start as zeros and are filled as rows are met. Correlations below `least` are only
    good enough to be rejected. A score does not depend on which row is on the left.
    """
    scores = np.empty(len(a))
    x, y = np.empty(width), np.empty(width)
    for p in range(len(a)):
        ahead = min(p + 2, len(a) - 1)
        for k in range(0, min(width, 1024 // left.itemsize), 64 // left.itemsize):
            prefetch(left, a[ahead] * left_step + k)
            prefetch(right, b[ahead] * right_step + k)
        mine, theirs = left[a[p] * left_step :][:width], right[b[p] * right_step :][:width]
        if kind == EUCLIDEAN:
            score = _distance(mine, theirs)
        else:
            of_x = _known_shape(mine, left_shapes, a[p], kind)
            of_y = _known_shape(theirs, right_shapes, b[p], kind)
            score = _correlation(mine, theirs, of_x, of_y, mirrored, least)
        if score != score:
            shared = 0
            for k in range(width):
                x[shared], y[shared] = mine[k], theirs[k]
                shared += x[shared] == x[shared] and y[shared] == y[shared]
            if shared >= min_overlap:
                score = _score_shared(x[:shared], y[:shared], width, kind)
        scores[p] = score + 0.0
    return scores
