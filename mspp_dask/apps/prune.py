"""Dimension reduction (the paper's section 4.2): keep features of which no two are correlated."""

from typing import Any

import numpy as np

from mspp_dask.apps.genes import turned
from mspp_dask.apps.graphs import choose_leaders
from mspp_dask.apps.labels import rank_priorities
from mspp_dask.apps.options import PruneSettings
from mspp_dask.apps.pool import Pool
from mspp_dask.apps.result import Table, counted, names_of
from mspp_dask.data.inputs import open_matrix
from mspp_dask.data.matrix import Matrix
from mspp_dask.data.options import ReadSettings
from mspp_dask.engine.api import sort_options
from mspp_dask.engine.runner import Progress, Runner
from mspp_dask.stages.measure import RARE, Measure

VARIANCE_BITS = 20


def prune_features(
    data: Any,
    *,
    priorities: Any = None,
    client: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> Table:
    """Keep features so that no two reach `threshold` in absolute correlation.

    Features are columns, but PLINK's variants are rows. They are visited by falling priority, then
    fewest missing values, largest variance, name and content, and each is kept unless it is
    correlated with one already kept. The table has `i`, `keep`, and for a dropped feature the kept
    one that stands for it, `kept_i`, with their correlation, `score`. `options` are the fields of
    `PruneSettings` and `ReadSettings`.

    >>> prune_features([[1, 2, 5], [2, 4, 1], [3, 6, 4]], threshold=0.9).kept_i.tolist()
    [1, 1, 2]
    """
    settings, reading = sort_options(options, PruneSettings, ReadSettings)
    matrix = features_as_points(open_matrix(data, reading), reading)
    return prune(matrix, settings, Runner(client, settings.search().budget, progress), priorities)


def features_as_points(matrix: Matrix, reading: ReadSettings) -> Matrix:
    if reading.points is not None or matrix.genotypes or matrix.genes == "points":
        return matrix
    return turned(matrix, "The features are the columns; for rows, give --points rows.")


def prune(matrix: Matrix, settings: PruneSettings, runner: Runner, priorities: Any) -> Table:
    pool = Pool(matrix, settings, runner)
    priority, usable = rank_priorities(priorities, pool, "features"), pool.usable
    gaps, variance, content = pool.per_row("encode", _describe, pool.measure)
    names = np.zeros(pool.count) if matrix.names is None else matrix.names.astype(str)
    keys = [key[usable] for key in (content, names, -variance, gaps, priority)]
    leaders, scores = choose_leaders(pool, usable[np.lexsort(keys)])

    i = np.flatnonzero(pool.survey.states != RARE)
    keep, leaders = leaders[i] == i, leaders[i]
    table = {"i": i, "keep": keep, "kept_i": leaders, "score": scores[i]}
    report = pool.report
    report.nouns = "features", "samples"
    report.result = f"Kept {keep.sum():,} of {counted(len(i), 'feature')}"
    report.findings.append(
        f"No two of them reach an absolute correlation of {pool.settings.threshold:.6g}."
    )
    if unscored := len(i) - len(usable):
        report.findings.append(f"They include the {unscored:,} that have no correlation.")
    return Table(table | names_of(matrix, name=i, kept_name=leaders), report)


def _describe(block: np.ndarray, measure: Measure) -> tuple[np.ndarray, ...]:
    """Each row's number of gaps, its variance to six digits, and a hash of its values."""
    values = np.array(block, np.float64, order="C")
    gaps = np.isnan(values)
    counts = np.maximum(values.shape[1] - np.count_nonzero(gaps, axis=1), 1)
    with np.errstate(over="ignore"):
        values[gaps] = 0
        values -= (values.sum(axis=1) / counts)[:, None]
        values[gaps] = 0
        digits, exponents = np.frexp(np.square(values, out=values).sum(axis=1) / counts)
        variance = np.ldexp(np.rint(digits * 2**VARIANCE_BITS), exponents - VARIANCE_BITS)
    return values.shape[1] - counts, variance, measure.plain_fingerprints(block)[:, 0]
