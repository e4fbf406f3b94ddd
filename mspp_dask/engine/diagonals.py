"""The graph of an exact search among windows that goes along the diagonals of their pairs."""

from functools import partial
from math import ceil
from typing import Any

from mspp_dask.engine.answers import Answer
from mspp_dask.engine.graph import shared, task
from mspp_dask.engine.journal import Journal
from mspp_dask.engine.points import Points
from mspp_dask.engine.tiles import TASK_COST
from mspp_dask.kernels.diagonals import LAGS
from mspp_dask.stages.diagonals import Diagonals, search_diagonals
from mspp_dask.stages.keepers import merge_best


def sweep_diagonals(
    points: Points, answer: Answer, journal: Journal, cost: float, waves: int
) -> bool:
    """Add the best pairs to `answer`, unless the series span too many digits for that."""
    runner, measure, scope, top = points.runner, points.measure, answer.scope, answer.top
    assert top is not None
    sides: list[Any] = [matrix.values for matrix in points.given]
    survey = answer.setting.survey
    if (diagonals := Diagonals.of(sides, survey.complete, measure.unit)) is None:
        return False
    # Equal windows are searched as their first, which may lie within the gap of its partner.
    first = 1 - len(sides[0]) if scope.offset else 1
    if scope.gap and not len(survey.twins.members):
        first = scope.gap
    lags, (given,) = range(first, len(sides[-1]), LAGS), runner.persist([shared(diagonals)])
    parts = runner.slots * ceil(cost / waves / TASK_COST / runner.slots)

    def wave(own: range) -> None:
        worst = float(answer.worst(survey.complete)[0])
        tasks = [
            task(search_diagonals, given, measure, scope, own[k::parts], top, worst)
            for k in range(parts)
        ]
        if runner.workers > 1:  # Dask would keep them all on the worker that has the series.
            tasks = runner.spread(tasks)
        answer.add(runner.reduce(tasks, partial(merge_best, measure=measure, size=top)))

    for k in range(waves):
        journal.wave(partial(wave, lags[k::waves]))
    return True
