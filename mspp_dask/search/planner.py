"""Decides what a search does next. No other module chooses a method."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.registry import METHODS, MethodRow, load
from mspp_dask.search.method import DRAFT, FINISHED, RUNNING, Method, Outlook
from mspp_dask.search.problem import Part, Problem

logger = logging.getLogger("mspp_dask")

RETRY_RESERVE = 0.05  # The part of the recall budget that a provisional radius keeps for a retry.


@dataclass(frozen=True)
class State:
    """How far a search has come. With the accumulator and the ledger it makes a checkpoint."""

    plan: Method | None  # None once every part is searched.
    part: int = 0
    attempt: int = 1
    # A radius that the sample suggests. If the answer is not within it, the search is repeated.
    provisional: float = np.inf
    main_plan: Method | None = None  # The one that finished the first part, for the report.
    steps: int = 0


class Planner:
    """Chooses the cheapest plan for each part of the pairs, and chooses again as more is known.

    `start` drafts a plan from the sample, so that the first pass can encode for it. `choose` then
    replaces a DRAFT or a plan in REVIEW, and goes on to the next part after a FINISHED one. A plan
    that is `obvious` from the counts alone needs no sample and no draft.

    Making a planner draws the pilot sample, if one is needed. After that, planning runs no tasks.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.accumulator = problem, problem.accumulator
        points = problem.points
        self.whole = Part(points.space, points.count, problem.pair_set.new_count)
        offers = (load(row.plan).without_pilot(problem, self.whole) for row in self._rows(None))
        self.obvious: Method | None = next(filter(None, offers), None)
        self.merges_duplicates = not self.obvious or self.obvious.merges_duplicates
        if not self.obvious and self._gains_from_deep_pilot():
            problem.pilot = problem.draw_pilot(deep=True)

    def draft(self) -> tuple[Method, Method | None]:
        """Return the best plan as the sample shows it, and any probe that would run before it."""
        if self.obvious:
            return self.obvious, None
        radius = min(self.accumulator.known_radius, self._provisional_radius(self.whole))
        cache = self.problem.points.code_cache
        outlook = self._outlook(self.whole, radius, encoder=cache.code if cache else None)
        best = self.cheapest(outlook)
        return best, self._probe(outlook, best) if radius == np.inf else None

    def start(self) -> State:
        if self.obvious:
            return State(self.obvious)
        self.accumulator.check_size(self.problem.pilot)
        best, probe = self.draft()
        if advice := self.advice(best):
            self.problem.notes.append(advice)
            logger.warning(advice)
        return State((probe or best).with_status(DRAFT))

    def advice(self, plan: Method) -> str | None:
        """If a plan will take minutes, say which other settings would be quicker."""
        minutes = plan.cost / 60e9 / self.problem.executor.slots
        if minutes < 1.5 or self.problem.settings.method != "auto":
            return None
        outlook = self._outlook(self.whole, self.accumulator.known_radius)
        offers = (load(row.plan).advice(self.problem, outlook, plan) for row in METHODS)
        offer = next(filter(None, offers), None)
        return offer and f"This search will take about {minutes:,.0f} minutes. {offer}"

    def announce(self) -> None:
        """Tell the user at once what the pairs with missing values will cost."""
        problem, part = self.problem, self.problem.parts[-1]
        if part.pairs:
            cost = self.cheapest(self._outlook(part, self.accumulator.known_radius)).cost
            seconds = cost / 1e9 / problem.executor.slots
            note = (
                f"Points with missing values: {len(part.ids):,}. All their pairs, "
                f"{part.pairs:,.0f}, are compared, in about {seconds:,.1f} s."
            )
            if 2 * len(part.ids) < problem.points.count:  # Otherwise little would be left.
                note += " Setting missing to skip leaves them out."
            problem.notes.append(note)
            logger.log(logging.WARNING if seconds > 5 else logging.INFO, note)

    def choose(self, state: State) -> State:
        """Return a state whose plan is ready for a step, or has no plan if the search is over."""
        plan = state.plan
        if plan is not None and plan.status == FINISHED:
            state = self._after_finishing(state, plan)
        elif plan is not None and plan.status != RUNNING:
            state = self._replace_plan(state, plan)
        self._limit_radius(state.provisional)
        return state

    def cheapest(self, outlook: Outlook, names: tuple[str, ...] | None = None) -> Method:
        """Return the cheapest plan of the methods with these `names`, or of those allowed."""
        best, rows = None, self._rows(("exact",) if outlook.part.must_be_exact else names)
        for row in rows:
            plan = load(row.plan).estimate(self.problem, outlook)
            if plan is not None and plan.cost < outlook.ceiling:
                best, outlook = plan, replace(outlook, ceiling=plan.cost)
        if best is None:
            settings = self.problem.settings
            raise InputError(
                f"method={rows[0].name!r} cannot search this input by metric {settings.metric}. "
                "Leave method, bits and rounds unset."
            )
        return best

    def _replace_plan(self, state: State, plan: Method) -> State:
        """Choose again, with what the first pass or the last step has shown."""
        part = self.problem.parts[state.part]
        if not part.pairs:
            return self._next_part(state)
        radius = self.accumulator.radius()
        if plan.status == DRAFT and (provisional := self._provisional_radius(part)) < radius:
            state, radius = replace(state, provisional=provisional), provisional
            self._limit_radius(provisional)
        outlook = self._outlook(
            part, radius, encoder=plan.encoder, previous=plan, attempt=state.attempt
        )
        best = self.cheapest(outlook, None if plan.status == DRAFT else plan.successors)
        probe = self._probe(outlook, best) if radius == np.inf else None
        return replace(state, plan=probe or best)

    def _after_finishing(self, state: State, plan: Method) -> State:
        self.problem.release()
        self._limit_radius(np.inf)
        tried, state = state.provisional, replace(state, provisional=np.inf)
        if tried < np.inf and (radius := self.accumulator.radius()) > self._radius_of(tried):
            # The sample misled. So many pairs are wanted that comparing all of them is affordable.
            self.problem.budget.supersede()
            outlook = Outlook(self.problem.parts[state.part], min(radius, 2 * tried), attempt=2)
            exact = any(row.exact for row in self._rows(None))
            retry = self.cheapest(outlook, ("exact",) if exact else None)
            return replace(state, plan=retry, attempt=2)
        return self._next_part(replace(state, main_plan=state.main_plan if state.part else plan))

    def _next_part(self, state: State) -> State:
        for number, part in enumerate(self.problem.parts):
            if number > state.part and part.pairs:
                encoder = state.plan.encoder if state.plan else None
                outlook = self._outlook(part, self.accumulator.radius(), encoder=encoder)
                return replace(state, plan=self.cheapest(outlook), part=number)
        return replace(state, plan=None)

    def _probe(self, outlook: Outlook, best: Method) -> Method | None:
        """A sample seldom holds the closest pairs, but a short search may find them."""
        offers = (load(row.plan).probe(self.problem, outlook, best) for row in self._rows(None))
        return next(filter(None, offers), None)

    def _gains_from_deep_pilot(self) -> bool:
        outlook = self._outlook(self.whole, self.accumulator.known_radius)
        methods = [load(row.plan) for row in self._rows(None)]
        least = min(method.cost_with_deep_pilot(self.problem, outlook) for method in methods)
        return least < np.inf and least < self.cheapest(outlook).cost

    def _provisional_radius(self, part: Part) -> float:
        if self.problem.settings.fixed_rounds:
            return np.inf
        return self.accumulator.provisional_radius(self.problem.pilot, part.pairs)

    def _radius_of(self, provisional: float) -> float:
        """Return a provisional radius as the accumulator gives it back, with rounding margins."""
        space = self.problem.points.space
        return float(space.radius(space.loss_at(provisional)))

    def _limit_radius(self, provisional: float) -> None:
        self.accumulator.provisional = provisional
        self.problem.budget.reserve = RETRY_RESERVE if provisional < np.inf else 0

    def _outlook(self, part: Part, most_radius: float, **known: Any) -> Outlook:
        radius = self.accumulator.likely_radius(self.problem.pilot, part.pairs, most_radius)
        return Outlook(part, radius, **known)

    def _rows(self, names: tuple[str, ...] | None) -> list[MethodRow]:
        """Return the methods with these names, where "exact" stands for all that miss nothing."""
        names = names or self.problem.settings.allowed_methods
        return [
            row
            for row in METHODS
            if row.name in names
            or ("exact" in names and row.exact)
            or ("auto" in names and row.automatic)
        ]


def method_row(plan: Method) -> MethodRow:
    """Return the row of the table that a plan comes from."""
    return next(row for row in METHODS if isinstance(plan, load(row.plan)))
