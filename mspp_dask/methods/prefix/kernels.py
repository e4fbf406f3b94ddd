"""The kernel that looks rows up in the index, scores the candidates and keeps the best.

A query goes through up to three stages.

1. It scans the lists of its attributes, rarest first, for postings that the masks let pass.
2. If that turns out to cost more than adding up its products along all its remaining lists, as it
   does for long rows and low scores, it does that instead.
3. If rows that share no attribute with it can still be wanted, it takes them, closest first.

Where each pair is wanted once and both rows are in the index, the pair belongs to the row that
comes later in the list of the first attribute that they share. So a scan stops at its own row.
"""

from typing import NamedTuple

import numpy as np

from mspp_dask.methods.prefix.bounds import Extent, least_needed, needed
from mspp_dask.methods.prefix.layout import (
    COLUMN_STEP,
    LEAST_WEIGHT,
    LONGEST,
    PEAK_STEP,
    entry_rank,
    entry_weight,
    place_of,
    posting_level,
    posting_place,
    posting_row,
    posting_weight,
)
from mspp_dask.methods.prefix.masks import LINE, WORD, lacking_at_most, word_start
from mspp_dask.search.pair_sets.kernels import PairTest, is_wanted
from mspp_dask.simd.jit import kernel
from mspp_dask.simd.scalars import lowest_bit, prefetch
from mspp_dask.spaces.sparse.kernels import COSINE, OFFSET, Rows
from mspp_dask.spaces.sparse.scores import Measure, disjoint_score, loss_of, score_pair

BATCH = 32  # A scan pauses once it has this many candidates, since they may tighten the bound.
FULL_SHARE = 250  # The byte that stands for all the squared weight that a candidate may lack.
TESTED_SHARE, FEWEST_TESTED, MOST_TESTED = 3 * FULL_SHARE, 8, 64  # Of a query's attributes.
RUN = 16  # A product of weights is given up, if it can be, after every so many entries.
# Nanoseconds for an attribute in a word, a candidate and an entry of one; and in stage 2, for a
# posting, a row of a dense column, and a row whose sum is looked at.
TEST_COST, CANDIDATE_COST, ENTRY_COST = 2.0, 20.0, 1.0
POSTING_COST, COLUMN_COST, SUM_COST = 1.2, 0.1, 0.4


class Side(NamedTuple):
    """Rows with their weights. `entries` is laid out as `rows.data` is."""

    ids: np.ndarray
    groups: np.ndarray
    rows: Rows
    sizes: np.ndarray
    entries: np.ndarray


class Lists(NamedTuple):
    """The postings of rank r are `postings[starts[r]:starts[r + 1]]`."""

    starts: np.ndarray
    postings: np.ndarray
    firsts: np.ndarray  # The first posting of each word of the masks.
    masks: np.ndarray
    peaks: np.ndarray  # Of each posting's row.
    planes: int
    whole: bool  # Whether every entry has a posting, as stage 2 needs.
    columns: np.ndarray  # For that stage, the weights of the last few ranks in every row.
    extent: Extent
    # The rows in the order of stage 3, for a query whose offset is positive and for any other, and
    # for each place the end of its run of rows that score alike, and its group. Groups ascend.
    orders: np.ndarray
    run_ends: np.ndarray
    groups: np.ndarray


class Question(NamedTuple):
    measure: Measure
    test: PairTest
    capacity: int  # Of a list, or 0 if all pairs within the bound are kept.
    per_point: bool
    same: bool  # Whether the queries are the indexed rows, and each pair is wanted once.


class Found(NamedTuple):
    """The pairs that are kept. Those from `span[0]` to `span[1]` are a heap, worst first."""

    keys: np.ndarray
    scores: np.ndarray
    losses: np.ndarray
    span: np.ndarray


class Room(NamedTuple):
    """Working space."""

    # For each entry of the query: the sum of squares, the sum and the largest of the weights from
    # there on, and its terms for the masks.
    tails: np.ndarray
    totals: np.ndarray
    peaks: np.ndarray
    places: np.ndarray
    shares: np.ndarray
    lacking: np.ndarray
    weights: np.ndarray  # The query's largest weight for each rank, modulo the array's length.
    # For each indexed row.
    met: np.ndarray  # The last query that it was a candidate of.
    sums: np.ndarray
    candidates: np.ndarray
    uppers: np.ndarray  # A bound on each candidate's product, unless it shares an earlier entry.
    scoring: np.ndarray


@kernel(allocates=False)
def _is_worse(found: Found, place: int, loss: float, key: int) -> bool:
    return found.losses[place] > loss or (found.losses[place] == loss and found.keys[place] > key)


@kernel(allocates=False)
def _keep(found: Found, capacity: int, key: int, score: float, loss: float) -> float:
    """Offer a pair to the heap. Returns the worst loss in it if it is full, and else infinity."""
    keys, scores, losses, span = found
    root, size = span[0], span[1] - span[0]
    if size < capacity or not capacity:
        place, span[1] = size, span[1] + 1
        while capacity and place and not _is_worse(found, root + (place - 1) // 2, loss, key):
            to, source = root + place, root + (place - 1) // 2
            keys[to], scores[to], losses[to] = keys[source], scores[source], losses[source]
            place = source - root
    elif _is_worse(found, root, loss, key):
        place = 0
        while 2 * place + 1 < size:
            to, source = root + place, root + 2 * place + 1
            if source + 1 < span[1] and _is_worse(found, source + 1, losses[source], keys[source]):
                source += 1
            if not _is_worse(found, source, loss, key):
                break
            keys[to], scores[to], losses[to] = keys[source], scores[source], losses[source]
            place = source - root
    else:
        return losses[root]
    keys[root + place], scores[root + place], losses[root + place] = key, score, loss
    return losses[root] if span[1] - root == capacity else np.inf


@kernel(allocates=False)
def _pair_key(mine: int, theirs: int, per_point: bool) -> int:
    i, j = np.int64(mine), np.int64(theirs)
    return int(i << 32 | j if per_point or i < j else j << 32 | i)


@kernel(allocates=False)
def _pair_counts(mine: int, theirs: int, test: PairTest) -> bool:
    return is_wanted(min(mine, theirs), max(mine, theirs), test)


@kernel(allocates=False)
def _belongs(indptr: np.ndarray, entries: np.ndarray, x: int, y: int, tails: np.ndarray) -> bool:
    """Tell whether the pair of two indexed rows is for query `x` to find."""
    p, q = indptr[x], indptr[y]
    while p < indptr[x + 1] and q < indptr[y + 1]:
        mine, theirs = entry_rank(entries[p]), entry_rank(entries[q])
        if mine == theirs:
            squares = 0.0
            for k in range(indptr[y + 1] - 1, q - 1, -1):
                weight = np.float64(entry_weight(entries[np.uint64(k)]))
                squares += weight * weight
            return posting_place(squares, y) < posting_place(tails[p - indptr[x]], x)
        p, q = p + (mine < theirs), q + (theirs < mine)
    return y < x


@kernel(allocates=False)
def _score_candidates(
    queries: Side,
    x: int,
    indexed: Side,
    count: int,
    bound: float,
    least: float,
    question: Question,
    room: Room,
    found: Found,
) -> tuple[float, float]:
    """Keep those of the first `count` candidates that are wanted. Returns the bound and cost."""
    measure, indptr, entries = question.measure, indexed.rows.indptr, indexed.entries
    last_slot, cost = len(room.weights) - 1, 0.0
    for c in range(min(count, BATCH)):
        prefetch(room.met, np.int64(room.candidates[c]))
        prefetch(entries, indptr[np.uint64(room.candidates[c])])
        prefetch(entries, indptr[np.uint64(room.candidates[c] + 1)] - 1)
    for c in range(count):
        y = np.int64(room.candidates[c])
        need = max(least, -bound) if measure.kind == COSINE else least
        if room.uppers[c] < need or room.met[y] == x:
            continue
        if measure.kind != COSINE:
            offsets = queries.rows.moments[x, OFFSET] * indexed.rows.moments[y, OFFSET]
            need = needed(measure, bound, queries.sizes[x], indexed.sizes[y], offsets)
            if room.uppers[c] < need:
                continue
        room.met[y] = x
        k, stop, product, rest = indptr[y], indptr[y + 1], 0.0, LONGEST**2
        while k < stop and product + np.sqrt(rest) * LONGEST >= need:
            part = squares = np.float32(0)
            for place in range(np.uint64(k), np.uint64(min(k + RUN, stop))):
                weight = entry_weight(entries[place])
                part += weight * room.weights[np.uint64(entry_rank(entries[place]) & last_slot)]
                squares += weight * weight
            k, product, rest = (
                k + RUN,
                product + np.float64(part),
                max(rest - np.float64(squares), 0.0),
            )
        cost += CANDIDATE_COST + ENTRY_COST * (min(k, stop) - indptr[y])
        if product * (1 + 1e-5) < need:
            continue
        mine, theirs = queries.ids[x], indexed.ids[y]
        if not _pair_counts(mine, theirs, question.test):
            continue
        if question.same and not _belongs(indptr, entries, x, y, room.tails):
            continue
        score = score_pair(queries.rows, x, indexed.rows, y, measure, room.scoring)
        loss = loss_of(score, measure)
        if loss <= bound:
            key = _pair_key(mine, theirs, question.per_point)
            bound = min(bound, _keep(found, question.capacity, key, score, loss))
    return bound, cost


@kernel(allocates=False)
def _scan(
    lists: Lists,
    place: int,
    stop: int,
    own: int,
    entry: int,
    tested: int,
    need: float,
    unit: float,
    room: Room,
) -> tuple[int, int, float]:
    """List candidates among the postings from `place` to `stop` that come before `own`.

    `unit` is the squared weight that a share of 1 stands for. Returns the place to go on from, the
    number of candidates and the cost.
    """
    squares, count, cost = room.tails[entry], 0, 0.0
    total, steepest = room.totals[entry], 1 / room.peaks[min(entry + 1, entry + tested)]
    first = lists.postings[place]
    while place < stop and count < BATCH:
        word = place >> 6
        slack = squares - (need / posting_level(first)) ** 2
        if slack < 0 or place_of(first) >= own:
            return stop, count, cost
        start, most = word_start(word, lists.planes), int(min(slack / unit, 255.0))
        if not word & 7 and place + LINE * WORD < stop:
            for k in range(entry + 1, entry + 1 + tested):
                prefetch(lists.masks, start + lists.planes * LINE + room.places[k])
        prefetch(lists.peaks, place)
        marks = lacking_at_most(
            lists.masks, start, room.places, room.shares, entry + 1, tested, most, room.lacking
        )
        marks &= -1 << (place & 63)
        place, cost = (word + 1) * WORD, cost + TEST_COST * (tested + 4)
        if place > stop:
            marks &= ~(-1 << (stop & 63))
        while marks:
            lane = lowest_bit(marks)
            marks &= marks - 1
            # The weights that the row has add up to at most this, and each meets at most its peak.
            at, lacked = np.uint64(word * WORD + lane), room.lacking[lane] * unit
            upper = (total - lacked * steepest) * PEAK_STEP * lists.peaks[at]
            if upper >= need:
                posting = lists.postings[at]
                upper = min(upper, np.sqrt(max(squares - lacked, 0.0)) * posting_level(posting))
                room.candidates[count], room.uppers[count] = posting_row(posting), upper
                count += (upper >= need) & (place_of(posting) < own)
        first = lists.firsts[word + 1]
    return place, count, cost


@kernel(allocates=False)
def _add_up(entries: np.ndarray, lists: Lists, need: float, room: Room) -> int:
    """Add up the products along the lists of `entries`, and list the rows that may reach `need`."""
    sums, first_column, added = room.sums, len(lists.starts) - 1 - len(lists.columns), 0
    for entry in entries:
        rank, weight = entry_rank(entry), entry_weight(entry)
        added += lists.starts[rank + 1] - lists.starts[rank]
        if rank >= first_column:
            column, weight = lists.columns[rank - first_column], weight * np.float32(COLUMN_STEP)
            for row in range(len(sums)):
                sums[row] += weight * np.float32(column[row])
            added += len(sums)
        else:
            for posting in lists.postings[lists.starts[rank] : lists.starts[rank + 1]]:
                sums[posting_row(posting)] += weight * posting_weight(posting)
    margin, count = 1 + 2e-7 * (len(entries) + 3), 0
    least = np.float32(max(need / margin * (1 - 1e-6), 1e-36))
    if added * POSTING_COST > len(sums) * SUM_COST:
        for row in range(len(sums)):
            if sums[row] >= least:
                room.candidates[count], room.uppers[count] = row, sums[row] * margin
                count += 1
        sums[:] = 0
        return count
    for entry in entries:
        rank = entry_rank(entry)
        for posting in lists.postings[lists.starts[rank] : lists.starts[rank + 1]]:
            total, sums[posting_row(posting)] = sums[posting_row(posting)], 0
            room.candidates[count], room.uppers[count] = posting_row(posting), total * margin
            count += total >= least
    return count


@kernel(allocates=False)
def _open_query(entries: np.ndarray, lists: Lists, need: float, room: Room) -> tuple[float, float]:
    """Fill `room` for a query. Returns the unit of its shares, and the cost of stage 2."""
    squares = total = peak = cost = 0.0
    last_slot = len(room.weights) - 1
    for k in range(len(entries) - 1, -1, -1):
        rank, weight = entry_rank(entries[k]), np.float64(entry_weight(entries[k]))
        squares, total, peak = squares + weight * weight, total + weight, max(peak, weight)
        room.tails[k], room.totals[k], room.peaks[k] = squares, total, max(peak, LEAST_WEIGHT)
        room.places[k] = (rank & (lists.planes - 1)) * LINE
        room.weights[rank & last_slot] = max(room.weights[rank & last_slot], weight)
        postings = lists.starts[rank + 1] - lists.starts[rank]
        cost += min(postings * POSTING_COST, len(room.sums) * COLUMN_COST)
        prefetch(lists.postings, np.int64(lists.starts[rank]))
    unit = max(squares - (need / LONGEST) ** 2, 1e-3 * squares) / FULL_SHARE
    for k in range(len(entries)):
        room.shares[k] = int(min(np.float64(entry_weight(entries[k])) ** 2 / unit, 255.0))
    return unit, cost + min(cost, len(room.sums) * SUM_COST)


@kernel(allocates=False)
def search_index(
    queries: Side,
    positions: np.ndarray,
    bounds: np.ndarray,
    indexed: Side,
    lists: Lists,
    question: Question,
    most: int,
    room: Room,
    found: Found,
) -> int:
    """Look up the `queries` at some `positions`, under one bound or one for each of them.

    Stops early once `found` holds `most` pairs, and returns how many queries are done.
    """
    measure, bound = question.measure, bounds[0]
    patience = 0.5  # The share of the cost of stage 2 that stage 1 may take. It follows success.
    for done in range(len(positions)):
        if found.span[1] >= most:
            return done
        x = positions[done]
        if question.per_point:
            bound, found.span[0] = bounds[done], found.span[1]
        entries = queries.entries[queries.rows.indptr[x] : queries.rows.indptr[x + 1]]
        size, offset = queries.sizes[x], queries.rows.moments[x, OFFSET]
        need = least_needed(measure, bound, size, offset, lists.extent)
        unit, cost = _open_query(entries, lists, need, room)
        allowed = patience * (cost + 1000) if lists.whole else np.inf

        entry = tested = share = np.int64(0)
        while entry < len(entries) and room.tails[entry] * LONGEST**2 >= need * need:
            rank = entry_rank(entries[entry])
            if tested:  # The attributes that the masks test are the next few after this one.
                tested, share = tested - 1, share - np.int64(room.shares[entry])
            while entry + 1 + tested < len(entries) and tested < MOST_TESTED:
                if share >= TESTED_SHARE and tested >= FEWEST_TESTED:
                    break
                tested, share = tested + 1, share + np.int64(room.shares[entry + 1 + tested])
            own = posting_place(room.tails[entry], x) if question.same else 2**62
            place, end = np.int64(lists.starts[rank]), np.int64(lists.starts[rank + 1])
            while place < end and entry_weight(entries[entry]):
                if allowed >= 0:
                    place, count, cost = _scan(
                        lists, place, end, own, entry, tested, need, unit, room
                    )
                else:
                    count, cost = _add_up(entries[entry:], lists, need, room), 0.0
                    place, entry, patience = end, np.int64(len(entries)), max(0.6 * patience, 0.02)
                allowed -= cost
                if count:
                    bound, cost = _score_candidates(
                        queries, x, indexed, count, bound, need, question, room, found
                    )
                    need = least_needed(measure, bound, size, offset, lists.extent)
                    allowed -= cost
            entry += 1
        patience = min(1.2 * patience, 1.0)

        way, place = int(offset <= 0), np.int64(0)
        if not need:
            place = np.searchsorted(lists.groups, queries.groups[x])
        while not need and place < len(lists.groups) and lists.groups[place] == queries.groups[x]:
            y = np.int64(lists.orders[way, place])
            score = disjoint_score(queries.rows.moments, x, indexed.rows.moments, y, measure.kind)
            loss = loss_of(score, measure)
            if loss > bound:
                break
            key = _pair_key(queries.ids[x], indexed.ids[y], question.per_point)
            full = question.capacity and found.span[1] - found.span[0] == question.capacity
            if full and not _is_worse(found, found.span[0], loss, key):
                place = lists.run_ends[way, place]  # The rest of the run loses the tie as well.
                continue
            room.candidates[0], room.uppers[0], place = y, np.inf, place + 1
            bound, _ = _score_candidates(
                queries, x, indexed, np.int64(1), bound, need, question, room, found
            )
        for each in entries:
            room.weights[entry_rank(each) & (len(room.weights) - 1)] = 0
    return len(positions)
