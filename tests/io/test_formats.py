"""Arrays, frames and the formats that are not plain text."""

import gzip
import os
import pickle
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
import zarr
from numpy.testing import assert_array_equal

from mspp_dask.errors import InputError
from mspp_dask.io import scratch
from mspp_dask.io.files import EXTRAS, open_binary
from mspp_dask.io.formats import numpy as numpy_formats
from mspp_dask.io.inputs import open_matrix, open_series, read_text_column
from mspp_dask.io.options import ReadSettings

NAN = np.nan
BY_COLUMNS = ReadSettings(points="columns")


def dense(matrix):
    return matrix.blocks(7).compute()


def frame_of(values):
    return pd.DataFrame(values, columns=[f"c{k}" for k in range(values.shape[1])])


def save_parts(values, path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    for k, part in enumerate(np.array_split(values, 12)):
        frame_of(part).to_parquet(path / f"part.{k:02}.parquet", row_group_size=5)


def save_h5ad(values, path):
    import anndata

    anndata.AnnData(values).write_h5ad(path)


SAVERS = {
    "a.npy": lambda x, path: np.save(path, x),
    "fortran.npy": lambda x, path: np.save(path, np.asfortranarray(x)),
    "big-endian.npy": lambda x, path: np.save(path, x.astype(">f8")),
    "a.npz": lambda x, path: np.savez_compressed(path, x, np.arange(3)),
    "sparse.npz": lambda x, path: scipy.sparse.save_npz(path, scipy.sparse.csc_array(x)),
    "a.mtx": lambda x, path: scipy.io.mmwrite(path, scipy.sparse.coo_array(x)),
    "a.zarr": lambda x, path: zarr.create_array(path, data=x, chunks=(37, 5)),
    "wide.parquet": lambda x, path: frame_of(x).to_parquet(path, row_group_size=30),
    "lists.parquet": lambda x, path: pd.DataFrame({"v": list(x), "n": 1}).to_parquet(path),
    "parts": save_parts,
    "a.h5ad": save_h5ad,
    "csr.h5ad": lambda x, path: save_h5ad(scipy.sparse.csr_matrix(x), path),
    "csc.h5ad": lambda x, path: save_h5ad(scipy.sparse.csc_matrix(x), path),
}


@pytest.mark.parametrize("name", SAVERS)
def test_a_file_is_read_either_way_round_from_any_folder(name, values, tmp_path, monkeypatch):
    SAVERS[name](values, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    matrix, transposed = open_matrix(name), open_matrix(name, BY_COLUMNS)
    monkeypatch.chdir("/")

    assert_array_equal(dense(matrix), values)
    assert_array_equal(dense(transposed), values.T)
    assert_array_equal(matrix.rows(29, 62).compute(), values[29:62])
    assert matrix.rows(0, 1).compute().dtype.isnative
    if not matrix.in_memory:
        sent = pickle.dumps(matrix.values)
        assert len(sent) < values.nbytes / 2
        assert_array_equal(pickle.loads(sent)[3:9], values[3:9])


@pytest.mark.parametrize("name", ["a.npy", "a.zarr", "parts"])
def test_workers_read_a_file_themselves(name, values, tmp_path, client):
    SAVERS[name](values, tmp_path / name)
    matrix = open_matrix(tmp_path / name, ReadSettings(columns="9,2:4"))

    assert not matrix.in_memory
    assert_array_equal(client.compute(matrix.blocks(30)).result(), values[:, [9, 2, 3]])


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "wide.parquet", "a.h5ad"])
def test_a_truncated_file_is_refused_on_opening(name, values, tmp_path):
    SAVERS[name](values, path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:5000])

    with pytest.raises(InputError, match=name):
        open_matrix(path)


@pytest.mark.parametrize("name", ["typo.zarr", "typo.csv", "typo"])
def test_a_typo_creates_nothing(name, tmp_path):
    with pytest.raises(InputError, match=f"There is no .*{name}"):
        open_matrix(tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
def test_a_pipe_gives_bytes_but_no_matrix(name, tmp_path):
    os.mkfifo(path := tmp_path / name)
    content = gzip.compress(b"1,2") if name.endswith(".gz") else b"1,2"
    threading.Thread(target=path.write_bytes, args=[content], daemon=True).start()

    with open_binary(str(path)) as file:
        assert file.read() == b"1,2"
    with pytest.raises(InputError, match="is a pipe"):
        open_matrix(path)


def test_an_array_is_opened_without_a_copy_or_heavy_imports():
    script = """
import sys, numpy as np
from mspp_dask.io.inputs import open_matrix
x = np.ones((5, 3), np.float32)
assert open_matrix(x).values is x and open_matrix(x).in_memory
assert not {"pandas", "zarr", "pyarrow", "dask", "fsspec"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ([[1, None], [2, 3]], [[1, NAN], [2, 3]]),
        (np.ma.masked_equal([[1, 0], [2, 3]], 0), [[1, NAN], [2, 3]]),
        (da.ma.masked_equal(da.from_array(np.array([[1, 0], [2, 3]])), 0), [[1, NAN], [2, 3]]),
        (da.eye(3, chunks=2)[da.arange(3, chunks=2) > 0], np.eye(3)[1:]),
        (np.eye(2, dtype=bool), np.eye(2)),
        (scipy.sparse.coo_matrix(np.eye(9)), np.eye(9)),
        (zarr.array(np.eye(9), chunks=(2, 2)), np.eye(9)),
        (pa.table({"a": [1, None], "b": [2.0, 3.0]}), [[1, 2], [NAN, 3]]),
        (pd.DataFrame({"a": pd.array([1, None]), "b": [True, False]}), [[1, 1], [NAN, 0]]),
        (
            pd.DataFrame({"a": [1, 2.5, None], "b": ["x", "y", "z"]}, dtype=object),
            [[1], [2.5], [NAN]],
        ),
        (pd.DataFrame({"v": [[1, 2], [3, 4]], "n": [7, 8]}), [[1, 2], [3, 4]]),
        (pd.DataFrame({"code": ["007", "12"], "a": [7, 8]}), [[7], [8]]),
        (np.empty((0, 3)), np.empty((0, 3))),
    ],
)
def test_objects(data, expected):
    assert_array_equal(dense(open_matrix(data)), expected)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones(3), "one axis"),
        (np.ones((2, 2, 2)), "not a matrix"),
        (None, "not a matrix"),
        (np.ones((2, 0)), "no attributes"),
        (np.ones((2, 2), complex), "complex"),
        ([["a", "b"]], "text"),
        (np.ones((2, 2), object), "objects"),
        ([[1, 2], [3]], "differ in length"),
        (pd.DataFrame({"a": [1j, 2j]}), "Row 0, column 'a'"),
        (pd.DataFrame({"a": ["1.5", "oops", "2"], "b": 1}), "Row 1, column 'a'"),
        (pd.DataFrame({"a": ["1"] * 2000 + ["oops"], "b": 1}), "Row 2000, column 'a'"),
        (np.broadcast_to(0.0, (2**31, 1)), "limit is 2,147,483,647"),
        (np.broadcast_to(0.0, (1, 2**24 + 1)), "limit is 16,777,216"),
    ],
)
def test_what_is_no_matrix_of_numbers_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        open_matrix(data)


def test_a_sparse_matrix_is_never_dense_as_a_whole():
    matrix = open_matrix(scipy.sparse.eye_array(10**6, 2 * 10**6), BY_COLUMNS)

    assert np.flatnonzero(matrix.rows(5, 6).compute()) == [5]


def test_sparse_rows_travel_compactly():
    matrix = open_matrix(scipy.sparse.eye_array(10**4), columns="1:")

    sent = pickle.dumps(matrix.values.part(100, 200))

    assert len(sent) < 10_000
    assert_array_equal(pickle.loads(sent)[:], np.eye(100, 9999, 99))


def test_options_apply_to_a_matrix_that_is_open(values):
    matrix = open_matrix(values)

    assert open_matrix(matrix) is matrix
    assert_array_equal(dense(open_matrix(matrix, points="columns", columns=":3")), values.T[:3])


def test_numbers_that_a_word_turned_into_text_in_parquet(tmp_path):
    pd.DataFrame({"a": 1.0, "b": ["1.5", "oops", "2"]}).to_parquet(path := tmp_path / "a.parquet")

    with pytest.raises(InputError, match="'b' holds numbers as text"):
        open_matrix(path)
    assert open_matrix(path, skip_columns="b").shape == (3, 1)


def test_a_frame_gives_names_and_labels(values, tmp_path):
    frame = frame_of(values).assign(kind="x").set_axis([f"={k}" for k in range(100)])
    frame.to_parquet(tmp_path / "a.parquet")

    for data in (frame, tmp_path / "a.parquet"):
        matrix, transposed = open_matrix(data), open_matrix(data, BY_COLUMNS)
        assert_array_equal(dense(matrix), values)
        assert list(matrix.names) == list(transposed.attribute_names) == list(frame.index)
        assert list(transposed.names) == list(frame.columns[:-1])
        assert (
            list(matrix.labels["kind"]) == list(transposed.attribute_labels["kind"]) == ["x"] * 100
        )
    assert open_matrix(frame_of(values)).names is None


def test_vectors_in_parquet(tmp_path):
    def opened(vectors, **more):
        column = pa.array(vectors, pa.list_(pa.float32()))
        pq.write_table(pa.table({"text": ["a", "b"], "id": [7, 9], "v": column, **more}), path)
        return open_matrix(path)

    path = tmp_path / "a.parquet"
    matrix = opened([None, [1, None]])
    assert_array_equal(dense(matrix), np.float32([[NAN, NAN], [1, NAN]]), strict=True)
    assert list(matrix.names) == ["7", "9"]
    with pytest.raises(InputError, match="row 0 has a vector of 1 numbers"):
        dense(opened([[1], [1, 2]]))
    with pytest.raises(InputError, match=r"'v', 'w'.*--columns"):
        opened([[1], [2]], w=[[1.0], [2.0]])


def test_choosing_among_arrays(values, tmp_path):
    np.savez(path := tmp_path / "a.npz", one=values, two=-values, names=np.arange(100).astype(str))

    with pytest.raises(InputError, match=r"one, two.*--array"):
        open_matrix(path)
    matrix = open_matrix(path, ReadSettings(array="two"))
    assert_array_equal(matrix.values, -values)
    assert matrix.names[42] == "42"


def test_a_large_npz_goes_through_a_scratch_file(values, tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "MOST_IN_MEMORY", 100)
    monkeypatch.setattr(numpy_formats, "MOST_IN_MEMORY", 100)
    np.savez(tmp_path / "a.npz", x=np.asfortranarray(values))

    assert_array_equal(open_matrix(tmp_path / "a.npz").values, values)


def test_a_series_from_any_array(tmp_path):
    series = np.arange(10)
    np.save(tmp_path / "a.npy", series)
    np.savez(tmp_path / "a.npz", x=series)
    zarr.create_array(tmp_path / "a.zarr", data=series, chunks=(3,))

    for data in (series, list(series), pd.Series(series), series[None], *tmp_path.iterdir()):
        assert_array_equal(open_series(data).values[:, 0], series.astype(float), strict=True)


def test_a_workbook(tmp_path):
    table = pd.DataFrame({"mouse": ["m1", "m2", "m3"], "a": [1.234, 2.345, 7], "b": [None, 2, 3]})
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        pd.DataFrame({"About": ["Some words"]}).to_excel(book, sheet_name="Notes", index=False)
        table.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)

    matrix = open_matrix(path)

    assert_array_equal(matrix.values, table[["a", "b"]])
    assert list(matrix.names) == ["m1", "m2", "m3"]
    assert read_text_column(path, "a") == ["1.234", "2.345", "7"]
    with pd.ExcelWriter(path, mode="a") as book:
        table.assign(b=[1, "oops", 3]).to_excel(book, sheet_name="More", index=False)
    with pytest.raises(InputError, match=r"Data, More.*--array"):
        open_matrix(path)
    with pytest.raises(InputError, match="line 3, column 3"):
        open_matrix(path, ReadSettings(array="More"))


@pytest.mark.parametrize("rows", ["1,2.5,x\n0,?,y", "{0 1,1 2.5,2 x}\n{1 ?,2 y}"])
def test_arff(rows, text_file):
    head = "% note\n@relation r\n@attribute 'g 1' integer\n@attribute g2 real\n@attribute c {x,y}"

    matrix = open_matrix(text_file(f"{head}\n@data\n{rows}\n", "a.arff"))

    assert_array_equal(matrix.values, [[1, 2.5], [0, NAN]])
    assert list(matrix.labels["c"]) == ["x", "y"]
    assert (matrix.genes, matrix.transposed().genes) == ("attributes", "points")
    assert list(matrix.transposed().names) == ["g 1", "g2"]


def test_a_stray_word_in_arff_is_named_by_line(text_file):
    with pytest.raises(InputError, match="line 5"):
        open_matrix(text_file("@relation r\n@attribute a real\n@data\n1\noops\n2\n", "a.arff"))


def test_a_missing_extra_gives_the_install_command(text_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "bed_reader", None)

    with pytest.raises(InputError, match=r"-m pip install bed-reader$"):
        open_matrix(text_file("", "a.bed"))


def test_the_install_commands_name_what_the_extras_hold():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]

    for extra, libraries in EXTRAS.items():
        declared = [each.split(">=")[0] for each in project["optional-dependencies"][extra]]
        assert libraries.split() == declared


@pytest.mark.parametrize(
    ("name", "shape", "first"),
    [
        ("GSE20986_series_matrix.txt", (4000, 12), 2.867330709),
        ("all_aml_train.gct", (3000, 38), -214),
        ("rpkm_R_write_csv.csv", (8000, 12), 19.7848),
        ("mov10_R_write_table.txt", (6000, 8), 3924.53301489803),
        ("featurecounts_yeast.txt", (7127, 24), 10),
        ("SRBCT.arff", (42, 2308), 3.2025),
        ("pbmc68k_reduced.h5ad", (200, 765), -0.326),
        ("Data_Cortex_Nuclear.xlsx", (1080, 77), 0.503643884),
        ("household_power_consumption.txt", (15000, 7), 4.216),
    ],
)
def test_real_files_need_no_option(name, shape, first, real_data):
    matrix = open_matrix(real_data(f"as_saved/{name}"))

    assert matrix.shape == shape
    assert matrix.values[:1][0, 0] == pytest.approx(first)
