"""The kernel that scores pairs of dense rows by their inner product, in float64."""

import numpy as np

from mspp_dask.simd.jit import kernel
from mspp_dask.simd.scalars import add_product


@kernel
def inner_products(left: np.ndarray, right: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    scores = np.empty(len(a))
    for p in range(len(a)):
        x, y, total = left[a[p]], right[b[p]], 0.0
        for k in range(len(x)):
            total = add_product(total, np.float64(x[k]), np.float64(y[k]))
        scores[p] = total + 0.0
    return scores
