"""Sparse inputs stay sparse through every view that keeps their zeros."""

import tracemalloc

import anndata
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from mspp_dask import open_matrix

SIZE = 20_000


@pytest.fixture(scope="module")
def counts():
    matrix = scipy.sparse.random_array((SIZE, SIZE), density=1e-4, rng=0, format="csr")
    return (9 * matrix).ceil().astype(np.int64)


@pytest.mark.parametrize("points", ["rows", "columns"])
@pytest.mark.parametrize("form", [None, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix])
def test_sparse_rows_are_read_without_becoming_dense(form, points, counts, tmp_path):
    if form:
        anndata.AnnData(form(counts)).write_h5ad(tmp_path / "a.h5ad")
    given = tmp_path / "a.h5ad" if form else counts
    values = open_matrix(given, points=points, missing_values=9).values
    expected = (counts if points == "rows" else counts.T).tocsr()[50:].astype(float)
    expected.data[expected.data == 9] = np.nan

    tracemalloc.start()
    rows = values.read_sparse(slice(50, SIZE), slice(0, SIZE))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert values.is_sparse
    assert peak < 2e7  # The dense matrix takes 3.2 GB.
    for part in ("indptr", "indices", "data"):
        assert_array_equal(getattr(rows, part), getattr(expected, part))
    assert_array_equal(values[50:90], expected[:40].toarray())


def test_columns_of_a_sparse_file_can_be_chosen(counts, tmp_path):
    anndata.AnnData(scipy.sparse.csr_matrix(counts)).write_h5ad(path := tmp_path / "a.h5ad")
    expected = counts[:, [7, 1]].toarray()

    assert_array_equal(open_matrix(path, columns="7,1").values[:], expected)
    assert_array_equal(open_matrix(path, columns="7,1", points="columns").values[:], expected.T)


def test_a_matrix_whose_zeros_are_missing_is_not_sparse():
    values = open_matrix(scipy.sparse.eye_array(2), missing_values=0).values

    assert not values.is_sparse
    assert_array_equal(values.read_sparse(slice(1, 2), slice(0, 2)).toarray(), [[np.nan, 1]])
