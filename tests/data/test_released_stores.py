"""Stores that earlier releases wrote still open, whole."""

from pathlib import Path

import numpy as np

import mspp_dask as mspp

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_a_store_of_release_0_2_0():
    matrix = mspp.open_matrix(FIXTURES / "0.2.0" / "genes.zarr")

    expected = np.array([[1.5, 2.25, np.nan], [4.5, 0.75, 3], [4.25, 0.5, 3], [-1, 0, 8]])
    np.testing.assert_array_equal(matrix.values[:], expected, strict=True)
    assert list(matrix.names) == list(matrix.labels["gene"]) == ["TP53", "MYC", "KRAS", "NF-κB"]
    assert list(matrix.labels["family"]) == ["suppressor", "oncogene", "oncogene", ""]
    assert list(matrix.attribute_names) == ["liver", "brain", "heart"]
