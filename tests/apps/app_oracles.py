"""Slow and obvious answers for the applications. Nothing here imports the package."""

import naive
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist


def motifs(series, window, top, against=None, raw=False):
    def shapes(values):
        windows = sliding_window_view(np.asarray(values, float), window).copy()
        windows[np.ptp(windows, axis=1) == 0] = np.nan
        if raw:
            return windows
        return (windows - windows.mean(1, keepdims=True)) / windows.std(1, keepdims=True)

    table = cdist(shapes(series), shapes(series if against is None else against))
    rows, columns = np.indices(table.shape)
    if against is None:
        table[columns - rows < window] = np.nan
    found = []
    while len(found) < top and not np.isnan(table).all():
        i, j = np.unravel_index(np.nanargmin(table), table.shape)
        found.append((i, j, table[i, j]))
        table[(abs(rows - i) < window) | (abs(columns - j) < window)] = np.nan
        if against is None:
            table[(abs(rows - j) < window) | (abs(columns - i) < window)] = np.nan
    return found


def closeness(rows, threshold, metric="euclidean", absolute=False):
    table = naive.scores(rows, rows, metric)
    if metric == "euclidean":
        return table <= threshold
    return (abs(table) if absolute else table) >= threshold


def leaders(close, order):
    """For each row, the first kept row that it is close to, or itself."""
    found, kept = np.arange(len(close)), []
    for row in order:
        if len(near := np.flatnonzero(close[row, kept])):
            found[row] = kept[near[0]]
        else:
            kept.append(row)
    return found


def first_of_component(close):
    labels = connected_components(close, directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]


def kth_scores(rows, k, metric="euclidean"):
    table = naive.scores(rows, rows, metric)
    np.fill_diagonal(table, np.nan)
    sign = 1 if metric == "euclidean" else -1
    return sign * np.sort(sign * table, axis=1)[:, k - 1]


def differences(rows, first):
    """Every pair as (i, j, r_1, r_2), the largest difference first."""
    one, other = (naive.scores(rows[:, own], rows[:, own], "pearson") for own in (first, ~first))
    i, j = np.nonzero(np.triu(~np.isnan(one - other), 1))
    order = np.argsort(-abs(one - other)[i, j], kind="stable")
    i, j = i[order], j[order]
    return i, j, one[i, j], other[i, j]


def families(seed, count, width, kinds, noise):
    """Rows that are noisy copies of a few, at every degree of closeness."""
    random = np.random.default_rng(seed)
    parents = random.normal(size=(kinds, width))[random.integers(kinds, size=count)]
    return parents + noise * random.random((count, 1)) * random.normal(size=(count, width))
