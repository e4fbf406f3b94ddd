"""The filter of the exact search, and its blocks, which are sorted and have bounding boxes."""

import zlib
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mspp_dask.methods.exact.kd_tree import bounding_boxes, kd_order
from mspp_dask.methods.exact.kernels import filter_by_bound, tile_distances
from mspp_dask.methods.tiles.filters import Block, CandidateFilter, FilterKernel
from mspp_dask.methods.tiles.kernels import LEAVES, TILE
from mspp_dask.search.points import Coded
from mspp_dask.simd.arrays import in_leaves
from mspp_dask.spaces.base import RowView, Space
from mspp_dask.spaces.dense.pca_bound import LEADING, PcaBound


@dataclass(frozen=True)
class BoxedBlock(Block):
    leaf_boxes: np.ndarray
    tile_boxes: np.ndarray

    def checksum(self) -> int:
        return zlib.crc32(self.tile_boxes.data, super().checksum())

    def reaches(self, radii: np.ndarray) -> np.ndarray:
        """Return for each tile the largest of its points' `radii`, and of their errors."""
        starts, errors = np.arange(self.tiles) * TILE, self.leaves[:, -1].ravel()
        values = np.broadcast_to(radii, len(self.ids)), errors
        return np.column_stack([np.maximum.reduceat(each, starts) for each in values])


@dataclass(frozen=True)
class BoundFilter(CandidateFilter):
    encoder: PcaBound

    sorts = gives_lower_bounds = True
    dtype = np.float32

    def limits(self, radii: np.ndarray) -> np.ndarray:
        return self.encoder.centring.scale_radii(radii)

    def kernel(self, left: Any, right: Any, space: Space, lower: np.ndarray) -> FilterKernel:
        blocks = left.leaves, right.leaves, left.leaf_boxes, right.leaf_boxes
        return partial(filter_by_bound, *blocks, self.encoder.fine, lower)

    def build(self, pieces: list[Coded], view: RowView, first_tile: int, sort: bool) -> Block:
        (ids, points), depth = self.join(pieces), min(LEADING, self.encoder.depth)
        order = kd_order(np.ascontiguousarray(points[:, :depth])) if sort else np.arange(len(ids))
        leaves, view = in_leaves(points, order), RowView(view.values, view.rows[order])
        boxes = (bounding_boxes(leaves, depth, run) for run in (1, LEAVES))
        return BoxedBlock(order, ids[order], view, leaves, first_tile, *boxes)

    def nearest_tiles(self, left: Any, right: Any, tiles: np.ndarray) -> np.ndarray:
        mine, theirs = left.tile_boxes[tiles, 0], right.tile_boxes[:, 0]
        return np.array([np.square(theirs - middle).sum(axis=1).argmin() for middle in mine], int)

    def prune(
        self, left: Any, right: Any, visits: np.ndarray, limits: list[np.ndarray], space: Space
    ) -> np.ndarray:
        reaches = left.reaches(limits[0]), right.reaches(limits[1])
        typical = tile_distances(
            left.tile_boxes, right.tile_boxes, *reaches, visits, space.absolute
        )
        near = np.flatnonzero(typical >= 0)
        return visits[near[np.argsort(typical[near])]]
