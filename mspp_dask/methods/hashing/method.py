"""The plan that runs hashing rounds until the recall guarantee holds."""

from dataclasses import dataclass, field, replace
from math import ceil
from typing import Any, Self

import numpy as np

from mspp_dask.methods.hashing import guarantee
from mspp_dask.methods.hashing.costs import Costs
from mspp_dask.methods.hashing.encode import above_cut, cheapest_on_any_code, never_grouped
from mspp_dask.methods.hashing.filter import CodeFilter
from mspp_dask.methods.hashing.probe import Probe
from mspp_dask.methods.hashing.queue import Codes, History, round_bytes
from mspp_dask.methods.hashing.rounds import START
from mspp_dask.methods.tiles.schedule import Schedule
from mspp_dask.methods.tiles.sweep import DIAGONAL
from mspp_dask.search.method import FINISHED, REVIEW, STEP_OVERHEAD, Method, Outlook
from mspp_dask.search.problem import Part, Problem
from mspp_dask.spaces.encoders import HashCode

COVERED = 0.95  # Where each point has its own radius, rounds serve this share and a scan the rest.
LOOSENESS = 3  # Such radii start loose, which multiplies the work by this.
ENTRY_BYTES = 200  # The memory for one entry of a queue, at the peak of its rerank.
PATIENCE = 2e9  # Rounds that were asked for by name may waste this much before they give way.


@dataclass(frozen=True, kw_only=True)
class Hashing(Method):
    """Each step runs some rounds and reranks them, which may lower the radius and the need."""

    encoder: HashCode
    bits: int  # In a round's key.
    rounds: int  # As planned, and in the end as run.
    patience: float  # What repeating rounds for overflowing queues may still cost.
    history: History = field(default_factory=History)
    steps: int = 0

    @classmethod
    def estimate(cls, problem: Problem, outlook: Outlook) -> Method | None:
        costs, settings, previous = Costs(problem, outlook.part), problem.settings, outlook.previous

        def plan_on(code: HashCode, setup: float) -> Method | None:
            if not (miss := problem.budget.offer(above_cut(code), never_grouped(code))):
                return None
            bits, rounds, work, _ = costs.rounds(code, outlook.radius, miss)
            patience = np.inf if settings.rounds else costs.all_pairs(code.length) / 2
            probed = isinstance(previous, Probe) and previous.encoder is code
            return cls(
                cost=setup + work * (LOOSENESS if problem.accumulator.per_point else 1),
                encoder=code,
                bits=bits,
                rounds=rounds,
                patience=max(patience, PATIENCE * (settings.chosen_method == "hash")),
                history=previous.history if probed else History(),  # type: ignore[union-attr]
            )

        def least_work(length: int) -> float:
            """Long codes suit pairs that stand out so little that rounds cost as much as a scan."""
            return costs.all_pairs(length) * (length > 512)

        return cheapest_on_any_code(problem, outlook, plan_on, least_work)

    @classmethod
    def probe(cls, problem: Problem, outlook: Outlook, best: Method) -> Method | None:
        """Rounds need a radius to begin with, so they always start with a probe."""
        return Probe.before(problem, outlook, best, needed=True) if isinstance(best, cls) else None

    def step(self, problem: Problem, part: Part) -> Self:
        code, accumulator, asked = self.encoder, problem.accumulator, problem.settings.rounds
        miss = problem.budget.spend(above_cut(code), never_grouped(code))
        candidates, plan = CodeFilter(code, miss), replace(self, steps=self.steps + 1)
        if accumulator.per_point and not self.steps:  # Every point needs some bound to begin with.
            _scan(problem, part, candidates, DIAGONAL)
            return plan
        codes = Codes.of(problem, part, code)
        if asked and accumulator.shared_capacity and not self.steps:
            size = Costs(problem, part).queue_size
            return replace(plan, history=codes.run_fixed(asked, self.bits, size))

        radius, history = accumulator.radius(COVERED), self.history
        p, cut = float(code.flip_probability(radius)), candidates.cut(radius)
        if asked:
            needed = asked - len(history.key_sizes)
        else:
            history = history.restarted() if cut > history.cut else history
            needed = guarantee.rounds_needed(p, code.length, self.bits, miss, history.key_sizes)
            hopeless = cut > codes.most_cut or needed == guarantee.MOST_ROUNDS or radius == np.inf
            if hopeless or self.patience < 0:
                return plan.with_status(REVIEW)
        if not needed:
            return plan._finish(problem, part, candidates, radius)
        count = min(needed, max(len(history.key_sizes), self._rounds_per_rerank(problem, part)))
        plan = replace(
            plan, history=history.with_rounds(count, self.bits, min(cut, codes.most_cut))
        )
        return plan._run_rounds(problem, part, codes, candidates, count)

    @property
    def successors(self) -> tuple[str, ...]:
        """Where rounds cannot finish, a scan of the same code does: it is a round with no key."""
        return ("scan",)

    def describe(self) -> dict[str, Any]:
        cut = {"cut": self.history.cut} if self.status == FINISHED else {}
        return self.encoder.describe() | {"bits": self.bits, "rounds": self.rounds} | cut

    def point_bytes(self, problem: Problem) -> int:
        return round_bytes(self.encoder.words)

    def _rounds_per_rerank(self, problem: Problem, part: Part) -> int:
        """Return how many rounds it takes for a rerank between them to be cheap."""
        if problem.accumulator.per_point:
            return 2
        round_cost = Costs(problem, part).round(self.encoder.length)
        count = ceil(4 * (part.read_cost + STEP_OVERHEAD) / round_cost)
        return count if problem.accumulator.shared_capacity else 8 * count

    def _run_rounds(
        self, problem: Problem, part: Part, codes: Codes, candidates: CodeFilter, count: int
    ) -> Self:
        """Score every pair within the cut that the last `count` rounds group.

        If they overflow the queue, the rounds run again for the entries after it, and so on.
        """
        accumulator, costs, patience = problem.accumulator, Costs(problem, part), self.patience
        ids = np.arange(problem.points.count if accumulator.per_point else 1)
        rounds_cost, falling = count * costs.round(self.encoder.length), accumulator.shared_capacity

        def current_cuts() -> np.ndarray:
            return candidates.limits(part.space.radius(accumulator.bound(ids)))

        # Where the cut falls from one queue to the next, their sizes must not depend on memory.
        size, cuts, after = costs.queue_size, current_cuts(), START
        most = max(2**18, size) if falling else problem.executor.task_memory // ENTRY_BYTES
        if not problem.settings.queue_size:
            # The first cut may be loose, and a short queue is enough to tighten it.
            short = min(max(size, int(rounds_cost / 4 / costs.entry)), most)
            size = short if falling and self.steps == 1 else most
        while patience >= 0:
            queue = codes.queue(self.history, count, cuts, size, after)
            codes.rerank(queue)
            cuts = current_cuts() if falling else cuts
            if len(queue) < size or queue[-1, 0] > cuts.max():
                break
            after, size = tuple(queue[-1].tolist()), min(8 * size, most)
            patience -= rounds_cost + size * costs.entry if falling else 0
        return replace(self, patience=patience)

    def _finish(self, problem: Problem, part: Part, candidates: CodeFilter, radius: float) -> Self:
        """Enter in the ledger what the rounds have reached for pairs within `radius`."""
        code, history, accumulator = self.encoder, self.history, problem.accumulator
        p, least = float(code.flip_probability(radius)), 0.0
        if accumulator.per_point:  # Each point's own cut has used all of its share.
            far = part.space.radius(accumulator.bound(part.ids)) > radius
            joins = problem.pair_set.joins_with(part.ids[far], part.ids[~far])
            pairs = problem.pair_set.count_in(joins)
            _scan(problem, replace(part, joins=joins, pairs=pairs), candidates, 1)
            least = candidates.miss
        lost = float(guarantee.above_cut(p, code.length, history.cut))
        apart = guarantee.never_grouped(p, code.length, history.key_sizes)
        problem.budget.settle(above_cut(code), max(lost, least))
        problem.budget.settle(never_grouped(code), max(apart, least))
        return replace(self, rounds=len(history.key_sizes), status=FINISHED)


def _scan(problem: Problem, part: Part, candidates: CodeFilter, stop: float) -> None:
    with problem.executor.stage("scan"):
        Schedule(problem, part, candidates).search(0, stop)
