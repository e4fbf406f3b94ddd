"""Checks that a table holds one time series, and not the rows of several mixed together."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.columns import find_columns
from mspp_dask.io.inputs import stream_matrix
from mspp_dask.io.matrix import Matrix, is_a, read_rows
from mspp_dask.io.options import ReadSettings

TIME_HEADING = re.compile(
    r"(?i)(.*[ _.])?(date|time|datetime|timestamp|epoch)([ _.(\[].*)?|t|ts|ds"
)
# These refine a time, as `hour` does `date`, but alone they may repeat in one series.
PART_HEADING = re.compile(r"(?i)(year|quarter|month|week|day|hour|hr|minute|min|second|sec|ms)s?")
TIME_TEXT = re.compile(r"\d{4}-\d\d-\d\d|\d{1,4}[/.]\d\d?[/.]\d{2,4}|\d\d?:\d\d")
MOST_REPEATS = 0.05  # A few times may repeat, as when clocks go back.


def check_times(data: Any, reading: ReadSettings, source: str) -> None:
    """Refuse a table in which many rows have the time of another row."""
    if is_a(getattr(data, "index", None), "pandas", "DatetimeIndex") and data.index.is_unique:
        return
    if is_a(data, "pandas", "Series"):
        data = data.to_frame("value")
    elif not (isinstance(data, str | os.PathLike) or hasattr(data, "columns")):
        return
    times: list[tuple] = []
    with suppress(InputError):  # An input that is no table has no times.
        pieces = stream_matrix(data, replace(reading, columns=None, skip_columns=None))
        first = next(pieces)
        if not (headings := _time_headings(first, reading)):
            return
        # Series that follow each other in one table have a label that tells them apart.
        labelled = set(first.labels).difference(headings)
        for piece in chain([first], pieces if labelled else ()):
            columns = _columns(piece)
            times += zip(*(columns[heading].tolist() for heading in headings), strict=True)
    times = [time for time in times if all(part == part and part != "" for part in time)]
    if (repeats := len(times) - len(set(times))) > MOST_REPEATS * len(times):
        named = ",".join(filter(None, headings))
        cure = f"give --skip-columns {named}" if named else "give the values without their index"
        raise InputError(
            f"The times of {source} repeat, in {repeats:,} of the {len(times):,} rows checked, so "
            "it seems to mix several series. Keep the rows of one, or give each its own column. "
            f"If it is one series, {cure}."
        )


def _columns(table: Matrix) -> dict[str, np.ndarray]:
    """Every column by its heading. The row names have an empty one, if they are no column."""
    columns = dict(table.labels)
    if table.names is not None and not any(
        np.array_equal(table.names, column) for column in columns.values()
    ):
        columns[""] = table.names
    if table.attribute_names is not None:
        values = read_rows(table.values, 0, table.shape[0])
        columns |= dict(zip(table.attribute_names.tolist(), values.T, strict=True))
    return columns


def _time_headings(table: Matrix, reading: ReadSettings) -> list[str]:
    """The columns that together give the time, unless the user has chosen or skipped them."""
    if table.shape[0] < 2:
        return []
    columns = _columns(table)
    header, excluded = list(columns), set[str]()
    for given in reading.columns, reading.skip_columns:
        with suppress(InputError):
            excluded.update(
                header[k] for k in find_columns(header, given) if header[k] in str(given)
            )
    times = [
        heading
        for heading, column in columns.items()
        if heading not in excluded
        and (TIME_HEADING.fullmatch(heading) or TIME_TEXT.match(str(column[0])))
        and (heading in table.labels or not heading or table.shape[1] > 1)
    ]
    return times and times + [heading for heading in header if PART_HEADING.fullmatch(heading)]
