"""For each query position, a window of the suffix array around where its suffix would sort.

Matches only get shorter away from that place. So what lies just outside a window bounds the match
of every entry that has no suffix inside it.
"""

import numpy as np

from mspp_dask.sequences.kernels.common import CAP, Pool, inner, leaf, triangle

# The rows of `windows`. A column is a query position.
(
    PLACE,  # Where the query's suffix would be inserted.
    BEFORE,  # Its match with the suffix before that place,
    AFTER,  # and with the one at it.
    LONGEST,  # No match of it in the pool is longer; unlike the others, not capped.
    LOW,  # The window is LOW:HIGH.
    HIGH,
    BELOW,  # Its match with the suffix just below the window,
    ABOVE,  # and just above.
) = range(8)
BLOCK = 127  # Windows grow by this many suffixes at once where they can, in vector code.


@inner
def locate(pool: Pool, query: np.ndarray, steps: int) -> tuple[np.ndarray, int]:
    """Return empty windows and the steps left, which are negative if the windows are unfinished.

    A step is one matching symbol. The binary searches go together, so that cache misses overlap.
    """
    text, suffixes, size = pool.text, pool.suffixes, len(query)
    windows = np.zeros((8, size), np.int64)
    low, high, before, after = windows[LOW], windows[HIGH], windows[BEFORE], windows[AFTER]
    probes, symbols = windows[BELOW], windows[ABOVE]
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
            length, most, symbol = min(before[i], after[i]), min(CAP, size - i), symbols[i]
            while length < most and symbol == query[np.uint64(i + length)]:
                length += 1
                symbol = text[np.uint64(probes[i] + length)]
            steps -= length - min(before[i], after[i])
            if steps < 0:
                return windows, steps
            middle = (low[i] + high[i]) >> 1
            onward = (length < most) & (symbol < query[np.uint64(min(i + length, size - 1))])
            low[i], before[i] = middle + 1 if onward else low[i], length if onward else before[i]
            high[i], after[i] = high[i] if onward else middle, after[i] if onward else length
    for i in range(size - 1, -1, -1):
        windows[PLACE, i], windows[BELOW, i], windows[ABOVE, i] = low[i], before[i], after[i]
        longest = max(before[i], after[i])
        if longest == CAP:  # Without its first symbol, it is a match of the next position.
            longest = windows[LONGEST, i + 1] + 1
        windows[LONGEST, i] = longest
    return windows, steps


@leaf
def _worth(length: int, longest: int) -> int:
    """The most that a match of capped `length` adds to a total."""
    return triangle(longest if length == CAP else length)


@leaf
def _all_reach(lengths: np.ndarray, depth: int) -> bool:
    least = np.uint8(CAP)
    for k in range(len(lengths)):
        least = min(least, lengths[k])
    return bool(least >= depth)


@leaf
def widen(shared: np.ndarray, windows: np.ndarray, width: int) -> tuple[int, int, int]:
    """Take in the occurrences of ever shorter matches, while they are rare.

    A match is rare if it occurs at most `width` times per symbol of its length. Return the *base*,
    which bounds the total of an entry outside all windows, the suffixes now in windows, and those
    that were looked at in vain.
    """
    base = postings = in_vain = 0
    for i in range(windows.shape[1]):
        low, high = windows[LOW, i], windows[HIGH, i]
        below, above = windows[BELOW, i], windows[ABOVE, i]
        depth = max(below, above)
        while depth:
            most = width * min(depth, 8)
            if below == depth:
                low, end = low - 1, high - most
                while low - BLOCK >= max(end, 0) and _all_reach(
                    shared[low - BLOCK : low + 1], depth
                ):
                    low -= BLOCK
                while shared[np.uint64(low)] >= depth and low >= end:
                    low -= 1
                below = np.int64(shared[low])
            if above == depth:
                high, end = high + 1, low + most
                while high + BLOCK <= end and _all_reach(shared[high : high + BLOCK + 1], depth):
                    high += BLOCK
                while shared[np.uint64(high)] >= depth and high <= end:
                    high += 1
                above = np.int64(shared[high])
            if high - low > most:
                in_vain += high - low
                break
            windows[LOW, i], windows[HIGH, i] = low, high
            windows[BELOW, i], windows[ABOVE, i], depth = below, above, max(below, above)
        base += _worth(depth, windows[LONGEST, i])
        postings += windows[HIGH, i] - windows[LOW, i]
    return base, postings, in_vain


@leaf
def add_gains(pool: Pool, windows: np.ndarray, gains: np.ndarray, most: int) -> None:
    """Add to `gains` a bound on how far each entry's total is above the base, up to `most`.

    Its length is a power of two. Entries that share a slot add up, which is still a bound.
    """
    owners, shared, mask = pool.owners, pool.shared, np.uint64(len(gains) - 1)
    for i in range(windows.shape[1]):
        place, longest = windows[PLACE, i], windows[LONGEST, i]
        outside = _worth(max(windows[BELOW, i], windows[ABOVE, i]), longest)
        length = windows[BEFORE, i]
        for rank in range(place - 1, windows[LOW, i] - 1, -1):
            slot = owners[np.uint64(rank)] & mask
            gains[slot] = min(gains[slot] + _worth(length, longest) - outside, most)
            length = min(length, shared[np.uint64(rank)])
        length = windows[AFTER, i]
        for rank in range(place, windows[HIGH, i]):
            slot = owners[np.uint64(rank)] & mask
            gains[slot] = min(gains[slot] + _worth(length, longest) - outside, most)
            length = min(length, shared[np.uint64(rank + 1)])


@leaf
def walk_total(pool: Pool, windows: np.ndarray, start: int, stop: int, steps: int) -> int:
    """The total against the entries start:stop together, from their suffixes nearest each place.

    Return -1 if that takes more than `steps`, or meets a match too long to be measured here.
    """
    owners, shared, total = pool.owners, pool.shared, 0
    for i in range(windows.shape[1]):
        rank, before = windows[PLACE, i] - 1, windows[BEFORE, i]
        while before and steps > 0 and not start <= owners[rank] < stop:
            before, rank, steps = min(before, shared[rank]), rank - 1, steps - 1
        rank, after = windows[PLACE, i], windows[AFTER, i]
        while after > before and steps > 0 and not start <= owners[rank] < stop:
            after, rank, steps = min(after, shared[rank + 1]), rank + 1, steps - 1
        if steps <= 0 or max(before, after) == CAP:
            return -1
        total += triangle(max(before, after))
    return total
