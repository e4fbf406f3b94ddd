"""Functions that rows may go through before they are compared. Each returns floats.

NaN stays NaN. A value that a transform cannot take becomes infinite, which stops the search.
"""

import numpy as np

from mspp_dask.spaces.row_kernels import average_ranks


def log1p(values: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log1p(np.maximum(values, -1, dtype=np.float64))


def ranks(values: np.ndarray) -> np.ndarray:
    return average_ranks(values, np.argsort(values, axis=1, stable=values.itemsize == 1))


def biweights(values: np.ndarray) -> np.ndarray:
    """Centre each row on its median, and weight it by Tukey's biweight.

    The weight falls to 0 at nine median deviations. Where that deviation is 0, the row is centred
    on its mean, as for Pearson's correlation. That is WGCNA's default.
    """
    finite = np.isfinite(values)
    counts = np.maximum(np.count_nonzero(finite, axis=1), 1)[:, None]

    def medians(rows: np.ndarray) -> np.ndarray:
        middle = np.take_along_axis(np.sort(rows, axis=1), np.hstack([counts - 1, counts]) // 2, 1)
        return middle.mean(axis=1, keepdims=True)

    steps = np.where(finite, values, np.float64("nan"))
    steps -= medians(steps)
    deviations = medians(np.abs(steps))
    flat = deviations[:, 0] == 0
    steps[flat] -= np.nansum(steps[flat], axis=1, keepdims=True) / counts[flat]
    deviations[flat] = np.inf
    weights = 1 - np.minimum(np.abs(steps) / (9 * deviations), 1) ** 2
    return np.where(finite, steps * weights * weights, values)
