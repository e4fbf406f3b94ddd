"""The paper's code, and the k-means clustering of each attribute that it is made from."""

import warnings
from dataclasses import dataclass
from math import ceil

import numpy as np

from mspp_dask.execution.tasks import task
from mspp_dask.search.points import Points
from mspp_dask.spaces.base import RowView, Space
from mspp_dask.spaces.dense.projection import PIECE_VALUES, normalised_rows
from mspp_dask.spaces.encoders import BinaryCode
from mspp_dask.spaces.row_states import COMPLETE

CLUSTER_VALUES = 2**25  # A larger input is clustered on an even spread of its rows.


@dataclass(frozen=True, eq=False)
class OneHotCode(BinaryCode):
    """For each attribute, one bit for each cluster of its values."""

    edges: np.ndarray  # Of shape (attributes, levels - 1): the midpoints between sorted centres.
    length: int
    seed: tuple[int, ...]

    def encode(self, values: np.ndarray, normalisations: np.ndarray, out: np.ndarray) -> None:
        starts = (self.edges.shape[1] + 1) * np.arange(len(self.edges))
        height = max(1, 8 * PIECE_VALUES // self.length)
        for start in range(0, len(values), height):
            rows = slice(start, start + height)
            normalised = normalised_rows(values[rows], normalisations[rows])
            clusters = np.count_nonzero(normalised[:, :, None] > self.edges, axis=2)
            bits = np.zeros((len(normalised), 32 * self.words), bool)
            np.put_along_axis(bits, starts + clusters, True, axis=1)
            out[rows] = np.packbits(bits, axis=1, bitorder="little").view(np.uint32)


def fit_code(points: Points, levels: int) -> OneHotCode:
    """Cluster the values of each attribute into so many `levels`."""
    space, executor, seed = points.space, points.executor, points.space.settings.seed
    ids = np.arange(0, points.count, ceil(points.count * space.attributes / CLUSTER_VALUES))
    step = ceil(space.attributes / (2 * executor.slots))
    with executor.stage("cluster"):
        sets = np.split(ids, np.searchsorted(ids, points.starts[1:-1]))
        views = [points.view(own) for own in sets if len(own)]
        tasks = [
            task(_cluster_edges, views, space, slice(k, k + step), levels, seed)
            for k in range(0, space.attributes, step)
        ]
        edges = np.concatenate(executor.compute(tasks))
    return OneHotCode(edges, space.attributes * levels, (seed,))


def _cluster_edges(
    samples: list[RowView], space: Space, columns: slice, levels: int, seed: int
) -> np.ndarray:
    """Return for each of `columns` the values at which one cluster ends and the next begins."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    parts = []
    for view in samples:
        values = view.take()
        states, normalisations, _ = space.describe(values)
        parts.append(normalised_rows(values[:, columns], normalisations)[states == COMPLETE])
    attributes = np.concatenate(parts).T
    edges = np.full((len(attributes), levels - 1), np.inf)
    # One thread, since the order of k-means' sums would otherwise vary from run to run.
    with threadpool_limits(1, "openmp"), warnings.catch_warnings(action="ignore"):
        for row, attribute in zip(edges, attributes, strict=True):
            centres = np.unique(attribute)
            if len(centres) > levels:
                model = KMeans(levels, n_init=1, random_state=seed % 2**32).fit(attribute[:, None])
                centres = np.sort(model.cluster_centers_.ravel())
            row[: max(len(centres) - 1, 0)] = (centres[1:] + centres[:-1]) / 2
    return edges
