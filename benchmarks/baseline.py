"""Exact searches by blocked float32 matrix products on all cores, and float64 truth from them."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

SIDE = 1024
THREADS = len(os.sched_getaffinity(0))


def mapped(x, metric, dtype=np.float32):
    """Rows whose Euclidean distances rank pairs as `metric` does. For dot, the rows as they are."""
    x = np.asarray(x, dtype)
    if metric == "dot":
        return x
    if metric != "cosine":
        x = x - x.mean(axis=int(metric == "pearson"), keepdims=True)
    return x if metric == "euclidean" else x / np.sqrt(np.einsum("ij,ij->i", x, x))[:, None]


def _each_band(x, metric, visit):
    """Call `visit(start, tiles)` for each band of rows. `tiles(first)` yields, from that column
    on, a first column and a tile of minus half the squared distances, without a row's own.
    For dot, a tile holds the products."""
    x = mapped(x, metric)
    left = np.ones((len(x), x.shape[1] + 2), np.float32)
    left[:, 2:] = x
    right = left.copy()
    left[:, 0] = right[:, 1] = 0 if metric == "dot" else np.einsum("ij,ij->i", x, x) / -2

    def band(start):
        def tiles(first):
            for column in range(first, len(x), SIDE):
                tile = left[start : start + SIDE] @ right[column : column + SIDE].T
                if column == start:
                    np.fill_diagonal(tile, -np.inf)
                yield column, tile

        return visit(start, tiles)

    with threadpool_limits(1), ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(band, range(0, len(x), SIDE)))


def closest(x, metric="euclidean", top=None, radius=np.inf):
    """The `top` closest pairs within `radius`, best first, as rows `(i, j)`."""
    floor = -(radius**2) / 2
    upper = np.triu(np.ones((SIDE, SIDE), bool), 1)

    def best(parts):
        values, pairs = map(np.concatenate, zip(*parts, strict=True))
        if top is not None and len(values) >= top:
            chosen = np.argpartition(values, len(values) - top)[len(values) - top :]
            return values[chosen], pairs[chosen]
        return values, pairs

    def visit(start, tiles):
        nonlocal floor  # Whichever thread raises it, it stays a valid bound.
        parts = []
        for column, tile in tiles(start):
            if column == start:
                tile = np.where(upper[: len(tile), : len(tile)], tile, -np.inf)
            peaks = tile.max(axis=1)
            if top is not None and top < len(peaks):  # Each row's peak is a pair of its own.
                floor = max(floor, np.nextafter(np.partition(peaks, -top)[-top], -np.inf))
            rows = np.flatnonzero(peaks > floor)
            a, b = np.nonzero(tile[rows] > floor)
            parts.append((tile[rows[a], b], np.column_stack([start + rows[a], column + b])))
            if top is not None and sum(len(values) for values, _ in parts) > top:
                parts = [best(parts)]
                floor = max(floor, parts[0][0].min())
        return best(parts)

    values, pairs = best(_each_band(x, metric, visit))
    return pairs[np.argsort(-values)]


def nearest(x, metric, neighbors):
    """For each row, its nearest others in no order."""

    def visit(start, tiles):
        values = others = None
        for column, tile in tiles(0):
            if values is None:
                others = np.argpartition(tile, -neighbors, axis=1)[:, -neighbors:]
                values = np.take_along_axis(tile, others, axis=1)
                continue
            rows = np.flatnonzero(tile.max(axis=1) > values.min(axis=1))
            while len(rows):  # Move each row's best in, for as long as that gains.
                weakest, strongest = values[rows].argmin(axis=1), tile[rows].argmax(axis=1)
                gains = tile[rows, strongest] > values[rows, weakest]
                rows, weakest, strongest = rows[gains], weakest[gains], strongest[gains]
                values[rows, weakest] = tile[rows, strongest]
                others[rows, weakest], tile[rows, strongest] = column + strongest, -np.inf
        return others

    return np.concatenate(_each_band(x, metric, visit))


def distances(x, metric, i, j):
    """In float64, between mapped rows. For dot, the negated products."""
    parts = [np.empty(0)]
    for start in range(0, len(i), SIDE):
        ends = [x[side[start : start + SIDE]].astype(float) for side in (i, j)]
        if metric != "euclidean":
            ends = [mapped(end, metric, float) for end in ends]
        products = np.einsum("ij,ij->i", *ends) if metric == "dot" else None
        parts.append(np.linalg.norm(ends[0] - ends[1], axis=1) if products is None else -products)
    return np.concatenate(parts)


def recall(x, metric, found, candidates, top):
    """The share of the `top` best of `candidates` that the pairs `found` match or tie.

    Both are rescored in float64, so `candidates` must reach well beyond `top`.
    """
    edge = np.sort(distances(x, metric, *candidates.T))[top - 1]
    edge += 1e-12 * (abs(edge) + 1)
    return np.count_nonzero(distances(x, metric, *found) <= edge) / top
