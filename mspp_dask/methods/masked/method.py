"""The encoder, the filter and the plan of the search among rows with missing values."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from mspp_dask.methods.masked.kernels import filter_masked
from mspp_dask.methods.tiles.filters import Block, CandidateFilter, FilterKernel
from mspp_dask.methods.tiles.sweep import Sweep
from mspp_dask.search.method import FINISHED, RUNNING, Method, Outlook
from mspp_dask.search.problem import Part, Problem
from mspp_dask.spaces.dense.pilot import DensePilot
from mspp_dask.spaces.dense.projection import MULTIPLY, Centring
from mspp_dask.spaces.dense.space import IncompleteSpace
from mspp_dask.spaces.encoders import Encoder

MASKED_VALUE = 8 * MULTIPLY  # Nanoseconds for one attribute of one pair.


@dataclass(frozen=True, eq=False)
class MaskedRows(Encoder):
    """Stores a row as `filter_masked` takes it."""

    centring: Centring

    @property
    def words(self) -> int:
        return 3 * len(self.centring.centre) + 2

    def encode(self, values: np.ndarray, normalisations: np.ndarray, out: np.ndarray) -> None:
        points = out.view(np.float32)
        for rows, centred, _ in self.centring.projections(values, normalisations):
            present = values[rows] == values[rows]
            counts, steps = present.sum(1)[:, None], np.minimum(normalisations[rows, 2:], 1)
            points[rows] = np.hstack([centred, centred**2, present, counts, steps])


@dataclass(frozen=True)
class MaskedFilter(CandidateFilter):
    encoder: MaskedRows

    dtype = np.float32

    def limits(self, radii: np.ndarray) -> np.ndarray:
        return self.encoder.centring.scale_radii(radii)

    def kernel(self, left: Block, right: Block, space: Any, lower: np.ndarray) -> FilterKernel:
        return partial(filter_masked, left.leaves, right.leaves, space.kind, space.min_overlap)


@dataclass(frozen=True, kw_only=True)
class MaskedTiles(Method):
    encoder: MaskedRows
    sweep: Sweep | None = None

    @classmethod
    def estimate(cls, problem: Problem, outlook: Outlook) -> Method | None:
        space, pilot = outlook.part.space, problem.pilot
        if not (isinstance(space, IncompleteSpace) and isinstance(pilot, DensePilot)):
            return None
        centring = Centring(np.zeros(space.attributes)) if space.unit else pilot.centring
        cost = outlook.part.pairs * space.attributes * MASKED_VALUE
        return cls(cost=cost, encoder=MaskedRows(centring))

    def step(self, problem: Problem, part: Part) -> Self:
        candidates = MaskedFilter(self.encoder)
        sweep = self.sweep or Sweep.start(problem, candidates, self.cost, None)
        sweep = sweep.advance(problem, part, candidates, "missing values")
        return replace(self, sweep=sweep, status=FINISHED if sweep.finished else RUNNING)
