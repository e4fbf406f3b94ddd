"""Opens anything that holds a matrix, a series or a column of text."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from mspp_dask.data.columns import listed
from mspp_dask.data.files import (
    Where,
    absolute,
    is_folder,
    is_stream,
    is_web,
    listing,
    locate,
    reading,
    suffixes,
)
from mspp_dask.data.matrix import Matrix, check_limits, is_a, read_rows
from mspp_dask.data.objects import from_array, select_columns
from mspp_dask.data.options import MatrixInput, ReadSettings
from mspp_dask.data.stamps import blaming_changes, check_all, snapshots_of
from mspp_dask.data.values import clean_values
from mspp_dask.errors import InputError
from mspp_dask.settings import option
from mspp_dask.signatures import signature_of


class Format(NamedTuple):
    """The functions of a module in `formats`, by name, so that it loads only when needed."""

    module: str
    read: str  # (path, options) -> Matrix, with the file's rows as points.
    table: bool = False  # `read` applies `columns` and `skip_columns` itself.
    cells: str = ""  # (path, column, options) -> one column as text.
    stream: str = ""  # (path, options) -> the Matrix in pieces, if it must be read in order.

    def function(self, name: str) -> Any:
        return getattr(import_module(f"mspp_dask.data.formats.{self.module}"), name)


FORMATS = {
    ".zarr": Format("zarr", "read_zarr"),
    ".npy": Format("numpy", "read_npy"),
    ".npz": Format("numpy", "read_npz"),
    ".mtx": Format("matrix_market", "read_matrix_market"),
    ".csv .tsv .txt .tab .gct .dat .data": Format(
        "text", "read_text", True, "read_text_cells", "stream_text"
    ),
    ".parquet .parq .pq": Format("parquet", "read_parquet", True, "read_parquet_cells"),
    ".xlsx .xlsm .xls .ods": Format("sheets", "read_sheet", True, "read_sheet_cells"),
    ".arff": Format("arff", "read_arff", True),
    ".h5ad": Format("anndata", "read_h5ad"),
    ".bed .bim .fam": Format("plink", "read_plink"),
}
BY_SUFFIX = {suffix: row for key, row in FORMATS.items() for suffix in key.split()}
PARQUET_SUFFIXES = tuple(suffix for suffix, row in BY_SUFFIX.items() if row.module == "parquet")
_FRAMES = (
    ("pandas", "DataFrame"),
    ("pandas", "Series"),
    ("dask.dataframe", "DataFrame"),
    ("pyarrow", "Array"),
)
_DEFAULTS = ReadSettings()


@dataclass(frozen=True)
class _OpenArguments(ReadSettings, MatrixInput):
    options: ReadSettings | None = option(
        None, object, "The keywords below as one object.", accepts="ReadSettings"
    )


@signature_of(_OpenArguments)
def open_matrix(data: Any, options: ReadSettings | None = None, **keywords: Any) -> Matrix:
    """Open a matrix, to see what a search would be given. Large inputs are not loaded.

    Returns
    -------
    Matrix
        The `values`, with the `names` and `labels` of the points, and `notes` on what was read.

    Examples
    --------
    >>> open_matrix([[1, 2, 3], [4, 5, 6]], points="columns").shape
    (3, 2)
    """
    options = (options or _DEFAULTS).changed(**keywords)
    matrix = _open(data, options)
    if matrix.flat:
        raise InputError(
            f"Cannot use {matrix.source}: it has one axis, so it is not a matrix. Give two axes, "
            "with one point per row; to search within a series, use motifs."
        )
    if options.points == "columns":
        matrix = matrix.transposed()
        matrix = replace(matrix, notes=(*matrix.notes, "The points are the columns."))
    points, attributes = matrix.shape
    check_limits(points, attributes, matrix.source)
    if points and not attributes:
        raise InputError(f"Cannot use {matrix.source}: its points have no attributes. Add some.")
    return matrix


def open_series(data: Any, options: ReadSettings | None = None) -> Matrix:
    """Read one series, an array with one axis or a table's one column, as a column of float64."""
    matrix = _open(data, options or _DEFAULTS)
    rows, columns = matrix.shape
    if columns != 1 and rows != 1:
        names = matrix.attribute_names
        header = [""] * columns if names is None else names.tolist()
        raise InputError(
            f"There are {columns:,} series in {matrix.source}: {listed(header, range(columns))}. "
            "Choose one with --columns."
        )
    check_limits(rows * columns, 1, matrix.source)
    with reading(matrix.source):
        values = read_rows(matrix.values, 0, rows).astype(np.float64, copy=False)
    return Matrix(values.reshape(-1, 1), source=matrix.source, notes=matrix.notes, in_memory=True)


def read_text_column(
    path: Where, column: str | int, options: ReadSettings | None = None
) -> list[str | None]:
    """One column of a table, by name or position, as text. Empty cells are None."""
    where = absolute(path)
    with reading(where):
        row = _format_of(where)
        if not row.cells:
            raise InputError(f"{path} has no columns of text. Give CSV, TSV, Parquet or xlsx.")
        return row.function(row.cells)(where, column, options or _DEFAULTS)


def stream_matrix(data: Any, options: ReadSettings | None = None) -> Iterator[Matrix]:
    """What `open_matrix` gives, as one or more consecutive pieces in memory."""
    options = options or _DEFAULTS
    if isinstance(data, str | os.PathLike) and options.points != "columns":
        with reading(path := absolute(data)):
            if (row := _format_of(path)).stream:
                for piece in row.function(row.stream)(path, options):
                    piece = replace(piece, source=os.fspath(data))
                    yield clean_values(piece, options.missing_numbers)
                return
    yield from open_matrix(data, options).parts()


def _open(data: Any, options: ReadSettings) -> Matrix:
    """The input with its columns chosen, missing values as NaN, and its rows as the points."""
    with blaming_changes(snapshots := snapshots_of([data])):
        matrix = clean_values(_read(data, options), options.missing_numbers)
    if matrix.in_memory:
        check_all(snapshots)
    return replace(matrix, snapshot=snapshots[0]) if snapshots else matrix


def _read(data: Any, options: ReadSettings) -> Matrix:
    if isinstance(data, Matrix):
        return select_columns(data, options)
    if isinstance(data, np.ndarray):
        return select_columns(from_array(data), options)
    if isinstance(data, str | os.PathLike):
        with reading(path := absolute(data)):
            row = _format_of(path)
            matrix = row.function(row.read)(path, options)
        matrix = matrix.with_values(matrix.values, source=os.fspath(data))
        return matrix if row.table else select_columns(matrix, options)
    if hasattr(type(data), "__arrow_c_stream__") or any(is_a(data, *each) for each in _FRAMES):
        return import_module("mspp_dask.data.frames").from_frame(data, options)
    if is_a(data, "zarr", "Array") or is_a(data, "zarr", "Group"):
        matrix = BY_SUFFIX[".zarr"].function("from_zarr")(data, options)
    elif is_a(data, "xarray", "DataArray") or is_a(data, "xarray", "Dataset"):
        matrix = Format("xarray", "").function("from_xarray")(data, options)
    elif is_a(data, "h5py", "Dataset"):
        matrix = Format("xarray", "").function("from_hdf5")(data, options)
    elif is_a(data, "anndata", "AnnData"):
        matrix = BY_SUFFIX[".h5ad"].function("from_anndata")(data, options)
    else:
        matrix = from_array(data)
    return select_columns(matrix.with_values(matrix.values), options)


def _format_of(path: str) -> Format:
    """By suffix or, for a folder without one, by what it holds."""
    system, inner = locate(path)
    suffix = suffixes(path)[0]
    if not (is_web(path) and suffix == ".zarr") and not system.exists(inner):
        raise FileNotFoundError(2, "", path)
    if is_stream(path):
        raise InputError(f"{path} is a pipe, which can be read only once. Save it to a file.")
    if suffix in BY_SUFFIX:
        return BY_SUFFIX[suffix]
    if is_folder(path):
        if any(system.exists(f"{inner}/{name}") for name in ("zarr.json", ".zarray", ".zgroup")):
            return BY_SUFFIX[".zarr"]
        if any(name.lower().endswith(PARQUET_SUFFIXES) for name in listing(path)):
            return BY_SUFFIX[".parquet"]
        raise InputError(f"{path} is a folder, but not of Zarr or Parquet. Give a file in it.")
    raise InputError(
        f"The suffix of {path} names no known format. End it in one of {', '.join(BY_SUFFIX)}."
    )
