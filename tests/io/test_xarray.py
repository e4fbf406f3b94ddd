"""xarray's objects and stores give the values and names that xarray gives."""

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

import mspp_dask as mspp
from mspp_dask.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:.*(Consolidated metadata|Zarr V3 specification)")
ENCODINGS = {
    "plain": {},
    "fill value": {"_FillValue": -9999.0},
    "float32 fill value": {"_FillValue": -999.9, "dtype": "f4"},
    "missing value": {"missing_value": -9999.0, "_FillValue": None},
    "packed": {"dtype": "i2", "scale_factor": 0.01, "add_offset": 20.0, "_FillValue": -32768},
    "unsigned": {"dtype": "i1", "_Unsigned": "true", "scale_factor": 0.1, "_FillValue": -1},
}


@pytest.fixture
def dataset(values):
    values = 20 + values[:20]
    values[3, 4:] = values[7, 0] = np.nan
    coordinates = {
        "station": [f"s{k}" for k in range(20)],
        "time": pd.date_range("2020-01-01", periods=12),
        "height": ("station", np.arange(20.0)),
        "grid": (("station", "time"), np.ones((20, 12))),
    }
    return xr.Dataset({"heat": (("station", "time"), values)}, coordinates)


def check_names(matrix):
    assert (matrix.names[2], matrix.attribute_names[1]) == ("s2", "2020-01-02")
    assert_array_equal(matrix.labels["height"], np.arange(20))


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_store_is_decoded(encoding, version, dataset, tmp_path):
    encoded = {"heat": ENCODINGS[encoding] | {"chunks": (7, 5)}}
    dataset.to_zarr(path := tmp_path / "a.zarr", encoding=encoded, zarr_format=version)
    expected = xr.open_zarr(path)["heat"].values
    undecoded = xr.open_zarr(path, mask_and_scale=False)

    for data in (path, path / "heat", zarr.open(path, mode="r"), undecoded):
        assert_array_equal(mspp.open_matrix(data).values[:], expected, strict=False)
    chosen = mspp.open_matrix(path, points="columns", columns="4,0")
    assert_array_equal(chosen.blocks(1).compute(), expected[:, [4, 0]].T)
    check_names(mspp.open_matrix(path))


def test_workers_decode_a_store(dataset, tmp_path, client):
    dataset.to_zarr(path := tmp_path / "a.zarr", encoding={"heat": ENCODINGS["packed"]})

    blocks = mspp.open_matrix(path).blocks(6)

    assert_array_equal(client.compute(blocks).result(), xr.open_zarr(path)["heat"])


def test_objects_are_named_by_their_coordinates(dataset):
    for data in (dataset, dataset["heat"], dataset.chunk(5)):
        matrix = mspp.open_matrix(data)
        assert_array_equal(matrix.values[:], dataset["heat"])
        check_names(matrix)


def test_a_coordinate_is_not_taken_for_the_matrix(dataset, tmp_path):
    dataset.assign(heat=dataset["heat"].expand_dims(level=2)).to_zarr(tmp_path / "a.zarr")

    with pytest.raises(InputError, match=r"shape is \(2, 20, 12\)"):
        mspp.open_matrix(tmp_path / "a.zarr")


@pytest.mark.parametrize("dtype", ["datetime64[ns]", "timedelta64[ns]"])
def test_times_are_not_numbers(dtype, tmp_path):
    xr.Dataset({"v": (("a", "b"), np.eye(2, dtype=int).astype(dtype))}).to_zarr(tmp_path / "a.zarr")

    with pytest.raises(InputError, match="dates or durations"):
        mspp.open_matrix(tmp_path / "a.zarr")


def test_decoding_does_not_round_large_integers():
    data = xr.DataArray([[2**53 + 1, -1]], attrs={"_FillValue": -1})

    with pytest.raises(InputError, match="more digits"):
        mspp.open_matrix(data).values[:]


def test_an_hdf5_data_set_is_decoded(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["v"] = np.int16([[2, -1], [4, 6]])
        file["v"].attrs.update(_FillValue=np.int16([-1]), scale_factor=np.float32([0.5]))

        assert_array_equal(mspp.open_matrix(file["v"]).values[:], [[1, np.nan], [2, 3]])
