"""Many queries on Dask. Every task sees the whole collection, and takes a range of the queries."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any
from uuid import uuid4

import numpy as np
from dask.delayed import delayed

from mspp_dask.errors import InputError
from mspp_dask.execution.executor import Executor
from mspp_dask.sequences import storage
from mspp_dask.sequences.collection import ROW, Collection, check_rows
from mspp_dask.sequences.options import MatchSettings, PairSettings

TASK_SYMBOLS = 200_000  # Of queries: some tenths of a second.
TASKS_PER_SLOT = 8  # In one wave.
STEP_ROWS = 2**22  # The most that a task collects before it cuts them down to the best.
ROW_BYTES = 8 * ROW.itemsize  # What a row of the answer takes, with its copies while it is sorted.


@dataclass(frozen=True)
class Saved:
    """A collection that each worker maps from its file."""

    path: str
    checksum: int


class RowView:
    """Hides a collection from Dask, which would look inside a dataclass for tasks."""

    def __init__(self, collection: Collection | Saved) -> None:
        self.collection = collection

    def open(self) -> Collection:
        return _load(self.collection) if isinstance(self.collection, Saved) else self.collection


@lru_cache(maxsize=1)
def _load(saved: Saved) -> Collection:
    collection, _, checksum = storage.load(saved.path)
    if checksum != saved.checksum:
        raise InputError(f"The index {saved.path} has changed since it was opened. Load it again.")
    return collection


def share(collection: Collection, saved: Saved | None, executor: Executor) -> Any:
    """What tasks take in place of `collection`. A lost worker does not lose it."""
    if executor.client is None:
        return RowView(collection)
    if saved is not None:
        return RowView(saved)
    with executor.stage("send"):
        task = delayed(_same)(RowView(collection), dask_key_name=f"index-{uuid4().hex}")
        return executor.persist([task])[0]


def _same(held: RowView) -> RowView:
    return held


def search_batch(
    held: Any,
    positions: np.ndarray,
    queries: list[np.ndarray],
    settings: MatchSettings,
    executor: Executor,
) -> np.ndarray:
    """The matches of encoded queries as ROWs: by query, best first."""
    sizes = np.array([len(query) for query in queries], np.int64)
    found, most_rows = [np.empty(0, ROW)], executor.memory // ROW_BYTES
    for wave in _waves(sizes, executor.slots):
        tasks = [
            delayed(_search)(
                held,
                positions[start:stop],
                np.concatenate(queries[start:stop]),
                np.append(0, np.cumsum(sizes[start:stop])),
                top=settings.top,
                threshold=settings.threshold,
                method=settings.method,
                most_rows=most_rows // executor.slots,
            )
            for start, stop in wave
        ]
        found += executor.compute(tasks)
        check_rows(sum(map(len, found)), most_rows)
    return np.concatenate(found)


def _search(held: RowView, *queries: np.ndarray, **options: Any) -> np.ndarray:
    return held.open().match(*queries, **options)


def best_pairs(
    held: Any, sizes: np.ndarray, settings: PairSettings, executor: Executor
) -> np.ndarray:
    """The best pairs among items of these sizes, as ROWs in final order.

    Each wave need only beat the pairs of the waves before, which have lower `i` and so win ties.
    """
    found, most_rows = [np.empty(0, ROW)], executor.memory // ROW_BYTES
    top, least = settings.top, settings.threshold or 0.0
    for wave in _waves(sizes, executor.slots):
        if least > 1:
            break
        limits = top, least, most_rows // executor.slots
        found += executor.compute([delayed(_pair)(held, *span, *limits) for span in wave])
        found, least = _keep_best(found, top, least)
        check_rows(sum(map(len, found)), most_rows)
    rows = np.concatenate(found)
    return rows[np.lexsort((rows["j"], rows["i"], -rows["score"]))]


def _pair(
    held: RowView, start: int, stop: int, top: int | None, least: float, most_rows: int
) -> np.ndarray:
    """The best pairs whose `i` is in start:stop. The steps grow as the bar settles."""
    collection, found, step = held.open(), [np.empty(0, ROW)], 1
    longest_step = (
        max(1, min(most_rows // 2, STEP_ROWS) // min(top, len(collection.entry_of)))
        if top
        else stop
    )
    while start < stop and least <= 1:
        queries = collection.own_queries(start, min(start + step, stop))
        found.append(
            collection.match(*queries, top=top, threshold=least, most_rows=most_rows, own=True)
        )
        found, least = _keep_best(found, top, least)
        check_rows(sum(map(len, found)), most_rows)
        start, step = start + step, min(2 * step, longest_step)
    return np.concatenate(found)


def _keep_best(
    found: list[np.ndarray], top: int | None, least: float
) -> tuple[list[np.ndarray], float]:
    """Cut `found` to `top` rows, and raise `least` to what a later pair must reach.

    Rows of equal score come in order of (i, j), and stay so.
    """
    if top is None or sum(map(len, found)) < top:
        return found, least
    rows = np.concatenate(found)
    worst = np.partition(rows["score"], -top)[-top]
    kept = rows["score"] > worst
    kept[np.flatnonzero(rows["score"] == worst)[: top - np.count_nonzero(kept)]] = True
    return [rows[kept]], float(np.nextafter(worst, 2))


def _waves(sizes: np.ndarray, slots: int) -> Iterator[list[tuple[int, int]]]:
    """Cut queries into ranges of about equal work, and those into waves that grow."""
    ends = np.cumsum(sizes + 1)
    work = int(ends[-1]) if len(ends) else 0
    step = max(1, min(TASK_SYMBOLS, -(-work // (2 * slots))))
    cuts = np.unique(np.append(np.searchsorted(ends, np.arange(0, work, step), "right"), len(ends)))
    ranges, count = list(pairwise(cuts.tolist())), slots
    while ranges:
        yield ranges[:count]
        ranges, count = ranges[count:], min(2 * count, TASKS_PER_SLOT * slots)
