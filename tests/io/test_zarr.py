"""Reading Zarr stores that other programs wrote."""

import os

import numcodecs
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal
from zarr.codecs import BloscCodec, BytesCodec, GzipCodec, TransposeCodec

from mspp_dask.errors import InputError
from mspp_dask.io.inputs import open_matrix
from mspp_dask.io.options import ReadSettings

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


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_rows_appended_after_the_metadata_was_consolidated_are_read(values, tmp_path):
    zarr.open_group(path := tmp_path / "a.zarr").create_array("x", data=values[:60])
    zarr.consolidate_metadata(path)
    zarr.open_array(path / "x").append(values[60:])

    assert_array_equal(open_matrix(path).values[:], values)


def test_a_folder_is_recognised_by_its_files(values, tmp_path):
    (tmp_path / "notes.pdf").touch()
    with pytest.raises(InputError, match="or others of a known format"):
        open_matrix(tmp_path)

    zarr.create_array(tmp_path, data=values, zarr_format=2)

    assert_array_equal(open_matrix(tmp_path).values[:], values)
