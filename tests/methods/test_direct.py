"""The search for points with few partners, on dense rows and on genotypes."""

import naive
import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

from mspp_dask import InputError, find_pairs, ingest, prune_features
from mspp_dask.search import method

QUESTIONS = [{"top": 40}, {"neighbors": 7}]


@pytest.mark.parametrize("question", QUESTIONS, ids=str)
@pytest.mark.parametrize(
    ("metric", "scale", "offset"),
    [
        ({"metric": "euclidean"}, 1, 1e9),
        ({"metric": "euclidean"}, 1e-30, 0),
        ({"metric": "euclidean"}, 1e30, 0),
        ({"metric": "cosine", "absolute": True}, 1, 0),
        ({"metric": "pearson"}, 1, 1e6),
    ],
)
def test_a_few_queries_need_no_pilot(metric, scale, offset, question):
    rows = np.random.default_rng(0).normal(size=(9000, 70)) * scale + offset
    rows[100:150], rows[7] = rows[3], offset

    pairs = find_pairs(rows[:20], against=rows[20:], **metric, **question)

    assert pairs.report.plan == {"direct": True}
    assert "pilot" not in pairs.report.seconds
    table = naive.scores(rows[:20] / scale, rows[20:] / scale, metric["metric"])
    losses = table * scale if metric["metric"] == "euclidean" else -table
    losses = -np.abs(table) if "absolute" in metric else losses
    best = np.sort(losses)[:, :7] if "neighbors" in question else np.sort(losses, None)[:40]
    np.testing.assert_allclose(losses[pairs.i, pairs.j], best[best == best], rtol=1e-9)


def test_every_row_is_still_checked():
    rows = np.random.default_rng(0).normal(size=(500, 8)).astype(np.float32)
    rows[3], rows[4, 2] = 0, np.nan

    pairs = find_pairs(rows[4:6], against=rows, metric="cosine", neighbors=2)

    naive.check(pairs, rows[4:6], against=rows, metric="cosine", neighbors=2)
    assert pairs.report.left_out == {"all zero, in the second set": [3]}
    rows[499, 0] = np.inf
    with pytest.raises(InputError, match=r"row 499 .* holds infinity"):
        find_pairs(rows[:1], against=rows)


@pytest.mark.parametrize("question", [{"threshold": 3.0}, {"neighbors": 3}, {"top": 5000}], ids=str)
def test_the_table_does_not_depend_on_memory_or_workers(question, client):
    random = np.random.default_rng(0)
    rows, groups = random.integers(4, size=(8000, 6)), random.integers(100, size=8000)

    whole = find_pairs(
        rows.astype(float), within=groups, method="scan", recall=1 - 1e-9, **question
    )
    cut = find_pairs(rows, within=groups, memory="16MB", client=client, **question)

    assert cut.report.plan == {"direct": True}
    assert list(cut) == list(whole)


@pytest.mark.parametrize("queries", [0, 5])
def test_a_long_search_is_cut_into_steps(monkeypatch, queries):
    rows = np.random.default_rng(0).normal(size=(3000, 5))
    options = {"only": np.arange(3000) < queries} if queries else {"within": np.arange(3000) % 31}
    whole = find_pairs(rows, neighbors=3, **options)
    monkeypatch.setattr(method, "STEP_COST", 1e5)

    assert list(find_pairs(rows, neighbors=3, **options)) == list(whole)
    assert len(whole) == 3 * (queries or 3000)


@pytest.fixture(scope="module")
def variants(tmp_path_factory):
    """Linked variants on two chromosomes: rare, common and constant ones, with missing calls."""
    random = np.random.default_rng(0)
    alleles = np.empty((400, 2, 101), bool)
    for k in range(400):
        fresh = random.random((2, 101)) < random.choice([0.01, 0.1, 0.5, 0.95])
        alleles[k] = np.where(
            random.random((2, 101)) < (0.1 if k % 5 else 1), fresh, alleles[k - 1]
        )
    calls = alleles.sum(axis=1).astype(float)
    calls[::7] = 2 - calls[::7]
    calls[random.random(calls.shape) < random.choice([0, 0.02, 0.3], (400, 1))] = np.nan
    chromosomes, positions = np.repeat(["1", "2"], 200), random.integers(1, 9000, 400)
    path = tmp_path_factory.mktemp("variants") / "x.bed"
    to_bed(path, calls.T, properties={"chromosome": chromosomes, "bp_position": positions})
    near = (abs(np.subtract.outer(positions, positions)) <= 2000) & np.equal.outer(
        chromosomes, chromosomes
    )
    np.fill_diagonal(near, False)
    return path, np.where(near, pd.DataFrame(calls.T).corr(min_periods=51), np.nan), positions


@pytest.mark.parametrize("r2", [0.0, 0.0412, 0.5003])
def test_linkage_needs_no_other_option(variants, r2):
    path, scores, positions = variants

    table = find_pairs(path, r2=r2, max_apart="2kb").columns()

    i, j = table["i"], table["j"]
    assert sorted(zip(i, j, strict=True)) == list(map(tuple, np.argwhere(np.triu(scores**2 >= r2))))
    np.testing.assert_allclose(table["score"], scores[i, j], atol=1e-12)
    np.testing.assert_array_equal(table["position_j"], positions[j])
    assert set(table["chromosome_i"]) == {"1", "2"}


@pytest.mark.parametrize("options", [{"neighbors": 2}, {"top": 99, "maf": 0.1, "missing": "skip"}])
def test_bits_give_the_answer_of_dense_rows(variants, options):
    bits, dense = (
        find_pairs(
            variants[0], metric="pearson", max_apart=2000, method=name, recall=1 - 1e-9, **options
        )
        for name in ("auto", "scan")
    )

    np.testing.assert_allclose(bits.score, dense.score, atol=1e-12)
    assert bits.report.left_out == dense.report.left_out


def test_genotypes_of_another_format_give_the_same_table(variants, tmp_path):
    ingest(variants[0], store := tmp_path / "x.zarr")

    bed, other = (find_pairs(path, r2=0.1, max_apart=2000) for path in (variants[0], store))

    assert list(bed) == list(other)


def test_no_kept_variants_are_near_and_linked(variants):
    path, scores, _ = variants

    found = prune_features(path, r2=0.2003, max_apart=2000)

    kept, dropped = found.i[found.keep], ~found.keep
    assert not np.any(scores[np.ix_(kept, kept)] ** 2 >= 0.2003)
    assert dropped.any() and np.all(scores[found.i, found.kept_i][dropped] ** 2 >= 0.2003)


def test_variants_on_different_chromosomes_are_infinitely_far_apart(variants):
    far = find_pairs(variants[0], r2=0.3, min_apart=10**9)

    assert list(far) == list(find_pairs(variants[0], r2=0.3, across="chromosome"))
    assert len(far) and np.all((far.i < 200) & (far.j >= 200))
