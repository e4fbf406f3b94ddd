"""Opens anything that holds a matrix."""

import os
from typing import Any

import numpy as np

from mspp_dask.data.files import absolute, reading
from mspp_dask.data.matrix import Matrix, check_limits, is_a
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.sources import Source
from mspp_dask.errors import InputError


class Sliced(Source):
    def __init__(self, array: Any, path: str) -> None:
        self.array, self.path = array, path
        self.shape, self.dtype, self.chunksize = array.shape, array.dtype, array.chunks

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        return self.array[rows, columns]


def open_matrix(data: Any, options: ReadSettings | None = None) -> Matrix:
    """Open a path, a URL or an array as a `Matrix`."""
    if isinstance(data, Matrix):
        return data
    source, names = "an array", None
    if isinstance(data, str | os.PathLike):
        source, path = os.fspath(data), absolute(data)
        with reading(path):
            if path.endswith(".npy"):
                data = np.load(path, mmap_mode="r")
            elif path.endswith(".npz"):
                with np.load(path) as members:
                    data, names = members["x"], members.get("names")
            else:
                import zarr

                data = zarr.open_array(path, mode="r")
    if not (is_a(data, "zarr", "Array") or is_a(data, "dask.array", "Array")):
        data = np.asarray(data)
    if data.ndim != 2 or data.dtype.kind not in "biuf":
        raise InputError(f"{source} is not a matrix of numbers. Give one with two axes.")
    values = Sliced(data, source) if is_a(data, "zarr", "Array") else data
    matrix = Matrix(values, names, source=source, in_memory=isinstance(data, np.ndarray))
    matrix = matrix.with_values(values)
    if options and options.points == "columns":
        matrix = matrix.transposed()
    check_limits(*matrix.shape, source)
    return matrix
