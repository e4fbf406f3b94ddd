"""Runs many queries on Dask. Each task searches the whole collection for a range of queries."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.execution.executor import Executor
from mspp_dask.execution.tasks import shared, task
from mspp_dask.sequences import storage
from mspp_dask.sequences.collection import MATCH_DTYPE, Collection, check_rows
from mspp_dask.sequences.options import MatchSettings, PairSettings

TASK_SYMBOLS = 200_000  # Of queries: some tenths of a second.
TASKS_PER_SLOT = 8  # In one wave.
STEP_ROWS = 2**22  # The most that a task collects before it cuts them down to the best.
MATCH_BYTES = (
    8 * MATCH_DTYPE.itemsize
)  # What a row of the answer takes, with its copies while it is sorted.


@dataclass(frozen=True)
class SavedIndex:
    """The file of a collection, which each worker opens for itself."""

    path: str
    checksum: int


def _opened(source: Collection | SavedIndex) -> Collection:
    return _load(source) if isinstance(source, SavedIndex) else source


@lru_cache(maxsize=1)
def _load(saved: SavedIndex) -> Collection:
    collection, _, checksum = storage.load(saved.path)
    if checksum != saved.checksum:
        raise InputError(f"The index {saved.path} has changed since it was opened. Load it again.")
    return collection


def share(collection: Collection, saved: SavedIndex | None, executor: Executor) -> Any:
    """Return what tasks take in place of `collection`. It survives the loss of a worker."""
    if executor.client is None:
        return collection
    with executor.stage("send"):
        return saved or executor.persist([shared(collection)])[0]


def search_batch(
    source: Any,
    positions: np.ndarray,
    queries: list[np.ndarray],
    settings: MatchSettings,
    executor: Executor,
) -> np.ndarray:
    """Return the matches of encoded queries as MATCH_DTYPE, by query and then best first."""
    sizes = np.array([len(query) for query in queries], np.int64)
    found, most_rows = [np.empty(0, MATCH_DTYPE)], executor.memory // MATCH_BYTES
    options = asdict(settings) | {"most_rows": most_rows // executor.slots}
    for wave in _waves(sizes, executor.slots):
        tasks = [
            task(
                _search,
                source,
                (
                    positions[start:stop],
                    np.concatenate(queries[start:stop]),
                    np.append(0, np.cumsum(sizes[start:stop])),
                ),
                options,
            )
            for start, stop in wave
        ]
        found += executor.compute(tasks)
        check_rows(sum(map(len, found)), most_rows)
    return np.concatenate(found)


def _search(
    source: Collection | SavedIndex, queries: tuple[Any, ...], options: dict[str, Any]
) -> np.ndarray:
    return _opened(source).match(*queries, **options)


def best_pairs(
    source: Any, sizes: np.ndarray, settings: PairSettings, executor: Executor
) -> np.ndarray:
    """Return the best pairs of items as MATCH_DTYPE, in final order. `sizes` are their lengths.

    Each wave of tasks need only beat the earlier waves, whose pairs have a lower `i` and win ties.
    """
    found, most_rows = [np.empty(0, MATCH_DTYPE)], executor.memory // MATCH_BYTES
    top, min_score = settings.top, settings.threshold or 0.0
    for wave in _waves(sizes, executor.slots):
        if min_score > 1:
            break
        limits = top, min_score, most_rows // executor.slots
        found += executor.compute([task(_pair, source, *span, *limits) for span in wave])
        found, min_score = _keep_best(found, top, min_score)
        check_rows(sum(map(len, found)), most_rows)
    rows = np.concatenate(found)
    return rows[np.lexsort((rows["j"], rows["i"], -rows["score"]))]


def _pair(
    source: Collection | SavedIndex,
    start: int,
    stop: int,
    top: int | None,
    min_score: float,
    most_rows: int,
) -> np.ndarray:
    """Return the best pairs whose `i` is in start:stop, searching ever more queries at a time."""
    collection, found, step = _opened(source), [np.empty(0, MATCH_DTYPE)], 1
    longest_step = (
        max(1, min(most_rows // 2, STEP_ROWS) // min(top, len(collection.entry_of)))
        if top
        else stop
    )
    while start < stop and min_score <= 1:
        queries = collection.items_as_queries(start, min(start + step, stop))
        found.append(
            collection.match(
                *queries, top=top, threshold=min_score, most_rows=most_rows, from_items=True
            )
        )
        found, min_score = _keep_best(found, top, min_score)
        check_rows(sum(map(len, found)), most_rows)
        start, step = start + step, min(2 * step, longest_step)
    return np.concatenate(found)


def _keep_best(
    found: list[np.ndarray], top: int | None, min_score: float
) -> tuple[list[np.ndarray], float]:
    """Cut `found` to `top` rows, and raise `min_score` to what a later pair must reach.

    Rows of equal score arrive in order of (i, j), and keep that order.
    """
    if top is None or sum(map(len, found)) < top:
        return found, min_score
    rows = np.concatenate(found)
    worst = np.partition(rows["score"], -top)[-top]
    kept = rows["score"] > worst
    kept[np.flatnonzero(rows["score"] == worst)[: top - np.count_nonzero(kept)]] = True
    return [rows[kept]], float(np.nextafter(worst, 2))


def _waves(sizes: np.ndarray, slots: int) -> Iterator[list[tuple[int, int]]]:
    """Cut the queries into ranges of about equal work, and group those into growing waves."""
    ends = np.cumsum(sizes + 1)
    work = int(ends[-1]) if len(ends) else 0
    step = max(1, min(TASK_SYMBOLS, -(-work // (2 * slots))))
    cuts = np.unique(np.append(np.searchsorted(ends, np.arange(0, work, step), "right"), len(ends)))
    ranges, count = list(pairwise(cuts.tolist())), slots
    while ranges:
        yield ranges[:count]
        ranges, count = ranges[count:], min(2 * count, TASKS_PER_SLOT * slots)
