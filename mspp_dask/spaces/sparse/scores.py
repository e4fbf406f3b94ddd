"""Kernels that score pairs of sparse rows exactly: in float64, from the original values."""

from typing import NamedTuple

import numpy as np

from mspp_dask.simd.jit import kernel
from mspp_dask.spaces.sparse.kernels import (
    DOT,
    EUCLIDEAN,
    HAMMING,
    JACCARD,
    OFFSET,
    PEARSON,
    SQUARES,
    ZOOM,
    Rows,
    spread_of,
)

# Beyond these, a correlation is computed attribute by attribute, which avoids cancellation.
HIGH_SCORE, HIGH_OFFSETS = 0.99, 8.0


class Measure(NamedTuple):
    """A metric and its settings, as the kernels take them."""

    kind: int
    absolute: bool
    width: int
    min_overlap: int


@kernel(allocates=False)
def loss_of(score: float, measure: Measure) -> float:
    if measure.kind in (EUCLIDEAN, HAMMING):
        return score
    return -abs(score) if measure.absolute else -score


@kernel(allocates=False)
def disjoint_score(left: np.ndarray, a: int, right: np.ndarray, b: int, kind: int) -> float:
    """Score two complete rows as if they shared no attribute, from their moments alone.

    Even after rounding, it is monotonic in a row's length, or in its offset for Pearson.
    """
    if kind == HAMMING:
        return left[a, SQUARES] + right[b, SQUARES]
    if kind == EUCLIDEAN:
        zoom = min(left[a, ZOOM], right[b, ZOOM])
        mine, theirs = zoom / left[a, ZOOM], zoom / right[b, ZOOM]
        return np.sqrt(left[a, SQUARES] * mine * mine + right[b, SQUARES] * theirs * theirs) / zoom
    score = 0.0 - left[a, OFFSET] * right[b, OFFSET]
    return np.sign(score) if abs(score) > 1 - 2e-15 else score


@kernel(allocates=False)
def _score_aligned(x: np.ndarray, y: np.ndarray, zeros: int, measure: Measure) -> float:
    """Score two rows that have the values `x` and `y`, and are both 0 in `zeros` more places."""
    if len(x) + zeros < measure.min_overlap:
        return np.nan
    if measure.kind == EUCLIDEAN:
        for k in range(len(x)):
            x[k] -= y[k]
        zoom, squares, _ = spread_of(x, zeros, measure.kind == PEARSON)
        return np.sqrt(squares) / zoom * np.sqrt(measure.width / (len(x) + zeros))
    x_zoom, xx, x_mean = spread_of(x, zeros, measure.kind == PEARSON)
    y_zoom, yy, y_mean = spread_of(y, zeros, measure.kind == PEARSON)
    if not (xx and yy):
        return np.nan
    x_rest, y_rest = (-x_mean * x_zoom, -y_mean * y_zoom) if zeros else (0.0, 0.0)
    xy = zeros * (x_rest * y_rest)
    for k in range(len(x)):
        x[k], y[k] = (x[k] - x_mean) * x_zoom, (y[k] - y_mean) * y_zoom
        xy += x[k] * y[k]
    score = xy / np.sqrt(xx * yy)
    if abs(score) <= HIGH_SCORE:
        return score
    # The distance of unit rows is accurate near 1, and gives exactly 1 for equal rows.
    x_scale, y_scale = 1 / np.sqrt(xx), np.sign(score) / np.sqrt(yy)
    squares = zeros * (x_rest * x_scale - y_rest * y_scale) ** 2
    for k in range(len(x)):
        squares += (x[k] * x_scale - y[k] * y_scale) ** 2
    return np.sign(score) * (1 - squares / 2)


@kernel(allocates=False)
def score_pair(
    left: Rows, a: int, right: Rows, b: int, measure: Measure, room: np.ndarray
) -> float:
    """Score row `a` of `left` against row `b` of `right`, or return NaN if they have no score.

    `room` has two rows, each long enough for the values of both. A score does not depend on which
    row is on the left.
    """
    kind, p_stop, q_stop = measure.kind, left.indptr[a + 1], right.indptr[b + 1]
    xx, yy = left.moments[a, SQUARES], right.moments[b, SQUARES]
    x_zoom, y_zoom = left.moments[a, ZOOM], right.moments[b, ZOOM]
    if kind == DOT:
        x_zoom = y_zoom = 1.0
    p, q, shared, xy = left.indptr[a], right.indptr[b], 0, 0.0
    while p < p_stop and q < q_stop:
        mine, theirs = left.indices[np.uint64(p)], right.indices[np.uint64(q)]
        if kind < JACCARD and mine == theirs:
            xy += (left.data[p] * x_zoom) * (right.data[q] * y_zoom)
        p, q, shared = p + (mine <= theirs), q + (theirs <= mine), shared + (mine == theirs)
    if kind == JACCARD:
        return shared / (xx + yy - shared)
    if kind == HAMMING:
        return xx + yy - 2 * shared
    if kind == DOT:
        return xy + 0 * (xx + yy)
    if xx + yy == xx + yy:
        disjoint = disjoint_score(left.moments, a, right.moments, b, kind)
        if not shared:
            return disjoint
        score = xy / np.sqrt(xx * yy) + disjoint
        offsets = abs(left.moments[a, OFFSET]) + abs(right.moments[b, OFFSET])
        if kind != EUCLIDEAN and abs(score) <= HIGH_SCORE and offsets <= HIGH_OFFSETS:
            return score

    p, q, count, zeros = left.indptr[a], right.indptr[b], 0, measure.width
    while p < p_stop or q < q_stop:
        mine = left.indices[p] if p < p_stop else measure.width
        theirs = right.indices[q] if q < q_stop else measure.width
        x = left.data[p] if mine <= theirs else 0.0
        y = right.data[q] if theirs <= mine else 0.0
        room[0, count], room[1, count] = x, y
        count += x == x and y == y
        p, q, zeros = p + (mine <= theirs), q + (theirs <= mine), zeros - 1
    return _score_aligned(room[0, :count], room[1, :count], zeros, measure) + 0.0


@kernel(allocates=False)
def score_pairs(
    left: Rows,
    a: np.ndarray,
    right: Rows,
    b: np.ndarray,
    measure: Measure,
    room: np.ndarray,
    scores: np.ndarray,
) -> None:
    for p in range(len(a)):
        scores[p] = score_pair(left, a[p], right, b[p], measure, room)


def scoring_room(left: Rows, right: Rows) -> np.ndarray:
    """Return the working space that `score_pair` needs for any pair of these rows."""
    return np.empty((2, sum(int(np.diff(rows.indptr).max(initial=0)) for rows in (left, right))))
