"""AnnData's .h5ad, through anndata and h5py. Cells are the rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from mspp_dask.data.columns import as_text
from mspp_dask.data.files import is_url, need, open_binary
from mspp_dask.data.frames import frame_column
from mspp_dask.data.matrix import Matrix
from mspp_dask.data.objects import check_numbers, from_array
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.sources import BLOCK_VALUES, Source, Tile, cut, length
from mspp_dask.errors import unknown


def read_h5ad(path: str, options: ReadSettings) -> Matrix:
    read_element = need("anndata.io", "anndata").read_elem
    with _open(path) as file:
        members = [name for name in ("X", "raw/X") if name in file]
        members += [
            f"{group}/{name}" for group in ("layers", "obsm") for name in file.get(group, ())
        ]
        member = _choose(members, options)
        cells = read_element(file["obs"])
        embedded = member.startswith("obsm/")
        genes = None if embedded else read_element(file["raw/var" if member == "raw/X" else "var"])
        values = _source(path, member, file[member])
    check_numbers(values, path)
    note = f"Read {member}, whose rows are cells{' and columns genes' * (not embedded)}."
    return _annotate(Matrix(values, notes=(note,)), cells, genes)


def from_anndata(data: Any, options: ReadSettings) -> Matrix:
    """An AnnData object in memory."""
    arrays = {"X": data.X, "raw/X": None if data.raw is None else data.raw.X}
    for group in ("layers", "obsm"):
        arrays |= {f"{group}/{name}": each for name, each in getattr(data, group).items() if name}
    member = _choose([name for name, each in arrays.items() if each is not None], options)
    genes = None if member.startswith("obsm/") else (data.raw if member == "raw/X" else data).var
    return _annotate(from_array(arrays[member]), data.obs, genes)


def _choose(members: list[str], options: ReadSettings) -> str:
    asked = options.array or "X"
    for name in members:
        if asked in (name, name.split("/")[-1]):
            return name
    raise unknown("array", asked, members)


def _annotate(matrix: Matrix, cells: Any, genes: Any) -> Matrix:
    """`matrix` with the names and labels of AnnData's frames `obs` and `var`."""

    def labels(frame: Any) -> dict[str, np.ndarray]:
        return {str(name): frame_column(column) for name, column in frame.items()}

    matrix = replace(matrix, names=as_text(cells.index), labels=labels(cells))
    if genes is None:
        return matrix
    names = as_text(genes.index)
    return replace(
        matrix, attribute_names=names, attribute_labels=labels(genes), genes="attributes"
    )


@contextmanager
def _open(path: str) -> Iterator[Any]:
    h5py = need("h5py", "anndata")
    if is_url(path):
        with open_binary(path) as remote, h5py.File(remote, "r") as file:
            yield file
    else:
        with h5py.File(path, "r") as file:
            yield file


class _Dense(Source):
    def __init__(self, path: str, member: str, array: Any) -> None:
        self.path, self.member, self.shape, self.dtype = path, member, array.shape, array.dtype
        self.chunksize = array.chunks or (1, 1)

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        with _open(self.path) as file:
            return file[self.member][rows, columns]


class _SparseRows(Source):
    """A matrix in CSR, read with h5py alone: anndata would load every row's bounds each time."""

    def __init__(self, path: str, member: str, shape: tuple[int, int], data: Any) -> None:
        self.path, self.member, self.shape, self.dtype = path, member, shape, data.dtype
        self.chunksize = 1, max(1, shape[1])
        self.tile_rows = max(1, 2 * BLOCK_VALUES * shape[0] // max(1, len(data)))

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        return self._sparse(rows, columns).toarray()

    def tiles(self, rows: slice, columns: slice) -> Iterator[Tile]:
        for band in cut(rows, self.tile_rows):
            yield band.start, columns.start, self._sparse(band, columns)

    def _sparse(self, rows: slice, columns: slice) -> Any:
        from scipy.sparse import csr_array

        with _open(self.path) as file:
            group = file[self.member]
            bounds = group["indptr"][rows.start : rows.stop + 1]
            stored = [group[name][bounds[0] : bounds[-1]] for name in ("data", "indices")]
        matrix = csr_array((*stored, bounds - bounds[0]), (length(rows), self.shape[1]))
        matrix.check_format()  # SciPy trusts the columns, and would write beyond its arrays.
        return matrix if length(columns) == self.shape[1] else matrix[:, columns]


def _source(path: str, member: str, element: Any) -> Source:
    if hasattr(element, "dtype"):
        return _Dense(path, member, element)
    sparse = need("anndata.io", "anndata").sparse_dataset(element)
    rows, columns = map(int, sparse.shape)
    if sparse.format == "csr":
        return _SparseRows(path, member, (rows, columns), element["data"])
    return _SparseRows(path, member, (columns, rows), element["data"]).T
