"""Zarr, versions 2 and 3: an array, or a group that holds one."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import zarr

from mspp_dask.errors import InputError
from mspp_dask.io.chunks import MARK, open_array, zarr_store
from mspp_dask.io.columns import as_text
from mspp_dask.io.files import absolute, child, is_web
from mspp_dask.io.formats import anndata, plink, vcf_zarr, xarray
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.objects import NAME_ARRAYS, USUAL_ARRAYS, choose_array
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.stores import read_store


def read_zarr(path: str, options: ReadSettings) -> Matrix:
    try:
        # Consolidated metadata may be out of date, but a web server offers no other listing.
        node = zarr.open(zarr_store(path), mode="r", use_consolidated=is_web(path) and None)
    except zarr.errors.NodeNotFoundError:
        raise InputError(
            f"{path} is not a Zarr store: it has no metadata. Check the path, "
            "and that whatever wrote it finished."
        ) from None
    return _read_node(node, path, options)


def from_zarr(node: Any, options: ReadSettings) -> Matrix:
    """Read an open array or group. A local one is opened again, by a path that workers can use."""
    if isinstance(node.store, zarr.storage.LocalStore):
        path = absolute(node.store.root / node.path)
        return replace(read_zarr(path, options), source=path)
    in_memory = not isinstance(node.store, zarr.storage.FsspecStore)
    return replace(_read_node(node, None, options), source="a Zarr store", in_memory=in_memory)


def _read_node(node: Any, path: str | None, options: ReadSettings) -> Matrix:
    if isinstance(node, zarr.Array):
        return _read_array(node, path)
    layouts = (read for fits, read in GROUP_LAYOUTS if fits(node, options))
    return next(layouts, _read_group)(node, path, options)


def _read_array(array: Any, path: str | None) -> Matrix:
    return xarray.decode_values(open_array(array, path), xarray.zarr_attributes(array))


def _read_member(group: Any, path: str | None, name: str) -> Matrix:
    return _read_array(group[name], path and child(path, name))


def _read_own(group: Any, path: str | None, options: ReadSettings) -> Matrix:
    matrix = read_store(group, path)
    labels = dict(matrix.attribute_labels)
    if matrix.genotypes and "phenotype" in labels:  # Release 0.2.0 stored PLINK's missing codes.
        labels["phenotype"] = plink.clean_phenotypes(labels["phenotype"])
    return replace(matrix, attribute_labels=labels)


def _read_anndata(group: Any, path: str | None, options: ReadSettings) -> Matrix:
    open_root, read_dense = partial(nullcontext, group), partial(_read_member, group, path)
    return anndata.read_stored(open_root, read_dense, path or "the Zarr group", options)


# Groups with a layout of their own: a test of the group and the options, and the reader.
GROUP_LAYOUTS: tuple[tuple[Any, Any], ...] = (
    (lambda group, _: MARK in group.attrs, _read_own),
    (lambda group, _: group.attrs.get("encoding-type") == "anndata", _read_anndata),
    (vcf_zarr.is_wanted, vcf_zarr.read_group),
)


def _read_group(group: Any, path: str | None, options: ReadSettings) -> Matrix:
    """Read the group's one matrix, with xarray's coordinates or the arrays that hold its names."""
    arrays = _arrays_in(group, path, options)
    shapes = {name: each.shape for name, each in arrays.items() if each.dtype.kind in "biufc"}
    if options.array is None:
        coordinates = xarray.zarr_coordinates(group, arrays)
        shapes = {name: shapes[name] for name in shapes if name not in coordinates} or shapes
    chosen = choose_array(shapes, path or "the Zarr group", options)
    matrix = xarray.with_zarr_coordinates(_read_member(group, path, chosen), group, chosen)
    names: dict[str, Any] = {
        key: as_text(arrays[key][:])
        for key, size in zip(NAME_ARRAYS, matrix.shape, strict=True)
        if key in arrays and arrays[key].shape == (size,)
    }
    return replace(matrix, notes=(f"Read the array {chosen!r}.", *matrix.notes), **names)


def _arrays_in(group: Any, path: str | None, options: ReadSettings) -> dict[str, Any]:
    """Find the arrays under a group. If it cannot be listed, try the given or the usual names."""
    if path and is_web(path) and group.metadata.consolidated_metadata is None:
        names = [
            name for name in ([options.array] if options.array else USUAL_ARRAYS) if name in group
        ]
        if not names:
            raise InputError(
                f"The arrays in {path} cannot be listed over HTTP. Name one with --array, "
                "or run zarr.consolidate_metadata on the store."
            )
        members = [(name, group.get(name)) for name in (*names, *NAME_ARRAYS)]
    else:
        members = group.members(None)
    return {name: each for name, each in members if isinstance(each, zarr.Array)}
