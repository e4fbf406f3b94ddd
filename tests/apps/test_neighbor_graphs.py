"""The answer as a graph, and its way into other libraries."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from mspp_dask import InputError, NeighborsTransformer, SequenceIndex, find_motifs, find_pairs

LABELS = np.arange(300) % 3
X = np.random.default_rng(0).normal(size=(300, 20)) + 4 * np.eye(20)[LABELS]
LINE = [[0], [0], [3], [10], [np.nan]]


def test_every_point_has_a_row_and_zeros_stay():
    pairs = find_pairs(LINE, neighbors=2, threshold=7)
    graph, (indices, scores) = pairs.to_sparse(), pairs.to_neighbors()
    assert (graph.format, graph.shape, graph.nnz) == ("csr", (5, 5), 7)
    assert indices.tolist() == [[1, 2], [0, 2], [0, 1], [2, -1], [-1, -1]]
    np.testing.assert_equal(scores, [[0, 3], [0, 3], [3, 3], [7, np.nan], [np.nan, np.nan]])
    assert pairs.to_neighbors(include_self=True)[0][:, 0].tolist() == [0, 1, 2, 3, 4]
    assert pairs[:0].to_sparse().shape == (5, 5)


def test_the_pairs_of_one_set_hold_both_ways():
    pairs, distances = find_pairs(X, threshold=5), cdist(X, X)
    np.testing.assert_allclose(pairs.to_sparse().toarray(), distances * (distances <= 5))
    indices, scores = pairs.to_neighbors()
    nearest = np.sort(np.where(distances <= 5, distances, np.nan), axis=1)[:, 1:]
    np.testing.assert_allclose(scores, nearest[:, : scores.shape[1]])
    assert np.array_equal(indices < 0, np.isnan(scores))
    found = DBSCAN(eps=5, metric="precomputed").fit_predict(pairs.to_sparse())
    assert np.array_equal(found, DBSCAN(eps=5).fit_predict(X))


def test_two_sets_give_a_rectangle():
    pairs = find_pairs(X[:4], against=X, top=4)
    assert (pairs.to_sparse().shape, pairs.to_sparse().nnz) == ((4, 300), 4)
    with pytest.raises(InputError, match="one set of points"):
        pairs.to_neighbors(include_self=True)
    assert find_motifs(X[:, 0], window=10, top=1).to_sparse().shape == (291, 291)


@pytest.mark.slow
def test_sequences_give_a_rectangle():
    matches = SequenceIndex(["banana", "cherry", "melon"]).search_many(["bandana", "sherry"], top=1)
    assert matches.to_sparse().shape == (2, 3)
    assert matches.to_neighbors()[0].tolist() == [[0], [1]]


@pytest.mark.parametrize(
    ("mode", "metric"),
    [("distance", "euclidean"), ("distance", "correlation"), ("connectivity", "cosine")],
)
def test_it_stands_in_for_scikit_learns_transformer(mode, metric):
    ours = NeighborsTransformer(n_neighbors=4, mode=mode, metric=metric)
    theirs = KNeighborsTransformer(n_neighbors=4, mode=mode, metric=metric)
    for method, x in ("fit_transform", X[:200]), ("transform", X[150:]):
        found, wanted = getattr(ours, method)(x), getattr(theirs, method)(x)
        assert np.array_equal(found.indptr, wanted.indptr)
        assert np.array_equal(found.indices, wanted.indices)
        np.testing.assert_allclose(found.data, wanted.data, atol=1e-6)


def test_a_pipeline_predicts_as_without_it():
    steps = NeighborsTransformer(mean_recall=0.9), KNeighborsClassifier(metric="precomputed")
    found = make_pipeline(*steps).fit(X[:200], LABELS[:200]).predict(X[200:])
    assert np.array_equal(found, KNeighborsClassifier().fit(X[:200], LABELS[:200]).predict(X[200:]))


def test_a_point_without_neighbors_is_refused():
    with pytest.raises(InputError, match="row 1 has too few"):
        NeighborsTransformer(1, metric="cosine").fit_transform([[1, 2], [0, 0], [3, 1]])


@pytest.mark.slow
def test_scikit_learn_accepts_it():
    results = check_estimator(NeighborsTransformer(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.slow
def test_umap_takes_the_graph():
    umap = pytest.importorskip("umap")
    pairs = find_pairs(X, neighbors=14, metric="cosine", mean_recall=0.9, method="graph")
    indices, scores = pairs.to_neighbors(include_self=True)
    options = {"n_neighbors": 15, "metric": "cosine", "n_epochs": 30, "random_state": 0}
    ours = umap.UMAP(precomputed_knn=(indices, 1 - scores), **options).fit(X)
    differences = abs(ours.graph_ - umap.UMAP(**options).fit(X).graph_)
    assert (differences > 1e-3).nnz < 0.01 * ours.graph_.nnz  # A few neighbours are missed.
    assert KNeighborsClassifier().fit(ours.embedding_, LABELS).score(ours.embedding_, LABELS) > 0.9


@pytest.mark.slow
def test_scanpy_takes_the_transformer():
    scanpy = pytest.importorskip("scanpy")
    ours, theirs = (scanpy.AnnData(X.astype(np.float32)) for _ in range(2))
    scanpy.pp.neighbors(ours, transformer=NeighborsTransformer(n_neighbors=15, mean_recall=0.9))
    # By brute force, rounding can put a point at a distance from itself, which skews its weights.
    tree = KNeighborsTransformer(n_neighbors=15, algorithm="kd_tree")
    scanpy.pp.neighbors(theirs, transformer=tree)
    for name in ("distances", "connectivities"):
        assert abs(ours.obsp[name] - theirs.obsp[name]).max() < 1e-3
