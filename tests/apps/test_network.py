import app_oracles as oracle
import naive
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mspp_dask import InputError, find_network
from mspp_dask.apps import network

GENES = oracle.families(0, 90, 24, kinds=4, noise=1.5) * np.resize([1, 1, -1], (90, 1))


@pytest.mark.parametrize(
    "options",
    [{"top": 200}, {"threshold": 0.7, "absolute": True}, {"threshold": 0.6, "metric": "spearman"}],
)
def test_edges_are_the_best_correlations(options):
    naive.check(find_network(GENES, **options), GENES, **{"metric": "pearson"} | options)


def test_p_values_use_the_samples_that_a_pair_shares():
    genes = np.where(np.random.default_rng(1).random(GENES.shape) < 0.05, np.nan, GENES)
    found = find_network(genes, top=60, absolute=True)
    for edge in found.to_frame().itertuples():
        shared = ~np.isnan(genes[edge.i] + genes[edge.j])
        test = stats.pearsonr(genes[edge.i, shared], genes[edge.j, shared])
        assert edge.samples == shared.sum()
        assert (edge.score, edge.p_value) == pytest.approx(tuple(test), rel=1e-6, abs=0)


def test_q_values_count_every_pair_tested():
    every = find_network(GENES, threshold=0, absolute=True)
    assert len(every) == 90 * 89 // 2
    wanted = stats.false_discovery_control(every.p_value)
    np.testing.assert_allclose(every.q_value, wanted)
    few = find_network(GENES, top=300, absolute=True)
    np.testing.assert_allclose(few.q_value[:250], wanted[:250])
    assert np.all(few.q_value >= wanted[:300] * (1 - 1e-12))


def test_a_missing_value_leaves_five_shared_samples():
    found = find_network([[0, 1, 2, 0, 1, np.nan], [2, 1, 0, 2, 1, 0]])
    assert (found.score.tolist(), found.samples.tolist()) == ([-1], [5])


@pytest.mark.parametrize("scaled", [False, True])
def test_genes_seen_in_one_sample_are_left_out_and_counted(scaled):
    levels = np.random.default_rng(0).gamma(2, size=(90, 60))
    sparse = levels * (
        np.random.default_rng(1).permuted(np.resize(np.arange(60), (90, 60)), axis=1) < 15
    )
    genes = np.vstack([np.eye(60)[[3, 3, 3]] * [[1], [2], [5]], sparse]) - 0.3 * scaled
    found = find_network(genes, top=10)
    assert found.report.left_out == {"seen in fewer than 10 samples": [0, 1, 2]}
    assert found.i.min() > 2
    assert "4,005 pairs tested" in found.report.summary()
    assert find_network(genes, top=1, min_samples=0).j[0] <= 2


@pytest.mark.parametrize("most", [10**6, 10])
def test_hubs_and_modules(most, monkeypatch):
    monkeypatch.setattr(network, "MOST_MODULE_EDGES", most)
    random = np.random.default_rng(2)
    parents, kinds = random.normal(size=(3, 60)), np.repeat([2, 0, 1], [8, 12, 10])
    found = find_network(parents[kinds] + random.normal(0, 0.4, (30, 60)), threshold=0.6)
    nodes = found.nodes
    assert nodes.module.tolist() == kinds[nodes.i].tolist()
    assert nodes.degree.tolist() == [11] * 12 + [9] * 10 + [7] * 8
    weights = found.to_networkx().degree(weight="weight")
    np.testing.assert_allclose(nodes.strength, [weights[gene] for gene in nodes.i])


def test_graphml_keeps_names_that_repeat_or_look_like_markup(tmp_path):
    names = ["<a&b>", "same", "same", "bell\x07"]
    found = find_network(pd.DataFrame(GENES[:4], names), threshold=-1)
    found.write_graphml(tmp_path / "x.graphml")
    graph = nx.read_graphml(tmp_path / "x.graphml", int)
    assert [graph.nodes[k]["name"] for k in range(4)] == [*names[:3], "bell\ufffd"]
    assert graph.edges[found.i[0], found.j[0]]["q_value"] == found.q_value[0]
    assert graph.number_of_edges() == 6


def test_no_edges_and_no_genes():
    for found in find_network(GENES, threshold=1), find_network(np.empty((0, 9))):
        assert (len(found), len(found.nodes)) == (0, 0)
        assert "q_value" in found.to_frame()
    with pytest.raises(InputError, match="takes 3"):
        find_network(GENES[:, :2])


def test_on_a_cluster(client):
    genes = np.vstack([np.eye(24)[:1], GENES])
    found = find_network(genes, top=50, client=client)
    pd.testing.assert_frame_equal(found.to_frame(), find_network(genes, top=50).to_frame())


@pytest.mark.parametrize(("name", "genes"), [("SRBCT.arff", 2308), ("pbmc68k_reduced.h5ad", 765)])
def test_formats_that_know_their_genes_have_them_as_points(real_data, name, genes):
    assert find_network(real_data(f"as_saved/{name}"), top=5).report.points == genes


def test_genes_at_a_floor_are_left_out_unless_they_mark_three_samples():
    genes = np.random.default_rng(3).normal(8, 1, (34, 12))
    genes[30:] = 2.28 + np.random.default_rng(4).random((4, 12)) / 1000
    genes[30:32, :2] += [[1, 2], [2, 4]]
    genes[32:, 9:] += [[3.4, 4.6, 4.7], [2.2, 2.6, 2.7]]
    found = find_network(genes, top=1)
    assert (found.i[0], found.j[0]) == (32, 33)
    assert found.report.left_out == {"at a floor in all but one or two samples": [30, 31]}
    assert find_network(genes, top=1, min_samples=0).i[0] == 30


def test_against_links_two_sets_on_the_samples_that_they_share():
    samples = [f"s{k}" for k in range(24)]
    genes = pd.DataFrame(GENES[:50], [f"g{k}" for k in range(50)], samples)
    proteins = pd.DataFrame(GENES[50:], [f"p{k}" for k in range(40)], samples).iloc[:, :1:-1]
    found = find_network(genes, against=proteins, shared_only=True, threshold=-1)

    r = np.corrcoef(GENES[:, 2:])[:50, 50:]
    assert len(found) == r.size
    np.testing.assert_allclose(found.score, r[found.i, found.j])
    np.testing.assert_allclose(found.q_value, stats.false_discovery_control(found.p_value))
    graph = found.to_networkx()
    assert (graph.nodes[3]["name"], graph.nodes[53]["name"], graph.nodes[53]["set"]) == (
        "g3",
        "p3",
        2,
    )
    assert graph.edges[3, 53]["score"] == pytest.approx(r[3, 3])
    partners = find_network(genes, against=proteins, shared_only=True, only="p3")
    assert (set(partners.name_j), len(partners)) == ({"p3"}, 50)


def test_against_removes_depth_only_from_the_set_of_counts():
    random = np.random.default_rng(5)
    counts = random.poisson(20 * random.lognormal(0, 0.6, 24), (40, 24))
    found = find_network(counts, against=GENES, top=30)

    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    r = np.corrcoef((counts - expected) / np.sqrt(expected + expected**2 / 100), GENES)[:40, 40:]
    np.testing.assert_allclose(found.score, np.sort(r, None)[:-31:-1])


@pytest.mark.parametrize("threshold", [0.6, 1])
def test_the_plot_names_hubs_and_modules(threshold, tmp_path):
    import matplotlib

    names = [f"$gene{k}$" for k in range(90)]
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        found = find_network(
            pd.DataFrame(GENES, names), threshold=threshold, plot=tmp_path / "x.svg"
        )
    drawn = (tmp_path / "x.svg").read_text()
    assert f"{len(found.nodes)} genes and {len(found)} edges" in drawn
    assert not len(found) or (f">{found.nodes.name[0]}<" in drawn and "module 0" in drawn)


def test_the_page_has_the_picture_and_a_changed_table_of_covariates_is_noticed(
    tmp_path, monkeypatch
):
    from click.testing import CliRunner

    from mspp_dask.cli.parser import mspp

    monkeypatch.chdir(tmp_path)
    np.save("genes.npy", GENES)
    command = "network genes.npy --covariates ages.csv --state state -o edges.csv --html page.html"
    for power in 1, 2:
        ages = pd.DataFrame({"age": np.arange(0.5, 24) ** power})
        ages.to_csv("ages.csv", index=False)
        assert CliRunner().invoke(mspp, command).exit_code == 0
        expected = find_network(GENES, covariates=ages).score
        np.testing.assert_allclose(pd.read_csv("edges.csv").score, expected)
    assert 'src="data:image/png;base64,iVBOR' in (tmp_path / "page.html").read_text()
