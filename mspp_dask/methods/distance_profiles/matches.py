"""Finds the windows that are nearest to one query, with none in the exclusion zone of a nearer."""

from itertools import pairwise
from math import ceil

import numpy as np

from mspp_dask.execution.executor import Executor
from mspp_dask.execution.tasks import task
from mspp_dask.methods.distance_profiles.bounds import Stretches
from mspp_dask.spaces.windows.moments import Moments, gains_of
from mspp_dask.spaces.windows.series import Windows
from mspp_dask.spaces.windows.space import distances_between

TASK_WINDOWS = 2**23
PIECE_WINDOWS = 2**16  # The moments of so many stay in the cache.


def nearest_matches(
    executor: Executor,
    windows: Windows,
    usable: np.ndarray,
    query: Windows,
    exclusion: int,
    top: int | None,
    threshold: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets and distances of up to `top` matches within `threshold`, nearest first."""
    parts = executor.slots * ceil(len(windows) / TASK_WINDOWS / executor.slots)
    edges = np.linspace(
        0, len(windows), min(parts, ceil(len(windows) / PIECE_WINDOWS)) + 1, dtype=int
    )
    asked = query, exclusion, top, threshold
    with executor.stage("exact"):
        found = executor.compute(
            [
                task(_candidates, windows.part(start, stop), usable[start:stop], *asked)
                for start, stop in pairwise(edges)
            ]
        )
    offsets = np.concatenate([start + own for start, (own, _) in zip(edges, found, strict=False)])
    distances = np.concatenate([own for _, own in found])
    chosen = choose_apart(offsets, np.argsort(distances, kind="stable"), exclusion, top)
    return offsets[chosen], distances[chosen]


def choose_apart(
    offsets: np.ndarray, order: np.ndarray, exclusion: int, top: int | None
) -> np.ndarray:
    """Go through `offsets` in `order`, and take each that is not in the zone of one taken."""
    free, chosen = np.ones(offsets.max(initial=0) + 1, bool), list[int]()
    for start in range(0, len(order), 1024):
        some = order[start : start + 1024]
        for place in some[free[offsets[some]]].tolist():
            if len(chosen) == top:
                return np.array(chosen, int)
            if free[offset := offsets[place]]:
                free[max(0, offset - exclusion) : offset + exclusion + 1] = False
                chosen.append(place)
    return np.array(chosen, int)


def distance_bounds(windows: Windows, usable: np.ndarray, query: Windows) -> np.ndarray:
    """Return a distance profile, lowered by what rounding may have added to it."""
    gains, bounds = gains_of([windows, query]), np.empty(len(windows))
    source, step = Moments.of(query, gains, np.ones(1, bool)), max(PIECE_WINDOWS, 32 * query.width)
    with np.errstate(all="ignore"):
        for start in range(0, len(windows), step):
            own = slice(start, start + step)
            series = Stretches.of(windows.part(own.start, own.stop), gains, usable[own])
            shape = series.query(source, 0)
            np.concatenate(
                [series.lower_bounds(shape, k) for k in range(len(series))], out=bounds[own]
            )
    return bounds


def _candidates(
    windows: Windows,
    usable: np.ndarray,
    query: Windows,
    exclusion: int,
    top: int | None,
    threshold: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Score those windows of a part of the series that may be matches."""
    bounds, between = distance_bounds(windows, usable, query), distances_between(windows, query)
    size = 2 * exclusion + 1
    if top is not None and 2 * top <= len(bounds) // size:
        # A match rules out windows of at most two blocks of this size. So if 2 * top blocks each
        # have a window within some distance, there are `top` matches within it.
        blocks = bounds[: len(bounds) // size * size].reshape(-1, size)
        best = blocks.argmin(axis=1) + size * np.arange(len(blocks))
        best = best[np.argpartition(bounds[best], 2 * top - 1)[: 2 * top]]
        if usable[best].all():
            threshold = min(threshold, between(best, np.zeros_like(best)).max())
    offsets = np.flatnonzero((bounds <= threshold) & usable)
    distances = between(offsets, np.zeros_like(offsets))
    return offsets[distances <= threshold], distances[distances <= threshold]
