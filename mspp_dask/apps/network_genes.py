"""Opens the one or two sets of a network, prepares them, and finds the genes that take part."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mspp_dask.apps.base import Call
from mspp_dask.apps.covariates import attach_covariates
from mspp_dask.apps.genes import ENOUGH_GENES, Values, choose_normalize, genes_as_points
from mspp_dask.apps.point_labels import attach_labels
from mspp_dask.apps.points import check_rows
from mspp_dask.apps.result import Outcome, counted
from mspp_dask.errors import InputError
from mspp_dask.execution.executor import Executor
from mspp_dask.io.mapped import map_rows
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.sparse import dense_rows
from mspp_dask.preparation import ON_ATTRIBUTES, ON_VALUES, depth, prepare
from mspp_dask.preparation.covariates import Design
from mspp_dask.registry import METRICS, load
from mspp_dask.search.points import Points
from mspp_dask.settings import PairChoice, SearchSettings
from mspp_dask.spaces import transforms
from mspp_dask.spaces.base import Space
from mspp_dask.spaces.residuals.space import CountSpace, ResidualSpace

LEAST_FOR_FLOOR = 8  # Among fewer samples, two may be a whole group.
FLOORED_SHARE = 0.01  # Fewer genes at a floor are outliers, and do not fill a network.
MOST_STORED = 1 / 3  # With more of their values stored, counts are quicker as dense rows.


@dataclass(frozen=True)
class Genes:
    """Ids count on through the second set."""

    points: Points
    usable: list[np.ndarray]  # The ids in each set.
    seen: np.ndarray  # As in `Values`.
    present: np.ndarray
    lost_degrees: int
    space: Space | None  # The one to search in, if the search cannot choose it.


def open_sets(call: Call[Any]) -> tuple[list[Matrix], SearchSettings]:
    """Return the sets with their genes as points, and with the same samples in the same order."""
    against = call.settings.against
    opened = [call.matrix] if against is None else [call.matrix, call.open(against)]
    sets = [genes_as_points(call, matrix) for matrix in opened]
    sets, settings = attach_covariates(call, *attach_labels(call, sets))
    aligned = prepare(sets, settings, call.executor, ON_ATTRIBUTES)
    first, *others = aligned.sets
    if first.shape[0] and first.shape[1] < 3:
        raise InputError(
            f"The genes of {first.source} have {counted(first.shape[1], 'sample')}, and "
            "testing a correlation takes 3. Check which axis holds the genes (--points)."
        )
    others = [
        replace(m, attribute_labels={**m.attribute_labels, **_covariates(first, settings)})
        for m in others
    ]
    return [first, *others], replace(aligned.settings, shared_only=False)


def _covariates(matrix: Matrix, settings: SearchSettings) -> dict[str, np.ndarray]:
    return {name: matrix.attribute_labels[name] for name in settings.covariates or ()}


def open_genes(call: Call[Any]) -> tuple[Genes, Outcome]:
    (sets, settings), executor = open_sets(call), call.executor
    raw = [_raw_points(matrix, settings, executor) for matrix in sets]
    values = list(map(Values.of, raw))
    design = Design.of(sets[0], settings.covariates or ())
    if len(sets) == 1:
        sides = [_one_set(raw[0], values[0], settings, design)]
    else:
        sides = _two_sets(sets, values, settings, executor)

    report = Outcome.begin(sides[0].inputs[0], call.settings, executor)
    usable = [_usable(sides[0], values[0], call.settings, report)]
    points = sides[0]
    if len(sets) == 2:
        second = replace(report, left_out={})
        usable.append(sides[0].count + _usable(sides[1], values[1], call.settings, second))
        report.left_out |= {f"{why}, in the second set": k for why, k in second.left_out.items()}
        report.notes += sides[1].inputs[0].notes
        report.notes.append(f"Paired them with {sides[1].count:,} genes from {sets[1].source}.")
        # Each set had settings of its own, and those that remain must suit both.
        cleared = {"covariates": None, "log1p": False, "maf": 0, "min_nonzero": 0}
        points = _points(list(map(_with_log1p, sides)), replace(settings, **cleared), executor)  # type: ignore[arg-type]
    seen = np.concatenate([each.seen for each in values])
    present = np.concatenate([each.present for each in values]) if sets[1:] else values[0].present
    space = points.space if isinstance(points.space, ResidualSpace) else None
    return Genes(points, usable, seen, present, design.lost_degrees, space), report


def _points(sets: list[Matrix], settings: SearchSettings, executor: Executor) -> Points:
    """Points in the dense space of the metric, which is the last in its row."""
    kind = load(METRICS[settings.metric].spaces[-1])
    return Points(sets, settings, executor, space=kind.of(sets, settings))


def _raw_points(matrix: Matrix, settings: SearchSettings, executor: Executor) -> Points:
    space = CountSpace.of([matrix], settings)
    return Points([matrix], settings, executor, space=space)


def _one_set(raw: Points, values: Values, settings: SearchSettings, design: Design) -> Points:
    matrix, normalize = choose_normalize(raw.inputs[0], values, settings.normalize)
    settings, executor = replace(settings, normalize=normalize), raw.executor
    plain = not (settings.distinct or settings.min_nonzero or settings.maf)
    if (
        normalize == "counts"
        and values.small_counts
        and matrix.is_sparse
        and matrix.stored_width <= MOST_STORED * matrix.shape[1]
        and plain
        and settings.metric == "pearson"
        and settings.chosen_method in ("auto", "exact")
    ):
        totals = raw.reduce("totals", _column_totals, partial(np.sum, axis=0))
        matrix = replace(matrix, notes=(*matrix.notes, depth.describe(settings)))
        settings = replace(settings, covariates=None, log1p=False)
        model = depth.THETA, depth.LEAST_VARIANCE
        space = ResidualSpace.fit(raw.space, settings, totals, design.basis, model)
        return Points([matrix], settings, executor, space=space)
    prepared = prepare([dense_rows(matrix)], settings, executor, ON_VALUES)
    return _points(prepared.sets, prepared.settings, executor)


def _column_totals(block: Any) -> np.ndarray:
    return np.bincount(block.indices, block.data, block.shape[1])


def _two_sets(
    sets: list[Matrix], values: list[Values], settings: SearchSettings, executor: Executor
) -> list[Points]:
    """The sets may be of different kinds, so each that has counts loses its own depth."""
    settings, counts = replace(settings, **asdict(PairChoice())), [x.raw_counts for x in values]
    few = min(matrix.shape[0] for matrix in sets) < ENOUGH_GENES
    if all(counts) and few and settings.normalize != "none":  # One is too small to show its depth.
        pooled = depth.remove_depth(sets, replace(settings, normalize="counts"), executor)
        sets, settings = pooled.sets, replace(pooled.settings, normalize="none", min_nonzero=0)
    variants, sides = any(each.genotypes for each in values), []
    for matrix, own in zip(sets, values, strict=True):
        unsuited = settings.normalize and (own.genotypes or (any(counts) and not own.raw_counts))
        matrix, normalize = choose_normalize(
            matrix, own, "none" if unsuited else settings.normalize
        )
        maf = settings.maf * (own.genotypes or not variants)
        changed = replace(
            settings, normalize=normalize, maf=maf, log1p=settings.log1p and not own.genotypes
        )
        prepared = prepare([matrix], changed, executor, ON_VALUES)
        sides.append(_points(prepared.sets, prepared.settings, executor))
    return sides


def _with_log1p(points: Points) -> Matrix:
    matrix = points.inputs[0]
    if not points.settings.log1p:
        return matrix
    return map_rows(matrix, transforms.log1p, matrix.shape[1], np.float64)


def _usable(points: Points, values: Values, asked: Any, report: Outcome) -> np.ndarray:
    """The genes that have a correlation which rests on enough samples. The rest are reported."""
    genes, samples = check_rows(points, report).usable, points.space.attributes
    least = values.least_samples(asked.min_samples, samples)
    rare, why = values.seen[genes] < least, f"seen in fewer than {least} samples"
    by_default = asked.min_samples is None and asked.metric == "pearson" and not asked.log1p
    has_floor = np.count_nonzero(values.at_floor) >= FLOORED_SHARE * points.count
    if by_default and has_floor and not values.from_counts and samples >= LEAST_FOR_FLOOR:
        rare, why = values.at_floor[genes], "at a floor in all but one or two samples"
    report.leave_out(why, genes[rare])
    return genes[~rare]
