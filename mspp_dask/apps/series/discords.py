"""Discords: the windows of a time series that are farthest from their nearest neighbour."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mspp_dask.apps.base import Call, application
from mspp_dask.apps.result import counted
from mspp_dask.apps.series import plots
from mspp_dask.apps.series.flat import flat_marks, flat_neighbors
from mspp_dask.apps.series.profile import (
    nearest_of,
    plan_profile,
    profile_cost,
    profile_of,
    profile_to_plot,
)
from mspp_dask.apps.series.reading import read_sides
from mspp_dask.apps.series.results import WindowPairs, begin_report
from mspp_dask.apps.series.series import search_of
from mspp_dask.apps.series.settings import JoinSettings
from mspp_dask.methods.distance_profiles.discords import Bounds, farthest_windows
from mspp_dask.methods.distance_profiles.matches import choose_apart
from mspp_dask.settings import option

LEAST_BUDGET = 1e8  # Nanoseconds that probes may take before the whole profile is worked out.


@dataclass(frozen=True, kw_only=True)
class DiscordSettings(JoinSettings):
    top: int = option(3, int, "Discords to find.", least=1)


@application(DiscordSettings, plan=plan_profile)
def find_discords(call: Call[DiscordSettings]) -> WindowPairs:
    """Find the windows of a time series that are least like any other. The answer is exact.

    Each discord is the window that is farthest from its nearest non-overlapping neighbour, among
    those that overlap no earlier discord.

    Returns
    -------
    Pairs
        The offset `i` of each discord, that of its neighbour `j`, and their distance as `score`.

    Examples
    --------
    >>> series = np.tile([0.0, 1.0, 0.0, -1.0], 50)
    >>> series[101] = 5
    >>> int(find_discords(series, window=8, top=1).i[0]) in range(94, 102)
    True
    """
    sides, asked, top = read_sides(call), nearest_of(call), call.settings.top
    report, first, flat = begin_report(call, sides), sides[0], flat_marks(sides)
    usable = ~flat & ~np.concatenate([side.gapped for side in sides])
    distances, partners = flat_neighbors(sides, asked)
    known = ~usable[: len(distances)]
    distances[known & (partners < 0)] = -np.inf
    chosen = farthest_windows(
        call.executor,
        [side.windows for side in sides],
        usable,
        search_of(call, sides, asked).problem.pair_set.test,
        Bounds(distances, partners, known),
        first.exclusion,
        top,
        budget=max(profile_cost(sides) / 2, LEAST_BUDGET),
    )
    report.plan, profile = {"whole_profile": chosen is None}, None
    if chosen is None:
        (distances, partners), _ = profile_of(call, sides, call.checkpoint())
        ids, profile = np.flatnonzero(partners >= 0), distances
        order = np.argsort(-distances[ids], kind="stable")
        chosen = ids[choose_apart(ids, order, first.exclusion, top)].tolist()
    i = np.array(chosen, np.int64)
    report.result = f"Found {counted(len(i), 'discord')}"
    if len(i) < top:
        report.findings.append("No other window has a neighbor and is clear of these.")
    found = i, partners[i], distances[i]
    profile = profile_to_plot(call, sides) if profile is None else profile
    call.write(call.settings.plot, partial(plots.plot_pairs, sides, "Discord", *found, profile))
    return WindowPairs.of(sides, *found, report)
