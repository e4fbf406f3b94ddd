"""One hashing round: group codes by sampled bit columns, and queue the closest in each group."""

import numpy as np

from mspp_dask.kernels.compiler import kernel
from mspp_dask.kernels.hamming import mark_later_codes
from mspp_dask.kernels.scalars import lowest_bit, popcount, prefetch
from mspp_dask.kernels.scope import Scope, in_scope
from mspp_dask.kernels.vectors import CODE_ROWS, HALF_LEAF, WORD_GROUP

LOW = 2**32 - 1
SEGMENT = 512  # Entries gathered at a time, unless one group has more.
AHEAD = 24
PART = 8192


@kernel(inline="always")
def _pivot(mask: np.ndarray, mirrored: bool) -> tuple[int, int]:
    """The word and bit of a mask's first column. Codes that have it set are complemented."""
    for word in range(len(mask) if mirrored else 0):
        if mask[word]:
            return word, 1 << lowest_bit(np.int64(mask[word]))
    return 0, 0


@kernel
def round_keys(
    codes: np.ndarray, mask: np.ndarray, salts: np.ndarray, mirrored: bool, out: np.ndarray
) -> None:
    """Set `out` to 31 bits of a hash of each `code & mask`, above the code's row."""
    word, bit = _pivot(mask, mirrored)
    words = np.uint64(codes.shape[1])
    for r in range(len(codes)):
        flip = np.uint32(LOW if codes[r, word] & bit else 0)
        total = np.uint64(0)
        for group in range(np.uint64(0), words, np.uint64(WORD_GROUP)):
            for k in range(WORD_GROUP):
                w = np.uint64(group) + np.uint64(k)
                total += np.uint64((codes[r, w] ^ flip) & mask[w]) * salts[w]
        out[r] = np.int64(total >> np.uint64(33)) << 32 | r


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
    source: np.ndarray, shift: int, starts: np.ndarray, keep: int, out: np.ndarray
) -> None:
    """A stable counting sort by the bits from `shift` on. `starts` become the buckets' ends."""
    digit = np.uint64(len(starts) - 1)
    for k in range(len(starts)):
        starts[k] = 0
    for entry in source:
        starts[np.uint64(entry >> shift) & digit] += 1
    total = 0
    for k in range(len(starts)):
        total, starts[k] = total + starts[k], total
    for entry in source:
        bucket = np.uint64(entry >> shift) & digit
        out[starts[bucket]] = entry & keep
        starts[bucket] += 1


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
    _count_out(entries, 32, ends, -1, spare)
    start, keep = 0, ((1 << outer + inner) - 1) << 32 | LOW
    for part in range(len(ends)):
        stop = int(ends[part])
        _count_out(spare[start:stop], 32 + outer, starts, keep, entries[start:stop])
        start = stop


@kernel
def _sift(heap: np.ndarray, place: int, distance: int, key: int) -> None:
    """Put an entry at `place` of a heap whose worst entry is first, and let it sink."""
    while 2 * place + 1 < len(heap):
        child = 2 * place + 1
        if child + 1 < len(heap):
            child += (heap[child + 1, 0], heap[child + 1, 1]) > (heap[child, 0], heap[child, 1])
        if (heap[child, 0], heap[child, 1]) <= (distance, key):
            break
        heap[place, 0], heap[place, 1] = heap[child, 0], heap[child, 1]
        place = child
    heap[place, 0], heap[place, 1] = distance, key


@kernel
def _push(heap: np.ndarray, size: int, distance: int, key: int) -> int:
    """Offer an entry, and return the new size. Entries form a heap only once it is full."""
    if size == len(heap):
        if (distance, key) < (heap[0, 0], heap[0, 1]):
            _sift(heap, np.int64(0), distance, key)
        return size
    heap[size, 0], heap[size, 1] = distance, key
    if size + 1 == len(heap):
        for place in range(size // 2, -1, -1):
            _sift(heap, place, heap[place, 0], heap[place, 1])
    return size + 1


@kernel(inline="always")
def _first_meeting(words: np.ndarray, p: int, q: int, masks: np.ndarray) -> bool:
    """Whether the last of `masks`, and no earlier one, groups codes p and q."""
    for e in range(len(masks)):
        for w in range(masks.shape[1]):
            if (words[w, p] ^ words[w, q]) & masks[e, w]:
                break
        else:
            return e == len(masks) - 1
    return False


@kernel
def queue_round(
    codes: np.ndarray,
    ids: np.ndarray,
    entries: np.ndarray,
    masks: np.ndarray,
    cuts: np.ndarray,
    mirrored: bool,
    scope: Scope,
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
    word, bit = _pivot(masks[-1], mirrored)
    left_stop = np.searchsorted(ids, scope.left_stop)
    right_start = np.searchsorted(ids, scope.right_start)
    marks = np.zeros(CODE_ROWS, np.int64)
    room, words, table = 0, np.empty((0, 0), np.uint32), np.empty((4, 0), np.int32)
    start = 0
    while start < count:
        stop = min(start + SEGMENT, count)
        while stop < count and entries[stop] >> 32 == entries[stop - 1] >> 32:
            stop += 1
        if stop - start + 2 * HALF_LEAF > room:
            room = (2 * (stop - start) + 2 * HALF_LEAF) // 32 * 32 + 16  # An odd number of lines.
            words, table = np.zeros((width, room), np.uint32), np.zeros((4, room), np.int32)
        rows, firsts, ends, bounds = table[0], table[1], table[2], table[3]

        # Keep the groups that hold a pair in scope. Within one, rows ascend.
        held, low = 0, start
        for high in range(start + 1, stop + 1):
            if high < stop and entries[high] >> 32 == entries[low] >> 32:
                continue
            lowest, highest = entries[low] & LOW, entries[high - 1] & LOW
            if lowest < highest and lowest < left_stop and highest >= right_start:
                first, end = held, held + high - low
                while entries[low + first - held] & LOW < right_start:
                    first += 1
                for e in range(low, high):
                    rows[held] = entries[e] & LOW
                    firsts[held] = max(first, held + 1) if rows[held] < left_stop else end
                    ends[held] = end
                    held += 1
            low = high
        start = stop

        cut = heap[0, 0] if size == len(heap) else 32 * width
        for p in range(held):
            prefetch(codes, np.int64(rows[np.uint64(min(p + AHEAD, held - 1))]) * width)
            row = np.uint64(rows[p])
            flip = np.uint32(LOW if codes[row, np.uint64(word)] & bit else 0)
            for group in range(0, width, WORD_GROUP):
                for k in range(WORD_GROUP):
                    at = np.uint64(group + k)
                    words[at, np.uint64(p)] = codes[row, at] ^ flip
            bounds[p] = min(cut, cuts[ids[row]] if len(cuts) > 1 else cuts[0])

        for top in range(0, held, CODE_ROWS):
            bottom = min(top + CODE_ROWS, held)
            for k in range(CODE_ROWS):  # The next segment's codes arrive meanwhile.
                prefetch(codes, (entries[np.uint64(min(stop + top + k, count - 1))] & LOW) * width)
            for column in range(firsts[top], ends[bottom - 1], HALF_LEAF):
                if not mark_later_codes(
                    words, top, words, column, room, width, bounds, top, bounds, column, 0, marks
                ):
                    continue
                for p in range(top, bottom):
                    found = marks[p - top]
                    if firsts[p] > column:
                        found &= -1 << min(firsts[p] - column, HALF_LEAF)
                    while found:
                        q = column + lowest_bit(found)
                        found &= found - 1
                        if q >= ends[p]:
                            break
                        distance = 0
                        for w in range(width):
                            distance += popcount(words[w, p] ^ words[w, q])
                        i, j = np.int64(ids[rows[p]]), np.int64(ids[rows[q]])
                        if (
                            (size < len(heap) or distance <= heap[0, 0])
                            and (distance, i << 32 | j) > after
                            and in_scope(i, j, scope)
                            and _first_meeting(words, p, q, masks)
                        ):
                            size = _push(heap, size, distance, i << 32 | j)
    return size
