"""The most similar pairs of points, within one set or between two.

The search is imported only when it runs, so that a job with nothing to do loads no kernels.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mspp_dask.apps.base import AppSettings, Call, application
from mspp_dask.apps.point_labels import CarrySettings, attach_labels, carried_labels
from mspp_dask.errors import InputError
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
    known = _earlier_pairs(call)
    search = _search(call, known)
    columns = _more_columns(call)

    def batches() -> Iterator[Pairs]:
        yield from (replace(batch, **columns) for batch in search.batches())
        if known is not None:
            _join_reports(search.report, known[0].report)

    return batches()


def _search(call: Call[PairSettings], known: tuple[Pairs, int] | None = None) -> "Search":
    from mspp_dask.preparation import prepare
    from mspp_dask.search.search import Search

    against = call.settings.against
    sets = [call.matrix] if against is None else [call.matrix, call.open(against)]
    prepared = prepare(*attach_labels(call, sets), call.executor)
    search = Search(
        prepared.matrix,
        prepared.settings,
        call.executor,
        prepared.against,
        checkpoint=call.checkpoint(),
        known=known,
        code_cache=call.code_cache(),
    )
    call.random_scores = search.random_scores
    call.sides = prepared.matrix, prepared.against or prepared.matrix
    return search


def _more_columns(call: Call[PairSettings]) -> dict[str, Any]:
    """Return the fields of `Pairs` that add columns to its table."""
    assert call.sides is not None
    carried = carried_labels(call.settings, *call.sides)
    return {"carried": carried, "squared": call.settings.r2 is not None}


def _earlier_pairs(call: Call[PairSettings]) -> tuple[Pairs, int] | None:
    """The last run's answer and the number of rows that it covers, if it can be built on."""
    from mspp_dask.preparation.variants import variants_are_attributes

    settings = call.settings
    obstacles = {
        "against is set": settings.against is not None,
        "normalize depends on all rows": settings.normalize == "counts",
        "maf depends on all samples": bool(settings.maf) and variants_are_attributes(call.matrix),
        "method is paper": settings.method == "paper",
        "rounds is set by hand": settings.rounds is not None,
    }
    if (earlier := call.earlier(obstacles)) is None:
        return None
    names = earlier.report.keys() & {each.name for each in fields(Report)}
    report = Report(**{name: earlier.report[name] for name in names})
    i, j, score = (earlier.table[name] for name in ("i", "j", "score"))
    return Pairs(i, j, score, report), earlier.rows


def _join_reports(report: Report, earlier: Report) -> None:
    """The answer draws on both searches, so it has the weaker of their guarantees."""
    report.notes.append(f"Built on the answer for the first {earlier.points:,} points.")
    if report.recall is not None and earlier.recall is not None:
        report.recall = min(report.recall, earlier.recall)
