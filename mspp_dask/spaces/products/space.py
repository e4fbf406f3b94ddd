"""The space of dense rows under the inner product, and its pilot."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mspp_dask.execution.blas import one_blas_thread
from mspp_dask.spaces import row_states
from mspp_dask.spaces.base import LARGEST_FACTOR, EachBlock, RowView, Scorer, Space
from mspp_dask.spaces.dense.pilot import leading_directions
from mspp_dask.spaces.pilot import PROBES, Pilot
from mspp_dask.spaces.products.bound import ProductBound
from mspp_dask.spaces.products.even import EvenProductSpace, product_scorer
from mspp_dask.spaces.products.kernels import inner_products

DEPTHS = (32, 64)
EVEN = 0.98  # Rows have about one length if their squared norms are within this ratio.
FEWEST_EVEN, FIRST_ROWS = 1000, 64


@dataclass(frozen=True)
class ProductPilot(Pilot):
    """Tables for the pairs of the sample, as they are after multiplying rows by the gain."""

    products: np.ndarray
    norm_products: np.ndarray
    bounds: dict[ProductBound, np.ndarray]


@dataclass(frozen=True)
class ProductSpace(Space):
    def scorer(self, left: RowView, right: RowView) -> Scorer:
        return product_scorer(left, right)

    def fitted(self, points: int, each_block: EachBlock) -> Space:
        """Hand over rows of about one length. The first few rows spare most inputs the pass."""
        if points < FEWEST_EVEN or not self.attributes:
            return self
        for rows in FIRST_ROWS, None:
            ranges = np.array(each_block(self._squared_norm_range, rows))
            least, most = float(ranges[:, 0].min()), float(ranges[:, 1].max())
            if not EVEN * most <= least:
                return self
        if not 1e-100 < most < 1e100:
            return self
        return EvenProductSpace(self.settings, self.attributes, self.dtype, least, most)

    def _squared_norm_range(self, block: Any) -> tuple[float, float]:
        """Return the least that is not 0, and the largest, which is NaN if a value is missing."""
        values = self.prepare(block)
        rows = np.arange(len(values), dtype=np.int32)
        squares = inner_products(values, values, rows, rows)
        zero = squares == 0
        zero[zero] = ~values[zero].any(axis=1)  # The squares of tiny values are 0 too.
        return squares[~zero].min(initial=np.inf), squares.max()

    @property
    def min_overlap(self) -> int:
        return 0

    def describe(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        states, normalisations, hashes = super().describe(values)
        states[states == row_states.INCOMPLETE] = self.state_of_incomplete
        if values.dtype == np.float64:
            states[np.fmax.reduce(np.abs(values), axis=1) > LARGEST_FACTOR] = row_states.INFINITE
        return states, normalisations, hashes

    def pilot_rows(self, deep: bool) -> int:
        return PROBES

    def pilot(
        self,
        samples: list[RowView],
        points: int,
        neighbor_share: float | None,
        two_sets: bool,
        deep: bool,
    ) -> Pilot:
        sides = [
            np.where(np.abs(x := view.take().astype(float)) <= LARGEST_FACTOR, x, 0)
            for view in samples
        ]
        sizes = np.concatenate([np.abs(side).max(axis=1) for side in sides])
        size = np.median(sizes[sizes > 0]) if sizes.any() else 1
        gain = float(2.0 ** -np.clip(np.frexp(size)[1], -500, 500))
        sides = [np.clip(gain * side, -1e12, 1e12).astype(np.float32) for side in sides]
        # Directions look too good on the rows that they came from, so probes are other rows.
        left, right = (side[::2] for side in sides)
        others = np.vstack([side[1::2] for side in sides])
        depths = [depth for depth in DEPTHS if depth <= min(self.attributes / 2, len(others))]
        with one_blas_thread():
            products = self._signed(left @ right.T)
            bounds = {ProductBound(gain, None, self.attributes): products}
            directions = leading_directions(others, max(depths)) if depths else others
            for depth in depths:
                (x, x_rest), (y, y_rest) = (
                    _split(side, directions[:depth]) for side in (left, right)
                )
                upper = self._signed(x @ y.T) + np.outer(x_rest, y_rest)
                bounds[ProductBound(gain, directions, depth)] = upper
        losses = np.clip(-products.astype(float) / gain / gain, -1e100, 1e100)
        return ProductPilot(
            **vars(Pilot.from_radii(self.radius(losses), neighbor_share)),
            products=products,
            norm_products=np.outer(*(np.linalg.norm(side, axis=1) for side in (left, right))),
            bounds=bounds,
        )

    def _signed(self, products: Any) -> np.ndarray:
        return -self.loss(products)


def _split(rows: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the coordinates of rows along some directions, and the norms of what is left."""
    heads = rows @ directions.T
    return heads, np.sqrt(np.maximum(np.sum(rows**2, axis=1) - np.sum(heads**2, axis=1), 0))
