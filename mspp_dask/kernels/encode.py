"""From rows to bits and sketches. A row's result never depends on its block."""

import numpy as np

from mspp_dask.kernels.coarse import round_coarsely
from mspp_dask.kernels.compiler import kernel
from mspp_dask.kernels.dots import add_dots, add_half_dots
from mspp_dask.kernels.hamming import positive_bits
from mspp_dask.kernels.scalars import add_product
from mspp_dask.kernels.vectors import DOT_ROWS, HALF_LEAF, LEAF, SLAB

BAND = 16 * DOT_ROWS  # Rows that share one load of a slab of weights.
ROUNDING = 2.0**-24


def projection_error(attributes: int) -> float:
    """`project` is off by at most this times the sum of its terms' sizes, inputs' rounding too."""
    return (min(attributes, SLAB) + attributes // SLAB + 8) * ROUNDING


def sketch_rounding(words: int) -> float:
    """The same for `filter_sketches`, per unit of the squared norms."""
    return 2 * projection_error(words)


@kernel
def map_rows(
    values: np.ndarray,
    shapes: np.ndarray,
    centre: np.ndarray,
    gain: float,
    clamp: float,
    out: np.ndarray,
) -> np.ndarray:
    """Write `(mapped row - centre) * gain` to `out`, with 0 for NaN, and return the norms.

    Values are clamped, which moves no two rows apart.
    """
    norms = np.empty(len(values))
    for r in range(len(values)):
        shift, mean, scale = shapes[r, 0], shapes[r, 1], shapes[r, 2]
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
def project(mapped: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to `mapped`, whose height is a multiple of DOT_ROWS, times `weights` in leaves.

    `out` has the columns of all the leaves, or of half the first.
    """
    height, width = mapped.shape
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
                            mapped, rows, r, k, 1, weights, start, depth, out, at, columns
                        )
                    else:
                        add_dots(mapped, rows, r, k, 1, weights, start, depth, out, at, columns)


@kernel
def pack_signs(projected: np.ndarray, codes: np.ndarray) -> None:
    for r in range(len(codes)):
        for word in range(codes.shape[1]):
            codes[r, word] = positive_bits(projected, r * projected.shape[1] + 32 * word)


@kernel
def finish_sketches(
    heads: np.ndarray,
    norms: np.ndarray,
    depth: int,
    fine: int,
    error: float,
    rounding: float,
    with_rest: bool,
    out: np.ndarray,
) -> None:
    """Write sketches of `depth` coordinates as `filter_sketches` takes them.

    All but the first `fine` are rounded coarsely. A head is off by `error` times its row's norm.
    `rounding` is their `sketch_rounding`.
    """
    for r in range(len(out)):
        squares = kept = 0.0
        for k in range(depth if with_rest else 0):
            squares = add_product(squares, np.float64(heads[r, k]), np.float64(heads[r, k]))
        rest, slack = 0.0, error * norms[r]
        if with_rest and norms[r] > 0:
            rest, doubt = np.sqrt(max(norms[r] ** 2 - squares, 0)), 3 * slack * norms[r]
            slack += doubt / max(rest, np.sqrt(doubt))
        for k in range(fine):
            out[r, k] = heads[r, k]
            kept = add_product(kept, np.float64(heads[r, k]), np.float64(heads[r, k]))
        if fine < depth:
            coarse, lost = round_coarsely(heads[r, fine:depth], out[r, fine + 2 : -1])
            kept, slack = kept + coarse, slack + np.sqrt(lost)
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
def project_precisely(mapped: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`project` in float64, for rows too long for float32."""
    out = np.zeros((len(mapped), len(weights) * LEAF))
    for leaf in range(len(weights)):
        for r in range(len(mapped)):
            sums = out[r, leaf * LEAF : (leaf + 1) * LEAF]
            for k in range(mapped.shape[1]):
                value = mapped[r, k]
                for c in range(len(sums)):
                    sums[c] += value * weights[leaf, k, c]
    return out
