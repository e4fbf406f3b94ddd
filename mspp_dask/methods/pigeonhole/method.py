"""The plan and the cost model of the pigeonhole rounds."""

from dataclasses import dataclass, replace
from itertools import combinations, islice
from math import ceil, comb
from typing import Any, Self

import numpy as np

from mspp_dask.methods.hashing.costs import MEETING, Costs
from mspp_dask.methods.hashing.method import ENTRY_BYTES
from mspp_dask.methods.hashing.queue import Codes, History, round_bytes
from mspp_dask.methods.hashing.rounds import START
from mspp_dask.search.method import FINISHED, RUNNING, STEP_OVERHEAD, Method, Outlook, steps_for
from mspp_dask.search.problem import Part, Problem
from mspp_dask.spaces.binary.space import BinarySpace
from mspp_dask.spaces.encoders import BinaryCode

MOST_ROUNDS = 1000
MOST_BITS = 4096  # Those of the longest hash code.


@dataclass(frozen=True)
class WholeRows(BinaryCode):
    """The rows themselves, with a key for each way to leave out `cut` of the `groups`."""

    length: int
    groups: int
    cut: int
    seed: tuple[int, ...]

    @property
    def rounds(self) -> int:
        return comb(self.groups, self.cut)

    def encode(self, values: np.ndarray, normalisations: np.ndarray, out: np.ndarray) -> None:
        words = 2 * values.shape[1]
        out[:, :words], out[:, words:] = values.view(np.uint32), 0

    def key_mask(self, index: int, bits: int) -> np.ndarray:
        left_out = next(islice(combinations(range(self.groups), self.cut), index, None))
        groups = np.random.default_rng(self.seed).permutation(self.length) % self.groups
        columns = np.zeros(32 * self.words, bool)
        columns[: self.length] = ~np.isin(groups, left_out)
        return np.packbits(columns).view(np.uint32)


@dataclass(frozen=True, kw_only=True)
class Pigeonhole(Method):
    encoder: WholeRows
    done: int = 0  # Rounds.

    @classmethod
    def estimate(cls, problem: Problem, outlook: Outlook) -> Method | None:
        space, radius = outlook.part.space, problem.accumulator.known_radius
        if not isinstance(space, BinarySpace) or space.jaccard or space.attributes > MOST_BITS:
            return None
        if outlook.previous is not None:  # The search has begun, and may have lowered the bound.
            radius = problem.accumulator.radius(1)
        if radius >= space.attributes:
            return None
        cut, seed = int(radius), (problem.settings.seed,)
        counts = range(cut + 1, min(2 * cut + 1, space.attributes) + 1)
        codes = [WholeRows(space.attributes, groups, cut, seed) for groups in counts]
        plans = (
            cls(
                cost=_cost(problem, outlook, code),
                encoder=outlook.encoder if code == outlook.encoder else code,  # type: ignore[arg-type]
            )
            for code in codes[:16]
            if code.rounds <= MOST_ROUNDS
        )
        return min(plans, key=lambda plan: plan.cost, default=None)

    def step(self, problem: Problem, part: Part) -> Self:
        code, codes = self.encoder, Codes.of(problem, part, self.encoder)
        count = min(ceil(code.rounds / steps_for(self.cost)), code.rounds - self.done)
        history, cuts = History().with_rounds(self.done + count, 0), np.array([code.cut])
        size, after = problem.executor.task_memory // ENTRY_BYTES, START
        while True:  # If the queue overflows, the rounds run again for the entries after it.
            codes.rerank(queue := codes.queue(history, count, cuts, size, after))
            if len(queue) < size:
                break
            after = tuple(queue[-1].tolist())
            cuts = np.minimum(cuts, int(min(problem.accumulator.radius(1), code.cut)))
        done = self.done + count
        return replace(self, done=done, status=FINISHED if done == code.rounds else RUNNING)

    def describe(self) -> dict[str, Any]:
        return {"groups": self.encoder.groups, "rounds": self.encoder.rounds}

    def point_bytes(self, problem: Problem) -> int:
        return round_bytes(self.encoder.words)


def _cost(problem: Problem, outlook: Outlook, code: WholeRows) -> float:
    part, costs, pilot = outlook.part, Costs(problem, outlook.part), problem.pilot
    # A round groups a pair if none of the bits in which it differs is in the key.
    others = code.length * code.cut / code.groups
    differing = np.arange(code.length + 1)
    chances = np.cumprod(np.r_[1, np.maximum(others - differing[:-1], 0) / differing[:0:-1]])
    grouped = costs.mean(np.interp(pilot.distribution.radii, differing, chances))
    close = pilot.distribution.share(code.cut) * part.pairs
    compared = grouped * part.pairs / problem.pair_set.share
    each = costs.round(32 * code.words, compared) + MEETING * close / 4
    return float(2 * part.read_cost + 3 * STEP_OVERHEAD + code.rounds * each + close * costs.entry)
