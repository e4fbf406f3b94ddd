"""The progress of a method through the grid of tiles, one band for each step."""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil, log

import numpy as np

from mspp_dask.methods.tiles.filters import CandidateFilter
from mspp_dask.methods.tiles.kernels import TILE
from mspp_dask.methods.tiles.schedule import Schedule, block_size
from mspp_dask.search.method import steps_for
from mspp_dask.search.problem import Part, Problem

DIAGONAL = 1e-12  # A band that ends here has just one tile in each row of the grid.


@dataclass(frozen=True)
class Sweep:
    """Band k lies between `edges[k]` and `edges[k + 1]`, and the first `done` are searched."""

    edges: tuple[float, ...]
    cost: float
    block_size: int  # It decides which pairs a sorted band holds, so a resumed sweep keeps it.
    layout: int | None = None
    done: int = 0

    @classmethod
    def start(
        cls, problem: Problem, candidates: CandidateFilter, cost: float, edges: list[float] | None
    ) -> "Sweep":
        """Begin with bands that end at `edges`, and cut the long ones further.

        By default the diagonal comes first if it can tighten the bound.
        """
        if edges is None:
            edges = [] if problem.accumulator.capacity is None else [DIAGONAL]
        even = np.linspace(0, 1, steps_for(cost) + 1).tolist()
        return cls(tuple(sorted({*edges, *even})), cost, block_size(problem, candidates.encoder))

    @property
    def finished(self) -> bool:
        return self.done == len(self.edges) - 1

    def advance(
        self, problem: Problem, part: Part, candidates: CandidateFilter, stage: str
    ) -> "Sweep":
        """Search the next band, and count its time towards `stage`."""
        with problem.executor.stage(stage):
            build = partial(Schedule, problem, part, candidates, self.block_size)
            schedule, done = problem.keep("blocks", candidates.encoder, build), self.done
            layout = schedule.layout if problem.resumable and candidates.sorts else None
            if done and layout != self.layout:
                # Another processor has rounded differently, and sorted points into other tiles.
                problem.notes.append("Began the exact search again, on another kind of processor.")
                problem.accumulator.begin(problem.rows)
                done = 0
            start, stop = self.edges[done : done + 2]
            schedule.search(start, stop, self.cost * (stop - start))
        return replace(self, layout=layout, done=done + 1)


def widening_bands(problem: Problem, part: Part) -> list[float]:
    """Let each band be four times as wide as the last, while the bound still falls quickly."""
    accumulator, count = problem.accumulator, ceil(log(max(part.points / TILE, 1), 4))
    if accumulator.capacity is None:
        count = 0
    elif accumulator.shared_capacity and accumulator.radius() < np.inf:
        count = min(count, 3)
    return [4.0**-power for power in range(count + 1)]
