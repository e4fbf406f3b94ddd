import dask.array as da
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from mspp_dask import InputError, find_clusters

UNEQUAL, TRUTH = make_blobs(6000, 20, centers=5, cluster_std=[0.2, 1, 2, 3, 4], random_state=0)


@pytest.mark.parametrize(
    ("points", "k", "sample"),
    [(5000, 5, 1808), (10_000, 5, 3325), (15_000, 10, 5037), (20_000, 10, 6941)],
)
def test_table_6_of_the_paper(points, k, sample):
    rows, truth = make_blobs(points, 20, centers=k, random_state=points)
    found = find_clusters(rows, clusters=k, published=True)
    assert adjusted_rand_score(truth, found.cluster) == 1
    assert len(found.seeds) == pytest.approx(sample, rel=0.2)


def test_unequal_spread_breaks_the_published_method_but_not_the_default():
    peer = adjusted_rand_score(TRUTH, KMeans(5, n_init=3, random_state=0).fit_predict(UNEQUAL))
    assert adjusted_rand_score(TRUTH, find_clusters(UNEQUAL, clusters=5).cluster) > peer - 0.02
    published = find_clusters(UNEQUAL, clusters=5, published=True)
    assert adjusted_rand_score(TRUTH, published.cluster) < 0.6


@pytest.mark.parametrize("offset", [0, 1e9])
def test_every_point_goes_to_its_nearest_centroid(offset):
    rows = np.random.default_rng(0).normal(size=(900, 4)) + offset
    found = find_clusters(rows, clusters=6, sample=200)
    distances = cdist(rows, found.centroids)
    assert found.cluster.tolist() == distances.argmin(axis=1).tolist()
    np.testing.assert_allclose(found.distance, distances.min(axis=1), atol=1e-6)
    assert found.inertia == pytest.approx(np.sum(distances.min(axis=1) ** 2))
    assert found.inertia < find_clusters(rows, clusters=6, sample=200, passes=0).inertia
    assert np.all(np.diff(np.bincount(found.cluster)) <= 0)


def test_chunks_and_clusters_give_one_table(client):
    wanted = find_clusters(UNEQUAL, clusters=7).to_frame()
    lazy = da.from_array(UNEQUAL, (937, 7))
    assert find_clusters(lazy, clusters=7, memory="16MB").to_frame().equals(wanted)
    assert find_clusters(UNEQUAL, clusters=7, client=client).to_frame().equals(wanted)


def test_points_with_gaps_are_judged_on_what_they_have():
    rows = np.array([[0, 0], [0, 2], [0, np.nan], [50, 90], [np.nan, 92], [np.nan, np.nan]])
    found = find_clusters(rows, clusters=2)
    assert found.cluster.tolist() == [0, 0, 0, 1, 1, -1]
    np.testing.assert_allclose(found.centroids, [[0, 1], [50, 91]], atol=1e-6)
    assert find_clusters(rows, clusters=2, missing="skip").cluster.tolist() == [0, 0, -1, 1, -1, -1]


def test_correlation_groups_shapes_whatever_their_scale():
    rows = [[1, 2, 3], [100, 200, 310], [5, 7, 9], [3, 2, 1], [300, 210, 100], [4, 4, 4]]
    assert find_clusters(rows, clusters=2, metric="pearson").cluster.tolist() == [0, 0, 0, 1, 1, -1]


def test_too_few_points_and_too_few_different_ones():
    with pytest.raises(InputError, match="3 points cannot form 4 clusters"):
        find_clusters(np.eye(3), clusters=4)
    found = find_clusters([[1.0]] * 30 + [[2.0]], clusters=4)
    assert (found.cluster.tolist(), found.inertia) == ([0] * 30 + [1], pytest.approx(0))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_values_that_cannot_be_squared_are_refused(scale):
    with pytest.raises(InputError, match="Rescale"):
        find_clusters(UNEQUAL[:50] * scale)


@pytest.mark.slow
def test_fashion_mnist_is_within_two_percent_of_k_means(real_data):
    rows = np.load(real_data("fashion_mnist.npz"))["x"]
    peer = KMeans(10, random_state=0).fit(rows.astype(np.float32))
    assert find_clusters(rows, clusters=10).inertia < 1.02 * peer.inertia_
