"""Reads the inputs of an application on time series, and checks that they go together."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mspp_dask.apps.base import Call
from mspp_dask.apps.series.series import Series
from mspp_dask.apps.series.settings import SeriesSettings
from mspp_dask.errors import InputError
from mspp_dask.io.options import RecordingSettings
from mspp_dask.io.recordings import Recording, known_groups, read_recording
from mspp_dask.io.stamps import unchanged


def read_input(call: Call[Any], data: Any) -> Recording:
    """Read a series as the settings say."""
    settings: SeriesSettings = call.settings
    labels = settings.labels_given
    arrays = {
        label: np.asarray(getattr(settings, name))
        for name, label in labels.items()
        if not isinstance(getattr(settings, name), str)
    }
    layout = settings.part(RecordingSettings, series_by=next(iter(labels.values()), None))
    with unchanged(data):
        return read_recording(data, call.reading, layout, arrays)


def length_of(name: str, given: int | str, recording: Recording) -> int:
    """Return the option `window` or `exclusion` as a number of values."""
    if isinstance(given, int):
        return given
    from mspp_dask.io.time_grid import count_steps

    if (count := count_steps(name, given, recording.step)) < 2 * (name == "window"):
        raise InputError(f"{name}={given} holds too few values: {count}. Lengthen it.")
    return count


def alike(first: Recording, other: Recording) -> Recording:
    """Return `other` with its channels in the order of `first`, or refuse it if they differ."""
    mine, theirs = first.table, other.table
    if mine.shape[1] != theirs.shape[1]:
        raise InputError(
            f"The channels differ: {mine.source} has {mine.shape[1]}, and {theirs.source} has "
            f"{theirs.shape[1]}. Give both the same, or choose some with --columns."
        )
    if type(first.step) is type(other.step) and first.step != other.step:
        nearly = isinstance(first.step, np.number) and abs(other.step / first.step - 1) < 0.01
        if not nearly:
            raise InputError(
                f"The times of {mine.source} and {theirs.source} have different steps. Resample "
                "one, or give --time none to compare them value by value."
            )
    if mine.shape[1] == 1 or mine.attribute_names is None or theirs.attribute_names is None:
        return other
    names, others = mine.attribute_names.tolist(), theirs.attribute_names.tolist()
    if sorted(names) != sorted(others):
        raise InputError(
            f"The channels of {theirs.source}, {others}, are not those of {mine.source}, {names}. "
            "Name them alike."
        )
    order = list(map(others.index, names)) if names != others else slice(None)
    return replace(other, table=replace(theirs, values=np.asarray(theirs.values)[:, order]))


def lay_out(
    settings: SeriesSettings, recordings: list[Recording], window: int, exclusion: int
) -> list[Series]:
    """Return the series of each input. `exclusion` holds unless the settings give one."""
    if settings.exclusion is not None:
        exclusion = length_of("exclusion", settings.exclusion, recordings[0])
    labels, groups = settings.labels_given, [dict[str, np.ndarray]() for _ in recordings]
    tables = [each.table for each in recordings]
    for label in {labels[name] for name in ("within", "across") if name in labels}:
        _, firsts, places = np.unique(known_groups(tables, label), True, True)
        # Codes that rise with the series tell the search how far apart a pair can be.
        by_input = np.split(np.argsort(np.argsort(firsts))[places], [tables[0].shape[0]])
        for recording, codes, own in zip(recordings, by_input, groups, strict=False):
            if any(np.ptp(codes[rows]) for rows in recording.rows):
                raise InputError(
                    f"The label {label!r} changes within a series of {recording.table.source}, but "
                    "within and across choose among whole series. Check --series-by."
                )
            own[label] = codes[[rows[0] for rows in recording.rows]]
    series_by = next(iter(labels.values()), None)
    return [
        Series.of(recording, window, exclusion, settings.raw, label=series_by, groups=own)
        for recording, own in zip(recordings, groups, strict=True)
    ]


def read_sides(call: Call[Any], zone: Callable[[int], int] = lambda m: m - 1) -> list[Series]:
    """Read the series of `i`, and any other of `j`. `zone` gives a window's default exclusion."""
    settings, recordings = call.settings, [read_input(call, call.data)]
    if settings.against is not None:
        recordings.append(alike(recordings[0], read_input(call, settings.against)))
    window = length_of("window", settings.window, recordings[0])
    return lay_out(settings, recordings, window, zone(window))
