"""The kernels of a round: they group codes by key, and queue the closest pairs of each group."""

import numpy as np

from mspp_dask.methods.hashing.intrinsics import (
    AHEAD,
    gather_codes,
    hash_masked,
    next_near,
    partner_span,
)
from mspp_dask.search.pair_sets.kernels import PairTest, is_wanted
from mspp_dask.simd.heap import admits, push
from mspp_dask.simd.jit import kernel
from mspp_dask.simd.scalars import LOW, choose, lowest_bit, popcount, prefetch
from mspp_dask.simd.vectors import LANES, WORD_GROUP

SEGMENT = 2048  # Entries taken at a time, unless one group has more.
PART = 8192


@kernel(inline="always")
def _pivot(mask: np.ndarray, absolute: bool) -> tuple[int, int]:
    """The word and bit of a mask's first column. Codes that have it set are complemented."""
    for word in range(len(mask) if absolute else 0):
        if mask[word]:
            return word, 1 << lowest_bit(np.int64(mask[word]))
    return 0, 0


@kernel
def round_keys(
    codes: np.ndarray, mask: np.ndarray, salts: np.ndarray, absolute: bool, out: np.ndarray
) -> None:
    """Set `out` to 31 bits of a hash of each `code & mask`, above the code's row."""
    word, bit = _pivot(mask, absolute)
    words = codes.shape[1]
    for r in range(len(codes)):
        flip = -1 if absolute and codes[r, word] & bit else 0
        key = hash_masked(codes, r * words, words, flip, mask, salts)
        out[r] = np.int64(key >> np.uint64(33)) << 32 | r


@kernel
def deal_codes(
    entries: np.ndarray,
    ids: np.ndarray,
    codes: np.ndarray,
    parts: int,
    dealt: np.ndarray,
    dealt_ids: np.ndarray,
) -> np.ndarray:
    """Copy codes and ids out by the range of their `round_keys`. Returns where each ends."""
    places = np.zeros(parts + 1, np.uint64)
    for entry in entries:
        places[np.uint64((entry >> 32) * parts >> 31) + np.uint64(1)] += np.uint64(1)
    for part in range(parts):
        places[part + 1] += places[part]
    for r in range(len(entries)):
        own = np.uint64((entries[r] >> 32) * parts >> 31)
        place = places[own]
        places[own] += np.uint64(1)
        dealt_ids[place] = ids[r]
        for group in range(0, codes.shape[1], WORD_GROUP):
            for k in range(WORD_GROUP):
                w = np.uint64(group + k)
                dealt[place, w] = codes[r, w]
    return places[:parts].astype(np.int64)


@kernel(inline="always")
def _count_out(
    source: np.ndarray, shift: int, starts: np.ndarray, keep: int, out: np.ndarray, far: bool
) -> None:
    """A stable counting sort by the bits from `shift` on. `starts` become the buckets' ends.

    If `out` is `far`, beyond the cache, its next lines are fetched early.
    """
    digit = np.uint64(len(starts) - 1)
    for k in range(len(starts)):
        starts[k] = 0
    for k in range(len(source)):
        starts[np.uint64(source[k] >> shift) & digit] += 1
    total = 0
    for k in range(len(starts)):
        total, starts[k] = total + starts[k], total
    for k in range(len(source)):
        entry = source[k]
        bucket = np.uint64(entry >> shift) & digit
        place = starts[bucket]
        out[place], starts[bucket] = entry & keep, place + 1
        if far:
            prefetch(out, np.int64(place) + 16)


@kernel
def group_keys(entries: np.ndarray, spare: np.ndarray) -> None:
    """Bring equal `round_keys` together, rows ascending. Their hashes are cut to the bits used.

    A first pass makes parts that fit the cache, and a second sorts each.
    """
    outer = inner = 0
    while len(entries) >> outer > PART and outer < 12:
        outer += 1
    while len(entries) >> outer >> inner:
        inner += 1
    ends, starts = np.empty(1 << outer, np.uint32), np.empty(1 << inner, np.uint32)
    _count_out(entries, 32, ends, -1, spare, True)
    start, keep = 0, ((1 << outer + inner) - 1) << 32 | LOW
    for part in range(len(ends)):
        stop = int(ends[part])
        _count_out(spare[start:stop], 32 + outer, starts, keep, entries[start:stop], False)
        start = stop


@kernel(inline="always")
def _first_meeting(unequal: np.ndarray, masks: np.ndarray) -> bool:
    """Whether the last of `masks`, and no earlier one, groups two codes with `unequal` bits."""
    for e in range(len(masks)):
        for w in range(masks.shape[1]):
            if unequal[w] & masks[e, w]:
                break
        else:
            return e == len(masks) - 1
    return False


@kernel
def _list_groups(entries: np.ndarray, left_stop: int, right_start: int, table: np.ndarray) -> int:
    """Fill `table` with the rows, and where in it each one's partners start and stop.

    Groups without a wanted pair are dropped if they are many. Returns how many rows are left.
    Groups are short, so no branch here depends on where they end.
    """
    rows, starts, stops = table[0], table[1], table[2]
    key, start, stop, paired = -1, 0, 0, 0
    for back in range(len(entries)):
        after = len(entries) - back
        p = np.uint64(after - 1)
        row, last = entries[p] & LOW, entries[p] >> 32 != key
        key, start, stop = entries[p] >> 32, choose(last, after, start), choose(last, after, stop)
        own = choose(row < left_stop, start, stop)
        rows[p], starts[p], stops[p] = row, own, stop
        paired += own < stop
        start = choose(row >= right_start, after - 1, start)
    if 2 * paired > len(entries):
        return len(entries)
    held = reach = 0
    for k in range(len(entries)):
        slot, start, stop = np.uint64(held), starts[k], stops[k]
        reach = choose(start < stop, stop, reach)
        rows[slot], starts[slot], stops[slot] = rows[k], start + held - k, stop + held - k
        held += k < reach
    return held


@kernel
def queue_round(
    codes: np.ndarray,
    ids: np.ndarray,
    entries: np.ndarray,
    masks: np.ndarray,
    cuts: np.ndarray,
    absolute: bool,
    test: PairTest,
    after: tuple[int, int],
    heap: np.ndarray,
    size: int,
) -> int:
    """Offer `(Hamming distance, key)` of the pairs that first meet under the last of `masks`.

    `entries` are that round's `group_keys`, and `ids`, which ascend, name the codes. A pair
    must be within the cut of one of its points (`cuts` has one in all, or one per id) and come
    after `after`. Returns the new size of `heap`.
    """
    count, width = len(entries), codes.shape[1]
    left_stop = np.searchsorted(ids, test.left_stop)
    right_start = np.searchsorted(ids, test.right_start)
    table, start = np.empty((4, 0), np.int32), 0
    gathered, unequal = np.empty((width + 1) * LANES, np.uint32), np.empty(width, np.uint32)
    gathered = gathered[-np.int64(gathered.ctypes.data) // 4 % LANES :]  # Aligned to a vector.
    while start < count:
        stop = min(start + SEGMENT, count)
        while stop < count and entries[stop] >> 32 == entries[stop - 1] >> 32:
            stop += 1
        if stop - start + AHEAD + LANES > table.shape[1]:
            table = np.zeros((4, 2 * (stop - start) + AHEAD + LANES), np.int32)
        rows, starts, stops, bounds = table[0], table[1], table[2], table[3]
        held = _list_groups(entries[start:stop], left_stop, right_start, table)
        start, stops[held : held + LANES] = stop, 0
        cut = heap[0, 0] if size == len(heap) else 32 * width
        bounds[:held] = min(cut, cuts[0])
        for p in range(held if len(cuts) > 1 else 0):
            bounds[p] = min(cut, cuts[ids[rows[p]]])

        asked = 0
        for top in range(0, held, LANES):
            q, beyond = partner_span(starts, stops, top)
            if q >= beyond:
                continue
            while asked < min(top + AHEAD, held):
                prefetch(codes, np.int64(rows[np.uint64(asked)]) * width)
                asked += 1
            gather_codes(codes, width, rows, top, gathered)
            while q < beyond:
                q, lanes = next_near(
                    gathered, codes, width, absolute, rows, starts, stops, bounds, top, q, beyond
                )
                if not lanes:
                    break
                while lanes:
                    a, b, distance = rows[top + lowest_bit(lanes)], rows[q], 0
                    lanes &= lanes - 1
                    for w in range(width):
                        unequal[w] = codes[a, w] ^ codes[b, w]
                        distance += popcount(unequal[w])
                    if absolute and distance > 16 * width:
                        distance = 32 * width - distance
                        for w in range(width):
                            unequal[w] = ~unequal[w]
                    i, j = np.int64(ids[a]), np.int64(ids[b])
                    entry = distance, i << 32 | j
                    if (
                        admits(heap, size, entry)
                        and entry > after
                        and is_wanted(i, j, test)
                        and _first_meeting(unequal, masks)
                    ):
                        size = push(heap, size, entry)
                q += 1
    return size
