"""Projects normalised rows in float32, which both hash codes and lower bounds start from."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mspp_dask.simd.arrays import aligned
from mspp_dask.simd.vectors import DOT_ROWS, FLOAT_SLOWNESS, HALF_LEAF, LEAF
from mspp_dask.spaces.dense import kernels

CLAMP = 1e15  # It keeps squared norms within the range of float32.
PIECE_VALUES = 2**19  # Rows are projected in pieces of this size, which stay in the cache.
MULTIPLY = 0.014 * FLOAT_SLOWNESS  # Nanoseconds for one product in float32.


def normalised_rows(values: np.ndarray, normalisations: np.ndarray) -> np.ndarray:
    """Normalise rows in float64. Missing values stay missing."""
    shift, mean, scale = np.hsplit(normalisations, 3)
    with np.errstate(invalid="ignore"):
        return ((values - shift) - mean) * scale


def column_medians(rows: np.ndarray) -> np.ndarray:
    """Return a middle value of each column, apart from NaN, or 0 if it has none."""
    ordered = np.sort(np.vstack([rows, np.full(rows.shape[1], np.nan)]), axis=0)
    middle = np.count_nonzero(ordered == ordered, axis=0) // 2
    return np.nan_to_num(ordered[middle, np.arange(len(middle))])


def projected_columns(wanted: int) -> int:
    """Return how many projections the kernel computes when `wanted` are needed."""
    return HALF_LEAF if 0 < wanted <= HALF_LEAF else -(-wanted // LEAF) * LEAF


def projection_cost(attributes: int, wanted: int) -> float:
    """Return the nanoseconds that it takes to project one row on `wanted` directions."""
    return projected_columns(wanted) * (attributes * MULTIPLY + 0.2)


@dataclass(frozen=True)
class Centring:
    """Moves normalised rows near the origin and scales them, before they are rounded to float32."""

    centre: np.ndarray
    gain: float = 1.0
    clamp: float = CLAMP

    def place(self, values: np.ndarray, normalisations: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Write the centred rows to the first rows of `out`, and return their norms."""
        return kernels.centre_rows(values, normalisations, self.centre, self.gain, self.clamp, out)

    def scale_radii(self, radii: np.ndarray) -> np.ndarray:
        """Return radii as they are between centred rows, in float32."""
        with np.errstate(over="ignore"):
            return np.clip(radii * self.gain, 1e-17, 1e19).astype(np.float32)

    def projections(
        self,
        values: np.ndarray,
        normalisations: np.ndarray,
        weights: np.ndarray | None = None,
        wanted: int = 0,
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield a slice of the rows, their projections and their norms, a piece at a time.

        `weights` holds `wanted` directions in leaves. Without it the centred rows are yielded.
        """
        columns = projected_columns(wanted)
        height = min(PIECE_VALUES // (values.shape[1] + columns), len(values))
        height = (height // DOT_ROWS + 1) * DOT_ROWS
        centred = aligned((height, values.shape[1]), np.float32)
        centred[-DOT_ROWS:] = 0  # The padding after the last row is projected too.
        projected = centred if weights is None else aligned((height, columns), np.float32)
        for start in range(0, len(values), height):
            rows = slice(start, start + height)
            norms = self.place(values[rows], normalisations[rows], centred)
            if weights is not None:
                padded = -(-len(norms) // DOT_ROWS) * DOT_ROWS
                kernels.project(centred[:padded], weights, projected)
            yield rows, projected[: len(norms)], norms
