"""The best items of a pool for each query: by bounds from the index, by scan, or by halving."""

import numpy as np

from mspp_dask.kernels.compiler import kernel
from mspp_dask.sequences.kernels.automaton import Automaton, build_automaton, total_of
from mspp_dask.sequences.kernels.common import Pool, inner, leaf, power_of_two, triangle
from mspp_dask.sequences.kernels.heap import admits, bar, is_full, new_heap, push, sort_heap
from mspp_dask.sequences.kernels.windows import (
    HIGH,
    LONGEST,
    LOW,
    add_gains,
    locate,
    walk_total,
    widen,
)

EXACT, SCAN, HALVING = range(3)

# Costs are in symbols scanned. Walking one suffix of a window costs about one.
LOCATE_COST = 40  # Per query position.
PATIENCE = 7  # The index may spend one part in this many of a scan before it gives way to one.
GROWTH = 3


@leaf
def _has(bits: np.ndarray, entry: int) -> bool:
    return bits[entry >> 6] >> (entry & 63) & 1 == 1


@leaf
def _add(bits: np.ndarray, entry: int) -> None:
    bits[entry >> 6] |= 1 << (entry & 63)


@leaf
def _total(pool: Pool, automaton: Automaton, windows: np.ndarray, start: int, stop: int) -> int:
    """The total against the entries start:stop together, by the cheaper of two ways."""
    text = pool.text[pool.starts[start] : pool.starts[stop] - 1]
    if 0 < windows.shape[1] * len(pool.text) < len(text) * len(text):
        total = walk_total(pool, windows, start, stop, 2 * len(text))
        if total >= 0:
            return total
    return total_of(automaton, text)[1]


@leaf
def _offer(pool: Pool, best: np.ndarray, total: int, entry: int, barred: int) -> None:
    """Offer each item of `entry`, but for the one at position `barred`."""
    position = np.int64(pool.first[entry])
    while position >= 0 and admits(best, total, position):
        if position != barred:
            push(best, total, position)
        position = pool.next_copy[position]


@leaf
def _shortlist(
    owners: np.ndarray, windows: np.ndarray, gains: np.ndarray, listed: np.ndarray, heap: np.ndarray
) -> None:
    """Offer `heap` the gain of each entry in a window that is not yet `listed`."""
    mask, least = np.uint64(len(gains) - 1), bar(heap)
    for i in range(windows.shape[1]):
        for owner in owners[windows[LOW, i] : windows[HIGH, i]]:
            gain, entry = gains[owner & mask], np.int64(owner)
            if gain >= least and not _has(listed, entry):
                _add(listed, entry)
                if admits(heap, gain, entry):
                    push(heap, gain, entry)
                    least = bar(heap)


@leaf
def _worth_scanning(pool: Pool, best: np.ndarray, ceiling: int) -> int:
    """Roughly how many symbols a scan would read before no later item could enter."""
    if is_full(best) and bar(best) >= ceiling:
        return (best[1, 1] + 1) * len(pool.text) // len(pool.next_copy)
    return len(pool.text)


@inner
def _narrow(
    pool: Pool,
    automaton: Automaton,
    windows: np.ndarray,
    ceiling: int,
    best: np.ndarray,
    scored: np.ndarray,
    barred: int,
) -> bool:
    """Score the entries with the highest bounds, widening the windows until no other can enter.

    Return False if a scan of the entries that are not yet `scored` has become the better way.
    """
    size, entries = windows.shape[1], len(pool.first)
    wanted = min(len(best), entries)  # One more than the matches asked for.
    spent, width, walked = LOCATE_COST * size, np.int64(1), -1
    while True:
        allowed = _worth_scanning(pool, best, ceiling) // PATIENCE
        if spent + size * width > allowed:
            return False
        base, postings = widen(pool.shared, windows, width)
        spent += size * width
        width *= GROWTH
        if postings <= (walked if base < bar(best) else GROWTH * walked):
            continue
        walked = postings
        spent += postings
        if spent > allowed:
            return False
        gains = np.zeros(power_of_two(min(2 * postings, entries)), np.int64)
        add_gains(pool, windows, gains, ceiling - base)
        # Once the base is under the bar, scoring may cost as much as the next walk would.
        room = wanted + (GROWTH * postings * entries // len(pool.text) if base < bar(best) else 0)
        shortlist = new_heap(room, bar(best) - base)
        _shortlist(pool.owners, windows, gains, scored.copy(), shortlist)
        settled = not is_full(shortlist)
        for row in range(1, sort_heap(shortlist) + 1):
            entry = shortlist[row, 1]
            if not admits(best, base + shortlist[row, 0], np.int64(pool.first[entry])):
                settled = True
                break
            _add(scored, entry)
            if pool.first[entry] != barred or pool.next_copy[barred] >= 0:
                total = _total(pool, automaton, windows, entry, entry + 1)
                _offer(pool, best, total, entry, barred)
        if settled and base < bar(best):
            return True


@leaf
def _halve(pool: Pool, automaton: Automaton, windows: np.ndarray, best: np.ndarray) -> None:
    """The paper's dichotomic search: keep the half whose concatenation scores higher."""
    start, stop = np.int64(0), len(pool.first)
    while stop - start > 1:
        middle = (start + stop) >> 1
        left = _total(pool, automaton, windows, start, middle)
        if left >= _total(pool, automaton, windows, middle, stop):
            stop = middle
        else:
            start = middle
    _offer(pool, best, _total(pool, automaton, windows, start, stop), start, np.int64(-1))


@kernel
def search_queries(
    pool: Pool,
    alphabet: int,
    symbols: np.ndarray,
    queries: np.ndarray,
    top: int,
    threshold: float,
    method: int,
    most_rows: int,
) -> np.ndarray:
    """Return rows of query, position and total: by query, best first.

    A row of `queries` has a start and a stop in `symbols`, and a position that may not match, or
    -1. A total within rounding of `threshold` is let through. The search ends early once there
    are more than `most_rows`. The pool must have an entry.
    """
    found, rows = np.empty((len(queries), 3), np.int64), 0
    for number in range(len(queries)):
        query, barred = symbols[queries[number, 0] : queries[number, 1]], queries[number, 2]
        size = len(query)
        floor = np.int64(threshold * (1 - 1e-14) * size * (size + 1) * (size + 2) / 6)
        best = new_heap(top, max(floor, threshold > 0))
        automaton = build_automaton(query, alphabet)
        indexed = method != SCAN and PATIENCE * LOCATE_COST * size < len(pool.text)
        windows = locate(pool, query if indexed else query[:0])
        ceiling = 0 if indexed else 1 << 62  # No item's total is higher.
        for longest in windows[LONGEST]:
            ceiling += triangle(longest)
        scored = np.zeros(len(pool.first) // 64 + 1, np.int64)
        if method == HALVING:
            _halve(pool, automaton, windows, best)
        elif not (
            indexed and size and _narrow(pool, automaton, windows, ceiling, best, scored, barred)
        ):
            for entry in range(len(pool.first)):
                if not admits(best, ceiling, np.int64(pool.first[entry])):
                    break
                if not _has(scored, entry):
                    total = _total(pool, automaton, windows, entry, entry + 1)
                    _offer(pool, best, total, entry, barred)
        matches = sort_heap(best)
        if rows + matches > len(found):
            kept, found = found, np.empty((2 * (rows + matches), 3), np.int64)
            for row in range(rows):
                for column in range(3):
                    found[row, column] = kept[row, column]
        for row in range(1, matches + 1):
            found[rows, 0], found[rows, 1], found[rows, 2] = number, best[row, 1], best[row, 0]
            rows += 1
        if rows > most_rows:
            break
    return found[:rows]


@kernel
def all_totals(pool: Pool, alphabet: int, query: np.ndarray) -> np.ndarray:
    """Return both parts of the total of each entry, for a query beyond LONGEST_QUERY."""
    automaton = build_automaton(query, alphabet)
    totals = np.empty((len(pool.first), 2), np.int64)
    for entry in range(len(totals)):
        text = pool.text[pool.starts[entry] : pool.starts[entry + 1]]
        totals[entry, 0], totals[entry, 1] = total_of(automaton, text)
    return totals
