"""Blocks of encoded points, and the interface of the filters that reject pairs of them."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mspp_dask.methods.tiles.kernels import TILE
from mspp_dask.search.points import Coded
from mspp_dask.simd.arrays import in_leaves
from mspp_dask.spaces.base import RowView, Space
from mspp_dask.spaces.encoders import Encoder

# It takes the `limits` of both sides, then `absolute`, whether the two blocks are the same,
# `visits`, `strip`, `out` and `enough`, as `kernels.py` describes them.
FilterKernel = Callable[..., tuple[int, int]]


@dataclass(frozen=True)
class Block:
    """Position p holds the `order[p]`-th of the points that it was built from, with id `ids[p]`."""

    order: np.ndarray
    ids: np.ndarray
    view: RowView
    leaves: np.ndarray
    first_tile: int  # The number of its first tile among those of all blocks of its group.

    @property
    def tiles(self) -> int:
        return -(-len(self.ids) // TILE)

    def checksum(self) -> int:
        """Sum up all that decides which of the block's pairs a band holds."""
        return zlib.crc32(self.ids.data)

    def __sizeof__(self) -> int:
        """Let Dask see the memory of the arrays."""
        values = getattr(self.view.values, "nbytes", 0)
        return self.leaves.nbytes + values + 3 * self.order.nbytes


@dataclass(frozen=True)
class CandidateFilter(ABC):
    """Rejects the pairs of encoded points that are too far apart to be worth scoring."""

    encoder: Encoder | None

    # Whether it never rejects a close pair. Only then may a task tighten its own bound, since what
    # a search misses must not depend on how it is cut into tasks.
    exact: ClassVar[bool] = True
    sorts: ClassVar[bool] = False  # Whether `build` orders the points by their encoded values.
    gives_lower_bounds: ClassVar[bool] = False
    dtype: ClassVar[type] = np.uint32  # How the kernel reads the encoder's words.

    def limits(self, radii: np.ndarray) -> np.ndarray:
        """Convert radii to the kernel's own terms."""
        return radii

    def limits_at(self, space: Space, bound: np.ndarray) -> np.ndarray:
        """Convert bounds on the loss to the kernel's own terms."""
        return self.limits(space.radius(bound))

    @abstractmethod
    def kernel(self, left: Block, right: Block, space: Space, lower: np.ndarray) -> FilterKernel:
        """Bind the kernel to two blocks.

        If it `gives_lower_bounds` and `lower` is not empty, it writes there a bound for each pair
        that passes, in the terms of `limits`.
        """

    def build(self, pieces: list[Coded], view: RowView, first_tile: int, sort: bool) -> Block:
        """Lay out encoded points. `sort` says whether it would pay to bring close ones together."""
        ids, words = self.join(pieces)
        return Block(np.arange(len(ids)), ids, view, in_leaves(words), first_tile)

    def nearest_tiles(self, left: Block, right: Block, tiles: np.ndarray) -> np.ndarray | None:
        """Return the nearest right tile for each of some left `tiles`, if the filter can tell."""
        return None

    def prune(
        self, left: Block, right: Block, visits: np.ndarray, limits: list[np.ndarray], space: Space
    ) -> np.ndarray:
        """Drop the visits that can hold no close pair, and put the most promising first."""
        return visits

    def join(self, pieces: list[Coded]) -> Coded:
        ids, words = (
            pieces[0] if len(pieces) == 1 else map(np.concatenate, zip(*pieces, strict=True))
        )
        return ids, words.view(self.dtype)


def ascending(values: np.ndarray, sort: bool) -> np.ndarray:
    """Return the order of `values`. Unless `sort` is set, each point stays in its tile."""
    if sort:
        return np.argsort(values, kind="stable")
    return np.lexsort((values, np.arange(len(values)) // TILE))
