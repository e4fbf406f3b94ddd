"""Finds the best items for each query: by branch and bound, by a scan, or by halving.

Branch and bound takes its upper bounds from `intervals`, and scores only the entries that could
still be among the best. It falls back to the scan when that looks cheaper, so both are exact.
Halving is the dichotomic search of Karić and Vejzović, and is approximate.
"""

import numpy as np

from mspp_dask.sequences.kernels.arrays import (
    LOW_BITS,
    MAX_LCP,
    IndexArrays,
    inlined,
    internal,
    power_of_two,
    triangle,
)
from mspp_dask.sequences.kernels.automaton import Automaton, automaton_total, build_automaton
from mspp_dask.sequences.kernels.best import accepts, cutoff, is_full, keep, new_best, ranked
from mspp_dask.sequences.kernels.bit_parallel import WORD
from mspp_dask.sequences.kernels.intervals import (
    HIGH,
    LONGEST,
    LOW,
    add_gains,
    locate,
    suffix_array_total,
    widen,
)
from mspp_dask.simd.jit import kernel

EXACT, SCAN, HALVING = range(3)

# Rough costs in nanoseconds. They choose between ways to the same answer.
SHORT_SCAN_COST, LONG_SCAN_COST = 1.3, 2.8  # Per symbol, for queries up to WORD and beyond it.
LOCATE_COST = 130  # Per query position.
STEP_COST = 1.0  # Per symbol that matches while locating.
POSTING_COST = 2.0  # Per suffix in an interval.
WIDEN_COST, INTERVAL_COST = 0.1, 50.0  # Per suffix looked at, and per interval.
SLOT_COST, MATCH_COST = 0.5, 150  # Per slot of the table of gains, and per entry shortlisted.
INDEX_COST_SHARE = 0.12  # The share of a scan's cost that branch and bound may spend.
# With TRIAL_ENTRIES for each match wanted and a query of up to MAX_LCP symbols, branch and bound
# nearly always wins. It may then spend TRIAL_COST per query position, up to TRIAL_SCANS scans.
TRIAL_ENTRIES, TRIAL_COST, TRIAL_SCANS = 128, 4000, 1.5
GROWTH = 3  # The factor by which the intervals widen at each step.
NO_BOUND = 1 << LOW_BITS


@inlined
def _has(bits: np.ndarray, entry: int) -> bool:
    return bits[entry >> 6] >> (entry & 63) & 1 == 1


@inlined
def _add(bits: np.ndarray, entry: int) -> None:
    bits[entry >> 6] |= 1 << (entry & 63)


@inlined
def _total(
    index: IndexArrays, automaton: Automaton, intervals: np.ndarray, start: int, stop: int
) -> int:
    """Return the total against the entries start:stop together, by the cheaper of two ways."""
    text = index.text[index.starts[start] : index.starts[stop] - 1]
    if 0 < 2 * intervals.shape[1] * len(index.text) < len(text) * len(text):
        total = suffix_array_total(index, intervals, start, stop, len(text) // 2)
        if total >= 0:
            return total
    return automaton_total(automaton, text)[1]


@inlined
def _offer(index: IndexArrays, best: np.ndarray, total: int, entry: int, excluded: int) -> None:
    """Offer `best` every item that equals `entry`, except the one at position `excluded`."""
    position = np.int64(index.first[entry])
    while position >= 0 and accepts(best, total, position):
        if position != excluded:
            keep(best, total, position)
        position = index.next_equal[position]


@internal
def _fill_shortlist(
    index: IndexArrays,
    intervals: np.ndarray,
    gains: np.ndarray,
    listed: np.ndarray,
    shortlist: np.ndarray,
) -> None:
    """Offer `shortlist` the gain of each entry that is in an interval and not yet `listed`."""
    mask, least = np.uint64(len(gains) - 1), max(cutoff(shortlist), 1)
    if len(gains) >= len(index.first):  # Each entry has a slot of its own.
        for entry in range(len(index.first)):
            if gains[entry] >= least and not _has(listed, entry):
                keep(shortlist, gains[entry], entry)
                least = max(cutoff(shortlist) + is_full(shortlist), 1)
        return
    for i in range(intervals.shape[1]):
        for entry in index.suffix_entries[intervals[LOW, i] : intervals[HIGH, i]]:
            gain, met = gains[entry & mask], np.int64(entry)
            if gain >= least and not _has(listed, met):
                _add(listed, met)
                if accepts(shortlist, gain, met):
                    keep(shortlist, gain, met)
                    least = cutoff(shortlist)


@internal
def _scan(
    index: IndexArrays,
    automaton: Automaton,
    intervals: np.ndarray,
    upper_bound: int,
    best: np.ndarray,
    scored: np.ndarray,
    excluded: int,
    stop: int,
) -> bool:
    """Score the entries before `stop` that are not yet `scored`.

    Returns whether the search is complete, because no later entry can be among the best.
    """
    for entry in range(len(index.first)):
        if not accepts(best, upper_bound, np.int64(index.first[entry])):
            break
        if entry == stop:
            return False
        if not _has(scored, entry):
            _add(scored, entry)
            _offer(
                index, best, _total(index, automaton, intervals, entry, entry + 1), entry, excluded
            )
    return True


@inlined
def _cost_limit(index: IndexArrays, size: int, best: np.ndarray, upper_bound: int) -> float:
    """Return the nanoseconds that branch and bound may spend before it falls back to a scan.

    Once the cutoff equals `upper_bound`, a scan would stop at the worst match, and so costs less.
    """
    ahead = (
        (best[1, 1] + 1) / len(index.next_equal)
        if is_full(best) and cutoff(best) >= upper_bound
        else 1
    )
    scan = (SHORT_SCAN_COST if size <= WORD else LONG_SCAN_COST) * len(index.text) * ahead
    enough = len(index.first) * ahead >= TRIAL_ENTRIES * len(best) and size <= MAX_LCP
    return max(INDEX_COST_SHARE * scan, min(TRIAL_SCANS * scan, TRIAL_COST * size) * enough)


@internal
def _branch_and_bound(
    index: IndexArrays,
    automaton: Automaton,
    intervals: np.ndarray,
    upper_bound: int,
    best: np.ndarray,
    scored: np.ndarray,
    excluded: int,
    spent: float,
) -> bool:
    """Score the entries with the highest bounds, and widen the intervals until no other can win.

    Returns False if it has become cheaper to scan the entries that are not yet `scored`.
    """
    size, entries = intervals.shape[1], len(index.first)
    wanted = min(len(best), entries)  # One more than the matches asked for.
    widening, width, walked = INTERVAL_COST * size, np.int64(1), -1
    while True:
        allowed = _cost_limit(index, size, best, upper_bound)
        if spent + 2 * widening > allowed or width > GROWTH * len(index.text):
            return False
        outer_bound, postings, rejected = widen(index.lcp, intervals, width)
        widening = WIDEN_COST * (postings + rejected) + INTERVAL_COST * size
        spent, width = spent + widening, GROWTH * width
        # If even the longest matches are common, one of the first items may hold them all.
        early = width // 8 if outer_bound == upper_bound else 0
        if _scan(index, automaton, intervals, upper_bound, best, scored, excluded, early):
            return True
        if postings <= (walked if outer_bound < cutoff(best) else GROWTH * walked):
            continue
        walked = postings
        slots = power_of_two(min(2 * postings, entries))
        spent += POSTING_COST * postings + SLOT_COST * slots
        if spent > allowed * (2 if outer_bound < cutoff(best) else 1):  # Likely the last walk.
            return False
        gains = np.zeros(slots, np.int64)
        add_gains(index, intervals, gains, upper_bound - outer_bound)
        # Once the outer bound is below the cutoff, scoring may cost as much as the next walk.
        affordable = GROWTH * POSTING_COST * postings / LONG_SCAN_COST * entries / len(index.text)
        room = wanted + (int(affordable) if outer_bound < cutoff(best) else 0)
        shortlist = new_best(room, cutoff(best) - outer_bound)
        _fill_shortlist(index, intervals, gains, scored.copy(), shortlist)
        spent += MATCH_COST * min(shortlist[0, 0], wanted)
        finished = not is_full(shortlist)
        candidates = ranked(shortlist)
        for row in range(len(candidates)):
            gain, entry = candidates[row, 0], candidates[row, 1]
            if not accepts(best, outer_bound + gain, np.int64(index.first[entry])):
                finished = True
                break
            _add(scored, entry)
            if index.first[entry] != excluded or index.next_equal[excluded] >= 0:
                total = _total(index, automaton, intervals, entry, entry + 1)
                _offer(index, best, total, entry, excluded)
        if finished and outer_bound < cutoff(best):
            return True


@inlined
def _halve(
    index: IndexArrays, automaton: Automaton, intervals: np.ndarray, best: np.ndarray
) -> None:
    """Keep the half of the entries whose concatenation scores higher, until one entry is left."""
    start, stop = np.int64(0), np.int64(len(index.first))
    while stop - start > 1:
        middle = (start + stop) >> 1
        left = _total(index, automaton, intervals, start, middle)
        if left >= _total(index, automaton, intervals, middle, stop):
            stop = middle
        else:
            start = middle
    _offer(index, best, _total(index, automaton, intervals, start, stop), start, np.int64(-1))


@kernel
def search_queries(
    index: IndexArrays,
    alphabet: int,
    symbols: np.ndarray,
    queries: np.ndarray,
    top: int,
    threshold: float,
    method: int,
    most_rows: int,
) -> np.ndarray:
    """Return rows of query number, item position and total, by query and then best first.

    A row of `queries` has a start and a stop in `symbols`, and the position of an item to exclude,
    or -1. A total within rounding of `threshold` is returned too. The search stops once it has more
    than `most_rows`. The index must not be empty.
    """
    found, rows = np.empty((len(queries), 3), np.int64), 0
    letters, masks = np.zeros(alphabet, np.int32), np.zeros(alphabet, np.int64)
    for number in range(len(queries)):
        query, excluded = symbols[queries[number, 0] : queries[number, 1]], queries[number, 2]
        size = len(query)
        floor = np.int64(threshold * (1 - 1e-14) * size * (size + 1) * (size + 2) / 6)
        best = new_best(top, max(floor, threshold > 0))
        automaton = build_automaton(query, letters, masks)
        allowed = _cost_limit(index, size, best, NO_BOUND) - LOCATE_COST * size
        steps = int(allowed / STEP_COST) if method != SCAN else -1
        intervals, left = locate(index, query if steps >= 0 else query[:0], steps)
        indexed, spent = left >= 0, LOCATE_COST * size + STEP_COST * (steps - left)
        if not indexed:
            intervals = np.zeros((len(intervals), 0), np.int64)
        upper_bound = 0 if indexed else NO_BOUND  # No item's total is higher.
        for longest in intervals[LONGEST]:
            upper_bound += triangle(longest)
        scored = np.zeros(len(index.first) // 64 + 1, np.int64)
        if method == HALVING:
            _halve(index, automaton, intervals, best)
        elif not (
            indexed
            and _branch_and_bound(
                index, automaton, intervals, upper_bound, best, scored, excluded, spent
            )
        ):
            _scan(
                index, automaton, intervals, upper_bound, best, scored, excluded, len(index.first)
            )
        for symbol in query:  # There may be millions of tokens, so these are not made anew.
            letters[symbol] = masks[symbol] = 0
        matches = ranked(best)
        if rows + len(matches) > len(found):
            kept, found = found, np.empty((2 * (rows + len(matches)), 3), np.int64)
            for row in range(rows):
                for column in range(3):
                    found[row, column] = kept[row, column]
        for row in range(len(matches)):
            found[rows, 0], found[rows, 1], found[rows, 2] = (
                number,
                matches[row, 1],
                matches[row, 0],
            )
            rows += 1
        if rows > most_rows:
            break
    return found[:rows]


@kernel
def all_totals(index: IndexArrays, alphabet: int, query: np.ndarray) -> np.ndarray:
    """Return each entry's total, as its high part and its LOW_BITS, for a query of any length."""
    automaton = build_automaton(query, np.zeros(alphabet, np.int32), np.zeros(alphabet, np.int64))
    totals = np.empty((len(index.first), 2), np.int64)
    for entry in range(len(totals)):
        text = index.text[index.starts[entry] : index.starts[entry + 1]]
        totals[entry, 0], totals[entry, 1] = automaton_total(automaton, text)
    return totals
