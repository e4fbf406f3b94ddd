"""The filter kernel that updates the products of windows along a bundle of diagonals."""

import numpy as np

from mspp_dask.simd.jit import kernel

LAGS = 256  # Diagonals side by side. Every array has as many spare places at either end.

Terms = tuple[np.ndarray, np.ndarray, np.ndarray]  # A series, and two numbers for each window.


@kernel(fastmath={"contract"})
def filter_diagonals(
    left: Terms,
    right: Terms,
    width: int,
    factor: float,
    slack: float,
    lag: int,
    start: int,
    stop: int,
    out: np.ndarray,
    enough: int,
) -> tuple[int, int]:
    """List the windows i from `start` and j from `i + lag` whose product is at least
    `p[i] * q[j] + factor * s[i] * t[j] - slack`, which a NaN rules out.

    Stops at the row `stop`, or once there are `enough`. Returns the next row and their number.
    """
    (x, p, s), (y, q, t) = left, right
    products, count = np.zeros(LAGS), 0
    for step in range(LAGS + start - 1, LAGS + start - 1 + width):
        value, others = x[step], y[step + lag :]
        for k in range(len(products)):
            products[k] += value * others[k]
    for i in range(start, stop):
        row, column = LAGS + i, LAGS + i + lag
        gone, others_gone = x[row - 1], y[column - 1 :]
        new, others_new = x[row + width - 1], y[column + width - 1 :]
        a, firsts, b, seconds = p[row], q[column:], factor * s[row], t[column:]
        passed = 0
        for k in range(len(products)):
            product = products[k] + new * others_new[k] - gone * others_gone[k]
            products[k] = product
            passed |= product >= a * firsts[k] + (b * seconds[k] - slack)
        if passed:
            for k in range(len(products)):
                out[0, count], out[1, count] = i, i + lag + k
                count += products[k] >= a * firsts[k] + (b * seconds[k] - slack)
            if count >= enough:
                return i + 1, count
    return stop, count
