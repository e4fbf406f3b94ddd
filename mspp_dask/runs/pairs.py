"""`mspp pairs`."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np

from mspp_dask.data.matrix import Matrix
from mspp_dask.data.options import ReadSettings
from mspp_dask.engine.result import Pairs, Report
from mspp_dask.engine.search import Search
from mspp_dask.preparation import prepare
from mspp_dask.preparation.variants import variants_are_attributes
from mspp_dask.runs.context import Answer, Run, Table
from mspp_dask.runs.options import Against
from mspp_dask.settings import SearchSettings

MOST_KNOWN_PAIRS = 50_000_000


def run_pairs(run: Run) -> Answer:
    matrix, against, settings = _open(run)
    known, kept = _known(run, matrix), dict[str, Any]()
    if run.state is not None:
        kept = {"checkpoint": run.state.checkpoint, "shelf": run.state.shelf(known is not None)}
    search = Search(matrix, settings, run.runner(settings.budget), against, known=known, **kept)

    def batches() -> Iterator[Table]:
        yield from (batch.columns() for batch in search.batches())
        if known is not None:
            _join_reports(search.report, known[0].report)

    return Answer(
        batches(),
        search.report,
        random_scores=search.random_scores,
        sides=(matrix, against or matrix),
    )


def plan_pairs(run: Run) -> dict[str, Any]:
    matrix, against, settings = _open(run)
    facts = Search(matrix, settings, run.runner(settings.budget), against).preview()
    return {"points": matrix.shape[0], "attributes": matrix.shape[1]} | facts


def _open(run: Run) -> tuple[Matrix, Matrix | None, SearchSettings]:
    """The prepared sets, and the settings that remain for the search."""
    options = ["input"] if run[Against].against is None else ["input", "against"]
    sets = [run.open(run.path(option), run[ReadSettings]) for option in options]
    prepared = prepare(sets, run[SearchSettings], run.runner(run[SearchSettings].budget))
    return prepared.matrix, prepared.against, prepared.settings


def _join_reports(report: Report, earlier: Report) -> None:
    """The answer draws on both searches, so it has the weaker of their guarantees."""
    report.notes.append(f"Built on the answer for the first {earlier.points:,} points.")
    if report.recall is not None and earlier.recall is not None:
        report.recall = min(report.recall, earlier.recall)


def _known(run: Run, matrix: Matrix) -> tuple[Pairs, int] | None:
    """The earlier answer and the number of rows that it covers, if it can be built on."""
    state, settings = run.state, run[SearchSettings]
    if state is None or state.change is None or state.change.kind != "appended":
        return None
    earlier = state.record["report"]
    obstacles = {
        "against is set": run[Against].against is not None,
        "normalize depends on all rows": settings.normalize == "counts",
        "maf depends on all samples": bool(settings.maf) and variants_are_attributes(matrix),
        "method is paper": settings.method == "paper",
        "rounds is set by hand": settings.rounds is not None,
        "some arrived during the last run": earlier["points"] != state.change.rows,
        f"the answer has over {MOST_KNOWN_PAIRS:,} pairs": earlier["pairs"] > MOST_KNOWN_PAIRS,
    }
    if obstacle := next(filter(obstacles.get, obstacles), None):
        run.screen.say(f"Starting afresh: rows were appended, but {obstacle}.")
        return None
    rows = state.checkpoint.known_rows = earlier["points"]
    run.screen.say(f"Rows were appended to the first {rows:,}: searching the pairs with a new row.")
    parts = [(batch["i"], batch["j"], batch["score"]) for batch in state.batches()]
    i, j, score = map(np.concatenate, zip(*parts, strict=True))
    report = Report(
        **{each.name: earlier[each.name] for each in fields(Report) if each.name in earlier}
    )
    return Pairs(i, j, score, report), rows
