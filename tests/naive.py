"""Slow and obvious answers in float64. Nothing here imports the package."""

import numpy as np
from scipy.stats import rankdata


def score(x, y, metric, min_overlap=None):
    """The score on the attributes that both rows have, or NaN if there is none."""
    x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
    shared = ~np.isnan(x) & ~np.isnan(y)
    if shared.sum() < (min_overlap or (len(x) + 1) // 2):
        return np.nan
    x, y = x[shared], y[shared]
    if metric == "euclidean":
        return np.sqrt(np.sum((x - y) ** 2) * len(shared) / len(x))
    if metric == "spearman":
        x, y = rankdata(x), rankdata(y)
    if metric != "cosine":
        x, y = x - x[0], y - y[0]
        x, y = x - x.mean(), y - y.mean()
    if not x.any() or not y.any():
        return np.nan
    return x @ y / np.sqrt(x @ x) / np.sqrt(y @ y)


def scores(left, right, metric, min_overlap=None):
    """The matrix of all scores."""
    left, right = np.asarray(left, np.float64), np.asarray(right, np.float64)
    if np.isnan(left).any() or np.isnan(right).any():
        table = [[score(x, y, metric, min_overlap) for y in right] for x in left]
        return np.array(table).reshape(len(left), len(right))
    if metric == "euclidean":
        return np.array([np.sqrt(np.sum((right - x) ** 2, axis=1)) for x in left])
    units = []
    for rows in (left, right):
        if metric == "spearman":
            rows = rankdata(rows, axis=1)
        if metric != "cosine":
            rows = rows - rows[:, :1]
            rows = rows - rows.mean(axis=1, keepdims=True)
        with np.errstate(invalid="ignore"):
            units.append(rows / np.linalg.norm(rows, axis=1, keepdims=True))
    return units[0] @ units[1].T


def check(pairs, data, *, against=None, gap=0, tolerance=1e-11, **options):
    """Assert that `pairs` answer the question, allowing for ties within `tolerance`."""
    metric, neighbors = options.get("metric", "euclidean"), options.get("neighbors")
    table = scores(data, data if against is None else against, metric, options.get("min_overlap"))

    def cost(values):
        if metric == "euclidean":
            return values
        return -np.abs(values) if options.get("absolute") else -values

    costs = cost(table.copy())
    rows, columns = np.indices(costs.shape)
    if against is None:
        costs[rows == columns if neighbors else rows >= columns] = np.nan
    if gap:
        costs[columns - rows < gap] = np.nan

    i, j = pairs.i, pairs.j
    assert len(set(zip(i.tolist(), j.tolist(), strict=True))) == len(i), "a pair is repeated"
    assert not np.isnan(costs[i, j]).any(), "a pair is out of scope or has no score"
    np.testing.assert_allclose(pairs.score, table[i, j], rtol=tolerance, atol=tolerance)
    found = cost(pairs.score)
    order = np.lexsort((j, found, i) if neighbors else (j, i, found))
    assert np.array_equal(order, np.arange(len(i))), "pairs are out of order"

    if neighbors:
        wanted = np.sort(costs, axis=1)[:, :neighbors]
        assert np.array_equal(np.bincount(i, minlength=len(costs)), (wanted == wanted).sum(axis=1))
        wanted = wanted[wanted == wanted]
    elif options.get("threshold") is not None:
        limit = cost(options["threshold"])
        assert (found <= limit).all()
        costs[i, j] = np.nan
        assert not (costs < limit - tolerance * (1 + abs(limit))).any(), "a pair is missing"
        return
    else:
        wanted = np.sort(costs[costs == costs])[: options.get("top", 100)]
    np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)
