"""The encoder of rows with missing values, their blocks, and the filter of their pairs."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from mspp_dask.methods.masked.intrinsics import AHEAD, MISSING, TOTALS
from mspp_dask.methods.masked.kernels import filter_masked, store_rows
from mspp_dask.methods.tiles.filters import Block, CandidateFilter, FilterKernel
from mspp_dask.search.points import Coded
from mspp_dask.simd.arrays import in_leaves, read_only
from mspp_dask.simd.quantised import quantised_words
from mspp_dask.simd.vectors import LEAF
from mspp_dask.spaces.base import RowView
from mspp_dask.spaces.dense.incomplete import Segment, fit_to_centre
from mspp_dask.spaces.dense.kernels import filter_rounding
from mspp_dask.spaces.dense.projection import Centring
from mspp_dask.spaces.encoders import Encoder
from mspp_dask.spaces.row_kernels import COSINE, EUCLIDEAN

CLAMP = 1e11  # It keeps a distance that is scaled up to all attributes within the range of float32.


@dataclass(frozen=True, eq=False)
class MaskedRows(Encoder):
    """Stores a row as `filter_masked` takes it. `kind` is the metric, as the kernels know it."""

    centring: Centring
    segments: tuple[Segment, ...]
    kind: int
    quantised: bool

    @cached_property
    def layout(self) -> np.ndarray:
        """For each segment, the words at which its values, their 7 bits and its totals start."""
        sizes = [
            (each.width, quantised_words(each.width) * self.quantised, TOTALS)
            for each in self.segments
        ]
        return np.cumsum(sizes).reshape(-1, 3) - sizes

    @property
    def words(self) -> int:
        return int(self.layout[-1, -1]) + TOTALS

    @cached_property
    def centre(self) -> np.ndarray:
        """The centre by word, or nothing if the scores need no more than the differences."""
        if self.kind == EUCLIDEAN or not self.centring.centre.any():
            return np.empty(0, np.float32)
        centre = np.zeros(self.words, np.float32)
        for segment, start in zip(self.segments, self.layout[:, 0], strict=True):
            centre[start : start + segment.width] = self.centring.centre[segment.columns]
        return centre

    def encode(self, values: np.ndarray, normalisations: np.ndarray, out: np.ndarray) -> None:
        for k, segment in enumerate(self.segments):
            own = read_only(np.ascontiguousarray(values[:, segment.columns]))
            centre, maps = (
                self.centring.centre[segment.columns],
                normalisations[:, 3 * k : 3 * k + 3],
            )
            added = centre * (self.kind != EUCLIDEAN)
            maps = np.ascontiguousarray(fit_to_centre(own, maps, added, self.kind != COSINE))
            scales, (start, _, totals) = maps[:, 2].copy(), self.layout[k]
            for rows, differences, _ in Centring(centre, self.centring.gain, CLAMP).projections(
                own, maps
            ):
                stored = np.empty((len(differences), totals + TOTALS - start), np.float32)
                raw = own[rows].astype(np.float64)
                store_rows(raw, scales[rows], differences, added, self.kind, stored)
                out[rows, start : totals + TOTALS] = stored.view(np.uint32)


@dataclass(frozen=True)
class MaskedBlock(Block):
    """A block that lists the missing values of its points, as `filter_masked` takes them."""

    lacking: np.ndarray
    starts: np.ndarray

    def __sizeof__(self) -> int:
        return super().__sizeof__() + self.lacking.nbytes + self.starts.nbytes


@dataclass(frozen=True)
class MaskedFilter(CandidateFilter):
    encoder: MaskedRows

    gives_lower_bounds = True
    dtype = np.float32

    def limits(self, radii: np.ndarray) -> np.ndarray:
        return self.encoder.centring.scale_radii(radii)

    def build(self, pieces: list[Coded], view: RowView, first_tile: int, sort: bool) -> Block:
        (ids, points), encoder = self.join(pieces), self.encoder
        leaves, missing = in_leaves(points), points.view(np.uint32) == MISSING
        missing[:, encoder.layout[:, 2:] + np.arange(TOTALS)] = False
        places = np.flatnonzero(missing)
        edges = np.arange(len(leaves) * LEAF + 1)[:, None] * encoder.words + encoder.layout[:, 0]
        lacking = np.pad((places % encoder.words).astype(np.int32), (0, AHEAD))
        lists = lacking, np.searchsorted(places, edges.ravel())
        return MaskedBlock(np.arange(len(ids)), ids, view, leaves, first_tile, *lists)

    def kernel(self, left: Any, right: Any, space: Any, lower: np.ndarray) -> FilterKernel:
        encoder, centred = self.encoder, self.encoder.kind != COSINE
        facts = [
            (each.width, each.min_overlap, centred, filter_rounding(each.width), each.weight)
            for each in encoder.segments
        ]
        blocks = (array for b in (left, right) for array in (b.leaves, b.lacking, b.starts))
        about = encoder.layout, np.array(facts, np.float32), encoder.centre, encoder.kind
        return partial(filter_masked, *blocks, *about, lower)
