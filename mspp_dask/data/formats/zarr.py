"""Zarr, versions 2 and 3: an array, a group that holds one, or a store that `ingest` wrote."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import zarr

from mspp_dask.data.chunks import Chunks, count_files, damaged, file_keys
from mspp_dask.data.columns import as_text
from mspp_dask.data.files import absolute, listing
from mspp_dask.data.matrix import Matrix, check_limits
from mspp_dask.data.objects import check_numbers, choose_array, from_array
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.sources import Sliced
from mspp_dask.data.stores import FORMAT_VERSION, MARK, zarr_store
from mspp_dask.errors import InputError

METADATA_FILES = ("zarr.json", ".zarray", ".zattrs", ".zgroup", ".zmetadata")


def read_zarr(path: str, options: ReadSettings) -> Matrix:
    try:
        node = zarr.open(zarr_store(path), mode="r")
    except zarr.errors.NodeNotFoundError:
        raise InputError(
            f"{path} is not a Zarr store: it has no metadata. Check the path, "
            "and that whatever wrote it finished."
        ) from None
    return _read_node(node, path, options)


def from_zarr(node: Any, options: ReadSettings) -> Matrix:
    """An open array or group. A local one is opened anew, by its absolute path."""
    if isinstance(node.store, zarr.storage.LocalStore):
        path = absolute(node.store.root / node.path)
        return replace(read_zarr(path, options), source=path)
    in_memory = not isinstance(node.store, zarr.storage.FsspecStore)
    return replace(_read_node(node, None, options), source="a Zarr store", in_memory=in_memory)


def _read_node(node: Any, path: str | None, options: ReadSettings) -> Matrix:
    if isinstance(node, zarr.Array):
        return _read_array(node, path, options)
    if MARK in node.attrs:
        return _read_own(node, path, options)
    source = path or "the Zarr group"
    is_anndata = node.attrs.get("encoding-type") == "anndata"
    if is_anndata and options.array is None and not isinstance(node.get("X"), zarr.Array):
        raise InputError(f"{source} is AnnData with a sparse X. Save it as .h5ad.")
    arrays = {name: each for name, each in node.members(None) if isinstance(each, zarr.Array)}
    shapes = {name: each.shape for name, each in arrays.items() if each.dtype.kind in "biufc"}
    chosen = choose_array(shapes, source, options)
    array = arrays[chosen]
    matrix = _read_array(array, path and f"{path}/{chosen}", options)
    # xarray keeps the names along each axis in an array that is called like the axis.
    axes: Any = getattr(array.metadata, "dimension_names", None)
    axes = axes or array.attrs.get("_ARRAY_DIMENSIONS")
    if is_anndata and chosen.startswith(("X", "layers/")):
        axes = [f"{axis}/{node[axis].attrs['_index']}" for axis in ("obs", "var")]
    names = {}
    keys = zip(("names", "attribute_names"), axes or (None, None), array.shape, strict=False)
    for key, axis, size in keys:
        # AnnData keeps an index that may have gaps as a group.
        found = arrays.get(key, arrays.get(axis, arrays.get(f"{axis}/values")))
        if found is not None and found.shape == (size,):
            names[key] = as_text(found[:])
    notes = (f"Read the array {chosen!r}.", *matrix.notes)
    return replace(matrix, notes=notes, **names)  # type: ignore[arg-type]


def _read_array(array: Any, path: str | None, options: ReadSettings) -> Matrix:
    source = path or "the Zarr array"
    check_numbers(array, source)
    if array.ndim == 1:
        import dask.array as da

        matrix = from_array(da.from_array(array, array.shards or array.chunks, name=False), source)
    else:
        points, attributes = array.shape[:: -1 if options.points == "columns" else 1]
        check_limits(points, attributes, source)  # Before its chunks are listed.
        written = array.attrs.get(MARK, {}).get("rows", 0)
        matrix = Matrix(Chunks(array, path, written) if path else Sliced(array, source))
    if path is None or path.startswith("http"):  # A web server lists no files.
        return matrix
    present = _check_chunks(array, path)
    if (absent := count_files(array) - present) > 0:
        note = (
            f"{absent:,} of the store's {count_files(array):,} chunks are absent and read as "
            f"{array.fill_value or 0}. That is right only if they held nothing else."
        )
        return replace(matrix, notes=(note,))
    return matrix


def _check_chunks(array: Any, path: str) -> int:
    """Count the chunks that are there. None that we wrote may be absent."""
    files = {name for name in listing(path) if name not in METADATA_FILES}
    spans = [slice(0, size) for size in array.shape]
    if written := array.attrs.get(MARK, {}).get("rows"):
        ours = file_keys(array, [slice(0, min(written, array.shape[0])), *spans[1:]])
        if lost := [key for key in ours if key not in files]:
            raise damaged(
                path, f"{len(lost):,} of its {len(ours):,} chunks are lost, first {lost[0]}"
            )
    if count_files(array) > 2 * len(files):  # Listing every key of a vast, empty store is slow.
        return len(files)
    return len(files.intersection(file_keys(array, spans)))


def _read_own(group: Any, path: str | None, options: ReadSettings) -> Matrix:
    about, source = group.attrs[MARK], path or "the Zarr group"
    if about["version"] > FORMAT_VERSION:
        raise InputError(
            f"{source} has format version {about['version']}, and this program reads up to "
            f"{FORMAT_VERSION}. Upgrade mspp-dask."
        )
    if about["kind"] != "matrix":
        raise InputError(f"{source} is a table of results, not a matrix. Give the input instead.")

    def member(name: str) -> Any:
        if name not in group:
            raise damaged(source, f"its array {name} is lost")
        return group[name]

    matrix = _read_array(member("values"), path and f"{path}/values", options)

    @cache
    def column(name: str | None) -> Any:
        if name is None:
            return None
        array, size = member(name), matrix.shape[name.startswith("attribute_")]
        if path:
            _check_chunks(array, f"{path}/{name}")
        try:
            found = array[:size]
        except ValueError as error:
            raise damaged(source, f"a chunk of {name} fails its checksum") from error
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
    )
