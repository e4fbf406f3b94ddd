"""Draws the sample that the pilot, and the paper's encoder, are fitted on."""

from math import ceil

import numpy as np

from mspp_dask.engine.graph import task
from mspp_dask.engine.points import Points
from mspp_dask.kernels.scope import Scope
from mspp_dask.stages.clusters import cluster_edges
from mspp_dask.stages.encoders import OneHot
from mspp_dask.stages.pilot import DEPTHS, Pilot, rows_needed, run_pilot

SIDE_VALUES = 2**21
WHOLE_VALUES = 2**26  # Up to here a sample is spread over all rows, which may read them all.
STRATA, STRATUM_VALUES = 8, 2**19  # Beyond it, each side comes from a few runs of rows.
CLUSTER_VALUES = 2**25


class Sample:
    """Some rows from either side of the pairs in scope. They depend on the seed and shape alone."""

    def __init__(self, points: Points, scope: Scope) -> None:
        self.points, self.scope = points, scope
        attributes = points.measure.attributes
        self.random = np.random.default_rng(points.measure.settings.seed)
        size = int(np.clip(SIDE_VALUES // attributes, 32, rows_needed(DEPTHS[-1])))
        split = scope.right_start
        spans = [(0, split), (split, points.count)] if split else [(0, points.count)] * 2
        self.ids = [self._draw(*span, size, side) for side, span in enumerate(spans)]

    def _draw(self, start: int, stop: int, size: int, side: int) -> np.ndarray:
        count, attributes = stop - start, self.points.measure.attributes
        if count * attributes > WHOLE_VALUES and count > 4 * STRATA * size:
            run = min(max(STRATUM_VALUES // attributes, size // STRATA), count // (2 * STRATA))
            starts = (2 * np.arange(STRATA) + side) * (count // (2 * STRATA))
            pool = (starts[:, None] + np.arange(run)).ravel()
        elif self.scope.right_start:
            pool = np.arange(count)
        else:  # Alternate runs of rows, so that neighbours, which may be alike, seldom meet.
            pool = np.flatnonzero(np.arange(count) * min(count, 256) // count % 2 == side)
        return start + self.random.choice(pool, min(size, len(pool)), replace=False)

    def pilot(self, deepest: int, near_share: float | None) -> Pilot:
        points = self.points
        with points.runner.stage("pilot"):
            held = [points.hold(np.sort(ids[: rows_needed(deepest)])) for ids in self.ids]
            asked = deepest, near_share, len(points.matrices) > 1
            study = task(run_pilot, held, points.measure, points.count, *asked)
            return points.runner.compute([study])[0]


def fit_one_hot(points: Points, levels: int) -> OneHot:
    """Cluster each attribute: over all points, or an even spread of a larger matrix's."""
    measure, runner = points.measure, points.runner
    ids = np.arange(0, points.count, ceil(points.count * measure.attributes / CLUSTER_VALUES))
    step = ceil(measure.attributes / (2 * runner.slots))
    with runner.stage("cluster"):
        sets = np.split(ids, np.searchsorted(ids, points.starts[1:-1]))
        held = [points.hold(own) for own in sets if len(own)]
        tasks = [
            task(cluster_edges, held, measure, slice(k, k + step), levels, measure.settings.seed)
            for k in range(0, measure.attributes, step)
        ]
        return OneHot(np.concatenate(runner.compute(tasks)))
