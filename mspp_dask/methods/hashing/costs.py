"""The cost model of hashing rounds. Prices are in nanoseconds of one core."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from mspp_dask.methods.hashing import guarantee
from mspp_dask.search.problem import Part, Problem
from mspp_dask.simd.vectors import CODE_SLOWNESS
from mspp_dask.spaces.encoders import HashCode

COMPARE = 0.16 / 256 * CODE_SLOWNESS  # For one bit of one pair.
ROUND = 60_000
ROUND_POINT, ROUND_BIT = 15, 0.025  # For a point in a round, and for each bit of its code.
QUEUE_PAIR = 400
MEETING = 80  # For each time that a round groups a pair within the cut.
MOST_KEY_BITS = 96
# Each point's own cut starts loose and cannot fall within a step, and one code does not suit every
# point. That lets so many times more pairs pass than the final cuts would.
CUT_LOOSENESS = 25


@dataclass(frozen=True)
class Costs:
    """Averages over pairs use the pilot's distribution, and so arrays follow its radii."""

    problem: Problem
    part: Part

    @property
    def queue_size(self) -> int:
        """The size of the first queue."""
        top = self.problem.accumulator.shared_capacity
        return self.problem.settings.queue_size or max(4096, min(8 * top, 2 * top + 50_000))

    @property
    def entry(self) -> float:
        """The cost of queueing a pair and scoring it."""
        return QUEUE_PAIR + self.part.space.score_cost

    @property
    def first_queue(self) -> float:
        return self.queue_size * (2 * QUEUE_PAIR + self.entry)

    def all_pairs(self, length: int) -> float:
        """Return the cost of comparing the codes of all pairs."""
        return self.part.pairs * length * COMPARE

    def round(self, length: int, comparisons: Any = None) -> Any:
        """Return the cost of a round that makes so many `comparisons`, or the usual number."""
        points = self.part.points
        comparisons = 16 * points if comparisons is None else comparisons
        comparing = comparisons * length * COMPARE * (2 if self.part.space.absolute else 1.3)
        return ROUND + points * (ROUND_POINT + ROUND_BIT * length) + comparing

    def mean(self, values: np.ndarray) -> Any:
        return self.problem.pilot.distribution.mean(values)

    def flips(self, code: HashCode) -> np.ndarray:
        return code.flip_probability(self.problem.pilot.distribution.radii)

    def passing(self, code: HashCode, cut: int) -> np.ndarray:
        """Return how many pairs would be within `cut`, if all were at each of the radii."""
        looseness = CUT_LOOSENESS if self.problem.accumulator.per_point else 1
        share = 1 - guarantee.above_cut(self.flips(code), code.length, cut)
        return share * self.part.pairs * looseness

    def key_size(self, code: HashCode, p: float, miss: float) -> tuple[int, float, np.ndarray]:
        """Return the best number of bits for a key, for pairs whose bits differ with chance `p`.

        With it come the cost of a round, and the share of pairs that it groups at each radius.
        """
        asked = self.problem.settings.bits
        sizes = np.array([asked]) if asked else np.arange(1, MOST_KEY_BITS + 1)
        grouped = (1 - self.flips(code)) ** sizes[:, None]
        # A round compares the codes in a bucket before it asks whether their pair is wanted.
        compared = self.part.pairs / self.problem.pair_set.share
        each = self.round(code.length, self.mean(grouped) * compared)
        unlucky = min(p + 1.5 * np.sqrt(p / code.length), 0.9)
        best = int(np.argmin(each * np.maximum(-np.log(2 * miss) / (1 - unlucky) ** sizes, 4)))
        return int(sizes[best]), float(each[best]), grouped[best]

    def rounds(self, code: HashCode, radius: float, miss: float) -> tuple[int, int, float, float]:
        """Plan the rounds that lose a pair at `radius` with at most `miss`, in either way.

        Returns the bits of a key, the number of rounds, their total cost, and that of one round.
        """
        length, p = code.length, float(code.flip_probability(radius))
        cut = int(guarantee.least_cut(p, length, miss))
        bits, each, grouped = self.key_size(code, p, miss)
        count = self.problem.settings.rounds or guarantee.rounds_needed(p, length, bits, miss, [])
        passing = self.passing(code, cut)
        meetings = count * np.maximum(grouped, (1 - cut / length) ** bits)
        meeting = self.mean(passing * meetings) * MEETING
        total = count * each + meeting + self.mean(passing * np.minimum(meetings, 1)) * self.entry
        return bits, count, float(total), float(each + meeting / max(count, 1))

    def filling_cut(self, code: HashCode, bits: int, rounds: int, entries: int) -> int:
        """Return a cut that lets so many `rounds` queue twice `entries` of the sample's pairs."""
        cuts, p = np.arange(0, code.length - bits, 4), self.flips(code)
        within = special.bdtr(cuts[:, None], code.length - bits, p)
        met = self.mean(within * np.minimum(rounds * (1 - p) ** bits, 1)) * self.part.pairs
        return int(cuts[met > 2 * entries].min(initial=code.length))
