"""Converts Arrow columns to the values of a matrix, and to names and labels.

`pyarrow.array`, `pyarrow.scalar` and `to_numpy` import pandas, which takes longer than reading a
small file. The functions here therefore pass buffers between Arrow and NumPy.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.mixins import NDArrayOperatorsMixin

from mspp_dask.errors import InputError
from mspp_dask.io.cells import MISSING
from mspp_dask.io.columns import as_text
from mspp_dask.io.values import EXACT_INTEGERS, check_exact

TEXT = (pa.string(), pa.large_string(), pa.string_view())
LISTS = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)
FLOAT64 = np.dtype(np.float64)
# What NumPy and PyTorch print around numbers, as in "tensor([0.1, 0.2], device='cpu')".
VECTOR_WRAPPERS = r"(np\.\w+|array|tensor)\(|,\s*(device|dtype|grad_fn|requires_grad|shape)=.*"
_PUNCTUATION = b"[](){},"
_TRUTHS = {"true": "1", "false": "0"}


class Place(NamedTuple):
    """Where a cell is, for a message."""

    row: str  # Such as "Row 7".
    name: str  # Of its column.
    source: str

    @property
    def column(self) -> str:
        return f"column {self.name!r} of {self.source}"


def plain(column: Any) -> Any:
    """Return a column as one array, with dictionary and run-end encoding undone."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(column, pa.DictionaryArray):
        return plain(column.dictionary).take(column.indices)
    if isinstance(column, pa.RunEndEncodedArray):
        return pc.run_end_decode(column)
    return column.cast(pa.large_string()) if column.type == pa.string_view() else column


def from_numpy(values: np.ndarray) -> Any:
    """Wrap integers or floats on one axis as an Arrow array."""
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def from_text(cells: Sequence[str]) -> Any:
    """Copy strings into an Arrow array."""
    text, offsets = "".join(cells), np.zeros(len(cells) + 1, np.int64)
    sizes = map(len, cells if text.isascii() else map(str.encode, cells))
    np.cumsum(np.fromiter(sizes, np.int64, len(cells)), out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text.encode())]
    return pa.Array.from_buffers(pa.large_string(), len(cells), buffers)


def to_values(
    batch: Any,
    width: int | None = None,
    first_row: int = 0,
    source: str = "the table",
    dtype: np.dtype = FLOAT64,
    missing_words: Sequence[str] = (),
    exact: bool = True,
) -> np.ndarray:
    """Convert a table or a record batch to a matrix of floats, with NaN for what is missing.

    If `width` is given, the batch is one column of vectors of that length. `first_row` and
    `source` say in messages where the batch comes from. With `exact`, integers and decimals that
    float64 cannot tell apart are refused. With a `dtype` of integers, the cells stay as they are.
    """
    wanted, per_row = pa.from_numpy_dtype(dtype), width or 1

    def floats(cells: Any, k: int, rows: Sequence[int] | np.ndarray) -> Any:
        def place(cell: int) -> Place:
            row = first_row + rows[cell // per_row]
            return Place(f"Row {row}", batch.schema.field(k).name, source)

        return _to_floats(plain(cells), wanted, place, missing_words, exact)

    if not batch.num_rows:
        return np.empty((0, width or batch.num_columns), dtype)
    if dtype.kind != "f":
        return _integers(batch, width, first_row, source)
    if width is None:
        rows = range(batch.num_rows)
        return side_by_side(
            [
                each
                if isinstance(each, pa.Array) and each.type == wanted
                else floats(each, k, rows)
                for k, each in enumerate(batch.columns)
            ]
        )
    lengths, cells = split_vectors(batch.column(0), f"{batch.schema.names[0]!r} of {source}")
    if (odd := np.flatnonzero((lengths != width) & (lengths != 0))).size:
        raise InputError(
            f"In {source}, row {first_row + odd[0]} has a vector of {lengths[odd[0]]} numbers, "
            f"where others have {width}. Give vectors of one length."
        )
    present = np.flatnonzero(lengths)
    vectors = side_by_side([floats(cells, 0, present)]).reshape(-1, width)
    if len(present) == batch.num_rows:
        return vectors
    values = np.full((batch.num_rows, width), np.nan, dtype)
    values[present] = vectors
    return values


def _integers(batch: Any, width: int | None, first_row: int, source: str) -> np.ndarray:
    columns, rows = list(map(plain, batch.columns)), batch.num_rows
    faulty = np.zeros(rows, bool)
    if width is not None:
        lengths, cells = split_vectors(columns[0], source)
        columns, faulty = [cells], lengths != width
    for cells in columns if not faulty.any() else ():
        faulty |= cells.is_null().to_numpy(zero_copy_only=False).reshape(rows, -1).any(axis=1)
    if faulty.any():
        raise InputError(
            f"In {source}, row {first_row + faulty.argmax()} has missing bits, or not as many as "
            "the other rows. Correct or remove it."
        )
    return np.hstack([cells.to_numpy().reshape(rows, -1) for cells in columns])


def side_by_side(arrays: Sequence[Any]) -> np.ndarray:
    """Stack arrays of floats as the columns of a matrix. Nulls become NaN."""
    if not len(arrays[0]):
        return np.empty((0, len(arrays)))
    batch = pa.RecordBatch.from_arrays(arrays, [""] * len(arrays))
    return np.asarray(batch.to_tensor(null_to_nan=True))


def split_vectors(column: Any, title: str) -> tuple[np.ndarray, Any]:
    """Return the length of each list, tensor or printed vector, and all their cells in a row."""
    column = plain(column)
    column = getattr(column, "storage", column)
    if pa.types.is_null(column.type):
        return np.zeros(len(column), np.int64), column[:0]
    if column.type in TEXT:
        column = _split_text(column, title)
    lengths = side_by_side([pc.list_value_length(column).cast(pa.float64())])[:, 0]
    return np.nan_to_num(lengths).astype(np.int64), column.flatten()


def _split_text(column: Any, title: str) -> Any:
    """Split text such as "[0.1, 0.2]" or "[0.1 0.2]" into lists of words."""
    column = pa.concat_arrays([column])  # A slice would bring the bytes of its whole parent.
    if b"(" in (text := column.buffers()[2].to_pybytes()):
        column = pc.replace_substring_regex(column, VECTOR_WRAPPERS, " ")
        text = column.buffers()[2].to_pybytes()
    if b"..." in text or "…".encode() in text:
        raise InputError(
            f"The vectors in {title} were cut short with '...' when they were printed, so most of "
            "their numbers are lost. Save them again as lists, for example with .tolist()."
        )
    marks = _PUNCTUATION if b"," in text else _PUNCTUATION + b";|"
    spaced = pa.py_buffer(text.translate(bytes.maketrans(marks, b" " * len(marks))))
    column = pa.Array.from_buffers(column.type, len(column), [*column.buffers()[:2], spaced])
    column = _with_nulls(pc.ascii_trim_whitespace(column), MISSING)
    return pc.ascii_split_whitespace(column)


def _with_nulls(text: Any, words: Iterable[str]) -> Any:
    absent = pc.is_in(text, from_text(list(words)).cast(text.type))
    return pc.if_else(absent, pa.nulls(len(text), text.type), text)


def _to_floats(
    cells: Any, wanted: Any, place: Callable[[int], Place], words: Sequence[str], exact: bool
) -> Any:
    cells = getattr(cells, "storage", cells)
    if cells.type in TEXT:
        return parse_numbers(cells, place, words, exact)
    if exact and pa.types.is_decimal(cells.type):
        # Arrow's direct cast from decimals is not correctly rounded.
        floats = parse_numbers(cells.cast(pa.string()), place)
        if cells.type.precision > 15 and len(floats.unique()) < len(cells.unique()):
            raise InputError(
                f"In {place(0).column}, some decimals differ only in digits that float64 does "
                "not hold. Round the column, or leave it out with --skip-columns."
            )
        return floats
    if exact and cells.type in (pa.int64(), pa.uint64()):
        try:
            return cells.cast(wanted)
        except pa.ArrowInvalid:  # Arrow also refuses the large integers that floats do hold.
            check_exact(np.from_dlpack(cells.drop_null()), place(0).column)
    return cells.cast(wanted, safe=False)


def parse_numbers(
    text: Any, place: Callable[[int], Place], missing_words: Sequence[str] = (), exact: bool = True
) -> Any:
    """Parse an array of text as float64. `place` says where a cell is, given its position.

    With `exact`, a whole number that float64 would round is refused.
    """
    try:
        floats = text.cast(pa.float64())
    except pa.ArrowInvalid:
        text = _with_nulls(pc.utf8_trim_whitespace(text), [*MISSING, *missing_words])
        try:
            floats = text.cast(pa.float64())
        except pa.ArrowInvalid:
            cells = enumerate(text.to_pylist())
            floats = from_numpy(np.array([_parse(cell, k, place) for k, cell in cells]))
    if exact and (pc.max(pc.abs(floats)).as_py() or 0) >= EXACT_INTEGERS:
        for k, cell in enumerate(text.to_pylist()):
            if whole := re.fullmatch(r"([-+]?\d{16,300})(\.0*)?", cell or ""):
                check_exact(np.array([int(whole[1])], object), place(k).column)
    return floats


def _parse(cell: str | None, k: int, place: Callable[[int], Place]) -> float:
    if cell is None:
        return math.nan
    try:
        return float(_TRUTHS.get(cell.lower(), cell.replace("_", " ")))  # `float` accepts 309_1.
    except ValueError:
        at = place(k)
        raise InputError(
            f"{at.row}, {at.column}: {cell[:40]!r} is not a real number. Correct it if "
            f"{at.name!r} holds numbers as text, "
            "or leave the column out with --skip-columns if it holds labels."
        ) from None


class TextColumn(NDArrayOperatorsMixin):
    """Names or labels that act as a NumPy array of `str`, but stay in Arrow's memory.

    Python strings take about 70 bytes each, so they are made only for the rows that are asked for.
    `arrow` is the column in its own type, which may be numbers or times. A null reads as "", and a
    struct as a tuple, which is how the levels of a pandas index name a row together.

    >>> names = TextColumn(from_text(["a", "b", "c"]))
    >>> names[1], names[[2, 0]].tolist(), len(names[1:])
    ('b', ['c', 'a'], 2)
    """

    dtype = np.dtype(object)
    ndim = 1

    def __init__(self, column: Any) -> None:
        self.arrow = column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
        self.size, self.shape = len(column), (len(column),)

    @classmethod
    def join(cls, columns: Iterable[Any]) -> TextColumn:
        """Concatenate Arrow arrays or `TextColumn`s of one type, without copying them."""
        parts = [(each if isinstance(each, cls) else cls(each)).arrow for each in columns]
        return cls(pa.chunked_array([c for part in parts for c in part.chunks], parts[0].type))

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[str]:
        for start in range(0, self.size, 2**16):
            for chunk in self.arrow[start : start + 2**16].chunks:
                yield from _to_text(chunk)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice):
            if rows.step is None:
                return TextColumn(self.arrow[rows])
            rows = range(self.size)[rows]
        rows = np.asarray(rows)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64, copy=False)
        if rows.size >= self.size:  # Rows that repeat then share their strings.
            return self._strings[rows]
        if rows.size and not -self.size <= rows.min() <= rows.max() < self.size:
            raise IndexError(f"There are only {self.size} rows.")
        # Arrow's `take` would first copy all chunks into one.
        wanted, places = np.unique(rows % self.size, return_inverse=True)
        found, starts = np.empty(len(wanted), object), self._starts
        bounds = np.searchsorted(wanted, starts)
        for k in np.flatnonzero(np.diff(bounds)):
            span = slice(bounds[k], bounds[k + 1])
            found[span] = _to_text(self.arrow.chunk(k).take(from_numpy(wanted[span] - starts[k])))
        return found[places.reshape(rows.shape)]

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *map(len, self.arrow.chunks)])

    @cached_property
    def _strings(self) -> np.ndarray:
        return np.asarray(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.fromiter(self, object, self.size).astype(dtype or object, copy=False)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        arrays = [np.asarray(each) if isinstance(each, TextColumn) else each for each in inputs]
        return getattr(ufunc, method)(*arrays, **keywords)

    def __getattr__(self, name: str) -> Any:
        """Give the other methods of an array, such as `tolist` and `astype`."""
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __reduce__(self) -> Any:
        return TextColumn, (self.arrow.combine_chunks(),)

    def __repr__(self) -> str:
        return f"TextColumn({self[:3].tolist()}{'...' * (self.size > 3)}, {self.size:,} rows)"


def _to_text(array: Any) -> np.ndarray:
    array = plain(array)
    if pa.types.is_struct(array.type):
        levels = (level.to_pylist() for level in array.flatten())
        return as_text(list(zip(*levels, strict=True)))
    return as_text(
        (array.cast(pa.string()) if pa.types.is_integer(array.type) else array).to_pylist()
    )
