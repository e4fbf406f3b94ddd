"""Matches: the occurrences of one shape in a time series."""

from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from mspp_dask.apps.base import Call, application
from mspp_dask.apps.result import Table, counted
from mspp_dask.apps.series import plots
from mspp_dask.apps.series.reading import alike, lay_out, length_of, read_input
from mspp_dask.apps.series.results import begin_report
from mspp_dask.apps.series.series import Series
from mspp_dask.apps.series.settings import SeriesSettings
from mspp_dask.errors import InputError
from mspp_dask.io.columns import as_text
from mspp_dask.io.options import RecordingSettings
from mspp_dask.io.recordings import Recording, read_recording
from mspp_dask.io.stamps import unchanged
from mspp_dask.methods.distance_profiles.matches import nearest_matches
from mspp_dask.settings import argument, option
from mspp_dask.spaces.windows.series import Windows

DEFAULT_TOP = 10


@dataclass(frozen=True, kw_only=True)
class MatchSettings(SeriesSettings):
    query: Any = field(
        default=None,
        kw_only=False,
        metadata=argument(
            Path,
            "The shape to look for: a short series with the same channels. A whole number is "
            "taken as the option at.",
            accepts="path, URL, array or int",
        )
        | {"required": False},
    )
    at: int | str | None = option(
        None, str, "Look for the window at this offset; among many series, as NAME:OFFSET."
    )
    top: int | None = option(
        None, int, f"Matches to find at most; {DEFAULT_TOP} unless there is a threshold.", least=1
    )
    threshold: float | None = option(None, float, "Find those within this distance.", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.query is None) == (self.at is None):
            raise InputError("Matches need one shape. Give --query FILE, or else --at OFFSET.")
        if isinstance(query := self.query, Integral) or (
            isinstance(query, str) and query.isdecimal()
        ):
            object.__setattr__(self, "at", str(query))
            object.__setattr__(self, "query", None)
        if self.at is not None and self.window is None:
            raise InputError("A shape at an offset needs a length. Give it as --window 100 or 2h.")
        if self.at is None and not (self.within is None and self.across is None):
            raise InputError("within and across need a shape in one of the series. Give --at.")

    def implied(self) -> dict[str, Any]:
        return super().implied() | {"threshold": None}


def _plan(call: Call[MatchSettings]) -> dict[str, Any]:
    return {"windows": len(_read(call)[0].ids)}


@application(MatchSettings, plan=_plan)
def find_matches(call: Call[MatchSettings]) -> Table:
    """Find the occurrences of a shape, by z-normalised Euclidean distance or the raw one.

    Each match is the nearest window that overlaps no earlier match. The answer is exact.

    Returns
    -------
    Table
        The offset `i` of each match and its distance as `score`, nearest first.

    Examples
    --------
    >>> find_matches([0, 1, 5, 2, 0, 0, 2, 10, 4], [1, 5, 2], top=2).i.tolist()
    [1, 6]
    """
    settings, (series, query, usable) = call.settings, _read(call)
    report, threshold = begin_report(call, [series]), settings.threshold
    wanted = (
        (settings.top or DEFAULT_TOP, np.inf) if threshold is None else (settings.top, threshold)
    )
    i, score = nearest_matches(
        call.executor, series.windows, usable, query, series.exclusion, *wanted
    )
    report.pairs, report.result = len(i), f"Found {counted(len(i), 'occurrence')}"
    call.write(settings.plot, partial(plots.plot_matches, series, query, i, score))
    return Table({"i": i, "score": score} | series.locate(i, "i"), report)


def _read(call: Call[MatchSettings]) -> tuple[Series, Windows, np.ndarray]:
    """Return the series, the shape as one window, and the windows that may match it."""
    settings, recording = call.settings, read_input(call, call.data)
    window = settings.window and length_of("window", settings.window, recording)
    if settings.at is None:
        shape = _read_query(call, recording)
        if (width := shape.shape[1]) != (window or width) or width < 2:
            wanted = f"window={window:,}. Drop window, or cut the query to fit"
            raise InputError(
                f"The query has {counted(width, 'value')}, "
                f"but {wanted if window else 'a shape needs two. Lengthen it'}."
            )
        window = width
    (series,) = lay_out(settings, [recording], window, window - 1)
    usable = ~series.gapped
    if settings.at is None:
        query = replace(series.windows, series=shape)
    else:
        k, start = _window_at(series, str(settings.at))
        query = series.windows.part(start, start + 1)
        if series.groups:
            allowed = series.may_meet(k, series, settings.search())
            usable &= allowed[series.series_of(np.arange(len(usable)))]
    if query.gapped()[0]:
        raise InputError("The query has a gap. Fill it, or choose another shape.")
    return series, query, usable


def _read_query(call: Call[MatchSettings], recording: Recording) -> np.ndarray:
    """Read the shape with the options for the series, or else as a plainer table."""
    query, layout = call.settings.query, call.settings.part(RecordingSettings, series_by=None)
    with unchanged(query):
        try:
            shape = read_recording(query, call.reading, layout, {})
        except InputError as error:
            unchosen = {"columns": None, "skip_columns": None, "array": None, "points": "rows"}
            try:
                plain = call.reading.changed(**unchosen)
                shape = read_recording(query, plain, RecordingSettings(), {})
            except InputError:
                raise error from None
    return alike(recording, shape).values(0)


def _window_at(series: Series, at: str) -> tuple[int, int]:
    """Return the number of the series and the id of the window that the option `at` names."""
    name, _, offset = at.rpartition(":")
    names = [""] if series.label is None else as_text(series.recording.names).tolist()
    if name not in names or not offset.isdecimal():
        form = (
            "an offset from 0"
            if series.label is None
            else f"a series and an offset, as {names[0]}:100"
        )
        raise InputError(f"at={at} names no window of {series.source}. Give {form}.")
    k = names.index(name)
    if int(offset) > (last := series.recording.lengths[k] - series.windows.width):
        raise InputError(f"at={at} is beyond the last window, which starts at {last:,}. Lower it.")
    return k, int(series.starts[k]) + int(offset)
