"""The paper's first step: k-means++ on the values of each attribute."""

import warnings

import numpy as np

from mspp_dask.kernels.rows import COMPLETE
from mspp_dask.stages.encoders import mapped_rows
from mspp_dask.stages.measure import Held, Measure


def cluster_edges(
    samples: list[Held], measure: Measure, columns: slice, levels: int, seed: int
) -> np.ndarray:
    """For each of `columns`, the values at which one cluster ends and the next begins."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    parts = []
    for held in samples:
        values = held.take()
        states, shapes, _ = measure.describe(values)
        parts.append(mapped_rows(values[:, columns], shapes)[states == COMPLETE])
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
