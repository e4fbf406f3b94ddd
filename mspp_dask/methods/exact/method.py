"""The plan and the cost model of the exact search. Prices are in nanoseconds."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mspp_dask.methods.exact.filter import BoundFilter
from mspp_dask.methods.tiles.schedule import point_bytes
from mspp_dask.methods.tiles.sweep import DIAGONAL, Sweep
from mspp_dask.search.method import FINISHED, REVIEW, RUNNING, Method, Outlook
from mspp_dask.search.problem import Part, Problem
from mspp_dask.simd.quantised import RUN
from mspp_dask.simd.vectors import LEAF
from mspp_dask.spaces.dense.pca_bound import PcaBound
from mspp_dask.spaces.dense.pilot import DensePilot, Trial
from mspp_dask.spaces.dense.projection import MULTIPLY
from mspp_dask.spaces.dense.space import DenseSpace, IncompleteSpace

SORT_POINT, LAY_WORD, QUANTISE_VALUE = 150, 6, 1.5  # Into the k-d order, into leaves, to 7 bits.
DEEP_PILOT = 2.4e6  # For each attribute.
EXACT_FAVOUR = 0.8  # An exact search misses nothing, and its price errs upwards.
LOOSENESS = 4  # Each point's own bound starts loose, which lets so many times more pairs pass.
WORTH_CHANGING = 0.6  # Another bound must cut the cost to this share, for the search to start over.


@dataclass(frozen=True, kw_only=True)
class ExactTiles(Method):
    """Searches the diagonal tiles first, which show the radius, and then reviews the plan once."""

    encoder: PcaBound
    sweep: Sweep | None = None
    reviewed: bool = False

    @classmethod
    def estimate(cls, problem: Problem, outlook: Outlook) -> Method | None:
        if not (trials := _trials(problem, outlook.part)):
            return None
        costs = {trial.bound: _cost(problem, outlook, trial) for trial in trials}
        bound, previous = min(costs, key=costs.__getitem__), outlook.previous
        if not (isinstance(previous, ExactTiles) and previous.status == REVIEW):
            return cls(cost=costs[bound], encoder=bound)
        staying = costs.get(previous.encoder, 0)
        staying *= staying > 3 * outlook.part.read_cost  # No change would pay for its pass.
        if costs[bound] < WORTH_CHANGING * staying:
            return cls(cost=costs[bound] / WORTH_CHANGING, encoder=bound, reviewed=True)
        return replace(previous, cost=staying, status=RUNNING, reviewed=True)

    @classmethod
    def cost_with_deep_pilot(cls, problem: Problem, outlook: Outlook) -> float:
        trials, attributes = _trials(problem, outlook.part), outlook.part.space.attributes
        reducing = [trial for trial in trials if trial.bound.directions is not None]
        if not reducing or attributes < 160 or reducing[-1].bounds.share(outlook.radius) >= 0.5:
            return np.inf
        best = min(trials, key=lambda trial: _cost(problem, outlook, trial))
        if best.bound.depth < reducing[-1].bound.depth:
            return np.inf
        # A deeper bound would cost at least what this one does with nothing left to score.
        return _cost(problem, outlook, reducing[-1], scoring=False) + DEEP_PILOT * attributes

    def step(self, problem: Problem, part: Part) -> Self:
        candidates = BoundFilter(self.encoder)
        sweep = self.sweep or Sweep.start(problem, candidates, self.cost, None)
        sweep = sweep.advance(problem, part, candidates, "exact")
        review = sweep.edges[sweep.done] == DIAGONAL and not self.reviewed
        status = FINISHED if sweep.finished else REVIEW if review else RUNNING
        return replace(self, sweep=sweep, status=status)

    @property
    def successors(self) -> tuple[str, ...]:
        """What the diagonal shows depends on memory, which must not decide what is missed."""
        return ("exact",)

    def describe(self) -> dict[str, Any]:
        return {"components": self.encoder.depth, "quantised": self.encoder.quantised}

    def point_bytes(self, problem: Problem) -> int:
        return point_bytes(problem, self.encoder)


def _trials(problem: Problem, part: Part) -> list[Trial]:
    """Return the bounds that the pilot has tried, if they hold in this space."""
    complete = isinstance(part.space, DenseSpace) and not isinstance(part.space, IncompleteSpace)
    if isinstance(problem.pilot, DensePilot) and complete:
        return problem.pilot.trials
    return []


def _cost(problem: Problem, outlook: Outlook, trial: Trial, scoring: bool = True) -> float:
    part, bound, pilot = outlook.part, trial.bound, problem.pilot
    assert isinstance(part.space, DenseSpace) and isinstance(pilot, DensePilot)
    radius, per_point = outlook.radius + trial.slack, problem.accumulator.per_point
    visited = min(1.0, 1.2 * trial.boxes.share(radius) + 8 * LEAF / part.points)
    products = visited * (bound.words + 6 + 9 * -(-(bound.depth - bound.fine) // RUN))
    products += pilot.tight * 3.5 * (bound.fine + 16)
    passing = trial.bounds.share(radius) * (LOOSENESS if per_point else 1)
    if per_point and problem.pair_set.test.offset:
        # Neighbours in a second set are not in a point's own tile, so its first bound is far out.
        early = min(0.3, 4000 / problem.pair_set.partners)
        passing += early * trial.bounds.share(pilot.distribution.quantile(0.03))
    pair = products * MULTIPLY + min(passing, 1) * part.space.score_cost * scoring
    point = SORT_POINT + LAY_WORD * bound.words + bound.quantised * bound.depth * QUANTISE_VALUE
    point += part.space.reduction_cost(bound) * (bound != outlook.encoder)
    return EXACT_FAVOUR * (part.points * point + part.pairs * pair)
