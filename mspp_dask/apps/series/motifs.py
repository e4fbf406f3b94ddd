"""Motifs: the closest pairs of windows of a time series, none overlapping another."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mspp_dask.apps.base import Call, application
from mspp_dask.apps.result import counted
from mspp_dask.apps.series import plots
from mspp_dask.apps.series.profile import profile_to_plot
from mspp_dask.apps.series.reading import read_sides
from mspp_dask.apps.series.results import PLACES, WindowPairs, begin_report
from mspp_dask.apps.series.series import Series, search_of
from mspp_dask.apps.series.settings import JoinSettings
from mspp_dask.search.memory import PAIR_BYTES
from mspp_dask.search.result import Pairs
from mspp_dask.settings import EngineSettings, option

PAIRS_PER_MOTIF = 256
MOST_PAIRS = 2**19


@dataclass(frozen=True, kw_only=True)
class MotifSettings(JoinSettings, EngineSettings):
    top: int = option(3, int, "Motifs to find.", least=1)

    def implied(self) -> dict[str, Any]:
        # One missed motif changes the later ones, so the miss probability is split among them.
        recall = 1 - (1 - self.recall) / self.top
        # A sample misjudges windows, and exact methods review their plan once they know better.
        chosen = self.method != "auto" or self.bits or self.rounds
        return super().implied() | {"recall": recall, "method": self.method if chosen else "exact"}


def _plan(call: Call[MotifSettings]) -> dict[str, Any]:
    sides = read_sides(call)
    return {"windows": len(sides[0].ids)} | search_of(call, sides, call.settings.search()).preview()


@application(MotifSettings, plan=_plan)
def find_motifs(call: Call[MotifSettings]) -> WindowPairs:
    """Find the closest pairs of windows, by z-normalised Euclidean distance or the raw one.

    Each motif is the closest pair of windows that overlap neither each other nor an earlier motif.

    Returns
    -------
    Pairs
        The offsets `i` and `j` of the two windows, and their distance as `score`.

    Examples
    --------
    >>> list(find_motifs([1, 5, 2, 0, 0, 3, 1, 5, 2], window=3, top=1))
    [(0, 6, 0.0)]
    """
    settings, sides = call.settings, read_sides(call)
    report, free = begin_report(call, sides), []
    for side, place in zip(sides, PLACES, strict=False):
        flat = side.windows.flat()
        report.leave_out(f"flat windows{place}", np.flatnonzero(flat[side.ids]))
        free.append(~flat & ~side.gapped)

    # A search lists the closest pairs, most of them shifts of a few motifs. The next one goes on
    # from there, without the windows that those motifs overlap.
    motifs: list[tuple[int, int, float]] = []
    most = min(MOST_PAIRS, call.executor.memory // (4 * PAIR_BYTES))
    per_motif, missed = float(PAIRS_PER_MOTIF), 0.0
    while (wanted := settings.top - len(motifs)) and free[0].any() and free[-1].any():
        top = min(1 + int((wanted - 1) * per_motif), most)
        pairs = search_of(
            call,
            sides,
            replace(settings.search(), top=top),
            excluded=np.flatnonzero(~np.concatenate(free)),
            checkpoint=call.checkpoint(f"{len(motifs)}-{top}"),
        ).collect()
        chosen = _choose(pairs, sides, free, wanted)
        motifs += chosen
        report.absorb(pairs.report)
        missed += max(1, len(chosen)) * (1 - (pairs.report.recall or 0))
        if len(pairs) < top:
            break
        per_motif = 4 * top / len(chosen)

    report.result = f"Found {counted(len(motifs), 'motif')}"
    report.recall = report.recall and max(0.0, 1 - missed)
    if len(motifs) < settings.top:
        report.findings.append("There is no room for more without an overlap.")
    table = np.array(motifs).reshape(-1, 3)
    i, j, score = table[np.lexsort((table[:, 1], table[:, 0], table[:, 2]))].T
    found, profile = (i.astype(np.int64), j.astype(np.int64), score), profile_to_plot(call, sides)
    call.write(settings.plot, partial(plots.plot_pairs, sides, "Motif", *found, profile))
    return WindowPairs.of(sides, *found, report)


def _choose(
    pairs: Pairs, sides: list[Series], free: list[np.ndarray], wanted: int
) -> list[tuple[int, int, float]]:
    """Take the best pairs whose windows are `free`, and mark the zones around those as taken."""
    chosen, zone = [], sides[0].exclusion
    for i, j, score in pairs:
        if free[0][i] and free[-1][j]:
            free[0][max(0, i - zone) : i + zone + 1] = False
            free[-1][max(0, j - zone) : j + zone + 1] = False
            chosen.append((i, j, score))
            if len(chosen) == wanted:
                break
    return chosen
