"""Dimension reduction (the paper's section 4.2): keep features of which no two are correlated."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mspp_dask.apps.base import AppSettings, Call, application, plan_search, same
from mspp_dask.apps.genes import transpose_with_note
from mspp_dask.apps.graphs import ThresholdGraph, choose_leaders
from mspp_dask.apps.labels import PrioritySettings, rank_priorities
from mspp_dask.apps.numerics import rounded
from mspp_dask.apps.points import check_rows, of_numbers, open_points
from mspp_dask.apps.result import Table, counted, names_of
from mspp_dask.errors import InputError
from mspp_dask.io.atomic import atomic_file
from mspp_dask.io.files import absolute, is_stream, split, suffixes
from mspp_dask.io.matrix import Matrix
from mspp_dask.registry import metrics_that
from mspp_dask.search.points import Points
from mspp_dask.settings import option
from mspp_dask.spaces.base import Space
from mspp_dask.spaces.row_states import COMPLETE, RARE

VARIANCE_BITS = 20
ROUNDING = 1e-14  # A pair whose correlation is exactly the root of r2 must count as reaching it.
ENOUGH_OVERLAP = 10  # On this many samples, 1 in 2,500 unrelated pairs reaches 0.9.
CORRELATIONS = metrics_that("correlation", "angle", "ranks")


@dataclass(frozen=True, kw_only=True)
class PruneSettings(AppSettings, PrioritySettings):
    threshold: float | None = option(
        None, float, "No two kept features reach this absolute correlation; 0.9 by default."
    )
    r2: float | None = option(None, float, "The threshold squared, as for LD.", least=0, most=1)
    metric: str = option("pearson", str, "The correlation.", choices=CORRELATIONS)
    missing: str = option(
        "pairwise",
        str,
        "Correlate on the samples that both features have, or stop.",
        choices=("pairwise", "error"),
    )
    min_overlap: int | None = option(
        None,
        int,
        "Samples that two features must share; by default half, and more of few.",
        least=1,
    )
    maf: float = same("maf")
    log1p: bool = same("log1p")
    normalize: str | None = same("normalize")
    memory: str | int | None = same("memory")

    def implied(self) -> dict[str, Any]:
        if self.threshold is not None and self.r2 is not None:
            raise InputError("threshold and r2 say the same thing. Give one of them.")
        threshold = self.threshold if self.r2 is None else math.sqrt(self.r2) * (1 - ROUNDING)
        return {"threshold": 0.9 if threshold is None else threshold, "absolute": True, "recall": 1}


def _write_variants(call: Call[PruneSettings], found: Table) -> None:
    """For genotypes, the command also writes the lists for PLINK's --extract and --exclude."""
    if not call.matrix.genotypes or "name" not in found.table:
        return
    beside = (
        call.output if call.output and not is_stream(call.output) else split(absolute(call.data))[1]
    )
    stem = beside[: beside.lower().rindex(suffixes(beside)[0])]
    lists = {
        f"{stem}.prune.in": found.name[found.keep],
        f"{stem}.prune.out": found.name[~found.keep],
    }
    for target, names in lists.items():
        call.write(target, partial(_write_lines, names))
    found.report.findings.append(f"Wrote {' and '.join(lists)}.")
    kept, dropped = lists.values()
    if both := set(kept).intersection(dropped):
        found.report.findings.append(
            f"Variants share IDs, so both lists hold {counted(len(both), 'ID')}, such as "
            f"{min(both)}. PLINK cannot tell those apart: make the IDs unique, or use column i."
        )


def _write_lines(lines: np.ndarray, path: str) -> None:
    with atomic_file(path) as file:
        file.write("\n".join([*map(str, lines), ""]).encode())


def _features(call: Call) -> Matrix:
    matrix = of_numbers(call.matrix)
    if call.reading.points is not None or matrix.genotypes or matrix.genes == "points":
        return matrix
    return transpose_with_note(
        matrix, "The features are the columns; for rows, give --points rows."
    )


@application(
    PruneSettings, plan=lambda call: plan_search(call, _features(call)), side_files=_write_variants
)
def prune_features(call: Call[PruneSettings]) -> Table:
    """Keep features so that no two reach `threshold` in absolute correlation.

    Features are columns, but PLINK's variants are rows. They are visited by falling priority, then
    fewest missing values, largest variance, name and content, and each is kept unless it is
    correlated with one already kept.

    Returns
    -------
    Table
        Each feature `i`, whether to `keep` it, and the kept feature `kept_i` that stands for it,
        with their correlation, `score`.

    Examples
    --------
    >>> prune_features([[1, 2, 5], [2, 4, 1], [3, 6, 4]], threshold=0.9).kept_i.tolist()
    [1, 1, 2]
    """
    matrix = _features(call)
    points, report = open_points(call, matrix)
    if call.settings.min_overlap is None:
        settings = replace(points.settings, min_overlap=_least_overlap(points.space.attributes))
        points = Points(
            points.inputs, settings, call.executor, space=points.space.for_subset(settings)
        )
    priority = rank_priorities(call.settings, matrix, "features", report, call.data)
    usable = check_rows(points, report, merge=False).usable
    missing, variance, content, rare = points.per_row("encode", _describe, points.space)
    names = np.zeros(points.count) if matrix.names is None else matrix.names.astype(str)
    keys = [key[usable] for key in (content, names, -variance, missing, priority)]
    leaders, scores = choose_leaders(ThresholdGraph(call, points, report), usable[np.lexsort(keys)])

    i = np.flatnonzero(~rare)
    keep, leaders = leaders[i] == i, leaders[i]
    table = {"i": i, "keep": keep, "kept_i": leaders, "score": scores[i]}
    report.nouns = "features", "samples"
    report.result = f"Kept {keep.sum():,} of {counted(len(i), 'feature')}"
    report.findings.append(
        f"No two of them reach an absolute correlation of {points.settings.threshold:.6g}"
        + (", among the pairs that count." if points.restrictions else ".")
    )
    if unscored := len(i) - len(usable):
        report.findings.append(f"They include the {unscored:,} that have no correlation.")
    return Table(table | names_of(matrix, name=i, kept_name=leaders), report)


def _least_overlap(samples: int) -> int:
    """Half of the samples, and at least ten; if there are few, four fifths."""
    return max((samples + 1) // 2, min(ENOUGH_OVERLAP, math.ceil(0.8 * samples)), 1)


def _describe(block: Any, space: Space) -> tuple[np.ndarray, ...]:
    """For each row: its missing values, variance to six digits, hash, and whether it is rare."""
    missing, variance = space.moments(block)
    states = np.full(len(missing), COMPLETE)  # So that constant variants also count as rare.
    space.apply_filters(block, states)
    hashes = space.raw_hashes(block)[:, 0]
    return missing, rounded(variance, VARIANCE_BITS), hashes, states == RARE
