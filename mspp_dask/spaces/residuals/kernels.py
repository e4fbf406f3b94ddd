"""Kernels on the Pearson residuals of sparse rows of counts, which never store a dense row.

A count x with the expected value m has the residual x / s - m / s, where s is the standard
deviation at m. The first term is the *spike*, which is sparse. The second is the *baseline*, which
is the same in all columns of one depth. So it is worked out once for each *level* of depth.

Rows are given as `(indptr, indices, data)`, and the model as `(depths, levels, sizes, theta,
least variance)`: the depth at each level, the level of each column, and the columns in each level.
"""

from typing import Any

import numpy as np

from mspp_dask.simd.jit import kernel

TOTAL, SQUARES, CUBES, BASELINE_SQUARES, SPIKE_SQUARES = range(SUMS := 5)
FAST = {"reassoc", "contract"}


@kernel(fastmath=FAST)
def fill_baseline(
    counts: np.ndarray, model: Any, baseline: np.ndarray, scales: np.ndarray
) -> float:
    """Fill in a row's baseline and 1 / s at each level, and return the row's total."""
    depths, _, _, theta, least = model
    total = 0.0
    for k in range(len(counts)):
        total += counts[k]
    for d in range(len(depths)):
        expected = total * depths[d]
        scales[d] = 1 / np.sqrt(max(expected * (1 + expected * (1 / theta)), least))
        baseline[d] = -expected * scales[d]
    return total


@kernel(fastmath=FAST)
def sum_rows(
    rows: Any, chosen: np.ndarray, model: Any, basis: np.ndarray, level_basis: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the `SUMS` of some rows, and their baselines and spikes in the columns of `basis`.

    Each row of `level_basis` is one of those vectors, summed over each level.
    """
    (indptr, indices, data), (depths, levels, sizes, _, _) = rows, model
    sums, axes = np.zeros((len(chosen), SUMS)), basis.shape[1]
    of_baseline, of_spikes = np.zeros((len(chosen), axes)), np.zeros((len(chosen), axes))
    baseline, scales = np.empty(len(depths)), np.empty(len(depths))
    for r, row in enumerate(chosen):
        columns, counts = (
            indices[indptr[row] : indptr[row + 1]],
            data[indptr[row] : indptr[row + 1]],
        )
        sums[r, TOTAL] = fill_baseline(counts, model, baseline, scales)
        squares = cubes = spikes = 0.0
        for d in range(len(depths)):
            squares += sizes[d] * baseline[d] ** 2
            cubes += sizes[d] * baseline[d] ** 3
        sums[r, BASELINE_SQUARES] = squares
        for axis in range(axes):
            product = 0.0
            for d in range(len(depths)):
                product += baseline[d] * level_basis[axis, d]
            of_baseline[r, axis] = product
        for k, column in enumerate(columns):
            low, spike = baseline[levels[column]], counts[k] * scales[levels[column]]
            squares += (low + spike) ** 2 - low**2
            cubes += (low + spike) ** 3 - low**3
            spikes += spike**2
            for axis in range(axes):
                of_spikes[r, axis] += spike * basis[column, axis]
        sums[r, SQUARES], sums[r, CUBES], sums[r, SPIKE_SQUARES] = squares, cubes, spikes
    return sums, of_baseline, of_spikes


@kernel(fastmath=FAST)
def residual_products(
    left: Any, right: Any, a: np.ndarray, b: np.ndarray, model: Any
) -> np.ndarray:
    """Multiply rows `a` of `left` with rows `b` of `right`. Equal `a` in a run share their work."""
    depths, levels, sizes, _, _ = model
    products, spikes = np.empty(len(a)), np.empty(len(levels))
    own, by_level = np.empty(len(depths)), np.empty(len(depths))
    baseline, scales = np.empty(len(depths)), np.empty(len(depths))
    for p in range(len(a)):
        if p == 0 or a[p] != a[p - 1]:
            start, stop = left[0][a[p]], left[0][a[p] + 1]
            fill_baseline(left[2][start:stop], model, own, scales)
            spikes.fill(0)
            for d in range(len(depths)):
                by_level[d] = own[d] * sizes[d]
            for k in range(start, stop):
                column = left[1][k]
                spikes[column] = left[2][k] * scales[levels[column]]
                by_level[levels[column]] += spikes[column]
        start, stop = right[0][b[p]], right[0][b[p] + 1]
        fill_baseline(right[2][start:stop], model, baseline, scales)
        product = 0.0
        for d in range(len(depths)):
            product += by_level[d] * baseline[d]
        for k in range(start, stop):
            column = right[1][k]
            product += (own[levels[column]] + spikes[column]) * right[2][k] * scales[levels[column]]
        products[p] = product
    return products
