"""The same table has the same values, names and labels, whatever it is saved as."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mspp_dask import InputError, find_duplicates, open_matrix

ROWS = 200
RANDOM = np.random.default_rng(0)
VECTORS = RANDOM.normal(size=(ROWS, 16)).round(4) / 4
PIXELS = RANDOM.integers(0, 256, (ROWS, 16))


def save_arff(frame, path):
    types = {"i": "integer", "u": "integer", "f": "real"}
    lines = [f"@attribute '{k}' {types.get(of.kind, 'string')}" for k, of in frame.dtypes.items()]
    rows = frame.to_csv(header=False, index=False, quoting=2, na_rep="?").replace('"?"', "?")
    path.write_text("\n".join(["@relation r", *lines, "@data", rows]))


SAVERS = {
    "parquet": lambda frame, path: frame.to_parquet(path),
    "arff": save_arff,
    "csv": lambda frame, path: frame.to_csv(path, index=False),
}


@pytest.fixture(params=["pandas", "arrow", *SAVERS])
def saved(request, tmp_path):
    def save(frame):
        if request.param not in SAVERS:
            return frame if request.param == "pandas" else pa.Table.from_pandas(frame)
        SAVERS[request.param](frame, path := tmp_path / f"table.{request.param}")
        return path

    return save


def wide(values=VECTORS, **more):
    return pd.DataFrame({**more, **{f"e{k}": column for k, column in enumerate(values.T)}})


def values_of(data, **options):
    return np.asarray(open_matrix(data, **options).values[:])


COUNTERS = {
    "from zero": np.arange(ROWS),
    "as floats": np.arange(ROWS) + 1.0,
    "in tens": np.arange(ROWS) * 10 + 5000,
    "shuffled": RANDOM.permutation(ROWS),
    "filtered": np.sort(RANDOM.choice(2 * ROWS, ROWS, replace=False)),
    "starting again": np.arange(ROWS) % 50,
}


@pytest.mark.parametrize("values", [VECTORS, PIXELS, VECTORS[:, :2]], ids=["e", "pixels", "xy"])
@pytest.mark.parametrize("counter", COUNTERS)
def test_a_counter_is_a_label_under_any_heading(saved, counter, values):
    matrix = open_matrix(saved(wide(values, docKey=COUNTERS[counter])))

    assert_array_equal(matrix.values[:], values)
    assert_array_equal(np.array(matrix.names, float), COUNTERS[counter])


def test_hashes_beside_coordinates_name_the_rows_exactly(saved):
    hashes = RANDOM.integers(2**60, 2**63, ROWS)

    matrix = open_matrix(saved(wide(uid=hashes)))

    assert_array_equal(matrix.values[:], VECTORS)
    assert list(matrix.names) == list(map(str, hashes))


def test_a_counter_in_the_middle_of_a_wide_table(saved):
    frame = wide(RANDOM.integers(0, 3, (40, 400)))
    frame.insert(200, "n", np.arange(40))

    assert open_matrix(saved(frame)).shape == (40, 400)


def test_dedup_keeps_distinct_rows_beside_a_counter(saved):
    found = find_duplicates(saved(wide(idx=np.arange(ROWS))), metric="cosine", threshold=0.99)

    assert len(np.arange(ROWS)[found.keep]) == ROWS


@pytest.mark.parametrize(
    "frame",
    [
        wide(q=RANDOM.integers(20, 60, ROWS)),
        wide(VECTORS[:, :3], q=RANDOM.integers(0, 10**9, ROWS)),
        wide(PIXELS, q=np.sort(RANDOM.integers(0, 10**9, ROWS))),
        wide(VECTORS[:, :1], q=np.arange(ROWS)),
        wide(VECTORS[:, :2], q=RANDOM.permutation(10**5)[: ROWS // 4].repeat(4)),
    ],
    ids=["length", "hash", "time", "x and y", "group"],
)
def test_what_could_be_either_is_refused_and_both_cures_work(saved, frame):
    with pytest.raises(InputError, match=r"'q'.*--skip-columns q.*--columns"):
        open_matrix(data := saved(frame))
    assert_array_equal(values_of(data, skip_columns="q"), frame.drop(columns="q"))
    assert_array_equal(values_of(data, columns="q,e*"), frame)


COUNTS = RANDOM.poisson(RANDOM.lognormal(8, 3, (ROWS, 1)) * RANDOM.lognormal(0, 0.5, 12))
ORDINARY = {
    "counts": wide(COUNTS),
    "sorted counts": wide(COUNTS[np.argsort(COUNTS[:, 0])][-40:]),
    "genotypes": wide(RANDOM.integers(0, 3, (ROWS, 30))),
    "pixels": wide(PIXELS),
    "ranks": wide(VECTORS.argsort(axis=0)),
    "grid": wide(np.arange(120).reshape(40, 3)),
    "example": pd.DataFrame({"a": [1, 2, 3, 4], "b": [0.5, 0.1, 0.7, 0.2], "c": [9, 3, 5, 1]}),
    "people": wide(VECTORS[:40, :2], age=PIXELS[:40, 0], pay=RANDOM.integers(10**4, 10**5, 40)),
    "one series": pd.DataFrame({"a": np.arange(ROWS)}),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_whole_numbers_are_values(saved, name):
    assert_array_equal(values_of(saved(ORDINARY[name])), ORDINARY[name])


PRINTED = {
    "list": lambda row: str(row.tolist()),
    "numpy": lambda row: str(row).replace("\n", ""),
    "repr": lambda row: repr(row).replace("\n", ""),
    "scalars": lambda row: str(list(row)),
    "tuple": lambda row: str(tuple(row.tolist())),
    "postgres": lambda row: "{" + ",".join(map(str, row)) + "}",
    "bare": lambda row: " ".join(map(str, row)),
}


def printed(form, vectors=VECTORS):
    return pd.DataFrame({"label": 1, "v": list(map(PRINTED[form], vectors)), "n_tokens": 70})


@pytest.mark.parametrize("form", PRINTED)
def test_vectors_as_text_are_the_values(saved, form):
    matrix = open_matrix(saved(printed(form)))

    assert_allclose(matrix.values[:], VECTORS)
    assert list(matrix.labels) == ["label", "n_tokens"]
    assert matrix.names is matrix.attribute_names is None


def test_short_and_missing_vectors_as_text(saved):
    frame = printed("list", VECTORS[:3, :2]).assign(v=[None, "[0.5, nan]", "[1, 2e-3]"])

    assert_array_equal(values_of(saved(frame)), [[np.nan] * 2, [0.5, np.nan], [1, 0.002]])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["[0.1 0.2 ... 0.8 0.9]"] * 3, "cut short"),
        (["[0.1 0.2 0.3]"] * 1500 + ["[0.1 ... 0.9]"], "cut short"),
        (["[0.1, 0.2, 0.3]", "[0.1, 0.2]", "[1.1, 0.2, 0.3]"], "row 1 has a vector of 2"),
        (["[0.1, 0.2]", "[0.3, 0.4]", "[0.1, x]"], "Row 2.*'x' is not a real number"),
        (["(300,[1,2],[0.5,0.5])"] * 3, "not plain vectors"),
    ],
)
def test_damaged_vectors_as_text_are_refused(saved, cells, message):
    with pytest.raises(InputError, match=message):
        values_of(saved(pd.DataFrame({"v": cells, "label": 1, "n_tokens": 70})))


def test_vectors_as_text_beside_more_columns_of_numbers(saved):
    with pytest.raises(InputError, match=r"--columns box .* --skip-columns box"):
        open_matrix(data := saved(wide(box="[0.1, 0.2, 0.3]")))
    assert open_matrix(data, columns="box").shape == (ROWS, 3)
    assert open_matrix(data, skip_columns="box").shape == VECTORS.shape
    assert open_matrix(saved(wide(interval="[0.1, 0.2]", ip="10.0.0.1"))).shape == VECTORS.shape


def test_integers_that_float64_merges_are_refused(saved):
    frame = pd.DataFrame({"t": [1700000000000000001, 1700000000000000100], "x": 0.5})

    with pytest.raises(InputError, match=r"\bt\b.*1700000000000000001"):
        values_of(saved(frame))
    assert values_of(saved(frame.assign(t=2**60)))[0, 0] == 2**60
