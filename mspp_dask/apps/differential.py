"""The pairs whose correlation differs most between two groups of samples.

With z a row standardised within each group, the product of [z₁, z₂] and another row's [z₁, −z₂] is
the difference of their two correlations, so this is one absolute join. A row with missing values
has no such form, and its pairs are searched in a `DifferenceSpace`.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import ndtr

from mspp_dask.apps.base import AppSettings, Call, application, same
from mspp_dask.apps.covariates import attach_covariates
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
from mspp_dask.apps.points import EXACT, Edges, check_rows, collect, search_among
from mspp_dask.apps.result import Outcome, Table, counted, names_of
from mspp_dask.apps.significance import q_values, sparse_p_values
from mspp_dask.errors import InputError, unknown
from mspp_dask.execution.executor import Executor
from mspp_dask.io.mapped import map_rows, take_attributes
from mspp_dask.io.matrix import Matrix
from mspp_dask.preparation import prepare
from mspp_dask.preparation.covariates import Design, has_covariates, regressed
from mspp_dask.preparation.variants import variants_are_attributes
from mspp_dask.search.memory import check_budget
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
from mspp_dask.spaces.base import Space
from mspp_dask.spaces.dense.difference import LEAST_GROUP, DifferenceSpace
from mspp_dask.spaces.dense.space import DenseSpace
from mspp_dask.spaces.row_states import INCOMPLETE

DEFAULT_MAF = 0.05
NO_GROUP = ("", "nan", "None", "NA", "<NA>", "?")
MOSTLY = 0.7
SLACK = 1e-9  # More than rounding moves a difference between a search and the final score.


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
    covariates: Any | tuple[str, ...] = same("covariates")

    def implied(self) -> dict[str, Any]:
        """The cosine of the joined rows is half the difference."""
        half = None if self.threshold is None else max(0, self.threshold / 2 - SLACK)
        return {
            "metric": "cosine",
            "absolute": True,
            "threshold": half,
            "maf": 0,
            "log1p": False,
            "covariates": None,
        }


def _plan(call: Call[DifferentialSettings]) -> dict[str, Any]:
    matrix, columns, _ = _split_samples(call)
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
    matrix, columns, covariates = _split_samples(call)
    settings, asked, executor = call.settings, call.settings.search(), call.executor
    plain = SearchSettings(metric="pearson", missing=settings.missing, log1p=settings.log1p)
    whole = _dense(matrix := _loaded(matrix, executor), plain, executor)
    check_budget(replace(whole.workload, copies=2), executor.memory)  # The groups need less.
    values = Values.of(whole)
    maf = DEFAULT_MAF * values.genotypes if settings.maf is None else settings.maf
    if maf and variants_are_attributes(matrix):
        matrix, columns = _without_rare_variants(matrix, columns, replace(plain, maf=maf), executor)
        whole, maf = _dense(matrix, plain, executor), 0
    groups = _groups(whole, columns)
    by_group = [Values.of(_dense(each, plain, executor)) for each in groups]
    matrix, normalize = choose_normalize(matrix, values, settings.normalize)
    prepared = prepare([matrix], replace(plain, normalize=normalize, maf=maf), executor)
    whole = _dense(prepared.matrix, replace(prepared.settings, maf=0), executor)
    if prepared.matrix.values is not matrix.values:
        groups = _groups(whole, columns)
    sides = [_dense(each, prepared.settings, executor) for each in groups]
    report = Outcome.begin(prepared.matrix, settings, executor)
    sizes = [f"{name} ({len(own):,} samples)" for name, own in columns.items()]
    report.notes.append(f"Group 1 is {sizes[0]}, and group 2 is {sizes[1]}.")
    if neither := whole.space.attributes - sum(map(len, columns.values())):
        report.notes.append(f"Left out {counted(neither, 'sample')} in neither group.")

    least = 0 if values.genotypes and settings.min_samples is None else settings.min_samples
    needed = [values.least_samples(least, points.space.attributes) for points in sides]
    rows = [check_rows(points, replace(report, left_out={})) for points in sides]
    lost = [0, 0]
    if covariates:  # Each group has its own fit, so its correlations are partial ones.
        designs = [Design.of(matrix, covariates, own) for own in columns.values()]
        lost, fitted = [each.lost_degrees for each in designs], replace(plain, log1p=False)
        whole = _dense(regressed(whole.matrices[0], designs, whole.settings), fitted, executor)
        sides = [_dense(each, fitted, executor) for each in _groups(whole, columns)]
        rows += [check_rows(points, replace(report, left_out={})) for points in sides]
    usable = _usable(report, rows, [each.seen for each in by_group], needed)
    missing = np.any([each.states == INCOMPLETE for each in rows], axis=0)
    if missing[usable].sum() > MOSTLY * usable.sum():  # One search is then quicker than three.
        missing[:] = True
    complete, incomplete = np.flatnonzero(usable & ~missing), np.flatnonzero(usable & missing)
    found = _join(call, whole, list(columns.values()), complete, report)
    found += _incomplete_pairs(call, whole, list(columns.values()), (incomplete, complete), report)
    i, j = np.sort(np.hstack([np.empty((2, 0), int), *(edges[:2] for edges in found)]), axis=0)

    r_1, r_2 = (scores_of(points, i, j) for points in sides)
    order = np.lexsort((j, i, -np.abs(r_1 - r_2)))
    order = order[np.abs(r_1 - r_2)[order] >= (settings.threshold or 0)][: asked.top]
    i, j, r_1, r_2 = i[order], j[order], r_1[order], r_2[order]
    n_1, n_2 = (shared_samples(each.present, i, j) for each in by_group)
    p_values = _p_values(r_1, r_2, n_1 - lost[0], n_2 - lost[1])
    # Among sparse genes, a difference is no surer than the stronger of the two correlations.
    first, second = (
        sparse_p_values(points, each.seen, (i, j, r), degrees)
        for points, each, r, degrees in zip(sides, by_group, (r_1, r_2), lost, strict=True)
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


def _split_samples(
    call: Call[DifferentialSettings],
) -> tuple[Matrix, dict[str, np.ndarray], tuple[str, ...]]:
    """The matrix with the samples as its attributes, those of each group, and the covariates."""
    matrix, groups, settings = genes_as_points(call), call.settings.groups, call.settings
    if groups is None and call.reading.points is None and settings.group_by in matrix.labels:
        matrix = transpose_with_note(
            matrix, f"The points are the columns, as {settings.group_by} labels rows."
        )
    compare: Any = settings.compare
    if isinstance(compare, str):
        compare = [part.strip() for part in compare.split(",")]
    chosen = [] if compare is None else list(map(_text, np.atleast_1d(compare).tolist()))
    labels, asked = _labels(call, matrix), SearchSettings(covariates=settings.covariates)
    (matrix,), asked = attach_covariates(call, [matrix], asked, groups)
    if not (known := has_covariates(matrix, asked)).all():
        note = f"{np.count_nonzero(~known):,} samples lack a covariate, and are in neither group."
        matrix = replace(matrix, notes=(*matrix.notes, note))
    labels = [label if has else "" for label, has in zip(labels, known, strict=True)]
    return matrix, _two_groups(labels, chosen), asked.covariates or ()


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


def _groups(whole: Points, columns: dict[str, np.ndarray]) -> list[Matrix]:
    parts = (take_attributes(whole.matrices[0], own) for own in columns.values())
    return [_loaded(part, whole.executor) for part in parts]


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
    call: Call, whole: Points, columns: list[np.ndarray], rows: np.ndarray, report: Outcome
) -> list[Edges]:
    """Search the pairs of `rows` that have every value."""
    if len(rows) < 2:
        return []
    mapping, width = partial(_standardised, whole.space, columns), sum(map(len, columns))
    left, right = (
        _loaded(map_rows(whole.take(rows), partial(mapping, sign), width, float), call.executor)
        for sign in (1, -1)
    )
    asked, zone = call.settings.search(), [ExclusionZone(1)]
    search = Search(
        left, asked, call.executor, right, restrictions=zone, checkpoint=call.checkpoint("complete")
    )
    return [collect(search, report, rows)]


def _incomplete_pairs(
    call: Call,
    whole: Points,
    columns: list[np.ndarray],
    sides: tuple[np.ndarray, np.ndarray],
    report: Outcome,
) -> list[Edges]:
    """Search the pairs among the incomplete rows of `sides`, and between them and the complete."""
    incomplete, complete = sides
    if not len(incomplete):
        return []
    matrix = _loaded(take_attributes(whole.matrices[0], np.concatenate(columns)), call.executor)
    asked = replace(call.settings.search(), metric="pearson", log1p=whole.settings.log1p, **EXACT)
    space = DifferenceSpace(asked, matrix.shape[1], whole.space.dtype, len(columns[0]))
    points, found = Points([matrix], asked, call.executor, space=space), []
    for others in [None, complete] if len(complete) else [None]:
        search = search_among(call, points, incomplete, others, space)
        found.append(collect(search, report, incomplete, others))
    report.notes.append(
        f"Because of missing values, all pairs of {len(incomplete):,} points were compared. "
        "Setting missing to skip leaves out the points that lack any."
    )
    return found


def _loaded(matrix: Matrix, executor: Executor) -> Matrix:
    """Compute a lazy matrix once, if it is small and there is no cluster."""
    size = math.prod(matrix.shape) * matrix.values.dtype.itemsize
    loaded = isinstance(matrix.values, np.ndarray)
    if loaded or executor.client is not None or not 0 < 16 * size < executor.memory:
        return matrix
    blocks = matrix.blocks(matrix.height(2**19)).to_delayed().ravel()
    with executor.stage("encode"):
        return matrix.with_values(np.concatenate(executor.compute(list(blocks))), in_memory=True)


def _p_values(r_1: np.ndarray, r_2: np.ndarray, n_1: np.ndarray, n_2: np.ndarray) -> np.ndarray:
    """Two-sided, by Fisher's z. A perfect correlation counts as the nearest number below 1."""
    z_1, z_2 = np.arctanh(np.clip([r_1, r_2], np.nextafter(-1, 0), np.nextafter(1, 0)))
    with np.errstate(divide="ignore"):  # Covariates may leave no degree of freedom.
        variance = 1 / np.maximum(n_1 - 3, 0) + 1 / np.maximum(n_2 - 3, 0)
    return 2 * ndtr(-np.abs(z_1 - z_2) / np.sqrt(variance))
