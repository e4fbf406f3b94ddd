"""The interface between the planner and the methods.

Costs are nanoseconds of one core. They come from counts and fixed prices and never from a clock,
and memory and workers never enter them, so that every run of a search makes the same choices.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from mspp_dask.search.problem import Part, Problem
from mspp_dask.spaces.encoders import Encoder

STEP_OVERHEAD = 6e6  # The cost of starting a step's tasks and waiting for them.
STEP_COST = 6e10  # Longer work is cut into steps, so that a killed job loses about a minute.
MOST_STEPS = 32
TASK_COST = 2e9  # Steps are cut into tasks of about this size.

# The stages in the life of a plan.
DRAFT = "draft"  # It was chosen from the sample alone, to tell how the first pass should encode.
RUNNING = "running"
REVIEW = "review"  # It has learnt something, and asks the planner to choose again.
FINISHED = "finished"  # It has searched all the pairs of its part.


def steps_for(cost: float) -> int:
    """Return the number of steps that work of this cost is cut into."""
    return min(int(cost // STEP_COST) + 1, MOST_STEPS)


@dataclass(frozen=True)
class Outlook:
    """What the planner knows when it asks a method for an estimate."""

    part: Part
    radius: float  # The likely radius of the answer.
    encoder: Encoder | None = None  # The points are encoded by this already.
    previous: "Method | None" = None  # The plan that the new one would replace.
    attempt: int = 1  # It seeds any new random code.
    ceiling: float = np.inf  # The cost of the cheapest plan so far. No costlier plan is of use.


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """An algorithm. An instance is a *plan*: its parameters, and how far it has come.

    Checkpoints hold plans, so their fields must be numbers, strings, arrays, or tuples or frozen
    dataclasses of those. All that a step needs of the earlier ones is in the plan and in the
    accumulator. A plan that can miss pairs takes a share of `problem.budget` first.
    """

    cost: float
    encoder: Encoder | None = None
    status: str = RUNNING

    merges_duplicates: ClassVar[bool] = True  # If not, the first pass before it hashes no rows.

    @classmethod
    @abstractmethod
    def estimate(cls, problem: Problem, outlook: Outlook) -> "Method | None":
        """Return this method's cheapest plan, or None if it does not apply. Run no tasks."""

    @abstractmethod
    def step(self, problem: Problem, part: Part) -> Self:
        """Search some pairs, give them to the accumulator, and return the plan as it then is."""

    @classmethod
    def without_pilot(cls, problem: Problem, part: Part) -> "Method | None":
        """Offer a plan that is so cheap, by its counts alone, that no pilot need be drawn."""
        return None

    @classmethod
    def probe(cls, problem: Problem, outlook: Outlook, best: "Method") -> "Method | None":
        """Offer a cheap plan that runs before `best` to learn the radius, and ends in REVIEW."""
        return None

    @classmethod
    def cost_with_deep_pilot(cls, problem: Problem, outlook: Outlook) -> float:
        """Return the least cost that this method might reach with a deep pilot, that included."""
        return np.inf

    @classmethod
    def advice(cls, problem: Problem, outlook: Outlook, best: "Method") -> str | None:
        """Name a setting that would let this method run, if it is far cheaper than `best`."""
        return None

    def describe(self) -> dict[str, Any]:
        """Return the parameters that a report or a dry run shows."""
        return {}

    def point_bytes(self, problem: Problem) -> int:
        """Estimate the memory that a worker needs for each point."""
        return problem.points.view_bytes

    @property
    def successors(self) -> tuple[str, ...] | None:
        """The only methods that may follow a REVIEW, by name. None leaves that to the settings."""
        return None

    def with_status(self, status: str) -> Self:
        return replace(self, status=status)
