"""A panel is as many points as a task can hold, laid out for one of the tile filters."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from mspp_dask.kernels import layout, tiles
from mspp_dask.kernels.masked import filter_masked
from mspp_dask.kernels.tiles import LEAVES, TILE
from mspp_dask.kernels.vectors import LEAF
from mspp_dask.stages import guarantee
from mspp_dask.stages.encoders import LEADING, Bits, Encoder, Masked, Sketch, in_leaves
from mspp_dask.stages.measure import Held, Measure

NEAR_POINTS = 2**15


@dataclass(frozen=True)
class Panel:
    """Position p holds the `order[p]`-th of the points given, whose id is `ids[p]`."""

    order: np.ndarray
    ids: np.ndarray
    held: Held
    leaves: np.ndarray
    first_tile: int  # Among the tiles of all panels of its set.
    leaf_boxes: np.ndarray | None = None
    tile_boxes: np.ndarray | None = None

    @property
    def tiles(self) -> int:
        return -(-len(self.ids) // TILE)

    def reaches(self, radii: np.ndarray) -> np.ndarray:
        """For each tile of sketches, the largest of `radii` and of their errors."""
        starts, errors = np.arange(self.tiles) * TILE, self.leaves[:, -1].ravel()
        values = np.broadcast_to(radii, len(self.ids)), errors
        return np.column_stack([np.maximum.reduceat(each, starts) for each in values])

    def __sizeof__(self) -> int:
        return self.leaves.nbytes + self.held.values.nbytes + 3 * self.order.nbytes


class Sieve(Protocol):
    """Rejects pairs of encoded points that are too far apart."""

    @property
    def encoder(self) -> Encoder: ...

    @property
    def exact(self) -> bool:
        """Whether no close pair is ever rejected. Only then may a task tighten its own bounds."""

    def bounds(self, radii: np.ndarray) -> np.ndarray:
        """Radii in the filter's own terms."""

    def filter(self, left: Panel, right: Panel, measure: Measure, lower: np.ndarray) -> Any:
        """A function of both sides' bounds, then as `kernels.tiles` says from `mirrored` on.

        One of sketches also fills `lower`, if that has room, with lower bounds in its own terms.
        """


@dataclass(frozen=True)
class CodeSieve:
    """Loses a pair within the radius with a probability of at most `miss`."""

    encoder: Bits
    miss: float
    exact = False

    def bounds(self, radii: np.ndarray) -> np.ndarray:
        bits = self.encoder
        cuts = guarantee.least_cut(bits.flips(radii), bits.length, self.miss)
        return np.where(radii < np.inf, cuts, bits.length).astype(np.int32)

    def filter(self, left: Panel, right: Panel, measure: Measure, lower: np.ndarray) -> Any:
        return partial(tiles.filter_codes, left.leaves, right.leaves)


@dataclass(frozen=True)
class SketchSieve:
    encoder: Sketch | Masked
    exact = True

    def bounds(self, radii: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.clip(radii * self.encoder.frame.gain, 1e-17, 1e19).astype(np.float32)

    def filter(self, left: Panel, right: Panel, measure: Measure, lower: np.ndarray) -> Any:
        leaves = left.leaves, right.leaves
        if isinstance(self.encoder, Masked):
            return partial(filter_masked, *leaves, measure.kind, measure.min_overlap)
        boxes = left.leaf_boxes, right.leaf_boxes
        return partial(tiles.filter_sketches, *leaves, *boxes, self.encoder.fine, lower)


def kd_order(points: np.ndarray) -> np.ndarray:
    """An order in which each leaf, and each tile, is a cell of a k-d tree."""
    keys, order = np.arange(len(points)), np.arange(len(points))
    size = LEAF << int(np.ceil(np.log2(max(len(points) / LEAF, 1))))
    while size > LEAF:
        if size == NEAR_POINTS < len(points):  # Bring each cell's points together, for the cache.
            order = keys & layout.LOW
            points, keys = points.take(order, axis=0), np.arange(len(points))
        layout.split_keys(points, keys, size)
        whole = len(keys) // size * size
        keys[:whole].reshape(-1, size).partition(size // 2, axis=1)
        if len(keys) - whole > size // 2:
            keys[whole:].partition(size // 2)
        size //= 2
    return order[keys & layout.LOW]


def build_panel(
    coded: list[tuple[np.ndarray, np.ndarray]],
    held: Held,
    encoder: Encoder,
    first_tile: int,
    sort: bool,
) -> Panel:
    """Lay out pieces of `(ids, codes)`, whose rows are `held`. Only sketches can `sort`."""
    ids, codes = coded[0] if len(coded) == 1 else map(np.concatenate, zip(*coded, strict=True))
    if not isinstance(encoder, Bits):
        codes = codes.view(np.float32)
    if not isinstance(encoder, Sketch):
        return Panel(np.arange(len(ids)), ids, held, in_leaves(codes), first_tile)
    depth = min(LEADING, encoder.depth)
    order = kd_order(np.ascontiguousarray(codes[:, :depth])) if sort else np.arange(len(ids))
    leaves = in_leaves(codes, order)
    boxes = [layout.bounding_boxes(leaves, depth, run) for run in (1, LEAVES)]
    return Panel(order, ids[order], Held(held.values, held.rows[order]), leaves, first_tile, *boxes)
