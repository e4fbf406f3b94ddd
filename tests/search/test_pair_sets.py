"""The options that choose which pairs count, against masks built from the labels themselves."""

import shutil
from datetime import timedelta

import naive
import numpy as np
import pandas as pd
import pytest
from samples import METHODS, SURE, structured
from scipy import sparse
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from mspp_dask import InputError, find_duplicates, find_network, find_pairs, ingest
from mspp_dask.methods.tiles import task

COUNT = 1700
X = structured(COUNT, 12)
X[100:130] = X[5]
RANDOM = np.random.default_rng(0)
LABELS = {
    "tiny": np.where(RANDOM.random(COUNT) < 0.02, np.nan, RANDOM.integers(150, size=COUNT)),
    "large": RANDOM.choice(4, COUNT, p=[0.45, 0.35, 0.1, 0.1]),
    "time": RANDOM.integers(900, size=COUNT),
    "depth": RANDOM.integers(300, size=COUNT) / 10,
}
FRAME = pd.DataFrame(X).add_prefix("x").assign(**LABELS)
CHOICES = [
    {"within": "tiny"},
    {"within": "large", "across": "tiny"},
    {"across": "large"},
    {"position": "time", "max_apart": 20},
    {"position": "depth", "min_apart": 0.2, "max_apart": 0.7, "within": "large"},
    {"position": "time", "min_apart": 700, "only": [5, 101, *range(300, 500)], "across": "large"},
]
QUESTIONS = [{"top": 400}, {"threshold": 4.0}, {"neighbors": 3}, {"neighbors": 3, "threshold": 4.0}]


def wanted(choice, neighbors=False):
    mask = np.ones((COUNT, COUNT), bool)
    gaps = {name: abs(np.subtract.outer(values, values)) for name, values in LABELS.items()}
    if "within" in choice:
        mask &= gaps[choice["within"]] == 0
    if "across" in choice:
        mask &= gaps[choice["across"]] > 0
    if "position" in choice:
        apart = gaps[choice["position"]]
        mask &= (choice.get("min_apart", 0) <= apart) & (apart <= choice.get("max_apart", np.inf))
    if "only" in choice:
        chosen = np.isin(range(COUNT), choice["only"])
        mask &= chosen[:, None] | (chosen & (not neighbors))
    return mask


def assert_answer(pairs, table, one_set, top=None, threshold=np.inf, neighbors=None):
    """`table` has the distance of each wanted pair, and NaN for the others."""
    if one_set:
        table[np.diag_indices(len(table)) if neighbors else np.tril_indices(len(table))] = np.nan
    table[table > threshold] = np.nan
    best = np.sort(table, axis=1)[:, :neighbors] if neighbors else np.sort(table[table >= 0])[:top]
    np.testing.assert_allclose(pairs.score, best[best >= 0], atol=1e-9)
    np.testing.assert_allclose(pairs.score, table[pairs.i, pairs.j], atol=1e-9)
    assert len(set(zip(pairs.i, pairs.j, strict=True))) == len(pairs) > 0


@pytest.mark.parametrize("question", range(len(QUESTIONS)))
@pytest.mark.parametrize("choice", range(len(CHOICES)))
@pytest.mark.parametrize("method", METHODS)
def test_every_method_and_question_honours_the_choice(method, choice, question):
    split = 600 if (choice + question + len(method)) % 2 else None
    choice, question = CHOICES[choice], QUESTIONS[question]
    left, right = (FRAME[:split], FRAME[split:]) if split else (FRAME, None)

    pairs = find_pairs(
        left, against=right, columns="x*", method=method, recall=SURE, **choice, **question
    )

    table = np.where(wanted(choice, "neighbors" in question), cdist(X, X), np.nan)[:split, split:]
    assert_answer(pairs, table, not split, **question)
    count = wanted(choice)[:split, split:].sum() if split else np.triu(wanted(choice), 1).sum()
    assert f"The restrictions leave {count:,} pairs to choose from." in pairs.report.notes


@pytest.mark.parametrize("choice", CHOICES[::2], ids=str)
def test_the_choice_holds_for_missing_values_and_in_little_memory(choice):
    values = np.where(np.random.default_rng(1).random(X.shape) < 0.01, np.nan, X)
    present, filled = (values == values) * 1.0, np.nan_to_num(values)
    squares = sum(
        np.subtract.outer(x, x) ** 2 * np.outer(p, p)
        for x, p in zip(filled.T, present.T, strict=True)
    )
    table = np.where(wanted(choice), np.sqrt(squares * 12 / (present @ present.T)), np.nan)
    arrays = {key: LABELS.get(value, value) for key, value in choice.items()}

    assert_answer(
        find_pairs(values, neighbors=2, memory="16MB", **arrays), table, True, neighbors=2
    )


def test_a_numeric_label_is_no_value_and_a_missing_one_is_counted(tmp_path):
    (path := tmp_path / "shops.csv").write_text(
        "id,shop,x\na,1,0.5\nb,900,0.5\nc,1,2.5\nd,NA,0.5\ne,,0.5\nf,900,0.5\n"
    )

    pairs = find_pairs(path, within="shop", carry="shop")

    assert list(pairs) == [(1, 5, 0.0), (0, 2, 2.0)]
    assert pairs.columns()["shop_i"].tolist() == ["900", "1"]
    assert pairs.report.left_out == {"no shop": [3, 4]}
    assert list(find_pairs(path, within="shop", distinct=True)) == [(0, 2, 2.0)]
    assert list(find_pairs(path, across="shop", only="c")) == [(1, 2, 2.0), (2, 5, 2.0)]


def test_labels_of_two_sets_are_matched_by_value(tmp_path):
    (path := tmp_path / "first.csv").write_text("shop,x\n7,0.5\n8,0.5\n")
    second = pd.DataFrame({"shop": [8.0, np.nan, 7.0], "x": [1.5, 0.5, 2.5]})

    pairs = find_pairs(path, against=second, within="shop")

    assert list(pairs) == [(1, 0, 1.0), (0, 2, 2.0)]
    assert pairs.report.left_out == {"no shop, in the second set": [1]}
    arrays = find_pairs([[0], [1]], against=[[5], [7]], within=(["NA", "b"], ["b", "NA"]))
    assert list(arrays) == [(1, 0, 4.0), (0, 1, 7.0)]


STEPS = np.array([0, 1, 3])
TIMES = np.datetime64("2024-01-01", "ns") + STEPS


@pytest.mark.parametrize("saved", ["array", "frame", "csv", "parquet"])
@pytest.mark.parametrize(
    ("positions", "most"),
    [
        (2**62 + STEPS, 1),
        (np.array([-(2**63), -1, 2**63 - 1]), 2**63 - 1),
        (TIMES, "1ns"),
        (np.datetime64("2024-01-01") + STEPS, timedelta(days=1)),
    ],
)
def test_large_integers_and_times_stay_exact(tmp_path, saved, positions, most):
    data, label = pd.DataFrame({"at": positions, "x": [0.5, 1.5, 2.5]}), "at"
    if saved == "array":
        data, label = data[["x"]], positions
    elif saved != "frame":
        getattr(data, f"to_{saved}")(data := tmp_path / f"events.{saved}", index=False)

    assert list(find_pairs(data, position=label, max_apart=most)) == [(0, 1, 1.0)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"within": "shop"}, "have no labels"),
        ({"within": [1, 2]}, "2 values for 3 points"),
        ({"max_apart": 5}, "Name a label"),
        ({"position": STEPS}, "Add min_apart or max_apart"),
        ({"position": STEPS, "max_apart": -1}, "no distance between numbers"),
        ({"position": STEPS, "min_apart": 2, "max_apart": 1}, "more than max_apart"),
        ({"position": TIMES, "max_apart": 5}, "Give a unit"),
        ({"position": 2.0**60 + STEPS, "max_apart": 5}, "may have been rounded"),
        ({"position": list("abc"), "max_apart": 5}, "does not hold positions"),
        ({"only": [3]}, "the last is 2"),
        ({"only": "TP53"}, "have no names"),
        ({"r2": 0.5, "top": 3}, "r2 sets the threshold"),
    ],
)
def test_a_choice_that_cannot_be_met_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        find_pairs(np.eye(3), **options)


def test_r2_is_the_square_of_pearsons_correlation():
    pairs = find_pairs(X[:300], r2=0.81)

    naive.check(pairs, X[:300], metric="pearson", absolute=True, threshold=0.9)
    np.testing.assert_array_equal(pairs.columns()["r2"], pairs.score**2)


def test_points_without_duplicates_get_neighbours_where_most_points_have_them():
    values = np.r_[np.repeat(np.arange(5.0), 3), 10, 12][:, None]

    naive.check(find_pairs(values, neighbors=2), values, neighbors=2)


@pytest.mark.parametrize("threshold", [None, 3.0])
@pytest.mark.parametrize("choice", CHOICES[:5], ids=str)
def test_dedup_drops_a_row_only_for_one_that_it_may_be_paired_with(choice, threshold):
    found = find_duplicates(FRAME, columns="x*", threshold=threshold, recall=1, **choice)

    close, expected = wanted(choice) & (cdist(X, X) <= (threshold or 0)), np.arange(COUNT)
    for row in range(COUNT):
        earlier = np.flatnonzero(close[row, :row] & (expected[:row] == np.arange(row)))
        expected[row] = earlier[0] if len(earlier) else row
    np.testing.assert_array_equal(found.kept_i, expected)


def test_a_network_of_chosen_genes_counts_only_their_tests():
    genes = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 30))).add_prefix("g", axis=0)

    edges = find_network(genes, only="g3,g7", top=5, points="rows")

    assert all({3, 7} & {i, j} for i, j in zip(edges.i, edges.j, strict=True))
    assert "Of 77 pairs tested" in edges.report.summary()
    assert edges.q_value[-1] == pytest.approx(min(edges.p_value[-1] * 77 / 5, 1))


@pytest.mark.parametrize("method", ["exact", "scan"])
def test_tiles_that_hold_no_wanted_pair_are_not_visited(monkeypatch, method):
    visits, listed = [], task._visits
    monkeypatch.setattr(task, "_visits", lambda *given: visits.append(listed(*given)) or visits[-1])
    values = np.random.default_rng(0).normal(size=(40 * 512, 4))
    groups = np.arange(len(values)) % (4 if method == "exact" else 2000)  # They are interleaved.

    pairs = find_pairs(values, within=groups, method=method, top=5)

    assert np.array_equal(groups[pairs.i], groups[pairs.j])
    assert 0 < sum(map(len, visits)) <= (4 * 55 if method == "exact" else 2 * 40)  # Of 820.


@pytest.mark.parametrize("question", [{"top": 50}, {"neighbors": 1}], ids=str)
def test_a_wide_window_is_sorted_in_cells(question):
    values = np.random.default_rng(0).normal(size=(24_000, 3))
    positions = np.random.default_rng(1).permutation(len(values))

    pairs = find_pairs(values, position=positions, max_apart=5000, method="exact", **question)

    distances, others = cKDTree(values).query(values, 70)
    distances[abs(positions[others] - positions[:, None]) > 5000] = np.inf
    nearest = distances[:, 1:].min(axis=1)
    expected = np.sort(distances[:, 1:], None)[:100:2] if "top" in question else nearest
    np.testing.assert_allclose(pairs.score, expected)


def test_bits_and_sparse_rows_honour_the_choice():
    values = np.random.default_rng(0).random((COUNT, 40)) < 0.3
    table = np.where(wanted(CHOICES[1]), cdist(values, values, "cityblock"), np.nan)
    choice = {key: LABELS[name] for key, name in CHOICES[1].items()}

    for data in values, sparse.hstack([values, sparse.csr_array((COUNT, 10**5))], format="csr"):
        pairs = find_pairs(data, metric="hamming", neighbors=2, recall=1, **choice)
        assert_answer(pairs, table.copy(), True, neighbors=2)


def test_positions_follow_a_decimal_comma(tmp_path):
    path = tmp_path / "points.csv"
    path.write_text("id;at;x;y\na;1.000;0,5;1\nb;1.002,5;1,5;2\nc;9.000;2,5;3\n")
    asked = {"top": 3, "position": "at", "max_apart": 10}

    ingest(path, tmp_path / "points.zarr", labels=["at"])
    shutil.copy(path, tmp_path / "points2.csv")

    for source in (path, tmp_path / "points.zarr"):
        assert [pair[:2] for pair in find_pairs(source, **asked)] == [(0, 1)]
    assert len(find_pairs(tmp_path / "points*.csv", **asked | {"top": 15})) == 7

    path.write_text(path.read_text().replace("9.000", "9.5"))
    with pytest.raises(InputError, match="has decimal commas"):
        find_pairs(path, **asked)


def test_an_accent_is_one_label_however_it_is_encoded():
    frame = pd.DataFrame({"x": [0.5, 1.5], "site": ["K\u00f6ln", "Ko\u0308ln"]})

    assert len(find_pairs(frame, top=1, within="site")) == 1
