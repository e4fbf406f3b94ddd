"""Motifs: the closest pairs of windows of a time series, none overlapping another."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mspp_dask.apps.base import Call, CallSettings, application
from mspp_dask.apps.plots import check_plot, plot_motifs
from mspp_dask.apps.result import Outcome, counted
from mspp_dask.apps.series import Series
from mspp_dask.errors import InputError
from mspp_dask.execution.executor import Executor
from mspp_dask.io.files import Where
from mspp_dask.io.stamps import unchanged
from mspp_dask.search.memory import PAIR_BYTES
from mspp_dask.search.pair_sets.restrictions import ExclusionZone
from mspp_dask.search.result import Pairs
from mspp_dask.search.search import Search
from mspp_dask.settings import (
    EngineSettings,
    SearchSettings,
    argument,
    option,
)

PAIRS_PER_MOTIF = 256
MOST_PAIRS = 2**19


@dataclass(frozen=True, kw_only=True)
class MotifSettings(CallSettings, EngineSettings):
    series: Any = field(
        kw_only=False,
        metadata=argument(
            Path,
            "The time series: one column of a table, or an array with one axis.",
            accepts="path, URL, array or Series of shape (n_values,)",
            key="input",
        ),
    )
    window: int = option(None, int, "Values in a window. Required.", least=2)
    top: int = option(3, int, "Motifs to find.", least=1)
    raw: bool = option(False, bool, "Compare windows as they are, without z-normalising them.")
    against: Any = option(
        None, Path, "A second series: j is an offset in this one.", accepts="path, URL or array"
    )
    plot: Where | None = option(
        None,
        Path,
        "Draw the motifs to this .png, .svg or .pdf file.",
        writes="file",
        accepts="path",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.plot is not None:
            check_plot(str(self.plot))

    def implied(self) -> dict[str, Any]:
        if self.window is None:
            raise InputError("Motifs need a window. Give its length in values, as --window 100.")
        # One missed motif changes the later ones, so the miss probability is split among them.
        recall = 1 - (1 - self.recall) / self.top
        metric = "euclidean" if self.raw else "pearson"
        # A sample misjudges windows, and exact methods review their plan once they know better.
        chosen = self.method != "auto" or self.bits or self.rounds
        method = self.method if chosen else "exact"
        return {"metric": metric, "missing": "skip", "recall": recall, "method": method}


def _plan(call: Call[MotifSettings]) -> dict[str, Any]:
    search = _free_pairs(_sides(call), call.settings.search(), call.executor)
    return {"windows": search.points.count} | search.preview()


@application(MotifSettings, plan=_plan)
def find_motifs(call: Call[MotifSettings]) -> Pairs:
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
    motifs = _motifs(sides := _sides(call), call.settings, call.executor)
    call.write(call.settings.plot, partial(plot_motifs, sides, motifs, call.settings.raw))
    return motifs


def _sides(call: Call[MotifSettings]) -> list[Series]:
    against = call.settings.against
    given = [call.data] if against is None else [call.data, against]
    with unchanged(*given):
        return [Series(each, call.reading, call.settings.window) for each in given]


def _free_pairs(sides: list[Series], asked: SearchSettings, executor: Executor) -> Search:
    """The search among the windows that are still free."""
    against = sides[1].matrix if len(sides) > 1 else None
    zone = [] if against else [ExclusionZone(sides[0].window)]
    taken = np.flatnonzero(~np.concatenate([side.free for side in sides]))
    return Search(sides[0].matrix, asked, executor, against, restrictions=zone, excluded=taken)


def _motifs(sides: list[Series], settings: MotifSettings, executor: Executor) -> Pairs:
    first, last = sides[0], sides[-1]
    report = Outcome.begin(first.matrix, settings, executor)
    if len(sides) > 1:
        report.notes += [f"Paired them with {len(last.free):,} from {last.source}.", *last.notes]
    for side, place in zip(sides, ("", ", in the second series"), strict=False):
        report.leave_out(f"windows that touch a gap{place}", np.flatnonzero(side.gapped))
        report.leave_out(f"flat windows{place}", np.flatnonzero(side.flat))

    # A search lists the closest pairs, most of them shifts of a few motifs. The next one goes on
    # from there, without the windows that those motifs overlap.
    motifs: list[tuple[int, int, float]] = []
    most = min(MOST_PAIRS, executor.memory // (4 * PAIR_BYTES))
    per_motif, missed = float(PAIRS_PER_MOTIF), 0.0
    while (wanted := settings.top - len(motifs)) and first.free.any() and last.free.any():
        top = min(1 + int((wanted - 1) * per_motif), most)
        pairs = _free_pairs(sides, replace(settings.search(), top=top), executor).collect()
        chosen = _choose(pairs, first, last, wanted, settings.raw)
        motifs += chosen
        report.absorb(pairs.report)
        missed += max(1, len(chosen)) * (1 - (pairs.report.recall or 0))
        if len(pairs) < top:
            break
        per_motif = 4 * top / len(chosen)

    report.pairs, report.nouns = len(motifs), ("windows", "values")
    report.result = f"Found {counted(len(motifs), 'motif')}"
    report.recall = report.recall and max(0.0, 1 - missed)
    if len(motifs) < settings.top:
        report.findings.append("There is no room for more without an overlap.")
    table = np.array(motifs).reshape(-1, 3)
    i, j, score = table[np.lexsort((table[:, 1], table[:, 0], table[:, 2]))].T
    sizes = tuple(len(side.free) for side in sides)
    return Pairs(i.astype(np.int64), j.astype(np.int64), score, report, sizes=sizes)


def _choose(
    pairs: Pairs, first: Series, last: Series, wanted: int, raw: bool
) -> list[tuple[int, int, float]]:
    """Take the best pairs whose windows are free."""
    chosen = []
    for i, j, score in pairs:
        if first.free[i] and last.free[j]:
            first.take(i)
            last.take(j)
            if not raw:  # A correlation near 1 has lost half the digits of the distance.
                score = float(np.linalg.norm(first.shape_at(i, raw) - last.shape_at(j, raw)))
            chosen.append((i, j, score))
            if len(chosen) == wanted:
                break
    return chosen
