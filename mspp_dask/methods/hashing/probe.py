"""Probe rounds: a short search on a short code, which finds the pairs that stand out.

A sample seldom holds the closest pairs, so it overstates the radius of the answer and the cost of
every method. The probe queues the closest codes of more and more rounds and then reranks once.

The planner may keep the probe's code or drop it, depending on what it found. The code that is used
in the end is then not a fair draw, so the probe's and the next each get half of the recall budget.
"""

from dataclasses import dataclass, field, replace
from math import ceil
from typing import Any, Self

import numpy as np

from mspp_dask.methods.hashing import guarantee
from mspp_dask.methods.hashing.costs import Costs
from mspp_dask.methods.hashing.encode import LENGTHS, above_cut, never_grouped
from mspp_dask.methods.hashing.queue import NO_QUEUE, Codes, History, merge_queues
from mspp_dask.search.accumulators.top import Top
from mspp_dask.search.method import DRAFT, REVIEW, STEP_COST, STEP_OVERHEAD, Method, Outlook
from mspp_dask.search.problem import Part, Problem
from mspp_dask.spaces.encoders import HashCode

BUDGET_SHARE = 0.5
COST_SHARE = 0.04  # A probe may take this share of the cost of the plan that would run without it.
FIRST_ROUNDS, MOST_ROUNDS = 4, 8192


@dataclass(frozen=True, kw_only=True)
class Probe(Method):
    encoder: HashCode
    first_bits: int
    first_cut: int
    affordable: int  # The most rounds in all.
    most_in_step: int
    queue_size: int
    # What the next step does. It reranks the queue if `count` is 0.
    count: int = FIRST_ROUNDS
    bits: int
    cut: int
    history: History = field(default_factory=History)
    queue: np.ndarray = field(default_factory=lambda: NO_QUEUE)

    @classmethod
    def estimate(cls, problem: Problem, outlook: Outlook) -> None:
        """A probe answers no question, and so it does not compete with the methods."""

    @classmethod
    def before(cls, problem: Problem, outlook: Outlook, best: Method, needed: bool) -> Self | None:
        """Return a probe if it is `needed`, or if `best` costs enough for one to pay."""
        part, costs = outlook.part, Costs(problem, outlook.part)
        if not isinstance(problem.accumulator, Top) or problem.settings.rounds:
            return None
        least = part.read_cost + FIRST_ROUNDS * (costs.round(LENGTHS[0]) + STEP_OVERHEAD)
        exact = not (needed or isinstance(best.encoder, HashCode))
        if exact and best.cost < 5 * (least + costs.first_queue):
            return None
        near = problem.pilot.distribution.quantile(1e-3) / 4
        near = min(near, problem.accumulator.sample_radius(problem.pilot, part.pairs))
        plans = []
        for code, encoding in _codes(problem, outlook, near):
            miss = problem.budget.offer(above_cut(code), never_grouped(code))
            bits, _, total, each = costs.rounds(code, near, miss)
            plans.append((encoding + total, encoding, code, bits, each))
        if not plans:
            return None
        _, encoding, code, bits, each = min(plans, key=lambda plan: plan[0])
        if exact and best.cost < 5 * (least + encoding + costs.first_queue):
            return None
        if not needed and best.cost <= 8 * each:
            return None
        each = max(each, costs.round(code.length))
        cut = costs.filling_cut(code, bits, FIRST_ROUNDS, costs.queue_size)
        return cls(
            cost=COST_SHARE * best.cost,
            encoder=code,
            first_bits=bits,
            first_cut=cut,
            affordable=int(min(COST_SHARE * best.cost / each, MOST_ROUNDS)),
            most_in_step=ceil(STEP_COST / each),
            queue_size=costs.queue_size,
            bits=bits,
            cut=cut,
        )

    def step(self, problem: Problem, part: Part) -> Self:
        code, codes = self.encoder, Codes.of(problem, part, self.encoder)
        miss = problem.budget.spend(above_cut(code), never_grouped(code), share=BUDGET_SHARE)
        if not self.count:
            return self._rerank(problem, codes)
        history, size = self.history.with_rounds(self.count, self.bits), self.queue_size
        found = codes.queue(history, self.count, np.array([self.cut]), size)
        queue = merge_queues([self.queue, found], size)
        cut = min(self.cut, codes.most_cut, codes.complete_up_to(queue, size) + 1)
        probe = replace(self, history=history, queue=queue, cut=cut)
        needed, changes = probe._assess(problem, part, miss)
        done = len(history.key_sizes)
        count = max(0, min(needed, done, self.affordable - done, self.most_in_step))
        return replace(probe, count=count, **changes)

    def _assess(self, problem: Problem, part: Part, miss: float) -> tuple[int, dict[str, Any]]:
        """Judge from the queue how many more rounds are needed, and with what key and cut."""
        code, queue, costs = self.encoder, self.queue, Costs(problem, part)
        assert isinstance(problem.accumulator, Top)
        if (filling := problem.accumulator.pairs_to_fill(queue[:, 1])) > len(queue):
            return MOST_ROUNDS * (len(queue) < self.queue_size), {}
        distance = int(queue[filling - 1, 0])
        if costs.mean(costs.passing(code, distance)) > filling / 2:  # Chance explains these pairs.
            return MOST_ROUNDS * int(queue[-1, 0] > 0), {}
        # Otherwise their Hamming distance tells the radius, without reading any row.
        p = (distance + 1 + np.sqrt(distance) / 2) / code.length
        bits = costs.key_size(code, p, miss)[0]
        needed = guarantee.rounds_needed(p, code.length, bits, miss, self.history.key_sizes)
        cut = min(self.cut, int(guarantee.least_cut(p, code.length, miss)))
        return needed, {"bits": bits, "cut": cut}

    def _rerank(self, problem: Problem, codes: Codes) -> Self:
        """Score the queue. If that gives no radius, start again with a looser cut or more room."""
        codes.rerank(self.queue[self.queue[:, 0] <= self.cut])
        cut = min(self.cut, codes.complete_up_to(self.queue, self.queue_size))
        probe = replace(self, history=replace(self.history, cut=cut), queue=NO_QUEUE)
        if problem.accumulator.radius() < np.inf or cut == codes.most_cut:
            return probe.with_status(REVIEW)
        if cut == self.first_cut:  # The sample promised more close pairs than there are.
            probe = replace(probe, first_cut=codes.most_cut)
        elif self.queue_size <= 8 * problem.accumulator.shared_capacity:  # It overflowed too soon.
            probe = replace(probe, queue_size=8 * self.queue_size)
        else:
            return probe.with_status(REVIEW)
        history = self.history.restarted()
        return replace(
            probe, history=history, count=FIRST_ROUNDS, bits=self.first_bits, cut=probe.first_cut
        )


def _codes(problem: Problem, outlook: Outlook, radius: float) -> list[tuple[HashCode, float]]:
    """List the codes that a probe could use, with the cost of encoding all points."""
    part, previous = outlook.part, outlook.previous
    if previous is not None:  # A probe comes first, on the code of the first pass, or not at all.
        drafted = isinstance(previous, Probe) and previous.status == DRAFT
        return [(previous.encoder, 0)] if drafted else []  # type: ignore[list-item]
    # The unluckiest of very many true pairs would be lost among the chance pairs of a short code.
    crowded = problem.accumulator.shared_capacity > 2**16 and part.pairs > 1e10
    codes = part.space.hash_codes(
        problem.pilot, LENGTHS[crowded], radius, (problem.settings.seed, 0)
    )
    return [(code, part.points * cost) for code, cost in codes]
