"""Hashing rounds on one code: to scout for close pairs, to a guarantee, or a fixed number."""

from dataclasses import replace
from functools import cache, cached_property, partial
from math import ceil

import numpy as np

from mspp_dask.engine.answers import Top
from mspp_dask.engine.course import DIAGONAL, WAVE_COST, Course
from mspp_dask.engine.plan import COMPARE, QUEUE_PAIR, WAVE, Plan
from mspp_dask.engine.rerank import rerank
from mspp_dask.engine.rounds import Codes
from mspp_dask.engine.tiles import between, within
from mspp_dask.stages import guarantee
from mspp_dask.stages.encoders import Bits, OneHot
from mspp_dask.stages.panels import CodeSieve
from mspp_dask.stages.rounds import NO_QUEUE, START, Rounds, draw_mask, merge_queues

SCOUTING_SHARE = 0.04  # Of the cost of the plan that would otherwise run.
COVERED = 0.95  # For neighbours, the share of points that rounds serve. A scan serves the rest.
ENTRY_BYTES = 200  # Of a queue, at the peak of its rerank.
MOST_SCOUTS = 8192
PATIENCE = 2e9  # Rounds that were asked for by name may waste this much before they give way.


class Hashing:
    def __init__(self, course: Course, code: Bits | OneHot) -> None:
        self.course, self.code = course, code
        self.answer, self.planner, self.runner = course.answer, course.planner, course.points.runner
        self.settings, self.mirrored = course.planner.settings, course.points.measure.mirrored
        self.keys: list[int] = []  # The bits of each round that counts towards the guarantee.
        self.drawn = 0  # Rounds before those, which do not.
        # Beyond it a pair is nearer the complement, and would be met twice.
        self.most_cut = code.length // 2 - 1 if self.mirrored else code.length
        self.cut = self.most_cut  # The largest distance that all those rounds kept whole.
        seed = code.seed if isinstance(code, Bits) else (self.settings.seed,)
        self._mask = cache(partial(draw_mask, seed, code.length, code.words))

    @cached_property
    def codes(self) -> Codes:
        return Codes(self.course.points, self.course.encode(self.code), self.course.ids)

    def _queue(
        self, count: int, cuts: np.ndarray, size: int, after: tuple[int, int] = START
    ) -> np.ndarray:
        """The queue of the last `count` rounds."""
        masks = [self._mask(self.drawn + k, bits) for k, bits in enumerate(self.keys)]
        size = max(1, min(size, int(self.planner.pairs) + 1))
        cuts = np.minimum(cuts, self.most_cut).astype(np.int32)
        rounds = Rounds(np.array(masks), cuts, self.mirrored, self.answer.scope, size, after)
        with self.runner.stage("rounds"):
            return self.codes.queue(rounds, len(masks) - count)

    def _score(self, queue: np.ndarray) -> None:
        self.answer.add_scored(rerank(self.course.points, queue[:, 1]))

    def _whole(self, queue: np.ndarray, size: int) -> int:
        return int(queue[-1, 0]) - 1 if len(queue) >= size else self.most_cut

    def _cuts(self, sieve: CodeSieve) -> np.ndarray:
        ids = np.arange(self.course.points.count if self.answer.neighbors else 1)
        return sieve.bounds(self.answer.measure.radius(self.answer.worst(ids)))

    def _drain(
        self, count: int, sieve: CodeSieve, allowed: float, first: bool
    ) -> tuple[float, float]:
        """Score all that the last `count` rounds find within the cut, a queue at a time.

        Each further queue runs the rounds again, which for `top` may cost no more than `allowed`.
        Returns the radius and what is left of that, which is negative if pairs are left too.
        """
        planner, top = self.planner, self.answer.top
        cuts, after, size = self._cuts(sieve), START, planner.queue_size
        rounds = count * planner.round_cost(self.code.length)
        entry = QUEUE_PAIR + planner.score_cost
        # For `top` the cut falls between queues, so their sizes must not depend on memory.
        most = max(2**18, size) if top else self.runner.task_memory // ENTRY_BYTES
        if not self.settings.queue_size:
            # The first cut may be loose, and a short queue is enough to tighten it.
            size = min(max(size, int(rounds / 4 / entry)), most) if top and first else most
        while allowed >= 0:
            queue = self._queue(count, cuts, size, after)
            self._score(queue)
            if top:
                cuts = self._cuts(sieve)
            if len(queue) < size or queue[-1, 0] > cuts.max():
                break
            after, size = tuple(queue[-1].tolist()), min(8 * size, most)
            allowed -= rounds + size * entry if top else 0
        return self.answer.radius(COVERED), allowed

    def fixed(self, bits: int, count: int, size: int) -> float:
        """The paper's course: so many rounds, one queue, one rerank. Returns the radius."""

        def work() -> tuple[int, float]:
            queue = self._queue(count, np.array([self.most_cut]), size)
            self._score(queue)
            return self._whole(queue, size), self.answer.radius()

        self.keys = [bits] * count
        self.cut, radius = self.course.journal.wave(work)
        return radius

    def scout(self, plan: Plan, otherwise: Plan) -> float:
        """Queue the closest codes of ever more rounds, and rerank once. Returns the radius."""
        assert isinstance(plan.encoder, Bits)
        journal, size = self.course.journal, self.planner.queue_size
        each = max(plan.round_cost, self.planner.round_cost(self.code.length))
        affordable = int(min(SCOUTING_SHARE * otherwise.cost / each, MOST_SCOUTS))
        first_cut = min(self.planner.filling_cut(plan.encoder, plan.bits, 4, size), self.most_cut)
        while True:
            count, bits, cut = 4, plan.bits, first_cut
            while count > 0:
                self.keys += [bits] * count
                needed, bits, cut = journal.wave(partial(self._scout, count, cut, size))
                done = len(self.keys)
                count = min(needed, done, affordable - done, ceil(WAVE_COST / each))
            self.cut, radius = journal.wave(partial(self._score_scouted, cut, size))
            if radius < np.inf or self.cut == self.most_cut:
                return radius
            if self.cut == first_cut:  # The sample promised more close pairs than there are.
                first_cut = self.most_cut
            elif size <= 8 * (self.answer.top or 0):  # The queue overflowed too soon.
                size *= 8
            else:
                return radius
            self._restart()

    def _restart(self) -> None:
        """Stop counting the rounds so far: pairs that their queue dropped would pass for met."""
        self.drawn, self.keys, self.cut = self.drawn + len(self.keys), [], self.most_cut

    def _scout(self, count: int, cut: int, size: int) -> tuple[int, int, int]:
        """Queue the last `count` rounds. Returns how many more seem needed, their bits and cut."""
        code, planner, journal = self.code, self.planner, self.course.journal
        assert isinstance(code, Bits) and isinstance(self.answer, Top)
        found = self._queue(count, np.array([cut]), size)
        queue = journal.queue = merge_queues([journal.queue, found], size)
        cut, bits = min(cut, self._whole(queue, size) + 1), self.keys[-1]
        if (filling := self.answer.filling(queue[:, 1])) > len(queue):
            return MOST_SCOUTS * (len(queue) < size), bits, cut
        # Where chance cannot explain so many close codes, they tell the radius unread.
        nearest, miss = int(queue[filling - 1, 0]), planner.miss / 2
        if (
            planner.pilot.distances.mean(planner.passing(code, nearest)) * planner.pairs
            > filling / 2
        ):
            return MOST_SCOUTS * int(queue[-1, 0] > 0), bits, cut
        p = (nearest + 1 + np.sqrt(nearest) / 2) / code.length
        bits = planner.key_size(code, p)[0]
        needed = guarantee.rounds_needed(p, code.length, bits, miss, self.keys)
        return needed, bits, min(cut, int(guarantee.least_cut(p, code.length, miss)))

    def _score_scouted(self, cut: int, size: int) -> tuple[int, float]:
        queue, self.course.journal.queue = self.course.journal.queue, NO_QUEUE
        self._score(queue[queue[:, 0] <= cut])
        return min(cut, self._whole(queue, size)), self.answer.radius()

    def finish(self, plan: Plan, radius: float) -> None:
        """Run rounds until the guarantee holds for the radius, or as many as were asked for."""
        course, bits, miss = self.course, plan.encoder, self.planner.miss / 2
        assert isinstance(bits, Bits)
        sieve, asked, first = CodeSieve(bits, miss), self.settings.rounds, True
        if self.answer.neighbors:  # Every point needs some bound to begin with.
            course.sweep("scan", sieve, course.joins, 0)([0, DIAGONAL])
            radius = course.journal.wave(partial(self.answer.radius, COVERED))
        if asked and self.answer.top:
            radius = self.fixed(plan.bits, asked, self.planner.queue_size)
        # Far more pairs than the sample showed may be within the cut. A scan is quicker on those.
        allowed = self.planner.pairs * bits.length * COMPARE / 2
        allowed = np.inf if asked else max(allowed, PATIENCE * (self.planner.methods == ("hash",)))
        while True:
            p, cut = float(bits.flips(radius)), int(sieve.bounds(np.array([radius]))[0])
            if asked:
                needed = asked - len(self.keys)
            else:
                if cut > self.cut:
                    self._restart()
                needed = guarantee.rounds_needed(p, bits.length, plan.bits, miss, self.keys)
                hopeless = cut > self.most_cut or needed == guarantee.MOST_ROUNDS
                if hopeless or radius == np.inf or allowed < 0:
                    course.scan(plan, miss, radius)  # The round whose key has no bits.
                    return
            if not needed:
                break
            count = self._wave_rounds(needed, bits.length)
            self.keys += [plan.bits] * count
            self.cut = min(self.cut, cut)
            wave, first = partial(self._drain, count, sieve, allowed, first), False
            radius, allowed = course.journal.wave(wave)

        course.follow(replace(plan, rounds=len(self.keys)))
        course.plan["cut"] = self.cut
        lost = float(guarantee.above_cut(p, bits.length, self.cut))
        course.missed = min(lost + guarantee.never_grouped(p, bits.length, self.keys), 1)
        if self.answer.neighbors:
            course.missed = max(course.missed, 2 * miss)
            course.journal.wave(partial(self._stragglers, sieve, radius))

    def _wave_rounds(self, needed: int, length: int) -> int:
        """All that are needed, unless a rerank on the way is cheap and may lower the need."""
        rerank_rounds = ceil(4 * (self.planner.read_cost + WAVE) / self.planner.round_cost(length))
        if self.answer.neighbors:
            rerank_rounds = 2
        elif not self.answer.top:
            rerank_rounds *= 8
        return min(needed, max(len(self.keys), rerank_rounds))

    def _stragglers(self, sieve: CodeSieve, radius: float) -> None:
        course, ids, scope = self.course, self.course.ids, self.answer.scope
        far = self.answer.measure.radius(self.answer.worst(ids)) > radius
        joins = within(ids[far], scope) + between(ids[far], ids[~far], scope)
        with self.runner.stage("scan"):
            course.tiles(sieve, joins).search(0, 1, 0)
