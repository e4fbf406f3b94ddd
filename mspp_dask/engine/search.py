"""One search, from a matrix and settings to pairs in their final order."""

import logging
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np

from mspp_dask.data.matrix import Matrix, check_limits
from mspp_dask.engine import answers
from mspp_dask.engine.answers import PAIR_BYTES, Answer, Setting
from mspp_dask.engine.course import Course, keeps_records
from mspp_dask.engine.journal import Checkpoint, Journal
from mspp_dask.engine.memory import check_budget
from mspp_dask.engine.plan import MASKED, Plan, Planner
from mspp_dask.engine.points import Points, workload
from mspp_dask.engine.rerank import rerank
from mspp_dask.engine.result import Pairs, Report
from mspp_dask.engine.rounds import round_bytes
from mspp_dask.engine.runner import Runner
from mspp_dask.engine.sample import Sample, fit_one_hot
from mspp_dask.engine.shelf import Shelf
from mspp_dask.engine.steering import PAPER_LEVELS, PAPER_ROUNDS, follow_paper, steer
from mspp_dask.engine.survey import Survey, take_survey
from mspp_dask.engine.tiles import between, count_pairs, panel_bytes, within
from mspp_dask.errors import InputError
from mspp_dask.kernels.scope import Scope
from mspp_dask.settings import SearchSettings
from mspp_dask.stages.encoders import Bits, OneHot, Sketch, lead
from mspp_dask.stages.keepers import Found
from mspp_dask.stages.measure import Measure, working_dtype
from mspp_dask.stages.pilot import DEPTHS

logger = logging.getLogger("mspp_dask")


class Search:
    """Nothing is read until pairs or a preview are asked for.

    `against` is a second set. `known` is the answer for the first so many rows, whose pairs are
    not searched again. With a `gap`, only pairs whose positions have `j - i >= gap` count; it does
    not go with `neighbors`. The points `skip`, counted on through the second set, take no part.
    A search saves to `checkpoint` after each wave and resumes from it, and keeps codes on `shelf`.
    """

    def __init__(
        self,
        matrix: Matrix,
        settings: SearchSettings,
        runner: Runner,
        against: Matrix | None = None,
        checkpoint: Checkpoint | None = None,
        known: tuple[Pairs, int] | None = None,
        gap: int = 0,
        skip: np.ndarray | None = None,
        shelf: Shelf | None = None,
    ) -> None:
        self.settings, self.runner, self.checkpoint = settings, runner, checkpoint
        self.skip, self.shelf = skip, shelf
        self.matrices = [matrix] if against is None else [matrix, against]
        rows, attributes = matrix.shape
        self.count = sum(each.shape[0] for each in self.matrices)
        _check_shapes(self.matrices, settings)
        dtype = np.result_type(*(working_dtype(each.values.dtype) for each in self.matrices))
        self.measure = Measure(settings, attributes, dtype)
        self.scope, self.known = Scope(self.count, 0, 0, gap), Found()
        self.pairs, self.partners = rows * (rows - 1) // 2, rows - 1
        if against is not None:
            self.scope = Scope(rows, rows, rows, gap)
            self.pairs, self.partners = rows * against.shape[0], against.shape[0]
        self.possible = self.pairs
        if known is not None and known[1]:
            earlier, split = known
            self.scope = self.scope._replace(right_start=split)
            self.known = Found(earlier.i.astype(np.int64) << 32 | earlier.j, earlier.score)
            self.pairs -= split * (split - 1) // 2
        notes = [note for each in self.matrices for note in each.notes]
        if against is not None:
            notes.append(f"Paired them with {against.shape[0]:,} points from {against.source}.")
        self.report = Report(matrix.source, rows, attributes, asdict(settings), notes=notes)
        self.report.seconds = runner.seconds
        self.asked = min(settings.top or 0, self.possible) + rows * min(
            settings.neighbors or 0, self.partners
        )
        check_budget(workload(self.count, self.measure, runner, self.asked), runner.memory)

    def batches(self) -> Iterator[Pairs]:
        """The answer in order, in at least one batch. That of a threshold may outgrow memory."""
        return self._run(streams=True)

    def collect(self) -> Pairs:
        """The whole answer. One that would outgrow the budget is refused."""
        (pairs,) = self._run(streams=False)
        return pairs

    def preview(self) -> dict[str, Any]:
        """The plan, from a sample alone. Close pairs that it lacks can make the search shorter."""
        if not self.pairs:
            return {
                "method": "exact",
                "rounds": 0,
                "memory_per_worker": 0,
                "passes": 0,
                "seconds": 0,
            }
        plan, planner, runner = self._first_plan, self._planner, self.runner
        words = plan.encoder.words
        size = (
            round_bytes(words) if plan.method == "hash" else panel_bytes(self._points, words, None)
        )
        size += 4 * (lead(self.measure) + words) // runner.workers
        preview = plan.describe() | {
            "method": plan.method,
            "rounds": plan.rounds,
            "memory_per_worker": int(min(runner.memory, self.count * size)),
            "passes": 2 + 2 * self._scouts,
            "seconds": (plan.cost + 8 * planner.read_cost) / 1e9 / runner.slots,
        }
        if self.settings.method == "paper":
            preview = {name: preview[name] for name in ("memory_per_worker", "passes", "seconds")}
            preview |= {"method": "paper", "rounds": self.settings.rounds or PAPER_ROUNDS}
        elif self._scouts:
            preview["note"] = (
                "Cheap rounds come first; if they find close pairs, it ends far sooner."
            )
        if self.settings.threshold is not None:
            preview["pairs"] = round(self.pairs * planner.pilot.distances.share(self._radius))
        return preview

    def random_scores(self, count: int = 10_000) -> np.ndarray:
        """Exact scores of pairs drawn from the sample, as a background for the answer."""
        if not self.pairs:
            return np.empty(0)
        random = np.random.default_rng(self.settings.seed)
        ends = np.sort([random.choice(ids, count) for ids in self._sample.ids], axis=0)
        scores = rerank(self._points, np.unique(ends[0] << 32 | ends[1])).scores
        return scores[np.isfinite(scores)]

    @cached_property
    def _points(self) -> Points:
        return Points(self.matrices, self.measure, self.runner, self.shelf, self.asked)

    @cached_property
    def _sample(self) -> Sample:
        return Sample(self._points, self.scope)

    @property
    def _radius(self) -> float:
        """A bound on the answer's radius that is known from the start."""
        if self.settings.threshold is not None:
            return float(self.measure.radius(self.measure.cost(self.settings.threshold)))
        if self.known.size == self.settings.top:
            return float(self.measure.radius(self.measure.cost(self.known.scores[-1])))
        return np.inf

    @cached_property
    def _planner(self) -> Planner:
        settings = self.settings
        near_share = settings.neighbors and settings.neighbors / self.partners
        for deepest in (64, DEPTHS[-1]):
            pilot = self._sample.pilot(deepest, near_share)
            planner = Planner(
                pilot,
                self.measure,
                settings,
                self.count,
                self.pairs,
                1 - settings.recall,
                self._points.windowed,
                min(0.3, 4000 / self.partners) if near_share and self.scope.offset else 0,
            )
            if "exact" not in planner.methods or not planner.may_gain_from_depth(self._radius):
                break
        return planner

    @cached_property
    def _first_plan(self) -> Plan:
        planner = self._planner
        if self.settings.method == "paper":
            planner = replace(planner, settings=SearchSettings(top=self.settings.top))
        have = self.shelf.code if self.shelf else None
        with self.runner.stage("plan"):
            bound = min(self._radius, planner.hoped_radius)
            return planner.best(planner.guess_radius(bound), 1, have)

    @property
    def _scouts(self) -> bool:
        unknown = min(self._radius, self._planner.hoped_radius) == np.inf
        return unknown and self._planner.worth_scouting(self._first_plan)

    def _run(self, streams: bool) -> Iterator[Pairs]:
        report, offset = self.report, self.scope.offset
        names = [matrix.names for matrix in self.matrices]
        answer = self._search(streams) if self.pairs else None
        if answer is None and self.count:  # With nothing to search, the rows are still checked.
            report.left_out = take_survey(self._points, self._points.encode(None), 0).left_out
        batches = answer.batches() if answer else iter([self.known])
        while True:
            with self.runner.stage("sort"):
                if (found := next(batches, None)) is None:
                    break
            report.pairs += found.size
            yield Pairs(found.i, found.j - offset, found.scores, report, names[0], names[-1])
        if answer and answer.ends_in_ties:
            report.notes.append(
                "The answer ends inside a run of ties, which were taken in order of position. "
                "The options distinct, min_nonzero, log1p and maf can thin out such runs."
            )

    def _search(self, streams: bool) -> Answer:
        settings, points, planner = self.settings, self._points, self._planner
        if settings.threshold is not None and not streams:
            share = planner.pilot.distances.share(self._radius)
            if (
                share * planner.pilot.pairs > 30
                and share * self.pairs * PAIR_BYTES > 2 * self.runner.memory
            ):
                raise answers.too_many_within(share * self.pairs, self.runner.memory)

        # The first pass both surveys the rows and encodes them for whatever comes first.
        encoder: Bits | Sketch | OneHot
        scouting = None
        if settings.method == "paper":
            encoder = fit_one_hot(points, settings.levels or PAPER_LEVELS)
        elif self._scouts:
            scouting = planner.scouting
            encoder = scouting.encoder
        else:
            encoder = self._first_plan.encoder
        points.check_budget(encoder, rounds=bool(scouting))
        encoded = points.encode(encoder if keeps_records(points, encoder) else None)
        with self.runner.stage("encode"):
            survey = take_survey(points, encoded, self.scope.right_start, self.skip)
            answer = self._answer(survey, streams)
        self.report.left_out = survey.left_out
        self._announce_missing(survey)

        pairs = count_pairs(within(survey.complete, self.scope))
        planner = replace(planner, points=max(len(survey.complete), 1), pairs=pairs)
        course = Course(points, planner, answer, Journal(answer, self.checkpoint), encoded)
        del encoded  # The course frees it when it encodes anew.
        radius = course.journal.wave(answer.radius) if pairs else 0
        # No two distinct points of one set are at a distance of 0.
        if pairs and (radius > 0 or self.scope.right_start):
            with self.runner.stage("plan"):
                if isinstance(encoder, OneHot):
                    follow_paper(course, encoder)
                else:
                    steer(course, encoder, scouting, radius)
        course.incomplete()
        self._close_report(course)
        return answer

    def _answer(self, survey: Survey, streams: bool) -> Answer:
        scope, twins, settings = self.scope, survey.twins, self.settings
        if scope.gap and len(twins.members):
            last = np.arange(self.count, dtype=np.int32)
            last[twins.firsts] = twins.members[twins.bounds[1:] - 1]
            scope = scope._replace(last=last)
        setting = Setting(self.measure, scope, survey, self.known, self.runner.memory)
        if settings.threshold is not None:
            return answers.Within(setting, settings.threshold, streams)
        if settings.neighbors is not None:
            return answers.Neighbors(setting, min(settings.neighbors, self.partners))
        return answers.Top(setting, min(settings.top or 0, self.possible))

    def _announce_missing(self, survey: Survey) -> None:
        ids = survey.incomplete
        if pairs := count_pairs(
            within(ids, self.scope) + between(ids, survey.complete, self.scope)
        ):
            seconds = pairs * self.measure.attributes * MASKED / 1e9 / self.runner.slots
            note = (
                f"Points with missing values: {len(ids):,}. All their pairs, {pairs:,.0f}, are "
                f"compared, in about {seconds:,.1f} s. Setting missing to skip leaves them out."
            )
            self.report.notes.append(note)
            logger.log(logging.WARNING if seconds > 5 else logging.INFO, note)

    def _close_report(self, course: Course) -> None:
        report = self.report
        report.method, report.plan = course.method, course.plan
        report.recall = None if course.missed is None else 1 - course.missed
        if course.method != "exact" and report.recall is not None:
            report.recall = min(report.recall, 1 - 1e-12)
            if report.recall < self.settings.recall - 1e-12:
                report.notes.append(
                    f"The parameters set by hand do not guarantee recall {self.settings.recall}. "
                    "Leave rounds unset to have that."
                )
        if course.journal.replayed:
            report.notes.append(f"Resumed after {course.journal.replayed} saved waves.")


def _check_shapes(matrices: list[Matrix], settings: SearchSettings) -> None:
    first = matrices[0]
    rows, attributes = first.shape
    check_limits(sum(matrix.shape[0] for matrix in matrices), attributes, first.source)
    if rows and not attributes:
        raise InputError(f"The points of {first.source} have no attributes. Give them some.")
    if rows and (settings.min_overlap or 0) > attributes:
        raise InputError(
            f"min_overlap={settings.min_overlap} is more than the {attributes:,} attributes. "
            "Lower it."
        )
