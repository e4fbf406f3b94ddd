from itertools import permutations

import app_oracles as oracle
import dask.array as da
import naive
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from mspp_dask import InputError, prune_features

CHAIN = {"b": [0, 0, 1, -1, 1, -1], "c": [0, 0, 1, -1, 0, 0], "d": [0, 0, 0, 0, 1, -1]}


def kept_names(frame, **options):
    found = prune_features(frame, **options)
    return sorted(found.name[found.keep])


@pytest.mark.parametrize("metric", ["pearson", "spearman"])
def test_the_stated_rule_is_followed(either_way, metric):
    features = oracle.families(0, 240, 30, kinds=5, noise=0.9) * np.resize([1, -1], (240, 1))
    found = prune_features(features.T, threshold=0.8, metric=metric)
    close = oracle.closeness(features, 0.8, metric, absolute=True)
    wanted = oracle.leaders(close, np.argsort(-features.var(axis=1)))
    assert found.kept_i.tolist() == wanted.tolist()
    assert close[found.keep][:, found.keep].sum() == found.keep.sum() > 5
    np.testing.assert_allclose(
        found.score, naive.scores(features, features, metric)[found.i, wanted]
    )


def test_column_order_does_not_matter_and_priorities_do():
    for order in permutations(CHAIN):
        frame = pd.DataFrame({name: CHAIN[name] for name in order})
        assert kept_names(frame, threshold=0.7) == ["b"]
    for priorities in {"c": 1}, [0, 2, 1], pd.Series({"b": -1, "d": 3, "c": 2}):
        assert kept_names(pd.DataFrame(CHAIN), threshold=0.7, priorities=priorities) == ["c", "d"]


def test_standardised_columns_without_names_are_chosen_by_content():
    features = oracle.families(1, 60, 20, kinds=3, noise=0.8)
    features = (features - features.mean(1, keepdims=True)) / features.std(1, keepdims=True)
    order = np.random.default_rng(0).permutation(60)
    plain, shuffled = (prune_features(rows.T, r2=0.5) for rows in (features, features[order]))
    assert order[shuffled.kept_i].tolist() == plain.kept_i[order].tolist()


def test_the_feature_without_gaps_is_kept_and_constant_ones_stay():
    rows = [[0, 3, 6, 0, 3, np.nan], [2, 1, 0, 2, 1, 0], [4] * 6]
    found = prune_features(rows, points="rows")
    assert (found.kept_i.tolist(), found.score[0]) == ([1, 1, 2], -1)
    assert found.report.left_out == {"constant": [2]}


def test_a_huge_group_of_copies_is_not_listed():
    features = np.arange(1, 20_001)[:, None] * np.array([0.0, 3, 1, 7])
    found = prune_features(features.T)
    assert set(found.kept_i) == {19_999}
    assert found.report.pairs < 10**6


def test_every_form_of_input_and_a_cluster_give_one_answer(either_way, client):
    table = oracle.families(2, 120, 16, kinds=3, noise=0.6).T
    wanted = prune_features(table).kept_i.tolist()
    assert prune_features(sparse.csr_array(table)).kept_i.tolist() == wanted
    assert prune_features(da.from_array(table, (5, 37))).kept_i.tolist() == wanted
    assert prune_features(table, client=client).kept_i.tolist() == wanted


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 0.5, "r2": 0.25}, "Give one of them"),
        ({"threshold": 1.5}, "0 to 1"),
        ({"priorities": [1, 2]}, "2 priorities for 3 features"),
        ({"priorities": {"x": 1}}, "names such as 'x'"),
        ({"priorities": ["high", "low", "low"]}, "not all numbers"),
    ],
)
def test_bad_options_name_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        prune_features(pd.DataFrame(CHAIN), **options)


def test_real_genotypes_keep_no_linked_pair_at_any_distance(real_data):
    from bed_reader import open_bed

    path = real_data("g1k_chr20.bed")
    found = prune_features(path, r2=0.5, maf=0.05)
    genotypes = open_bed(path).read(dtype="float64").T
    kept = np.corrcoef(genotypes[found.i[found.keep]])
    assert np.triu(kept**2, 1).max() < 0.5
    assert np.isin(found.kept_i, found.i[found.keep]).all()
    assert np.abs(found.score).min() >= np.sqrt(0.5)


def test_a_variant_that_nobody_has_is_below_any_least_frequency():
    genotypes = np.array([[0, 0, 0, 0], [0, 1, 2, 1], [1, 1, 1, 1], [2, 2, 2, 2]]).T
    assert prune_features(genotypes, maf=0.05).i.tolist() == [1, 2]
