"""What rows may go through before they are compared. Each gives float32 or float64 rows.

NaN stays NaN. A value that a transform cannot take becomes infinite, which is reported.
"""

import numpy as np

from mspp_dask.kernels.rows import average_ranks


def log1p(values: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log1p(np.maximum(values, -1, dtype=np.float64))


def ranks(values: np.ndarray) -> np.ndarray:
    return average_ranks(values, np.argsort(values, axis=1, stable=values.itemsize == 1))
