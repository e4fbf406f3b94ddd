"""Sparse rows give the answer of the same rows held dense, whatever the metric and question."""

from functools import cache

import naive
import numpy as np
import pytest
from scipy import sparse

from mspp_dask import find_pairs

WIDTH = 9000
METRICS = [
    ("cosine", False),
    ("cosine", True),
    ("pearson", False),
    ("pearson", True),
    ("euclidean", False),
    ("dot", False),
    ("jaccard", False),
    ("hamming", False),
]


def documents(count, length, seed=0, width=WIDTH, signed=False):
    """Rows with a few common attributes and many rare ones. Some are edited copies of others."""
    random = np.random.default_rng(seed)
    rows = []
    for _ in range(count):
        columns = (random.pareto(0.5, random.integers(2 * length)) * 5 % 2**40).astype(int)
        row = dict(zip(columns * 7919 % width, random.integers(1, 4, len(columns)), strict=True))
        if rows and random.random() < 0.4:
            model = rows[random.integers(len(rows))]
            row = dict(list(row.items())[: random.integers(2)])
            row |= {key: value for key, value in model.items() if random.random() < 0.9}
        rows.append(row)
    indices = np.array([key for row in rows for key in row])
    data = np.array(
        [value * (-1) ** (signed * (key + value)) for row in rows for key, value in row.items()]
    )
    indptr = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((data.astype(float), indices, indptr), (count, width))


def rows_for(metric, count=150, length=6, seed=0):
    x = documents(count, length, seed, signed=metric not in ("jaccard", "hamming"))
    return x.sign() if metric == "hamming" else x


def oracle(x, y, metric):
    x, y = x.toarray(), y.toarray()
    if metric == "dot":
        return x @ y.T
    if metric not in ("jaccard", "hamming"):
        if metric == "euclidean":
            used = x.any(axis=0) | y.any(axis=0)
            x, y = x[:, used], y[:, used]
        return naive.scores(x, y, metric)
    shared = np.sign(x) @ np.sign(y).T
    sizes = np.count_nonzero(x, axis=1)[:, None], np.count_nonzero(y, axis=1)
    if metric == "hamming":
        return sizes[0] + sizes[1] - 2 * shared
    return np.where(
        sizes[0] * sizes[1], shared / np.maximum(sizes[0] + sizes[1] - shared, 1), np.nan
    )


@cache
def everything(metric, absolute, length, two_sets):
    """All pairs in order, checked against the oracle, and the options that gave them."""
    x = rows_for(metric, length=length)
    options = {"data": x, "metric": metric, "absolute": absolute}
    if two_sets:
        options |= {"data": x[::2], "against": x[1::2][:60]}
    pairs = find_pairs(**options, top=10**5)
    table = oracle(options["data"], options.get("against", x), metric)
    wanted = np.isfinite(table) if two_sets else np.triu(np.isfinite(table), 1)
    assert pairs.report.plan == {"index": "prefix"}
    assert len({*zip(pairs.i, pairs.j, strict=True)}) == len(pairs) == wanted.sum()
    np.testing.assert_allclose(pairs.score, table[pairs.i, pairs.j], rtol=1e-12, atol=1e-12)
    return list(pairs), options


@pytest.mark.parametrize(("length", "two_sets"), [(6, False), (6, True), (80, False)])
@pytest.mark.parametrize(("metric", "absolute"), METRICS)
def test_each_question_gives_its_part_of_all_pairs(metric, absolute, length, two_sets):
    pairs, options = everything(metric, absolute, length, two_sets)

    def loss(score):
        return score if metric in ("euclidean", "hamming") else -abs(score) if absolute else -score

    for count in (10, 150, len(pairs) * 9 // 10):
        assert list(find_pairs(**options, top=count)) == pairs[:count]
        threshold = abs(pairs[count][2]) if absolute else pairs[count][2]
        within = [pair for pair in pairs if loss(pair[2]) <= loss(threshold)]
        assert list(find_pairs(**options, threshold=threshold)) == within
    lists = {}
    for i, j, score in pairs + [(j, i, score) for i, j, score in pairs if not two_sets]:
        lists.setdefault(i, []).append((loss(score), j, score))
    for k in (2, 50):
        nearest = [(i, j, score) for i in sorted(lists) for _, j, score in sorted(lists[i])[:k]]
        assert list(find_pairs(**options, neighbors=k)) == nearest
