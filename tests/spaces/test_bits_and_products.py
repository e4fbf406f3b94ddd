"""Jaccard, Hamming and the inner product, against full tables of scores."""

import numpy as np
import pytest
import scipy.sparse

from mspp_dask import InputError, find_duplicates, find_pairs, open_matrix
from mspp_dask.execution.executor import Executor
from mspp_dask.methods.bit_slices.method import BitSlices
from mspp_dask.search.search import Search
from mspp_dask.settings import SearchSettings

SURE = 1 - 1e-9


def fingerprints(points, bits, density=0.15, seed=0):
    """Families of rows of different densities, with some copies and an empty row."""
    random = np.random.default_rng(seed)
    x = random.random((points // 6, bits)) < density * random.uniform(0.3, 2, (points // 6, 1))
    x = x[random.integers(len(x), size=points)]
    x ^= random.random(x.shape) < density * random.uniform(0, 0.3, (points, 1))
    x[[5, 6, 9]], x[7] = x[2], False
    return x


def vectors(points, attributes, seed=0):
    """Whole numbers, so that every product is exact, in rows of very different lengths."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((points, 6)) @ random.standard_normal((6, attributes))
    x = np.rint((x + 0.3 * random.standard_normal(x.shape)) * random.lognormal(2, 0.5, (points, 1)))
    x[[5, 6, 9]], x[7] = x[2], 0
    return x


def table_of(x, y, metric):
    x, y = x.astype(float), y.astype(float)
    both, total = x @ y.T, np.add.outer(x.sum(axis=1), y.sum(axis=1))
    if metric == "jaccard":
        return np.where(np.outer(x.any(1), y.any(1)), both / np.maximum(total - both, 1), np.nan)
    return both if metric == "dot" else total - 2 * both


def expected(
    x,
    metric,
    against=None,
    absolute=False,
    top=None,
    threshold=None,
    neighbors=None,
    unwanted=False,
):
    table = table_of(x, x if against is None else against, metric)
    sign = 1 if metric == "hamming" else -1
    losses = np.where(unwanted, np.nan, sign * (np.abs(table) if absolute else table))
    if against is None:
        losses[np.eye(len(x), dtype=bool) if neighbors else np.tri(len(x), dtype=bool)] = np.nan
    losses[losses > (np.inf if threshold is None else sign * threshold)] = np.nan
    if neighbors:
        j = np.argsort(losses, axis=1, kind="stable")[:, :neighbors].ravel()
        i = np.repeat(np.arange(len(x)), neighbors)
    else:
        i, j = np.nonzero(losses <= np.sort(losses, axis=None)[top] if top else losses == losses)
        order = np.argsort(losses[i, j], kind="stable")[:top]
        i, j = i[order], j[order]
    return [(a, b, table[a, b]) for a, b in zip(i, j, strict=True) if losses[a, b] == losses[a, b]]


def listed(pairs):
    return [pair[:3] for pair in pairs]


CASES = {
    "jaccard": (fingerprints(1300, 166), 0.7),
    "hamming": (fingerprints(1300, 200, 0.4), 30),
    "dot": (vectors(1300, 140), 200_000),
}


@pytest.mark.parametrize("two_sets", [False, True])
@pytest.mark.parametrize("question", ["top", "threshold", "neighbors"])
@pytest.mark.parametrize("metric", CASES)
def test_every_method_gives_the_answer_of_the_full_table(metric, question, two_sets):
    x, threshold = CASES[metric]
    options = {question: {"top": 500, "threshold": threshold, "neighbors": 4}[question]}
    if two_sets:
        x, options["against"] = x[:600], x[4:]
    wanted = expected(x, metric, **options)

    assert len(wanted) >= 100
    for method in ["exact"] if metric == "dot" else ["exact", "scan", "hash"]:
        found = find_pairs(x, metric=metric, method=method, recall=SURE, **options)
        assert listed(found) == wanted, method


@pytest.mark.parametrize("metric", CASES)
def test_blocks_on_a_cluster_give_the_same_answer(metric, client):
    x = CASES[metric][0]
    data, packed = (x, False) if metric == "dot" else (np.packbits(x, axis=1), True)

    found = find_pairs(
        data, metric=metric, packed=packed, neighbors=3, recall=1, memory="16MB", client=client
    )

    assert listed(found) == expected(x, metric, neighbors=3)


@pytest.mark.parametrize("metric", ["jaccard", "hamming"])
def test_rows_with_more_set_bits_than_the_filter_counts(metric):
    x = fingerprints(90, 12_000, 0.4)

    assert listed(find_pairs(x, metric=metric, top=99)) == expected(x, metric, top=99)


@pytest.mark.parametrize("method", ["exact", "scan"])
def test_thresholds_are_inclusive_on_ratios(method):
    x = np.tri(50, dtype=bool)  # Rows i and j have the index (i + 1) / (j + 1).
    for threshold, share in [(0.7, (7, 10)), (0.1, (1, 10)), (0.55, (11, 20)), (1 / 3, (1, 3))]:
        found = find_pairs(x, metric="tanimoto", threshold=threshold, method=method, recall=SURE)

        ends = [(i, j) for j in range(50) for i in range(j)]
        wanted = {(i, j) for i, j in ends if (i + 1) * share[1] >= (j + 1) * share[0]}
        assert {pair[:2] for pair in found} == wanted


@pytest.mark.parametrize("metric", ["jaccard", "hamming"])
def test_every_form_of_the_bits_gives_one_answer(metric):
    import dask.array as da

    x = fingerprints(200, 64)
    packed, wanted = np.packbits(x, axis=1), expected(x, metric, against=x[:50], top=99)
    forms = [x.astype(np.int64), x.astype(np.float32), scipy.sparse.csr_array(x * 1.0)]
    integers = [packed, packed.view("u2").astype(">u2"), packed.view("u8").ravel()]
    integers.append(da.from_array(packed.view("u4"), chunks=(70, 1)))

    for form in forms + [3 * x] * (metric == "jaccard"):
        assert listed(find_pairs(form, against=x[:50], metric=metric, top=99)) == wanted
    for form in integers:
        found = find_pairs(form, against=x[:50], metric=metric, packed=True, top=99)
        assert listed(found) == wanted


@pytest.mark.parametrize(
    ("metric", "value", "message"),
    [
        ("jaccard", -1, "negative"),
        ("jaccard", np.inf, "infinity"),
        ("hamming", 2, "other than 0 and 1"),
        ("hamming", 0.5, "other than 0 and 1"),
        ("dot", 1e200, "1e150"),
        *((metric, np.nan, "missing values") for metric in CASES),
    ],
)
def test_a_value_that_has_no_score_is_refused_by_name(metric, value, message):
    import pandas as pd

    frame = pd.DataFrame(np.tri(3), index=["a", "b", "c"], columns=["x", "y", "z"])
    frame.loc["b", "z"] = value

    with pytest.raises(InputError, match=rf"row 1 \(b\).*{message}"):
        find_pairs(frame, metric=metric)
    if np.isnan(value):
        skipped = find_pairs(frame, metric=metric, missing="skip")
        assert [pair[:2] for pair in skipped] == [(0, 2)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "jaccard", "threshold": -0.1}, "Give 0 to 1"),
        ({"metric": "jaccard", "absolute": True}, "no sign"),
        ({"metric": "hamming", "log1p": True}, "no meaning"),
        ({"metric": "hamming", "packed": True}, "unsigned integers"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        find_pairs(np.eye(3), **options)


@pytest.mark.parametrize(
    "options",
    [{"threshold": 4}, {"threshold": 3, "partitions": 3}, {"threshold": 2, "neighbors": 2}],
    ids=str,
)
def test_pigeonhole_rounds_miss_nothing(monkeypatch, options):
    monkeypatch.setattr(BitSlices, "estimate", lambda *known: None)  # It wins on so few points.
    x = fingerprints(1300, 60, 0.3)

    found = find_pairs(x, metric="hamming", method="exact", **options)

    assert found.report.plan["rounds"] > 1
    question = {key: options[key] for key in options.keys() - {"partitions"}}
    assert listed(found) == expected(x, "hamming", **question)


@pytest.mark.parametrize("metric", CASES)
@pytest.mark.parametrize("choice", ["within", "across"])
def test_neighbors_within_a_threshold_and_a_pair_set(metric, choice):
    x, threshold = CASES[metric]
    labels = np.arange(len(x)) % (3 if choice == "across" else 30)
    options = {"threshold": threshold, "neighbors": 3}

    found = find_pairs(x, metric=metric, recall=1, **options, **{choice: labels})

    unwanted = (labels[:, None] == labels) == (choice == "across")
    assert listed(found) == expected(x, metric, unwanted=unwanted, **options)


@pytest.mark.parametrize("method", ["scan", "hash"])
@pytest.mark.parametrize(("metric", "threshold"), [("jaccard", 0.6), ("hamming", 20)])
def test_pairs_at_the_threshold_are_found_as_often_as_promised(metric, threshold, method):
    order = np.random.default_rng(0).permuted(np.tile(np.arange(256), (400, 1)), axis=1)
    x = np.vstack([order < 40, (order >= 10) & (order < 50)])  # They share 30 of 50 bits.

    options = {"metric": metric, "threshold": threshold, "method": method, "recall": 0.8}
    found = [len(find_pairs(x, seed=seed, **options)) / 400 for seed in range(6)]

    assert 0.78 < np.mean(found) < 0.99


@pytest.mark.parametrize("scale", [2.0**-200, 1, 2.0**200])
@pytest.mark.parametrize(
    "options", [{"top": 50, "absolute": True}, {"threshold": -3000}, {"neighbors": 2}], ids=str
)
def test_products_of_any_sign_and_size(options, scale):
    x = vectors(150, 140) * scale
    x[3] *= 2.0**70
    options = {k: v * scale**2 if k == "threshold" else v for k, v in options.items()}

    assert listed(find_pairs(x, metric="dot", **options)) == expected(x, "dot", **options)


@pytest.mark.parametrize("method", ["exact", "scan", "hash"])
@pytest.mark.parametrize(
    "options", [{"top": 300, "absolute": True}, {"threshold": 8e5}, {"neighbors": 2}], ids=str
)
def test_products_of_rows_of_about_one_length(options, method):
    x = vectors(1100, 40)
    x = np.rint(1000 * x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1))

    found = find_pairs(x, metric="dot", method=method, recall=SURE, **options)

    assert listed(found) == expected(x, "dot", **options)


def test_one_long_row_among_rows_of_one_length():
    x = np.random.default_rng(0).choice([-1.0, 1.0], (1100, 40))
    x[-1] *= 9

    assert listed(find_pairs(x, metric="dot", top=50)) == expected(x, "dot", top=50)


def test_float32_rounding_loses_no_product():
    x = 2.0**20 + np.random.default_rng(0).integers(8, size=(700, 140))

    assert listed(find_pairs(x, metric="dot", top=50)) == expected(x, "dot", top=50)


@pytest.mark.parametrize("metric", CASES)
def test_dedup_keeps_each_row_that_is_far_from_the_kept_ones(metric):
    x, threshold = CASES[metric][0][:300], CASES[metric][1]
    table = table_of(x, x, metric)
    close = table <= threshold if metric == "hamming" else table >= threshold
    leaders = []
    for i in range(len(x)):
        leaders.append(next((j for j in range(i) if leaders[j] == j and close[i, j]), i))

    found = find_duplicates(x, metric=metric, threshold=threshold, recall=1)

    assert found.kept_i.tolist() == leaders
    assert np.array_equal(found.score[~found.keep], table[found.i, leaders][~found.keep])


def test_dedup_without_a_threshold():
    x = [[1, 0], [1, 1], [1, 0]]

    for metric in "jaccard", "hamming":
        assert find_duplicates(x, metric=metric).kept_i.tolist() == [0, 1, 0]
    with pytest.raises(InputError, match="Give a threshold"):
        find_duplicates(x, metric="dot")


class Saves(list):
    """Keeps every checkpoint, and gives back the first."""

    save = list.append

    def load(self):
        return self[0] if self else None


@pytest.mark.parametrize(
    ("metric", "method"),
    [("jaccard", "exact"), ("jaccard", "hash"), ("hamming", "scan"), ("dot", "exact")],
)
def test_a_search_resumes(metric, method):
    x, saves = CASES[metric][0], Saves()
    settings = SearchSettings(metric=metric, method=method, top=300, recall=SURE)

    for _ in range(2):
        found = Search(open_matrix(x), settings, Executor(), checkpoint=saves).collect()

    assert "Resumed after 1" in found.report.summary()
    assert listed(found) == expected(x, metric, top=300)
