"""Kernels on single dense rows: normalising, checking, hashing and ranking them.

A row's *normalisation* is `(shift, mean, scale)`, and the normalised row is
`((x - shift) - mean) * scale`. The shift is one of the row's own values, and subtracting it first
keeps the row exact under any offset.
"""

import numpy as np

from mspp_dask.simd.jit import kernel
from mspp_dask.simd.scalars import add_product
from mspp_dask.spaces.row_states import EMPTY, FLAT, INCOMPLETE, INFINITE

EUCLIDEAN, COSINE, PEARSON, SPEARMAN = range(4)

LARGEST = 1e300  # Beyond it differences and sums could overflow.
GRID = 2.0**46  # Unit rows that agree to 1 / GRID in every attribute count as equal.


@kernel
def row_normalisation(x: np.ndarray, kind: int) -> tuple[float, float, float]:
    """Return a row's normalisation. The scale is 0 for a flat row, and NaN if it holds NaN."""
    if kind == EUCLIDEAN:
        return 0.0, 0.0, 1.0
    shift = mean = 0.0
    if kind != COSINE:
        shift = np.float64(x[0])
        for k in range(len(x)):
            mean = add_product(mean, x[k] - shift, 1.0)
        mean /= len(x)
    for zoom in (1.0, 2.0**-600, 2.0**600):
        squares = 0.0
        for k in range(len(x)):
            value = ((x[k] - shift) - mean) * zoom
            squares = add_product(squares, value, value)
        if 1e-250 < squares < 1e300 or squares != squares:
            return shift, mean, zoom / np.sqrt(squares)
    return shift, mean, 0.0


@kernel
def _row_hash(bits: np.ndarray, salts: np.ndarray) -> tuple[np.uint64, np.uint64]:
    first = second = np.uint64(0)
    for k in range(len(bits)):
        word = bits[k] ^ salts[k]
        word = (word ^ (word >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        word = (word ^ (word >> np.uint64(29))) * np.uint64(0xD1342543DE82EF95)
        first += word ^ (word >> np.uint64(32))
        second += word * (salts[k] | np.uint64(1))
    return first, second


@kernel
def describe_rows(
    values: np.ndarray, kind: int, min_overlap: int, salts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's state, normalisation and 128-bit hash.

    An incomplete row is normalised by the values that it has. Rows with one hash score alike.
    """
    count, width = values.shape
    states = np.zeros(count, np.uint8)
    normalisations = np.zeros((count, 3))
    hashes = np.zeros((count, 2), np.uint64)
    row, present = np.empty(width), np.empty(width)
    bits = row.view(np.uint64)
    for r in range(count):
        odd = 0
        for k in range(width):
            row[k] = values[r, k] + 0.0  # Turns -0 into 0.
            odd += not abs(row[k]) <= LARGEST
        held = width
        if odd:
            states[r], held = INCOMPLETE, 0
            for k in range(width):
                if row[k] == row[k]:
                    present[held] = row[k]
                    held += 1
                else:
                    row[k] = np.nan
            if width - held < odd:
                states[r] = INFINITE
                continue
        if held < min_overlap:
            states[r] = EMPTY
            continue
        shift, mean, scale = row_normalisation(present[:held] if odd else row, kind)
        if not 0 < scale < np.inf:
            states[r] = FLAT
            continue
        normalisations[r, 0], normalisations[r, 1], normalisations[r, 2] = shift, mean, scale
        if kind != EUCLIDEAN and not odd:
            for k in range(width):
                row[k] = np.rint(((row[k] - shift) - mean) * scale * GRID) + 0.0
        hashes[r, 0], hashes[r, 1] = _row_hash(bits, salts)
    return states, normalisations, hashes


@kernel
def average_ranks(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Rank each row from 1, given its `argsort`. Ties share their mean; NaN and infinity stay."""
    ranks = np.empty(values.shape, np.float32)
    for r in range(len(values)):
        start = 0
        while start < values.shape[1]:
            value, stop = values[r, order[r, start]], start + 1
            while stop < values.shape[1] and values[r, order[r, stop]] == value:
                stop += 1
            for k in range(start, stop):
                ranks[r, order[r, k]] = (start + stop + 1) / 2 if np.isfinite(value) else value
            start = stop
    return ranks
