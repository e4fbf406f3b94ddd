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
