"""Clustering (the paper's section 4.1): centroids from close pairs, then every point assigned."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from mspp_dask.apps.base import AppSettings, Call, application, plan_shape, same
from mspp_dask.apps.centroids import Assignment, assign_block, combine, start_from
from mspp_dask.apps.numerics import euclidean_rows, rounded
from mspp_dask.apps.points import check_rows, collect, draw, of_numbers, open_points, search_among
from mspp_dask.apps.result import Outcome, Table, counted, names_of
from mspp_dask.errors import InputError
from mspp_dask.execution.blas import one_blas_thread
from mspp_dask.execution.tasks import shared, task
from mspp_dask.io.files import Where
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.writers import write_table
from mspp_dask.registry import metrics_that
from mspp_dask.search.points import Points
from mspp_dask.search.search import Search
from mspp_dask.settings import EngineSettings, option
from mspp_dask.spaces.dense.space import DenseSpace

USUAL_SAMPLE, SAMPLE_PER_CLUSTER = 4000, 100
SAMPLE_VALUES = 2**24  # Wide points make the usual sample smaller.
SAMPLE_VALUE_BYTES = 40  # The sample is held in float64, centred, and as seeds.
STARTS = 6
LEAST_GAIN = 1e-3  # A pass that lowers the inertia by less than this share is the last.
CENTROID_BITS = 30
LARGEST = 1e140
# The metrics that are a Euclidean distance of normalised rows, so that a mean is a centroid.
WITH_MEANS = metrics_that("distance", "correlation", "angle", "ranks")


@dataclass(frozen=True, kw_only=True)
class ClusterSettings(AppSettings, EngineSettings):
    clusters: int = option(8, int, "Clusters to form.", least=1)
    published: bool = option(
        False, bool, "Follow the paper: the closest pairs of all points, and no refinement."
    )
    sample: int | None = option(
        None, int, "Points among which pairs are sought; by default from clusters.", least=2
    )
    passes: int = option(10, int, "Most passes over all points to refine centroids.", least=0)
    centroids: Where | None = option(
        None, Path, "Also write the centroids to this table.", writes="table", accepts="path"
    )
    metric: str = option("euclidean", str, "What makes two points close.", choices=WITH_MEANS)
    missing: str = same("missing")
    log1p: bool = same("log1p")
    normalize: str | None = same("normalize")


@dataclass(frozen=True, repr=False)
class Clusters(Table):
    """Each point `i` with its `cluster` and `distance`; -1 and NaN for one that is left out."""

    centroids: np.ndarray = field(repr=False)
    inertia: float
    seeds: np.ndarray = field(repr=False)  # The points of the pairs that gave the first centroids.
    passes: int


@application(ClusterSettings, plan=plan_shape)
def find_clusters(call: Call[ClusterSettings]) -> Clusters:
    """Split the points into `clusters` by k-means, starting from the points of close pairs.

    Returns
    -------
    Clusters
        Each point `i` with its `cluster` and its `distance` from the centroid, and the `centroids`
        and their `inertia`. Clusters are numbered by falling size.

    Examples
    --------
    >>> find_clusters([[0], [1], [10], [11], [12]], clusters=2).centroids.tolist()
    [[11.0], [0.5]]
    """
    found, names = _cluster(call), call.matrix.attribute_names
    # A row for each attribute, as their names may repeat or look like formulas.
    table = {"attribute": np.arange(call.matrix.shape[1]) if names is None else names}
    table |= {f"cluster_{k}": centroid for k, centroid in enumerate(found.centroids)}
    call.write(call.settings.centroids, partial(write_table, [table]))
    return found


def _cluster(call: Call[ClusterSettings]) -> Clusters:
    matrix, settings = of_numbers(call.matrix), call.settings
    points, report = open_points(call, matrix, DenseSpace)
    k, width, random = (
        settings.clusters,
        points.space.attributes,
        np.random.default_rng(settings.seed),
    )
    usual = max(min(USUAL_SAMPLE, SAMPLE_VALUES // max(width, 1)), SAMPLE_PER_CLUSTER * k)
    size = min(settings.sample or (points.count if settings.published else usual), points.count)
    usable = check_rows(points, report, SAMPLE_VALUE_BYTES * (size + 2 * k) * width).usable
    drawn = draw(random, usable, size)
    if len(drawn) < k:
        cure = "Raise sample, or lower" if len(drawn) < len(usable) else "Lower"
        raise InputError(
            f"{counted(len(drawn), 'point')} cannot form {k} clusters. {cure} clusters."
        )
    if settings.published:
        seeds = _in_closest_pairs(call, points, report, drawn)
        centroids = _k_means(points, _filled(points, seeds), slice(None), k, random)
    else:
        sample = _filled(points, drawn)
        mutual = _mutual_neighbors(points, report, sample, k)
        seeds, centroids = drawn[mutual], _k_means(points, sample, mutual, k, random)

    passes, inertia = 0, np.inf
    while True:
        assignment, before = assign(points, centroids), inertia
        inertia = float(np.nansum(assignment.squares))
        if settings.published or passes == settings.passes or inertia >= before * (1 - LEAST_GAIN):
            break
        moves = assignment.offsets / np.maximum(assignment.counts, 1)
        # The last bits of a sum depend on the block size. Rounding keeps them out of the answer.
        centroids, passes = centroids + rounded(moves, CENTROID_BITS), passes + 1

    sizes = np.bincount(assignment.labels[usable], minlength=k)
    order = np.argsort(-sizes, kind="stable")
    labels = np.append(np.argsort(order), -1)[assignment.labels]
    report.result = f"Chose {counted(len(seeds), 'point')} for the first centroids"
    report.findings.append(
        f"Formed {counted(np.count_nonzero(sizes), 'cluster')} of {sizes[sizes > 0].min():,} to "
        f"{sizes.max():,} points, with inertia {inertia:.6g}."
    )
    i = np.arange(points.count)
    table = {"i": i, "cluster": labels, "distance": np.sqrt(assignment.squares)}
    table |= names_of(matrix, name=i)
    return Clusters(table, report, centroids[order], inertia, seeds, passes)


def _in_closest_pairs(
    call: Call[ClusterSettings], points: Points, report: Outcome, drawn: np.ndarray
) -> np.ndarray:
    """Return the points of the closest pairs overall, from which the paper starts k-means.

    The paper does not say how many pairs to take. This number covers about a third of the points,
    as its examples do.
    """
    k = call.settings.clusters
    search = search_among(call, points, drawn, top=max(len(drawn) // 2, k * k))
    i, j, _ = collect(search, report, drawn)
    return np.union1d(i, j) if len(drawn) > 2 * k else drawn


def _mutual_neighbors(points: Points, report: Outcome, sample: np.ndarray, k: int) -> np.ndarray:
    """Return the places of the sample's mutual nearest neighbours, or of all if those are few.

    Unlike the closest pairs overall, these are as common in loose clusters as in tight ones.
    """
    asked = replace(points.settings, top=None, neighbors=1, metric="euclidean", log1p=False)
    pairs = Search(Matrix(sample, in_memory=True), asked, points.executor).collect()
    report.absorb(pairs.report)
    mutual = pairs.i[pairs.j[pairs.j] == pairs.i]
    report.pairs = len(mutual) // 2
    return mutual if len(mutual) >= 4 * k else np.arange(len(sample))


def _filled(points: Points, rows: np.ndarray) -> np.ndarray:
    """Read rows for k-means, with each missing value replaced by its attribute's mean."""
    values = euclidean_rows(points.gather(rows), points.space).astype(np.float64, copy=False)
    missing = np.isnan(values)
    if not missing.any():
        return values
    means = np.nansum(values, axis=0) / np.maximum(np.count_nonzero(~missing, axis=0), 1)
    return np.where(missing, means, values)


def _k_means(
    points: Points,
    sample: np.ndarray,
    seeds: np.ndarray | slice,
    k: int,
    random: np.random.Generator,
) -> np.ndarray:
    """Run k-means from several random starts, and return the centroids of least inertia."""
    middle = sample.mean(axis=0)
    if (size := np.abs(sample - middle).max()) and not 1 / LARGEST < size < LARGEST:
        raise InputError(
            f"The points of {points.inputs[0].source} differ by up to {size:.3g}, which is too "
            f"{'much' if size > 1 else 'little'} to square. Rescale them, or remove wild values."
        )
    states, centred = random.integers(2**31, size=STARTS).tolist(), shared(sample - middle)
    with points.executor.stage("centroids"), one_blas_thread():
        starts = points.executor.compute(
            [task(start_from, centred, seeds, k, each) for each in states]
        )
    return min(starts, key=lambda start: start[0])[1] + middle


def assign(points: Points, centroids: np.ndarray) -> Assignment:
    """Assign every point to its nearest centroid, in one pass over the input."""
    with one_blas_thread():
        return points.reduce("assign", assign_block, combine, points.space, centroids)
