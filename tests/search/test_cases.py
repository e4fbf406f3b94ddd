"""Small inputs that are easy to get wrong."""

import naive
import numpy as np
import pytest
from samples import METHODS, SURE

from mspp_dask import InputError, find_pairs

NAN = np.nan


@pytest.fixture(params=["auto", *METHODS])
def find(request):
    return lambda data, **options: find_pairs(data, method=request.param, recall=SURE, **options)


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def test_equal_rows_score_exactly_beside_a_huge_column(find):
    x = normal(100, 8).astype(np.float32)
    x[:, 0] *= 1e4
    x[7] = x[3]
    assert next(iter(find(x))) == (3, 7, 0.0)
    assert next(iter(find(x, metric="pearson"))) == (3, 7, 1.0)


def test_a_large_offset_costs_nothing(find):
    x = np.array([[0, 0], [3, 4], [100, 100]], np.float32) + 1e6
    assert list(find(x, top=1)) == [(0, 1, 5.0)]
    assert len(find(x, threshold=1)) == 0
    assert list(find(x, threshold=5)) == [(0, 1, 5.0)]


@pytest.mark.parametrize(
    ("rows", "dtype", "metric", "score"),
    [
        ([[352, 916], [350, 660]], np.uint16, "euclidean", np.sqrt(65540)),
        ([[0, 0], [300, 400]], np.float16, "euclidean", 500.0),
        ([[0, 255], [255, 0]], np.uint8, "euclidean", np.sqrt(2 * 255**2)),
        ([[True, False], [False, False]], bool, "euclidean", 1.0),
        ([[2**40, 0], [2**40 + 1, 0]], np.int64, "euclidean", 1.0),
        ([[0, 0], [3 * 2.0**700, 4 * 2.0**700]], float, "euclidean", 5 * 2.0**700),
        ([[0, 0], [3 * 2.0**-700, 4 * 2.0**-700]], float, "euclidean", 5 * 2.0**-700),
        ([[1e20] * 64] * 2, np.float32, "cosine", 1.0),
        ([[1e200, 1e200, 0, 0], [0, 0, 1e-200, 1e-200]], float, "cosine", 0.0),
        ([[0, 1], [1.35951, 1.3595100000000007]], float, "pearson", 1.0),
        ([[0, 1, 2, 0, 1, NAN], [2, 1, 0, 2, 1, 0]], float, "pearson", -1.0),
    ],
)
def test_scores_are_exact(find, rows, dtype, metric, score):
    assert list(find(np.array(rows, dtype), metric=metric)) == [(0, 1, score)]


def test_constant_rows_are_left_out_and_reported(find):
    pairs = find([[1.81] * 1448, [0.576] * 1448], metric="pearson")
    assert len(pairs) == 0
    assert pairs.report.left_out == {"constant": [0, 1]}
    assert "Left out 2: constant" in pairs.report.summary()


def test_a_threshold_is_sharp(find):
    angles = np.array([0, np.arccos(0.9899), 2, 2 + np.arccos(0.9901)])
    pairs = find(np.column_stack([np.cos(angles), np.sin(angles)]), metric="cosine", threshold=0.99)
    assert list(pairs) == [(2, 3, pytest.approx(0.9901))]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("stretch", [1, 1e5])
def test_copies_that_differ_only_by_rounding_are_found(method, stretch):
    x = normal(20_000, 64)
    x[:, 0] *= stretch
    x[-500:] = x[:500] * (1 + 1e-7 * normal(500, 64))
    x = x.astype(np.float32)

    pairs = find_pairs(x, top=500, method=method)

    assert np.count_nonzero(pairs.j - pairs.i == 19_500) >= 497
    exact = np.linalg.norm(x[pairs.i].astype(float) - x[pairs.j], axis=1)
    np.testing.assert_allclose(pairs.score, exact, rtol=1e-12)


def test_wild_rows_disturb_nothing(find):
    x = normal(1500, 40)
    x[5, 3], x[[8, 900], 2] = -1e250, 9.97e36
    x[900, 3:] = x[8, 3:]
    with np.errstate(over="ignore"):
        naive.check(find(x, top=20), x, top=20)


def test_rows_that_barely_differ_in_direction(find):
    x = 100 + 1e-3 * normal(2000, 32)
    naive.check(find(x, metric="cosine"), x, metric="cosine", tolerance=2e-15)


@pytest.mark.parametrize("metric", ["euclidean", "spearman"])
def test_infinity_is_an_error_that_names_the_row(find, metric):
    x = normal(50, 4)
    x[31, 2] = -np.inf
    with pytest.raises(InputError, match=r"row 31 .* infinity"):
        find(x, metric=metric)
    with pytest.raises(InputError, match=r"row 0 .* infinity"):
        find(x[31:32], metric=metric)


def test_exactly_as_many_pairs_as_asked_or_as_exist(find):
    line = [[0], [1], [2], [3]]
    assert list(find(line, top=2)) == [(0, 1, 1), (1, 2, 1)]
    assert list(find(line, top=3)) == [(0, 1, 1), (1, 2, 1), (2, 3, 1)]
    assert len(find(line[:3], top=10)) == 3
    for top in (1, 100):
        naive.check(find(normal(40, 5), top=top), normal(40, 5), top=top)


@pytest.mark.parametrize("points", [0, 1])
@pytest.mark.parametrize("question", [{"top": 10}, {"threshold": 1}, {"neighbors": 2}])
def test_too_few_points_give_an_empty_table(find, points, question):
    frame = find(np.ones((points, 3)), **question).to_frame()
    assert list(frame.columns) == ["i", "j", "score"]
    assert len(frame) == 0


def test_a_point_is_not_its_own_neighbour(find):
    pairs = find([[1, 2]] * 3, neighbors=2)
    assert list(pairs) == [(i, j, 0) for i in range(3) for j in range(3) if i != j]


def test_two_sets(find):
    assert list(find([[0], [0.1]], against=[[5], [1]], top=1)) == [(1, 1, 0.9)]
    assert len(find([[0], [0.1]], against=np.empty((0, 1)))) == 0
    with pytest.raises(InputError, match="same attributes"):
        find([[0], [0.1]], against=[[5, 1]])


def test_equal_rows_all_pair_up(find):
    assert len(find([[1, 2, 3]] * 10, metric="cosine", threshold=0.5)) == 45


def test_missing_values_on_request(find):
    x = [[0, 0], [NAN, 1], [0, 1]]
    with pytest.raises(InputError, match=r"row 1 .* missing"):
        find(x, missing="error")
    pairs = find(x, missing="skip")
    assert list(pairs) == [(0, 2, 1.0)]
    assert pairs.report.left_out == {"missing values": [1]}


def test_a_tiny_overlap_does_not_count_unless_allowed(find):
    x = [[1, 2, 5, NAN, NAN, NAN], [NAN, 3, 9, 1, 4, 2], [NAN] * 6]
    assert len(find(x, metric="pearson")) == 0
    pairs = find(x, metric="pearson", min_overlap=2)
    assert list(pairs) == [(0, 1, 1.0)]
    assert pairs.report.left_out == {"fewer than 2 values": [2]}


@pytest.mark.parametrize("metric", ["euclidean", "pearson"])
def test_masses_of_equal_rows_take_no_quadratic_work(find, metric):
    x = np.tile(np.arange(8.0), (70_000, 1))
    if metric == "pearson":
        x *= np.arange(1, 70_001)[:, None] / 7
    pairs = find(x, top=10, metric=metric)
    assert list(pairs) == [(0, j, metric == "pearson") for j in range(1, 11)]
    assert list(find(x, neighbors=1, metric=metric).j) == [1] + [0] * 69_999


def test_filters(find):
    x = np.array(
        [[0, 0, 0, 1], [0, 0, 0, 2], [1, 2, 0, 1], [1, 2, 0, 1], [2, 2, 2, 1], [2, 0, 1, 1]]
    )
    for options, reason, rows in [
        ({"distinct": True}, "equal to an earlier point", [3]),
        ({"min_nonzero": 2}, "fewer than 2 non-zero values", [0, 1]),
        ({"maf": 0.25}, "minor allele frequency below 0.25", [0, 4]),
    ]:
        pairs = find(x, metric="pearson", **options)
        assert pairs.report.left_out == {reason: rows}
        assert {*pairs.i, *pairs.j} == set(range(6)) - set(rows)
    naive.check(find(x, log1p=True), np.log1p(x))
    with pytest.raises(InputError, match=r"row 0 .* log1p"):
        find(x - 1, log1p=True)
    with pytest.raises(InputError, match=r"row 1 .* no genotype"):
        find(x * 2, maf=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "pearsn"}, "Did you mean 'pearson'"),
        ({"topp": 3}, "Did you mean 'top'"),
        ({"top": 0}, "at least 1"),
        ({"top": 2.5}, "whole number"),
        ({"top": 3, "threshold": 1}, "different questions"),
        ({"threshold": NAN}, "finite"),
        ({"threshold": 1.5, "metric": "cosine"}, "-1 to 1"),
        ({"absolute": True}, "no sign"),
        ({"recall": 1, "method": "hash"}, "exact search"),
        ({"recall": 99}, "out of range"),
        ({"memory": "lots"}, "not a size"),
        ({"min_overlap": 5}, "more than the 3 attributes"),
    ],
)
def test_bad_settings_name_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        find_pairs(normal(5, 3), **options)
