"""Chunks, memory, workers and interruptions decide where work is done, never the table."""

import tracemalloc
from functools import cache

import dask
import dask.array as da
import naive
import numpy as np
import pytest
import zarr
from samples import METHODS, SURE, structured

from mspp_dask import InputError, SearchSettings, find_pairs, stream_pairs
from mspp_dask.execution.executor import Executor
from mspp_dask.io.inputs import open_matrix
from mspp_dask.search.search import Search
from mspp_dask.spaces.base import Space

X = structured(6000, 200, missing=1e-4)
# A low recall, so that any change in what is compared would show.
QUESTIONS = {"top": {"top": 4000}, "threshold": {"threshold": 7}, "neighbors": {"neighbors": 2}}
every_search = pytest.mark.parametrize(
    ("method", "question"), [(method, question) for method in METHODS for question in QUESTIONS]
)


def options(method, question):
    return {"method": method, "recall": 0.6, **QUESTIONS[question]}


@cache
def reference(method, question):
    return list(find_pairs(X, **options(method, question)))


@every_search
def test_a_small_budget_and_other_chunks_change_nothing(method, question):
    with dask.config.set(num_workers=3):
        chunked = da.from_array(X, chunks=(1111, 70))
        pairs = find_pairs(chunked, memory="16MB", partitions=3, **options(method, question))
    assert list(pairs) == reference(method, question)


@every_search
def test_a_cluster_changes_nothing(client, method, question):
    pairs = find_pairs(X, client=client, **options(method, question))
    assert list(pairs) == reference(method, question)


@pytest.mark.parametrize(
    ("chunks", "zarr_format", "points"),
    [((400, 1), 2, "rows"), ((1, 12), 3, "rows"), ((37, 5), 3, "rows"), ((5, 37), 2, "columns")],
)
def test_any_store_gives_one_answer(client, tmp_path, chunks, zarr_format, points):
    x = structured(400, 12)
    stored = x if points == "rows" else x.T
    zarr.create_array(tmp_path / "x.zarr", data=stored, chunks=chunks, zarr_format=zarr_format)

    pairs = find_pairs(tmp_path / "x.zarr", points=points, method="hash", top=500, client=client)

    assert list(pairs) == list(find_pairs(x, method="hash", top=500))


class Interrupted(Exception):
    pass


class Saves:
    """A checkpoint that stops the search after each save."""

    def __init__(self):
        self.arrays, self.count = None, 0

    def load(self):
        return self.arrays

    def save(self, arrays):
        self.arrays, self.count = arrays, self.count + 1
        raise Interrupted


@every_search
def test_a_search_resumes_after_any_step(method, question):
    settings, saves = SearchSettings(**options(method, question)), Saves()
    while True:
        try:
            pairs = Search(open_matrix(X), settings, Executor(), checkpoint=saves).collect()
            break
        except Interrupted:
            pass
    assert saves.count >= 2
    assert list(pairs) == reference(method, question)


def test_a_search_resumes_under_another_budget():
    x = structured(4000, 200)
    settings, saves = SearchSettings(method="exact", top=20_000), Saves()
    for _ in range(2):
        with pytest.raises(Interrupted):
            Search(
                open_matrix(x), settings, Executor(memory=16 * 10**6), checkpoint=saves
            ).collect()
    saves.save = lambda arrays: None

    pairs = Search(open_matrix(x), settings, Executor(), checkpoint=saves).collect()

    assert list(pairs) == list(find_pairs(x, method="exact", top=20_000))


@every_search
def test_appended_rows_are_merged_with_the_known_answer(method, question):
    x = structured(90, 10, missing=0.01)
    asked = {"top": {"top": 60}, "threshold": {"threshold": 4}}.get(question, QUESTIONS[question])
    settings = SearchSettings(method=method, recall=SURE, **asked)
    known = Search(open_matrix(x[:70]), settings, Executor()).collect()

    pairs = Search(open_matrix(x), settings, Executor(), known=(known, 70)).collect()

    naive.check(pairs, x, **asked)


def test_a_huge_answer_streams_in_order_within_the_budget():
    x = np.random.default_rng(0).random((2500, 2))
    x[-200:] = x[0]
    list(stream_pairs(x[-700:], threshold=2, memory="20MB"))  # Loads the kernels.
    count, total, last = 0, 0.0, (-1.0, 0, 0)
    tracemalloc.start()
    for batch in stream_pairs(x, threshold=2, memory="20MB"):
        assert last < (batch.score[0], batch.i[0], batch.j[0])
        assert np.all(np.diff(batch.score) >= 0)
        count, total = count + len(batch), total + batch.score.sum()
        last = batch.score[-1], batch.i[-1], batch.j[-1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert count == 2500 * 2499 // 2 == batch.report.pairs
    assert total == pytest.approx(naive.scores(x, x, "euclidean").sum() / 2)
    assert peak < 20e6 < count * 16


def test_a_huge_answer_is_refused_in_memory_with_an_estimate():
    x = np.random.default_rng(0).random((5000, 2))
    with pytest.raises(InputError, match="about 12,497,500 pairs"):
        find_pairs(x, threshold=2, memory="100MB")
    with pytest.raises(InputError, match="about 2,449,965,000 pairs"):
        find_pairs(np.ones((70_000, 2)), threshold=0, memory="1GB")
    with pytest.raises(InputError, match="about 5,000,000 pairs"):
        find_pairs(x, neighbors=1000, memory="100MB")


@pytest.mark.parametrize("method", METHODS)
def test_a_matrix_larger_than_the_budget_is_searched_within_it(method):
    x = structured(12_000, 1000)
    lazy = da.from_array(x, chunks=(500, -1)) * 1
    wanted = find_pairs(lazy, top=10_000, method=method)
    tracemalloc.start()
    pairs = find_pairs(lazy, top=10_000, method=method, memory="40MB")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert list(pairs) == list(wanted)
    assert peak < 40e6 < x.nbytes


def interrupted_once(x, settings):
    """A store that holds the first step of a search, and takes the later ones in silence."""
    saves = Saves()
    with pytest.raises(Interrupted):
        Search(open_matrix(x), settings, Executor(), checkpoint=saves).collect()
    saves.save = lambda arrays: None
    return saves


@pytest.mark.parametrize("method", METHODS)
def test_a_search_resumes_by_its_own_plan_at_other_prices(method, monkeypatch):
    x, asked = structured(4000, 200), {"method": method, "neighbors": 2, "recall": 0.6}
    wanted = find_pairs(x, **asked)
    saves = interrupted_once(x, SearchSettings(**asked))
    monkeypatch.setattr(Space, "score_cost", 1e6)  # As on a very different processor.
    assert find_pairs(x, **asked).report.plan != wanted.report.plan

    pairs = Search(open_matrix(x), SearchSettings(**asked), Executor(), checkpoint=saves).collect()

    assert "Resumed after 1" in pairs.report.summary()
    assert list(pairs) == list(wanted)


def test_an_exact_search_begins_again_where_points_sort_differently(monkeypatch):
    x = structured(4000, 30)
    settings = SearchSettings(recall=1, top=5000)
    saves = interrupted_once(x, settings)
    monkeypatch.setattr("mspp_dask.methods.exact.filter.kd_order", lambda p: np.argsort(p[:, 3]))

    pairs = Search(open_matrix(x), settings, Executor(), checkpoint=saves).collect()

    assert "another kind of processor" in pairs.report.summary()
    naive.check(pairs, x, top=5000)
