"""Missing-value codes, and numbers that float64 would change."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import zarr
from numpy.testing import assert_array_equal

import mspp_dask as mspp
from mspp_dask.errors import InputError

NAN = np.nan
BIG = np.array([[1700000000000000001, 5], [1700000000000000100, 5], [3, 4]])


def saved(name, save):
    def make(x, folder):
        save(folder / name, x)
        return folder / name

    return make


ARRAYS = {
    "array": lambda x, _: x,
    "list": lambda x, _: x.tolist(),
    "masked": lambda x, _: np.ma.array(x),
    "sparse": lambda x, _: scipy.sparse.csr_array(x),
    "dask": lambda x, _: da.from_array(x, 2),
    "npy": saved("a.npy", np.save),
    "npz": saved("a.npz", np.savez),
    "mtx": saved("a.mtx", lambda path, x: scipy.io.mmwrite(path, scipy.sparse.coo_array(x))),
    "zarr": saved("a.zarr", lambda path, x: zarr.create_array(path, data=x)),
}
TABLES = {
    "frame": lambda x, _: pd.DataFrame(x / 1, columns=list("abc")),
    "csv": saved("a.csv", lambda path, x: np.savetxt(path, x, "%.1f", ",")),
    "parquet": saved(
        "a.parquet", lambda path, x: pd.DataFrame(x / 1, columns=list("abc")).to_parquet(path)
    ),
}


@pytest.mark.parametrize("kind", ARRAYS)
def test_integers_that_float64_would_merge_are_refused(kind, tmp_path):
    with pytest.raises(InputError, match=r"1700000000000000\d+ has more digits"):
        mspp.find_pairs(ARRAYS[kind](BIG, tmp_path), top=1)


@pytest.mark.parametrize(
    "data",
    [
        [[2**53 + 1, 0.5], [1, 2]],
        [[10**30 + 1, None], [1, 2]],
        np.array([[2**64 - 1, 1], [1, 2]], np.uint64),
        np.array([[2**63 - 1, 1], [1, 2]], ">i8"),
        np.array([[-(2**53) - 1, 1], [1, 2]]),
        1 + np.eye(2, dtype=np.longdouble) * np.finfo(np.longdouble).eps,
    ],
)
def test_other_numbers_that_float64_would_round_are_refused(data):
    if np.asarray(data).dtype == np.longdouble == np.float64:
        pytest.skip("long doubles are float64 here")
    with pytest.raises(InputError, match="more digits"):
        mspp.find_pairs(data, top=1)


def test_large_numbers_that_float64_holds_are_searched():
    exact = np.array([[2**60, 0], [2**60 + 256, 0], [-(2**63), 0]])

    for data in (exact, exact.tolist(), exact.astype(np.longdouble), da.from_array(exact)):
        assert mspp.find_pairs(data, top=1).to_frame()["score"][0] == 256
    assert mspp.open_matrix(BIG, skip_columns=0).values[:].tolist() == [[5], [5], [4]]


@pytest.mark.parametrize("kind", ARRAYS | TABLES)
def test_missing_values_apply_to_every_input_and_survive_ingest(kind, tmp_path):
    data = (ARRAYS | TABLES)[kind](np.array([[1, 0, 3], [-999, 5, 6]]), tmp_path)
    expected = np.array([[1, NAN, 3], [NAN, 5, 6]])

    matrix = mspp.open_matrix(data, missing_values="-999, 0", points="columns")
    mspp.ingest(data, tmp_path / "store.zarr", missing_values=[0, -999])

    assert_array_equal(matrix.blocks(2).compute(), expected.T)
    assert "Read -999 and 0 as missing." in matrix.notes
    assert_array_equal(mspp.open_matrix(tmp_path / "store.zarr").values[:], expected)


@pytest.mark.parametrize(
    ("code", "dtype"), [(-999.9, "f4"), (2**63 - 1, "i8"), (255, "u1"), (np.inf, "f8")]
)
def test_a_missing_code_is_compared_in_the_type_of_the_input(code, dtype):
    data = np.array([[code, 1]], dtype)

    assert_array_equal(mspp.open_matrix(data, missing_values=[code, -1]).values[:], [[NAN, 1]])
    assert data[0, 0] == code


def test_a_word_cannot_mark_missing_values_in_an_array():
    with pytest.raises(InputError, match="'0;9' cannot mark"):
        mspp.open_matrix(np.eye(2), missing_values="0;9")


def test_a_list_of_masked_rows_keeps_its_masks():
    rows = [np.ma.masked_equal([1, -9], -9), np.array([2, 3])]

    assert_array_equal(mspp.open_matrix(rows).values[:], [[1, NAN], [2, 3]])


def test_numbers_with_a_unit_are_refused():
    class Quantity(np.ndarray):
        unit = "km"

    with pytest.raises(InputError, match="have a unit"):
        mspp.open_matrix(np.eye(2).view(Quantity))


def test_several_arrays_in_one_npy_are_refused(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.save(file, np.eye(2))
        np.save(file, np.eye(2))

    with pytest.raises(InputError, match="several arrays"):
        mspp.open_matrix(tmp_path / "a.npy")
