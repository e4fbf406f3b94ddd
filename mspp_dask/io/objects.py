"""Checks that an array holds a matrix of real numbers, and wraps it as a `Matrix`."""

from collections.abc import Mapping, Sequence
from copy import copy
from numbers import Real
from typing import Any

import numpy as np

from mspp_dask.errors import InputError, unknown
from mspp_dask.io.files import reading
from mspp_dask.io.matrix import MOST_ATTRIBUTES, Matrix, check_limits, is_a
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.sources import Sparse
from mspp_dask.io.values import EXACT_INTEGERS, check_exact, fill_missing

USUAL_ARRAYS = ("x", "X", "values", "data", "matrix")  # Preferred, in a file that has several.
NAME_ARRAYS = ("names", "attribute_names")  # Such a file's names of rows and of columns.
MOST_ROWS_PER_VALUE = 16  # In a sparse matrix with more than MOST_ATTRIBUTES rows or columns.
UNIT_CLASSES = {"Quantity", "unyt_array"}  # Those of pint, astropy and unyt.
_HOLDS = {"c": "complex numbers", "U": "text", "S": "text", "T": "text", "O": "Python objects"}


def check_numbers(array: Any, source: str) -> None:
    """Refuse anything but one or two axes of real numbers."""
    if len(array.shape) not in (1, 2):
        raise InputError(
            f"Cannot use {source}: its shape is {array.shape}, so it is not a matrix. "
            "Give two axes, with one point per row."
        )
    if array.dtype.kind not in "biuf":
        held = _HOLDS.get(array.dtype.kind, f"values of type {array.dtype}")
        raise InputError(
            f"Cannot use {source}: it holds {held}, not real numbers. "
            "Convert it to numbers, with NaN for missing values."
        )


def check_sparse_shape(shape: Sequence[int], stored: int, source: str) -> None:
    """Refuse a sparse shape whose index alone would take far more memory than its values."""
    check_limits(longest := max(shape), 1, source)
    if longest > max(MOST_ATTRIBUTES, MOST_ROWS_PER_VALUE * stored):
        raise InputError(
            f"{source} claims the shape {' × '.join(f'{size:,}' for size in shape)}, but stores "
            f"only {stored:,} values. For so few, the limit is {MOST_ATTRIBUTES:,} rows or "
            "columns. Correct the shape, or remove the empty ones."
        )


def from_object(data: Any, options: ReadSettings) -> Matrix:
    """Read an object that no other row of `OBJECTS` takes."""
    return from_array(data)


def from_array(array: Any, source: str = "an array") -> Matrix:
    """Wrap a Dask array, a SciPy sparse matrix, or anything that NumPy can turn into an array."""
    lazy = is_a(array, "dask.array", "Array")
    sparse = is_a(array, "scipy.sparse", "sparray") or is_a(array, "scipy.sparse", "spmatrix")
    if not (lazy or sparse):
        array = _to_numpy(array, source)
    check_numbers(array, source)
    if lazy:
        array = _with_numpy_blocks(array)
    if flat := len(array.shape) == 1:
        array = array.reshape((-1, 1))
    values = _to_sparse_source(array, source) if sparse else array
    return Matrix(values, source=source, in_memory=not lazy, flat=flat)


def _to_sparse_source(matrix: Any, source: str) -> Sparse:
    check_sparse_shape(matrix.shape, matrix.nnz, source)
    if hasattr(matrix, "indptr"):  # SciPy trusts the indices, and would write beyond its arrays.
        with reading(source):
            copy(matrix).check_format()
    return Sparse(matrix)


def _with_numpy_blocks(array: Any) -> Any:
    """Give a Dask array blocks of known size that are neither masked nor sparse."""
    from dask.array.utils import meta_from_array

    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    if type(meta := meta_from_array(array)) is np.ndarray:
        return array
    return array.map_blocks(_to_numpy, meta=_to_numpy(meta))


def _to_numpy(array: Any, source: str = "an array") -> np.ndarray:
    """Convert to a plain array in native byte order, with NaN for masked values and None."""
    if hasattr(array, "todense"):
        array = array.todense()
    is_list = isinstance(array, list | tuple)
    kinds = set(map(type, array)) if is_list else {type(array)}
    bases = {base.__name__ for kind in kinds for base in kind.__mro__}
    if bases & UNIT_CLASSES:
        raise InputError(
            f"Cannot use {source}: its numbers have a unit, which would be lost. "
            "Convert them to the unit that you mean, and give their magnitudes."
        )
    try:
        given = np.ma.asarray(array) if "MaskedArray" in bases else np.asanyarray(array)
    except ValueError:
        raise InputError(
            f"Cannot use {source}: its rows differ in length. Fill the gaps with NaN."
        ) from None
    dense = np.asarray(given)
    if is_a(given, "numpy.ma", "MaskedArray") and dense.dtype.kind in "biuf":
        return fill_missing(dense, np.ma.getmaskarray(given), source)
    if is_list and dense.dtype in (object, np.float64):
        if dense.dtype == object or (np.abs(dense) >= EXACT_INTEGERS).any():
            check_exact(np.array(array, object), source)
        if dense.dtype == object and all(x is None or isinstance(x, Real) for x in dense.flat):
            return dense.astype(np.float64)
    return dense if dense.dtype.isnative else dense.astype(dense.dtype.newbyteorder("="))


def choose_array(shapes: Mapping[str, Sequence[int]], source: str, options: ReadSettings) -> str:
    """Choose the matrix among a file's arrays of numbers, given their shapes by name."""
    if not shapes:
        raise InputError(f"{source} holds no array of numbers. Check that it is the right input.")
    if options.array is not None:
        if options.array not in shapes:
            raise unknown("array", options.array, shapes)
        return options.array
    found = [name for name, shape in shapes.items() if len(shape) == 2] or list(shapes)
    found = [name for name in found if name in USUAL_ARRAYS] or found
    if len(found) > 1:
        raise InputError(
            f"{source} holds several arrays: {', '.join(sorted(found))}. Choose one with --array."
        )
    return found[0]
