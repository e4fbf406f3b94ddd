"""Arithmetic that several applications do on blocks of rows."""

import numpy as np

from mspp_dask.spaces.base import Space
from mspp_dask.spaces.dense.projection import normalised_rows
from mspp_dask.spaces.row_states import INCOMPLETE


def rounded(values: np.ndarray, bits: int) -> np.ndarray:
    """Round to `bits` significant bits, so that the order of summation no longer shows."""
    digits, exponents = np.frexp(values)
    return np.ldexp(np.rint(digits * 2**bits), exponents - bits)


def euclidean_rows(values: np.ndarray, space: Space) -> np.ndarray:
    """Transform prepared rows so that Euclidean distance ranks pairs as the metric does.

    Rows that have no score, such as constant ones under a correlation, become NaN.
    """
    if space.settings.is_distance:
        return values
    states, normalisations, _ = space.describe(values)
    values = normalised_rows(values, normalisations)
    values[states > INCOMPLETE] = np.nan
    return values
