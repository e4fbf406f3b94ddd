"""Draws the sample of rows that the pilot studies. Only the seed, shape and space decide it."""

import numpy as np

from mspp_dask.execution.tasks import task
from mspp_dask.search.pair_sets.sides import PairSet
from mspp_dask.search.points import Points
from mspp_dask.spaces.pilot import Pilot

SIDE_VALUES = 2**21  # The most values in the sample of one side.
WHOLE_VALUES = 2**26  # An input up to this size is sampled all over, which may read all of it.
STRATA, STRATUM_VALUES = 8, 2**19  # Without random access, a larger one gives a few runs of rows.


def draw_sample(points: Points, pair_set: PairSet) -> list[np.ndarray]:
    """Return the ids of some rows from either side of the pairs, in random order."""
    space, split = points.space, pair_set.split
    random = np.random.default_rng(space.settings.seed)
    size = int(np.clip(SIDE_VALUES // space.row_values, 32, space.pilot_rows(True)))
    sample = []
    for side, (start, stop) in enumerate([(0, split or points.count), (split, points.count)]):
        count = stop - start
        large = count * space.row_values > WHOLE_VALUES and count > 4 * STRATA * size
        if large and not space.random_access:
            run = max(STRATUM_VALUES // space.row_values, size // STRATA)
            starts = (2 * np.arange(STRATA) + side) * (count // (2 * STRATA))
            rows = (starts[:, None] + np.arange(min(run, count // (2 * STRATA)))).ravel()
        elif split:
            rows = np.arange(count)
        else:  # The sides take turns in runs, so that adjacent rows, often alike, seldom meet.
            rows = np.flatnonzero(np.arange(count) * min(count, 256) // count % 2 == side)
        sample.append(start + random.choice(rows, min(size, len(rows)), replace=False))
    return sample


def run_pilot(
    points: Points, sample: list[np.ndarray], neighbor_share: float | None, deep: bool
) -> Pilot:
    """Have a worker study the sample."""
    space = points.space
    with points.executor.stage("pilot"):
        views = [points.view(np.sort(ids[: space.pilot_rows(deep)])) for ids in sample]
        asked = points.count, neighbor_share, len(points.inputs) > 1, deep
        return points.executor.compute([task(space.pilot, views, *asked)])[0]
