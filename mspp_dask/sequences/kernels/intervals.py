"""Bounds the totals of all entries at once, from intervals of the suffix array.

Each query position has an interval around the rank at which its suffix would be inserted. Matches
only get shorter away from that rank, so the suffixes just outside an interval bound the match of
every entry that has no suffix inside it. Wider intervals give tighter bounds, for more work.
"""

import numpy as np

from mspp_dask.sequences.kernels.arrays import MAX_LCP, IndexArrays, inlined, internal, triangle

# The rows of `intervals`. A column is a query position.
(
    PLACE,  # Where the query's suffix would be inserted.
    BEFORE,  # Its match with the suffix before that place,
    AFTER,  # and with the one at it.
    LONGEST,  # A bound on its longest match. Unlike the others, it is not capped at MAX_LCP.
    LOW,  # The interval is LOW:HIGH.
    HIGH,
    BELOW,  # Its match with the suffix just below the interval,
    ABOVE,  # and just above.
) = range(8)
BLOCK = 127  # Intervals grow by this many suffixes at once where they can, in vector code.


@internal
def locate(index: IndexArrays, query: np.ndarray, steps: int) -> tuple[np.ndarray, int]:
    """Find by binary search where each suffix of the query sorts, and start an interval there.

    At most `steps` matching symbols are compared. Returns the intervals and the steps left, which
    are negative if the search was cut short. The searches advance together, so that cache misses
    overlap.
    """
    text, suffixes, size = index.text, index.suffixes, len(query)
    intervals = np.zeros((8, size), np.int64)
    low, high, before, after = intervals[LOW], intervals[HIGH], intervals[BEFORE], intervals[AFTER]
    probes, symbols = intervals[BELOW], intervals[ABOVE]
    for i in range(size):
        high[i] = len(suffixes)
    span = len(suffixes)
    while span:
        span >>= 1
        for i in range(size):
            probes[i] = suffixes[np.uint64(min((low[i] + high[i]) >> 1, len(suffixes) - 1))]
        for i in range(size):
            if low[i] < high[i]:
                symbols[i] = text[np.uint64(probes[i] + min(before[i], after[i]))]
        for i in range(size):
            if low[i] == high[i]:
                continue
            length, most, symbol = min(before[i], after[i]), min(MAX_LCP, size - i), symbols[i]
            while length < most and symbol == query[np.uint64(i + length)]:
                length += 1
                symbol = text[np.uint64(probes[i] + length)]
            steps -= length - min(before[i], after[i])
            if steps < 0:
                return intervals, steps
            middle = (low[i] + high[i]) >> 1
            onward = (length < most) & (symbol < query[np.uint64(min(i + length, size - 1))])
            low[i], before[i] = middle + 1 if onward else low[i], length if onward else before[i]
            high[i], after[i] = high[i] if onward else middle, after[i] if onward else length
    for i in range(size - 1, -1, -1):
        intervals[PLACE, i], intervals[BELOW, i], intervals[ABOVE, i] = low[i], before[i], after[i]
        longest = max(before[i], after[i])
        if longest == MAX_LCP:  # Without its first symbol, it is a match of the next position.
            longest = intervals[LONGEST, i + 1] + 1
        intervals[LONGEST, i] = longest
    return intervals, steps


@inlined
def _contribution(length: int, longest: int) -> int:
    """The most that a match adds to a total, given its length as capped at MAX_LCP."""
    return triangle(longest if length == MAX_LCP else length)


@inlined
def _all_reach(lengths: np.ndarray, depth: int) -> bool:
    least = np.uint8(MAX_LCP)
    for k in range(len(lengths)):
        least = min(least, lengths[k])
    return bool(least >= depth)


@internal
def widen(lcp: np.ndarray, intervals: np.ndarray, width: int) -> tuple[int, int, int]:
    """Widen each interval to the occurrences of ever shorter matches, as long as those are rare.

    A match is rare if it occurs at most `width` times for each of its first eight symbols. Returns
    the *outer bound*, which is the highest total of an entry outside all intervals; the number of
    suffixes now in intervals; and the number that were examined and rejected.
    """
    outer_bound = postings = rejected = 0
    for i in range(intervals.shape[1]):
        low, high = intervals[LOW, i], intervals[HIGH, i]
        below, above = intervals[BELOW, i], intervals[ABOVE, i]
        depth = max(below, above)
        while depth:
            most = width * min(depth, 8)
            if below == depth:
                low, end = low - 1, high - most
                while low - BLOCK >= max(end, 0) and _all_reach(lcp[low - BLOCK : low + 1], depth):
                    low -= BLOCK
                while lcp[np.uint64(low)] >= depth and low >= end:
                    low -= 1
                below = np.int64(lcp[low])
            if above == depth:
                high, end = high + 1, low + most
                while high + BLOCK <= end and _all_reach(lcp[high : high + BLOCK + 1], depth):
                    high += BLOCK
                while lcp[np.uint64(high)] >= depth and high <= end:
                    high += 1
                above = np.int64(lcp[high])
            if high - low > most:
                rejected += high - low
                break
            intervals[LOW, i], intervals[HIGH, i] = low, high
            intervals[BELOW, i], intervals[ABOVE, i], depth = below, above, max(below, above)
        outer_bound += _contribution(depth, intervals[LONGEST, i])
        postings += intervals[HIGH, i] - intervals[LOW, i]
    return outer_bound, postings, rejected


@internal
def add_gains(index: IndexArrays, intervals: np.ndarray, gains: np.ndarray, most: int) -> None:
    """Add to `gains` how far each entry's total may exceed the outer bound, up to `most`.

    `gains` is a hash table whose length is a power of two. The gains of entries that share a slot
    are summed, which is still an upper bound.
    """
    suffix_entries, lcp, mask = index.suffix_entries, index.lcp, np.uint64(len(gains) - 1)
    for i in range(intervals.shape[1]):
        place, longest = intervals[PLACE, i], intervals[LONGEST, i]
        outside = _contribution(max(intervals[BELOW, i], intervals[ABOVE, i]), longest)
        length = intervals[BEFORE, i]
        for rank in range(place - 1, intervals[LOW, i] - 1, -1):
            slot = suffix_entries[np.uint64(rank)] & mask
            gains[slot] = min(gains[slot] + _contribution(length, longest) - outside, most)
            length = min(length, lcp[np.uint64(rank)])
        length = intervals[AFTER, i]
        for rank in range(place, intervals[HIGH, i]):
            slot = suffix_entries[np.uint64(rank)] & mask
            gains[slot] = min(gains[slot] + _contribution(length, longest) - outside, most)
            length = min(length, lcp[np.uint64(rank + 1)])


@inlined
def suffix_array_total(
    index: IndexArrays, intervals: np.ndarray, start: int, stop: int, steps: int
) -> int:
    """Return the total against the entries start:stop together, without reading their text.

    It walks from each query suffix to the nearest suffixes of those entries. Returns -1 if that
    takes more than `steps`, or meets a match of MAX_LCP symbols.
    """
    suffix_entries, lcp, total = index.suffix_entries, index.lcp, 0
    for i in range(intervals.shape[1]):
        rank, before = intervals[PLACE, i] - 1, intervals[BEFORE, i]
        while before and steps > 0 and not start <= suffix_entries[rank] < stop:
            before, rank, steps = min(before, lcp[rank]), rank - 1, steps - 1
        rank, after = intervals[PLACE, i], intervals[AFTER, i]
        while after > before and steps > 0 and not start <= suffix_entries[rank] < stop:
            after, rank, steps = min(after, lcp[rank + 1]), rank + 1, steps - 1
        if steps <= 0 or max(before, after) == MAX_LCP:
            return -1
        total += triangle(max(before, after))
    return total
