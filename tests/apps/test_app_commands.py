import io
import json
import re
from pathlib import Path

import app_oracles as oracle
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner

import mspp_dask
from mspp_dask.cli import parser

GENES = pd.DataFrame(
    oracle.families(0, 40, 24, kinds=4, noise=0.7),
    pd.Index([f"g{k}" for k in range(40)], name="gene"),
    [f"s{k}" for k in range(24)],
)
SERIES = np.random.default_rng(0).normal(size=400).cumsum()
GROUPS = ["ill", "well"] * 12


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    GENES.to_csv("genes.csv")
    pd.DataFrame({"level": SERIES}).to_csv("series.csv", index=False)
    pd.DataFrame({"sample": GENES.columns, "group": GROUPS}).to_csv("groups.csv", index=False)


def mspp(line):
    result = CliRunner().invoke(parser.mspp, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def table(line):
    return pd.read_csv(io.StringIO(mspp(line).stdout))


@pytest.mark.parametrize(
    ("command", "function", "source", "options"),
    [
        ("motifs", "find_motifs", "series.csv", {"window": 20, "top": 2}),
        ("profile", "matrix_profile", "series.csv", {"window": 20, "exclusion": 9}),
        ("discords", "find_discords", "series.csv", {"window": 20, "top": 2}),
        ("matches", "find_matches", "series.csv", {"window": 20, "at": 50}),
        ("network", "find_network", "genes.csv", {"threshold": 0.8}),
        ("prune", "prune_features", "genes.csv", {"threshold": 0.7}),
        ("dedup", "find_duplicates", "genes.csv", {"threshold": 1.5}),
        ("cluster", "find_clusters", "genes.csv", {"clusters": 4}),
        ("outliers", "find_outliers", "genes.csv", {"neighbors": 2}),
        ("differential", "find_differential", "genes.csv", {"groups": "groups.csv", "top": 9}),
    ],
)
def test_function_command_and_job_file_agree(client, command, function, source, options):
    wanted = getattr(mspp_dask, function)(source, **options).to_frame()
    assert len(wanted) > 1
    flags = " ".join(f"--{name} {value}" for name, value in options.items())
    pd.testing.assert_frame_equal(table(f"{command} {source} {flags}"), wanted, check_dtype=False)
    count = (
        "windows: +381" if "window" in options else f"points: +{24 if command == 'prune' else 40}"
    )
    assert re.search(count, mspp(f"{command} {source} {flags} --dry-run").stdout)
    job = {"command": command, "input": source, "output": "out.parquet", "state": "state"}
    job["scheduler"] = client.scheduler.address
    Path("job.yaml").write_text(yaml.safe_dump(job | options))
    mspp("run job.yaml")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), wanted, check_dtype=False)
    assert json.loads(Path("out.parquet.report.json").read_text())["recall"] >= 0.999
    assert "up to date" in mspp("run job.yaml").stderr


def test_the_plot_shows_each_motif():
    from matplotlib import rc_context

    with rc_context({"svg.fonttype": "none"}):
        found = table("motifs series.csv --window 20 --top 2 --plot motifs.svg")
    drawn = Path("motifs.svg").read_text()
    assert all(f">at {offset}<" in drawn for offset in [*found.i, *found.j])


def test_a_network_as_graphml_with_its_nodes():
    mspp("network genes.csv --top 30 -o net.graphml --nodes nodes.csv")
    graph, nodes = nx.read_graphml("net.graphml"), pd.read_csv("nodes.csv")
    degrees = {graph.nodes[node]["name"]: degree for node, degree in graph.degree}
    assert degrees == dict(zip(nodes.name, nodes.degree, strict=True))
    assert graph.number_of_edges() == 30


def test_centroids_are_written_by_attribute():
    labels = table("cluster genes.csv --clusters 4 --centroids centroids.csv").cluster.to_numpy()
    centroids = pd.read_csv("centroids.csv", index_col="attribute")
    np.testing.assert_allclose(centroids.cluster_1, GENES[labels == 1].mean(), atol=1e-6)


def test_plink_lists_hold_distant_linked_variants():
    from bed_reader import to_bed

    genotypes = np.random.default_rng(0).binomial(2, 0.4, (200, 4)).astype(float)
    genotypes[:, 3] = 2 - genotypes[:, 0]
    about = {"sid": ["rs1", "rs2", "rs2", "rs4"], "chromosome": ["1", "1", "1", "9"]}
    to_bed("study.bed", genotypes, about)
    mspp("prune study.bed --r2 0.5")
    assert Path("study.prune.in").read_text() == "rs1\nrs2\nrs2\n"
    assert Path("study.prune.out").read_text() == "rs4\n"
    Path("first.txt").write_text("rs4 1\n")
    mspp("prune study.bed --r2 0.5 --priorities first.txt -o ld.v2.csv.gz")
    assert Path("ld.v2.prune.out").read_text() == "rs1\n"


NAMED = [f"{name},{group}" for name, group in zip(GENES.columns, GROUPS, strict=True)]


@pytest.mark.parametrize(
    ("lines", "more"),
    [
        (GROUPS, ""),
        (["status", *GROUPS], ""),
        (NAMED, ""),
        (["sample,status", *NAMED[::-1], "other,ill"], ""),
        (["sample,batch,status", *(row.replace(",", ",b,") for row in NAMED)], "--group-by status"),
        ([row.replace(",", ",b,") for row in NAMED], "--group-by 2"),
        (["FID IID PHENO", *(f"0 {row}".replace(",", " ") for row in NAMED)], ""),
        ([f"{row.partition(',')[0]},{row}" for row in NAMED[::-1]], ""),
        (["status,sample", *(",".join(row.split(",")[::-1]) for row in NAMED[::-1])], ""),
        ([f"  f{k} {row}".replace(",", "  ") for k, row in enumerate(NAMED[::-1])], ""),
        ([f"{row}," for row in ["sample,status", *NAMED]], ""),
    ],
)
def test_every_usual_table_of_groups_gives_one_answer(lines, more):
    Path("mine.csv").write_text("\n".join(lines) + "\n")
    wanted = mspp_dask.find_differential("genes.csv", GROUPS, top=5)
    found = table(f"differential genes.csv --groups mine.csv --top 5 {more}")
    np.testing.assert_allclose(found.score, wanted.score)


@pytest.mark.parametrize(
    ("lines", "more", "message"),
    [
        (["sample,status"], "", "lists no samples"),
        ([row.replace(",", ",b,") for row in NAMED], "", "Choose one with --group-by"),
        (["sample,status", *(f"X{row}" for row in NAMED)], "--group-by status", "such as 'Xs0'"),
        ([*NAMED, "s2,well"], "", "give 's2' both"),
    ],
)
def test_a_doubtful_table_of_groups_is_refused(lines, more, message):
    Path("mine.csv").write_text("\n".join(lines) + "\n")
    with pytest.raises(mspp_dask.InputError, match=message):
        mspp(f"differential genes.csv --groups mine.csv {more}")


def test_samples_without_a_group_and_features_without_a_priority_are_counted():
    Path("mine.csv").write_text("\n".join(NAMED[2:]) + "\n")
    assert "2 samples in neither group" in mspp("differential genes.csv --groups mine.csv").stderr
    Path("mine.csv").write_text("name,rank\ns1,3\nS2,2\n")
    assert "23 have no priority" in mspp("prune genes.csv --priorities mine.csv").stderr
