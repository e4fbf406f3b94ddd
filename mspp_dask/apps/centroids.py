"""K-means on one block of rows: a start from a sample, and a pass that assigns points.

scikit-learn's k-means takes no gaps, and every worker would spend over a second on importing it.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from mspp_dask.apps.numerics import euclidean_rows
from mspp_dask.kernels.rows import COMPLETE, INCOMPLETE
from mspp_dask.stages.measure import Measure

PIECE_VALUES = 2**16
MOST_STEPS = 100
SETTLED = 1e-4  # Steps end once they gain less than this share.


class Tally(NamedTuple):
    """Points at their nearest centroids. `pulls` are the sums of their offsets from those."""

    labels: np.ndarray
    squares: np.ndarray
    pulls: np.ndarray
    counts: np.ndarray


def start_from(
    sample: np.ndarray, seeds: np.ndarray | slice, k: int, state: int
) -> tuple[float, np.ndarray]:
    """Cluster the seeds, and settle on the sample, which is centred. Its inertia comes first."""
    points = sample[seeds]
    first = _settled(points, _spread_out(points, k, np.random.default_rng(state)))[1]
    return _settled(sample, first)


def _spread_out(points: np.ndarray, k: int, random: np.random.Generator) -> np.ndarray:
    """Greedy k-means++: each next point is the best of a few, drawn by their squared distances."""
    norms = np.einsum("ij,ij->i", points, points)
    chosen, nearest = [], np.full(len(points), np.inf)
    tries = random.integers(len(points), size=1)
    for _ in range(k):
        squares = np.clip(norms[tries, None] + norms - 2 * points[tries] @ points.T, 0, nearest)
        best = squares.sum(axis=1).argmin()
        chosen.append(tries[best])
        totals = np.cumsum(nearest := squares[best])
        tries = np.searchsorted(totals, totals[-1] * random.random(2 + int(np.log(k))))
    return points[chosen]


def _settled(points: np.ndarray, centroids: np.ndarray) -> tuple[float, np.ndarray]:
    """Lloyd's steps. A centroid without points stays where it is."""
    total, inertia, k = np.vdot(points, points), np.inf, len(centroids)
    labels, sums = np.full(len(points), -1), np.zeros(centroids.shape)
    step, clusters = max(64, PIECE_VALUES // k), np.arange(k)[:, None]
    for _ in range(MOST_STEPS):
        halves = np.square(centroids).sum(axis=1) / 2
        for start in range(0, len(points), step):
            piece, old = points[start : start + step], labels[start : start + step]
            new = np.argmax(piece @ centroids.T - halves, axis=1)
            moved = np.flatnonzero(new != old)
            sums += ((new[moved] == clusters) * 1.0 - (old[moved] == clusters)) @ piece[moved]
            old[:] = new
        counts = np.bincount(labels, minlength=k)[:, None]
        centroids = np.where(counts, sums / np.maximum(counts, 1), centroids)
        before, inertia = inertia, total - np.vdot(sums, centroids)
        if before - inertia <= SETTLED * abs(inertia):
            break
    return inertia, centroids


def _members(labels: np.ndarray, k: int) -> csc_array:
    """The matrix that sums rows by their labels."""
    return csc_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)), (k, len(labels)))


def added(parts: list[Tally]) -> Tally:
    labels, squares, pulls, counts = zip(*parts, strict=True)
    return Tally(np.hstack(labels), np.hstack(squares), np.sum(pulls, 0), np.sum(counts, 0))


def assign_block(block: np.ndarray, measure: Measure, centroids: np.ndarray) -> Tally:
    """A point with missing values is judged on the attributes that it has."""
    (count, width), k = block.shape, len(centroids)
    tally = Tally(np.empty(count, np.int64), np.empty(count), *np.zeros((2, k, width)))
    middle = centroids.mean(axis=0)
    centred = centroids - middle
    halves, turned = np.square(centred) / 2, np.ascontiguousarray(centred.T)
    lengths, step = halves.sum(axis=1), max(64, PIECE_VALUES // width)
    for start in range(0, count, step):
        rows = slice(start, start + step)
        values = euclidean_rows(block[rows], measure) - middle
        products = values @ turned
        if np.isfinite(products[:, 0]).all():
            labels = np.argmax(np.subtract(products, lengths, out=products), axis=1)
            values -= centred[labels]
            squares = np.einsum("ij,ij->i", values, values)
            tally.counts[:] += np.bincount(labels, minlength=k)[:, None]
        else:
            present = _usable_values(block[rows], measure)
            values[~present] = 0
            labels = np.argmax(values @ turned - present @ halves.T, axis=1)
            values -= centred[labels] * present
            with np.errstate(invalid="ignore"):
                squares = np.einsum("ij,ij->i", values, values) * width / present.sum(axis=1)
            tally.counts[:] += _members(labels, k) @ present
        tally.pulls[:] += _members(labels, k) @ values
        tally.labels[rows], tally.squares[rows] = np.where(squares == squares, labels, -1), squares
    return tally


def _usable_values(block: np.ndarray, measure: Measure) -> np.ndarray:
    """Which values are there, in the rows that take part."""
    states = measure.describe(measure.prepare(block))[0]
    worst = COMPLETE if measure.settings.missing == "skip" else INCOMPLETE
    return (block == block) & (states <= worst)[:, None]
