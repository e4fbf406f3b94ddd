"""A lower bound on the distance of two rows, from their principal components.

A *reduced point* is a row's coordinates along some orthonormal directions, with the norm of the
residual as one more. Two reduced points are never farther apart than their rows. Each is stored as
its float32 coordinates, the residual norm, half its squared norm, any quantised coordinates, and
last a bound on its own rounding error.
"""

from dataclasses import dataclass, field

import numpy as np

from mspp_dask.simd.arrays import in_leaves
from mspp_dask.simd.quantised import MIDDLE, RUN_WORDS, quantised_words
from mspp_dask.simd.vectors import ROUNDING
from mspp_dask.spaces.dense import kernels
from mspp_dask.spaces.dense.projection import Centring
from mspp_dask.spaces.encoders import Encoder

LEADING = 16  # The coordinates by which points are sorted and bounding boxes are drawn.


@dataclass(frozen=True)
class PcaBound(Encoder):
    """Reduces rows to `depth` coordinates. Without `directions` these are the attributes."""

    centring: Centring = field(compare=False, repr=False)
    directions: np.ndarray | None = field(compare=False, repr=False)
    depth: int
    with_residual: bool = False
    quantised: bool = False  # Whether all but the leading coordinates are rounded to 7 bits.

    @property
    def fine(self) -> int:
        """The number of coordinates that stay in float32."""
        return min(self.depth, LEADING) if self.quantised else self.depth

    @property
    def words(self) -> int:
        return self.fine + quantised_words(self.depth - self.fine) + 3

    @property
    def error(self) -> float:
        """The most that rounding moves a reduced point, as a share of its row's norm."""
        if self.directions is None:
            return 2 * ROUNDING
        return kernels.projection_error(self.directions.shape[1]) * np.sqrt(self.depth)

    def encode(self, values: np.ndarray, normalisations: np.ndarray, out: np.ndarray) -> None:
        weights = None if self.directions is None else in_leaves(self.directions[: self.depth])
        pieces = self.centring.projections(values, normalisations, weights, self.depth)
        for rows, heads, norms in pieces:
            self.pack(heads, norms, self.error, out.view(np.float32)[rows])

    def pack(self, heads: np.ndarray, norms: np.ndarray, error: float, out: np.ndarray) -> None:
        """Store projections, whose relative error is at most `error`, as reduced points."""
        errors = error, kernels.filter_rounding(self.words)
        layout = self.depth, self.fine
        kernels.pack_coordinates(heads, norms, *layout, *errors, self.with_residual, out)


@dataclass(frozen=True)
class ByteBound(PcaBound):
    """Quantises every attribute. It has no bounding boxes, but its products are the quickest."""

    directions: None = None
    depth: int = 0
    quantised: bool = True

    @property
    def fine(self) -> int:
        return 0

    def pack_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the reduced points of rows that are already centred, in float32."""
        out = np.empty((len(rows), self.words + 1), np.float32)[:, 1:]  # As records have them.
        self.pack(rows, np.linalg.norm(rows.astype(float), axis=1), self.error, out)
        return np.ascontiguousarray(out)

    def unpack_rows(self, points: np.ndarray) -> np.ndarray:
        """Invert `pack_rows`, but for the rounding."""
        starts = range(2, self.words - 1, RUN_WORDS)
        runs = (points[:, start : min(start + RUN_WORDS, self.words - 1)] for start in starts)
        rows = [(run[:, 2:].view(np.int8) - np.int8(MIDDLE)) * run[:, :1] for run in runs]
        return np.hstack(rows)[:, : self.depth]
