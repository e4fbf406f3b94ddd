"""AnnData, as an object, in .h5ad or in Zarr. Cells are the rows.

Names and labels are read with anndata. Workers read the values of a file for themselves.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mspp_dask.errors import InputError, unknown
from mspp_dask.io.columns import as_text
from mspp_dask.io.files import absolute, is_url, need, open_binary, reading
from mspp_dask.io.frames import frame_column, from_frame
from mspp_dask.io.matrix import Matrix, is_a
from mspp_dask.io.objects import check_numbers, from_array
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.sources import Source, SparseRows, length, read_csr

# A picklable function that opens the root group, of h5py or Zarr.
OpenRoot = Callable[[], AbstractContextManager[Any]]


def read_h5ad(path: str, options: ReadSettings) -> Matrix:
    return read_stored(partial(open_h5, path), partial(read_dense_h5, path), path, options)


def read_stored(
    open_root: OpenRoot, read_dense: Callable[[str], Matrix], path: str, options: ReadSettings
) -> Matrix:
    """Read AnnData's layout in either container. `read_dense` opens a dense array by its name."""
    read_element = need("anndata.io", "anndata").read_elem
    with open_root() as root:
        members = [name for name in ("X", "raw/X") if _is_stored(root.get(name))]
        members += [
            f"{group}/{name}" for group in ("layers", "obsm") for name in root.get(group, ())
        ]
        member = _choose(members, options)
        genes = _table_of_genes(member)
        return _annotate(
            _read_member(open_root, read_dense, path, member),
            member,
            read_element(root["obs"]),
            genes and read_element(root[genes]),
        )


def from_anndata(data: Any, options: ReadSettings) -> Matrix:
    """Read an AnnData object. Of one that is backed by a file, only a view is loaded."""
    members = ["X"] * (data.isbacked or data.X is not None) + ["raw/X"] * (data.raw is not None)
    members += [
        f"{group}/{name}" for group in ("layers", "obsm") for name in getattr(data, group) if name
    ]
    member = _choose(members, options)
    owner = data.raw if member == "raw/X" else data
    with reading(source := absolute(data.filename) if data.isbacked else "an AnnData object"):
        if member not in ("X", "raw/X"):
            group, _, name = member.partition("/")
            matrix = _from_element(getattr(data, group)[name], source)
        elif data.isbacked and not data.is_view:
            opener, dense = partial(open_h5, source), partial(read_dense_h5, source)
            matrix = replace(_read_member(opener, dense, source, member), source=source)
        else:
            matrix = _from_element(owner.X, source)
    return _annotate(matrix, member, data.obs, _table_of_genes(member) and owner.var)


def _is_stored(element: Any) -> bool:
    return element is not None and element.attrs.get("encoding-type") != "null"


def _choose(members: list[str], options: ReadSettings) -> str:
    """The member that `--array` names, in full or by its last part. `raw/X` is never a default."""
    if (asked := options.array or "X") in members:
        return asked
    found = [name for name in members if options.array and name.endswith(f"/{asked}")]
    if len(found) == 1:
        return found[0]
    if options.array and not found:
        raise unknown("array", asked, members)
    raise InputError(
        f"The AnnData has {'several arrays called' if found else 'no'} {asked}. "
        f"Choose with --array from: {', '.join(found or members)}."
    )


def _table_of_genes(member: str) -> str | None:
    """The table that describes the member's columns. An embedding has none."""
    return None if member.startswith("obsm/") else "raw/var" if member == "raw/X" else "var"


def _from_element(element: Any, source: str) -> Matrix:
    if is_a(element, "pandas", "DataFrame"):
        return replace(from_frame(element, ReadSettings()), source=source)
    return from_array(element.to_memory() if hasattr(element, "to_memory") else element, source)


def _read_member(
    open_root: OpenRoot, read_dense: Callable[[str], Matrix], path: str, member: str
) -> Matrix:
    io = need("anndata.io", "anndata")
    with open_root() as root:
        element = root[member]
        if hasattr(element, "dtype"):
            return read_dense(member)
        if "indptr" not in element:
            return _from_element(io.read_elem(element), path)
        sparse = io.sparse_dataset(element)
        by_rows, (rows, columns) = sparse.format == "csr", map(int, sparse.shape)
        shape = (rows, columns) if by_rows else (columns, rows)
        if element["indptr"].shape != (shape[0] + 1,):
            raise InputError(f"In {path}, {member} does not fit its shape. Write the file again.")
        values = StoredCsr(open_root, path, member, shape, element["data"])
    check_numbers(values, path)
    return Matrix(values if by_rows else values.T)


def _annotate(matrix: Matrix, member: str, cells: Any, genes: Any) -> Matrix:
    """Add the names and labels in AnnData's tables `obs` and `var`."""

    def labels(frame: Any) -> dict[str, np.ndarray]:
        return {str(name): frame_column(column) for name, column in frame.items()}

    if matrix.shape != (len(cells), matrix.shape[1] if genes is None else len(genes)):
        raise InputError(f"The AnnData's {member} does not fit its obs and var. Write it again.")
    note = f"Read {member}, whose rows are cells{' and columns genes' * (genes is not None)}."
    matrix = replace(
        matrix, names=as_text(cells.index), labels=labels(cells), notes=(note, *matrix.notes)
    )
    if genes is None:
        return matrix
    names = as_text(genes.index)
    return replace(
        matrix, attribute_names=names, attribute_labels=labels(genes), genes="attributes"
    )


@contextmanager
def open_h5(path: str) -> Iterator[Any]:
    h5py = need("h5py", "anndata")
    if is_url(path):
        with open_binary(path) as remote, h5py.File(remote, "r") as file:
            yield file
    else:
        with h5py.File(path, "r") as file:
            yield file


def read_dense_h5(path: str, member: str) -> Matrix:
    with open_h5(path) as file:
        check_numbers(array := file[member], path)
        if array.ndim == 1:
            return from_array(array, path)
        return Matrix(_DenseH5(path, member, array))


class _DenseH5(Source):
    def __init__(self, path: str, member: str, array: Any) -> None:
        self.path, self.member, self.shape, self.dtype = path, member, array.shape, array.dtype
        self.chunksize = array.chunks or (1, 1)

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        with open_h5(self.path) as file:
            return file[self.member][rows, columns]


class StoredCsr(SparseRows):
    """A CSR matrix in a file, or its `chosen` columns.

    anndata's own reader would load all of `indptr` for each block.
    """

    def __init__(
        self,
        open_root: OpenRoot,
        path: str,
        member: str,
        shape: tuple[int, int],
        data: Any,
        chosen: np.ndarray | None = None,
    ) -> None:
        self.open_root, self.path, self.member = open_root, path, member
        self.width, self.chosen = shape[1], chosen
        self.shape = shape if chosen is None else (shape[0], len(chosen))
        self.dtype, self.stored = data.dtype, data.shape[0]
        self.chunksize = 1, max(1, self.shape[1])

    def read_sparse(self, rows: slice, columns: slice) -> Any:
        with self.open_root() as root:
            matrix = read_csr(root[self.member], rows, self.width)
        if self.chosen is not None:
            return matrix[:, self.chosen[columns]]
        return matrix if length(columns) == self.width else matrix[:, columns]
