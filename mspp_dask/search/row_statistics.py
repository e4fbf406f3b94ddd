"""The first pass over the rows, which tells which of them take part and which are equal."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from dask.delayed import Delayed

from mspp_dask.errors import InputError
from mspp_dask.execution.tasks import regroup, task
from mspp_dask.search.duplicates import DuplicateGroups
from mspp_dask.search.pair_sets.sides import AllPairs, PairSet
from mspp_dask.search.points import Points, Records
from mspp_dask.spaces.base import HASH, RAW_HASH, STATE
from mspp_dask.spaces.encoders import Encoder
from mspp_dask.spaces.row_states import COMPLETE, EXCLUDED, INCOMPLETE, REPEATED, SKIPPED

PLACES = "", ", in the second set"


@dataclass(frozen=True)
class RowStatistics:
    states: np.ndarray
    duplicates: DuplicateGroups
    complete: np.ndarray  # The ids to search. Of a group of duplicates, only the first is here.
    incomplete: np.ndarray  # Likewise, those that have missing values.
    left_out: dict[str, list[int]]  # Rows, by reason.

    @property
    def usable(self) -> np.ndarray:
        """The ids of all points that take part, duplicates included."""
        return np.flatnonzero(self.states <= INCOMPLETE)


def read_row_statistics(
    points: Points,
    pair_set: PairSet | None = None,
    encoder: Encoder | None = None,
    excluded: np.ndarray | None = None,
    merge: bool = True,
) -> RowStatistics:
    """Read every row, and raise an error for the first that cannot be used.

    The same pass encodes the rows with `encoder`. The ids in `excluded` take no part. Unless
    duplicates are to `merge`, the rows are only checked, which is several times quicker.
    """
    settings, pair_set = points.space.settings, pair_set or AllPairs(points.count)
    if not points.count:
        none = np.empty(0, np.int64)
        return RowStatistics(none, DuplicateGroups.from_labels(none, none), none, none, {})
    with points.executor.stage("encode"):
        if merge or settings.distinct:
            states, alike, *equal = _states_and_equals(points, encoder)
        else:
            states, alike, equal = points.states(), np.empty((0, 2), np.int64), []
    by_input = np.split(states, points.starts[1:-1])
    _refuse_faults(points, by_input)

    if excluded is not None:
        states[excluded] = EXCLUDED
    for ids in (unlabelled := pair_set.left_out).values():
        states[ids] = EXCLUDED
    if settings.missing == "skip":
        states[states == INCOMPLETE] = SKIPPED
    for ids, firsts in (table.T for table in equal):
        labels = pair_set.separate_keys(ids, 2 * firsts + (ids >= points.starts[1]))
        repeated = DuplicateGroups.from_labels(ids, labels)
        states[repeated.others] = REPEATED
    ids, firsts = alike[(states[alike[:, 0]] <= INCOMPLETE) & points.space.has_perfect_score].T
    duplicates = DuplicateGroups.from_labels(ids, pair_set.separate(ids, firsts))
    if pair_set.test.exclusion and (neighbors := points.settings.neighbors):
        duplicates = duplicates.wider_than(2 * pair_set.test.exclusion, neighbors)
    searched = states.copy()
    searched[duplicates.others] = REPEATED
    reasons = {reason: np.flatnonzero(states == k) for k, reason in points.space.reasons.items()}
    left_out = {
        reason + place: rows.tolist()
        for (start, stop), place in zip(pairwise(points.starts), PLACES, strict=False)
        for reason, ids in (reasons | unlabelled).items()
        if len(rows := ids[(start <= ids) & (ids < stop)] - start)
    }
    complete, incomplete = (
        np.flatnonzero(searched == state).astype(np.int32) for state in (COMPLETE, INCOMPLETE)
    )
    return RowStatistics(states, duplicates, complete, incomplete, left_out)


def _states_and_equals(points: Points, encoder: Encoder | None) -> list[np.ndarray]:
    records = points.encode(encoder if points.can_keep(encoder) else None)
    tasks = [[task(_states, group) for group in records.groups]]
    hashes = [HASH, RAW_HASH] if points.settings.distinct else [HASH]
    tasks += [_find_equal(points, records, columns) for columns in hashes]
    results = iter(points.executor.compute([each for kind in tasks for each in kind]))
    return [np.concatenate([next(results) for _ in kind]) for kind in tasks]


def _refuse_faults(points: Points, states: list[np.ndarray]) -> None:
    for matrix, own in zip(points.inputs, states, strict=True):
        for state, fault in points.space.faults.items():
            if len(rows := np.flatnonzero(own == state)):
                name = "" if matrix.names is None else f" ({matrix.names[rows[0]]})"
                raise InputError(f"The point in row {rows[0]}{name} of {matrix.source} {fault}")


def _states(blocks: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([block[:, STATE] for block in blocks]).astype(np.uint8)


def _find_equal(points: Points, records: Records, columns: slice) -> list[Delayed]:
    parts = 1 + 100 * points.count // points.executor.task_memory
    splits = [
        task(_split_hashes, group, start, columns, parts)
        for group, start in zip(records.groups, records.edges, strict=False)
    ]
    return [task(_equal_rows, pieces) for pieces in regroup(splits, parts)]


def _split_hashes(
    blocks: list[np.ndarray], start: int, columns: slice, parts: int
) -> list[np.ndarray]:
    """Return rows `(two halves of a hash, id)` for the usable records, in `parts` by hash."""
    usable = np.flatnonzero(np.concatenate([block[:, STATE] <= INCOMPLETE for block in blocks]))
    hashes = np.concatenate([block[:, columns] for block in blocks]).view(np.int64)
    table = np.column_stack([hashes.take(usable, axis=0), usable + start])
    return [table] if parts == 1 else [table[table[:, 0] % parts == part] for part in range(parts)]


def _equal_rows(pieces: list[np.ndarray]) -> np.ndarray:
    """Return rows `(id, first id with the same hash)` for the points that have a duplicate."""
    table = np.concatenate(pieces)
    halves = np.sort(table[:, 0])
    repeated = np.unique(halves[1:][halves[1:] == halves[:-1]])
    if not len(repeated):
        return np.empty((0, 2), np.int64)
    table = table[repeated.take(np.searchsorted(repeated, table[:, 0]), mode="clip") == table[:, 0]]
    table = table[np.lexsort(table.T[::-1])]
    starts = np.r_[True, np.any(table[1:, :2] != table[:-1, :2], axis=1)]
    return np.column_stack([table[:, 2], table[starts, 2][np.cumsum(starts) - 1]])
