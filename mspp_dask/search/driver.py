"""The loop that every search runs."""

from dataclasses import replace

from mspp_dask.search.checkpoint import Checkpoints
from mspp_dask.search.planner import Planner, State
from mspp_dask.search.problem import Problem


def run(problem: Problem, planner: Planner, checkpoints: Checkpoints) -> State:
    """Run the cheapest method step by step, until every part is searched.

    An exact method finishes when it has covered its part, and any other when it has met its share
    of the recall budget or run its fixed rounds. The answer is then in `problem.accumulator`.
    """
    state = checkpoints.load() or planner.start()
    problem.first_pass(state.plan.encoder if state.plan else None, planner.merges_duplicates)
    checkpoints.restore(problem)
    planner.announce()
    while (state := planner.choose(state)).plan is not None:
        plan = state.plan.step(problem, problem.parts[state.part])
        state = replace(state, plan=plan, steps=state.steps + 1)
        checkpoints.save(state, problem)
    return state
