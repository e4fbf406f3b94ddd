import app_oracles as oracle
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from mspp_dask import InputError, find_differential

FIRST = np.random.default_rng(0).permutation(40) < 17
GROUPS = np.where(FIRST, "case", "control")
GENES = oracle.families(0, 70, 40, kinds=10, noise=2)


def check(found, rows, count):
    i, j, r_1, r_2 = (column[:count] for column in oracle.differences(rows, FIRST))
    assert (found.i.tolist(), found.j.tolist()) == (i.tolist(), j.tolist())
    np.testing.assert_allclose([found.r_1, found.r_2, found.score], [r_1, r_2, r_1 - r_2])
    n_1, n_2 = (np.isfinite(rows[i] + rows[j])[:, own].sum(axis=1) for own in (FIRST, ~FIRST))
    z = (np.arctanh(r_1) - np.arctanh(r_2)) / np.sqrt(1 / (n_1 - 3) + 1 / (n_2 - 3))
    np.testing.assert_allclose(found.p_value, 2 * norm.sf(abs(z)))


@pytest.mark.parametrize("method", ["hash", "scan", "exact"])
def test_the_largest_differences_come_first(method):
    check(find_differential(GENES, GROUPS, top=50, method=method), GENES, 50)


@pytest.mark.parametrize("share", [0.01, 0.1])
def test_missing_values_are_handled_pair_by_pair(share):
    rows = np.where(np.random.default_rng(1).random(GENES.shape) < share, np.nan, GENES)
    for top in 3, 80:
        check(find_differential(rows, GROUPS, top=top), rows, top)
    *_, r_1, r_2 = oracle.differences(rows, FIRST)
    check(find_differential(rows, GROUPS, threshold=0.7), rows, np.sum(abs(r_1 - r_2) >= 0.7))


@pytest.mark.parametrize("first", [0, np.nan])
def test_equal_and_opposite_rows_are_each_paired(first):
    rows = np.vstack([GENES[:20], GENES[:10], -GENES[5:15]])
    rows[:, 0] += first
    found, (*_, r_1, r_2) = (
        find_differential(rows, GROUPS, top=200),
        oracle.differences(rows, FIRST),
    )
    np.testing.assert_allclose(abs(found.score), abs(r_1 - r_2)[:200])
    assert len({(i, j) for i, j in zip(found.i, found.j, strict=True) if i < j}) == 200


def test_a_pair_with_a_gap_is_scored_on_its_shared_samples():
    rows = [[0, 1, 2, 0, 1, np.nan, 0, 1, 2, 0, 1], [2, 1, 0, 2, 1, 0, 0, 1, 2, 0, 1]]
    found = find_differential(rows, [1] * 6 + [2] * 5)
    assert (found.r_1[0], found.r_2[0], found.score[0]) == (-1, 1, -2)


def test_groups_by_name_by_label_and_in_a_chosen_order():
    samples = [f"s{k}" for k in range(40)]
    frame, wanted = pd.DataFrame(GENES, columns=samples), find_differential(GENES, GROUPS).score
    named = pd.Series(GROUPS, samples)[::-1]
    assert np.array_equal(find_differential(frame.assign(extra=1.0), named).score, wanted)
    assert np.array_equal(find_differential(frame, GROUPS, compare="control,case").score, -wanted)
    by_rows = pd.DataFrame(GENES.T).assign(status=GROUPS)
    assert np.array_equal(find_differential(by_rows, group_by="status").score, wanted)


def test_rare_variants_and_genes_are_left_out_by_default():
    rows = np.random.default_rng(2).binomial(2, 0.4, (30, 40)).astype(float)
    rows[:2] = 0
    rows[0, [FIRST.argmax(), 0, 1, 2, 3]] = rows[1, [FIRST.argmax(), FIRST.argmin()]] = 1
    rows[2, FIRST] = 1
    found = find_differential(rows, GROUPS, top=1000)
    assert found.report.left_out["constant in a group"] == [2]
    assert 1 in found.report.left_out["minor allele frequency below 0.05 in a group"]
    assert 1 not in found.i
    assert 1 in find_differential(rows, GROUPS, top=1000, maf=0).i
    assert 1 not in find_differential(rows * 1.5, GROUPS, top=1000).i


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        (None, {}, "Each sample needs a group"),
        (GROUPS[1:], {}, "39 groups for 40 samples"),
        (np.arange(40) % 3, {}, "are in 3: 0, 1, 2"),
        (np.arange(40) < 3, {}, "too few samples"),
        (GROUPS, {"compare": "case,contrl"}, "Did you mean 'control'"),
        (GROUPS, {"maf": 0.1}, "outside 0 to 2"),
    ],
)
def test_bad_groups_name_the_cause(groups, options, message):
    with pytest.raises(InputError, match=message):
        find_differential(GENES, groups, **options)


def test_on_a_cluster(client):
    rows = GENES.copy()
    rows[5, 5] = np.nan
    check(find_differential(rows, GROUPS, top=30, client=client), rows, 30)


def test_a_difference_planted_in_real_genotypes_ranks_first(real_data):
    from bed_reader import open_bed

    rows = open_bed(real_data("g1k_chr20.bed")).read().T
    random = np.random.default_rng(0)
    cases = random.permutation(503) < 251
    i, j = np.flatnonzero(abs(rows.mean(axis=1) - 1) < 0.1)[[0, -1]]
    # Shuffled first, or the variants linked to these two would share in the difference.
    rows[i], rows[j] = random.permutation(rows[i]), random.permutation(rows[j])
    copied = random.permutation(np.flatnonzero(cases))[:176]
    rows[j, copied] = rows[i, copied]

    found = find_differential(rows, cases, top=1)
    assert (found.i[0], found.j[0]) == (i, j)
    assert abs(found.score[0]) == pytest.approx(0.7, abs=0.1)
    assert abs(find_differential(rows, random.permutation(cases), top=1).score[0]) < 0.5
