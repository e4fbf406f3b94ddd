"""Reads a label of the points as groups, as positions, or as a column for a table of pairs.

With two inputs, the result has the points of the first and then those of the second.
"""

import re
import unicodedata
from collections import ChainMap
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from mspp_dask.errors import InputError, unknown
from mspp_dask.io.cells import to_number
from mspp_dask.io.columns import as_text
from mspp_dask.io.matrix import Matrix

NO_GROUP = -1
CHROMOSOME, POSITION = "chromosome", "position"  # The labels that every reader of variants gives.
# Where a format has no nulls, these words stand for them. "-" and "None" may be real labels.
NULL_WORDS = frozenset({"NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL"})
EXACT_FLOATS = 2**53
_NEEDLESS_ZEROS = re.compile(r"(?<=\d)(\.0+| 00:00:00)$")


def are_variants(matrices: Sequence[Matrix]) -> bool:
    """Tell whether the points are variants, or are paired with some, and all have a chromosome."""
    return any(m.genotypes for m in matrices) and all(CHROMOSOME in m.labels for m in matrices)


def check_label(matrix: Matrix, name: str) -> None:
    if name in matrix.labels:
        return
    if name in matrix.attribute_labels:
        cause = "belongs to the attributes, and not to the points. Check --points"
    elif matrix.attribute_names is not None and name in matrix.attribute_names.tolist():
        cause = "was stored as a value. Ingest the table again, and name it with --labels"
    elif not matrix.labels:
        cause = "is absent, as the points have no labels. Use a table with that column"
    else:
        raise unknown(f"label of {matrix.source},", name, matrix.labels)
    raise InputError(f"In {matrix.source}, the label {name!r} {cause}.")


def label_column(matrix: Matrix, name: str) -> Any:
    """Return a label as an array: of numbers if the input stores it so, and otherwise of text."""
    import pyarrow as pa

    check_label(matrix, name)
    column = matrix.labels[name]
    if (stored := getattr(column, "arrow", None)) is None:
        return column if column.dtype.kind in "biufO" else as_text(column)
    whole = pa.types.is_integer(stored.type) and not stored.null_count
    return stored.to_numpy() if whole or pa.types.is_floating(stored.type) else column


def label_groups(matrices: Sequence[Matrix], name: str) -> np.ndarray:
    """Number the values of a label, with `NO_GROUP` where it is missing.

    Two inputs are matched by value, so that 7, 7.0 and the text "7" are one group. So are the
    chromosomes "chr7" and "7", and PLINK's chromosome 0 is missing.
    """
    chromosomes = name == CHROMOSOME and are_variants(matrices)
    numbers: dict[str, int] = {"": NO_GROUP} | ({"0": NO_GROUP} if chromosomes else {})
    groups = []
    for matrix in matrices:
        check_label(matrix, name)
        places, texts = _distinct(matrix.labels[name])
        nulls = _null_words(matrix, name)
        texts = ["" if text in nulls else unicodedata.normalize("NFC", text) for text in texts]
        if len(matrices) > 1:
            texts = [_NEEDLESS_ZEROS.sub("", text) for text in texts]
        if chromosomes:
            texts = [text.upper().removeprefix("CHR") for text in texts]
        own = [numbers.setdefault(text, len(numbers)) for text in texts]
        groups.append(np.array(own, np.int32)[places])
    return np.concatenate(groups)


def _distinct(column: Any) -> tuple[np.ndarray, list[str]]:
    """Return some values as text, and the place among them of each item of a column."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "biufmM":
        if column.dtype.kind in "iu" and len(column) and 0 <= column.min() <= column.max() < 2**16:
            return column, list(map(str, range(int(column.max()) + 1)))
        values, places = np.unique(column, return_inverse=True)
        values = values + 0.0 if values.dtype.kind == "f" else values  # Turns -0 into 0.
        return places, np.where(values == values, as_text(values), "").tolist()
    if isinstance(column, np.ndarray):
        texts = as_text(column).tolist()
        numbers = {text: k for k, text in enumerate(dict.fromkeys(texts))}
        return np.fromiter(map(numbers.__getitem__, texts), np.int32, len(texts)), list(numbers)
    from mspp_dask.io.arrow import TextColumn

    coded = _to_arrow(column).dictionary_encode(null_encoding="encode")
    return np.from_dlpack(coded.indices) if len(coded) else np.empty(0, int), list(
        TextColumn(coded.dictionary)
    )


def _to_arrow(column: Any) -> Any:
    import pyarrow as pa

    from mspp_dask.io import arrow

    if isinstance(column, arrow.TextColumn):
        return arrow.plain(column.arrow)
    if column.dtype.kind in "iuf":
        return arrow.from_numpy(column.astype(column.dtype.newbyteorder("=")))
    if column.dtype.kind in "mM":
        return pa.array(column)
    return arrow.from_text(as_text(column).tolist())


def _null_words(matrix: Matrix, name: str) -> frozenset[str]:
    """Readers of text give their labels in a plain dict. Frames and arrays have true nulls."""
    maps = matrix.labels.maps if isinstance(matrix.labels, ChainMap) else [matrix.labels]
    return NULL_WORDS if type(next(each for each in maps if name in each)) is dict else frozenset()


class Positions(NamedTuple):
    values: np.ndarray  # In int64 or float64, and 0 where missing. Times are nanoseconds.
    known: np.ndarray
    kind: str  # "numbers", "times", "times with a zone" or "durations".


def label_positions(matrices: Sequence[Matrix], name: str) -> Positions:
    """Read a label as numbers or times, without rounding any."""
    sides = [_positions(matrix, name) for matrix in matrices]
    kinds = [side.kind for side in sides if side.known.any()] or ["numbers"]
    if len(set(kinds)) > 1:
        raise InputError(
            f"The label {name!r} holds {kinds[0]} in one set and {kinds[1]} in the other. "
            "Write both in the same way."
        )
    values = np.concatenate([side.values for side in sides])
    if values.dtype.kind == "f" and np.any(np.abs(values) >= EXACT_FLOATS):
        raise InputError(
            f"The label {name!r} has floating-point positions of 2^53 or more, which may have been "
            "rounded. Store them as integers or as times."
        )
    return Positions(values, np.concatenate([side.known for side in sides]), kinds[0])


def _with_decimal_points(column: Any, name: str, source: str) -> np.ndarray:
    """Rewrite numbers such as 1.234,5 as 1234.5, and leave times as they are."""
    texts = []
    for cell in column.tolist():
        is_number = to_number(cell, ",") is not None
        if not is_number and to_number(cell, ".") is not None:
            raise InputError(
                f"{source} has decimal commas, but its label {name!r} holds {cell!r}. "
                "Write all numbers in the same way."
            )
        texts.append(cell.replace(".", "").replace(",", ".") if is_number else cell)
    return np.array(texts, object)


def _refuse_decimal_marks(column: Any, name: str, source: str) -> None:
    for cell in map(str, column.tolist()):
        if any(mark in cell and to_number(cell, mark) is not None for mark in ".,"):
            raise InputError(
                f"The files of {source} have different decimal marks, so {cell!r} in the label "
                f"{name!r} is ambiguous. Save them all with the same mark."
            )


def _positions(matrix: Matrix, name: str) -> Positions:
    import pyarrow as pa
    import pyarrow.compute as pc

    from mspp_dask.io import arrow

    check_label(matrix, name)
    if typed := getattr(matrix.labels, "arrow", None):  # A frame's times need not become text.
        column: Any = arrow.TextColumn(typed(name))
    else:
        column = matrix.labels[name]
    if matrix.decimal == ",":
        column = _with_decimal_points(column, name, matrix.source)
    elif matrix.decimal is None:
        _refuse_decimal_marks(column, name, matrix.source)
    if isinstance(column, np.ndarray) and column.dtype.kind in "if":
        known = column == column
        values = np.where(known, column, 0).astype(f"{column.dtype.kind}8")
        return Positions(values, known, "numbers")
    column = _to_arrow(column)
    if column.type in arrow.TEXT:
        empty = pc.is_in(column, arrow.from_text(["", "NaT", *NULL_WORDS]).cast(column.type))
        column = pc.if_else(empty, pa.nulls(len(column), column.type), column)
        types = [pa.int64(), pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")]
    elif pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        types = [pa.timestamp("ns", getattr(column.type, "tz", None))]
    elif pa.types.is_duration(column.type):
        types = [pa.duration("ns")]
    else:
        types = [pa.int64()] + [pa.float64()] * (not pa.types.is_integer(column.type))
    for of in types:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            cast = column.cast(of)
            break
    else:
        raise InputError(
            f"In {matrix.source}, the label {name!r} does not hold positions. Give numbers that "
            "fit 64 bits, with a decimal point, or times such as 2024-01-31 12:00:00."
        )
    kind = "durations" if pa.types.is_duration(of) else "numbers"
    if pa.types.is_timestamp(of):
        kind = "times with a zone" if of.tz else "times"
    known = ~np.from_dlpack(cast.is_null(nan_is_null=True).cast(pa.uint8())).view(bool)
    stored = np.frombuffer(cast.buffers()[1] or b"", "f8" if of == pa.float64() else "i8")
    return Positions(np.where(known, stored[cast.offset :][: len(cast)], 0), known, kind)
