"""The plan of the published algorithm, which has one step."""

from dataclasses import dataclass
from typing import Any, Self

from mspp_dask.methods.hashing.costs import Costs
from mspp_dask.methods.hashing.queue import Codes, round_bytes
from mspp_dask.methods.paper.encode import fit_code
from mspp_dask.search.method import FINISHED, Method, Outlook
from mspp_dask.search.problem import Part, Problem
from mspp_dask.spaces.dense.space import DenseSpace

# The paper's settings for its microarrays. It gives no queue size; at this one recall levels off.
LEVELS, BITS, ROUNDS, QUEUE_SIZE = 10, 20, 5, 10**6


@dataclass(frozen=True, kw_only=True)
class Paper(Method):
    levels: int
    bits: int
    rounds: int
    queue_size: int

    @classmethod
    def estimate(cls, problem: Problem, outlook: Outlook) -> Method | None:
        settings, part, costs = problem.settings, outlook.part, Costs(problem, outlook.part)
        if not isinstance(part.space, DenseSpace):
            return None
        levels, rounds = settings.levels or LEVELS, settings.rounds or ROUNDS
        size = settings.queue_size or max(QUEUE_SIZE, problem.accumulator.shared_capacity)
        cost = levels * part.read_cost + rounds * costs.round(levels * part.space.attributes)
        cost += min(size, part.pairs) * costs.entry
        bits = settings.bits or BITS
        return cls(cost=cost, levels=levels, bits=bits, rounds=rounds, queue_size=size)

    def step(self, problem: Problem, part: Part) -> Self:
        problem.budget.guaranteed = False
        codes = Codes.of(problem, part, fit_code(problem.points, self.levels))
        codes.run_fixed(self.rounds, self.bits, self.queue_size)
        return self.with_status(FINISHED)

    def describe(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("levels", "bits", "rounds", "queue_size")}

    def point_bytes(self, problem: Problem) -> int:
        return round_bytes(self.levels * problem.points.space.attributes // 32)
