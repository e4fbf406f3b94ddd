"""Groups of near-duplicate rows, and which row of each to keep."""

from typing import Any

import numpy as np

from mspp_dask.apps.graphs import Components, choose_leaders
from mspp_dask.apps.labels import rank_priorities
from mspp_dask.apps.options import DedupSettings
from mspp_dask.apps.pool import Pool
from mspp_dask.apps.result import Table, counted, names_of
from mspp_dask.data.inputs import open_matrix
from mspp_dask.data.matrix import Matrix
from mspp_dask.data.options import ReadSettings
from mspp_dask.engine.api import sort_options
from mspp_dask.engine.runner import Progress, Runner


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
    settings, reading = sort_options(options, DedupSettings, ReadSettings)
    runner = Runner(client, settings.budget, progress)
    return dedup(open_matrix(data, reading), settings, runner, priorities)


def dedup(matrix: Matrix, settings: DedupSettings, runner: Runner, priorities: Any) -> Table:
    pool = Pool(matrix, settings, runner)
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
