"""How an application opens its points, checks their rows, and searches among some of them."""

from dataclasses import asdict, replace
from hashlib import sha256
from typing import Any

import numpy as np

from mspp_dask.apps.base import Call
from mspp_dask.apps.point_labels import attach_labels
from mspp_dask.apps.result import Outcome
from mspp_dask.errors import InputError
from mspp_dask.io.matrix import Matrix
from mspp_dask.preparation import prepare
from mspp_dask.search.memory import check_budget
from mspp_dask.search.pair_sets.sides import AllPairs, PairSet
from mspp_dask.search.points import Points
from mspp_dask.search.row_statistics import RowStatistics, read_row_statistics
from mspp_dask.search.search import Search
from mspp_dask.settings import PairChoice
from mspp_dask.spaces.base import Space

Edges = tuple[np.ndarray, np.ndarray, np.ndarray]  # i, j and score.
# The changes to the settings that make a search exact.
EXACT: dict[str, Any] = {"recall": 1, "method": "auto"} | dict.fromkeys(
    ["bits", "rounds", "levels"]
)


def of_numbers(matrix: Matrix) -> Matrix:
    """Return the input of an application that cannot take texts, or refuse it."""
    if matrix.is_text:
        raise InputError(
            f"The points of {matrix.source} are texts, and this analysis needs numbers. "
            "Texts work in pairs, dedup and outliers."
        )
    return matrix


def open_points(
    call: Call,
    matrix: Matrix,
    kind: type[Space] | None = None,
    against: Matrix | None = None,
    **changes: Any,
) -> tuple[Points, Outcome]:
    """Prepare `matrix` as `find_pairs` does, with some `changes` to the settings; begin a report.

    An application that works in only one `kind` of space names it.
    """
    sets, settings = attach_labels(call, [matrix] if against is None else [matrix, against])
    prepared = prepare(sets, replace(settings, **changes), call.executor)
    space = kind.of(prepared.sets, prepared.settings) if kind else None
    points = Points(prepared.sets, prepared.settings, call.executor, space=space)
    return points, Outcome.begin(prepared.matrix, call.settings, call.executor)


def pairs_of(points: Points) -> PairSet:
    """Return the pairs of an application's points that the settings let count."""
    return AllPairs(points.count, 0, points.restrictions)


def check_rows(
    points: Points, report: Outcome, extra_bytes: int = 0, merge: bool = True
) -> RowStatistics:
    """Read every row, refuse one that is at fault, and report those that are left out.

    First refuse an application that cannot keep to the budget while it holds `extra_bytes`.
    Duplicates are looked for only if they are to `merge`.
    """
    # A point may be on both sides of a search, and the application has arrays of its own.
    work = replace(points.workload, copies=2, extra_bytes=extra_bytes)
    check_budget(work, points.executor.memory)
    rows = read_row_statistics(points, pairs_of(points), merge=merge)
    points.release()
    report.left_out |= rows.left_out
    return rows


def search_among(
    call: Call,
    points: Points,
    rows: np.ndarray,
    others: np.ndarray | None = None,
    space: Space | None = None,
    **changes: Any,
) -> Search:
    """Return the search among ascending `rows`, or between them and `others`.

    Its `i` and `j` are places in those arrays. It chooses its own space, unless one is given.
    Its checkpoint is named after its rows and its `changes` to the settings, so a job that starts
    again finds each search where it stopped.
    """
    sides = [rows] if others is None else [rows, others]
    digest = sha256(repr([changes, *map(len, sides)]).encode())
    digest.update(np.concatenate(sides, dtype=np.int64).data)
    matrix, *against = map(points.take, sides)
    # The restrictions were worked out on all points, as a subset may lack those that they name.
    settings = replace(points.settings, **asdict(PairChoice()) | changes)
    restrictions = [each.take(np.concatenate(sides)) for each in pairs_of(points).ranges]
    checkpoint = call.checkpoint(digest.hexdigest()[:16])
    return Search(
        matrix,
        settings,
        points.executor,
        *against,
        restrictions=restrictions,
        checkpoint=checkpoint,
        space=space or points.space.for_subset(settings),
    )


def collect(
    search: Search, report: Outcome, rows: np.ndarray, others: np.ndarray | None = None
) -> Edges:
    """Run a `search_among` these rows, add it to the report, and return pairs of rows."""
    pairs = search.collect()
    report.absorb(pairs.report)
    return rows[pairs.i], (rows if others is None else others)[pairs.j], pairs.score


def draw(random: np.random.Generator, rows: np.ndarray, size: int) -> np.ndarray:
    """Return at most `size` of `rows`, chosen at random, in ascending order."""
    return np.sort(random.choice(rows, min(size, len(rows)), replace=False))
