"""The tasks that build the index of a block of sparse rows, and that look rows up in it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mspp_dask.methods.prefix import layout
from mspp_dask.methods.prefix.bounds import Extent
from mspp_dask.methods.prefix.kernels import (
    BATCH,
    COLUMN_COST,
    POSTING_COST,
    Found,
    Lists,
    Question,
    Room,
    Side,
    search_index,
)
from mspp_dask.methods.prefix.masks import LINE, WORD
from mspp_dask.search.scored_pairs import ScoredPairs
from mspp_dask.simd.arrays import aligned, read_only
from mspp_dask.simd.scalars import LOW
from mspp_dask.spaces.base import RowView
from mspp_dask.spaces.sparse.kernels import COSINE, DOT, OFFSET, PEARSON, Rows
from mspp_dask.spaces.sparse.scores import scoring_room
from mspp_dask.spaces.sparse.space import SparseSpace

SLAB = 2**13  # Entries are sorted about this many at a time.
BITS_PER_ENTRY, MOST_PLANES = 16, 256
LOW_FLOOR = 0.4  # Below it, prefixes are most of a row anyway.
# Stage 2 may pay for a whole index if rows are this long, and their prefixes meet so many others.
LONG_ROW, MANY_MEETINGS = 32, 3000


class Members(NamedTuple):
    """The ascending ids of some points, and their groups. Only points of one group can pair up."""

    ids: np.ndarray
    groups: np.ndarray


@dataclass(frozen=True)
class Index:
    side: Side
    hashed: bool  # Whether attributes are hashed into buckets, or are buckets themselves.
    ranks: np.ndarray  # Of each bucket.
    lists: Lists

    def __sizeof__(self) -> int:
        """Let Dask see the memory of the arrays."""
        parts = *self.side, *self.side.rows, self.ranks, *self.lists
        return sum(getattr(part, "nbytes", 0) for part in parts)


def build_index(
    space: SparseSpace, view: RowView, members: Members, bound: float, alone: bool
) -> Index:
    """Index rows for queries whose loss is at most `bound`. If `alone`, no others will come."""
    rows = space.arrays(view.values)
    (ids, groups), stored = members, len(rows.data)
    buckets = min(stored + 1, 2**layout.RANK_BITS)
    hashed = bool(space.attributes > buckets or groups.min() < groups.max())
    counts = np.zeros(buckets if hashed else space.attributes, np.int32)
    layout.count_buckets(rows, read_only(groups), hashed, counts)
    # The order only affects speed, so large counts may be coarse, for the sake of a radix sort.
    coarse = np.minimum(counts, 2**15 + (counts >> 7)).clip(max=2**16 - 1).astype(np.uint16)
    ranks = np.empty(len(counts), np.int32)
    ranks[np.argsort(coarse, kind="stable")] = np.arange(len(counts), dtype=np.int32)
    side = _weigh(space, rows, members, hashed, ranks)

    ranges = side.sizes, rows.moments[:, OFFSET]
    extent = Extent(*(float(end(each)) for each in ranges for end in (np.min, np.max)))
    floors = np.zeros(len(ids))
    if alone or space.kind not in (DOT, PEARSON):  # Their floors depend on the other rows' sizes.
        others = extent if alone else Extent()
        floors = layout.row_floors(space.measure, bound, side.sizes, rows.moments, others)
    walked = slice(None if floors.min() == 0 else 0)
    orders = _disjoint_orders(space, rows.moments[walked], groups[walked])

    planes = int(np.clip(_power_of_two(BITS_PER_ENTRY * stored // len(ids)), WORD, MOST_PLANES))
    whole = bool(np.median(floors[:: 1 + len(ids) // 1000]) < LOW_FLOOR)
    arrays = _post(side, floors * (not whole), len(ranks), planes)
    if not whole and stored > LONG_ROW * len(
        ids
    ):  # Long rows fill their masks, which then reject little.
        lengths = np.diff(arrays[0]).astype(float)
        if whole := bool(lengths @ lengths > MANY_MEETINGS * len(ids)):
            arrays = _post(side, floors * 0, len(ranks), planes)
    # The commonest attributes are added up faster as dense columns.
    common = np.count_nonzero(counts * POSTING_COST > len(ids) * COLUMN_COST) * whole
    columns = np.zeros((common, len(ids)), np.uint16)
    layout.write_columns(rows.indptr, side.entries, len(ranks) - common, columns)
    return Index(side, hashed, ranks, Lists(*arrays, planes, whole, columns, extent, *orders))


@dataclass(frozen=True)
class Lookup:
    """What the tasks that search one index share. Without a shared list, `most` caps a result."""

    space: SparseSpace
    question: Question
    most: int


def look_up(
    job: Lookup, index: Index, view: RowView | None, members: Members, bounds: np.ndarray
) -> tuple[ScoredPairs, np.ndarray]:
    """Find the pairs of some points, and return those with the ids that are still to be done.

    `view` has their rows, or is None if the index has. `bounds` has one value, or one for each.
    """
    indexed, question, ids = _frozen(index.side), job.question, members.ids
    if view is None:
        queries, positions = indexed, np.searchsorted(indexed.ids, ids)
    else:
        rows, positions = job.space.arrays(view.values), np.arange(len(ids))
        queries = _frozen(_weigh(job.space, rows, members, index.hashed, index.ranks))
    # Queries that start with the same attribute meet the same rows, which then stay in the cache.
    order = np.arange(len(ids))
    if len(queries.entries):
        firsts = queries.entries.take(queries.rows.indptr[positions], mode="clip")
        ranks = firsts >> layout.WEIGHT_BITS & (2**layout.RANK_BITS - 1)
        order = np.sort(ranks << 32 | order) & LOW
    positions, bounds = positions[order], bounds[order] if question.per_point else bounds
    count, most = len(indexed.ids), job.most
    if question.capacity and not question.per_point:
        question = question._replace(capacity=min(question.capacity, count * len(ids)))
        size, most = question.capacity, question.capacity + 1
    else:
        size = min(most, (len(ids) - 1) * (question.capacity or count)) + count
    found = Found(np.empty(size, np.int64), np.empty(size), np.empty(size), np.zeros(2, np.int64))
    search = indexed, _frozen(index.lists), _frozen(question), most, _room(queries, indexed), found
    done = search_index(queries, positions, read_only(bounds), *search)
    kept = found.span[1]
    return ScoredPairs(found.keys[:kept].copy(), found.scores[:kept].copy()), np.sort(
        ids[order[done:]]
    )


def _weigh(
    space: SparseSpace, rows: Rows, members: Members, hashed: bool, ranks: np.ndarray
) -> Side:
    """Turn rows into weights, with each row's entries rarest first."""
    (ids, groups), (zooms, squares, offsets) = members, rows.moments.T
    sizes = divisors = np.sqrt(squares) / zooms
    if space.kind == COSINE:
        sizes = np.ones(len(ids))
    elif space.kind == PEARSON:
        sizes = np.full(len(ids), np.hypot(1, np.abs(offsets).max()))
        divisors = divisors * sizes
    elif space.kind == DOT:
        sizes = divisors = np.full(len(ids), sizes.max())
    entries = np.empty(len(rows.data), np.int64)
    buckets = read_only(groups), hashed, read_only(ranks)
    layout.write_entries(rows, *buckets, divisors, space.kind, entries)
    edges = rows.indptr[np.searchsorted(rows.indptr, np.arange(0, len(entries), SLAB))]
    for start, stop in pairwise([*edges.tolist(), len(entries)]):
        entries[start:stop].view(np.uint64).sort()
    if hashed:
        layout.merge_entries(entries)
    return Side(ids.astype(np.int32), groups, rows, sizes, entries)


def _post(
    side: Side, floors: np.ndarray, buckets: int, planes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the first five fields of `Lists`."""
    postings = np.empty(len(side.entries), np.int64)
    signatures = np.zeros((len(floors), planes // WORD), np.int64)
    by_row = signatures, np.empty(len(floors), np.uint8)
    count = layout.write_postings(side.rows.indptr, side.entries, floors, postings, *by_row)
    postings.resize(count, refcheck=False)
    postings.view(np.uint64).sort()
    starts, peaks = np.empty(buckets + 1, np.int32), np.empty(count, np.uint8)
    masks = aligned(((count // (LINE * WORD) + 1) * planes * LINE,), np.uint64)
    layout.lay_out(postings, *by_row, starts, masks, peaks)
    return starts, postings, np.append(postings[::WORD], 0), masks, peaks


def _disjoint_orders(
    space: SparseSpace, moments: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the last three fields of `Lists`. Rows that score alike stay in order."""
    zooms, squares, offsets = moments.T
    ways: list[tuple[np.ndarray, ...]] = [(offsets,)]
    if space.settings.is_distance:
        ways = [(squares, -zooms)]
    elif space.kind == PEARSON:
        ways = [(-np.abs(offsets),)] if space.absolute else [(offsets,), (-offsets,)]
    table = np.empty((2, 2, len(offsets)), np.int32)
    for way, keys in enumerate(ways):
        order = np.lexsort((*keys, groups))
        changes = np.any([np.diff(key[order]) != 0 for key in (*keys, groups)], axis=0)
        ends = np.r_[np.flatnonzero(changes) + 1, len(order)]
        table[0, way:], table[1, way:] = order, np.repeat(ends, np.diff(ends, prepend=0))
    return table[0], table[1], np.sort(groups)


def _room(queries: Side, indexed: Side) -> Room:
    scoring, count = scoring_room(queries.rows, indexed.rows), len(indexed.ids)
    longest, usual = scoring.shape[1], len(queries.entries) // len(queries.ids)
    return Room(
        tails=np.empty(longest),
        totals=np.empty(longest),
        peaks=np.empty(longest),
        places=np.empty(longest, np.int64),
        shares=np.empty(longest, np.uint8),
        lacking=np.empty(WORD, np.uint8),
        weights=np.zeros(_power_of_two(64 * usual + 1024), np.float32),
        met=np.full(count, -1, np.int32),
        sums=np.zeros(count, np.float32),
        candidates=np.empty(count + BATCH + WORD, np.int32),
        uppers=np.empty(count + BATCH + WORD),
        scoring=scoring,
    )


def _frozen(value: Any) -> Any:
    """Make all arrays in nested named tuples read-only, as those from another worker may be."""
    if isinstance(value, tuple):
        return type(value)(*map(_frozen, value))
    return read_only(value) if isinstance(value, np.ndarray) else value


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()
