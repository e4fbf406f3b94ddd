"""Groups of near-duplicate rows, and which row of each to keep."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mspp_dask.apps.base import Application, AppSettings, Call, same
from mspp_dask.apps.graphs import Components, choose_leaders
from mspp_dask.apps.labels import PriorityFile, rank_priorities
from mspp_dask.apps.pool import Pool
from mspp_dask.apps.result import Table, counted, names_of
from mspp_dask.engine.runner import Progress
from mspp_dask.settings import METRICS, EngineSettings, option


@dataclass(frozen=True, kw_only=True)
class DedupSettings(AppSettings, EngineSettings):
    threshold: float | None = option(
        None, float, "How close duplicates are; by default a distance of 0, or a score of 0.99."
    )
    chains: bool = option(
        True, bool, "Join rows through others. Without, each is close to the row that is kept."
    )
    metric: str = same("metric")
    absolute: bool = same("absolute")
    missing: str = same("missing")
    min_overlap: int | None = same("min_overlap")
    log1p: bool = same("log1p")

    def implied(self) -> dict[str, Any]:
        usual = 0.0 if METRICS[self.metric].compares == "distance" else 0.99
        return {"threshold": usual if self.threshold is None else self.threshold}


def find_duplicates(
    data: Any,
    *,
    priorities: Any = None,
    client: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> Table:
    """Group the rows that lie within `threshold` of each other, and keep one of each group.

    The kept row is that of highest priority, then the first. The table has every row `i`, `keep`,
    the `kept_i` of its group, the `score` of the two, and the group's `size`. `options` are the
    fields of `DedupSettings` and `ReadSettings`.

    >>> find_duplicates([[0, 0], [5, 5], [0, 0.1]], threshold=0.2).kept_i.tolist()
    [0, 1, 0]
    """
    return _dedup(APP.call(data, client, progress, options, priorities=priorities))


def _dedup(call: Call[DedupSettings]) -> Table:
    matrix, settings, priorities = call.matrix, call.settings, call.files.get("priorities")
    pool = Pool(matrix, settings, call.runner)
    ranked = np.argsort(rank_priorities(priorities, pool, "rows"), kind="stable")
    if settings.chains:
        leaders, scores = _by_chains(pool, ranked)
    else:
        leaders, scores = choose_leaders(pool, ranked[np.isin(ranked, pool.usable)])

    i, measure, findings = np.arange(pool.count), pool.measure, pool.report.findings
    keep, sizes = leaders == i, np.bincount(leaders)[leaders]
    groups = np.count_nonzero(keep & (sizes > 1))
    largest = f", the largest of {sizes.max():,} rows" if groups else ""
    pool.report.result = f"Kept {keep.sum():,} of {counted(pool.count, 'row')}"
    findings.append(f"Found {counted(groups, 'group')} of duplicates{largest}.")
    assert pool.settings.threshold is not None
    if far := np.count_nonzero(~(measure.cost(scores) <= measure.cost(pool.settings.threshold))):
        findings.append(
            f"Only a chain of others joins {counted(far, 'row')} to the row that is kept. "
            "With --no-chains every dropped row is close to a kept one."
        )
    if settings.threshold is None and not measure.unit:
        findings.append("Only equal rows count as such. For near duplicates, give --threshold.")
    table = {"i": i, "keep": keep, "kept_i": leaders, "score": scores, "size": sizes}
    return Table(table | names_of(matrix, name=i, kept_name=leaders), pool.report)


def _by_chains(pool: Pool, ranked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    survey, components = pool.survey, Components(pool)
    twins = survey.twins
    components.join(twins.members, np.repeat(twins.firsts, twins.sizes))
    equals = components.labels
    if pool.measure.unit or pool.settings.threshold or len(survey.incomplete):
        components.link(np.sort(np.concatenate([survey.complete, survey.incomplete])).astype(int))
    firsts = np.unique(components.labels[ranked], return_index=True)[1]
    leaders = ranked[firsts][components.labels]
    scores = np.full(pool.count, pool.measure.perfect)
    unequal = np.flatnonzero(equals != equals[leaders])
    scores[unequal] = pool.scores(unequal, leaders[unequal])
    return leaders, scores


APP = Application(DedupSettings, _dedup, files=PriorityFile)
