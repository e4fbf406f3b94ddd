"""Places the rows of a series on the regular grid that their times imply."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mspp_dask.errors import InputError
from mspp_dask.io.times import IGNORE, Refusal

JITTER = 0.01  # The share of a step by which a time may miss the grid.
DAY = 86_400 * 10**9


class Grid(NamedTuple):
    """Where the rows lie, each counted from the first of its series."""

    places: np.ndarray
    step: Any  # A number, a Timedelta or a calendar's DateOffset.

    def fill(self, times: pd.Index, places: np.ndarray) -> pd.Index:
        """Return a time for every place of one series, given those of its rows."""
        if places[-1] + 1 == len(places):
            return times
        rows = np.repeat(np.arange(len(places)), np.diff(places, append=places[-1] + 1))
        beyond = np.arange(len(rows)) - places[rows]
        if isinstance(self.step, pd.DateOffset):
            return pd.DatetimeIndex(
                [
                    t + self.step * int(k) if k else t
                    for t, k in zip(times[rows], beyond, strict=True)
                ]
            )
        return (times[rows] + pd.Index(beyond) * self.step).astype(times.dtype)


def find_grid(times: pd.Index, series: np.ndarray, refuse: Refusal) -> Grid:
    """Check that the times of each series rise in whole steps. `series` numbers runs of rows."""
    same = series[1:] == series[:-1]
    if len(rows := np.flatnonzero(same & (times[1:] <= times[:-1])) + 1):
        raise _disorder(times, series, rows, refuse)
    odd = None
    for ticks, unit in _clocks(times):
        moves = np.where(same, np.diff(ticks), 0)
        step = np.quantile(moves[same], 0.5, method="lower") if same.any() else 1
        counts = np.rint(moves / (step or 1))
        wrong = same & ((counts < 1) | (np.abs(moves - counts * step) > JITTER * step))
        if not wrong.any():
            return Grid(_places(times, counts, same, refuse), unit(step))
        if odd is None or wrong.sum() < len(odd[0]):
            odd = np.flatnonzero(wrong) + 1, unit(step)
    assert odd is not None
    row = refuse.first(odd[0])
    raise refuse(
        row,
        f"the times are irregular: {times[row]} follows {times[row - 1]}, where the usual step is "
        f"{describe_step(odd[1])}. Resample the series, or {IGNORE}.",
    )


def _clocks(times: pd.Index) -> Iterator[tuple[np.ndarray, Callable[[Any], Any]]]:
    """Yield the ways of counting times, each with the step that so many ticks stand for."""
    if not isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex):
        yield times.to_numpy(), lambda ticks: ticks
        return
    yield times.as_unit("ns").asi8, pd.Timedelta
    if isinstance(times, pd.DatetimeIndex):  # Days and months differ in length.
        local = times.tz_localize(None).as_unit("ns")
        if np.ptp(local.asi8 % DAY) == 0:
            yield local.asi8 // DAY, lambda days: pd.DateOffset(days=int(days))
            months = (local.year * 12 + local.month).to_numpy()
            if local.is_month_end.all():
                yield months, lambda count: pd.offsets.MonthEnd(int(count))
            elif np.ptp(local.day) == 0:
                yield months, lambda count: pd.DateOffset(months=int(count))


def _disorder(times: pd.Index, series: np.ndarray, rows: np.ndarray, refuse: Refusal) -> InputError:
    row = refuse.first(rows)
    time, earlier = times[row], times[:row][series[:row] == series[row]]
    fault = f"of the rows repeat: {time} came before"
    if time not in earlier:
        fault = f"are out of order: {time} follows {earlier[-1]}"
        fault += ", and some repeat" * (not times[series == series[row]].is_unique)
    cure = "If the table mixes several series, name their label with --series-by."
    if (
        isinstance(times, pd.DatetimeIndex)
        and not times.tz
        and earlier[-1] - time < pd.Timedelta("1h")
    ):
        cure += " If clocks went back, give the --timezone."
    return refuse(row, f"the times {fault}. {cure} Otherwise sort and mend the rows, or {IGNORE}.")


def _places(times: pd.Index, counts: np.ndarray, same: np.ndarray, refuse: Refusal) -> np.ndarray:
    if counts.sum() > 10 * len(times) + 10**6:
        row = int(counts.argmax()) + 1
        raise refuse(
            row,
            f"the time jumps from {times[row - 1]} to {times[row]}, so the series would be mostly "
            f"gaps. Correct it, split the series with --series-by, or {IGNORE}.",
        )
    places = np.r_[0, np.cumsum(counts, dtype=np.int64)]
    return places - np.maximum.accumulate(np.where(np.r_[True, ~same], places, 0))


def describe_step(step: Any) -> str:
    if isinstance(step, pd.Timedelta):
        offset = pd.tseries.frequencies.to_offset(step)
        return f"{offset.n}{offset.name}"
    return f"{step:g}" if isinstance(step, int | float | np.number) else str(step).strip("<>")


def count_steps(name: str, duration: Any, step: Any) -> int:
    """Return the option `name`, given as a duration such as "2h", as a number of steps."""
    try:
        with warnings.catch_warnings(action="ignore"):
            length = pd.Timedelta(duration)
    except ValueError:
        raise InputError(
            f"{name}={duration!r} is no number of values and no duration. Give one as 100 or 2h."
        ) from None
    if isinstance(step, pd.DateOffset) and "days" in step.kwds:
        step = pd.Timedelta(**step.kwds)
    if not isinstance(step, pd.Timedelta):
        raise InputError(
            f"{name}={duration} is a duration, but the series has no times in steps of one length. "
            "Give a number of values, or the times with --time (for a count of seconds, with "
            "--time-format s)."
        )
    if not abs(length / step - np.rint(length / step)) <= JITTER:
        raise InputError(
            f"{name}={duration} is no whole number of the series' steps of {describe_step(step)}. "
            "Give a multiple of that."
        )
    return round(length / step)
