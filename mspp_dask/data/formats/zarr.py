"""Zarr, versions 2 and 3: an array, a group that holds one, or a store that `ingest` wrote."""

from base64 import b64decode
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import PurePosixPath
from struct import unpack
from typing import Any

import numpy as np
import zarr

from mspp_dask.data.chunks import Chunks, count_files, damaged, file_keys
from mspp_dask.data.columns import as_text
from mspp_dask.data.files import absolute, child, is_web, listing, locate
from mspp_dask.data.formats.anndata import read_stored
from mspp_dask.data.formats.xarray import decode_values, with_coordinates
from mspp_dask.data.matrix import Matrix, check_limits
from mspp_dask.data.objects import USUAL_ARRAYS, check_numbers, choose_array, from_array
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.sources import Sliced
from mspp_dask.data.stores import FORMAT_VERSION, MARK, zarr_store
from mspp_dask.errors import InputError

NAME_ARRAYS = ("names", "attribute_names")
METADATA_FILES = ("zarr.json", ".zarray", ".zattrs", ".zgroup", ".zmetadata")


def read_zarr(path: str, options: ReadSettings) -> Matrix:
    try:
        # Consolidated metadata may be out of date, but a web server offers no other listing.
        node = zarr.open(
            zarr_store(path), mode="r", use_consolidated=None if _on_web(path) else False
        )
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

    def read_member(name: str) -> Matrix:
        return _read_array(node[name], path and child(path, name), options)

    if node.attrs.get("encoding-type") == "anndata":
        return read_stored(partial(nullcontext, node), read_member, source, options)
    arrays = _arrays_in(node, path, options)
    shapes = {name: each.shape for name, each in arrays.items() if each.dtype.kind in "biufc"}
    if options.array is None:
        auxiliary = _coordinates_among(node, arrays)
        shapes = {name: shape for name, shape in shapes.items() if name not in auxiliary} or shapes
    chosen = choose_array(shapes, source, options)
    matrix = _with_coordinates(read_member(chosen), node, chosen)
    names: dict[str, Any] = {
        key: as_text(arrays[key][:])
        for key, size in zip(NAME_ARRAYS, matrix.shape, strict=True)
        if key in arrays and arrays[key].shape == (size,)
    }
    return replace(matrix, notes=(f"Read the array {chosen!r}.", *matrix.notes), **names)


def _on_web(path: str | None) -> bool:
    return path is not None and is_web(path)


def _arrays_in(group: Any, path: str | None, options: ReadSettings) -> dict[str, Any]:
    """The arrays under a group. Where it cannot be listed, those with the usual or given names."""
    if _on_web(path) and group.metadata.consolidated_metadata is None:
        names = (*NAME_ARRAYS, *([options.array] if options.array else USUAL_ARRAYS))
        members = [(name, group.get(name)) for name in names]
        if not any(each is not None for _, each in members[len(NAME_ARRAYS) :]):
            raise InputError(
                f"The arrays in {path} cannot be listed over HTTP. Name one with --array, "
                "or run zarr.consolidate_metadata on the store."
            )
    else:
        members = group.members(None)
    return {name: each for name, each in members if isinstance(each, zarr.Array)}


def _axes(array: Any) -> tuple[str | None, ...]:
    """The names that xarray gave to the array's axes, if any."""
    names = getattr(array.metadata, "dimension_names", None)
    return tuple(names or array.attrs.get("_ARRAY_DIMENSIONS", ()))


def _coordinates_of(array: Any) -> list[str]:
    listed = (str(array.attrs.get(key, "")).split() for key in ("coordinates", "bounds"))
    return [*filter(None, _axes(array)), *chain(*listed)]


def _coordinates_among(group: Any, arrays: dict[str, Any]) -> set[str]:
    """The arrays that only describe the axes of others."""
    return set(str(group.attrs.get("coordinates", "")).split()).union(
        str(PurePosixPath(name).parent / coordinate)
        for name, array in arrays.items()
        for coordinate in _coordinates_of(array)
    )


def _with_coordinates(matrix: Matrix, group: Any, name: str) -> Matrix:
    coordinates = {}
    for title in _coordinates_of(array := group[name]):
        found = group.get(str(PurePosixPath(name).parent / title))
        if isinstance(found, zarr.Array) and found.ndim == 1:
            axis = (*_axes(found), title)[0]
            coordinates[title] = str(axis), np.asarray(found[:]), _attributes(found)
    return with_coordinates(matrix, _axes(array), coordinates)


def _attributes(array: Any) -> dict[str, Any]:
    """The array's attributes, with `_FillValue` taken from where xarray keeps it."""
    attributes = dict(array.attrs)
    if array.metadata.zarr_format == 2 and _axes(array) and array.fill_value is not None:
        attributes["_FillValue"] = array.fill_value
    elif isinstance(text := attributes.get("_FillValue"), str) and array.dtype.kind in "iuf":
        encoded = text.endswith("=")  # The eight bytes of a float64, in base 64.
        attributes["_FillValue"] = unpack("<d", b64decode(text))[0] if encoded else float(text)
    return attributes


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
    matrix = decode_values(replace(matrix, source=source), _attributes(array))
    if path is None or _on_web(path):  # A web server lists no files.
        return matrix
    present = _check_chunks(array, path)
    if (absent := count_files(array) - present) > 0:
        note = (
            f"{absent:,} of the store's {count_files(array):,} chunks are absent and read as "
            f"{array.fill_value or 0}. That is right only if they held nothing else."
        )
        return replace(matrix, notes=(*matrix.notes, note))
    return matrix


def _check_chunks(array: Any, path: str) -> int:
    """Count the chunks that are there. None that we wrote may be absent."""
    spans = [slice(0, size) for size in array.shape]
    if _on_web(path):
        system, inner = locate(path)
        files = {key for key in file_keys(array, spans) if system.exists(child(inner, key))}
    else:
        files = {name for name in listing(path) if name not in METADATA_FILES}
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

    matrix = _read_array(member("values"), path and child(path, "values"), options)

    @cache
    def column(name: str | None) -> Any:
        if name is None:
            return None
        array, size = member(name), matrix.shape[name.startswith("attribute_")]
        if path:
            _check_chunks(array, child(path, name))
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
