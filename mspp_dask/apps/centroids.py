"""K-means: the first centroids from a sample, and the assignment of a block of points to them.

This does not use scikit-learn's `KMeans`. With it for the sample, clustering Fashion-MNIST took 26%
longer (1.31 s against 1.04 s on two cores), and every process spent 1.0 s more on importing it. It
also takes no missing values, which the assignment must.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from mspp_dask.apps.numerics import euclidean_rows
from mspp_dask.spaces.base import Space
from mspp_dask.spaces.row_states import COMPLETE, INCOMPLETE

PIECE_VALUES = 2**16
MOST_STEPS = 100
TOLERANCE = 1e-4  # Lloyd's algorithm stops when a step lowers the inertia by less than this share.


class Assignment(NamedTuple):
    """The assignment of points to their nearest centroids."""

    labels: np.ndarray  # Each point's cluster, or -1.
    squares: np.ndarray  # Each point's squared distance to its centroid.
    offsets: np.ndarray  # For each cluster and attribute, the sum of its points less the centroid.
    counts: np.ndarray  # For each cluster and attribute, the number of values in that sum.


def start_from(
    sample: np.ndarray, seeds: np.ndarray | slice, k: int, state: int
) -> tuple[float, np.ndarray]:
    """Cluster the rows `seeds` of a centred sample, then all. Return the inertia and centroids."""
    points = sample[seeds]
    first = _lloyd(points, _k_means_plus_plus(points, k, np.random.default_rng(state)))[1]
    return _lloyd(sample, first)


def _k_means_plus_plus(points: np.ndarray, k: int, random: np.random.Generator) -> np.ndarray:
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


def _lloyd(points: np.ndarray, centroids: np.ndarray) -> tuple[float, np.ndarray]:
    """Run Lloyd's algorithm, and return the inertia and the centroids.

    A centroid without points stays where it is.
    """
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
        if before - inertia <= TOLERANCE * abs(inertia):
            break
    return inertia, centroids


def _members(labels: np.ndarray, k: int) -> csc_array:
    """The matrix that sums rows by their labels."""
    return csc_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)), (k, len(labels)))


def combine(parts: list[Assignment]) -> Assignment:
    """Combine the assignments of consecutive blocks."""
    labels, squares, offsets, counts = zip(*parts, strict=True)
    return Assignment(np.hstack(labels), np.hstack(squares), np.sum(offsets, 0), np.sum(counts, 0))


def assign_block(block: np.ndarray, space: Space, centroids: np.ndarray) -> Assignment:
    """Assign each row to its nearest centroid, measured on the attributes that the row has."""
    (count, width), k = block.shape, len(centroids)
    assignment = Assignment(np.empty(count, np.int64), np.empty(count), *np.zeros((2, k, width)))
    middle = centroids.mean(axis=0)
    centred = centroids - middle
    halves, transposed = np.square(centred) / 2, np.ascontiguousarray(centred.T)
    lengths, step = halves.sum(axis=1), max(64, PIECE_VALUES // width)
    for start in range(0, count, step):
        rows = slice(start, start + step)
        values = euclidean_rows(space.prepare(block[rows]), space) - middle
        products = values @ transposed
        if np.isfinite(products[:, 0]).all():
            labels = np.argmax(np.subtract(products, lengths, out=products), axis=1)
            values -= centred[labels]
            squares = np.einsum("ij,ij->i", values, values)
            assignment.counts[:] += np.bincount(labels, minlength=k)[:, None]
        else:
            present = _usable_values(block[rows], space)
            values[~present] = 0
            labels = np.argmax(values @ transposed - present @ halves.T, axis=1)
            values -= centred[labels] * present
            with np.errstate(invalid="ignore"):
                squares = np.einsum("ij,ij->i", values, values) * width / present.sum(axis=1)
            assignment.counts[:] += _members(labels, k) @ present
        assignment.offsets[:] += _members(labels, k) @ values
        assignment.labels[rows], assignment.squares[rows] = (
            np.where(squares == squares, labels, -1),
            squares,
        )
    return assignment


def _usable_values(block: np.ndarray, space: Space) -> np.ndarray:
    """Mark the values that are not missing, in the rows that can be assigned."""
    states = space.describe(space.prepare(block))[0]
    last_usable = COMPLETE if space.settings.missing == "skip" else INCOMPLETE
    return (block == block) & (states <= last_usable)[:, None]
