"""Stage 1: the choice of a binary code. The space says which exist, and `Points.encode` runs it."""

from collections.abc import Callable

import numpy as np

from mspp_dask.methods.hashing.costs import Costs
from mspp_dask.search.method import STEP_OVERHEAD, Method, Outlook
from mspp_dask.search.problem import Problem
from mspp_dask.spaces.encoders import HashCode

LENGTHS = (256, 512, 1024, 2048, 4096)


def above_cut(code: HashCode) -> str:
    """Name, for the recall ledger, the loss of a pair whose codes differ in too many bits."""
    return f"code {code.seed[-1]}: the Hamming distance is above the cut"


def never_grouped(code: HashCode) -> str:
    """Name, for the recall ledger, the loss of a pair that no round brings together."""
    return f"code {code.seed[-1]}: no round groups the pair"


def cheapest_on_any_code(
    problem: Problem,
    outlook: Outlook,
    plan_on: Callable[[HashCode, float], Method | None],
    least_work: Callable[[int], float],
) -> Method | None:
    """Return the cheapest plan on the code at hand or on a new one.

    `plan_on` makes a plan from a code and the cost of everything but the search itself.
    `least_work` bounds the cost of the search from below, for a code of a given length.
    """
    part, costs, best = outlook.part, Costs(problem, outlook.part), None
    fixed, ceiling = part.read_cost / 2 + 3 * STEP_OVERHEAD, outlook.ceiling
    if isinstance(outlook.encoder, HashCode):
        best = plan_on(outlook.encoder, fixed)
    elif problem.accumulator.shared_capacity:  # Codes give no bound until a first queue is scored.
        fixed += costs.first_queue
    fixed += part.read_cost
    seed = problem.settings.seed, outlook.attempt
    for length in LENGTHS:
        ceiling = min(ceiling, best.cost if best else np.inf)
        if fixed + least_work(length) > ceiling:
            break
        for code, cost in part.space.hash_codes(problem.pilot, length, outlook.radius, seed):
            setup = fixed + part.points * cost
            plan = plan_on(code, setup) if setup + least_work(length) <= ceiling else None
            if plan is not None and (best is None or plan.cost < best.cost):
                best = plan
    return best
