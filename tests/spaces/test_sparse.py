"""Sparse rows give the answer of the same rows held dense, whatever the metric and question."""

import tracemalloc
from dataclasses import replace
from functools import cache

import naive
import numpy as np
import pytest
from scipy import sparse

from mspp_dask import (
    InputError,
    SearchSettings,
    find_duplicates,
    find_pairs,
    ingest,
    open_matrix,
    prune_features,
    stream_pairs,
)
from mspp_dask.cli.parser import mspp
from mspp_dask.execution.executor import Executor
from mspp_dask.methods.prefix.method import PrefixIndex
from mspp_dask.search.method import FINISHED
from mspp_dask.search.scored_pairs import ScoredPairs
from mspp_dask.search.search import Search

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


QUESTIONS = [{"top": 300}, {"threshold": 0.7}, {"neighbors": 3, "threshold": 0.3}]


def assert_same(pairs, dense):
    """Compare with the answer for dense rows, whose scores may be rounded differently."""
    assert pairs.report.left_out == dense.report.left_out
    assert sorted(pair[:2] for pair in pairs) == sorted(pair[:2] for pair in dense)
    np.testing.assert_allclose(pairs.score, dense.score, rtol=1e-11, atol=1e-13)


def jittered(count, length=6, width=600):
    """Rows among which no two pairs tie, unless they share nothing."""
    x = documents(count, length, width=width)
    x.sum_duplicates()
    x.data *= np.random.default_rng(0).uniform(0.8, 1.2, x.nnz)
    return x[np.diff(x.indptr) > 1]


@pytest.mark.parametrize("metric", ["cosine", "jaccard"])
def test_unsorted_and_repeated_indices_and_stored_zeros_change_nothing(metric):
    x = rows_for(metric)
    rows = np.split(np.column_stack([x.indices, x.data]), x.indptr[1:-1])
    rows = [
        np.vstack([row * [1, 3], [[5, 0], [7, 1], [7, -1]], row[::-1] * [1, -2]]) for row in rows
    ]
    indices, data = np.vstack(rows).T
    messy = sparse.csr_array((data, indices.astype(int), np.cumsum([0, *map(len, rows)])), x.shape)
    before = messy.data.copy()

    for memory in (None, "1GB"):
        pairs = find_pairs(messy, metric=metric, top=500, memory=memory)
        assert list(pairs) == everything(metric, False, 6, False)[0][:500]
    assert np.array_equal(messy.data, before)


@pytest.mark.parametrize("metric", ["cosine", "pearson", "euclidean"])
@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_missing_and_extreme_values_are_scored_as_in_dense_rows(metric, scale):
    x = jittered(60)
    x.data[::37] = np.nan
    x = sparse.vstack([x, np.full((1, 600), np.nan), np.full((1, 600), 3.0)], "csr")
    x = sparse.hstack([x, sparse.csr_array((x.shape[0], 599))], "csr")
    pairs, options = find_pairs(x * scale, metric=metric, top=900), {"metric": metric, "top": 900}

    assert pairs.report.plan == {"index": "prefix"}
    pairs.score[:] /= scale if metric == "euclidean" else 1
    if scale == 1:
        naive.check(pairs, x.toarray(), **options)
    np.testing.assert_allclose(pairs.score, find_pairs(x, **options).score, atol=1e-13)


def test_options_that_prepare_points_act_as_on_dense_rows():
    x = jittered(80)
    x = sparse.vstack([x, x[:5], 2 * x[5:9]], "csr")
    options = {"metric": "cosine", "threshold": 0.6, "log1p": True}
    options |= {"distinct": True, "min_nonzero": 3}

    assert_same(find_pairs(x, **options), find_pairs(x.toarray(), **options))
    assert_same(
        find_pairs(x[:30].toarray(), against=x[30:], **options),
        find_pairs(x[:30].toarray(), against=x[30:].toarray(), **options),
    )


def test_jaccard_is_exact_on_ratios_and_names_a_negative_row():
    x = sparse.lil_array((3, WIDTH))
    x[0, :8], x[1, 1:10], x[2, 20] = 1, 2.5, 1
    assert list(find_pairs(x.tocsr(), metric="jaccard", threshold=0.7)) == [(0, 1, 0.7)]
    assert not len(find_pairs(x.tocsr(), metric="jaccard", threshold=np.nextafter(0.7, 1)))

    x[2, 30] = -1
    named = replace(open_matrix(x.tocsr()), names=np.array(["a", "b", "c"]))
    with pytest.raises(InputError, match=r"row 2 \(c\).*negative"):
        find_pairs(named, metric="jaccard")


def test_values_whose_products_would_overflow_are_refused():
    with pytest.raises(InputError, match="1e150"):
        find_pairs(1e200 * rows_for("dot"), metric="dot")


def test_dense_tiles_are_used_where_many_values_are_stored():
    counts = sparse.random_array((100, 1000), density=0.1, rng=0)
    assert "components" in find_pairs(counts, metric="pearson").report.plan


@pytest.mark.parametrize(
    "choice",
    [
        {"within": np.arange(120) % 7},
        {"within": np.arange(120) % 40},
        {"across": np.arange(120) % 3},
        {"position": np.arange(120), "max_apart": 50},
        {"only": [3, 50, 77]},
    ],
    ids=lambda choice: next(iter(choice)),
)
def test_pair_sets_are_honoured(choice):
    x = jittered(200)[:120]
    for question in ({"top": 60}, {"neighbors": 4}, {"threshold": 0.2}):
        options = {"metric": "cosine"} | choice | question
        assert_same(find_pairs(x, **options), find_pairs(x.toarray(), **options))


@cache
def corpus():
    return documents(6000, 25, width=2**24)


@cache
def reference(question):
    return list(find_pairs(corpus(), metric="cosine", **QUESTIONS[question]))


@pytest.mark.parametrize("question", range(len(QUESTIONS)))
def test_stores_budgets_and_clusters_change_nothing(client, tmp_path, question):
    options = {"metric": "cosine", **QUESTIONS[question]}
    ingest(corpus(), store := tmp_path / "x.zarr")

    assert list(find_pairs(store, memory="16MB", **options)) == reference(question)
    assert list(find_pairs(corpus(), client=client, **options)) == reference(question)


def test_an_answer_beyond_the_budget_is_streamed_whole():
    x, options = corpus()[:900], {"metric": "cosine", "threshold": 0}

    batches = list(stream_pairs(x, memory="16MB", **options))

    whole = find_pairs(x, **options)
    assert len(whole) > 16e6 / 100
    for name in ("i", "j", "score"):
        assert np.array_equal(np.hstack([getattr(b, name) for b in batches]), getattr(whole, name))


def first_pass(question, memory):
    settings = SearchSettings(metric="cosine", **question)
    problem = Search(open_matrix(corpus()), settings, Executor(memory=memory)).problem
    problem.first_pass(None)
    return problem


def finish(plan, problem):
    while plan.status != FINISHED:
        plan = plan.step(problem, problem.parts[0])
    found = ScoredPairs.join(list(problem.accumulator.finish()))
    return list(zip(found.i, found.j, found.scores, strict=True))


@pytest.mark.parametrize("question", range(len(QUESTIONS)))
def test_a_search_resumes_under_another_budget(question):
    first, second = (first_pass(QUESTIONS[question], memory) for memory in (16 * 10**6, 10**9))

    plan = PrefixIndex(cost=1, steps=3).step(first, first.parts[0])
    second.accumulator.restore(first.accumulator.snapshot())

    assert finish(plan, second) == reference(question)


def test_memory_does_not_follow_the_columns(tmp_path):
    def peak_of(x):
        sparse.save_npz(path := tmp_path / f"{x.shape[0]}.npz", x)
        job = ["pairs", path, "--metric", "pearson", "-o", path.with_suffix(".csv")]
        job += ["--html", path.with_suffix(".html"), "--state", path.with_suffix("")]
        tracemalloc.reset_peak()
        mspp.main([*map(str, job), "--memory", "400MB"], standalone_mode=False)
        return find_duplicates(x, **options), tracemalloc.get_traced_memory()[1]

    x, options = corpus()[:2000], {"metric": "cosine", "threshold": 0.9, "memory": "400MB"}
    peak_of(x[:9])  # This imports and compiles all that is needed.
    tracemalloc.start()
    groups, peak = peak_of(x)
    tracemalloc.stop()

    assert peak < 3 * 2**24  # A single int32 for each column would take more.
    close = {pair[:2] for pair in find_pairs(x, **options)}
    dropped = np.flatnonzero(~groups.keep)
    assert len(dropped) > 100
    assert {*zip(groups.kept_i[dropped], dropped, strict=True)} <= close


def test_applications_agree_with_dense_rows(client):
    x = jittered(90)
    x.data[::50] = np.nan
    for find, data, options in [
        (find_duplicates, x, {"metric": "cosine", "threshold": 0.8}),
        (find_duplicates, x, {"metric": "euclidean", "threshold": 2, "chains": True}),
        (prune_features, x.T, {"threshold": 0.8}),
    ]:
        wanted = find(data.toarray(), **options).kept_i
        assert np.array_equal(find(data, **options).kept_i, wanted)
        assert np.array_equal(find(data, client=client, **options).kept_i, wanted)


def test_a_guess_at_the_bound_that_is_too_tight_loses_nothing():
    problem = first_pass(QUESTIONS[0], 10**9)

    assert finish(PrefixIndex(cost=1, steps=1, sampled=1), problem) == reference(0)
