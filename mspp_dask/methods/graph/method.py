"""The plan and the cost model of the graph method. Prices are in nanoseconds."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from mspp_dask.methods.graph.build import Builder, Effort, Graph, byte_bound, pair_cost
from mspp_dask.methods.graph.check import Sample, lower_bound, sample_size
from mspp_dask.search.method import FINISHED, REVIEW, Method, Outlook
from mspp_dask.search.problem import Part, Problem
from mspp_dask.search.recall_budget import MeanRecall
from mspp_dask.spaces.dense.pca_bound import ByteBound

MOST_PASSES = 5  # After the cells.
USUAL_TARGET = 0.95
BUILDING, CHECKING = 1, 2  # They seed two independent random streams.


@dataclass(frozen=True, kw_only=True)
class NeighborGraph(Method):
    """Each step is one pass and one check. It gives way to an exact search when that is quicker."""

    encoder: ByteBound
    effort: Effort
    exact_cost: float
    spent: float = 0
    checks: int = 0
    graph: Graph | None = None
    sample: Sample | None = None

    @classmethod
    def estimate(cls, problem: Problem, outlook: Outlook) -> Method | None:
        if (target := problem.settings.mean_recall) is None:
            return None
        return cls._plan(problem, outlook, target)

    @classmethod
    def advice(cls, problem: Problem, outlook: Outlook, best: Method) -> str | None:
        plan = cls._plan(problem, outlook, USUAL_TARGET)
        if problem.settings.mean_recall or plan is None or 2 * plan.cost > best.cost:
            return None
        return (
            f"Setting mean_recall to {USUAL_TARGET} would be about {best.cost / plan.cost:,.0f} "
            "times quicker. It finds that share of all neighbours, with no guarantee for each pair."
        )

    @classmethod
    def _plan(cls, problem: Problem, outlook: Outlook, target: float) -> Self | None:
        if (encoder := byte_bound(problem, outlook)) is None:
            return None
        part, effort = outlook.part, Effort.first(problem, target)
        point = effort.cell_cost(part.points, encoder) + effort.pass_cost(encoder)
        point += (
            sample_size(target, encoder.depth) * pair_cost(encoder)
            + effort.scored * part.space.score_cost
        )
        cost = part.read_cost + part.points * point
        return cls(cost=cost, encoder=encoder, effort=effort, exact_cost=outlook.ceiling)

    def step(self, problem: Problem, part: Part) -> Self:
        settings, graph, effort = problem.settings, self.graph, self.effort
        target = settings.mean_recall
        assert target is not None
        with problem.executor.stage("graph"):
            problem.points.check_budget(self.encoder, point_bytes=self.point_bytes(problem))
            ids = part.ids if graph is None else graph.ids
            build = partial(Builder, problem.points, self.encoder, ids)
            builder = problem.keep("graph", self.encoder, build)
            if graph is None:
                graph, effort = builder.start(effort, [settings.seed, BUILDING])
                cost = effort.cell_cost(part.points, self.encoder)
            else:
                graph, cost = builder.refine(graph, effort), effort.pass_cost(self.encoder)
        plan = replace(self, graph=graph, effort=effort, spent=self.spent + part.points * cost)

        with problem.executor.stage("check"):
            size, seed = sample_size(target, self.encoder.depth), [settings.seed, CHECKING]
            sample = self.sample or Sample.draw(problem, builder, graph, size, seed)
            if sample is None:
                return plan._give_way(problem, "the points are too close for their rounding")
            recalls = sample.recalls(problem, graph, effort.scored)
        purpose = f"check {self.checks + 1} overstates the mean recall"
        risk = problem.budget.spend(purpose, share=0.5)
        problem.budget.settle(purpose, risk)
        plan = replace(plan, sample=sample, checks=self.checks + 1)
        if (bound := lower_bound(recalls, risk)) >= target:
            problem.budget.measure(MeanRecall(float(recalls.mean()), bound, size))
            return plan._deliver(problem, FINISHED)

        effort = effort.raised() if self.checks else effort
        ahead = plan.spent + part.points * effort.pass_cost(self.encoder)
        if self.checks == MOST_PASSES or ahead > max(self.exact_cost, 2 * self.cost):
            return plan._give_way(problem, f"its mean recall was only {recalls.mean():.3f}")
        return replace(plan, effort=effort)

    def _give_way(self, problem: Problem, reason: str) -> Self:
        problem.budget.supersede()
        problem.notes.append(f"The graph gave way to an exact search, because {reason}.")
        return self._deliver(problem, REVIEW)

    def _deliver(self, problem: Problem, status: str) -> Self:
        assert self.graph is not None
        problem.release()
        self.graph.deliver(problem, self.effort.scored)
        return replace(self, graph=None, sample=None, status=status)

    @property
    def successors(self) -> tuple[str, ...]:
        return ("exact",)

    def describe(self) -> dict[str, Any]:
        return {"probes": self.effort.probes, "passes": max(self.checks - 1, 0)}

    def point_bytes(self, problem: Problem) -> int:
        return self.effort.point_bytes(self.encoder)
