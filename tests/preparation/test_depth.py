import dask.array as da
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse

import mspp_dask as mspp
from mspp_dask.cli import parser


def simulate(genes, cells, level=1.5):
    """Counts of independent genes in cells of unequal depth."""
    random = np.random.default_rng(0)
    return random.poisson(
        np.outer(random.lognormal(level, 1.2, genes), random.lognormal(0, 0.6, cells))
    )


def residuals(counts):
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    return (counts - expected) / np.sqrt(np.maximum(expected + expected**2 / 100, 0.04))


COUNTS = simulate(60, 80)


@pytest.mark.parametrize(("level", "log1p"), [(1.5, False), (1.5, True), (-2, False), (-4, False)])
def test_independent_genes_have_no_significant_edge(level, log1p):
    found = mspp.find_network(simulate(300, 2000, level), log1p=log1p)
    assert found.q_value.min() > 0.05
    assert "Removed sequencing depth" in found.report.summary()


def test_sparse_genes_do_not_differ_by_chance_but_a_shared_cell_type_shows():
    counts = simulate(300, 2000, -3)
    assert mspp.find_differential(counts, np.arange(2000) % 2).q_value.min() > 0.05
    counts[:2] = np.random.default_rng(1).poisson(2, (2, 2000)) * (np.arange(2000) < 40)
    found = mspp.find_network(counts)
    assert (found.i[0], found.j[0]) == (0, 1) and found.q_value[0] < 1e-3


def test_real_coexpression_survives_and_none_keeps_the_depth():
    counts = simulate(100, 500)
    program = np.random.default_rng(1).lognormal(0, 0.5, 500) * counts.mean(axis=0)
    counts[[3, 7]] = np.random.default_rng(2).poisson(program, (2, 500))
    found = mspp.find_network(counts, top=5)
    assert (found.i[0], found.j[0]) == (3, 7) and found.q_value[0] < 1e-9
    assert mspp.find_network(counts, top=100, normalize="none").score.min() > 0.8


def test_a_group_with_more_uneven_depth_is_not_differential():
    random, first = np.random.default_rng(0), np.arange(600) < 300
    depth = random.lognormal(0, np.where(first, 0.6, 0.05))
    counts = random.poisson(np.outer(random.lognormal(2, 1, 100), depth))
    assert mspp.find_differential(counts, first).q_value.min() > 0.05
    assert mspp.find_differential(counts, first, normalize="none").q_value.max() < 1e-9


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (mspp.find_pairs, {"metric": "pearson"}),
        (mspp.find_pairs, {"points": "columns"}),
        (mspp.find_outliers, {}),
        (mspp.find_network, {"points": "columns"}),
        (mspp.prune_features, {"threshold": 0.3}),
        (mspp.find_duplicates, {"threshold": 0.3, "metric": "pearson"}),
        (mspp.find_differential, {"groups": np.arange(80) < 40, "min_samples": 0}),
        (mspp.find_clusters, {"clusters": 2}),
    ],
)
def test_every_command_searches_the_residuals(function, options):
    found = function(COUNTS, normalize="counts", **options).to_frame()
    wanted = function(residuals(COUNTS), **options).to_frame()
    columns = wanted.columns.difference(["p_value", "q_value"])  # Those depend on the zeros.
    pd.testing.assert_frame_equal(found[columns], wanted[columns])


@pytest.mark.parametrize("scale", [1, 0.37])
def test_chunks_and_workers_do_not_change_the_table(client, scale):
    counts = simulate(900, 700) * float(scale)
    counts[5, 5] = np.nan
    options = {"normalize": "counts", "metric": "pearson", "top": 20}
    wanted = list(mspp.find_pairs(counts, **options))
    assert list(mspp.find_pairs(counts, memory="16MB", **options)) == wanted
    for form in da.from_array(counts, (37, 101)), sparse.csr_array(counts):
        assert list(mspp.find_pairs(form, client=client, **options)) == wanted


def test_two_sets_share_their_totals():
    found = mspp.find_pairs(COUNTS[:1], against=COUNTS[1:], normalize="counts", top=3)
    whole = residuals(COUNTS)
    np.testing.assert_allclose(
        list(found), list(mspp.find_pairs(whole[:1], against=whole[1:], top=3))
    )


def test_filters_see_the_counts_and_empty_samples_do_no_harm():
    counts = np.pad(COUNTS, ((0, 1), (0, 1)))
    counts[-1, :2] = 1
    found = mspp.find_pairs(counts, normalize="counts", min_nonzero=3)
    assert found.report.left_out == {"fewer than 3 non-zero values": [60]}
    assert mspp.find_network(counts).report.left_out["seen in fewer than 10 samples"][-1] == 60


@pytest.mark.parametrize(
    "values",
    [COUNTS % 3, COUNTS % 5 + 1, COUNTS - 1, COUNTS * 0.3, COUNTS * 10**7, COUNTS[:5]],
    ids=["genotypes", "ratings", "negative", "fractions", "intensities", "five genes"],
)
def test_other_values_are_left_as_they_are(values):
    assert np.array_equal(
        mspp.find_network(values).score, mspp.find_network(values, normalize="none").score
    )


def test_what_cannot_be_normalised_is_refused():
    with pytest.raises(mspp.InputError, match="negative"):
        mspp.find_pairs(COUNTS - 1, normalize="counts")
    with pytest.raises(mspp.InputError, match="cannot be removed from the ranks"):
        mspp.find_network(COUNTS, metric="spearman")


def test_appended_rows_start_afresh(tmp_path):
    path, output = tmp_path / "counts.npy", tmp_path / "pairs.csv"
    line = f"pairs {path} --normalize counts --top 9 --state {tmp_path / 'state'} -o {output}"
    for rows in 30, 60:
        np.save(path, COUNTS[:rows])
        assert CliRunner().invoke(parser.mspp, line.split()).exit_code == 0
    wanted = mspp.find_pairs(residuals(COUNTS), top=9)
    np.testing.assert_allclose(pd.read_csv(output).score, wanted.score)
