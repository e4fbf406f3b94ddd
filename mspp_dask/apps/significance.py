"""P-values for correlations, of sparse genes too, and false discovery rates."""

import numpy as np
from scipy.special import betainc, gammaincc

from mspp_dask.apps.numerics import euclidean_rows
from mspp_dask.apps.points import Edges
from mspp_dask.search.points import Points
from mspp_dask.spaces.base import Space
from mspp_dask.spaces.residuals.space import ResidualSpace

LEAST_SKEW = 0.1  # Below this, the correlation of unrelated genes is close enough to normal.


def student_p_values(r: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Two-sided p-values from Student's t. Without a degree of freedom, the p-value is 1."""
    return np.where(degrees > 0, betainc(np.maximum(degrees, 1) / 2, 0.5, (1 - r) * (1 + r)), 1.0)


def sparse_p_values(
    points: Points, seen: np.ndarray, edges: Edges, lost_degrees: int = 0
) -> np.ndarray:
    """Two-sided p-values for pairs of genes seen in under half of the samples; 0 for other pairs.

    Two such genes that meet in a few samples by chance correlate far more than normal theory
    allows. Under random permutation of the samples, their correlation has mean 0, variance
    1 / (n - 1), and a skewness that follows from the third moments of the two. The p-value is the
    tail of the gamma distribution with those three moments. Covariates lower n by the degrees of
    freedom that they take.
    """
    (i, j, r), n = edges, points.space.attributes
    p_values = np.zeros(len(r))
    sparse = np.flatnonzero((2 * seen[i] < n) & (2 * seen[j] < n))
    if not len(sparse):
        return p_values
    genes, ends = np.unique(np.r_[i[sparse], j[sparse]], return_inverse=True)
    moments = []
    for own in filter(len, np.split(genes, np.searchsorted(genes, points.starts[1:-1]))):
        chosen = Points([points.take(own)], points.settings, points.executor, space=points.space)
        moments += chosen.per_row("encode", _third_moments, points.space)
    cubes, n = np.concatenate(moments)[ends].reshape(2, -1), max(3, n - lost_degrees)
    skew = np.sign(r[sparse]) * cubes[0] * cubes[1] * n * np.sqrt(n - 1) / (n - 2)
    skewed, shape = sparse[skew > LEAST_SKEW], 4 / skew[skew > LEAST_SKEW] ** 2
    tails = gammaincc(shape, shape + np.abs(r[skewed]) * np.sqrt((n - 1) * shape))
    p_values[skewed] = np.minimum(2 * tails, 1)
    return p_values


def _third_moments(block: np.ndarray, space: Space) -> tuple[np.ndarray]:
    """The sum of cubes of each row, after it is centred and scaled to length 1."""
    if isinstance(space, ResidualSpace):
        return (space.third_moments(block),)
    rows = euclidean_rows(space.prepare(block), space)
    return (np.nan_to_num(rows * rows * rows).sum(axis=1, dtype=np.float64),)


def q_values(p_values: np.ndarray, tested: int) -> np.ndarray:
    """Benjamini and Hochberg's, with the tested pairs that are not listed at a p-value of 1."""
    order = np.argsort(p_values)[::-1]
    scaled = p_values[order] * tested / np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.minimum.accumulate(scaled), 1)
    return adjusted
