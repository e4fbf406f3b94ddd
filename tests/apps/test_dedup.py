import app_oracles as oracle
import naive
import numpy as np
import pytest

from mspp_dask import InputError, find_duplicates


@pytest.mark.parametrize(("metric", "threshold"), [("euclidean", 0.5), ("pearson", 0.99)])
def test_groups_are_the_components_of_the_close_pairs(either_way, metric, threshold):
    rows = oracle.families(0, 300, 8, kinds=5, noise=0.3)
    rows[250:] = rows[:50]
    found = find_duplicates(rows, metric=metric, threshold=threshold, chains=True)
    wanted = oracle.first_of_component(oracle.closeness(rows, threshold, metric))
    assert found.kept_i.tolist() == wanted.tolist()
    assert found.size.tolist() == np.bincount(wanted)[wanted].tolist()
    assert found.keep.sum() == len(set(wanted)) > 5
    np.testing.assert_allclose(found.score, naive.scores(rows, rows, metric)[found.i, wanted])


def test_crowds_that_touch_in_one_pair_are_one_group(either_way):
    random = np.random.default_rng(1)
    rows = np.repeat([0.0, 1.1, 2.3], 100) + random.uniform(-0.04, 0.04, 300)
    rows[[17, 140]] = 0.051, 1.049
    found = find_duplicates(rows[:, None], threshold=1, chains=True)
    assert found.kept_i.tolist() == [0] * 200 + [200] * 100


def test_by_default_every_dropped_row_is_close_to_its_kept_one(either_way):
    rows = np.random.default_rng(2).random((300, 2))
    found = find_duplicates(rows, threshold=0.3)
    wanted = oracle.leaders(oracle.closeness(rows, 0.3), range(300))
    assert found.kept_i.tolist() == wanted.tolist()
    assert "Only a chain" in find_duplicates(rows, threshold=0.3, chains=True).report.summary()


@pytest.mark.parametrize("chains", [True, False])
def test_priorities_choose_the_kept_row(chains):
    found = find_duplicates([[1], [1], [1], [5]], priorities=[0, 2, 2, None], chains=chains)
    assert found.kept_i.tolist() == [1, 1, 1, 3]


def test_ten_equal_rows_are_one_group_and_zero_rows_have_no_cosine():
    found = find_duplicates([[1, 2]] * 10 + [[0, 0]] * 2, metric="cosine", threshold=0.5)
    assert found.kept_i.tolist() == [0] * 10 + [10, 11]
    assert found.report.left_out == {"all zero": [10, 11]}


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_70000_copies_are_one_group_without_their_pairs(noise):
    rows = np.random.default_rng(3).normal(1, noise, (70_000, 4))
    found = find_duplicates(rows, threshold=0.1)
    assert set(found.kept_i) == {0}
    assert found.report.pairs < 10**6


def test_missing_values_and_faults():
    rows = [[0, 1, 2, 0, 1, np.nan], [2, 1, 0, 2, 1, 0]]
    found = find_duplicates(rows, metric="pearson", absolute=True, threshold=0.99)
    assert found.kept_i.tolist() == [1, 1]  # The complete row is kept.
    assert found.score.tolist() == [-1, 1]
    assert len(find_duplicates(np.empty((0, 3)))) == 0
    with pytest.raises(InputError, match="row 2"):
        find_duplicates([[0], [0], [np.inf]])


def test_on_a_cluster(client):
    rows = oracle.families(4, 200, 8, kinds=9, noise=0.2)
    wanted = oracle.first_of_component(oracle.closeness(rows, 0.3))
    found = find_duplicates(rows, threshold=0.3, chains=True, client=client)
    assert found.kept_i.tolist() == wanted.tolist()
