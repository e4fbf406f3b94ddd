"""The best items of a pool for each query: by bounds from the index, by scan, or by halving."""

import numpy as np

from mspp_dask.sequences.kernels.automaton import Automaton, build_automaton, total_of
from mspp_dask.sequences.kernels.bits import WORD
from mspp_dask.sequences.kernels.common import CAP, LIMB, Pool, inner, leaf, power_of_two, triangle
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
from mspp_dask.simd.jit import kernel

EXACT, SCAN, HALVING = range(3)

# Rough costs in nanoseconds. They choose between ways to the same answer.
SHORT_SCAN_COST, LONG_SCAN_COST = 1.3, 2.8  # Per symbol, for queries up to WORD and beyond it.
LOCATE_COST = 130  # Per query position.
STEP_COST = 1.0  # Per symbol that matches while locating.
POSTING_COST = 2.0  # Per suffix in a window.
WIDEN_COST, WINDOW_COST = 0.1, 50.0  # Per suffix looked at, and per window.
SLOT_COST, MATCH_COST = 0.5, 150  # Per slot of the table of gains, and per entry shortlisted.
PATIENCE = 0.12  # The share of a scan's cost that the index may spend before it gives way to one.
# With enough entries for each match wanted, and a query whose matches cannot pass CAP, the index
# nearly always wins if it may finish. It gets this much per query position, up to so many scans.
TRIAL_ENTRIES, TRIAL_COST, TRIAL_SCANS = 128, 4000, 1.5
GROWTH = 3
UNBOUNDED = 1 << LIMB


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
    if 0 < 2 * windows.shape[1] * len(pool.text) < len(text) * len(text):
        total = walk_total(pool, windows, start, stop, len(text) // 2)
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
    pool: Pool, windows: np.ndarray, gains: np.ndarray, listed: np.ndarray, heap: np.ndarray
) -> None:
    """Offer `heap` the gain of each entry in a window that is not yet `listed`."""
    mask, least = np.uint64(len(gains) - 1), max(bar(heap), 1)
    if len(gains) >= len(pool.first):  # Each entry has a slot of its own.
        for entry in range(len(pool.first)):
            if gains[entry] >= least and not _has(listed, entry):
                push(heap, gains[entry], entry)
                least = max(bar(heap) + is_full(heap), 1)
        return
    for i in range(windows.shape[1]):
        for owner in pool.owners[windows[LOW, i] : windows[HIGH, i]]:
            gain, met = gains[owner & mask], np.int64(owner)
            if gain >= least and not _has(listed, met):
                _add(listed, met)
                if admits(heap, gain, met):
                    push(heap, gain, met)
                    least = bar(heap)


@inner
def _scan(
    pool: Pool,
    automaton: Automaton,
    windows: np.ndarray,
    ceiling: int,
    best: np.ndarray,
    scored: np.ndarray,
    barred: int,
    stop: int,
) -> bool:
    """Score the entries before `stop` that are not yet `scored`. Return whether none can follow."""
    for entry in range(len(pool.first)):
        if not admits(best, ceiling, np.int64(pool.first[entry])):
            break
        if entry == stop:
            return False
        if not _has(scored, entry):
            _add(scored, entry)
            _offer(pool, best, _total(pool, automaton, windows, entry, entry + 1), entry, barred)
    return True


@leaf
def _allowance(pool: Pool, size: int, best: np.ndarray, ceiling: int) -> float:
    """What the index may spend. Once the bar is at the ceiling, a scan ends at the worst match."""
    ahead = (best[1, 1] + 1) / len(pool.next_copy) if is_full(best) and bar(best) >= ceiling else 1
    scan = (SHORT_SCAN_COST if size <= WORD else LONG_SCAN_COST) * len(pool.text) * ahead
    enough = len(pool.first) * ahead >= TRIAL_ENTRIES * len(best) and size <= CAP
    return max(PATIENCE * scan, min(TRIAL_SCANS * scan, TRIAL_COST * size) * enough)


@inner
def _narrow(
    pool: Pool,
    automaton: Automaton,
    windows: np.ndarray,
    ceiling: int,
    best: np.ndarray,
    scored: np.ndarray,
    barred: int,
    spent: float,
) -> bool:
    """Score the entries with the highest bounds, widening the windows until no other can enter.

    Return False if a scan of the entries that are not yet `scored` has become the better way.
    """
    size, entries = windows.shape[1], len(pool.first)
    wanted = min(len(best), entries)  # One more than the matches asked for.
    widening, width, walked = WINDOW_COST * size, np.int64(1), -1
    while True:
        allowed = _allowance(pool, size, best, ceiling)
        if spent + 2 * widening > allowed or width > GROWTH * len(pool.text):
            return False
        base, postings, in_vain = widen(pool.shared, windows, width)
        widening = WIDEN_COST * (postings + in_vain) + WINDOW_COST * size
        spent, width = spent + widening, GROWTH * width
        # If even the longest matches are common, an early item may well hold them all.
        early = width // 8 if base == ceiling else 0
        if _scan(pool, automaton, windows, ceiling, best, scored, barred, early):
            return True
        if postings <= (walked if base < bar(best) else GROWTH * walked):
            continue
        walked = postings
        slots = power_of_two(min(2 * postings, entries))
        spent += POSTING_COST * postings + SLOT_COST * slots
        if spent > allowed * (2 if base < bar(best) else 1):  # This walk is likely the last.
            return False
        gains = np.zeros(slots, np.int64)
        add_gains(pool, windows, gains, ceiling - base)
        # Once the base is under the bar, scoring may cost as much as the next walk would.
        affordable = GROWTH * POSTING_COST * postings / LONG_SCAN_COST * entries / len(pool.text)
        room = wanted + (int(affordable) if base < bar(best) else 0)
        shortlist = new_heap(room, bar(best) - base)
        _shortlist(pool, windows, gains, scored.copy(), shortlist)
        spent += MATCH_COST * min(shortlist[0, 0], wanted)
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
    start, stop = np.int64(0), np.int64(len(pool.first))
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
    letters, masks = np.zeros(alphabet, np.int32), np.zeros(alphabet, np.int64)
    for number in range(len(queries)):
        query, barred = symbols[queries[number, 0] : queries[number, 1]], queries[number, 2]
        size = len(query)
        floor = np.int64(threshold * (1 - 1e-14) * size * (size + 1) * (size + 2) / 6)
        best = new_heap(top, max(floor, threshold > 0))
        automaton = build_automaton(query, letters, masks)
        allowed = _allowance(pool, size, best, UNBOUNDED) - LOCATE_COST * size
        steps = int(allowed / STEP_COST) if method != SCAN else -1
        windows, left = locate(pool, query if steps >= 0 else query[:0], steps)
        indexed, spent = left >= 0, LOCATE_COST * size + STEP_COST * (steps - left)
        if not indexed:
            windows = np.zeros((len(windows), 0), np.int64)
        ceiling = 0 if indexed else UNBOUNDED  # No item's total is higher.
        for longest in windows[LONGEST]:
            ceiling += triangle(longest)
        scored = np.zeros(len(pool.first) // 64 + 1, np.int64)
        if method == HALVING:
            _halve(pool, automaton, windows, best)
        elif not (
            indexed and _narrow(pool, automaton, windows, ceiling, best, scored, barred, spent)
        ):
            _scan(pool, automaton, windows, ceiling, best, scored, barred, len(pool.first))
        for symbol in query:  # There may be millions of tokens, so these are not made anew.
            letters[symbol] = masks[symbol] = 0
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
    """Return both parts of the total of each entry, for a query of any length."""
    automaton = build_automaton(query, np.zeros(alphabet, np.int32), np.zeros(alphabet, np.int64))
    totals = np.empty((len(pool.first), 2), np.int64)
    for entry in range(len(totals)):
        text = pool.text[pool.starts[entry] : pool.starts[entry + 1]]
        totals[entry, 0], totals[entry, 1] = total_of(automaton, text)
    return totals
