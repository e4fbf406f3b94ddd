"""Scratch copies of inputs whose chunks are too tall to read block by block."""

import gc
import time
from collections import Counter

import zarr
from numpy.testing import assert_array_equal

from mspp_dask.io import chunks, staging
from mspp_dask.io.inputs import open_matrix
from mspp_dask.io.options import ReadSettings

BY_COLUMNS = ReadSettings(points="columns")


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


def test_workers_share_a_scratch_copy(values, tmp_path, client, monkeypatch):
    monkeypatch.setattr(staging, "MOST_BAND_VALUES", 100)
    zarr.create_array(tmp_path / "a.zarr", data=values.T, chunks=(1, 100))
    matrix = open_matrix(tmp_path / "a.zarr", BY_COLUMNS)

    assert_array_equal(client.compute(matrix.blocks(5)).result(), values)
    assert [path.name for path in matrix.values.folder.glob("band-?")] == ["band-0"]
