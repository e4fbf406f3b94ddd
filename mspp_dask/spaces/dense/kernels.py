"""Kernels that project dense rows, and pack the results as hash codes or as coordinates."""

import numpy as np

from mspp_dask.simd.dots import add_dots, add_half_dots
from mspp_dask.simd.hamming import positive_bits
from mspp_dask.simd.jit import kernel
from mspp_dask.simd.quantised import quantise
from mspp_dask.simd.scalars import add_product
from mspp_dask.simd.vectors import DOT_ROWS, HALF_LEAF, LEAF, ROUNDING, SLAB

BAND = 16 * DOT_ROWS  # Rows that share one load of a slab of weights.
# Products in float32 cannot tell apart squared distances below this share of the squared norms.
TIGHT = np.float32(1e-3)


def projection_error(attributes: int) -> float:
    """Bound the error of `project`, as a share of the sum of its terms' absolute values."""
    return (min(attributes, SLAB) + attributes // SLAB + 8) * ROUNDING


def filter_rounding(words: int) -> float:
    """Bound the error of a squared distance in the filter, as a share of the squared norms."""
    return 2 * projection_error(words)


@kernel
def centre_rows(
    values: np.ndarray,
    normalisations: np.ndarray,
    centre: np.ndarray,
    gain: float,
    clamp: float,
    out: np.ndarray,
) -> np.ndarray:
    """Write `(normalised row - centre) * gain` to `out`, with 0 for NaN, and return the norms.

    Values are clamped, which moves no two rows apart.
    """
    norms = np.empty(len(values))
    for r in range(len(values)):
        shift, mean, scale = normalisations[r, 0], normalisations[r, 1], normalisations[r, 2]
        squares = 0.0
        for k in range(values.shape[1]):
            value = (((values[r, k] - shift) - mean) * scale - centre[k]) * gain
            value = value if value == value else 0.0
            value = value if value < clamp else clamp
            value = value if value > -clamp else -clamp
            squares = add_product(squares, value, value)
            out[r, k] = value
        norms[r] = np.sqrt(squares)
    return norms


@kernel
def project(centred: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to `centred`, whose height is a multiple of DOT_ROWS, times `weights` in leaves.

    `out` has the columns of all the leaves, or of half the first.
    """
    height, width = centred.shape
    columns, rows = out.shape[1], np.arange(height) * width
    for top in range(0, height, BAND):
        out[top : top + BAND] = 0
        for leaf in range(len(weights)):
            for k in range(0, width, SLAB):
                start, depth = (leaf * width + k) * LEAF, min(SLAB, width - k)
                for r in range(top, min(top + BAND, height), DOT_ROWS):
                    at = r * columns + leaf * LEAF
                    if columns == HALF_LEAF:
                        add_half_dots(
                            centred, rows, r, k, 1, weights, start, depth, out, at, columns
                        )
                    else:
                        add_dots(centred, rows, r, k, 1, weights, start, depth, out, at, columns)


@kernel
def pack_signs(projected: np.ndarray, codes: np.ndarray) -> None:
    for r in range(len(codes)):
        for word in range(codes.shape[1]):
            codes[r, word] = positive_bits(projected, r * projected.shape[1] + 32 * word)


@kernel
def pack_coordinates(
    heads: np.ndarray,
    norms: np.ndarray,
    depth: int,
    fine: int,
    error: float,
    rounding: float,
    with_residual: bool,
    out: np.ndarray,
) -> None:
    """Write the first `depth` projections in `heads` as the reduced points of `pca_bound.py`.

    All but the first `fine` are quantised. A row's projections are off by at most `error` times its
    norm, and `rounding` is the `filter_rounding` of a reduced point.
    """
    for r in range(len(out)):
        squares = kept = 0.0
        for k in range(depth if with_residual else 0):
            squares = add_product(squares, np.float64(heads[r, k]), np.float64(heads[r, k]))
        rest, slack = 0.0, error * norms[r]
        if with_residual and norms[r] > 0:
            rest, doubt = np.sqrt(max(norms[r] ** 2 - squares, 0)), 3 * slack * norms[r]
            slack += doubt / max(rest, np.sqrt(doubt))
        for k in range(fine):
            out[r, k] = heads[r, k]
            kept = add_product(kept, np.float64(heads[r, k]), np.float64(heads[r, k]))
        if fine < depth:
            quantised, lost = quantise(heads[r, fine:depth], out[r, fine + 2 : -1])
            kept, slack = kept + quantised, slack + np.sqrt(lost)
        # The filter's own rounding is taken off the norm, and underflow added to the error.
        half = (kept + rest * rest) / 2 * (1 - rounding)
        out[r, fine], out[r, fine + 1], out[r, -1] = rest, half, slack + 1e-17


@kernel
def fold_parities(projected: np.ndarray, offsets: np.ndarray) -> None:
    """Replace each y by a value that is positive if `floor(y + offset)` is odd."""
    half = projected.dtype.type(0.5)
    for r in range(len(projected)):
        for k in range(projected.shape[1]):
            cell = np.floor(projected[r, k] + offsets[k]) * half
            projected[r, k] = cell - np.floor(cell)


@kernel
def project_precisely(centred: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`project` in float64, for rows too long for float32."""
    out = np.zeros((len(centred), len(weights) * LEAF))
    for leaf in range(len(weights)):
        for r in range(len(centred)):
            sums = out[r, leaf * LEAF : (leaf + 1) * LEAF]
            for k in range(centred.shape[1]):
                value = centred[r, k]
                for c in range(len(sums)):
                    sums[c] += value * weights[leaf, k, c]
    return out
