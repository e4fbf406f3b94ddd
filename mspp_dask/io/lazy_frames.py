"""Tables that are computed or fetched on demand: Dask, lazy polars and Hugging Face's datasets.

Each is evaluated once, batch by batch, into a scratch file. It need not fit in memory, and its rows
keep their places even if another evaluation would order them otherwise.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from mspp_dask.errors import InputError, unknown
from mspp_dask.io.frames import PandasTable
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.scratch import TableSpool
from mspp_dask.io.tabular import ArrowTable, read_table

BATCH_ROWS = 2**13


def from_dask(frame: Any, options: ReadSettings) -> Matrix:
    """Read a Dask frame or series, with its index."""
    import dask
    from distributed import default_client

    series, spool = frame.ndim == 1, TableSpool()
    frame = frame.to_frame() if series else frame
    tables = [dask.delayed(_with_index)(part) for part in frame.to_delayed()]
    try:
        futures = default_client().compute(tables)
    except ValueError:  # There is no cluster.
        places = dask.compute(*map(dask.delayed(spool.add), tables), scheduler="threads")
    else:
        places = tuple(spool.add(futures.pop(0).result()) for _ in tables)
    whole, described = _join(spool.tables(places)), PandasTable(frame._meta, indexed=True)
    header, index = described.header, described.index
    if header[index[0] :] == [""] and _counts_rows(whole.column(index[0])):
        whole, header, index = whole.remove_column(index[0]), header[:-1], []
    table = ArrowTable(whole.rename_columns(header))
    table.index, table.categories = index, described.categories
    matrix = read_table(table, options)
    if matrix.shape[1] == len(frame.columns) and _counts_rows(np.asarray(frame.columns)):
        matrix = replace(matrix, attribute_names=None)
    return replace(matrix, flat=series and matrix.shape[1] == 1)


def _with_index(partition: Any) -> Any:
    """Convert a partition, with the positions of its columns as their names."""
    table = PandasTable(partition, indexed=True)
    columns = [table.read([k]).column(0) for k in table.index]
    columns = table.read(range(table.stored)).columns + columns
    return pa.Table.from_arrays(columns, list(map(str, range(len(columns)))))


def _counts_rows(index: Any) -> bool:
    return np.array_equal(np.asarray(index), np.arange(len(index)))


def from_polars(frame: Any, options: ReadSettings) -> Matrix:
    """Read a polars LazyFrame."""
    batches = (batch.to_arrow() for batch in frame.collect_batches(maintain_order=True))
    return read_table(ArrowTable(_spooled(batches) or frame.clear().collect().to_arrow()), options)


def from_dataset(dataset: Any, options: ReadSettings) -> Matrix:
    """Read a Hugging Face dataset, with its selection and order of rows, or a split of several."""
    if isinstance(dataset, dict):
        if options.array is None and len(dataset) != 1:
            raise InputError(f"The dataset has several splits: {', '.join(dataset)}. Give one.")
        if (name := options.array or next(iter(dataset))) not in dataset:
            raise unknown("split", name, dataset)
        return from_dataset(dataset[name], replace(options, array=None))
    about = getattr(dataset, "format", {})  # A streamed dataset has none.
    if about.get("type") == "custom":
        raise InputError(
            "The dataset has a transform, so its stored values are not those that it gives. "
            "Apply the transform with .map(), or remove it with .with_format(None)."
        )
    if about and dataset._indices is None:  # Its own table is already mapped from a file.
        table = dataset.data.table
    else:
        table = _spooled(dataset.with_format("arrow").iter(BATCH_ROWS))
        table = table or dataset.features.arrow_schema.empty_table()
    if dataset.features is not None:  # They say which columns are class labels.
        table = table.replace_schema_metadata(dataset.features.arrow_schema.metadata)
    return read_table(ArrowTable(table, "a dataset"), options)


def _spooled(tables: Iterable[Any]) -> Any:
    """Join tables through a scratch file. Return None if there are none."""
    spool = TableSpool()
    places = [spool.add(table.combine_chunks()) for table in tables]
    return _join(spool.tables(places)) if places else None


def _join(tables: list[Any]) -> Any:
    try:
        return pa.concat_tables(list(filter(len, tables)) or tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(
            f"The parts of the frame differ in type ({error}). Give each column one type."
        ) from None
