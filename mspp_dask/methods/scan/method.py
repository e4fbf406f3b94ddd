"""The plan and the cost model of the scan."""

from dataclasses import dataclass, replace
from typing import Any, Self

from mspp_dask.methods.hashing import guarantee
from mspp_dask.methods.hashing.costs import Costs
from mspp_dask.methods.hashing.encode import above_cut, cheapest_on_any_code
from mspp_dask.methods.hashing.filter import CodeFilter
from mspp_dask.methods.hashing.probe import Probe
from mspp_dask.methods.tiles.schedule import point_bytes
from mspp_dask.methods.tiles.sweep import Sweep, widening_bands
from mspp_dask.search.method import FINISHED, Method, Outlook
from mspp_dask.search.problem import Part, Problem
from mspp_dask.spaces.encoders import HashCode


@dataclass(frozen=True, kw_only=True)
class Scan(Method):
    """The cut stays the same within a step, so what is missed does not depend on its tasks."""

    encoder: HashCode
    sweep: Sweep | None = None
    cut: int | None = None  # That of the last step, if all points share one.

    @classmethod
    def estimate(cls, problem: Problem, outlook: Outlook) -> Method | None:
        costs = Costs(problem, outlook.part)

        def plan_on(code: HashCode, setup: float) -> Method | None:
            if not (miss := problem.budget.offer(above_cut(code))):
                return None
            passing = costs.mean(costs.passing(code, CodeFilter(code, miss).cut(outlook.radius)))
            work = costs.all_pairs(code.length) + passing * outlook.part.space.score_cost
            return cls(cost=float(setup + work), encoder=code)

        return cheapest_on_any_code(problem, outlook, plan_on, costs.all_pairs)

    @classmethod
    def probe(cls, problem: Problem, outlook: Outlook, best: Method) -> Method | None:
        """Offer probe rounds before any plan that visits all pairs."""
        return Probe.before(problem, outlook, best, needed=False)

    def step(self, problem: Problem, part: Part) -> Self:
        code, accumulator = self.encoder, problem.accumulator
        candidates = CodeFilter(code, problem.budget.spend(above_cut(code)))
        cut = None if accumulator.per_point else candidates.cut(accumulator.radius())
        sweep = self.sweep or Sweep.start(
            problem, candidates, self.cost, widening_bands(problem, part)
        )
        plan = replace(
            self, sweep=(sweep := sweep.advance(problem, part, candidates, "scan")), cut=cut
        )
        if not sweep.finished:
            return plan
        reached = candidates.miss
        if cut is not None:
            p = code.flip_probability(accumulator.radius())
            reached = float(guarantee.above_cut(p, code.length, cut))
        problem.budget.settle(above_cut(code), reached)
        return plan.with_status(FINISHED)

    def describe(self) -> dict[str, Any]:
        return self.encoder.describe() | ({} if self.cut is None else {"cut": self.cut})

    def point_bytes(self, problem: Problem) -> int:
        return point_bytes(problem, self.encoder)
