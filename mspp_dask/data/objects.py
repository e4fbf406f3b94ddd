"""Checks and wraps arrays: those that a program hands over, and those that a file holds."""

from collections.abc import Mapping, Sequence
from copy import copy
from numbers import Real
from typing import Any

import numpy as np

from mspp_dask.data.columns import find_columns, without
from mspp_dask.data.files import reading
from mspp_dask.data.matrix import MOST_ATTRIBUTES, Matrix, check_limits, is_a
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.sources import Selected, Sliced, Source, Sparse
from mspp_dask.data.staging import Staged
from mspp_dask.data.values import EXACT_INTEGERS, check_exact, fill_missing
from mspp_dask.errors import InputError, unknown

USUAL_ARRAYS = ("x", "X", "values", "data", "matrix")
MOST_ROWS_PER_VALUE = 16  # In a sparse matrix with more than MOST_ATTRIBUTES rows or columns.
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


def _check_sparse(matrix: Any, source: str) -> None:
    check_sparse_shape(matrix.shape, matrix.nnz, source)
    if hasattr(matrix, "indptr"):  # SciPy trusts the indices, and would write beyond its arrays.
        with reading(source):
            copy(matrix).check_format()


def from_array(array: Any, source: str = "an array") -> Matrix:
    """A NumPy, Dask or sparse array, or anything that NumPy can turn into one."""
    lazy = is_a(array, "dask.array", "Array")
    sparse = is_a(array, "scipy.sparse", "sparray") or is_a(array, "scipy.sparse", "spmatrix")
    if not (lazy or sparse):
        array = _dense(array, source)
    check_numbers(array, source)
    if sparse:
        _check_sparse(array, source)
    if lazy and np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    if lazy and type(array._meta) is not np.ndarray:
        dtype = _float_for(array.dtype) if np.ma.isMaskedArray(array._meta) else array.dtype
        array = array.map_blocks(_dense, meta=np.empty((0,) * array.ndim, dtype))
    if flat := len(array.shape) == 1:
        array = array.reshape((-1, 1))
    return Matrix(Sparse(array) if sparse else array, source=source, in_memory=not lazy, flat=flat)


def _float_for(dtype: np.dtype) -> np.dtype:
    return np.result_type(dtype, np.float32)


def _dense(array: Any, source: str = "an array") -> np.ndarray:
    if hasattr(array, "todense"):
        array = array.todense()
    first = array[0] if isinstance(array, list | tuple) and array else array
    if {"Quantity", "unyt_array"} & {kind.__name__ for kind in type(first).__mro__}:
        raise InputError(
            f"Cannot use {source}: its numbers have a unit, which would be lost. "
            "Convert them to the unit that you mean, and give their magnitudes."
        )
    try:
        # NumPy would drop the masks of a list of masked rows.
        masked = first is not array and any(is_a(row, "numpy.ma", "MaskedArray") for row in array)
        given = np.ma.array(array) if masked else np.asanyarray(array)
    except ValueError:
        raise InputError(
            f"Cannot use {source}: its rows differ in length. Fill the gaps with NaN."
        ) from None
    dense = np.asarray(given)
    if is_a(given, "numpy.ma", "MaskedArray") and dense.dtype.kind in "biuf":
        dense = fill_missing(dense, np.ma.getmaskarray(given), source)
    if isinstance(array, list | tuple) and dense.dtype in (object, np.float64):
        if dense.dtype == object or (np.abs(dense) >= EXACT_INTEGERS).any():
            check_exact(np.array(array, object), source)
        if dense.dtype == object and all(x is None or isinstance(x, Real) for x in dense.flat):
            return dense.astype(np.float64)
    return dense if dense.dtype.isnative else dense.astype(dense.dtype.newbyteorder("="))


def choose_array(shapes: Mapping[str, Sequence[int]], source: str, options: ReadSettings) -> str:
    """Which to read of several arrays of numbers, given by name with their shapes."""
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


def select_columns(matrix: Matrix, options: ReadSettings) -> Matrix:
    """Apply `columns` and `skip_columns` to an input that is not a table."""
    if options.missing_words:
        raise InputError(
            f"{matrix.source} holds only numbers, so {options.missing_words[0]!r} cannot mark its "
            "missing values. Give --missing-values as numbers, separated by commas."
        )
    if options.columns is None and options.skip_columns is None:
        return matrix
    names, width = matrix.attribute_names, matrix.shape[1]
    header = [""] * width if names is None else names.tolist()
    wanted = range(width) if options.columns is None else find_columns(header, options.columns)
    chosen = without(wanted, find_columns(header, options.skip_columns))
    if not chosen:
        raise InputError("No column is left. Check --columns and --skip-columns.")
    values: Any = matrix.values.source if isinstance(matrix.values, Staged) else matrix.values
    if is_a(values, "dask.array", "Array"):
        values = values[:, chosen]
    elif isinstance(values, Sparse):
        values = Sparse(values.matrix[:, chosen])
    else:
        values = Selected(values if isinstance(values, Source) else Sliced(values), chosen)
    return matrix.with_values(
        values,
        attribute_names=None if names is None else names[chosen],
        attribute_labels={key: column[chosen] for key, column in matrix.attribute_labels.items()},
        notes=(*matrix.notes, f"Took {len(chosen):,} of the {width:,} columns."),
    )
