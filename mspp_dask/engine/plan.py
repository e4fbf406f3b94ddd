"""Chooses the method and its parameters by predicted cost.

Costs are nanoseconds of one core, from counts and fixed prices and never from a clock, so that
every run of a search makes the same choice.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from mspp_dask.kernels.coarse import RUN
from mspp_dask.kernels.rows import EUCLIDEAN, PEARSON
from mspp_dask.kernels.vectors import CODE_SLOWNESS, FLOAT_SLOWNESS, LEAF
from mspp_dask.settings import SearchSettings
from mspp_dask.stages import guarantee
from mspp_dask.stages.encoders import Bits, Sketch, parity_error, projected_columns
from mspp_dask.stages.measure import Measure
from mspp_dask.stages.pilot import Pilot
from mspp_dask.stages.sliding import slides

LENGTHS = (256, 512, 1024, 2048, 4096)
MOST_KEY_BITS = 96
MANY = 4000  # For a smaller `top`, scouts or first tiles show the radius better, at little cost.
MOST_TOLERANCE = 2.0**-9

READ = 0.8  # Per value and pass.
MULTIPLY = 0.014 * FLOAT_SLOWNESS  # Per float32 product.
COMPARE = 0.16 / 256 * CODE_SLOWNESS  # Per bit and pair.
SORT_POINT, LAY_WORD, ROUND_VALUE = 150, 6, 1.5  # Into the k-d order, into leaves, and to bytes.
ROUND_POINT, ROUND_BIT = 15, 0.025  # Per point and round, and per bit of its code.
SLIDE_POINT, SLIDE_COLUMN = 150, 6  # Per window, and per coordinate of its sketch.
DIAGONAL_PAIR = 0.2  # By running products. It takes 0.32, but sketches of windows run over too.
SHIFTS = 4  # Shifts of a window crowd its group, unseen by the pilot, and slow rounds this much.
ROUND = 60_000
QUEUE_PAIR = 400
MEETING = 80  # Each time that a round groups a pair within the cut.
EXACT_FAVOUR = 0.8  # An exact search misses nothing, and its price errs upwards.
DEEP_PILOT = 3e5  # Per attribute.
WAVE = 6e6
# With neighbours, so many times more work than the final bounds would cause. Bounds start loose,
# a wave of codes cannot tighten them, and one cell width does not suit every point.
LOOSENESS = {"exact": 4, "scan": 25, "hash": 3}
MASKED = 8 * MULTIPLY  # Per value and pair with missing values.


@dataclass(frozen=True)
class Plan:
    method: str
    encoder: Bits | Sketch
    cost: float
    bits: int = 0
    rounds: int = 0
    round_cost: float = 0  # With the pairs that a round meets.

    def describe(self) -> dict[str, Any]:
        if isinstance(self.encoder, Sketch):
            return {"sketch_depth": self.encoder.depth, "coarse": self.encoder.coarse}
        code: dict[str, Any] = {
            "code": "parity" if self.encoder.width else "sign",
            "code_bits": self.encoder.length,
        }
        code |= {"cell_width": self.encoder.width} if self.encoder.width else {}
        return code | ({"bits": self.bits, "rounds": self.rounds} if self.method == "hash" else {})


@dataclass(frozen=True)
class Planner:
    pilot: Pilot
    measure: Measure
    settings: SearchSettings
    points: int
    pairs: float
    miss: float  # The probability of losing a true pair that one code may spend.
    windowed: bool = False  # Whether the points are windows of a series, which are cheap to sketch.
    # Neighbours in a second set are not in a point's own tile. This share of pairs comes first.
    blind: float = 0.0

    @property
    def methods(self) -> tuple[str, ...]:
        settings = self.settings
        if settings.bits or settings.rounds:
            return ("hash",)
        if settings.recall == 1:
            return ("exact",)
        return ("exact", "scan", "hash") if settings.method == "auto" else (settings.method,)

    @property
    def read_cost(self) -> float:
        return READ * self.points * self.measure.attributes

    @property
    def score_cost(self) -> float:
        return 60 + self.measure.attributes * (0.1 + 0.03 * self.measure.dtype.itemsize)

    @property
    def queue_size(self) -> int:
        """That of the first queue."""
        top = self.settings.top or 0
        return self.settings.queue_size or max(4096, min(8 * top, 2 * top + 50_000))

    @property
    def _queue_cost(self) -> float:
        return self.queue_size * (3 * QUEUE_PAIR + self.score_cost)

    def guess_radius(self, bound: float) -> float:
        """The likely radius of the answer, which is at most `bound`."""
        if self.settings.threshold is not None:
            return bound
        guess = self.pilot.neighbourhood
        if self.settings.top is not None:
            guess = self.pilot.distances.quantile(self.settings.top / max(self.pairs, 1))
        if bound == np.inf:
            return guess
        return float(np.clip(np.sqrt(bound) * np.sqrt(guess), bound / 4, bound))

    @property
    def hoped_radius(self) -> float:
        """One that very likely holds `top` pairs, if they are so many that the sample has some."""
        top = self.settings.top or 0
        expected = top * self.pilot.pairs / max(self.pairs, 1)
        share = (1.7 * expected + 10) / max(self.pilot.pairs, 1)
        if top < MANY or expected < 3 or share > 0.5 or self.windowed or self.settings.rounds:
            return np.inf
        return 1.001 * self.pilot.distances.quantile(share)

    def best(
        self, radius: float, attempt: int, have: Bits | Sketch | None = None, informed: bool = False
    ) -> Plan:
        """The cheapest plan. The points are encoded by `have`, and `attempt` seeds new bits.

        `informed` says that the radius comes from a wave of an exact search. That depends on the
        size of panels, and so on memory, which must not decide what a search may miss.
        """
        plans = []
        if "exact" in self.methods:
            plans.append(self._best_exact(radius, have))
            # Windows are the exception: they are sketched so cheaply that tiles are their scouts.
            if informed != self.windowed:
                return plans[0]
        if isinstance(have, Bits):
            plans += self._on_bits(have, radius, 0, self.methods)
        # Bits cannot tighten their own bound, so for `top` a queue must first find them one.
        scouts = self._queue_cost * bool(self.settings.top and not isinstance(have, Bits))
        for length in LENGTHS if self.methods != ("exact",) else ():
            floor = self._encode_cost(length) + 3 * WAVE + scouts
            if "hash" not in self.methods or length > 512:
                floor += self.pairs * length * COMPARE
            if plans and floor > min(plan.cost for plan in plans):
                break
            for bits in self._codes(length, radius, attempt):
                plans += self._on_bits(bits, radius, self._bits_cost(bits) + scouts, self.methods)
        return min(plans, key=lambda plan: plan.cost)

    @cached_property
    def scouting(self) -> Plan:
        """Rounds that would soon find pairs that stand out, which a sample cannot show."""
        near = min(self.guess_radius(np.inf), self.pilot.distances.quantile(1e-3) / 4)
        # The unluckiest of very many true pairs would be lost among a short code's chance pairs.
        crowded = (self.settings.top or 0) > 2**16 and self.pairs > 1e10
        plans = [
            plan
            for bits in self._codes(LENGTHS[crowded], near, 0)
            for plan in self._on_bits(bits, near, self._bits_cost(bits), ("hash",))
        ]
        return min(plans, key=lambda plan: plan.cost)

    def may_gain_from_depth(self, bound: float) -> bool:
        """Whether sketches deeper than the pilot's are worth another pilot."""
        radius, trials = self.guess_radius(bound), self.pilot.trials
        projected = [trial for trial in trials if trial.sketch.directions is not None]
        attributes, deepest = self.measure.attributes, projected[-1] if projected else None
        if deepest is None or attributes < 160 or deepest.bounds.share(radius) >= 0.5:
            return False
        plan = self._best_exact(radius, None)
        assert isinstance(plan.encoder, Sketch)
        if plan.encoder.depth < deepest.sketch.depth:
            return False
        # A deeper sketch would cost at least what this one does with nothing left to score.
        least = self.exact(deepest.sketch, radius, None, scoring=False).cost
        return self.best(radius, 1).cost > least + 8 * DEEP_PILOT * attributes

    def worth_scouting(self, plan: Plan) -> bool:
        if self.settings.top is None or self.settings.rounds or self.methods == ("exact",):
            return False
        if plan.method == "hash":  # It needs some radius to begin with.
            return True
        if self.windowed and plan.method == "exact":
            return False
        least = self._encode_cost(LENGTHS[0]) + 4 * self.round_cost(LENGTHS[0]) + 4 * WAVE
        if plan.method == "exact" and plan.cost < 5 * (least + self._queue_cost):
            return False
        return plan.cost > 8 * self.scouting.round_cost

    def exact(
        self, sketch: Sketch, radius: float, have: Bits | Sketch | None, scoring: bool = True
    ) -> Plan:
        projected = sketch.directions is not None
        encode = self._encode_cost(projected_columns(sketch.depth) * projected)
        if self.windowed and slides(self.measure, sketch):
            encode = self.points * (SLIDE_POINT + SLIDE_COLUMN * sketch.depth)
        encode *= sketch != have
        trial = next(trial for trial in self.pilot.trials if trial.sketch == sketch)
        radius += trial.slack
        visited = min(1.0, 1.2 * trial.boxes.share(radius) + 8 * LEAF / self.points)
        sift = visited * (sketch.words + 6 + 9 * -(-(sketch.depth - sketch.fine) // RUN)) * MULTIPLY
        sift += self.pilot.tight * 3.5 * (sketch.fine + 16) * MULTIPLY
        passing = trial.bounds.share(radius) * self._looseness("exact")
        passing += self.blind * trial.bounds.share(self.pilot.distances.quantile(0.03))
        score = min(passing, 1) * self.score_cost * scoring
        layout = SORT_POINT + LAY_WORD * sketch.words + sketch.coarse * sketch.depth * ROUND_VALUE
        cost = encode + self.points * layout + self.pairs * (sift + score)
        return Plan("exact", sketch, EXACT_FAVOUR * cost)

    def diagonals(self, pairs: float) -> float:
        """The cost of going through `pairs` windows by running products; infinite if that fails."""
        able = self.windowed and self.settings.top and not self.measure.mirrored
        plain = self.measure.kind in (EUCLIDEAN, PEARSON) and not self.measure.transforms
        return EXACT_FAVOUR * pairs * DIAGONAL_PAIR if able and plain else np.inf

    def passing(self, bits: Bits, cut: int) -> np.ndarray:
        """At each of the pilot's distances, the share of pairs within `cut`."""
        return 1 - guarantee.above_cut(bits.flips(self.pilot.distances.distances), bits.length, cut)

    def key_size(self, bits: Bits, p: float) -> tuple[int, float, np.ndarray]:
        """The best bits per key for pairs that differ in a bit with probability `p`.

        With it come a round's cost, and the share that it groups at each of the pilot's distances.
        """
        profile, sizes = self.pilot.distances, np.arange(1, MOST_KEY_BITS + 1)
        sizes = np.array([self.settings.bits]) if self.settings.bits else sizes
        grouped = (1 - bits.flips(profile.distances)) ** sizes[:, None]
        each = self.round_cost(bits.length, profile.mean(grouped) * self.pairs)
        unlucky = min(p + 1.5 * np.sqrt(p / bits.length), 0.9)
        best = int(np.argmin(each * np.maximum(-np.log(self.miss) / (1 - unlucky) ** sizes, 4)))
        return int(sizes[best]), float(each[best]), grouped[best]

    def filling_cut(self, bits: Bits, size: int, rounds: int, entries: int) -> int:
        """A cut that lets `rounds`, with keys of `size` bits, queue twice `entries` by chance."""
        profile, cuts = self.pilot.distances, np.arange(0, bits.length - size, 4)
        p = bits.flips(profile.distances)
        within = special.bdtr(cuts[:, None], bits.length - size, p)
        met = profile.mean(within * np.minimum(rounds * (1 - p) ** size, 1)) * self.pairs
        return int(cuts[met > 2 * entries].min(initial=bits.length))

    def round_cost(self, length: int, comparisons: Any = None) -> Any:
        comparisons = 16 * self.points if comparisons is None else comparisons
        sort = self.points * (ROUND_POINT + ROUND_BIT * length)
        return ROUND + sort + comparisons * length * COMPARE * (2 if self.measure.mirrored else 1.3)

    def _best_exact(self, radius: float, have: Bits | Sketch | None) -> Plan:
        plans = (self.exact(trial.sketch, radius, have) for trial in self.pilot.trials)
        return min(plans, key=lambda plan: plan.cost)

    def _looseness(self, method: str) -> float:
        return LOOSENESS[method] if self.settings.neighbors else 1

    def _encode_cost(self, columns: int) -> float:
        return self.read_cost + self.points * columns * (self.measure.attributes * MULTIPLY + 0.2)

    def _bits_cost(self, bits: Bits) -> float:
        precise = bits.width is not None and self._rounding(bits.width) > bits.tolerance
        return self._encode_cost(bits.length * (8 if precise else 1))

    def _rounding(self, width: float) -> float:
        return (self.pilot.norm / width + 1) * parity_error(self.measure.attributes)

    def _codes(self, length: int, radius: float, attempt: int) -> Iterator[Bits]:
        centre, seed = self.pilot.frame.centre, (self.settings.seed, attempt)
        if self.measure.unit:
            yield Bits(centre, length, None, 0, seed)
        if self.measure.mirrored:  # Only a sign bit turns into its complement with the row.
            return
        near = self.pilot.distances.quantile(1e-4)
        widths = np.r_[
            radius * np.array([3, 4.2, 6, 12]), np.maximum([near / 4, near, 2 * near], 3 * radius)
        ]
        widths = np.clip(widths, max(self.pilot.norm * 1e-7, 1e-300), 1e305)
        # On a grid, so that the last digits of the pilot's distances do not matter.
        for width in np.unique(2 ** (np.round(2 * np.log2(widths)) / 2)).tolist():
            tolerance = 2 ** np.ceil(np.log2(1.5 * self._rounding(width)))
            yield Bits(centre, length, width, min(float(tolerance), MOST_TOLERANCE), seed)

    def _on_bits(
        self, bits: Bits, radius: float, encode: float, methods: tuple[str, ...]
    ) -> Iterator[Plan]:
        length, profile = bits.length, self.pilot.distances
        p = float(bits.flips(radius))
        cut = int(guarantee.least_cut(p, length, self.miss / 2))
        passing = self.passing(bits, cut) * self.pairs * self._looseness("scan")
        fixed = encode + self.read_cost / 2 + 3 * WAVE
        if "scan" in methods:
            work = self.pairs * length * COMPARE + profile.mean(passing) * self.score_cost
            yield Plan("scan", bits, fixed + work)
        if "hash" not in methods:
            return
        size, each, grouped = self.key_size(bits, p)
        rounds = self.settings.rounds or guarantee.rounds_needed(p, length, size, self.miss / 2, [])
        meetings = rounds * np.maximum(grouped, (1 - cut / length) ** size)
        close = np.minimum(meetings, 1) * (self.score_cost + QUEUE_PAIR) + meetings * MEETING
        work = rounds * each + profile.mean(passing * close)
        each += profile.mean(passing * meetings) * MEETING / max(rounds, 1)
        work *= SHIFTS if self.windowed else 1
        yield Plan("hash", bits, fixed + work * self._looseness("hash"), size, rounds, each)
