"""Motifs: the closest pairs of windows of a time series, none overlapping another."""

from dataclasses import replace
from typing import Any

import numpy as np

from mspp_dask.apps.options import MotifSettings
from mspp_dask.apps.result import Outcome, counted
from mspp_dask.data.inputs import open_series
from mspp_dask.data.matrix import Matrix
from mspp_dask.data.options import ReadSettings
from mspp_dask.engine.answers import PAIR_BYTES
from mspp_dask.engine.api import sort_options
from mspp_dask.engine.result import Pairs
from mspp_dask.engine.runner import Progress, Runner
from mspp_dask.engine.search import Search
from mspp_dask.errors import InputError
from mspp_dask.kernels.rows import LARGEST, PEARSON, row_shape
from mspp_dask.settings import SearchSettings
from mspp_dask.stages.windows import Windows, window_sums

PAIRS_PER_MOTIF = 256
MOST_PAIRS = 2**19


def find_motifs(
    series: Any,
    *,
    against: Any = None,
    client: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> Pairs:
    """Find the closest pairs of windows, by z-normalised Euclidean distance or the raw one.

    `i` and `j` are offsets, and `score` is the distance. Each motif is the closest pair of windows
    that overlap neither each other nor an earlier motif. With `against`, `j` is an offset in that
    second series. `options` are the fields of `MotifSettings` (`window`, `top`, `raw`, `recall`)
    and of `ReadSettings`.

    >>> list(find_motifs([1, 5, 2, 0, 0, 3, 1, 5, 2], window=3, top=1))
    [(0, 6, 0.0)]
    """
    settings, reading = sort_options(options, MotifSettings, ReadSettings)
    given = [series] if against is None else [series, against]
    sides = [Series(each, reading, settings.window) for each in given]
    return search_motifs(sides, settings, Runner(client, settings.budget, progress))


class Series:
    """A series, and which of its windows can still be part of a motif."""

    def __init__(self, data: Any, reading: ReadSettings, window: int) -> None:
        column = open_series(data, reading)
        self.values = values = np.ascontiguousarray(column.values).ravel()
        self.window, self.source, self.notes = window, column.source, column.notes
        if len(values) < window:
            raise InputError(
                f"window={window:,} is longer than the {len(values):,} values of {self.source}. "
                "Shorten it."
            )
        if len(wild := np.flatnonzero(np.abs(values) > LARGEST)):
            raise InputError(
                f"The value at offset {wild[0]} of {self.source} is infinite. "
                "Make it a gap (NaN), or correct it."
            )
        self.gapped = window_sums(np.isnan(values), window) > 0
        self.flat = window_sums(values[1:] != values[:-1], window - 1) == 0
        self.free = ~self.gapped & ~self.flat

    @property
    def matrix(self) -> Matrix:
        windows = Windows(self.values, self.window)
        return Matrix(windows, source=self.source, notes=self.notes, in_memory=True)

    def take(self, offset: int) -> None:
        self.free[max(0, offset - self.window + 1) : offset + self.window] = False

    def shape_at(self, offset: int, raw: bool) -> np.ndarray:
        """A window as it is compared."""
        values = self.values[offset : offset + self.window]
        if raw:
            return values
        shift, mean, scale = row_shape(values.copy(), PEARSON)
        return ((values - shift) - mean) * scale * np.sqrt(self.window)


def free_pairs(sides: list[Series], asked: SearchSettings, runner: Runner) -> Search:
    """The search among the windows that are still free."""
    against, gap = (sides[1].matrix, 0) if len(sides) > 1 else (None, sides[0].window)
    skip = np.flatnonzero(~np.concatenate([side.free for side in sides]))
    return Search(sides[0].matrix, asked, runner, against, gap=gap, skip=skip)


def search_motifs(sides: list[Series], settings: MotifSettings, runner: Runner) -> Pairs:
    first, last = sides[0], sides[-1]
    report = Outcome.begin(first.matrix, settings, runner)
    if len(sides) > 1:
        report.notes += [f"Paired them with {len(last.free):,} from {last.source}.", *last.notes]
    for side, place in zip(sides, ("", ", in the second series"), strict=False):
        report.leave_out(f"windows that touch a gap{place}", np.flatnonzero(side.gapped))
        report.leave_out(f"flat windows{place}", np.flatnonzero(side.flat))

    # A search lists the closest pairs, most of them shifts of a few motifs. The next one goes on
    # from there, without the windows that those motifs overlap.
    motifs: list[tuple[int, int, float]] = []
    most = min(MOST_PAIRS, runner.memory // (4 * PAIR_BYTES))
    per_motif, missed = float(PAIRS_PER_MOTIF), 0.0
    while (wanted := settings.top - len(motifs)) and first.free.any() and last.free.any():
        top = min(1 + int((wanted - 1) * per_motif), most)
        pairs = free_pairs(sides, replace(settings.search(), top=top), runner).collect()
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
    return Pairs(i.astype(np.int64), j.astype(np.int64), score, report)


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
