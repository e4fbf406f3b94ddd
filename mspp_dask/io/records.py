"""Reads an input again as records: a row for each point, with every column that it has."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mspp_dask.io import arrow
from mspp_dask.io.columns import as_text
from mspp_dask.io.files import absolute, reading
from mspp_dask.io.folders import find_files
from mspp_dask.io.formats import format_of, kind_of, load
from mspp_dask.io.inputs import open_matrix
from mspp_dask.io.matrix import Matrix, read_rows
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.scratch import TableSpool
from mspp_dask.io.shards import path_of
from mspp_dask.io.sources import cut

BATCH_VALUES = 2**21


def read_records(matrix: Matrix, data: Any, options: ReadSettings) -> Iterator[Any]:
    """Yield the rows of `matrix`, which was opened from `data`, as one or more Arrow tables.

    All have one schema.
    """
    if matrix.table is not None:
        return matrix.table.records()
    if options.points == "columns" or isinstance(data, Matrix):
        return _from_matrix(matrix)
    if (path := path_of(data)) is None:
        is_table = kind_of(data).table
    else:
        found = find_files(path := absolute(path), options)
        paths = matrix.shards.paths if matrix.shards else [path]
        if (row := format_of(paths[0], options.describe_table)).records:
            starts = matrix.shards.starts if matrix.shards else (0, matrix.shape[0])
            return _narrowed(_from_cells(load(row.records), paths, starts, found.options))
        is_table = row.table
    whole = replace(options, columns=None, skip_columns=None, missing_values=None)
    return _from_matrix(matrix if is_table or whole == options else open_matrix(data, whole))


def _from_matrix(matrix: Matrix) -> Iterator[Any]:
    """Give the names, the labels, and then the named attributes or else one column of vectors."""
    labels = dict(matrix.labels)
    if matrix.names is not None and not any(
        np.array_equal(matrix.names, each) for each in labels.values()
    ):
        labels = {"_name" if "name" in labels else "name": matrix.names} | labels
    named, (count, width) = matrix.attribute_names, matrix.shape
    for band in list(cut(slice(0, count), matrix.height(BATCH_VALUES))) or [slice(0, 0)]:
        values = read_rows(matrix.values, band.start, band.stop)
        if named is None:
            columns = [pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), width)]
        else:
            columns = list(map(pa.array, np.ascontiguousarray(values.T)))
        titles = [*labels, *(["vector"] if named is None else named.tolist())]
        own = [_to_arrow(np.asarray(each[band])) for each in labels.values()]
        yield pa.Table.from_arrays(own + columns, titles)


def _to_arrow(label: np.ndarray) -> Any:
    return pa.array(label) if label.dtype.kind in "biuf" else arrow.from_text(list(as_text(label)))


def _from_cells(read: Any, paths: list[str], starts: Any, options: ReadSettings) -> Iterator[Any]:
    """Chain the tables of text files, with the columns of the first. A row of totals is cut off."""
    first = None
    for path, (start, stop) in zip(paths, pairwise(starts), strict=True):
        left = stop - start
        with reading(path):
            for table in read(path, options):
                if first is None:
                    first = table.schema
                    values = tuple(each.name for each in first if each.type == pa.float64())
                    if values and all(values):
                        options = replace(options, columns=values, skip_columns=None)
                same = table.schema.names == first.names
                yield (table if same else table.select(first.names))[:left]
                left -= min(left, len(table))
            if left:
                raise ValueError("it has lost rows")


def _narrowed(tables: Iterator[Any]) -> Iterator[Any]:
    """Give each column of a text file the first of these types that loses nothing in any row.

    So 7 and 0.5 become numbers, while 007 and the version 1.10 stay text.
    """
    spool, places, choices = TableSpool(), [], list[list[Any]]()
    for table in tables:
        places.append(spool.add(table))
        choices = choices or [[pa.int64(), pa.float64()] for _ in table.columns]
        for column, types in zip(table.columns, choices, strict=True):
            types[:] = [each for each in types if _holds(each, column)]
    for table in spool.tables(places):
        columns = [
            _without_empty(column).cast(types[0]) if types else column
            for column, types in zip(table.columns, choices, strict=True)
        ]
        yield pa.Table.from_arrays(columns, table.schema.names)


def _without_empty(column: Any) -> Any:
    return pc.if_else(pc.equal(column, ""), None, column) if column.type in arrow.TEXT else column


def _holds(of: Any, column: Any) -> bool:
    try:
        cast = (column := _without_empty(column)).cast(of)
    except pa.ArrowInvalid:
        return False
    if column.type not in arrow.TEXT:
        return True
    written = pc.replace_substring_regex(column, r"\.0$", "")
    same = pc.and_(pc.equal(cast.cast(column.type), written), pc.is_finite(cast))
    return bool(pc.all(same, min_count=0).as_py())
