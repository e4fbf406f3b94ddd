"""The course of a search: waves of work, each of which narrows the radius left for the next."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import pairwise
from math import ceil, log
from typing import Any

import numpy as np

from mspp_dask.engine.answers import Answer
from mspp_dask.engine.diagonals import sweep_diagonals
from mspp_dask.engine.journal import Journal
from mspp_dask.engine.plan import MASKED, Plan, Planner
from mspp_dask.engine.points import Encoded, Points
from mspp_dask.engine.tiles import (
    Join,
    Tiles,
    between,
    count_pairs,
    fits,
    panel_bytes,
    panel_points,
    within,
)
from mspp_dask.kernels.tiles import TILE
from mspp_dask.stages import guarantee
from mspp_dask.stages.encoders import Bits, Encoder, Frame, Masked, Sketch
from mspp_dask.stages.panels import CodeSieve, Sieve, SketchSieve

WAVE_COST = 6e10  # A longer wave is cut, so that a killed job loses about a minute of one core.
MOST_CUTS = 32
DIAGONAL = 1e-12  # As the end of a band: just one tile for each.


def keeps_records(points: Points, encoder: Encoder) -> bool:
    """Bits are always kept. Floats may be as large as the data."""
    floats = isinstance(encoder, Sketch | Masked)
    return not floats or fits(points, points.count * panel_bytes(points, 2 * encoder.words, None))


def _waves(cost: float) -> int:
    return min(ceil(cost / WAVE_COST), MOST_CUTS)


@dataclass
class Course:
    """Runs the methods that visit tiles, and holds what all methods share."""

    points: Points
    planner: Planner
    answer: Answer
    journal: Journal
    encoded: Encoded  # By the encoder used last.
    method: str = "exact"
    plan: dict[str, Any] = field(default_factory=dict)
    missed: float | None = 0.0  # The bound on losing a true pair.

    @property
    def ids(self) -> np.ndarray:
        return self.answer.setting.survey.complete

    @property
    def joins(self) -> list[Join]:
        return within(self.ids, self.answer.scope)

    def encode(self, encoder: Encoder) -> Encoded:
        if encoder != self.encoded.encoder:
            self.encoded = self.points.encode(encoder, keeps_records(self.points, encoder))
        return self.encoded

    def follow(self, plan: Plan) -> None:
        self.method, self.plan = plan.method, plan.describe()

    def tiles(self, sieve: Sieve, joins: list[Join], most: int | None = None) -> Tiles:
        most = most or self._panel_points(sieve)
        return Tiles(self.points, self.encode(sieve.encoder), sieve, joins, self.answer, most)

    def _panel_points(self, sieve: Sieve) -> int:
        return panel_points(self.points, sieve.encoder.words, self.answer.neighbors)

    def sweep(
        self, stage: str, sieve: Sieve, joins: list[Join], cost: float
    ) -> Callable[[list[float]], list[float]]:
        """A function that searches the bands between given edges, and returns each new radius."""
        # Sketches are sorted by panel, so a band's pairs depend on the panels' size.
        most = self.journal.settle(self._panel_points(sieve))
        tiles = cache(partial(self.tiles, sieve, joins, most))  # Not built for replayed waves.

        def band(start: float, stop: float) -> float:
            with self.points.runner.stage(stage):
                tiles().search(start, stop, cost * (stop - start))
                return self.answer.radius()

        def bands(edges: list[float]) -> list[float]:
            cuts = np.linspace(edges[0], edges[-1], _waves(cost) + 1)
            spans = pairwise(sorted({*edges, *cuts[1:-1].tolist()}))
            return [self.journal.wave(partial(band, *span)) for span in spans]

        return bands

    def exact(self, plan: Plan, may_change: bool) -> tuple[Plan, float] | None:
        """Search exactly, or return a plan that the first wave shows to be far cheaper."""
        assert isinstance(plan.encoder, Sketch)
        self.follow(plan)
        self.missed = 0.0
        bands = self.sweep("exact", SketchSieve(plan.encoder), self.joins, plan.cost)
        if self.planner.settings.threshold is not None:
            bands([0, 1])
            return None
        radius = bands([0, DIAGONAL])[-1]
        if may_change:
            guess = self.planner.guess_radius(radius)
            staying = self.planner.exact(plan.encoder, guess, plan.encoder).cost
            if staying > 3 * self.planner.read_cost:
                other = self.planner.best(guess, 1, plan.encoder, informed=True)
                if self._along_diagonals(min(staying, other.cost / 0.6)):
                    return None
                if other.cost < 0.6 * staying:
                    return other, radius
        bands([DIAGONAL, 1])
        return None

    def _along_diagonals(self, to_beat: float) -> bool:
        """Finish a search among windows by running products, if that costs less than `to_beat`."""
        rows, count = self.points.starts[1], self.points.count
        cost = self.planner.diagonals(rows * (count - rows) if count > rows else rows**2 / 2)
        if cost >= to_beat:
            return False
        with self.points.runner.stage("exact"):
            if done := sweep_diagonals(self.points, self.answer, self.journal, cost, _waves(cost)):
                self.plan = {"diagonals": True}
        return done

    def scan(self, plan: Plan, miss: float, radius: float) -> None:
        """Compare all pairs of codes. A wave keeps one cut, so its tasks' shapes do not matter."""
        bits, answer = plan.encoder, self.answer
        assert isinstance(bits, Bits)
        self.follow(replace(plan, method="scan"))
        steps = ceil(log(max(len(self.ids) / TILE, 1), 4))
        if self.planner.settings.threshold is not None:
            steps = 0
        elif answer.top and radius < np.inf:
            steps = min(steps, 3)
        sieve = CodeSieve(bits, miss)
        bands = self.sweep("scan", sieve, self.joins, plan.cost)
        radii = [radius, *bands([0, *(4.0**-step for step in range(steps, -1, -1))])]
        cut = int(sieve.bounds(np.array(radii[-2:-1]))[0])
        self.missed = miss
        if not answer.neighbors:
            self.plan["cut"] = cut
            self.missed = float(guarantee.above_cut(bits.flips(radii[-1]), bits.length, cut))

    def incomplete(self) -> None:
        """Search, exactly, the pairs in which a point has missing values."""
        measure, scope = self.points.measure, self.answer.scope
        ids = self.answer.setting.survey.incomplete
        joins = within(ids, scope) + between(ids, self.ids, scope)
        if pairs := count_pairs(joins):
            frame = (
                Frame(np.zeros(measure.attributes)) if measure.unit else self.planner.pilot.frame
            )
            cost = pairs * measure.attributes * MASKED
            edges = [0, DIAGONAL, 1] if self.planner.settings.threshold is None else [0, 1.0]
            self.sweep("missing values", SketchSieve(Masked(frame)), joins, cost)(edges)
