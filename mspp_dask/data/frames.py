"""pandas frames."""

from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np

from mspp_dask.data.columns import as_text, assign_roles
from mspp_dask.data.matrix import Matrix
from mspp_dask.data.objects import from_array
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.sources import Sparse
from mspp_dask.data.tables.cells import MISSING, kind_of, kind_of_column
from mspp_dask.errors import InputError

SAMPLE_ROWS = 1000
_KINDS = {"i": "i", "u": "i", "f": "f", "b": "f", "c": "f"}


def from_frame(frame: Any, options: ReadSettings) -> Matrix:
    """The frame's index names the rows, unless it only counts them."""
    import pandas as pd

    header = [str(name) for name in frame.columns]
    kinds = "".join(
        _KINDS.get(dtype.kind) or _kind_of_objects(frame.iloc[:, k])
        for k, dtype in enumerate(frame.dtypes)
    )
    if "v" in kinds and options.columns is None:
        options = replace(options, columns=kinds.index("v"))
        if kinds.count("v") > 1:
            raise InputError("The frame has several columns of vectors. Choose one with columns=.")
    index = frame.index
    counts = index.dtype.kind in "iu" and not index.name
    indexed = not counts or ("t" not in kinds and not index.equals(pd.RangeIndex(len(frame))))
    roles = assign_roles(header, kinds.replace("v", " "), options, has_names=indexed)
    whole = roles.values == list(range(len(header)))
    if vectors := [kinds[k] for k in roles.values] == ["v"]:
        (k,) = roles.values
        values = from_array(frame.iloc[:, k].tolist(), f"the column {header[k]!r}").values
    else:
        values = _values(frame if whole else frame.iloc[:, roles.values])
    labels = [frame_column(frame.iloc[:, k]) for k in roles.labels]
    matrix = roles.matrix(values, labels, source="a frame", in_memory=True)
    if vectors or (whole and isinstance(frame.columns, pd.RangeIndex)):
        matrix = replace(matrix, attribute_names=None)
    names = index if indexed and roles.name is None else matrix.names
    return matrix if names is None else replace(matrix, names=as_text(names))


def frame_column(column: Any) -> np.ndarray:
    """A column as labels: plain numbers as they are, anything else as text."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy()
    return as_text(column.astype(object).where(column.notna(), None).tolist())


def _kind_of_objects(column: Any) -> str:
    """v for vectors; f or i for numbers, even if a stray word turned them into text; else t."""
    cells = column.iloc[:SAMPLE_ROWS].dropna().tolist()
    if not cells or column.dtype.name == "category":
        return "t"
    if all(isinstance(cell, list | np.ndarray) for cell in cells):
        return "v" if np.asarray(cells[0]).dtype.kind in "biuf" else " "
    numbers = sum(isinstance(cell, Number) for cell in cells)
    if 2 * numbers > len(cells):
        return "f"
    text = kind_of_column(cell for cell in cells if isinstance(cell, str))
    if text == "i":  # Digits alone were kept as text on purpose, as codes are.
        return "i" if any(kind_of(str(cell)) == "t" for cell in column.dropna().unique()) else "t"
    return "f" if text == "f" else "t"


def _values(frame: Any) -> Any:
    import pandas as pd

    dtypes = set(frame.dtypes)
    if all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes):
        return Sparse(frame.sparse.to_coo())
    if len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in "biuf":
        return frame.to_numpy()
    values = np.empty(frame.shape, order="F")
    for k, (name, column) in enumerate(frame.items()):
        if column.dtype.kind in "biuf":
            values[:, k] = column.to_numpy(np.float64, na_value=np.nan)
            continue
        for row, (cell, absent) in enumerate(zip(column, column.isna(), strict=True)):
            try:
                missing = absent or (isinstance(cell, str) and cell.strip() in MISSING)
                values[row, k] = np.nan if missing else float(cell)
            except (TypeError, ValueError):
                raise InputError(
                    f"Row {row}, column {name!r}: {cell!r} is not a real number. Correct it, "
                    f"or give skip_columns={str(name)!r} if the column holds labels."
                ) from None
    return values
