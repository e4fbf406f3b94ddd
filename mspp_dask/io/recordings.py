"""Reads time series: their channels, the label that tells several apart, and their times."""

import os
from collections import ChainMap
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, pairwise
from typing import Any

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.columns import find_columns
from mspp_dask.io.files import absolute
from mspp_dask.io.formats import format_of
from mspp_dask.io.inputs import open_series
from mspp_dask.io.labels import NO_GROUP, check_label, label_column, label_groups
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings, RecordingSettings
from mspp_dask.io.time_grid import describe_step, find_grid
from mspp_dask.io.times import Refusal, in_zone, looks_like_times, numeric_times, read_times

NO_TIMES = "none"
LARGEST = 1e300


@dataclass(frozen=True, eq=False)
class Recording:
    """One series or more. Offsets count from the start of each, and count its gaps."""

    table: Matrix
    reading: ReadSettings  # With these, `open_series` gives `table`.
    rows: list[np.ndarray]  # The rows of the table in each series.
    offsets: list[np.ndarray]  # Those of the same rows.
    names: Any = None  # The label of each series, if there is one.
    times: list[Any] = field(default_factory=list)  # A pandas Index of each series' every offset.
    step: Any = None
    notes: tuple[str, ...] = ()

    @property
    def lengths(self) -> np.ndarray:
        return np.array([own[-1] + 1 if len(own) else 0 for own in self.offsets])

    def values(self, k: int) -> np.ndarray:
        """Return series `k`, with a row for each channel and NaN in its gaps."""
        stored: Any = self.table.values
        rows, offsets = self.rows[k], self.offsets[k]
        if len(rows) == len(stored) and (self.step is None or offsets[-1] + 1 == len(rows)):
            return stored.T
        values = np.full((stored.shape[1], offsets[-1] + 1), np.nan)
        values[:, offsets] = stored[rows].T
        return values


def read_recording(
    data: Any, reading: ReadSettings, settings: RecordingSettings, arrays: dict[str, Any]
) -> Recording:
    """Read `data`, with `arrays` as further labels. `series_by` must be the name of a label."""
    table, reading, columns = _open(data, reading, settings.time)
    count, values = table.shape[0], np.asarray(table.values)
    for name, column in arrays.items():
        if np.shape(column) != (count,):
            raise InputError(f"{name} needs a label for each of the {count:,} values. Give those.")
    labelled = replace(table, labels=ChainMap(arrays, table.labels)) if arrays else table  # type: ignore[arg-type]
    order = np.arange(count)
    refuse = Refusal(table.source, partial(_place, data, reading), order)
    if count and max(np.fmax.reduce(values, None), -np.fmin.reduce(values, None)) > LARGEST:
        row = int((np.abs(values) > LARGEST).any(axis=1).argmax())
        raise InputError(
            f"The value at offset {row} of {table.source} is infinite. "
            "Make it a gap (NaN), or correct it."
        )
    series: np.ndarray = np.zeros(count, np.int8)
    edges, names = [0, count], None
    if settings.series_by is not None and count:
        groups = known_groups([labelled], settings.series_by)
        _, firsts, places = np.unique(groups, return_index=True, return_inverse=True)
        order = np.argsort(firsts[places], kind="stable")
        series, firsts = firsts[places][order], np.sort(firsts)
        edges = [*np.searchsorted(series, firsts), count]
        names = label_column(labelled, settings.series_by)[firsts]
    spans = [slice(*span) for span in pairwise(edges)]
    rows = [order[span] for span in spans]
    if settings.time is None:  # Each day of a table may be a series.
        columns.pop(settings.series_by, None)
    if not columns or count < 2:
        if not columns and (settings.timezone or settings.time_format):
            raise InputError(f"{table.source} has no times. Name their column with --time.")
        offsets = rows if len(rows) == 1 else [np.arange(len(own)) for own in rows]
        return Recording(labelled, reading, rows, offsets, names, notes=table.notes)

    times, used = read_times(columns, settings.time_format, refuse)
    times, refuse = times[order], refuse._replace(order=order)
    if settings.timezone is not None:
        times = in_zone(times, series, settings.timezone, refuse)
    with suppress(AttributeError, ValueError):  # NumPy shows nanoseconds as plain numbers.
        times = times.as_unit("us", round_ok=False)
    grid = find_grid(times, series, refuse)
    offsets = [grid.places[span] for span in spans]
    filled = [grid.fill(times[span], grid.places[span]) for span in spans]
    origin = " and ".join(repr(name) if name else "the index" for name in used)
    note = f"Times come from {origin}, in steps of {describe_step(grid.step)}."
    if absent := sum(map(len, filled)) - count:
        note += f" Absent rows, taken as gaps: {absent:,}."
    return Recording(
        labelled, reading, rows, offsets, names, filled, grid.step, (*table.notes, note)
    )


def known_groups(tables: list[Matrix], label: str) -> np.ndarray:
    """Number the values of a label, which no row may lack."""
    groups, start = label_groups(tables, label), 0
    for table in tables:
        if len(rows := np.flatnonzero(groups[start : start + table.shape[0]] == NO_GROUP)):
            raise InputError(f"Row {rows[0]} of {table.source} has no {label}. Give it one.")
        start += table.shape[0]
    return groups


def _open(
    data: Any, reading: ReadSettings, time: str | None
) -> tuple[Matrix, ReadSettings, dict[str, Any]]:
    """Return the table, the options that read it so, and the columns that may give its times."""
    table, header = None, tuple[str, ...]()
    try:
        table = open_series(data, reading)
        header = table.header or tuple(table.labels)
    except InputError:  # Times that are numbers may have been taken for values.
        with suppress(InputError):
            header = open_series(data, reading.changed(columns=-1)).header
        if reading.columns is not None or not (time or numeric_times(header)):
            raise
    if time is None:
        unwanted = set[str]()  # A column that the user has chosen or skipped by name is no time.
        for given in (reading.columns, reading.skip_columns):
            with suppress(InputError):
                found = (header[k] for k in find_columns(header, given))
                unwanted.update(name for name in found if name in str(given))
        headings = numeric_times([name for name in header if name not in unwanted])
        headings *= len(header) > 1
    elif time.lower() == NO_TIMES:
        headings = [] if table else numeric_times(header)
    else:
        headings = [header[k] for k in find_columns(header, time)]
    if table is None or set(headings).difference(table.labels):
        reading = reading.changed(labels=(*(reading.labels or ()), *headings))
        table = open_series(data, reading)
    if time is not None:
        return table, reading, {h: _typed(table, h) for h in headings if time.lower() != NO_TIMES}
    columns = {name: _typed(table, name) for name in table.labels if name not in unwanted}
    index: Any = table.names
    if index is not None and not any(
        np.array_equal(index[:9], c[:9]) for c in table.labels.values()
    ):
        columns[""] = index
    times = {n: c for n, c in columns.items() if n in headings or looks_like_times(n, c)}
    return table, reading, times


def _typed(table: Matrix, label: str) -> Any:
    """Return a label in its own type, where the input has types."""
    check_label(table, label)
    labels: Any = table.labels
    return labels.arrow(label) if hasattr(labels, "arrow") else labels[label]


def _place(data: Any, reading: ReadSettings, row: int) -> str:
    """Name the line of a text file that a row comes from, or else the row."""
    if isinstance(data, str | os.PathLike) and format_of(path := absolute(data)).stream:
        from mspp_dask.io.tables.delimited import DelimitedFile
        from mspp_dask.io.tables.layout import find_layout

        layout = find_layout(file := DelimitedFile(path, reading), reading)
        return f"line {next(islice(layout.records(file.rows(layout.first_line)), row, None)).line}"
    return f"row {row} (counted from 0)"
