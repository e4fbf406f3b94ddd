"""Kernels that normalise windows, score pairs of them, and take the moments of all at once."""

import numpy as np

from mspp_dask.simd.jit import kernel
from mspp_dask.simd.scalars import add_product
from mspp_dask.spaces.row_kernels import PEARSON, row_normalisation


@kernel
def window_moments(x: np.ndarray, width: int, leads: np.ndarray, spreads: np.ndarray) -> None:
    """Write each window's first value less its mean, and its sum of squares about the mean.

    The series is cut into blocks as long as a window, and a window is the end of one block and the
    start of the next. Values are measured from the last of the first block, which is in the window.
    So no value outside a window adds to its rounding error, and neither does an offset. The sum is
    0 only for a constant window, and NaN if it is too small or too large to be accurate.
    """
    tails = np.empty((width, 3))
    for start in range(0, len(leads), width):
        anchor = x[start + width - 1]
        total = squares = sizes = 0.0
        for k in range(width - 1, -1, -1):
            value = x[start + k] - anchor
            total, squares, sizes = total + value, squares + value * value, sizes + abs(value)
            tails[k, 0], tails[k, 1], tails[k, 2] = total, squares, sizes
        total = squares = sizes = 0.0
        for k in range(min(width, len(leads) - start)):
            value = x[start + width - 1 + k] - anchor
            total, squares, sizes = total + value, squares + value * value, sizes + abs(value)
            mean = (tails[k, 0] + total) * (1 / width)
            spread = tails[k, 1] + squares - mean * mean * width
            usable = 1e-250 < spread < 1e250 or tails[k, 2] + sizes == 0
            leads[start + k] = (x[start + k] - anchor) - mean
            spreads[start + k] = spread if usable else np.nan


@kernel(inline="always")
def _normalisation(x: np.ndarray, known: np.ndarray) -> tuple[float, float]:
    """Return the mean of a window less its first value, and the inverse of its deviation."""
    if known[1] == 0:
        _, known[0], scale = row_normalisation(x, PEARSON)
        known[1] = scale * np.sqrt(len(x))
    return known[0], known[1]


@kernel
def normalised_windows(series: np.ndarray, width: int, rows: np.ndarray) -> np.ndarray:
    """Return the z-normalised windows at the offsets `rows`, by row, channel and position."""
    out, known = np.empty((len(rows), len(series), width)), np.zeros(2)
    for r in range(len(rows)):
        for c in range(len(series)):
            x, known[1] = series[c, rows[r] : rows[r] + width], 0
            mean, scale = _normalisation(x, known)
            for k in range(width):
                out[r, c, k] = ((x[k] - x[0]) - mean) * scale
    return out


@kernel
def window_distances(
    left: np.ndarray,
    right: np.ndarray,
    width: int,
    left_known: np.ndarray,
    right_known: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
) -> np.ndarray:
    """Return the distances of the windows `a` of `left` to the windows `b` of `right`.

    The tables of normalisations start as zeros and are filled in as windows are met. If they are
    empty, windows are compared raw. A distance does not depend on which window is on the left.
    """
    distances = np.empty(len(a))
    for p in range(len(a)):
        for zoom in (1.0, 2.0**-600, 2.0**600):
            squares = 0.0
            for c in range(len(left)):
                x, y = left[c, a[p] : a[p] + width], right[c, b[p] : b[p] + width]
                if len(left_known):
                    x_mean, x_scale = _normalisation(x, left_known[a[p], c])
                    y_mean, y_scale = _normalisation(y, right_known[b[p], c])
                    x_first, y_first = x[0], y[0]
                    for k in range(width):
                        step = ((x[k] - x_first) - x_mean) * x_scale
                        step -= ((y[k] - y_first) - y_mean) * y_scale
                        squares = add_product(squares, step, step)
                else:
                    for k in range(width):
                        step = (x[k] - y[k]) * zoom
                        squares = add_product(squares, step, step)
            if len(left_known) or 1e-250 < squares < np.inf or squares != squares:
                break
        distances[p] = np.sqrt(squares) / zoom
    return distances
