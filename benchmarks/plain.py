"""The obvious exact way to each application's answer, in float64 and on all cores."""

import numpy as np
from numba import njit, prange
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

BAND = 256


def _bands(rows, metric):
    """Yield each band's first row, and its correlations or squared distances to earlier rows."""
    has = np.isfinite(rows).astype(float)
    x, complete = rows - np.nanmean(rows, axis=int(metric == "pearson"), keepdims=True), has.all()
    x = np.nan_to_num(x)
    if metric == "pearson":
        x /= np.linalg.norm(x, axis=1, keepdims=True)
    squares = x**2
    norms = squares.sum(axis=1)
    for start in range(0, len(x), BAND):
        a, b = slice(start, start + BAND), slice(start + BAND)
        table = x[a] @ x[b].T
        if not complete:
            n, xx, yy = has[a] @ has[b].T, squares[a] @ has[b].T, has[a] @ squares[b].T
            if metric == "pearson":
                sx, sy = x[a] @ has[b].T, has[a] @ x[b].T
                table = (n * table - sx * sy) / np.sqrt((n * xx - sx**2) * (n * yy - sy**2))
            else:
                table = (xx + yy - 2 * table) * x.shape[1] / n
        elif metric != "pearson":
            table *= -2
            table += norms[a, None]
            table += norms[b]
        own = table[:, a]
        own[np.triu_indices(len(own))] = np.nan
        yield start, table


def _largest(tables, top):
    best, least = np.empty(0), -np.inf
    for table in tables:
        best = np.r_[best, table[table > least]]
        if len(best) > top:
            best = np.partition(best, -top)[-top:]
            least = best[0]
    return np.sort(best)[::-1]


def network(rows, top):
    """The best correlations."""
    return _largest((table for _, table in _bands(rows, "pearson")), top)


def differential(rows, first, top):
    """The sizes of the largest differences."""
    both = zip(*(_bands(rows[:, own], "pearson") for own in (first, ~first)), strict=True)
    return _largest((np.abs(one - other) for (_, one), (_, other) in both), top)


def prune(rows, threshold):
    """Which rows are kept, if they are taken in order."""
    keep = np.zeros(len(rows), bool)
    for start, table in _bands(rows, "pearson"):
        for k, close in enumerate(np.abs(table) >= threshold, start):
            keep[k] = not np.any(close & keep[: len(close)])
    return keep


def dedup(rows, threshold):
    """The first row of each row's group."""
    parts = [(start, *np.nonzero(t <= threshold**2)) for start, t in _bands(rows, "euclidean")]
    i, j = np.concatenate([(start + a, b) for start, a, b in parts], axis=1)
    graph = coo_array((np.ones(len(i), bool), (i, j)), (len(rows),) * 2)
    labels = connected_components(graph, directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]


def outliers(rows, top, k=5):
    """The largest distances to a k-th nearest row."""
    metric = "euclidean" if np.isfinite(rows).all() else "nan_euclidean"
    distances = NearestNeighbors(n_neighbors=k, metric=metric).fit(rows).kneighbors()[0]
    return _largest([distances[:, -1]], top)


def motif(series, window):
    """The distance of the first motif, from running sums along each diagonal."""
    windows = sliding_window_view(series - series.mean(), window)
    means = windows.mean(axis=1)
    scales = (np.einsum("ij,ij->i", windows, windows) - window * means**2) ** -0.5
    best = _best_on_diagonals(series - series.mean(), window, means * np.sqrt(window), scales)
    return np.sqrt(2 * window * max(1 - best, 0))


@njit(parallel=True, fastmath=True)
def _best_on_diagonals(x, window, means, scales):
    count, best = len(means), np.full(len(means), -1.0)
    for turn in prange(count - window):
        lag = window + turn // 2 if turn % 2 else count - 1 - turn // 2  # Long and short by turns.
        y, other_means, other_scales = x[lag:], means[lag:], scales[lag:]
        product, most = np.sum(x[: window - 1] * y[: window - 1]), -1.0
        ahead, other_ahead = x[window - 1 :], y[window - 1 :]
        for i in range(count - lag):
            product += ahead[i] * other_ahead[i]
            most = max(most, (product - means[i] * other_means[i]) * scales[i] * other_scales[i])
            product -= x[i] * y[i]
        best[lag] = most
    return best.max()
