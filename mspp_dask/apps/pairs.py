"""The most similar pairs of points, within one set or between two.

The search is imported only when it runs, so that a job with nothing to do loads no kernels.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mspp_dask.apps.base import AppSettings, Call, Earlier, application, ties_to_all_rows
from mspp_dask.apps.point_labels import CarrySettings, attach_labels, carried_labels
from mspp_dask.errors import InputError
from mspp_dask.io.mapped import take_points
from mspp_dask.search.result import Pairs, Report
from mspp_dask.settings import Options, SearchSettings, option

if TYPE_CHECKING:
    from mspp_dask.search.search import Search


@dataclass(frozen=True, kw_only=True)
class PairSettings(AppSettings, CarrySettings, SearchSettings):
    against: Any = option(
        None,
        Path,
        "A second set: i is from the input, and j from this.",
        accepts="path, URL, list of paths, array or table",
    )
    r2: float | None = option(
        None,
        float,
        "Return every pair whose Pearson correlation, squared, reaches this, as for linkage.",
        least=0,
        most=1,
    )

    def __post_init__(self) -> None:
        if self.r2 is not None:
            Options.__post_init__(self)
            root = math.sqrt(self.r2)
            if self.top or self.threshold not in (None, root):
                raise InputError("r2 sets the threshold. Give it without top and threshold.")
            if self.metric not in (SearchSettings.metric, "pearson"):
                raise InputError(
                    f"r2 is Pearson's correlation, squared. Drop metric {self.metric}."
                )
            vars(self).update(metric="pearson", absolute=True, threshold=root)
        super().__post_init__()


@application(PairSettings)
def find_pairs(call: Call[PairSettings]) -> Pairs:
    """Find the most similar pairs of points.

    Ask for the `top` best pairs, for all pairs within a `threshold`, or for the nearest
    `neighbors` of each point. Every score is exact, and each true pair is returned with a
    probability of at least `recall`.

    Returns
    -------
    Pairs
        The positions `i` and `j` and their `score`, best first, with a `report` of the search.

    Raises
    ------
    InputError
        If the input or a setting cannot be used. The message names the cause and the cure.
    InputChanged
        If a file changes while it is being read.

    Examples
    --------
    >>> list(find_pairs([[0, 0], [3, 4], [100, 100]], top=1))
    [(0, 1, 5.0)]
    """
    search = _search(call)
    columns = _more_columns(call)
    return replace(search.collect(), **columns)


def _plan(call: Call[PairSettings]) -> dict[str, Any]:
    search = _search(call)
    _more_columns(call)
    return {
        "points": search.report.points,
        "attributes": search.report.attributes,
    } | search.preview()


@application(PairSettings, plan=_plan)
def stream_pairs(call: Call[PairSettings]) -> Iterator[Pairs]:
    """Find the same pairs as `find_pairs`, in batches, so that they need not fit in memory.

    Yields
    ------
    Pairs
        One or more consecutive batches. Their shared `report` is complete after the last.

    Examples
    --------
    >>> sum(len(batch) for batch in stream_pairs([[0], [1], [2], [9]], threshold=2))
    3
    """
    earlier = _earlier_answer(call)
    known = None if earlier is None else (_as_pairs(earlier), len(earlier.places))
    order = None if earlier is None else _earlier_first(earlier.places, call.matrix.shape[0])
    search = _search(call, known, order)
    columns = _more_columns(call)

    def batches() -> Iterator[Pairs]:
        found = search.batches() if order is None else [_in_input_order(call, search, order)]
        yield from (replace(batch, **columns) for batch in found)
        if known is not None:
            _join_reports(search.report, known[0].report)

    return batches()


def _search(
    call: Call[PairSettings],
    known: tuple[Pairs, int] | None = None,
    order: np.ndarray | None = None,
) -> "Search":
    """Return the search. With `order`, it sees the rows of the input in that order."""
    from mspp_dask.preparation import prepare
    from mspp_dask.search.search import Search

    against = call.settings.against
    sets = [call.matrix] if against is None else [call.matrix, call.open(against)]
    sets, settings = attach_labels(call, sets)
    if settings.covariates is not None:
        from mspp_dask.apps.covariates import attach_covariates

        sets, settings = attach_covariates(call, sets, settings)
    prepared = prepare(sets, settings, call.executor)
    search = Search(
        prepared.matrix if order is None else take_points(prepared.matrix, order),
        prepared.settings,
        call.executor,
        prepared.against,
        checkpoint=call.checkpoint(),
        known=known,
        code_cache=call.code_cache() if order is None else None,  # Codes are kept by position.
    )
    call.random_scores = search.random_scores
    call.sides = prepared.matrix, prepared.against or prepared.matrix
    return search


def _more_columns(call: Call[PairSettings]) -> dict[str, Any]:
    """Return the fields of `Pairs` that add columns to its table."""
    assert call.sides is not None
    carried = carried_labels(call.settings, *call.sides)
    return {"carried": carried, "squared": call.settings.r2 is not None}


def _earlier_answer(call: Call[PairSettings]) -> Earlier | None:
    """The last run's answer, if it can be built on."""
    from mspp_dask.preparation.variants import variants_are_attributes

    settings = call.settings
    obstacles = {
        "against is set": settings.against is not None,
        **ties_to_all_rows(call.matrix, settings),
        "maf depends on all samples": bool(settings.maf) and variants_are_attributes(call.matrix),
        "covariates are set": settings.covariates is not None,
        "mean_recall is measured on all rows": settings.mean_recall is not None,
        "method is paper": settings.method == "paper",
        "rounds is set by hand": settings.rounds is not None,
    }
    return call.earlier(obstacles)


def _as_pairs(earlier: Earlier) -> Pairs:
    names = earlier.report.keys() & {each.name for each in fields(Report)}
    report = Report(**{name: earlier.report[name] for name in names})
    i, j, score = (earlier.table[name] for name in ("i", "j", "score"))
    return Pairs(i, j, score, report)


def _earlier_first(places: np.ndarray, count: int) -> np.ndarray | None:
    """Return the order that puts the earlier rows first, or None if they are first already."""
    order = np.concatenate([places, np.setdiff1d(np.arange(count), places, assume_unique=True)])
    return None if np.array_equal(order, np.arange(count)) else order


def _in_input_order(call: Call[PairSettings], search: "Search", order: np.ndarray) -> Pairs:
    """Run a search that sees the rows in this `order`, and give the table of one that does not."""
    found = ((order[each.i], order[each.j], each.score) for each in search.batches())
    i, j, score = map(np.concatenate, zip(*found, strict=True))
    loss, names = search.points.space.loss(score), call.matrix.names
    if call.settings.neighbors is None:
        i, j = np.minimum(i, j), np.maximum(i, j)
        rows = np.lexsort((j, i, loss))
    else:
        rows = np.lexsort((j, loss, i))
    report = search.report
    report.left_out = {why: np.sort(order[own]).tolist() for why, own in report.left_out.items()}
    return Pairs(
        i[rows].astype(np.int32), j[rows].astype(np.int32), score[rows], report, names, names
    )


def _join_reports(report: Report, earlier: Report) -> None:
    """The answer draws on both searches, so it has the weaker of their guarantees."""
    report.notes.append(f"Built on the answer for the first {earlier.points:,} points.")
    if report.recall is not None and earlier.recall is not None:
        report.recall = min(report.recall, earlier.recall)
