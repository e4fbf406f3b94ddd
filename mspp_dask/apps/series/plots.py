"""Draws a result: the series, a profile below it, and the windows that were found."""

from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mspp_dask.apps.series.series import Series
from mspp_dask.io.atomic import atomic_file
from mspp_dask.io.files import need
from mspp_dask.methods.distance_profiles.matches import distance_bounds
from mspp_dask.spaces.windows.series import Windows

MOST_PANELS, PER_ROW = 9, 3
MOST_CHANNELS, MOST_NAMES, MOST_MARKS = 4, 20, 300
MOST_STEPS = 2000


class Panel(NamedTuple):
    """Two windows that are drawn over each other."""

    title: str
    i: int
    j: int | None  # If None, the second window is the query.
    distance: float


def plot_pairs(
    sides: list[Series],
    noun: str,
    i: np.ndarray,
    j: np.ndarray,
    distances: np.ndarray,
    profile: np.ndarray | None,
    path: str,
) -> None:
    pairs = enumerate(zip(i.tolist(), j.tolist(), distances.tolist(), strict=True), 1)
    _draw(sides, [Panel(f"{noun} {k}", *pair) for k, pair in pairs], profile, path)


def plot_profile(
    sides: list[Series], distances: np.ndarray, partners: np.ndarray, path: str
) -> None:
    panels = []
    if len(ids := np.flatnonzero(partners >= 0)):
        for title, end in (("Closest pair", np.argmin), ("Farthest from any other", np.argmax)):
            i = ids[end(distances[ids])]
            panels.append(Panel(title, i, partners[i], distances[i]))
    _draw(sides, panels, distances, path)


def plot_matches(
    series: Series, query: Windows, i: np.ndarray, distances: np.ndarray, path: str
) -> None:
    matches = enumerate(zip(i.tolist(), distances.tolist(), strict=True), 1)
    panels = [Panel(f"Match {k}", offset, None, distance) for k, (offset, distance) in matches]
    _draw([series], panels, distance_bounds(series.windows, ~series.gapped, query), path, query)


def _draw(
    sides: list[Series],
    panels: list[Panel],
    profile: np.ndarray | None,
    path: str,
    query: Windows | None = None,
) -> None:
    shown, first, width = panels[:MOST_PANELS], sides[0], sides[0].windows.width
    channels = min(first.windows.channels, MOST_CHANNELS)
    columns = 2 if len(shown) == 4 else min(max(len(shown), 1), PER_ROW)
    heights = [2 - 0.6 * (channels > 1)] * (channels * len(sides) + (profile is not None))
    below, heights = len(heights), heights + [2.4] * ceil(len(shown) / columns)
    figure = need("matplotlib.figure", "plot").Figure((12, sum(heights)), layout="constrained")
    grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)
    strips = (figure.add_subplot(grid[row, :]) for row in range(below))

    overviews = []
    for side in sides:
        names: Any = side.recording.table.attribute_names
        names = ["value"] * channels if names is None else names[:channels]
        lines = [(name, side.windows.series[c], "0.55") for c, name in enumerate(names)]
        if profile is not None and side is first:
            lines.append(("distance to query" if query else "profile", profile, "C0"))
        overviews.append([_strip(next(strips), side, *line) for line in lines])
        for axes in overviews[-1][:-1]:
            axes.set(xlabel=None, xticklabels=[])
        overviews[-1][0].set_title(Path(side.source).name, loc="left", parse_math=False)
    notes = [f"The first {len(shown)} of {len(panels):,} are drawn below."] * (panels != shown)
    notes += ["The series is too long for its profile to be drawn."] * (profile is None)
    overviews[0][0].set_title(" ".join(notes), loc="right", size=9)

    for k, panel in enumerate(panels[:MOST_MARKS]):
        colour = f"C{1 + k + (k >= 6)}" if k < 8 else "navy"  # The eighth colour is a grey.
        both = panel.j is not None and panel.title.startswith(("Motif", "Closest"))
        for end, offset in [(0, panel.i), (-1, panel.j or 0)][: 1 + both]:
            for axes in overviews[end]:
                axes.axvspan(offset, offset + width, color=colour, alpha=0.35, linewidth=1.2)
            if k < MOST_PANELS:
                _number(overviews[end][0], offset + width / 2, k, colour)
        if k < MOST_PANELS:
            axes = figure.add_subplot(grid[below + k // columns, k % columns])
            _overlay(axes, sides, panel, query, colour)
    with atomic_file(path) as file:
        figure.savefig(file, format=path.rpartition(".")[2].lower(), dpi=120)


def _strip(axes: Any, side: Series, title: str, values: np.ndarray, colour: str) -> Any:
    """Draw a value for each id of `side`."""
    values, length = np.where(np.isfinite(values), values, np.nan), side.windows.series.shape[1]
    if len(values) <= 2 * MOST_STEPS:
        axes.plot(values, color=colour, linewidth=0.7)
    else:  # The range of each stretch, since thinning would lose the peaks.
        starts = np.linspace(0, len(values), MOST_STEPS, endpoint=False).astype(int)
        ranges = (end.reduceat(values, starts) for end in (np.fmin, np.fmax))
        axes.fill_between(starts, *ranges, color=colour, linewidth=0.6)
    axes.set_xlim(0, length)
    axes.set_ylabel(title, parse_math=False, size=9)
    if side.label is not None:
        starts = side.starts[:: ceil(len(side.starts) / MOST_NAMES)]
        names = side.locate(starts, "i")[f"{side.label}_i"]
        axes.set_xticks(starts, names, ha="left", parse_math=False)
        axes.set_xlabel(side.label, parse_math=False)
        axes.grid(axis="x", color="black")
    elif side.times is not None and side.times.dtype.kind == "M":
        places = np.linspace(0, length - 1, 6).astype(int)
        axes.set_xticks(places, [_place(side, k).replace(" ", "\n") for k in places])
    else:
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.set_xlabel("offset")
    return axes


def _number(axes: Any, place: float, k: int, colour: str) -> None:
    style = {"color": "white", "ha": "center", "va": "center", "size": 8}
    circle, height = {"boxstyle": "circle,pad=0.2", "color": colour}, 0.9 - 0.8 * k / MOST_PANELS
    axes.text(place, height, k + 1, transform=axes.get_xaxis_transform(), bbox=circle, **style)


def _overlay(axes: Any, sides: list[Series], panel: Panel, query: Any, colour: str) -> None:
    """Draw a panel's windows, with their channels one after another."""
    windows, (title, i, j, distance) = sides[0].windows, panel
    rows = windows[i : i + 1], query[:1] if j is None else sides[-1].windows[j : j + 1]
    labels = _place(sides[0], i), "query" if j is None else _place(sides[-1], j)
    styles = {"color": colour, "linewidth": 2.2}, {"color": "black", "linewidth": 0.7}
    for row, style in zip(rows, styles, strict=True):
        broken = np.pad(row.reshape(-1, windows.width), [(0, 0), (0, 1)], constant_values=np.nan)
        axes.plot(broken.ravel(), **style)
    for c in range(1, windows.channels):
        axes.axvline(c * (windows.width + 1) - 1, color="0.8", linewidth=0.8)
    axes.set_title(f"{title}: distance {distance:.4g}", loc="left", size=11)
    axes.set(ylabel="z-score" if windows.normalised else "value")
    axes.set(xlabel="position in the window" + ", channel by channel" * (windows.channels > 1))
    for text in axes.legend(axes.lines[:2], labels, fontsize=8).get_texts():
        text.set_parse_math(False)


def _place(side: Series, window: int) -> str:
    """Name a window by its series, and by its time or offset."""
    columns = side.locate(np.array([window]), "i")
    name = columns.get(f"{side.label}_i", [""])[0]
    if side.times is not None and side.times.dtype.kind == "M":
        import pandas as pd

        return f"{name} {pd.Timestamp(columns['time_i'][0]):%Y-%m-%d %H:%M:%S}".strip()
    return f"{name} at {columns['i'][0]:,}".strip()
