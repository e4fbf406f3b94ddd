"""What pandas, Arrow and Parquet record about a table is honoured, or the table is refused."""

import json
import pickle
import subprocess
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from mspp_dask import InputError, find_pairs, ingest, open_matrix

NAN = np.nan
XY = {"x": [0.5, 1.5, 4.0], "y": [2.0, 0.25, 1.0]}
XY_VALUES = np.array(list(XY.values())).T


def values_of(data, **options):
    return np.asarray(open_matrix(data, **options).values[:])


@pytest.fixture(params=["memory", "arrow", "parquet"])
def saved(request, tmp_path):
    def save(table):
        if request.param == "memory":
            return table
        table = table if isinstance(table, pa.Table) else pa.Table.from_pandas(table)
        if request.param == "arrow":
            return table
        pq.write_table(table, path := tmp_path / "a.parquet", row_group_size=2)
        return path

    return save


def test_every_level_of_an_index_is_a_label(saved):
    frame = pd.DataFrame({"doc": ["a", "a", "b"], "page": [7, 9, 7], **XY})

    matrix = open_matrix(data := saved(frame.set_index(["doc", "page"])))

    assert_array_equal(matrix.values[:], XY_VALUES)
    assert list(matrix.names) == ["('a', 7)", "('a', 9)", "('b', 7)"]
    assert list(matrix.labels["page"]) == ["7", "9", "7"]
    assert list(open_matrix(data, name_column="doc").names) == ["a", "a", "b"]
    assert_array_equal(values_of(data, columns="-1"), XY_VALUES[:, 1:])


@pytest.mark.parametrize("ids", [[70, 80, 90], ["70", "80", "90"]])
def test_an_id_names_the_rows_before_a_leftover_index(saved, ids):
    frame = pd.DataFrame({"id": ids, **XY}, index=[0, 4, 5])

    assert list(open_matrix(saved(frame)).names) == ["70", "80", "90"]
    assert list(open_matrix(saved(frame.drop(columns="id"))).names) == ["0", "4", "5"]


def test_a_range_names_the_rows_unless_it_only_counts_them(saved):
    assert list(open_matrix(saved(pd.DataFrame(XY)[1:])).names) == ["1", "2"]
    assert open_matrix(saved(pd.DataFrame(XY))).names is None


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical([30, 10, 30]),
        pd.period_range("2020-01", periods=3, freq="M"),
        pd.date_range("2020-01-01", periods=3, tz="UTC"),
        pd.to_timedelta([1, 2, 3], unit="s"),
        pd.interval_range(0, 3),
        [["a"], [], ["b", "c"]],
    ],
    ids=["category", "period", "time", "duration", "interval", "tags"],
)
def test_what_is_stored_as_numbers_but_means_something_else_is_no_value(saved, column):
    assert_array_equal(values_of(saved(pd.DataFrame({"k": column, **XY}))), XY_VALUES)


def test_a_class_label_of_hugging_face_is_no_value(saved):
    about = json.dumps({"info": {"features": {"k": {"_type": "ClassLabel"}}}})
    table = pa.table({"k": [3, 0, 3], **XY}, metadata={"huggingface": about})

    assert_array_equal(values_of(saved(table)), XY_VALUES)


def test_nullable_numbers_and_decimals(saved):
    frame = pd.DataFrame(
        {
            "a": pd.array([1, None], "Int8"),
            "b": pd.array([None, True], "boolean"),
            "c": [Decimal("0.3"), None],
            "d": pd.array([0.1, None], "float64[pyarrow]"),
            "e": np.float16([0.5, NAN]),
        }
    )

    assert_array_equal(values_of(saved(frame)), [[1, NAN, 0.3, 0.1, 0.5], [NAN, 1, NAN, NAN, NAN]])


@pytest.mark.parametrize("cells", [["1700000000000000001", "1"], ["0.1", "0.10000000000000000001"]])
def test_decimals_that_float64_merges_are_refused(saved, cells):
    with pytest.raises(InputError, match="float64"):
        values_of(saved(pd.DataFrame({"a": list(map(Decimal, cells)), "b": 0.5})))


@pytest.mark.parametrize("fill", [0.0, 1.0, NAN])
def test_sparse_columns_keep_their_fill_value(fill):
    frame = pd.DataFrame({"a": [0, 1, NAN], "b": [1, 0, 2]}, dtype=float)

    assert_array_equal(values_of(frame.astype(pd.SparseDtype(float, fill))), frame)


def test_a_tensor_column_is_the_values(saved):
    tensors = np.arange(18, dtype=np.float32).reshape(3, 2, 3)
    table = pa.table({"t": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors), **XY})

    assert_array_equal(values_of(saved(table)), tensors.reshape(3, 6), strict=True)
    in_pandas = table.to_pandas(types_mapper=pd.ArrowDtype)
    assert_array_equal(values_of(in_pandas), tensors.reshape(3, 6))


@pytest.mark.parametrize(
    "cells",
    [[[[1.0, 2.0]]] * 3, [{"indices": [1], "values": [0.5]}] * 3, [np.ones(64).tobytes()] * 3],
    ids=["nested", "struct", "bytes"],
)
def test_other_arrays_are_not_passed_over_for_the_numbers_beside_them(saved, cells):
    with pytest.raises(InputError, match=r"'v'.*not plain vectors"):
        open_matrix(data := saved(pd.DataFrame({"v": cells, **XY})))
    assert_array_equal(values_of(data, skip_columns="v"), XY_VALUES)


@pytest.mark.parametrize("form", [list, tuple, np.array, lambda row: np.array([row])])
def test_vectors_in_a_frame_may_be_any_sequence_or_missing(form):
    cells = pd.Series([None] * 1001 + [form([1, 2]), form([0.1, 3])], dtype=object)

    assert_array_equal(
        values_of(cells.to_frame("v").assign(n=5))[-3:], [[NAN] * 2, [1, 2], [0.1, 3]]
    )


def test_lists_of_numbers_as_text_are_vectors(saved):
    frame = pd.DataFrame({"v": [["0.5", "1", "2"]] * 3, **XY})

    assert_array_equal(values_of(saved(frame)), [[0.5, 1, 2]] * 3)


def test_sets_and_sparse_rows_in_a_frame_are_not_vectors():
    assert "Passed over 'k'" in open_matrix(pd.DataFrame({"k": [{1, 2}] * 3, **XY})).notes[0]
    with pytest.raises(InputError, match="not plain vectors"):
        open_matrix(pd.DataFrame({"v": list(scipy.sparse.csr_matrix(np.eye(3))), **XY}))


@pytest.mark.parametrize(
    "index", [pd.period_range("2020", periods=3, freq="M"), pd.interval_range(0, 3), [1, "a", (2,)]]
)
def test_an_index_names_the_rows_as_pandas_prints_it(index):
    assert list(open_matrix(pd.DataFrame(XY, index)).names) == list(map(str, index))


def test_columns_with_several_levels():
    frame = pd.DataFrame({("id", ""): [5, 3, 9], ("a", "x"): XY["x"], ("a", "y"): XY["y"]})

    assert list(open_matrix(frame).attribute_names) == ["('a', 'x')", "('a', 'y')"]


def test_other_arrow_objects():
    table = pa.table(XY)
    vectors = pa.array(XY_VALUES.tolist())

    for data in (table.to_batches()[0], table.to_reader(), vectors, pa.chunked_array([vectors])):
        assert_array_equal(values_of(data), XY_VALUES)


def test_a_dask_frame_has_names_and_labels():
    frame = pd.DataFrame({"id": [7, 3, 9], **XY})

    matrix = open_matrix(pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=2))

    assert_array_equal(matrix.values[:], XY_VALUES)
    assert list(matrix.names) == ["7", "3", "9"]


def test_numpy_columns_of_unusual_types():
    frame = pd.DataFrame({"a": np.array([1, 2], ">i4"), "b": np.longdouble([0.5, 1])})

    assert_array_equal(values_of(frame), [[1, 0.5], [2, 1]])
    if np.finfo(np.longdouble).eps < np.finfo(float).eps:
        with pytest.raises(InputError, match=r"'b'.*float64"):
            values_of(frame.assign(b=frame["b"] / 3))


def test_polars():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"name": ["a", None, "c"], "k": ["u", "v", "u"], **XY})
    frame = frame.with_columns(pl.col("k").cast(pl.Categorical))

    assert_array_equal(values_of(frame), XY_VALUES)
    assert list(open_matrix(frame).names) == ["a", "", "c"]
    assert_array_equal(values_of(pl.DataFrame({"v": XY_VALUES, "n": [1, 5, 2]})), XY_VALUES)


def test_labels_can_be_had_in_their_own_type(saved):
    table = pa.table({"when": pa.array([1, None, 3], pa.timestamp("s")), "v": [[1.0]] * 3, **XY})

    labels = open_matrix(saved(table)).labels

    assert labels.arrow("x").to_pylist() == XY["x"]
    assert labels.arrow("when").to_pylist() == table["when"].to_pylist()


def test_parts_come_in_the_order_of_pandas(tmp_path):
    for k in range(12):
        suffix = {3: "", 4: ".parquet.gzip"}.get(k, ".parquet")
        pd.DataFrame({"x": [k + 0.5], "y": 0.5}).to_parquet(tmp_path / f"part-{k}{suffix}")

    assert_array_equal(values_of(tmp_path), pd.read_parquet(tmp_path))


def test_the_columns_of_parts_are_matched_by_name(tmp_path):
    pq.write_table(pa.table({"x": [1], "y": [None], "k": ["a"]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"k": ["b"], "y": [3.5], "x": [2.5]}), tmp_path / "b.parquet")

    assert_array_equal(values_of(tmp_path), [[1, NAN], [2.5, 3.5]])
    pq.write_table(pa.table({"k": ["b"], "y": [3.5], "x": ["w"]}), tmp_path / "c.parquet")
    with pytest.raises(InputError, match=r"c\.parquet has other columns.*'x'"):
        open_matrix(tmp_path)


def test_partition_folders_are_labels(tmp_path):
    frame = pd.DataFrame({"year": [2020, 2021, 2021], "site": ["a/b", "c", None], **XY})
    frame.to_parquet(path := tmp_path / "parts", partition_cols=["year", "site"])

    matrix = open_matrix(path)

    assert_array_equal(matrix.values[:], XY_VALUES[[0, 2, 1]])
    assert list(matrix.labels["year"]) == ["2020", "2021", "2021"]
    assert list(matrix.labels["site"]) == ["a/b", "", "c"]
    assert matrix.names is None
    assert_array_equal(pickle.loads(pickle.dumps(matrix.values))[:1], XY_VALUES[:1])
    ingest(path, tmp_path / "a.zarr")
    assert list(open_matrix(tmp_path / "a.zarr").labels["site"]) == ["a/b", "", "c"]


@pytest.mark.parametrize("given", ["", "table", "table/data", "table/data/year=1"])
@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/a", "Hudi"),
    ],
)
def test_a_table_with_a_log_of_live_files_is_refused(tmp_path, given, log, kind):
    for name in (log, "data/year=1/a.parquet"):
        (path := tmp_path / "table" / name).parent.mkdir(parents=True)
        pd.DataFrame(XY).to_parquet(path)

    with pytest.raises(InputError, match=kind):
        open_matrix(tmp_path / given)


def test_a_damaged_page_with_a_checksum_is_refused(tmp_path):
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(pa.table(XY), path := tmp_path / "a.parquet", write_page_checksum=True, **plain)
    path.write_bytes(path.read_bytes().replace(np.float64(1.5).tobytes(), np.float64(3).tobytes()))

    with pytest.raises(InputError, match="checksum"):
        values_of(path)


def test_a_wide_file_is_read_either_way_round(tmp_path):
    values = np.random.default_rng(0).normal(size=(9, 600))
    pd.DataFrame(values).add_prefix("c").to_parquet(
        path := tmp_path / "a.parquet", row_group_size=4
    )

    assert_array_equal(values_of(path), values)
    assert_array_equal(open_matrix(path, points="columns").values[250:520], values.T[250:520])


def test_names_become_python_strings_only_when_asked_for(tmp_path):
    count = 200_000
    table = pa.table({"id": np.arange(count), "x": np.arange(count) ** 2.0, "y": np.ones(count)})
    pq.write_table(table, path := tmp_path / "a.parquet")
    open_matrix(path)

    tracemalloc.start()
    names = open_matrix(path).names
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 10 * count
    assert names[[150_000, 3, -1, 3]].tolist() == ["150000", "3", "199999", "3"]
    assert (names[7], list(names[5:7]), len(names[[]])) == ("7", ["5", "6"], 0)
    assert np.flatnonzero(names == "70000") == [70000]
    assert len(pickle.dumps(names[:10])) < 1000
    assert find_pairs(table[:50], top=1).to_frame()["name_j"][0] == "1"


def test_parquet_is_read_without_importing_pandas(tmp_path):
    frame = pd.DataFrame({"name": ["a", "b"], "v": ["[0.5, 1]", "[2, 3.5]"], "n": 1, "x": 0.5})
    frame.to_parquet(path := tmp_path / "a.parquet")
    script = f"""
import sys
from mspp_dask.io.inputs import open_matrix
for matrix in open_matrix({str(path)!r}), open_matrix({str(path)!r}, skip_columns="v"):
    assert matrix.values[:].shape == (2, 2) and matrix.names[1] == "b"
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
