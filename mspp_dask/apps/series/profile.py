"""The matrix profile: the nearest neighbour of every window of a time series."""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from mspp_dask.apps.base import Call, application
from mspp_dask.apps.series import plots
from mspp_dask.apps.series.flat import flat_marks, flat_neighbors
from mspp_dask.apps.series.reading import read_sides
from mspp_dask.apps.series.results import WindowPairs, begin_report
from mspp_dask.apps.series.series import Series, search_of
from mspp_dask.apps.series.settings import JoinSettings, exclusion_option
from mspp_dask.io.columns import as_text
from mspp_dask.io.matrix import Matrix
from mspp_dask.methods.diagonals.method import pair_cost
from mspp_dask.search.result import Pairs, Report
from mspp_dask.search.search import Search
from mspp_dask.settings import SearchSettings

ID = "id of the window"  # A label that no table is likely to have.
MOST_FOR_PLOT = 2e10  # Nanoseconds of one core that a profile may take only to be drawn.

Profile = tuple[np.ndarray, np.ndarray]  # By id: the distance or infinity, and the partner or -1.


@dataclass(frozen=True, kw_only=True)
class ProfileSettings(JoinSettings):
    exclusion: Any = exclusion_option("a quarter of the window, rounded up")


def plan_profile(call: Call[Any]) -> dict[str, Any]:
    sides = read_sides(call)
    return {"windows": len(sides[0].ids)} | search_of(call, sides, nearest_of(call)).preview()


@application(ProfileSettings, plan=plan_profile)
def matrix_profile(call: Call[ProfileSettings]) -> WindowPairs:
    """Find every window's nearest neighbour, by z-normalised Euclidean distance or the raw one.

    The answer is exact, and by default it is that of `stumpy.stump`.

    Returns
    -------
    Pairs
        A row for every offset `i`, with the offset `j` of its nearest window and their distance as
        `score`. Those are -1 and NaN for a window that touches a gap or has no neighbour.

    Examples
    --------
    >>> matrix_profile([1, 5, 2, 0, 1, 5, 2], window=3).j.tolist()
    [4, 4, 0, 0, 0]
    """
    sides = read_sides(call, lambda window: ceil(window / 4))
    report, ids = begin_report(call, sides), sides[0].ids
    earlier = _earlier_profile(call, sides, report)
    (distances, partners), searched = profile_of(call, sides, call.checkpoint(), earlier)
    report.absorb(searched)
    report.notes += [note for note in searched.notes if note.startswith("Resumed")]
    alone = (partners < 0) & ~sides[0].gapped
    report.leave_out("windows with no neighbor", np.flatnonzero(alone[ids]))
    report.result = f"Found the neighbors of {np.count_nonzero(partners >= 0):,} windows"
    call.write(call.settings.plot, partial(plots.plot_profile, sides, distances, partners))
    scores = np.where(partners < 0, np.nan, distances)
    return WindowPairs.of(sides, ids, partners[ids], scores[ids], report)


def nearest_of(call: Call[Any]) -> SearchSettings:
    """Return the settings of the search for each window's nearest."""
    exact = {"method": "exact", "bits": None, "rounds": None, "levels": None}
    return replace(call.settings.search(), top=None, neighbors=1, **exact)  # type: ignore[arg-type]


def profile_cost(sides: list[Series]) -> float:
    """Estimate the nanoseconds of one core that the profile takes."""
    first, last = sides[0].windows, sides[-1].windows
    return len(first) * len(last) * len(sides) / 2 * pair_cost(first)


def profile_to_plot(call: Call[Any], sides: list[Series]) -> np.ndarray | None:
    """Return the distances of the profile, if a plot is wanted and they are soon worked out."""
    if call.settings.plot is None or profile_cost(sides) > MOST_FOR_PLOT:
        return None
    return profile_of(call, sides)[0][0]


def profile_of(
    call: Call[Any],
    sides: list[Series],
    checkpoint: Any = None,
    earlier: tuple[Pairs, np.ndarray] | None = None,
) -> tuple[Profile, Report]:
    """Work out the profile. `earlier` is that of the first so many values of each series."""
    asked, flat = nearest_of(call), flat_marks(sides)
    if earlier is None or len(sides[0].starts) == 1:
        known = earlier and (earlier[0], int(earlier[1][0]) - sides[0].windows.width + 1)
        more = {"known": known, "excluded": np.flatnonzero(flat), "checkpoint": checkpoint}
        pairs = search_of(call, sides, asked, **more).collect()
        i, j = pairs.i, pairs.j
    else:
        search, ids = _search_appended(call, sides[0], *earlier, flat, checkpoint)
        i, j = ids[(pairs := search.collect()).i], ids[pairs.j]
    distances, partners = flat_neighbors(sides, asked)
    nearer = pairs.score < distances[i]
    distances[i[nearer]], partners[i[nearer]] = pairs.score[nearer], j[nearer]
    return (distances, partners), pairs.report


def _earlier_profile(
    call: Call[ProfileSettings], sides: list[Series], report: Report
) -> tuple[Pairs, np.ndarray] | None:
    """Return the last run's pairs of ids and the lengths of its series, if rows were appended."""
    series, recording, column = sides[0], sides[0].recording, f"{sides[0].label}_j"
    call.matrix, call.reading = recording.table, recording.reading
    if (earlier := call.earlier({"against is set": len(sides) > 1}, text=[column])) is None:
        return None
    count = len(earlier.places)
    old = zip(recording.rows, recording.offsets, strict=True)
    lengths = np.array([offsets[rows < count].max(initial=-1) + 1 for rows, offsets in old])
    i, j, score = series.first_ids(lengths), earlier.table["j"], earlier.table["score"]
    same_windows = (len(i), series.windows.width) == (len(j), earlier.report["attributes"])
    if not (same_windows and np.array_equal(earlier.places, np.arange(count))):
        call.say("Starting afresh after all: the earlier rows now lie at other offsets.")
        return None
    if series.label is not None:
        starts = dict(zip(as_text(recording.names), series.starts, strict=True))
        j = j + np.array([starts.get(name, 0) for name in earlier.table[column]])
    report.notes.append(f"Built on the profile of the first {count:,} rows.")
    found = score == score
    return Pairs(i[found], j[found], score[found], report), lengths


def _search_appended(
    call: Call[Any],
    series: Series,
    known: Pairs,
    lengths: np.ndarray,
    flat: np.ndarray,
    checkpoint: Any,
) -> tuple[Search, np.ndarray]:
    """Search many series with the new windows of all of them last, as appended rows must be.

    Also returns the id that each point of that search has in `series`.
    """
    windows, starts = series.windows, series.starts
    old = [np.arange(start, start + length) for start, length in zip(starts, lengths, strict=True)]
    firsts = starts + np.maximum(lengths - windows.width + 1, 0)
    new = list(map(np.arange, firsts, starts + series.recording.lengths))
    places = np.concatenate([np.r_[piece, -1] for piece in old + new])
    moved = replace(windows, series=np.where(places < 0, np.nan, windows.series[:, places]))
    ids = places[: len(moved)].clip(0, len(windows) - 1)
    split, points = sum(map(len, old)) + len(old), np.zeros(len(windows), np.int64)
    kept = np.flatnonzero(~moved.gapped())
    points[ids[kept]] = kept
    labels = {name: codes[ids] for name, codes in series.matrix.labels.items()} | {ID: ids}
    asked = replace(nearest_of(call), position=ID, min_apart=series.exclusion + 1)
    return Search(
        Matrix(moved, source=series.source, in_memory=True, labels=labels),
        asked,
        call.executor,
        known=(replace(known, i=points[known.i], j=points[known.j]), split),
        excluded=np.flatnonzero(flat[ids]),
        checkpoint=checkpoint,
    ), ids
