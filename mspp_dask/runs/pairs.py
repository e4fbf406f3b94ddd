"""`mspp pairs`."""

from typing import Any

from mspp_dask.data.matrix import Matrix
from mspp_dask.engine.search import Search
from mspp_dask.runs.context import Answer, Run
from mspp_dask.runs.options import Against
from mspp_dask.settings import SearchSettings


def run_pairs(run: Run) -> Answer:
    matrix, against = _open(run)
    settings = run[SearchSettings]
    search = Search(matrix, settings, run.runner(settings.budget), against)
    return Answer((batch.columns() for batch in search.batches()), search.report)


def plan_pairs(run: Run) -> dict[str, Any]:
    matrix, against = _open(run)
    settings = run[SearchSettings]
    return Search(matrix, settings, run.runner(settings.budget), against).preview()


def _open(run: Run) -> tuple[Matrix, Matrix | None]:
    return run.matrix(), run.matrix("against") if run[Against].against else None
