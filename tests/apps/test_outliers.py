import app_oracles as oracle
import naive
import numpy as np
import pytest

from mspp_dask import InputError, find_outliers
from mspp_dask.apps import outliers


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    monkeypatch.setattr(outliers, "FEW_PRODUCTS", 0)
    monkeypatch.setattr(outliers, "MOST_PAIRS", 5000)


def check(rows, top, k, metric="euclidean", **options):
    found = find_outliers(rows, top=top, neighbors=k, metric=metric, **options)
    scores = oracle.kth_scores(rows, k, metric)
    wanted = np.argsort(-scores if metric == "euclidean" else scores, kind="stable")[:top]
    assert found.i.tolist() == wanted.tolist()
    np.testing.assert_allclose(found.score, scores[wanted])
    partners = [
        naive.score(rows[i], rows[j], metric) for i, j in zip(found.i, found.j, strict=True)
    ]
    np.testing.assert_allclose(found.score, partners)
    return found


@pytest.mark.parametrize(("metric", "k"), [("euclidean", 1), ("euclidean", 7), ("pearson", 3)])
def test_outliers_are_farthest_from_their_kth_neighbor(metric, k):
    found = check(oracle.families(0, 2000, 10, kinds=30, noise=1), 15, k, metric)
    assert found.report.searches > 1


def test_a_poor_recall_still_gives_the_exact_answer():
    check(oracle.families(1, 1500, 10, kinds=9, noise=1), 20, 2, method="scan", recall=0.05)


def test_copies_are_neighbors_and_ties_go_by_position():
    rows = np.concatenate([np.arange(900.0), [5000] * 3, [-700]])[:, None]
    assert check(rows, 4, 2).i.tolist() == [903, 0, 899, 1]
    assert check(rows, 4, 3).i.tolist() == [900, 901, 902, 903]


def test_missing_values_and_too_few_points():
    rows = np.array([[0, 1, 2, 0, 1, np.nan], [2, 1, 0, 2, 1, 0]])
    assert check(rows, 2, 1, "pearson").score.tolist() == [-1, -1]
    assert len(find_outliers(np.empty((0, 3)))) == 0
    with pytest.raises(InputError, match="Lower neighbors"):
        find_outliers(rows)


def test_on_a_cluster(client):
    check(oracle.families(2, 800, 6, kinds=9, noise=1), 5, 3, client=client)
