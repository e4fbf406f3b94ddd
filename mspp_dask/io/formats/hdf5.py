"""A data set in an HDF5 file, which workers read for themselves through h5py."""

from dataclasses import replace
from math import prod
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.columns import as_text
from mspp_dask.io.files import need
from mspp_dask.io.formats.anndata import open_h5
from mspp_dask.io.formats.xarray import decode_values
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.objects import NAME_ARRAYS, check_numbers, choose_array
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.sources import Source


def is_anndata(path: str) -> bool:
    need("h5py", "hdf5")
    with open_h5(path) as file:
        return file.attrs.get("encoding-type") == "anndata"


def read_hdf5(path: str, options: ReadSettings) -> Matrix:
    h5py = need("h5py", "hdf5")
    with open_h5(path) as file:
        names: list[str] = []
        file.visit(names.append)
        asked = options.array and options.array.lstrip("/")  # It may be a link to another name.
        found = {name: file.get(name) for name in (*names, *filter(None, [asked]))}
        shapes = {
            name: each.shape
            for name, each in found.items()
            if isinstance(each, h5py.Dataset) and each.shape is not None
            if name == asked or (each.dtype.kind in "biufc" and not each.is_scale)
        }
        dataset = found[name := choose_array(shapes, path, replace(options, array=asked))]
        _check(dataset, file, f"{name!r} in {path}")
        notes = [f"Read the data set {name!r}."] * (len(shapes) > 1)
        if absent := _absent_chunks(dataset):
            notes.append(f"{absent:,} chunks were never written, and read as {dataset.fillvalue}.")
        values: Source = _DatasetRows(path, name, dataset)
        flat = dataset.ndim == 1
        if "MATLAB_class" in dataset.attrs and not flat:  # MATLAB stores its columns as rows.
            values = values.T
        matrix = Matrix(values, source=path, notes=tuple(notes), flat=flat, **_names(dataset))
        return decode_values(matrix, dict(dataset.attrs))


def _check(dataset: Any, file: Any, title: str) -> None:
    """Refuse a data set whose stored numbers are not the matrix."""
    check_numbers(dataset, title)
    group = dataset.parent
    faults = {
        "is part of a pandas frame. Read that with pandas, and save it as Parquet": (
            "pandas_type" in group.attrs
        ),
        "is part of a sparse matrix. Save that with scipy.sparse.save_npz, or as .h5ad": (
            PurePosixPath(dataset.name).name in ("data", "indices", "indptr") and "indptr" in group
        ),
        "holds the codes of an enumeration, and not measurements. Choose another with --array": (
            "enum" in (dataset.dtype.metadata or ()) and dataset.dtype != bool
        ),
        "has its values in other files, where a loss or a change would go unseen. "
        "Give those files, or copy the values into this one": (
            dataset.is_virtual or dataset.external or dataset.file != file
        ),
    }
    for fault in filter(faults.get, faults):
        raise InputError(f"The data set {title} {fault}.")


def _absent_chunks(dataset: Any) -> int:
    if dataset.chunks is None:
        return int(dataset.size > 0 and dataset.id.get_storage_size() == 0)
    counts = (-(-size // step) for size, step in zip(dataset.shape, dataset.chunks, strict=True))
    return prod(counts) - dataset.id.get_num_chunks()


def _names(dataset: Any) -> dict[str, Any]:
    """The names of the rows and columns: dimension scales, or data sets as in an .npz."""
    names = {}
    for key, axis, size in zip(NAME_ARRAYS, dataset.dims, dataset.shape, strict=False):
        found = axis[0] if len(axis) else dataset.parent.get(key)
        # netCDF attaches a scale without values to each axis that has no coordinate.
        if getattr(found, "shape", None) == (size,) and found.id.get_storage_size():
            names[key] = as_text(found[:])
    return names


class _DatasetRows(Source):
    def __init__(self, path: str, name: str, dataset: Any) -> None:
        self.path, self.name, self.dtype = path, name, dataset.dtype
        shape, chunks = (*dataset.shape, 1), (*(dataset.chunks or ()), 1, 1)
        self.shape, self.chunksize = (shape[0], shape[1]), (chunks[0], chunks[1])

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        with open_h5(self.path) as file:
            dataset = file[self.name]
            return dataset[rows, columns] if dataset.ndim == 2 else dataset[rows][:, None]
