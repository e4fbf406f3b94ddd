"""Writing our own stores, and reading them back."""

import json
import tracemalloc
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import zarr
from numpy.testing import assert_array_equal

from mspp_dask.errors import InputError
from mspp_dask.io import appending
from mspp_dask.io.formats import text
from mspp_dask.io.ingest import ingest
from mspp_dask.io.inputs import open_matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.stores import FORMAT_VERSION, write_store

BY_COLUMNS = ReadSettings(points="columns")


def chunk_files(path):
    return sorted(f for f in path.rglob("*") if f.is_file() and f.name[0] not in "z.")


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(appending, "CHUNK_VALUES", 200)
    monkeypatch.setattr(appending, "TEXT_CHUNK_ROWS", 32)


def test_a_store_takes_a_reused_buffer_or_any_whole_matrix(values, tmp_path):
    def refilled():
        buffer = np.empty((10, 12))
        for block in np.split(values, 10):
            buffer[:] = block
            yield buffer

    path = tmp_path / "a.zarr"
    for given in (refilled(), da.from_array(values), scipy.sparse.csr_array(values)):
        assert write_store(path, given) == values.shape
        assert_array_equal(open_matrix(path).values[:], values)
    with pytest.raises(InputError, match="one axis"):
        write_store(path, values.tolist())


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "u1", ">i4", "?"])
@pytest.mark.parametrize("rows", [0, 1, 32, 100])
def test_zarr_itself_reads_our_stores(dtype, rows, values, tmp_path, small_chunks):
    values, path = np.abs(9 * values[:rows]).astype(dtype), tmp_path / "a.zarr"
    names = [f"é{k}" for k in range(rows)]

    assert write_store(path, np.array_split(values, 3), names) == values.shape

    group, matrix = zarr.open_group(path, mode="r"), open_matrix(path)
    assert_array_equal(group["values"][:], values)
    assert_array_equal(matrix.values[:], values)
    assert list(group["names"][:]) == list(matrix.names) == names
    assert not matrix.notes


@pytest.mark.parametrize("array", ["values", "names"])
@pytest.mark.parametrize("fault", ["lost", "flipped", "truncated"])
def test_damage_to_our_store_is_noticed(array, fault, values, tmp_path, small_chunks):
    write_store(path := tmp_path / "a.zarr", 0 * values, names=range(100))
    chunk = chunk_files(path / array)[2]
    content = bytearray(chunk.read_bytes())
    content[-10] ^= 1
    chunk.write_bytes(content[:-9] if fault == "truncated" else content)
    if fault == "lost":
        chunk.unlink()

    with pytest.raises(InputError, match=r"a\.zarr.* is damaged"):
        open_matrix(path).values[:]


def test_a_chunk_lost_after_opening_is_noticed(values, tmp_path, small_chunks):
    write_store(path := tmp_path / "a.zarr", values)
    matrix = open_matrix(path)
    chunk_files(path)[0].unlink()

    with pytest.raises(InputError, match="lost"):
        matrix.values[:]


@pytest.mark.parametrize("points", ["rows", "columns"])
def test_sparse_input_is_stored_sparse(points, tmp_path, small_chunks):
    x = scipy.sparse.random_array((300, 2**20), density=3e-6, dtype=np.float32, rng=0).tocsr()
    scipy.sparse.save_npz(tmp_path / "x.npz", x if points == "rows" else x.T)

    ingest(tmp_path / "x.npz", path := tmp_path / "a.zarr", points=points)

    group, values = zarr.open(path, mode="r"), open_matrix(path).values
    assert group.attrs["mspp"]["version"] == 2
    for name in ("data", "indices", "indptr"):
        assert_array_equal(group[name][:], getattr(x, name))
    assert values.is_sparse
    assert_array_equal(values[7:9], x[7:9].toarray())
    chunk_files(path / "data")[0].unlink()
    with pytest.raises(InputError, match="damaged"):
        values[:3]


def test_a_later_format_is_refused(values, tmp_path):
    write_store(path := tmp_path / "a.zarr", values)
    metadata = json.loads((path / "zarr.json").read_text())
    metadata["attributes"]["mspp"]["version"] = FORMAT_VERSION + 1
    (path / "zarr.json").write_text(json.dumps(metadata))

    with pytest.raises(InputError, match="Upgrade"):
        open_matrix(path)


def test_rows_can_be_appended_with_zarr(values, tmp_path, small_chunks):
    write_store(path := tmp_path / "a.zarr", values, names=range(100))
    zarr.open_array(path / "values").append(np.zeros((50, 12)))

    matrix = open_matrix(path)

    assert_array_equal(matrix.values[:], np.vstack([values, np.zeros((50, 12))]))
    assert list(matrix.names[99:101]) == ["99", ""]


@pytest.mark.parametrize("options", [ReadSettings(), BY_COLUMNS])
def test_ingest_keeps_all_that_the_input_says(options, text_file, tmp_path, small_chunks):
    head = "@relation r\n@attribute a real\n@attribute b real\n@attribute c/d {x,y}\n@data\n"
    arff = text_file(head + "1,2,x\n3,?,y\n" * 40, "a.arff")
    table = text_file("name,a,kind\n" + "".join(f"g{k},{k}.5,x\n" for k in range(20_000)))

    for path in (arff, table):
        before, done = open_matrix(path, options), ingest(path, tmp_path / "a.zarr", options)
        after = open_matrix(tmp_path / "a.zarr")
        assert (done.shape, done.notes, after.genes) == (before.shape, before.notes, before.genes)
        for part in ("names", "attribute_names", "labels", "attribute_labels"):
            np.testing.assert_equal(getattr(after, part), getattr(before, part))
        assert_array_equal(after.values[:], before.values)


def test_ingest_never_holds_all_of_a_text_file(text_file, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 2**16)
    monkeypatch.setattr(appending, "CHUNK_VALUES", 2**14)
    path = text_file("a,b,c,d\n" + "1,2,3,4\n" * 1_000_000)
    ingest(text_file("a,b,c,d\n" + "1,2,3,4\n" * 30_000, "warm.csv"), tmp_path / "a.zarr")

    tracemalloc.start()
    shape = ingest(path, tmp_path / "a.zarr").shape
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert shape == (1_000_000, 4)
    assert peak < 16e6  # Half of the values.


def test_a_failed_ingest_leaves_the_earlier_store(values, text_file, tmp_path):
    write_store(path := tmp_path / "a.zarr", values)

    with pytest.raises(InputError, match="line 50001"):
        ingest(text_file("1.5,2\n" * 50_000 + "1,oops\n"), path)

    assert_array_equal(open_matrix(path).values[:], values)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a.zarr", "table.csv"]


def test_a_store_is_not_named_like_another_format(values, tmp_path):
    with pytest.raises(InputError, match=r"End its name in \.zarr"):
        ingest(values, tmp_path / "a.parquet")


def test_only_our_own_stores_are_replaced(values, tmp_path):
    zarr.create_array(tmp_path / "theirs.zarr", data=values)

    for path in (tmp_path / "theirs.zarr", tmp_path):
        with pytest.raises(InputError, match="Remove it yourself"):
            ingest(values, path)


def test_a_store_of_release_0_2_0_opens_whole():
    matrix = open_matrix(Path(__file__).parents[1] / "fixtures" / "0.2.0" / "genes.zarr")

    expected = np.array([[1.5, 2.25, np.nan], [4.5, 0.75, 3], [4.25, 0.5, 3], [-1, 0, 8]])
    np.testing.assert_array_equal(matrix.values[:], expected, strict=True)
    assert list(matrix.names) == list(matrix.labels["gene"]) == ["TP53", "MYC", "KRAS", "NF-κB"]
    assert list(matrix.labels["family"]) == ["suppressor", "oncogene", "oncogene", ""]
    assert list(matrix.attribute_names) == ["liver", "brain", "heart"]
