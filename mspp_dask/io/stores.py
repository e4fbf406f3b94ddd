"""Our own Zarr stores, which hold a matrix with its names and labels, or a table of results.

A store is a Zarr 3 group whose attributes say which array holds what. Every chunk is written, even
an empty one, and ends in a CRC-32C, so that a lost or corrupt chunk is noticed.

Version 1 holds a matrix in the array `values`. Version 2 holds a sparse one in the three arrays of
the CSR format, with its number of `columns` among the attributes. Only sparse matrices are written
as version 2, so that earlier releases can read all other stores.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import zarr

from mspp_dask.errors import InputError
from mspp_dask.io.appending import append_arrays
from mspp_dask.io.atomic import atomic_folder
from mspp_dask.io.chunks import MARK, CheckedVector, check_not_lost, damaged, open_array, zarr_store
from mspp_dask.io.columns import as_text
from mspp_dask.io.files import Where, absolute, child, locate, writing
from mspp_dask.io.matrix import Matrix, check_limits
from mspp_dask.io.objects import from_array
from mspp_dask.io.sources import CSR_ARRAYS, SparseRows, length, read_csr
from mspp_dask.io.sparse import canonical, dense_rows, sparse_rows

DENSE_VERSION, FORMAT_VERSION = 1, 2

Arrays = Mapping[str, Any]


def write_store(path: Where, blocks: Any, names: Any = None) -> tuple[int, int]:
    """Write a matrix to a Zarr store that workers read quickly.

    Parameters
    ----------
    path : path or URL
        The store. An earlier one is replaced once the new one is complete.
    blocks : array, Matrix, or iterable of them
        The whole matrix, or consecutive blocks of its rows, each with two axes. A `Matrix` brings
        its own names and labels. If the first block is sparse, so is the store.
    names : sequence, optional
        One name for each row.

    Returns
    -------
    tuple of int
        The number of rows and of columns.

    Examples
    --------
    >>> write_store("points.zarr", (np.full((10, 4), k) for k in range(3)))
    (30, 4)
    """
    about: dict[str, Any] = {"kind": "matrix"}
    shape = [0, 0]

    def parts() -> Iterator[Arrays]:
        block, stored = None, 0
        for number, block in enumerate(_as_matrices(blocks)):
            shape[:] = shape[0] + block.shape[0], block.shape[1]
            check_limits(shape[0], block.stored_width, str(path))
            if block.is_sparse and not number:
                about.update(version=FORMAT_VERSION, columns=shape[1])
                yield {"indptr": np.zeros(1, np.int64)}
            if "columns" in about:
                values = _csr_arrays(block, about["columns"], stored)
                stored += len(values["data"])
            else:
                values = {"values": dense_rows(block).values[:]}
            yield values | _label_arrays(block.names, block.labels, "", about)
        if block is None:
            raise InputError(f"There are no blocks to write to {path}. Give at least one.")
        if names is not None:
            if len(names) != shape[0] or about["names"]:
                raise InputError(f"The names do not suit the {shape[0]:,} rows. Give one for each.")
            about["names"] = "names"
            yield {"names": as_text(names)}
        about.update(genes=block.genes, genotypes=block.genotypes, decimal=block.decimal)
        yield _label_arrays(block.attribute_names, block.attribute_labels, "attribute_", about)

    _write_group(absolute(path), parts(), about)
    return shape[0], shape[1]


def _as_matrices(blocks: Any) -> Iterator[Matrix]:
    if hasattr(blocks, "shape"):
        yield from sparse_rows(blocks if isinstance(blocks, Matrix) else from_array(blocks)).parts()
        return
    for given in blocks:
        if isinstance(given, Matrix):
            yield given
        elif (block := from_array(given)).flat:
            raise InputError(
                "A block has one axis, so it may be a row or a column. "
                "Give blocks with two axes, or the whole matrix as one array."
            )
        elif block.is_sparse:
            yield from sparse_rows(block).parts()
        else:  # The caller may fill the same buffer again before this one is written.
            yield from (part.with_values(np.array(part.values)) for part in block.parts())


def _csr_arrays(block: Matrix, columns: int, stored: int) -> dict[str, np.ndarray]:
    """Return what a block adds to a CSR matrix that has so many `columns` and `stored` values."""
    if block.shape[1] != columns:
        raise InputError("The blocks differ in width. Give blocks that are alike.")
    values = canonical(sparse_rows(block).values[:])
    return {
        "data": values.data.copy(),
        "indices": values.indices.astype(np.int32 if columns < 2**31 else np.int64),
        "indptr": values.indptr[1:].astype(np.int64) + stored,
    }


def _label_arrays(names: Any, labels: Arrays, prefix: str, about: dict[str, Any]) -> dict[str, Any]:
    """Assign the names and labels of one axis to arrays. The first call fills in `about`."""
    own = about.setdefault(f"{prefix}names", None if names is None else f"{prefix}names")
    arrays = about.setdefault(
        f"{prefix}labels",
        {
            title: own if column is names else f"{prefix}labels_{k}"
            for k, (title, column) in enumerate(labels.items())
        },
    )
    return {arrays[title]: labels[title] for title in labels} | ({own: names} if own else {})


def write_columns(batches: Iterable[Arrays], path: str) -> None:
    """Write a table as a group with one array for each column."""
    _write_group(path, batches, {"kind": "table"})


def _write_group(path: str, parts: Iterable[Arrays], about: dict[str, Any]) -> None:
    """Write a store whole or not at all. Iterating over `parts` may still add to `about`."""
    check_replaceable(path, about["kind"])
    with writing(path), atomic_folder(path, "zarr.json") as draft:
        append_arrays(draft, parts)
        attributes = {MARK: {"version": DENSE_VERSION, **about}}
        zarr.create_group(zarr_store(draft, read_only=False), attributes=attributes)


def check_replaceable(path: str, kind: str) -> None:
    """Refuse to write over anything but one of our stores of the same `kind`."""
    system, inner = locate(path)
    with writing(path):
        if not system.exists(inner) or (system.isdir(inner) and not system.ls(inner)):
            return
        with suppress(FileNotFoundError, NotADirectoryError, KeyError, ValueError):
            metadata = json.loads(system.cat_file(child(inner, "zarr.json")))
            if metadata["attributes"][MARK]["kind"] == kind:
                return
    raise InputError(
        f"{path} exists, and is not a {kind} that this program wrote. "
        "Remove it yourself, or choose another name."
    )


class _StoredCsr(SparseRows):
    def __init__(self, arrays: Mapping[str, CheckedVector], columns: int, path: str) -> None:
        self.arrays, self.path, data = arrays, path, arrays["data"].array
        self.shape = arrays["indptr"].array.shape[0] - 1, columns
        self.dtype, self.stored, self.chunksize = data.dtype, data.shape[0], (1, max(1, columns))

    def read_sparse(self, rows: slice, columns: slice) -> Any:
        values = read_csr(self.arrays, rows, self.shape[1])
        return values if length(columns) == self.shape[1] else values[:, columns]


def read_store(group: Any, path: str | None) -> Matrix:
    """Open the matrix that `write_store` wrote, in this release or an earlier one."""
    about, source = group.attrs[MARK], path or "the Zarr group"
    if about["version"] > FORMAT_VERSION:
        raise InputError(
            f"{source} has format version {about['version']}, and this program reads up to "
            f"{FORMAT_VERSION}. Upgrade mspp-dask."
        )
    if about["kind"] != "matrix":
        raise InputError(f"{source} is a table of results, not a matrix. Give the input instead.")

    def member(name: str) -> Any:
        if (array := group.get(name)) is None:
            raise damaged(source, f"its array {name} is lost")
        return array

    if "columns" in about:
        arrays = {
            name: CheckedVector(member(name), path and child(path, name)) for name in CSR_ARRAYS
        }
        matrix = Matrix(_StoredCsr(arrays, about["columns"], source), source=source)
    else:
        matrix = open_array(member("values"), path and child(path, "values"))

    @cache
    def column(name: str | None) -> Any:
        if name is None:
            return None
        array, size = member(name), matrix.shape[name.startswith("attribute_")]
        try:
            found = array[:size]
        except ValueError as error:
            raise damaged(source, f"a chunk of {name} fails its checksum") from error
        if path:
            check_not_lost(array, child(path, name), 0, found)
        if found.dtype.kind in "biuf" and len(found) == size:
            return found
        # Rows that were appended to `values` alone have empty names and labels.
        return np.append(as_text(found), np.full(size - len(found), "", object))

    return replace(
        matrix,
        names=column(about["names"]),
        attribute_names=column(about["attribute_names"]),
        labels={title: column(name) for title, name in about["labels"].items()},
        attribute_labels={title: column(name) for title, name in about["attribute_labels"].items()},
        genes=about["genes"],
        genotypes=about["genotypes"],
        decimal=about.get("decimal", "."),
    )
