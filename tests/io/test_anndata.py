"""AnnData gives the same matrix as an object, a backed object, an .h5ad and a Zarr store."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import mspp_dask as mspp
from mspp_dask.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:Writing zarr v2")
FORMS = [np.array, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix]


def annotated(values, form=np.array):
    names = [f"c{k}" for k in range(100)]
    labels = {"kind": pd.Categorical(["x", "y"] * 50), "age": pd.array([None, *range(99)])}
    data = anndata.AnnData(
        form(values),
        pd.DataFrame(labels, names),
        pd.DataFrame(index=[f"g{k}" for k in range(12)]),
        layers={"counts": form(-values)},
        obsm={"pca": values[:, :2], "table": pd.DataFrame(values[:, :2], names, ["u", "v"])},
    )
    data.raw = data.copy()
    return data[:, :10].copy()


@pytest.mark.parametrize("form", FORMS)
def test_every_container_gives_the_same(form, values, tmp_path):
    data = annotated(values, form)
    data.write_h5ad(tmp_path / "a.h5ad")
    data.write_zarr(tmp_path / "a.zarr")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    arrays = {"counts": -values[:, :10], "raw/X": values, "obsm/pca": values[:, :2]}

    for given in (data, backed, tmp_path / "a.h5ad", tmp_path / "a.zarr"):
        matrix = mspp.open_matrix(given)
        assert_array_equal(matrix.blocks(30).compute(), values[:, :10])
        assert (matrix.genes, matrix.names[3], matrix.attribute_names[9]) == (
            "attributes",
            "c3",
            "g9",
        )
        assert (matrix.labels["kind"][3], matrix.labels["age"][0]) == ("y", "")
        for name, expected in (arrays | {"table": values[:, :2]}).items():
            assert_array_equal(mspp.open_matrix(given, array=name).values[:], expected)
        assert mspp.open_matrix(given, array="pca").genes is None


@pytest.mark.parametrize("form", FORMS)
def test_a_view_of_a_backed_file_gives_its_own_rows_and_columns(form, values, tmp_path):
    annotated(values, form).write_h5ad(tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    view = backed[backed.obs["kind"] == "y", ["g7", "g2"]]

    matrix = mspp.open_matrix(view)

    assert_array_equal(matrix.values[:], values[1::2, [7, 2]])
    assert (matrix.names[1], list(matrix.attribute_names)) == ("c3", ["g7", "g2"])
    assert_array_equal(mspp.open_matrix(view, array="raw/X").values[:], values[1::2])


def test_changes_to_a_backed_object_count(values, tmp_path):
    annotated(values).write_h5ad(tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    backed.var_names = list("abcdefghij")
    backed.layers["counts"] = np.ones((100, 10))

    matrix = mspp.open_matrix(backed)

    assert (matrix.attribute_names[0], matrix.in_memory) == ("a", False)
    assert (mspp.open_matrix(backed, array="counts").values[:] == 1).all()


def test_workers_read_sparse_anndata_in_zarr(values, tmp_path, client):
    annotated(values, scipy.sparse.csr_matrix).write_zarr(tmp_path / "a.zarr")

    blocks = mspp.open_matrix(tmp_path / "a.zarr").blocks(30)

    assert_array_equal(client.compute(blocks).result(), values[:, :10])


def test_an_array_is_never_guessed(values):
    data = annotated(values)
    data.obsm["counts"], data.X = values, None

    with pytest.raises(InputError, match="layers/counts, obsm/counts"):
        mspp.open_matrix(data, array="counts")
    with pytest.raises(InputError, match="has no X"):
        mspp.open_matrix(data)
