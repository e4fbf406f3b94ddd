"""Motifs: the closest pairs of windows of a time series, none overlapping another."""

from collections.abc import Iterator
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
from mspp_dask.apps.series.series import search_of
from mspp_dask.apps.series.settings import JoinSettings
from mspp_dask.search.accumulators.top import Top
from mspp_dask.search.memory import PAIR_BYTES
from mspp_dask.search.scored_pairs import ScoredPairs
from mspp_dask.settings import EngineSettings, option

PAIRS_PER_MOTIF, WINDOWS_PER_PAIR = 256, 128  # A search lists more pairs in a longer series.
BATCH = 1024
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
    per_motif, missed = max(PAIRS_PER_MOTIF, len(free[0]) / WINDOWS_PER_PAIR), 0.0
    asked, zone = settings.search(), sides[0].exclusion
    while (wanted := settings.top - len(motifs)) and free[0].any() and free[-1].any():
        top = min(1 + int((wanted - 1) * per_motif), most)
        search = search_of(
            call,
            sides,
            replace(asked, top=top),
            excluded=np.flatnonzero(~np.concatenate(free)),
            question=partial(_MotifPairs, free, zone, wanted) if asked.method == "exact" else None,
            checkpoint=call.checkpoint(f"{len(motifs)}-{top}"),
        )
        pairs = search.collect()
        chosen = pairs[np.array(_choose(pairs.i, pairs.j, free, zone, wanted), int)]
        motifs += chosen
        report.absorb(pairs.report)
        missed += max(1, len(chosen)) * (1 - (pairs.report.recall or 0))
        if not len(pairs):
            break
        per_motif = max(per_motif, 4 * len(pairs) / len(chosen))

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
    i: np.ndarray, j: np.ndarray, free: list[np.ndarray], zone: int, wanted: int
) -> list[int]:
    """Take the first pairs whose windows are `free`, and mark the zones around those as taken."""
    chosen = []
    for start in range(0, len(i), BATCH):
        some = slice(start, start + BATCH)
        for k in start + np.flatnonzero(free[0][i[some]] & free[-1][j[some]]):
            if free[0][i[k]] and free[-1][j[k]]:
                free[0][max(0, i[k] - zone) : i[k] + zone + 1] = False
                free[-1][max(0, j[k] - zone) : j[k] + zone + 1] = False
                chosen.append(int(k))
                if len(chosen) == wanted:
                    return chosen
    return chosen


class _MotifPairs(Top):
    """The best pairs, but none beyond the last motif that the pairs so far would give.

    Better pairs may displace those motifs, and so this limit is only a guess. But every pair within
    it is found, so the motifs that are chosen from them are right, even if they are too few.
    """

    limit = np.inf

    def __init__(self, free: list[np.ndarray], zone: int, wanted: int, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.free, self.zone, self.wanted = free, zone, wanted

    def bound(self, ids: np.ndarray) -> np.ndarray:
        pairs, free = self.best.pairs(), [each.copy() for each in self.free]
        chosen = _choose(pairs.i, pairs.j - self.pair_set.test.offset, free, self.zone, self.wanted)
        if len(chosen) == self.wanted:
            self.limit = min(self.limit, pairs.scores[chosen[-1]])
        return np.minimum(super().bound(ids), self.limit)

    def snapshot(self) -> ScoredPairs:
        return self._within_limit(super().snapshot())

    def restore(self, snapshot: ScoredPairs) -> None:
        super().restore(snapshot)
        self.limit = snapshot.scores.max() if snapshot.size else np.inf

    def finish(self) -> Iterator[ScoredPairs]:
        return map(self._within_limit, super().finish())

    def _within_limit(self, pairs: ScoredPairs) -> ScoredPairs:
        return pairs.take(pairs.scores <= self.limit)
