"""Arithmetic that several applications do on blocks of rows."""

import numpy as np

from mspp_dask.kernels.rows import INCOMPLETE
from mspp_dask.stages.encoders import mapped_rows
from mspp_dask.stages.measure import Measure


def rounded(values: np.ndarray, bits: int) -> np.ndarray:
    """To so many significant bits, which hides the order in which a sum was taken."""
    digits, exponents = np.frexp(values)
    return np.ldexp(np.rint(digits * 2**bits), exponents - bits)


def euclidean_rows(block: np.ndarray, measure: Measure) -> np.ndarray:
    """Rows where the metric is Euclidean distance. Those that have no such place are NaN."""
    values = measure.prepare(block)
    if not measure.unit:
        return values
    states, shapes, _ = measure.describe(values)
    values = mapped_rows(values, shapes)
    values[states > INCOMPLETE] = np.nan
    return values
