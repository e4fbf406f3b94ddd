"""Groups of near-duplicate rows, and which row of each to keep."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mspp_dask.apps.base import (
    AppSettings,
    Call,
    Earlier,
    application,
    plan_search,
    plan_shape,
    same,
    ties_to_all_rows,
)
from mspp_dask.apps.dedup_groups import NO_ROW, choose_kept, find_leaks
from mspp_dask.apps.labels import PrioritySettings, rank_priorities
from mspp_dask.apps.points import draw, open_points
from mspp_dask.apps.result import Columns, Outcome, Table, counted, names_of
from mspp_dask.errors import InputError
from mspp_dask.io.matrix import Matrix
from mspp_dask.search.points import Points
from mspp_dask.search.search import Search
from mspp_dask.settings import METRICS, EngineSettings, option, usual_metric

PERFECT = 1 - 1e-12  # A correlation or cosine of 1, less what rounding may take from it.
UNIT_SAMPLE, UNIT_TOLERANCE = 200, 0.02


@dataclass(frozen=True, kw_only=True)
class DedupSettings(AppSettings, PrioritySettings, EngineSettings):
    threshold: float | None = option(
        None, float, "How close duplicates are; by default only perfect scores count."
    )
    kept: Any = option(
        None,
        Path,
        "Write the kept rows here, with all their columns: .parquet, .jsonl, .csv or .tsv.",
        accepts="path or URL",
        writes="file",
    )
    against: Any = option(
        None,
        Path,
        "A second set, such as test data: drop just the rows that duplicate one of its rows.",
        accepts="path, URL, list of paths, array or table",
    )
    chains: bool = option(
        False,
        bool,
        "Also join rows through others, so that a dropped row may be far from its kept one.",
    )
    metric: str | None = option(
        None,
        str,
        "What makes two rows close; by default euclidean, or jaccard for text.",
        choices=tuple(METRICS),
    )
    absolute: bool = same("absolute")
    missing: str = same("missing")
    min_overlap: int | None = option(
        None,
        int,
        "Attributes that near duplicates must share; by default 80% of each row's.",
        least=1,
    )
    shingles: str | None = same("shingles")
    log1p: bool = same("log1p")
    normalize: str | None = same("normalize")
    shared_only: bool = same("shared_only")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kept is not None:
            from mspp_dask.io.record_writers import check_record_format

            check_record_format(self.kept)
        chooses = self.chains or self.priorities is not None or self.priority_column is not None
        if self.against is not None and chooses:
            raise InputError(
                "With against, rows are not compared with each other, so chains and priorities "
                "have no meaning. Drop them, or remove the input's own duplicates in a second run."
            )

    def implied(self) -> dict[str, Any]:
        metric = self.metric or usual_metric(self)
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


def _plan(call: Call[DedupSettings]) -> dict[str, Any]:
    if call.settings.against is None:
        return plan_search(call)
    points = open_points(call, call.matrix, against=call.open(call.settings.against))[0]
    first, second = points.inputs
    return plan_shape(call) | Search(first, points.settings, call.executor, second).preview()


@application(DedupSettings, plan=_plan)
def find_duplicates(call: Call[DedupSettings]) -> Table:
    """Group the rows that lie within `threshold` of each other, and keep one of each group.

    Every dropped row is within `threshold` of its kept row, unless `chains` is set. Without a
    threshold, only perfect scores count. The kept row is that of highest priority, then that with
    the fewest missing values, then the first.

    With `against`, just the rows within `threshold` of a row of that second set are dropped.

    Returns
    -------
    Table
        Every row `i`, whether to `keep` it, the `kept_i` of its group, the `score` of the two, and
        the group's `size`. With `against`, every row `i`, whether to `keep` it, and else its
        nearest row `j` of the second set and their `score`.

    Examples
    --------
    >>> find_duplicates([[0, 0], [5, 5], [0, 0.1]], threshold=0.2).kept_i.tolist()
    [0, 1, 0]
    """
    matrix, settings = call.matrix, call.settings
    earlier = _earlier_decisions(call)
    against = None if settings.against is None else call.open(settings.against)
    points, report = open_points(call, matrix, against=against)
    if (
        settings.metric is None
        and points.settings.is_distance
        and 0 < (settings.threshold or 0) <= 1
    ):
        _refuse_unit_vectors(points)
    if against is None:
        priority = rank_priorities(settings, matrix, "rows", report, call.data)
        table = _groups(
            matrix, *choose_kept(call, points, report, priority, earlier), points, report
        )
    else:
        table = _leaks(matrix, against, *find_leaks(call, points, report, earlier), report)
    keep = table["keep"]
    report.result = f"Kept {keep.sum():,} of {counted(len(keep), 'row')}"
    if settings.threshold is None:
        same_rows = "equal rows" if points.settings.is_distance else "perfect scores"
        report.findings.append(
            f"Only {same_rows} count as such. For near duplicates, give --threshold."
        )
    if earlier is not None:
        report.notes.append(f"What was decided for {len(earlier.places):,} earlier rows stands.")
        before = earlier.report["recall"]
        report.recall = before and report.recall and min(before, report.recall)
    call.write(settings.kept, partial(_write_kept, call, keep & call.wanted_rows(len(keep))))
    call.duplicates = partial(
        _review, table, [matrix] if against is None else [matrix, against], points
    )
    return Table(table, report)


def _earlier_decisions(call: Call[DedupSettings]) -> Earlier | None:
    """Return the last run's table, if what it decided can stand."""
    obstacles = ties_to_all_rows(call.matrix, call.settings.search())
    if call.new_only and (obstacle := next(filter(obstacles.get, obstacles), None)):
        cure = ", or use metric jaccard with shingles chars:3" if "TF-IDF" in obstacle else ""
        raise InputError(
            f"new_only needs what was decided for earlier rows to stand, but {obstacle}. "
            f"Drop new_only{cure}."
        )
    return call.earlier(obstacles, unchanged=True)


def _groups(
    matrix: Matrix, leaders: np.ndarray, scores: np.ndarray, points: Points, report: Outcome
) -> Columns:
    i, space = np.arange(points.count), points.space
    keep, sizes = leaders == i, np.bincount(leaders)[leaders]
    groups = np.count_nonzero(keep & (sizes > 1))
    largest = f", the largest of {sizes.max():,} rows" if groups else ""
    report.findings.append(f"Found {counted(groups, 'group')} of duplicates{largest}.")
    assert points.settings.threshold is not None
    if far := np.count_nonzero(
        ~keep & ~(space.loss(scores) <= space.loss(points.settings.threshold))
    ):
        report.findings.append(
            f"Only a chain of others joins {counted(far, 'row')} to the row that is kept. "
            "Without --chains every dropped row is close to a kept one."
        )
    if not space.has_perfect_score:
        scores[keep] = np.nan
    table = {"i": i, "keep": keep, "kept_i": leaders, "score": scores, "size": sizes}
    return table | names_of(matrix, name=i, kept_name=leaders)


def _leaks(
    matrix: Matrix, against: Matrix, matches: np.ndarray, scores: np.ndarray, report: Outcome
) -> Columns:
    i, keep = np.arange(len(matches)), matches == NO_ROW
    report.notes += [note for note in against.notes if note not in report.notes]
    report.findings.append(
        f"Dropped {counted(np.count_nonzero(~keep), 'row')} with a duplicate among the "
        f"{against.shape[0]:,} of {against.source}."
    )
    table = {"i": i, "keep": keep, "j": matches, "score": scores} | names_of(matrix, name=i)
    for title, column in names_of(against, name_j=matches[~keep]).items():
        table[title] = np.full(len(i), NO_ROW) if title == "row_j" else np.full(len(i), "", object)
        table[title][~keep] = column
    return table


def _write_kept(call: Call[DedupSettings], chosen: np.ndarray, path: str) -> None:
    from mspp_dask.io.record_writers import write_records

    with call.executor.stage("write"):
        write_records(call.matrix, call.data, call.reading, chosen, path, call.check_inputs)
    call.say(f"Wrote {counted(np.count_nonzero(chosen), 'kept row')} to {path}.")


def _review(table: Columns, sides: list[Matrix], points: Points) -> dict[str, Any]:
    from mspp_dask.apps.dedup_examples import group_sizes, score_bands

    keep, partners = table["keep"], table["j" if len(sides) > 1 else "kept_i"]
    dropped = table["i"][~keep], partners[~keep], table["score"][~keep]
    return {
        "sizes": group_sizes(table["size"][keep]) if "size" in table else [],
        "bands": score_bands(dropped, sides, points),
        "partner": "second set" if len(sides) > 1 else "kept",
        "metric": points.settings.metric,
    }


def _refuse_unit_vectors(points: Points) -> None:
    """On embeddings of length 1, a threshold is more often meant as a cosine than as a distance."""
    count = points.inputs[0].shape[0]
    if not count or points.space.attributes < 2:
        return
    sample = points.gather(draw(np.random.default_rng(0), np.arange(count), UNIT_SAMPLE))
    with np.errstate(over="ignore"):
        lengths = np.sqrt((sample.astype(np.float64) ** 2).sum(axis=1))
    lengths = lengths[lengths > 0]
    if len(lengths) and np.mean(np.abs(lengths - 1) < UNIT_TOLERANCE) >= 0.9:
        raise InputError(
            f"The rows of {points.inputs[0].source} have length 1, so threshold="
            f"{points.settings.threshold} is ambiguous: it could be a cosine or a distance. "
            "Say which, with --metric cosine or --metric euclidean."
        )
