"""The filter that compares all pairs of codes in two blocks, by their Hamming distance."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mspp_dask.methods.hashing import guarantee
from mspp_dask.methods.tiles.filters import Block, CandidateFilter, FilterKernel
from mspp_dask.methods.tiles.hamming import filter_codes
from mspp_dask.spaces.base import Space
from mspp_dask.spaces.encoders import HashCode


@dataclass(frozen=True)
class CodeFilter(CandidateFilter):
    """Loses a pair within the radius with a probability of at most `miss`."""

    encoder: HashCode
    miss: float

    exact = False

    def limits(self, radii: np.ndarray) -> np.ndarray:
        """Return the cut for each radius."""
        code = self.encoder
        cuts = guarantee.least_cut(code.flip_probability(radii), code.length, self.miss)
        return np.where(radii < np.inf, cuts, code.length).astype(np.int32)

    def cut(self, radius: float) -> int:
        return int(self.limits(np.array([radius]))[0])

    def kernel(self, left: Block, right: Block, space: Space, lower: np.ndarray) -> FilterKernel:
        return partial(filter_codes, left.leaves, right.leaves)
