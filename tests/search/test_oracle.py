"""Every question, metric and method against the naive oracle."""

import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import METHODS, SURE, structured
from scipy.spatial import cKDTree
from sklearn.metrics.pairwise import nan_euclidean_distances

from mspp_dask import SearchSettings, find_pairs
from mspp_dask.execution.executor import Executor
from mspp_dask.io.matrix import Matrix
from mspp_dask.search.pair_sets.restrictions import ExclusionZone
from mspp_dask.search.search import Search
from mspp_dask.spaces.windows.series import Windows

METRICS = [
    {"metric": "euclidean"},
    {"metric": "pearson", "absolute": True},
    {"metric": "cosine"},
    {"metric": "spearman"},
]


@pytest.mark.parametrize("two_sets", [False, True])
@pytest.mark.parametrize("question", ["top", "threshold", "neighbors"])
@pytest.mark.parametrize("metric", METRICS, ids=lambda options: options["metric"])
@pytest.mark.parametrize("method", METHODS)
def test_answers_match_the_oracle(method, metric, question, two_sets):
    both = structured(1900, 30)
    x, y = (both[:1200], both[1200:]) if two_sets else (both[:1200], None)
    threshold = 4 if metric["metric"] == "euclidean" else 0.97
    asked = {question: {"top": 1500, "threshold": threshold, "neighbors": 3}[question]}

    pairs = find_pairs(x, against=y, method=method, recall=SURE, **metric, **asked)

    assert len(pairs) > 400
    assert pairs.report.method == method
    naive.check(pairs, x, against=y, **metric, **asked)


@pytest.mark.parametrize("memory", [None, "16MB"])
@pytest.mark.parametrize("split", [None, 300, 1700])
def test_neighbours_among_wide_points_match_the_oracle(split, memory):
    both = np.random.default_rng(0).normal(size=(2000, 300)).astype(np.float32)
    x, y = (both[:split], both[split:]) if split else (both, None)
    asked = {"metric": "cosine", "absolute": True, "neighbors": 4}

    pairs = find_pairs(x, against=y, method="exact", memory=memory, **asked)

    naive.check(pairs, x, against=y, **asked)


@st.composite
def small_searches(draw):
    """Few distinct values, so that ties, equal rows, constant rows and gaps are all common."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    attributes, levels = draw(st.integers(1, 9)), draw(st.sampled_from([2, 3, 1000]))
    holes = draw(st.sampled_from([0, 0, 0.05, 0.4]))

    def matrix():
        x = random.integers(-1, levels - 1, (draw(st.integers(1, 30)), attributes)).astype(float)
        return np.where(random.random(x.shape) < holes, np.nan, x)

    metric = draw(st.sampled_from(["euclidean", "pearson", "cosine", "spearman"]))
    options = {"metric": metric, "absolute": metric != "euclidean" and draw(st.booleans())}
    question = draw(st.sampled_from(["top", "threshold", "neighbors"]))
    options[question] = draw(st.floats(0, 1) if question == "threshold" else st.integers(1, 60))
    return matrix(), options | {"against": matrix() if draw(st.booleans()) else None}


@pytest.mark.parametrize("method", ["auto", *METHODS])
@given(search=small_searches())
def test_any_small_search_matches_the_oracle(method, search):
    x, options = search
    naive.check(find_pairs(x, method=method, recall=SURE, **options), x, **options)


@pytest.mark.parametrize("method", METHODS)
@given(seed=st.integers(0, 1000), top=st.integers(1, 300))
def test_ties_go_to_the_lowest_positions(method, seed, top):
    x = np.random.default_rng(seed).integers(3, size=(50, 3))
    i, j = np.triu_indices(len(x), 1)
    distances = np.sqrt(np.sum((x[i] - x[j]) ** 2, axis=1))
    best = np.lexsort((j, i, distances))

    pairs = find_pairs(x, top=top, method=method, recall=SURE)

    assert list(pairs) == [(i[k], j[k], distances[k]) for k in best[:top]]
    tied = distances[best[top]] == distances[best[top - 1]]
    assert ("run of ties" in pairs.report.summary()) == tied


@pytest.mark.parametrize("metric", ["pearson", "spearman", "euclidean"])
def test_missing_values_score_as_in_pandas_and_scikit_learn(metric):
    x = structured(700, 24, missing=0.04).astype(float)
    x[::50, :11] = np.nan
    if metric == "euclidean":
        present = np.isfinite(x).astype(int)
        table = np.where(present @ present.T >= 12, nan_euclidean_distances(x), np.nan)
    else:
        table = pd.DataFrame(x.T).corr(metric, min_periods=12).to_numpy()
    wanted = table[np.triu_indices(len(x), 1)]
    wanted = np.sort(wanted[np.isfinite(wanted)])[:: 1 if metric == "euclidean" else -1]

    pairs = find_pairs(x, metric=metric, top=3000)

    np.testing.assert_allclose(pairs.score, wanted[:3000], atol=1e-6)
    np.testing.assert_allclose(pairs.score, table[pairs.i, pairs.j], atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("period", [None, 7])
def test_an_exclusion_zone_excludes_overlapping_windows(method, period):
    series = np.random.default_rng(0).normal(size=900).cumsum()
    if period:  # Equal windows, some nearer to each other than the zone.
        series[300:380] = np.resize(series[:period], 80)
    windows = Windows(series, 25)
    settings = SearchSettings(metric="pearson", top=400, method=method, recall=SURE)

    pairs = Search(
        Matrix(windows, in_memory=True), settings, Executor(), restrictions=[ExclusionZone(25)]
    ).collect()

    naive.check(pairs, windows[:], metric="pearson", top=400, gap=25)


@pytest.mark.parametrize("name", ["colon", "leukemia"])
@pytest.mark.parametrize("metric", ["euclidean", "pearson"])
def test_microarrays(real_data, name, metric):
    x = np.load(real_data(f"{name}.npz"))["x"][:3000]
    naive.check(find_pairs(x, metric=metric), x, metric=metric)


@pytest.mark.parametrize("question", [{"neighbors": 3}, {"top": 6000}])
@pytest.mark.parametrize("options", [{}, {"metric": "cosine", "absolute": True}])
@pytest.mark.parametrize(("split", "memory"), [(0, None), (0, "16MB"), (9, None), (1300, "16MB")])
def test_outliers_reach_across_tiles(question, options, split, memory):
    x = np.random.default_rng(0).standard_t(1.2, (2600, 4))
    x, against = np.split(x, [split]) if split else (x, None)
    asked = {"against": against, **question, **options}
    naive.check(find_pairs(x, method="exact", memory=memory, **asked), x, **asked)


def test_many_points_in_few_dimensions_agree_with_a_tree():
    x = np.random.default_rng(0).standard_t(1.5, (70_000, 3))
    distances, others = cKDTree(x).query(x, [2, 3])

    pairs = find_pairs(x, neighbors=2, method="exact")

    np.testing.assert_array_equal(pairs.j, others.ravel())
    np.testing.assert_allclose(pairs.score, distances.ravel())


@pytest.mark.parametrize("question", [{"neighbors": 4}, {"top": 300}])
@pytest.mark.parametrize("options", [{}, {"metric": "pearson", "absolute": True}])
@pytest.mark.parametrize("spread", [1e-2, 1e-4, 3e-7])
def test_clusters_too_tight_for_products_of_float32(question, options, spread):
    random = np.random.default_rng(0)
    centres = np.multiply.outer([1, -1], random.normal(size=(2, 40))).reshape(4, 40)
    x = centres[random.integers(4, size=1200)] + spread * random.normal(size=(1200, 40))
    asked = {**question, **options}
    naive.check(find_pairs(x, method="exact", **asked), x, tolerance=1e-14, **asked)
