"""Tables that a program hands over: pandas, Arrow and polars."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mspp_dask.io import arrow
from mspp_dask.io.cells import kind_of, kind_of_column
from mspp_dask.io.columns import as_text, is_categorical
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.roles import SAMPLE_ROWS, Roles, Schema
from mspp_dask.io.sources import Sparse, cut
from mspp_dask.io.tabular import SLAB_COLUMNS, ArrowTable, Batch, Table, read_table
from mspp_dask.io.values import check_exact

_NOT_CONVERTIBLE = (pa.ArrowException, TypeError, ValueError, OverflowError)


def from_frame(frame: Any, options: ReadSettings) -> Matrix:
    """Read a pandas frame or series, or anything with Arrow's stream or array interface.

    A series or a single Arrow column has one axis, unless its cells are vectors.
    """
    if isinstance(frame, pd.DataFrame):
        matrix = read_table(PandasTable(frame), options)
        numbered = isinstance(frame.columns, pd.RangeIndex) and matrix.shape[1] == frame.shape[1]
        return replace(matrix, attribute_names=None) if numbered else matrix
    if isinstance(frame, pd.Series):
        matrix = from_frame(frame.to_frame(), options)
        return replace(matrix, flat=matrix.shape[1] == 1 and not matrix.is_text)
    # polars' own export has types that every version of Arrow can compute with.
    frame = frame.to_arrow() if hasattr(frame, "to_arrow") else frame
    if isinstance(frame, pa.Array | pa.ChunkedArray):
        matrix = read_table(ArrowTable(pa.table({"": frame})), options)
        return replace(matrix, flat=matrix.shape[1] == 1 and not matrix.is_text)
    return read_table(
        ArrowTable(frame if isinstance(frame, pa.Table) else pa.table(frame)), options
    )


def frame_column(column: Any) -> np.ndarray:
    """Return a pandas column as labels: plain numbers as they are, anything else as text."""
    if _is_numpy_number(column.dtype):
        return column.to_numpy()
    cells = column.astype(object).where(column.notna(), None).to_numpy()
    return as_text(cells, is_categorical(column))


class PandasTable(Table):
    """A pandas frame. Its columns are converted to Arrow only when they are read.

    An index that merely counts the rows is left out, unless `indexed` is set.
    """

    def __init__(self, frame: Any, indexed: bool = False) -> None:
        if not all(getattr(each, "isnative", True) for each in set(frame.dtypes)):  # As from FITS.
            swapped = {k: of for k, of in frame.dtypes.items() if isinstance(of, np.dtype)}
            frame = frame.astype({k: of.newbyteorder("=") for k, of in swapped.items()})
        self.frame = frame.copy(deep=False)  # The caller may go on to add or drop columns.
        self.dtypes = frame.dtypes.tolist()
        plain = {
            each: pa.from_numpy_dtype(each) for each in set(self.dtypes) if _is_numpy_number(each)
        }
        types = [
            plain[each] if each in plain else self._type_of(k) for k, each in enumerate(self.dtypes)
        ]
        header = [_title(name) for name in frame.columns]
        super().__init__(Schema(header, types), len(frame), "a frame")
        index = frame.index
        if indexed or any(index.names) or not index.equals(pd.RangeIndex(len(frame))):
            for k, name in enumerate(index.names):
                cells = pd.Series(index.get_level_values(k))
                level = _to_arrow(cells)
                if level.type.num_fields or isinstance(level.type, pa.BaseExtensionType):
                    # Tuples, periods and intervals would not read as pandas prints them.
                    level = pa.array(frame_column(cells), pa.large_string())
                self.index.append(self.add_column("" if name is None else str(name), level))

    def _type_of(self, k: int) -> Any:
        column = self.frame.iloc[:, k]
        if column.dtype.kind in "fc":  # Complex numbers are meant as values, and refused as those.
            return pa.float64()
        head = column.iloc[:SAMPLE_ROWS].dropna()
        of = _to_arrow(head if len(head) else column.dropna().iloc[:SAMPLE_ROWS]).type
        if column.dtype != object:
            return of
        if len(head) and isinstance(head.iloc[0], set | frozenset):  # Arrow takes these for lists.
            return pa.null()
        if len(head) and hasattr(head.iloc[0], "toarray"):  # Sparse matrices are not plain vectors.
            return pa.list_(pa.list_(pa.float64()))
        if isinstance(of, arrow.LISTS) and pa.types.is_primitive(of.value_type):
            return pa.list_(pa.float64())  # Later cells may have a wider type than the first ones.
        numbers = sum(isinstance(cell, Number) for cell in head)
        return pa.float64() if 2 * numbers > len(head) else of

    def batches(
        self, rows: slice, columns: Sequence[int], height: int, width: int = SLAB_COLUMNS
    ) -> Iterator[Batch]:
        for slab in cut(slice(0, len(columns)), width):
            for band in cut(rows, height):
                arrays = self._arrays(band, columns[slab])
                names = [self.header[k] for k in columns[slab]]
                yield band.start, slab.start, pa.Table.from_arrays(arrays, names)

    def _arrays(self, rows: slice, columns: Sequence[int]) -> list[Any]:
        part = self.frame.iloc[rows].iloc[:, columns]
        dtypes = {self.dtypes[k] for k in columns}
        if len(dtypes) == 1 and _is_numpy_number(dtypes.pop()):  # A Series for each takes longer.
            return [pa.array(each) for each in np.ascontiguousarray(part.to_numpy().T)]
        return [_to_arrow(column) for _, column in part.items()]

    def read(self, columns: Sequence[int], rows: int | None = None) -> Any:
        if not columns or max(columns) >= self.stored:
            return super().read(columns, rows)
        arrays = self._arrays(slice(0, rows), columns)
        return pa.Table.from_arrays(arrays, [self.header[k] for k in columns])

    def records(self) -> Iterator[Any]:
        """Convert the frame at once, since `types` are judged from its first rows alone."""
        columns = [*self.read(range(self.stored)).columns, *self.added]
        yield pa.Table.from_arrays(columns, self.record_names)

    def label(self, k: int) -> Any:
        return frame_column(self.frame.iloc[:, k]) if k < self.stored else super().label(k)

    def values(self, roles: Roles, options: ReadSettings) -> Any:
        """Take NumPy's columns and vectors as they are, and keep sparse columns sparse.

        Going through Arrow would copy them, and take 3 to 10 times as long.
        """
        everything = roles.values == list(range(self.stored))
        part = self.frame if everything else self.frame.iloc[:, roles.values]
        dtypes = {self.dtypes[k] for k in roles.values}
        if roles.width and _is_vector_array(cells := part.iloc[:, 0].tolist(), roles.width):
            return np.array(cells)
        sparse = all(isinstance(each, pd.SparseDtype) and each.fill_value == 0 for each in dtypes)
        if not sparse and not all(isinstance(of, np.dtype) and of.kind in "biuf" for of in dtypes):
            return super().values(roles, options)
        if len(dtypes) > 1:
            for k in roles.values:
                if self.dtypes[k] != np.float64 and self.dtypes[k].kind != "b":
                    title = f"column {self.header[k]!r} of {self.source}"
                    check_exact(self.frame.iloc[:, k].to_numpy(), title)
        if sparse:
            return Sparse(part.sparse.to_coo())
        return part.to_numpy(np.float64 if len(dtypes) > 1 else None)

    def holds_numbers(self, k: int, cells: list[str]) -> bool:
        """Also count whole numbers with a word among them, as `read_csv` leaves those as text."""
        if (kind := kind_of_column(cells)) != "i":
            return kind == "f"
        distinct = map(str, self.frame.iloc[:, k].dropna().unique())
        return any(kind_of(cell.strip()) == "t" for cell in distinct)


def _is_numpy_number(dtype: Any) -> bool:
    """Whether a type is one of NumPy's numbers that Arrow has too."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.itemsize <= 8


def _is_vector_array(cells: list[Any], width: int) -> bool:
    """Whether all cells are NumPy's vectors of floats, of one length and one type."""
    if set(map(type, cells)) != {np.ndarray}:
        return False
    forms = {(cell.shape, cell.dtype.str) for cell in cells}
    return forms in ({((width,), "<f4")}, {((width,), "<f8")})


def _title(name: Any) -> str:
    """Return a column's heading. Under several levels, a plain column is `("id", "")`."""
    plain = isinstance(name, tuple) and all(level == "" for level in name[1:])
    return str(name[0] if plain else name)


def _to_arrow(column: Any) -> Any:
    """Convert a pandas column. What Arrow has no one type for becomes text."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    with suppress(*_NOT_CONVERTIBLE):
        return pa.array(column, from_pandas=True)
    cells = [None if absent else cell for cell, absent in zip(column, column.isna(), strict=True)]
    if all(cell is None or np.ndim(cell) for cell in cells):  # Tensors, or arrays of mixed types.
        with suppress(*_NOT_CONVERTIBLE):
            vectors = [
                cell if cell is None else np.asarray(cell, np.float64).ravel() for cell in cells
            ]
            return pa.array(vectors, pa.large_list(pa.float64()))
    return pa.array([cell if cell is None else str(cell) for cell in cells], pa.large_string())
