"""An upper bound on the inner product of two rows, from a few coordinates of each.

A *reduced point* is a row's coordinates along some orthonormal directions, then the norm of its
residual, and last its own norm. By the Cauchy-Schwarz inequality, the product of two rows is at
most that of their coordinates plus that of their residual norms. Those are enlarged by enough to
cover all rounding.
"""

from dataclasses import dataclass, field

import numpy as np

from mspp_dask.simd.arrays import in_leaves
from mspp_dask.spaces.dense.kernels import projection_error
from mspp_dask.spaces.dense.projection import CLAMP, Centring
from mspp_dask.spaces.encoders import Encoder

FLOOR = 1e-17  # Added to each norm, to cover underflow.


@dataclass(frozen=True)
class ProductBound(Encoder):
    """Reduces rows to `depth` coordinates. Without `directions` these are the attributes."""

    gain: float  # The power of two by which rows are multiplied first.
    directions: np.ndarray | None = field(compare=False, repr=False)
    depth: int

    @property
    def words(self) -> int:
        return self.depth + 2

    def encode(self, values: np.ndarray, normalisations: np.ndarray, out: np.ndarray) -> None:
        weights, error, out = None, 3 * projection_error(self.depth), out.view(np.float32)
        if self.directions is not None:
            weights = in_leaves(self.directions[: self.depth])
            error += 5 * projection_error(values.shape[1]) * np.sqrt(self.depth)
        centring = Centring(np.zeros(values.shape[1]), self.gain)
        for rows, heads, norms in centring.projections(values, normalisations, weights, self.depth):
            heads, squares = heads[:, : self.depth], error * norms**2
            if weights is not None:
                squares += np.maximum(norms**2 - np.einsum("ij,ij->i", heads, heads, dtype="f8"), 0)
            lengths = np.column_stack([np.sqrt(squares), norms * (1 + error)]) + FLOOR
            wild = norms >= CLAMP  # Some of their values may have been clamped.
            heads[wild], lengths[wild] = 0, np.inf
            out[rows, :-2], out[rows, -2:] = heads, lengths

    def least_products(self, losses: np.ndarray) -> np.ndarray:
        """Return, rounded down, what two reduced points must reach to be within each loss."""
        with np.errstate(over="ignore"):
            products = np.minimum(-losses * self.gain * self.gain, 1e38).astype(np.float32)
        return np.nextafter(products, np.float32(-np.inf))
