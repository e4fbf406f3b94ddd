"""The pairs whose correlation differs most between two groups of samples.

With z a row standardised within each group, the product of [z₁, z₂] and another row's [z₁, −z₂] is
the difference of their two correlations, so this is one absolute join.
"""

import logging
import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import ndtr

from mspp_dask.apps.base import AppSettings, Call, application, same
from mspp_dask.apps.genes import (
    Values,
    choose_normalize,
    genes_as_points,
    min_samples_option,
    shared_samples,
    transpose_with_note,
)
from mspp_dask.apps.groups import match_groups
from mspp_dask.apps.numerics import euclidean_rows
from mspp_dask.apps.points import check_rows
from mspp_dask.apps.result import Outcome, Table, counted, names_of
from mspp_dask.apps.significance import q_values, sparse_p_values
from mspp_dask.errors import InputError, unknown
from mspp_dask.execution.blas import one_blas_thread
from mspp_dask.execution.executor import Executor
from mspp_dask.execution.tasks import task
from mspp_dask.io.mapped import map_rows, take_attributes
from mspp_dask.io.matrix import Matrix
from mspp_dask.preparation import prepare
from mspp_dask.preparation.variants import variants_are_attributes
from mspp_dask.search.memory import PAIR_BYTES, check_budget, too_large
from mspp_dask.search.pair_sets.restrictions import ExclusionZone
from mspp_dask.search.points import Points
from mspp_dask.search.rerank import scores_of
from mspp_dask.search.row_statistics import RowStatistics
from mspp_dask.search.search import Search
from mspp_dask.settings import (
    EngineSettings,
    SearchSettings,
    argument,
    option,
)
from mspp_dask.spaces.base import RowView, Space
from mspp_dask.spaces.dense.projection import normalised_rows
from mspp_dask.spaces.dense.space import DenseSpace
from mspp_dask.spaces.row_states import INCOMPLETE

logger = logging.getLogger("mspp_dask")

DEFAULT_MAF = 0.05
LEAST_GROUP = 4  # Fisher's z has a variance of 1 / (n - 3).
NO_GROUP = ("", "nan", "None", "NA", "<NA>", "?")
SLACK = 1e-9  # More than rounding moves a difference between the join and the final score.
TILE_ROWS, STRIP_ROWS = 1024, 48  # A task's, and those whose tables fit the cache.
SLOW_PRODUCTS = 2 * 10**10  # Pairs times samples that take a core some seconds.


@dataclass(frozen=True, kw_only=True)
class DifferentialSettings(AppSettings, EngineSettings):
    groups: Any = field(
        default=None,
        kw_only=False,
        metadata=argument(
            Path,
            "A table of sample names and their groups, or of groups in the input's order; in "
            "Python also a mapping, a Series or a label for each sample.",
            accepts="path, mapping or array",
        )
        | {"required": False},
    )
    top: int | None = same("top")
    threshold: float | None = option(
        None, float, "Return every pair whose correlations differ by this much.", least=0, most=2
    )
    group_by: str | None = option(
        None, str, "The label that gives each sample's group: in the input, or a column of groups."
    )
    compare: str | tuple[Any, ...] | None = option(
        None, str, "The two groups, in order, as A,B. Other samples are left out."
    )
    maf: float | None = option(
        None,
        float,
        f"Least minor allele frequency in each group; {DEFAULT_MAF} for genotypes.",
        least=0,
        most=0.5,
    )
    min_samples: int | None = min_samples_option()
    missing: str = same("missing")
    log1p: bool = same("log1p")
    normalize: str | None = same("normalize")

    def implied(self) -> dict[str, Any]:
        """The cosine of the joined rows is half the difference."""
        half = None if self.threshold is None else self.threshold / 2
        return {"metric": "cosine", "absolute": True, "threshold": half, "maf": 0, "log1p": False}


def _plan(call: Call[DifferentialSettings]) -> dict[str, Any]:
    matrix, columns = _split_samples(call)
    sizes = {f"samples in {name}": len(own) for name, own in columns.items()}
    return {"points": matrix.shape[0]} | sizes


@application(DifferentialSettings, plan=_plan)
def find_differential(call: Call[DifferentialSettings]) -> Table:
    """Find the pairs of genes or variants whose Pearson correlation differs most between groups.

    Give the samples' `groups`, or with `group_by` name a label of the input that holds them.

    Returns
    -------
    Table
        The pairs `i` and `j`, their correlations `r_1` and `r_2` in the two groups, the `score`
        `r_1 - r_2`, and its `p_value` and `q_value`.

    Examples
    --------
    >>> genes = np.random.default_rng(0).normal(size=(10, 40))
    >>> genes[5] = genes[2] * np.repeat([1, -1], 20)
    >>> found = find_differential(genes, ["ill"] * 20 + ["well"] * 20, top=1)
    >>> found.i.tolist(), found.j.tolist()
    ([2], [5])
    """
    matrix, columns = _split_samples(call)
    settings, asked, executor = call.settings, call.settings.search(), call.executor
    plain = SearchSettings(metric="pearson", missing=settings.missing, log1p=settings.log1p)
    whole = _dense(matrix, plain, executor)
    check_budget(replace(whole.workload, copies=2), executor.memory)  # The groups need less.
    values = Values.of(whole)
    maf = DEFAULT_MAF * values.genotypes if settings.maf is None else settings.maf
    if maf and variants_are_attributes(matrix):
        matrix, columns = _without_rare_variants(matrix, columns, replace(plain, maf=maf), executor)
        whole, maf = _dense(matrix, plain, executor), 0
    groups = [take_attributes(whole.matrices[0], own) for own in columns.values()]
    by_group = [Values.of(_dense(each, plain, executor)) for each in groups]
    matrix, normalize = choose_normalize(matrix, values, settings.normalize)
    prepared = prepare([matrix], replace(plain, normalize=normalize, maf=maf), executor)
    whole = _dense(prepared.matrix, replace(prepared.settings, maf=0), executor)
    if normalize == "counts":
        groups = [take_attributes(whole.matrices[0], own) for own in columns.values()]
    sides = [_dense(each, prepared.settings, executor) for each in groups]
    report = Outcome.begin(prepared.matrix, settings, executor)
    sizes = [f"{name} ({len(own):,} samples)" for name, own in columns.items()]
    report.notes.append(f"Group 1 is {sizes[0]}, and group 2 is {sizes[1]}.")
    if neither := whole.space.attributes - sum(map(len, columns.values())):
        report.notes.append(f"Left out {counted(neither, 'sample')} in neither group.")

    least = 0 if values.genotypes and settings.min_samples is None else settings.min_samples
    needed = [values.least_samples(least, points.space.attributes) for points in sides]
    rows = [check_rows(points, replace(report, left_out={})) for points in sides]
    usable = _usable(report, rows, [each.seen for each in by_group], needed)
    missing = np.any([each.states == INCOMPLETE for each in rows], axis=0)
    found = [_join(whole, list(columns.values()), usable & ~missing, asked, report)]
    if np.any(usable & missing):
        incomplete = np.flatnonzero(usable & missing)
        found += _incomplete_pairs(sides, incomplete, np.flatnonzero(usable), asked, report)
    i, j = np.concatenate(found, axis=1)

    r_1, r_2 = (scores_of(points, i, j) for points in sides)
    order = np.lexsort((j, i, -np.abs(r_1 - r_2)))
    order = order[np.abs(r_1 - r_2)[order] >= (settings.threshold or 0)][: asked.top]
    i, j, r_1, r_2 = i[order], j[order], r_1[order], r_2[order]
    p_values = _p_values(r_1, r_2, *(shared_samples(each.present, i, j) for each in by_group))
    # Among sparse genes, a difference is no surer than the stronger of the two correlations.
    first, second = (
        sparse_p_values(points, each.seen, (i, j, r))
        for points, each, r in zip(sides, by_group, (r_1, r_2), strict=True)
    )
    p_values = np.maximum(p_values, np.where(np.abs(r_1) >= np.abs(r_2), first, second))
    tested = math.comb(np.count_nonzero(usable), 2)
    report.pairs, report.nouns = len(i), ("points", "samples")
    table = {"i": i, "j": j, "score": r_1 - r_2, **names_of(matrix, name_i=i, name_j=j)}
    table |= {"r_1": r_1, "r_2": r_2, "p_value": p_values, "q_value": q_values(p_values, tested)}
    return Table(table, report)


def _without_rare_variants(
    matrix: Matrix, columns: dict[str, np.ndarray], settings: SearchSettings, executor: Executor
) -> tuple[Matrix, dict[str, np.ndarray]]:
    """Apply `maf` where the groups are of variants, and find each group among those that remain."""
    labels = {**matrix.attribute_labels, "column": np.arange(matrix.shape[1])}
    matrix = prepare([replace(matrix, attribute_labels=labels)], settings, executor).matrix
    left = matrix.attribute_labels["column"]
    return matrix, {name: np.flatnonzero(np.isin(left, own)) for name, own in columns.items()}


def _split_samples(call: Call[DifferentialSettings]) -> tuple[Matrix, dict[str, np.ndarray]]:
    """The matrix with the samples as its attributes, and the positions of those of each group."""
    matrix, groups, settings = genes_as_points(call), call.settings.groups, call.settings
    if groups is None and call.reading.points is None and settings.group_by in matrix.labels:
        matrix = transpose_with_note(
            matrix, f"The points are the columns, as {settings.group_by} labels rows."
        )
    compare: Any = settings.compare
    if isinstance(compare, str):
        compare = [part.strip() for part in compare.split(",")]
    chosen = [] if compare is None else list(map(_text, np.atleast_1d(compare).tolist()))
    return matrix, _two_groups(_labels(call, matrix), chosen)


def _labels(call: Call[DifferentialSettings], matrix: Matrix) -> list[str]:
    groups, group_by = call.settings.groups, call.settings.group_by
    known = matrix.attribute_labels
    if groups is None and group_by is not None and group_by in known:
        groups = known[group_by]
    elif groups is None and group_by is not None and known:
        raise unknown("label", group_by, known)
    elif groups is None:
        raise InputError(
            "Each sample needs a group. Give a table of them with --groups, or name a label of "
            f"the input with --group-by{': ' * bool(known)}{', '.join(known)}. "
            "A column of numbers becomes a label through --skip-columns."
        )
    return list(map(_text, match_groups(groups, group_by, matrix, call.data)))


def _text(label: Any) -> str:
    return str(label).removesuffix(".0") if isinstance(label, float | np.floating) else str(label)


def _two_groups(labels: list[str], chosen: list[str]) -> dict[str, np.ndarray]:
    levels = sorted(set(labels).difference(NO_GROUP))
    chosen = chosen or levels
    if len(set(chosen)) != 2 or len(chosen) != 2:
        shown = ", ".join(levels[:8]) + ", ..." * (len(levels) > 8)
        raise InputError(
            f"It takes two groups, and the samples are in {len(levels):,}: {shown}. "
            "Check the labels, or choose two with --compare A,B."
            + " PLINK's files need the codes 1 and 2, as 0 means missing."
            * (levels == ["1"])
        )
    columns = {name: np.flatnonzero(np.array(labels) == name) for name in chosen}
    for name, own in columns.items():
        if not len(own):
            raise unknown("group", name, levels)
        if len(own) < LEAST_GROUP:
            raise InputError(
                f"Group {name} has too few samples to test a correlation: {len(own)}. "
                f"Give each group at least {LEAST_GROUP}."
            )
    return columns


def _dense(matrix: Matrix, settings: SearchSettings, executor: Executor) -> Points:
    return Points([matrix], settings, executor, space=DenseSpace.of([matrix], settings))


def _usable(
    report: Outcome, groups: list[RowStatistics], seen: list[np.ndarray], needed: list[int]
) -> np.ndarray:
    """Which rows have a meaningful correlation in both groups. The others are reported."""
    usable, reasons = np.ones(report.points, bool), defaultdict[str, list[int]](list)
    for group in groups:
        for why, rows in group.left_out.items():
            reasons[why] += rows
    for times, least in zip(seen, needed, strict=True):
        reasons[f"seen in fewer than {least} samples"] += np.flatnonzero(times < least).tolist()
    for why, rows in reasons.items():
        new = np.unique(np.array(rows, np.int64))
        report.leave_out(f"{why} in a group", new[usable[new]])
        usable[new] = False
    return usable


def _standardised(
    space: Space, columns: list[np.ndarray], sign: int, block: np.ndarray
) -> np.ndarray:
    first, second = (
        euclidean_rows(space.prepare(block[:, own]), replace(space, attributes=len(own)))
        for own in columns
    )
    return np.hstack([first, sign * second])


def _join(
    whole: Points,
    columns: list[np.ndarray],
    chosen: np.ndarray,
    asked: SearchSettings,
    report: Outcome,
) -> np.ndarray:
    """The best pairs among rows that have every value, as two rows of positions."""
    rows = np.flatnonzero(chosen)
    if len(rows) < 2:
        return np.empty((2, 0), np.int64)
    mapping, width = partial(_standardised, whole.space, columns), sum(map(len, columns))
    left, right = (
        map_rows(whole.take(rows), partial(mapping, sign), width, float) for sign in (1, -1)
    )
    if asked.threshold is not None:
        asked = replace(asked, threshold=max(0, asked.threshold - SLACK))
    pairs = Search(left, asked, whole.executor, right, restrictions=[ExclusionZone(1)]).collect()
    report.absorb(pairs.report)
    return rows[np.array([pairs.i, pairs.j])]


def _incomplete_pairs(
    sides: list[Points],
    incomplete: np.ndarray,
    usable: np.ndarray,
    asked: SearchSettings,
    report: Outcome,
) -> list[np.ndarray]:
    """The best pairs in which a row has missing values. No join gives them, so all are compared."""
    executor, spaces = sides[0].executor, tuple(points.space for points in sides)
    step = max(
        1,
        min(
            TILE_ROWS,
            executor.task_memory // (256 * sum(points.space.attributes for points in sides)),
        ),
    )

    def cut(rows: np.ndarray) -> list[tuple[np.ndarray, list[Any]]]:
        parts = [rows[start : start + step] for start in range(0, len(rows), step)]
        return [(part, [points.view(part) for points in sides]) for part in parts]

    pairs = len(incomplete) * (2 * len(usable) - len(incomplete) - 1) // 2
    note = (
        f"{len(incomplete):,} points have missing values, so their {pairs:,} pairs are all "
        "compared. Setting missing to skip leaves them out."
    )
    report.notes.append(note)
    slow = pairs * sum(points.space.attributes for points in sides) > SLOW_PRODUCTS * executor.slots
    logger.log(logging.WARNING if slow else logging.INFO, note)
    with executor.stage("missing values"), one_blas_thread():
        own, others = cut(incomplete), cut(np.setdiff1d(usable, incomplete))
        tasks = [
            task(_tile, spaces, asked, *own[a], *right)
            for a in range(len(own))
            for right in own[a:] + others
        ]
        return [
            executor.reduce(tasks, partial(_best, asked=asked, memory=executor.memory))[:2].astype(
                int
            )
        ]


def _tile(
    spaces: tuple[Space, ...],
    asked: SearchSettings,
    rows: np.ndarray,
    left: list[RowView],
    others: np.ndarray,
    right: list[RowView],
) -> np.ndarray:
    """Rows of i, j and the size of the difference."""
    sides = [(_terms(m, x), _terms(m, y), m) for m, x, y in zip(spaces, left, right, strict=True)]
    parts, least = [], 2 * (asked.threshold or 0)
    for start in range(0, len(rows), STRIP_ROWS):
        strip = slice(start, start + STRIP_ROWS)
        first, second = (_masked_correlations(x[:, strip], y, m.min_overlap) for x, y, m in sides)
        sizes = np.abs(first - second)
        if rows[0] == others[0]:
            sizes[others <= rows[strip, None]] = np.nan
        a, b = np.nonzero(sizes >= least - SLACK)
        parts.append(np.vstack([np.sort([rows[strip][a], others[b]], axis=0), sizes[a, b]]))
        if asked.top and sum(part.shape[1] for part in parts) > 2 * asked.top:
            table = np.hstack(parts)
            least = np.partition(table[2], -asked.top)[-asked.top]
            parts = [table[:, table[2] >= least - SLACK]]
    return np.hstack(parts)


def _terms(space: Space, view: RowView) -> np.ndarray:
    """The values to the powers 0, 1 and 2, with 0 for those that are missing."""
    values = normalised_rows(taken := view.take(), space.describe(taken)[1])
    filled = np.nan_to_num(values)
    return np.array([values == values, filled, filled**2])


def _masked_correlations(left: np.ndarray, right: np.ndarray, min_overlap: int) -> np.ndarray:
    """Each pair's correlation on the samples that it shares; NaN if it has none."""
    shared, sum_x, squares_x = left @ right[0].T
    (sum_y, products), squares_y = left[:2] @ right[1].T, left[0] @ right[2].T
    with np.errstate(invalid="ignore", divide="ignore"):
        mean_x = sum_x / shared
        spread_x, spread_y = squares_x - mean_x * sum_x, squares_y - sum_y**2 / shared
        r = (products - mean_x * sum_y) / np.sqrt(spread_x * spread_y)
    flat = (spread_x <= 1e-12 * squares_x) | (spread_y <= 1e-12 * squares_y)
    r[flat | (shared < max(min_overlap, LEAST_GROUP))] = np.nan
    return r


def _best(tables: list[np.ndarray], asked: SearchSettings, memory: int) -> np.ndarray:
    table = np.hstack(tables)
    if asked.top:
        return table[:, np.lexsort((table[1], table[0], -table[2].round(12)))[: asked.top]]
    if table.shape[1] * PAIR_BYTES > memory:
        raise too_large(table.shape[1], memory, "Raise the threshold")
    return table


def _p_values(r_1: np.ndarray, r_2: np.ndarray, n_1: np.ndarray, n_2: np.ndarray) -> np.ndarray:
    """Two-sided, by Fisher's z. A perfect correlation counts as the nearest number below 1."""
    z_1, z_2 = np.arctanh(np.clip([r_1, r_2], np.nextafter(-1, 0), np.nextafter(1, 0)))
    return 2 * ndtr(-np.abs(z_1 - z_2) / np.sqrt(1 / (n_1 - 3) + 1 / (n_2 - 3)))
