"""Kernels on single sparse rows: measuring, checking and hashing them.

A row's *moments* are `(zoom, squares, offset)`. `zoom` is a power of two, and 1 unless the values
are extreme. `squares` is the sum of the squares of the row times `zoom`, taken about the mean for
Pearson; it is NaN if a value is missing. `offset` is the mean over the standard deviation for
Pearson, and 0 otherwise.
"""

from typing import NamedTuple

import numpy as np

from mspp_dask.simd.jit import kernel
from mspp_dask.spaces.row_kernels import GRID, LARGEST
from mspp_dask.spaces.row_states import (
    COMPLETE,
    EMPTY,
    FLAT,
    INCOMPLETE,
    INFINITE,
    NEGATIVE,
    NOT_BITS,
)

EUCLIDEAN, COSINE, PEARSON, DOT, JACCARD, HAMMING = range(6)  # The last two only count attributes.
ZOOM, SQUARES, OFFSET = range(3)


class Rows(NamedTuple):
    """The arrays of a CSR matrix with ascending indices and no stored zeros, and its moments."""

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray
    moments: np.ndarray


@kernel(allocates=False)
def spread_of(x: np.ndarray, zeros: int, centred: bool) -> tuple[float, float, float]:
    """Return the zoom, the squares and the mean of the values `x` and of so many `zeros`."""
    mean = 0.0
    if centred and len(x):
        shift = 0.0 if zeros else x[0]  # It makes the mean of a constant row exact.
        for k in range(len(x)):
            mean += x[k] - shift
        mean = shift + mean / (len(x) + zeros)
    for zoom in (1.0, 2.0**-450, 2.0**450, 2.0**-900, 2.0**900):
        squares = zeros * (mean * zoom) ** 2 if zeros else 0.0
        for k in range(len(x)):
            squares += ((x[k] - mean) * zoom) ** 2
        if 1e-150 < squares < 1e150 or squares != squares:
            break
    return zoom, squares, mean


@kernel
def row_moments(indptr: np.ndarray, data: np.ndarray, width: int, kind: int) -> np.ndarray:
    moments = np.zeros((len(indptr) - 1, 3))
    for r in range(len(moments)):
        count = indptr[r + 1] - indptr[r]
        zoom, squares, mean = 1.0, float(count), 0.0
        if kind < JACCARD:
            x = data[indptr[r] : indptr[r + 1]]
            zoom, squares, mean = spread_of(x, width - count, kind == PEARSON)
        moments[r, ZOOM], moments[r, SQUARES] = zoom, squares
        if mean:
            moments[r, OFFSET] = mean * zoom * np.sqrt(width / squares)
    return moments


@kernel(inline="always")
def _mixed(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(29))) * np.uint64(0xD1342543DE82EF95)
    return word ^ (word >> np.uint64(32))


@kernel
def describe_rows(
    rows: Rows, width: int, kind: int, min_overlap: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's state and 128-bit hash. Rows with one hash score alike."""
    indptr, indices, data, moments = rows
    states = np.zeros(len(moments), np.uint8)
    hashes = np.zeros((len(moments), 2), np.uint64)
    has_direction = kind in (COSINE, PEARSON)
    for r in range(len(moments)):
        squares, state, missing = moments[r, SQUARES], COMPLETE, 0
        scale = moments[r, ZOOM] / np.sqrt(squares)
        first = second = np.uint64(0)
        for k in range(indptr[r], indptr[r + 1]):
            value = data[k]
            if value != value:
                value, missing = np.nan, missing + 1
            elif abs(value) > LARGEST:
                state = INFINITE
            elif kind == HAMMING and value != 1:
                state = NOT_BITS
            elif kind == JACCARD:
                value, state = 1.0, NEGATIVE if value < 0 else state
            elif has_direction and squares == squares:
                value = np.rint(value * scale * GRID)
            salt = _mixed(np.uint64(indices[k] + 1))
            word = _mixed(np.float64(value).view(np.uint64) ^ salt)
            first, second = first + word, second + _mixed(word + salt)
        if state == COMPLETE and missing:
            x = data[indptr[r] : indptr[r + 1]]
            squares = spread_of(x[x == x], width - len(x), kind == PEARSON)[1]
            state = EMPTY if width - missing < min_overlap else INCOMPLETE
        if state <= INCOMPLETE and not squares and (has_direction or kind == JACCARD):
            state = FLAT
        states[r], hashes[r, 0], hashes[r, 1] = state, first, second
    return states, hashes
