"""One search, from matrices and settings to pairs in their final order, with a report."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.execution.executor import Executor
from mspp_dask.io.matrix import Matrix, check_limits
from mspp_dask.search import driver
from mspp_dask.search.accumulators.base import Accumulator
from mspp_dask.search.accumulators.neighbors import Neighbors
from mspp_dask.search.accumulators.threshold import Threshold
from mspp_dask.search.accumulators.top import Top
from mspp_dask.search.checkpoint import Checkpoints, CheckpointStore
from mspp_dask.search.code_cache import CodeCache
from mspp_dask.search.pair_sets.restrictions import Restriction
from mspp_dask.search.pair_sets.sides import AllPairs, AppendedRows, PairSet, TwoSets
from mspp_dask.search.planner import Planner, method_row
from mspp_dask.search.points import Points
from mspp_dask.search.problem import Problem
from mspp_dask.search.recall_budget import RecallBudget
from mspp_dask.search.rerank import rerank
from mspp_dask.search.result import Pairs, Report
from mspp_dask.search.row_statistics import read_row_statistics
from mspp_dask.search.sample import draw_sample
from mspp_dask.search.scored_pairs import ScoredPairs
from mspp_dask.settings import SearchSettings
from mspp_dask.spaces.base import Space

# The first of these options that is set gives the question.
QUESTIONS: dict[str, type[Accumulator]] = {
    "neighbors": Neighbors,
    "threshold": Threshold,
    "top": Top,
}
READ_SLOWNESS = 8  # A dry run allows for passes that decode a store, and do not just read memory.


class Search:
    """A search that can be run once. Nothing is read until pairs or a preview are asked for.

    Parameters
    ----------
    matrix, against
        The points, and a second set that `j` comes from.
    known
        The answer for the first so many rows of `matrix`. Their pairs are not searched again.
    restrictions
        Further limits on which pairs count, besides those that the settings ask for.
    excluded
        The ids of points that take no part. Ids count on through the second set.
    question
        Makes the accumulator, in place of the class that the settings ask for.
    checkpoint, code_cache
        Where the search saves its state after each step, and where it keeps hash codes.
    space
        A space to use in place of that of the settings' metric.
    """

    def __init__(
        self,
        matrix: Matrix,
        settings: SearchSettings,
        executor: Executor,
        against: Matrix | None = None,
        *,
        known: tuple[Pairs, int] | None = None,
        restrictions: Sequence[Restriction] = (),
        excluded: np.ndarray | None = None,
        question: Callable[..., Accumulator] | None = None,
        checkpoint: CheckpointStore | None = None,
        code_cache: CodeCache | None = None,
        space: Space | None = None,
    ) -> None:
        matrices = [matrix] if against is None else [matrix, against]
        _check_shapes(matrices, settings, space)
        self.points = points = Points(matrices, settings, executor, code_cache, space)
        restrictions = (*points.restrictions, *restrictions)
        pair_set: PairSet = AllPairs(points.count, 0, restrictions)
        earlier = ScoredPairs()
        if against is not None:
            pair_set = TwoSets(points.count, matrix.shape[0], restrictions)
        elif known is not None and known[1]:
            pair_set = AppendedRows(points.count, known[1], restrictions)
            earlier = ScoredPairs(known[0].i.astype(np.int64) << 32 | known[0].j, known[0].score)
        question = question or next(
            QUESTIONS[key] for key in QUESTIONS if getattr(settings, key) is not None
        )
        accumulator = question(settings, points.space, pair_set, earlier, executor.memory)
        points.workload = replace(points.workload, pairs=accumulator.most_pairs)
        points.check_budget()

        notes = [note for each in matrices for note in each.notes]
        if against is not None:
            notes.append(f"Paired them with {against.shape[0]:,} points from {against.source}.")
        if pair_set.ranges:
            notes.append(f"The restrictions leave {pair_set.count:,} pairs to choose from.")
        self.report = Report(matrix.source, *matrix.reported_shape, settings.as_dict(), notes=notes)
        self.report.seconds = executor.seconds
        self.checkpoints, budget = Checkpoints(checkpoint), RecallBudget(settings.recall)
        self.problem = Problem(
            settings, points, pair_set, accumulator, budget, excluded, bool(checkpoint), notes
        )

    def collect(self) -> Pairs:
        """Return the whole answer. One that would outgrow the memory budget is refused."""
        (pairs,) = self._answer()
        return pairs

    def batches(self, ordered: bool = True) -> Iterator[Pairs]:
        """Yield the answer in at least one batch. A threshold's may outgrow memory.

        The best pairs come first, unless they need not be `ordered`.
        """
        self.problem.accumulator.streams, self.problem.accumulator.ordered = True, ordered
        return self._answer()

    def preview(self) -> dict[str, Any]:
        """Describe the plan, from the sample alone. Close pairs that it lacks can shorten it."""
        problem, executor = self.problem, self.problem.executor
        facts: dict[str, Any] = {"method": "exact", "rounds": 0}
        if problem.pair_set.ranges:
            facts["pairs_that_count"] = problem.pair_set.new_count
        if not problem.pair_set.new_count:
            return facts | {"memory_per_worker": 0, "passes": 0, "seconds": 0}
        planner = Planner(problem)
        plan, probe = planner.draft()
        words = self.points.space.header_words + (plan.encoder.words if plan.encoder else 0)
        size = plan.point_bytes(problem) + 4 * words // executor.workers
        facts |= plan.describe() | {
            "method": method_row(plan).name,
            "memory_per_worker": int(min(executor.memory, self.points.count * size)),
            "passes": 2 if probe is None else 4,
            "seconds": (plan.cost + READ_SLOWNESS * planner.whole.read_cost) / 1e9 / executor.slots,
        }
        if probe is not None:
            facts["note"] = "Cheap rounds come first; if they find close pairs, it ends far sooner."
        if advice := planner.advice(plan):
            facts["note"] = advice
        if (pairs := problem.accumulator.expected_pairs(problem.pilot)) is not None:
            if problem.pair_set.ranges and len(scores := self.random_scores()):
                # The pairs that count may be far closer than those of the pilot's sample.
                bound = problem.accumulator.bound(np.empty(0))
                close = np.mean(self.points.space.loss(scores) <= bound)
                pairs = round(problem.pair_set.new_count * float(close))
            facts["pairs"] = pairs
        return facts

    def random_scores(self, count: int = 10_000) -> np.ndarray:
        """Return the exact scores of random pairs that count, to compare the answer with."""
        problem = self.problem
        if not problem.pair_set.new_count:
            return np.empty(0)
        random = np.random.default_rng(problem.settings.seed)
        if (pair_set := problem.pair_set).ranges:
            keys = pair_set.draw(pair_set.joins(np.arange(pair_set.points)), count, random)
        else:
            ends = [random.choice(ids, count) for ids in draw_sample(self.points, pair_set)]
            keys = np.unique(np.minimum(*ends) << 32 | np.maximum(*ends))
        scores = rerank(self.points, keys).scores
        return scores[np.isfinite(scores)]

    def _answer(self) -> Iterator[Pairs]:
        problem, report, inputs = self.problem, self.report, self.points.inputs
        if problem.pair_set.new_count:
            self._search()
            batches = problem.accumulator.finish()
        else:  # There is nothing to search, but the rows are still checked.
            report.left_out = read_row_statistics(self.points, problem.pair_set).left_out
            batches = iter([problem.accumulator.known])
        while True:
            with problem.executor.stage("sort"):
                if (pairs := next(batches, None)) is None:
                    break
            report.pairs += pairs.size
            j = pairs.j - problem.pair_set.test.offset
            names, sizes = (inputs[0].names, inputs[-1].names), [m.shape[0] for m in inputs]
            yield Pairs(pairs.i, j, pairs.scores, report, *names, sizes=tuple(sizes))
        report.notes += problem.accumulator.notes

    def _search(self) -> None:
        problem, report = self.problem, self.report
        with problem.executor.stage("plan"):
            planner = Planner(problem)
            plan = driver.run(problem, planner, self.checkpoints).main_plan
        self.points.release()
        report.left_out, report.recall_ledger = problem.rows.left_out, problem.budget.ledger
        if plan is None:
            return
        row = method_row(plan)
        report.method, report.plan, report.recall = row.name, plan.describe(), problem.budget.recall
        report.mean_recall = problem.budget.mean_recall
        if not row.exact and report.recall is not None:
            report.recall = min(report.recall, 1 - 1e-12)  # Only an exact search is certain.
            if report.recall < problem.settings.recall - 1e-12:
                report.notes.append(
                    "The parameters set by hand do not guarantee recall "
                    f"{problem.settings.recall}. Leave rounds unset to have that."
                )


def _check_shapes(matrices: list[Matrix], settings: SearchSettings, space: Space | None) -> None:
    first = matrices[0]
    rows, attributes = first.shape[0], space.attributes if space else first.shape[1]
    check_limits(sum(matrix.shape[0] for matrix in matrices), first.stored_width, first.source)
    if rows and not attributes:
        raise InputError(f"The points of {first.source} have no attributes. Give them some.")
    if rows and (settings.min_overlap or 0) > attributes:
        raise InputError(
            f"min_overlap={settings.min_overlap} is more than the {attributes:,} attributes. "
            "Lower it."
        )
