"""Opens any input as a matrix, a series or a column of text.

Opening has four steps: find the input's row in `formats`, call its reader, choose the columns, and
turn the codes for missing values into NaN.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.bits import unpacked
from mspp_dask.io.columns import find_column, find_columns, listed, without
from mspp_dask.io.files import Where, absolute, reading
from mspp_dask.io.folders import Found, find_files
from mspp_dask.io.formats import Format, ObjectKind, format_of, kind_of, load
from mspp_dask.io.joining import read_shards
from mspp_dask.io.matrix import Matrix, check_limits, is_a, read_rows
from mspp_dask.io.options import MatrixInput, ReadSettings
from mspp_dask.io.shards import path_of, shown
from mspp_dask.io.sources import Selected, Sliced, Source, Sparse
from mspp_dask.io.sparse import sparse_rows
from mspp_dask.io.staging import Staged
from mspp_dask.io.stamps import blaming_changes, check_all, snapshots_of
from mspp_dask.io.values import clean_values
from mspp_dask.settings import option
from mspp_dask.signatures import signature_of

_DEFAULTS = ReadSettings()


@dataclass(frozen=True)
class _OpenArguments(ReadSettings, MatrixInput):
    options: ReadSettings | None = option(
        None, object, "The keywords below as one object.", accepts="ReadSettings"
    )


@signature_of(_OpenArguments)
def open_matrix(data: Any, options: ReadSettings | None = None, **keywords: Any) -> Matrix:
    """Open a matrix, to see what a search would be given. Large inputs are not loaded.

    Returns
    -------
    Matrix
        The `values`, with the `names` and `labels` of the points, and `notes` on what was read.

    Examples
    --------
    >>> open_matrix([[1, 2, 3], [4, 5, 6]], points="columns").shape
    (3, 2)
    """
    options = (options or _DEFAULTS).changed(**keywords)
    matrix = _open(data, options)
    if matrix.flat and not options.packed:
        raise InputError(
            f"Cannot use {matrix.source}: it has one axis, so it is not a matrix. Give two axes, "
            "with one point per row; to search within a series, use motifs."
        )
    if options.points == "columns":
        matrix = matrix.transposed()
        matrix = replace(matrix, notes=(*matrix.notes, "The points are the columns."))
    if options.packed:
        matrix = unpacked(matrix)
    points, attributes = matrix.shape
    check_limits(points, matrix.stored_width, matrix.source)
    if points and not attributes:
        raise InputError(f"Cannot use {matrix.source}: its points have no attributes. Add some.")
    return matrix


def open_series(data: Any, options: ReadSettings | None = None) -> Matrix:
    """Read a series into float64, with a column for each channel.

    It is an array with one axis, a table's only column, or the columns that `options` choose.
    """
    matrix = _open(data, options := options or _DEFAULTS)
    rows, columns = matrix.shape
    if options.points == "columns" or (rows == 1 < columns and options.columns is None):
        matrix, rows, columns = matrix.transposed(), columns, rows
    if columns != 1 and options.columns is None and options.points is None:
        raise InputError(
            f"There are {columns:,} series in {matrix.source}: "
            f"{listed(_header(matrix), range(columns))}. Choose one with --columns, or several to "
            "compare them together."
        )
    check_limits(rows, columns, matrix.source)
    with reading(matrix.source):
        values = read_rows(matrix.values, 0, rows).astype(np.float64, copy=False)
    return replace(matrix, values=values, chunk_rows=1, in_memory=True, flat=True)


def read_text_column(
    path: Where, column: str | int, options: ReadSettings | None = None
) -> list[str | None]:
    """Read one column of a table, by name or position, as text. Empty cells are None."""
    with reading(where := absolute(str(path_of(path)))):
        found = find_files(where, options or _DEFAULTS)
        if found.format.arrow:
            table = _open_table(found)
            return [cell or None for cell in table.label(find_column(table.header, column))]
        paths = found.shards.paths if found.shards else [where]
        if not (row := format_of(paths[0], as_table=True)).cells:
            raise InputError(
                f"{path} has no columns of text. Give CSV, TSV, xlsx, Parquet, Arrow or JSON Lines."
            )
        return [cell for each in paths for cell in load(row.cells)(each, column, found.options)]


def stream_matrix(data: Any, options: ReadSettings | None = None) -> Iterator[Matrix]:
    """Yield what `open_matrix` gives, as one or more consecutive pieces in memory."""
    options = options or _DEFAULTS
    if options.text is not None:
        raise InputError("A store holds numbers, and not text. Search the texts where they are.")
    if isinstance(data, str | os.PathLike) and options.points != "columns" and not options.packed:
        with reading(path := absolute(data)):
            if (found := find_files(path, options)).format.stream and not found.shards:
                for piece in load(found.format.stream)(path, options):
                    piece = replace(piece, source=os.fspath(data))
                    yield clean_values(piece, options.missing_numbers)
                return
    yield from sparse_rows(open_matrix(data, options)).parts()


def _open(data: Any, options: ReadSettings) -> Matrix:
    """Open an input with its rows as the points, and remember the state of its files."""
    in_list = options.text is True and isinstance(data, list | tuple)
    if in_list and not any(isinstance(each, os.PathLike) for each in data):
        data = load("plain_texts:from_strings")(data, options)  # They are not a list of paths.
    with blaming_changes(snapshots := snapshots_of([data])):
        matrix = _read(data, options)
        # Packed bits need not fit float64, and texts are no numbers.
        if not (options.packed or matrix.is_text) or matrix.missing_codes:
            matrix = clean_values(matrix, options.missing_numbers)
    if matrix.in_memory:
        check_all(snapshots)
    return replace(matrix, snapshot=snapshots[0]) if snapshots else matrix


def _read(data: Any, options: ReadSettings) -> Matrix:
    """Call the input's reader, and choose the columns unless that reader does."""
    if isinstance(data, Matrix):
        return _select_columns(data, options)
    row: Format | ObjectKind
    if (given := path_of(data)) is not None:
        with reading(path := absolute(given)):
            row, matrix = (found := find_files(path, options)).format, _read_files(found)
        matrix = replace(matrix, source=shown(given))
    else:
        row = kind_of(data)
        strings = options.text is not None and not row.table
        matrix = load("plain_texts:from_strings" if strings else row.read)(data, options)
    if options.text is not None and not matrix.is_text:
        raise InputError(
            f"{matrix.source} has no column of text. Give a table or a file of lines, or drop text."
        )
    if options.missing_words and not row.table:
        raise InputError(
            f"{matrix.source} holds only numbers, so {options.missing_words[0]!r} cannot mark its "
            "missing values. Give --missing-values as numbers, separated by commas."
        )
    matrix = matrix.with_values(matrix.values)  # This sets `chunk_rows`, and stages tall chunks.
    return matrix if row.table else _select_columns(matrix, options)


def _read_files(found: Found) -> Matrix:
    path, row, shards, options = found
    if row.arrow:
        from mspp_dask.io.tabular import read_table

        with (table := _open_table(found)).sampling():
            matrix = read_table(table, options)
    elif shards:
        matrix = read_shards(shards, options, _read_file, row.table)
    else:
        return load(row.read)(path, options)
    if shards is None:
        return matrix
    note = f"Read {len(shards.names):,} file{'s' * (len(shards.names) > 1)}."
    return replace(matrix, notes=(note, *matrix.notes))


def _open_table(found: Found) -> Any:
    return load(found.format.arrow)(found.path, found.shards, found.options)


def _read_file(path: str, options: ReadSettings) -> Matrix:
    with reading(path):
        row = format_of(path, options.describe_table)
        return replace(load(row.read)(path, options), source=path)


def _header(matrix: Matrix) -> list[str]:
    names = matrix.attribute_names
    return [""] * matrix.shape[1] if names is None else names.tolist()


def _select_columns(matrix: Matrix, options: ReadSettings) -> Matrix:
    if options.columns is None and options.skip_columns is None:
        return matrix
    names, width, header = matrix.attribute_names, matrix.shape[1], _header(matrix)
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
