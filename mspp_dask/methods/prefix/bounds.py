"""Turns a bound on the loss into the least product that two rows need to be within it.

The index works with *weights*: the sizes of a row's values, scaled so that the row is at most 1
long, and rounded up. A row's `size` is the length that this scaling took away. The product of two
rows of weights bounds that of the rows themselves, whatever their signs.
"""

from typing import NamedTuple

import numpy as np

from mspp_dask.simd.jit import kernel
from mspp_dask.spaces.sparse.kernels import EUCLIDEAN, HAMMING, JACCARD
from mspp_dask.spaces.sparse.scores import Measure

MARGIN = 1e-9  # For the rounding of terms that may cancel.


class Extent(NamedTuple):
    """The ranges of the sizes and of the offsets of some rows."""

    least_size: float = 0.0
    most_size: float = np.inf
    least_offset: float = 0.0
    most_offset: float = 0.0


@kernel(allocates=False)
def _distance(bound: float, kind: int) -> float:
    return (np.sqrt(bound) if kind == HAMMING else bound) * (1 + MARGIN)


@kernel(allocates=False)
def needed(measure: Measure, bound: float, size: float, other_size: float, offsets: float) -> float:
    """Return the least product of weights for two rows whose offsets multiply to `offsets`."""
    if measure.kind in (EUCLIDEAN, HAMMING):
        reach = _distance(bound, measure.kind)
        need = (size / other_size + other_size / size - (reach / size) * (reach / other_size)) / 2
    elif measure.kind == JACCARD:
        need = -bound / (1 - min(bound, 0.0)) * (size / other_size + other_size / size)
    else:
        shift = -abs(offsets) if measure.absolute else offsets
        need = (shift - MARGIN * abs(shift) - bound) / size / other_size
    return need if need > 0 else 0.0  # Extreme sizes give NaN, and so need nothing.


@kernel(allocates=False)
def least_needed(
    measure: Measure, bound: float, size: float, offset: float, others: Extent
) -> float:
    """Return the least product of weights for one row and any of the `others`."""
    easiest = size
    if measure.kind in (EUCLIDEAN, HAMMING):
        easiest *= np.sqrt(max(1 - (_distance(bound, measure.kind) / size) ** 2, 0.0))
    easiest = min(max(easiest, others.least_size), others.most_size)
    offsets = offset * others.least_offset, offset * others.most_offset
    hardest = max(abs(offsets[0]), abs(offsets[1])) if measure.absolute else min(offsets)
    return needed(measure, bound, size, easiest, hardest)
