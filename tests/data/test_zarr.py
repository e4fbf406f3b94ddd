"""Reading other people's stores, and writing and reading ours."""

import gc
import json
import os
import tempfile
import time
import tracemalloc
from collections import Counter

import dask.array as da
import numcodecs
import numpy as np
import pytest
import scipy.sparse
import zarr
from numpy.testing import assert_array_equal
from zarr.codecs import BloscCodec, BytesCodec, GzipCodec, TransposeCodec

from mspp_dask.data import chunks, sources, staging, stores
from mspp_dask.data.formats import text
from mspp_dask.data.ingest import ingest
from mspp_dask.data.inputs import open_matrix
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.stores import write_store
from mspp_dask.errors import InputError

BY_COLUMNS = ReadSettings(points="columns")
LAYOUTS = {
    "columns": {"chunks": (100, 1)},
    "rows": {"chunks": (1, 12)},
    "tiles": {"chunks": (37, 5)},
    "one chunk": {"chunks": (128, 16)},
    "sharded": {"chunks": (5, 4), "shards": (40, 8)},
    "raw": {"chunks": (10, 12), "compressors": None},
    "blosc": {"chunks": (10, 12), "compressors": BloscCodec()},
    "gzip": {"chunks": (10, 12), "compressors": GzipCodec()},
    "big-endian": {"chunks": (37, 5), "serializer": BytesCodec(endian="big")},
    "transposing codec": {"chunks": (37, 5), "filters": TransposeCodec(order=(1, 0))},
    "v2": {"chunks": (37, 5), "zarr_format": 2},
    "v2 blosc": {"chunks": (10, 12), "zarr_format": 2, "compressors": numcodecs.Blosc()},
    "v2 by columns": {"chunks": (37, 5), "zarr_format": 2, "order": "F"},
}


def chunk_files(path):
    return sorted(f for f in path.rglob("*") if f.is_file() and f.name[0] not in "z.")


@pytest.fixture
def small_bands(monkeypatch, tmp_path):
    monkeypatch.setattr(staging, "MOST_BAND_VALUES", 100)
    monkeypatch.setattr(sources, "TILE_VALUES", 300)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(stores, "CHUNK_VALUES", 200)
    monkeypatch.setattr(stores, "TEXT_CHUNK_ROWS", 32)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_same_rows(layout, values, tmp_path, request):
    zarr.create_array(path := tmp_path / "store", data=values, **LAYOUTS[layout])

    for _ in ("as it lies", "through a scratch copy"):
        assert_array_equal(open_matrix(path).blocks(23).compute(), values)
        assert_array_equal(open_matrix(path, BY_COLUMNS).blocks(5).compute(), values.T)
        assert_array_equal(
            open_matrix(path, ReadSettings(columns="7,1")).values[:], values[:, [7, 1]]
        )
        request.getfixturevalue("small_bands")


def test_tall_chunks_are_decoded_once_and_leave_no_scratch(
    values, tmp_path, small_bands, monkeypatch
):
    zarr.create_array(tmp_path / "a.zarr", data=values, chunks=(100, 1))
    decoded, decode = Counter(), chunks.Chunks._decode
    monkeypatch.setattr(
        chunks.Chunks, "_decode", lambda *given: (decoded.update([given[-1]]), decode(*given))
    )
    abandoned = tmp_path / "mspp-staged-abandoned"
    abandoned.mkdir()
    (abandoned / f"user-{2**22 + 1}").touch()
    matrix = open_matrix(tmp_path / "a.zarr")

    for _ in range(2):
        assert_array_equal(matrix.blocks(3).compute(), values)

    assert list(decoded.values()) == [1] * 12
    del matrix
    gc.collect()
    assert [each.name for each in tmp_path.iterdir()] == ["a.zarr"]


def test_threads_that_start_together_keep_one_scratch_copy(
    values, tmp_path, small_bands, monkeypatch
):
    zarr.create_array(tmp_path / "a.zarr", data=values, chunks=(100, 1))
    monkeypatch.setattr(staging, "_remove_abandoned", lambda folder: time.sleep(0.02))
    matrix = open_matrix(tmp_path / "a.zarr")

    assert_array_equal(matrix.blocks(10).compute(scheduler="threads", num_workers=8), values)
    assert [lease.folder for lease in staging._leases].count(matrix.values.folder) == 1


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


def test_workers_share_a_scratch_copy(values, tmp_path, client, monkeypatch):
    monkeypatch.setattr(staging, "MOST_BAND_VALUES", 100)
    zarr.create_array(tmp_path / "a.zarr", data=values.T, chunks=(1, 100))
    matrix = open_matrix(tmp_path / "a.zarr", BY_COLUMNS)

    assert_array_equal(client.compute(matrix.blocks(5)).result(), values)
    assert [path.name for path in matrix.values.folder.glob("band-?")] == ["band-0"]


def test_a_group_gives_its_one_matrix_or_the_named_one(values, tmp_path):
    group = zarr.open_group(path := tmp_path / "a.zarr")
    group.create_array("counts", data=values, dimension_names=("gene", "sample"))
    group.create_array("gene", data=np.arange(100) + 500)

    for data in (path, group):
        matrix = open_matrix(data)
        assert_array_equal(matrix.values[:], values)
        assert matrix.names[1] == "501"
    group.create_array("more/scaled", data=2 * values)
    with pytest.raises(InputError, match=r"counts, more/scaled.*--array"):
        open_matrix(path)
    assert_array_equal(open_matrix(path, ReadSettings(array="more/scaled")).values[:], 2 * values)


def test_absent_chunks_in_a_foreign_store_are_counted(values, tmp_path):
    values[20:40] = 0
    zarr.create_array(tmp_path / "a.zarr", data=values, chunks=(10, 12))

    matrix = open_matrix(tmp_path / "a.zarr")

    assert_array_equal(matrix.values[:], values)
    assert "2 of the store's 10 chunks are absent" in matrix.notes[0]


def test_a_store_that_vanishes_is_not_read_as_zeros(values, tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=values)
    matrix = open_matrix(tmp_path / "a.zarr")
    (tmp_path / "a.zarr").rename(tmp_path / "b.zarr")

    with pytest.raises(InputError, match="There is no"):
        matrix.values[:]


@pytest.mark.parametrize("kept", [0, 0.5])
@pytest.mark.parametrize("layout", ["tiles", "sharded", "raw", "blosc", "gzip", "v2 blosc"])
def test_a_truncated_chunk_is_an_error(layout, kept, values, tmp_path):
    zarr.create_array(path := tmp_path / "a.zarr", data=values, **LAYOUTS[layout])
    chunk = chunk_files(path)[1]
    os.truncate(chunk, int(chunk.stat().st_size * kept))

    with pytest.raises(InputError, match=r"a\.zarr"):
        open_matrix(path).values[:]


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


def test_a_later_format_is_refused(values, tmp_path):
    write_store(path := tmp_path / "a.zarr", values)
    metadata = json.loads((path / "zarr.json").read_text())
    metadata["attributes"]["mspp"]["version"] += 1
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
    monkeypatch.setattr(stores, "CHUNK_VALUES", 2**14)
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


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_rows_appended_after_the_metadata_was_consolidated_are_read(values, tmp_path):
    zarr.open_group(path := tmp_path / "a.zarr").create_array("x", data=values[:60])
    zarr.consolidate_metadata(path)
    zarr.open_array(path / "x").append(values[60:])

    assert_array_equal(open_matrix(path).values[:], values)
