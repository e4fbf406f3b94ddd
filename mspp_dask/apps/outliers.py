"""Outliers: the points farthest from their k-th nearest neighbour."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mspp_dask.apps.base import AppSettings, Call, application, plan_shape
from mspp_dask.apps.points import EXACT, check_rows, collect, draw, open_points, search_among
from mspp_dask.apps.result import Outcome, Table, counted, names_of
from mspp_dask.errors import InputError
from mspp_dask.search.memory import PAIR_BYTES
from mspp_dask.search.points import Points
from mspp_dask.settings import PointSettings, option

FIRST_SAMPLE, GROWTH = 256, 8
FEW_FINALISTS = 256
FEW_PRODUCTS = 2 * 10**9  # Up to this many multiplications, comparing all pairs is quickest.
MOST_PAIRS = 2**20  # The limit for one search, although only each k-th pair is kept.


@dataclass(frozen=True, kw_only=True)
class OutlierSettings(AppSettings, PointSettings):
    top: int = option(10, int, "Outliers to find.", least=1)
    neighbors: int = option(5, int, "Judge a point by its k-th nearest; this is k.", least=1)

    def implied(self) -> dict[str, Any]:
        return {"top": None}


@application(OutlierSettings, plan=plan_shape)
def find_outliers(call: Call[OutlierSettings]) -> Table:
    """Find the `top` points whose `neighbors`-th nearest point is farthest. The answer is exact.

    Returns
    -------
    Table
        Each outlier `i`, that neighbor `j`, and their `score`, farthest first.

    Examples
    --------
    >>> find_outliers([[0], [1], [2], [9]], neighbors=2, top=1).score.tolist()
    [8.0]
    """
    return _outliers(call)


def _outliers(call: Call[OutlierSettings]) -> Table:
    """Rule out most points with growing samples, and compare the finalists with all points.

    A point's k-th nearest neighbour in a sample is never nearer than its true one, even if the
    search misses some. That bound rules out the points that cannot beat the finalists so far.
    """
    matrix, settings = call.matrix, call.settings
    points, report = open_points(call, matrix)
    k, top, random = settings.neighbors, settings.top, np.random.default_rng(points.settings.seed)
    kth = partial(_kth, call, points, report)
    everyone = left = check_rows(points, report).usable
    if 0 < len(everyone) <= k:
        raise InputError(
            f"No point has {k} neighbors, as only {len(everyone):,} of {matrix.source} can be "
            "compared. Lower neighbors."
        )
    checked = np.zeros(points.count, bool)
    partners, scores = np.zeros(points.count, np.int64), np.full(points.count, np.nan)
    best, size = everyone[:0], max(FIRST_SAMPLE, 4 * k)
    while len(left):
        finalists, bounds = left, np.full(len(left), np.inf)
        few, products = (
            max(FEW_FINALISTS, 2 * top),
            len(left) * len(everyone) * (points.space.row_values + 64),
        )
        if len(left) > few and products > FEW_PRODUCTS and 2 * size < len(everyone):
            bounds = points.space.loss(kth(left, draw(random, everyone, size))[1])
            bounds[np.isnan(bounds)] = np.inf
            finalists = np.sort(left[np.argpartition(-bounds, few)[:few]])
        partners[finalists], scores[finalists] = kth(finalists, everyone, **EXACT)
        checked[finalists] = True
        best = np.flatnonzero(scores == scores)
        best = best[np.argsort(-points.space.loss(scores[best]), kind="stable")[:top]]
        cutoff = points.space.loss(scores[best[-1]]) if len(best) == top else -np.inf
        left, size = left[~checked[left] & (bounds >= cutoff)], GROWTH * size

    report.leave_out(
        f"fewer than {k} points to compare with", np.flatnonzero(checked & np.isnan(scores))
    )
    report.method, report.recall, report.pairs = "exact", 1.0, len(best)
    report.result = f"Found {counted(len(best), 'outlier')}"
    report.findings.append(
        f"Each is listed as i, with its neighbor number {k} as j. "
        f"Checked {counted(checked.sum(), 'finalist')} against all points."
    )
    table = {"i": best, "j": partners[best], "score": scores[best]}
    return Table(table | names_of(matrix, name_i=best, name_j=partners[best]), report)


def _kth(
    call: Call[OutlierSettings],
    points: Points,
    report: Outcome,
    rows: np.ndarray,
    others: np.ndarray,
    **changes: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's k-th nearest neighbour among `others`, and their score.

    A row is not its own neighbour. The score is NaN if it has fewer than k.
    """
    k = call.settings.neighbors
    partners, scores = np.zeros(len(rows), np.int64), np.full(len(rows), np.nan)
    step = max(1, min(MOST_PAIRS, points.executor.memory // (2 * PAIR_BYTES)) // (k + 1))
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        if len(part) == len(others) and np.array_equal(part, others):
            search = search_among(call, points, part, **changes)  # Half the work.
            i, j, score = collect(search, report, part)
        else:
            search = search_among(call, points, part, others, neighbors=k + 1, **changes)
            i, j, score = collect(search, report, part, others)
            i, j, score = i[i != j], j[i != j], score[i != j]
        kth = np.arange(len(i)) - np.searchsorted(i, i) == k - 1
        places = np.searchsorted(rows, i[kth])
        partners[places], scores[places] = j[kth], score[kth]
    return partners, scores
