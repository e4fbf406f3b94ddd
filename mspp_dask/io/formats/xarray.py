"""xarray's objects, and the CF conventions by which it stores arrays in Zarr and HDF5.

A stored array may mark missing values with a code, or be packed with a scale and an offset.
xarray itself decodes these, block by block. It is imported only for arrays that need it.
"""

import re
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from struct import unpack
from typing import Any

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.columns import as_text
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.objects import choose_array, from_array
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.values import check_exact, map_values

ENCODING_KEYS = ("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned")
_TIME_UNITS = r"\w+ since \d"  # Such as "days since 2020-01-01".

Attributes = Mapping[str, Any]


def from_xarray(data: Any, options: ReadSettings) -> Matrix:
    """Read a DataArray, or one variable of a Dataset, with its coordinates as names and labels."""
    if hasattr(data, "data_vars"):
        variables = {str(name): each for name, each in data.data_vars.items()}
        shapes = {name: each.shape for name, each in variables.items() if each.dtype.kind in "biuf"}
        data = variables[choose_array(shapes, "the Dataset", options)]
    matrix = decode_values(from_array(data.data, "a DataArray"), data.attrs)
    coordinates = {
        name: (each.dims[0], each.values, each.attrs)
        for name, each in data.coords.items()
        if each.ndim == 1
    }
    return _with_coordinates(matrix, data.dims, coordinates)


def from_hdf5(dataset: Any, options: ReadSettings) -> Matrix:
    """Read an h5py data set. Those of netCDF files follow the same conventions."""
    return decode_values(from_array(dataset, "an HDF5 data set"), dataset.attrs)


def decode_values(matrix: Matrix, attributes: Attributes) -> Matrix:
    """Apply the fill value, scale and offset that the attributes of the stored array give."""
    if _holds_times(attributes):
        raise InputError(
            f"Cannot use {matrix.source}: it holds dates or durations, not real numbers. "
            "Convert it to numbers, with NaN for missing values."
        )
    if not (encoding := _encoding(attributes)):
        return matrix
    described = ", ".join(f"{key}={value}" for key, value in encoding.items())
    matrix = replace(matrix, notes=(*matrix.notes, f"Decoded the values with {described}."))
    return map_values(matrix, _Decoder(encoding, matrix.source), described)


def _with_coordinates(
    matrix: Matrix, axes: Any, coordinates: Mapping[str, tuple[str, np.ndarray, Attributes]]
) -> Matrix:
    """Name the rows and columns by the coordinates called like their `axes`. Others are labels.

    `coordinates` gives the axis, the stored values and the attributes of each.
    """
    changes: dict[str, Any] = {}
    for prefix, axis, size in zip(("", "attribute_"), axes, matrix.shape, strict=False):
        labels = {
            str(name): _decode_coordinate(values, attributes)
            for name, (along, values, attributes) in coordinates.items()
            if along == axis and len(values) == size
        }
        if (names := labels.pop(str(axis), None)) is not None:
            changes[f"{prefix}names"] = as_text(names)
        changes[f"{prefix}labels"] = labels
    return replace(matrix, **changes)


def zarr_attributes(array: Any) -> dict[str, Any]:
    """Return a Zarr array's attributes, with `_FillValue` taken from where xarray keeps it."""
    attributes = dict(array.attrs)
    if array.metadata.zarr_format == 2 and _zarr_axes(array) and array.fill_value is not None:
        attributes["_FillValue"] = array.fill_value
    elif isinstance(text := attributes.get("_FillValue"), str) and array.dtype.kind in "iuf":
        encoded = text.endswith("=")  # The eight bytes of a float64, in base 64.
        attributes["_FillValue"] = unpack("<d", b64decode(text))[0] if encoded else float(text)
    return attributes


def zarr_coordinates(group: Any, arrays: Mapping[str, Any]) -> set[str]:
    """Find those of a Zarr group's arrays that only describe the axes of others."""
    own = (_coordinates_of(name, array).values() for name, array in arrays.items())
    return set(str(group.attrs.get("coordinates", "")).split()).union(*own)


def with_zarr_coordinates(matrix: Matrix, group: Any, name: str) -> Matrix:
    """Add the coordinates of the array `name` in a Zarr group as names and labels."""
    array, coordinates = group[name], {}
    for title, member in _coordinates_of(name, array).items():
        if getattr(found := group.get(member), "ndim", None) == 1:
            axis = (*_zarr_axes(found), title)[0]
            coordinates[title] = axis, np.asarray(found[:]), zarr_attributes(found)
    return _with_coordinates(matrix, _zarr_axes(array), coordinates)


def _zarr_axes(array: Any) -> tuple[Any, ...]:
    """The names of a Zarr array's axes, if it has any."""
    names = getattr(array.metadata, "dimension_names", None)
    return tuple(names or array.attrs.get("_ARRAY_DIMENSIONS", ()))


def _coordinates_of(name: str, array: Any) -> dict[str, str]:
    """The coordinates that the array `name` refers to, and their paths in its group."""
    listed = " ".join(str(array.attrs.get(key, "")) for key in ("coordinates", "bounds"))
    titles = [*filter(None, _zarr_axes(array)), *listed.split()]
    return {title: str(PurePosixPath(name).parent / title) for title in titles}


def _encoding(attributes: Attributes) -> dict[str, Any]:
    """The attributes that change values. A fill value of NaN, xarray's default, changes none."""
    encoding = {}
    for key in ENCODING_KEYS:
        value = np.array(attributes.get(key)).squeeze()[()]  # netCDF stores lists of one.
        if value is not None and not np.all(value != value):
            encoding[key] = value.decode() if isinstance(value, bytes) else value
    return encoding


def _holds_times(attributes: Attributes) -> bool:
    units, dtype = str(attributes.get("units")), str(attributes.get("dtype"))
    return bool(re.match(_TIME_UNITS, units)) or dtype.startswith("timedelta64")


def _decode(values: np.ndarray, attributes: Attributes) -> np.ndarray:
    import xarray

    stored = xarray.Variable([f"axis_{k}" for k in range(values.ndim)], values, attributes)
    return xarray.decode_cf(xarray.Dataset({"stored": stored}))["stored"].values


@dataclass(frozen=True)
class _Decoder:
    encoding: Attributes
    source: str

    def __call__(self, block: np.ndarray) -> np.ndarray:
        decoded = _decode(block, self.encoding)
        if block.dtype.kind in "iu" and block.dtype.itemsize == 8:
            check_exact(block[~np.isnan(decoded)], self.source)
        return decoded


def _decode_coordinate(values: np.ndarray, attributes: Attributes) -> np.ndarray:
    """A coordinate as numbers or text."""
    if values.dtype.kind in "iuf" and (_encoding(attributes) or _holds_times(attributes)):
        with suppress(ValueError, ImportError):  # Unusual calendars need cftime.
            values = _decode(values, attributes)
    if values.dtype.kind == "M":
        values = np.datetime_as_string(values, unit="auto")
    return values if values.dtype.kind in "biuf" else as_text(values)
