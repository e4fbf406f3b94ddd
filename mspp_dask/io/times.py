"""Recognises columns of times, and parses them."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from mspp_dask.errors import InputError
from mspp_dask.io import arrow

_UNIT = r"([ _.]?[(\[]?(s|sec|seconds|ms|us|ns|utc)[)\]]?)?"
# Text under the first of these headings is times. Numbers are times only under the second.
TIME_HEADING = re.compile(
    r"(?i)(.*[ _.])?(date|time|datetime|timestamp|epoch)([ _.(\[].*)?|t|ts|ds"
)
NUMBER_HEADING = re.compile(rf"(?i:(date|time|datetime|timestamp|epoch|unix_?time){_UNIT})|ts?")
PART_HEADING = re.compile(r"(?i)(hour|hr|minute|min|second|sec|ms)s?")  # These add to a date.
DATE_TEXT = re.compile(r"\d{4}-\d\d-\d\d|\d{1,4}([/.-])(\d\d?|[A-Za-z]{3})\1\d{2,4}(?![.\d])")
CLOCK_TEXT = re.compile(r"\d\d?:\d\d")
COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d(\d\d){0,2})?")
CLOCK_CODES = [  # In order, they turn a time of day into its format.
    (r"\d+:\d\d", "%H:%M"),
    (r"(?<=%M):\d\d", ":%S"),
    (r"(?<=%S[.,])\d+", "%f"),
    (r"[AaPp][Mm]", "%p"),
    (r"Z$|[-+]\d\d:?\d\d$", "%z"),
]
EPOCH_UNITS = ("s", "ms", "us", "ns")
IGNORE = "give --time none to take the rows as consecutive readings"


class Refusal(NamedTuple):
    """Makes the error for a row, and names its place in the input."""

    source: str
    place: Callable[[int], str]  # Such as "line 7", for a row of the input.
    order: np.ndarray  # The rows of the input, in the order in which they are being checked.

    def first(self, rows: np.ndarray) -> int:
        """Return that one of `rows` which comes first in the input."""
        return int(rows[self.order[rows].argmin()])

    def __call__(self, row: int, fault: str) -> InputError:
        return InputError(f"In {self.source}, {self.place(int(self.order[row]))}, {fault}")


def numeric_times(header: Sequence[str]) -> list[str]:
    """Return the headings under which even numbers are times, or parts of times."""
    found = [name for name in header if NUMBER_HEADING.fullmatch(name)]
    parts = [name for name in header if PART_HEADING.fullmatch(name)]
    hours = any(name.lower().startswith("h") for name in parts)
    return found + parts * (hours and any(map(TIME_HEADING.fullmatch, header)))


def looks_like_times(heading: str, column: Any) -> bool:
    """Tell whether a label holds times, by its type, its first cell or its heading."""
    column = _to_arrow(column[:1])
    if pa.types.is_temporal(column.type):
        return True
    first = str(column[0]) if len(column) else ""
    if DATE_TEXT.match(first) or CLOCK_TEXT.match(first):
        return True
    dated = COMPACT_DATE.fullmatch(first) or re.search(
        r"\d{4}.*[^\d.,e+-]|[^\d.,e+-].*\d{4}", first
    )
    return bool(TIME_HEADING.fullmatch(heading) and dated)


def read_times(
    columns: Mapping[str, Any], form: str | None, refuse: Refusal
) -> tuple[pd.Index, list[str]]:
    """Return the time of each row, and the headings of the `columns` that gave it.

    Those are the finest column of dates, with any time of day that other columns add. Without dates
    they are durations, or else plain numbers.
    """
    parts = [name for name in columns if PART_HEADING.fullmatch(name) and len(columns) > 1]
    parsed = {
        name: _parse(name, _to_arrow(column), None if name in parts else form, refuse)
        for name, column in columns.items()
    }
    dates = [name for name, each in parsed.items() if isinstance(each[0], pd.DatetimeIndex)]
    clocks = [name for name, each in parsed.items() if isinstance(each[0], pd.TimedeltaIndex)]
    used = (dates or clocks or [name for name in parsed if name not in parts] or parts)[:1]
    if len(dates) > 1:
        used = [max(dates, key=lambda name: parsed[name][0].nunique())]
    readings = parsed[used[0]]
    if dates and readings[0].is_normalized:
        for name in clocks[:1] or parts * (not readings[0].is_unique):
            added = parsed[name][0]
            if not clocks:
                added = pd.to_timedelta(added, re.sub("^hrs?$|^hours?$", "h", name.lower()))
            readings, used = [each + added for each in readings], [*used, name]
    return _settle(readings, used[0], refuse), used


def _to_arrow(column: Any) -> Any:
    if isinstance(column, arrow.TextColumn):
        return arrow.plain(column.arrow)
    return arrow.plain(column) if hasattr(column, "type") else pa.array(column, from_pandas=True)


def _parse(name: str, column: Any, form: str | None, refuse: Refusal) -> list[pd.Index]:
    """Return every reading of a column. There are two if day and month could be exchanged."""
    if pa.types.is_time(column.type):
        column = column.cast(pa.string())
    if column.type not in arrow.TEXT and pa.types.is_temporal(column.type):
        readings = [pd.Index(column.to_pandas(date_as_object=False))]
    else:
        readings = _parse_text(column.cast(pa.large_string()), form)
    complete = [each for each in readings if not each.hasnans]
    if not complete:
        row = max(int(each.isna().argmax()) for each in readings)
        cure = f"Correct it, give its form with --time-format, or {IGNORE}."
        raise refuse(
            row, f"{column[row].as_py() or ''!r} in {name or 'the index'} is no time. {cure}"
        )
    return complete


def _parse_text(column: Any, form: str | None) -> list[pd.Index]:
    first = column[0].as_py() or ""
    number = re.fullmatch(r"[-+\d.,e]+", first) and not DATE_TEXT.match(first)
    if form in EPOCH_UNITS or (number and form is None and not COMPACT_DATE.fullmatch(first)):
        try:
            numbers = pd.Index(column.cast(pa.int64()).to_pandas())
        except pa.ArrowInvalid:
            cells = pc.replace_substring(column, ",", ".").to_pandas()
            numbers = pd.Index(pd.to_numeric(cells, errors="coerce"))
        return [pd.to_datetime(numbers, unit=form, errors="coerce", utc=True) if form else numbers]
    for zone in (None, "UTC") if form is None else ():
        with suppress(pa.ArrowInvalid):  # Arrow reads ISO 8601 ten times as fast as pandas does.
            return [pd.Index(column.cast(pa.timestamp("ns", zone)).to_pandas())]
    places, cells = pd.factorize(column.to_pandas(), use_na_sentinel=False)
    if CLOCK_TEXT.match(first) and not DATE_TEXT.search(first):
        seconds = cells.str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True)
        if not re.search("(?i)[ap]m", first):
            return [pd.to_timedelta(seconds, errors="coerce")[places]]
        clocks = pd.to_datetime("2000-01-01 " + seconds, format="mixed", errors="coerce")
        return [(clocks - pd.Timestamp("2000-01-01"))[places]]
    forms = [form] if form else _forms(first)
    return [
        pd.to_datetime(cells, format=f, errors="coerce", utc="%z" in f.lower())[places]
        for f in forms
    ]


def _forms(first: str) -> list[str]:
    """Return the formats that a column may have, given its first cell."""
    if not (date := re.match(r"\d\d?([/.-])(\d\d?|[A-Za-z]{3})\1(\d{4}|\d\d)", first)):
        with warnings.catch_warnings(action="ignore"):
            return [guess_datetime_format(first) or "ISO8601"]
    # pandas guesses neither a short year nor 12 AM, and it chooses an order of day and month.
    clock, hour = first[date.end() :], "%I" if re.search("(?i)[ap]m", first) else "%H"
    for pattern, code in CLOCK_CODES:
        clock = re.sub(pattern, code.replace("%H", hour), clock, count=1)
    orders = [("%d", "%m"), ("%m", "%d")] if date[2].isdecimal() else [("%d", "%b")]
    year = "%Y" if len(date[3]) == 4 else "%y"
    return [date[1].join([*order, year]) + clock for order in orders]


def _settle(readings: list[pd.Index], name: str, refuse: Refusal) -> pd.Index:
    """Choose between day first and month first: only one of them may run on from day to day."""
    if len(readings) == 1 or readings[0].equals(readings[1]):
        return readings[0]
    days = [each.normalize().unique().sort_values() for each in readings]
    running = [len(each) == (each[-1] - each[0]).days + 1 for each in days]
    if sum(running) == 1 and readings[0].nunique() > len(days[0]):
        return readings[running.index(True)]
    raise refuse(
        int((readings[0] != readings[1]).argmax()),
        f"the date in {name} may have the day or the month first. Say which with --time-format, "
        "such as '%d/%m/%Y' or '%m/%d/%Y %H:%M'.",
    )


def in_zone(times: pd.Index, series: np.ndarray, zone: str, refuse: Refusal) -> pd.Index:
    """Give times their zone. In an hour that occurs twice, each series may go back once."""
    if not isinstance(times, pd.DatetimeIndex):
        raise InputError("timezone needs dates. For a count since 1970, add --time-format s or ms.")
    try:
        pd.Timestamp(0, tz=zone)
    except (KeyError, ValueError):
        raise InputError(f"timezone={zone!r} is unknown. Give one such as Europe/Paris.") from None
    if times.tz:
        return times.tz_convert(zone)
    both = [
        times.tz_localize(zone, ambiguous=np.full(len(times), summer), nonexistent="NaT")
        for summer in (True, False)
    ]
    if both[0].hasnans:
        row = int(both[0].isna().argmax())
        raise refuse(
            row, f"{times[row]} never was in {zone}, as clocks went forward. Check the zone."
        )
    twice, same = both[0] != both[1], np.r_[False, series[1:] == series[:-1]]
    back = np.cumsum(twice & same & np.r_[False, times[1:] <= times[:-1]])
    runs = ~(same & np.r_[False, twice[:-1]])  # Each hour that occurs twice starts after one.
    before = np.maximum.accumulate(np.where(runs, back, 0))
    return both[0].where(back == before, both[1])
