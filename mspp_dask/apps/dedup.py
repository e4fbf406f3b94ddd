"""Groups of near-duplicate rows, and which row of each to keep."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mspp_dask.apps.base import AppSettings, Call, application, plan_search, same
from mspp_dask.apps.genes import shared_samples
from mspp_dask.apps.graphs import Components, PairFilter, ThresholdGraph, choose_leaders
from mspp_dask.apps.labels import priorities_option, rank_priorities
from mspp_dask.apps.points import check_rows, draw, open_points, pairs_of
from mspp_dask.apps.result import Outcome, Table, counted, names_of
from mspp_dask.errors import InputError
from mspp_dask.search.points import Points
from mspp_dask.search.rerank import scores_of
from mspp_dask.settings import METRICS, EngineSettings, PairChoice, option

PERFECT = 1 - 1e-12  # A correlation or cosine of 1, less what rounding may take from it.
LEAST_SHARED = 0.8  # Of the values of each of two near duplicates, the share that both must have.
UNIT_SAMPLE, UNIT_TOLERANCE = 200, 0.02


@dataclass(frozen=True, kw_only=True)
class DedupSettings(AppSettings, PairChoice, EngineSettings):
    threshold: float | None = option(
        None, float, "How close duplicates are; by default only perfect scores count."
    )
    chains: bool = option(
        False,
        bool,
        "Also join rows through others, so that a dropped row may be far from its kept one.",
    )
    metric: str | None = option(
        None, str, "What makes two rows close; euclidean by default.", choices=tuple(METRICS)
    )
    priorities: Any = priorities_option()
    absolute: bool = same("absolute")
    missing: str = same("missing")
    min_overlap: int | None = option(
        None,
        int,
        "Attributes that near duplicates must share; by default 80% of each row's.",
        least=1,
    )
    log1p: bool = same("log1p")
    normalize: str | None = same("normalize")

    def implied(self) -> dict[str, Any]:
        metric = self.metric or "euclidean"
        if self.threshold is not None:
            return {"metric": metric}
        if not np.isfinite(METRICS[metric].best):
            raise InputError(
                f"Under metric {metric} equal rows have no perfect score. Give a threshold, "
                "or drop the metric to find equal rows."
            )
        distance = METRICS[metric].is_distance
        overlap = 1 if distance and "min_overlap" not in METRICS[metric].without else None
        return {
            "metric": metric,
            "threshold": 0.0 if distance else PERFECT,
            "min_overlap": self.min_overlap or overlap,
        }


@application(DedupSettings, plan=plan_search)
def find_duplicates(call: Call[DedupSettings]) -> Table:
    """Group the rows that lie within `threshold` of each other, and keep one of each group.

    Every dropped row is within `threshold` of its kept row, unless `chains` is set. Without a
    threshold, only perfect scores count. The kept row is that of highest priority, then that with
    the fewest missing values, then the first.

    Returns
    -------
    Table
        Every row `i`, whether to `keep` it, the `kept_i` of its group, the `score` of the two, and
        the group's `size`.

    Examples
    --------
    >>> find_duplicates([[0, 0], [5, 5], [0, 0.1]], threshold=0.2).kept_i.tolist()
    [0, 1, 0]
    """
    matrix, settings, priorities = call.matrix, call.settings, call.settings.priorities
    points, report = open_points(call, matrix)
    priority = rank_priorities(priorities, matrix, "rows", report, call.data)
    if settings.metric is None and 0 < (settings.threshold or 0) <= 1:
        _refuse_unit_vectors(points)
    leaders, scores = _choose_kept(call, points, report, priority)

    i, space, findings = np.arange(points.count), points.space, report.findings
    keep, sizes = leaders == i, np.bincount(leaders)[leaders]
    groups = np.count_nonzero(keep & (sizes > 1))
    largest = f", the largest of {sizes.max():,} rows" if groups else ""
    report.result = f"Kept {keep.sum():,} of {counted(points.count, 'row')}"
    findings.append(f"Found {counted(groups, 'group')} of duplicates{largest}.")
    assert points.settings.threshold is not None
    if far := np.count_nonzero(~(space.loss(scores) <= space.loss(points.settings.threshold))):
        findings.append(
            f"Only a chain of others joins {counted(far, 'row')} to the row that is kept. "
            "Without --chains every dropped row is close to a kept one."
        )
    if not space.has_perfect_score:
        scores[keep] = np.nan
    if settings.threshold is None:
        same_rows = "equal rows" if points.settings.is_distance else "perfect scores"
        findings.append(f"Only {same_rows} count as such. For near duplicates, give --threshold.")
    table = {"i": i, "keep": keep, "kept_i": leaders, "score": scores, "size": sizes}
    return Table(table | names_of(matrix, name=i, kept_name=leaders), report)


def _refuse_unit_vectors(points: Points) -> None:
    """On embeddings of length 1, a threshold is more often meant as a cosine than as a distance."""
    if not points.count or points.space.attributes < 2:
        return
    sample = points.gather(draw(np.random.default_rng(0), np.arange(points.count), UNIT_SAMPLE))
    with np.errstate(over="ignore"):
        lengths = np.sqrt((sample.astype(np.float64) ** 2).sum(axis=1))
    lengths = lengths[lengths > 0]
    if len(lengths) and np.mean(np.abs(lengths - 1) < UNIT_TOLERANCE) >= 0.9:
        raise InputError(
            f"The rows of {points.inputs[0].source} have length 1, so threshold="
            f"{points.settings.threshold} is ambiguous: it could be a cosine or a distance. "
            "Say which, with --metric cosine or --metric euclidean."
        )


def _choose_kept(
    call: Call[DedupSettings], points: Points, report: Outcome, priority: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row that is kept for each row, and the score of the two."""
    settings, rows, everyone = call.settings, check_rows(points, report), np.arange(points.count)
    counts, accept = np.zeros(points.count), None
    if len(rows.incomplete):
        counts, accept = _overlap_rule(points, settings)
    ranked = np.lexsort((-counts, priority))

    # Equal rows are known from their hashes, and only the best of each kind is searched.
    kinds, equal, pair_set = everyone.copy(), rows.duplicates, pairs_of(points)
    paired = np.repeat(pair_set.pairs_duplicates(equal.firsts), equal.sizes)
    kinds[equal.members[paired]] = np.repeat(equal.firsts, equal.sizes)[paired]
    best = _first_of_each(kinds, ranked)
    searched = ranked[(best[ranked] == ranked) & np.isin(ranked, rows.usable)]
    if not points.settings.threshold and points.settings.is_distance and not pair_set.joins_keys:
        searched = searched[:0]

    graph = ThresholdGraph(call, points, report, accept)
    if settings.chains:
        components = Components(graph)
        components.link(np.sort(searched))
        leaders = _first_of_each(components.labels, ranked)
        scores = np.full(points.count, points.space.perfect)
        joined = np.flatnonzero(leaders != everyone)
        scores[joined] = scores_of(points, joined, leaders[joined])
    else:
        leaders, scores = choose_leaders(graph, searched)
    return leaders[best], scores[best]


def _first_of_each(labels: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    """For each row, the first row in `ranked` that has its label."""
    known, firsts = np.unique(labels[ranked], return_index=True)
    return ranked[firsts][np.searchsorted(known, labels)]


def _overlap_rule(points: Points, settings: DedupSettings) -> tuple[np.ndarray, PairFilter | None]:
    """Count each row's values, and say which pairs share enough of them to be duplicates.

    A score ignores the values that only one of two rows has, and those would be lost.
    """
    # Only the attributes that some row lacks are listed, as sparse rows may have very many.
    lacked = points.reduce("encode", _lacked_attributes, lambda parts: np.unique(np.hstack(parts)))
    (present,) = points.per_row("encode", _present, lacked)
    others = points.space.attributes - len(lacked)
    counts = others + np.bitwise_count(present).sum(axis=1, dtype=np.int64)
    share = 1 if settings.threshold is None else LEAST_SHARED

    def accept(i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return others + shared_samples(present, i, j) >= share * np.maximum(counts[i], counts[j])

    return counts, None if settings.min_overlap and settings.threshold is not None else accept


def _lacked_attributes(block: Any) -> np.ndarray:
    return np.unique((block != block).nonzero()[1])


def _present(block: Any, attributes: np.ndarray) -> tuple[np.ndarray]:
    values = block[:, attributes]
    values = values if isinstance(values, np.ndarray) else values.toarray()
    return (np.packbits(values == values, axis=1),)
