"""The plan and the cost model of the search among rows with missing values, in nanoseconds."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mspp_dask.methods.masked.filter import MaskedFilter, MaskedRows
from mspp_dask.methods.tiles.schedule import point_bytes
from mspp_dask.methods.tiles.sweep import Sweep
from mspp_dask.search.method import FINISHED, RUNNING, STEP_OVERHEAD, Method, Outlook
from mspp_dask.search.problem import Part, Problem
from mspp_dask.simd.vectors import FLOAT_SLOWNESS
from mspp_dask.spaces.dense.incomplete import IncompletePilot
from mspp_dask.spaces.dense.pilot import DensePilot
from mspp_dask.spaces.dense.projection import MULTIPLY
from mspp_dask.spaces.dense.space import IncompleteSpace
from mspp_dask.spaces.row_kernels import SPEARMAN

BOUND_PAIR = 1.2 * FLOAT_SLOWNESS  # The arithmetic on the sums of one segment.
LOST_VALUE = 4 * MULTIPLY  # For each value that either row of a pair lacks.
QUANTISED_SHARE = 0.3  # Of the cost of a product in float32.
ENCODE_VALUE = 25  # To read, encode and lay out.
FIRST_PAIRS = 2**16  # So many are scored before a list of the best pairs gives a bound.
LOOSENESS = 4  # Each point's own bound starts loose, which lets so many times more pairs pass.
QUANTISED_ERROR = 0.11  # Of a squared radius, as a share of a row's squared norm.


@dataclass(frozen=True, kw_only=True)
class MaskedTiles(Method):
    encoder: MaskedRows
    sweep: Sweep | None = None

    @classmethod
    def estimate(cls, problem: Problem, outlook: Outlook) -> Method | None:
        space, pilot = outlook.part.space, problem.pilot
        if not isinstance(space, IncompleteSpace):
            return None
        if isinstance(pilot, DensePilot):
            pilot = pilot.incomplete or IncompletePilot.of_complete(pilot, space.unit)
        assert isinstance(pilot, IncompletePilot)
        encoders = (
            MaskedRows(pilot.centring, space.segments, space.kind, quantised)
            for quantised in (False, True)
        )
        plans = (cls(cost=_cost(problem, outlook.part, pilot, e), encoder=e) for e in encoders)
        plan, known = min(plans, key=lambda plan: plan.cost), outlook.encoder
        if isinstance(known, MaskedRows) and known.quantised == plan.encoder.quantised:
            return replace(plan, encoder=known)  # The points need not be encoded again.
        return plan

    def step(self, problem: Problem, part: Part) -> Self:
        candidates = MaskedFilter(self.encoder)
        sweep = self.sweep or Sweep.start(problem, candidates, self.cost, None)
        sweep = sweep.advance(problem, part, candidates, "missing values")
        return replace(self, sweep=sweep, status=FINISHED if sweep.finished else RUNNING)

    def describe(self) -> dict[str, Any]:
        return {"quantised": self.encoder.quantised}

    def point_bytes(self, problem: Problem) -> int:
        return point_bytes(problem, self.encoder)


def _cost(problem: Problem, part: Part, pilot: IncompletePilot, encoder: MaskedRows) -> float:
    accumulator, width = problem.accumulator, part.space.attributes
    radius = accumulator.likely_radius(pilot, part.pairs, accumulator.known_radius)
    with np.errstate(over="ignore"):
        slack = np.sqrt(QUANTISED_ERROR if encoder.quantised else 2e-5) * pilot.spread
    if encoder.kind == SPEARMAN:
        turn = 2 * np.sqrt(3) * pilot.missing / (1 - pilot.missing)
        slack = np.hypot(slack, np.sqrt(turn * (2 * min(radius, 1) + turn)))
    passing = pilot.distribution.share(np.hypot(radius, slack))
    if accumulator.capacity is not None:
        passing = passing * (LOOSENESS if accumulator.per_point else 1) + FIRST_PAIRS / part.pairs
    pair = width * MULTIPLY * (QUANTISED_SHARE if encoder.quantised else 1)
    pair += len(encoder.segments) * BOUND_PAIR
    pair += 2 * width * pilot.missing * LOST_VALUE * (2 if len(encoder.centre) else 1)
    pair += min(passing, 1) * part.space.score_cost
    return 2 * STEP_OVERHEAD + problem.points.count * width * ENCODE_VALUE + part.pairs * pair
