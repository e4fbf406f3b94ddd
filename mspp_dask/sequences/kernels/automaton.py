"""The suffix automaton of a query, which scores any text in time linear in the text's length.

The construction is that of Blumer and others (1985). A text is run through the automaton to find
the longest match that reaches each state, and the total follows from those lengths.
"""

from typing import NamedTuple

import numpy as np

from mspp_dask.sequences.kernels.arrays import LOW_BITS, inlined, internal, power_of_two, triangle
from mspp_dask.sequences.kernels.bit_parallel import bit_parallel_total, position_masks

SOURCE, LETTER, TARGET, SIBLING = range(4)
MOST_TRANSITIONS = 1 << 21


class Automaton(NamedTuple):
    """A state stands for the substrings that end at the same places in the query. 0 is the root."""

    masks: np.ndarray  # For `bit_parallel_total`, which is tried first.
    letters: np.ndarray  # By symbol, its number among the query's own from 1, or 0.
    longest: np.ndarray  # By state, the length of its longest substring.
    links: np.ndarray  # By state, its suffix link.
    counts: np.ndarray  # By state, how often its substrings occur in the query.
    edges: np.ndarray  # Rows of SOURCE, LETTER, TARGET and SIBLING, from row 1.
    slots: np.ndarray  # A hash table of rows of `edges`.
    transitions: np.ndarray  # Caches `_transition`; empty if the table would be too large.
    states: int
    matched: np.ndarray  # Scratch: by state, its longest substring in the text, or -1.
    visited: np.ndarray  # Scratch: the states that have one.


@inlined
def _slot(slots: np.ndarray, edges: np.ndarray, state: int, letter: int) -> int:
    """Find the slot of the hash table that holds this edge, or the empty slot where it belongs."""
    mask = len(slots) - 1
    slot = ((state * 0x9E3779B97F4A7C1 + letter * 0x2545F4914F6CDD1D) >> 24) & mask
    while slots[slot] and (
        edges[slots[slot], SOURCE] != state or edges[slots[slot], LETTER] != letter
    ):
        slot = (slot + 1) & mask
    return slot


@inlined
def _add_symbols(
    query: np.ndarray,
    letters: np.ndarray,
    longest: np.ndarray,
    links: np.ndarray,
    counts: np.ndarray,
    edges: np.ndarray,
    slots: np.ndarray,
    newest: np.ndarray,
) -> np.int64:
    """Add the query's symbols to the automaton one by one, and return the number of states."""
    states, used, last = np.int64(1), 0, np.int64(0)
    links[0] = -1
    for symbol in query:
        letter, state, last = np.int64(letters[symbol]), last, states
        states += 1
        longest[last], counts[last] = longest[state] + 1, 1
        edge = 0
        while state >= 0:
            slot = _slot(slots, edges, state, letter)
            edge = slots[slot]
            if edge:
                break
            used += 1
            edges[used, SOURCE], edges[used, LETTER], edges[used, TARGET] = state, letter, last
            edges[used, SIBLING], newest[state], slots[slot] = newest[state], used, used
            state = links[state]
        if state < 0:
            continue
        target = edges[edge, TARGET]
        if longest[target] == longest[state] + 1:
            links[last] = target
            continue
        clone = states
        states += 1
        longest[clone], links[clone] = longest[state] + 1, links[target]
        links[target] = links[last] = clone
        edge = newest[target]
        while edge:
            used += 1
            slots[_slot(slots, edges, clone, np.int64(edges[edge, LETTER]))] = used
            edges[used, SOURCE], edges[used, LETTER] = clone, edges[edge, LETTER]
            edges[used, TARGET], edges[used, SIBLING] = edges[edge, TARGET], newest[clone]
            newest[clone], edge = used, edges[edge, SIBLING]
        while state >= 0:
            edge = slots[_slot(slots, edges, state, letter)]
            if edges[edge, TARGET] != target:
                break
            edges[edge, TARGET], state = clone, links[state]
    links[0] = 0
    return states


@inlined
def _pass_counts_up(links: np.ndarray, counts: np.ndarray, waiting: np.ndarray) -> None:
    """Sum the counts of occurrences up the tree of suffix links, children before parents."""
    for state in range(1, len(links)):
        waiting[links[state]] += 1
    for state in range(1, len(links)):
        while state and waiting[state] == 0:
            waiting[state] = -1
            counts[links[state]] += counts[state]
            state = links[state]
            waiting[state] -= 1


@internal
def build_automaton(query: np.ndarray, letters: np.ndarray, masks: np.ndarray) -> Automaton:
    """Build the automaton of `query`.

    `letters` and `masks` must hold a zero for each symbol of the alphabet. They are set at the
    query's symbols, and the caller clears those before it uses them again.
    """
    width = 1
    for symbol in query:
        if not letters[symbol]:
            letters[symbol] = width
            width += 1
    most = 2 * len(query) + 2
    longest, links = np.zeros(most, np.int32), np.zeros(most, np.int32)
    counts, matched = np.zeros(most, np.int32), np.zeros(most, np.int32)
    visited = np.zeros(most, np.int32)
    edges = np.empty((3 * len(query) + 1, 4), np.int32)
    slots = np.zeros(power_of_two(2 * len(edges)), np.int32)
    states = _add_symbols(query, letters, longest, links, counts, edges, slots, visited)
    _pass_counts_up(links[:states], counts, matched)
    for state in range(states):
        matched[state] = -1 if state else 0
    transitions = np.zeros(states * width if states * width <= MOST_TRANSITIONS else 0, np.int64)
    masks = position_masks(query, masks)
    return Automaton(
        masks, letters, longest, links, counts, edges, slots, transitions, states, matched, visited
    )


@inlined
def _transition(automaton: Automaton, state: int, letter: int) -> int:
    """Follow `letter` from `state`, along suffix links if it has no such edge.

    The low 32 bits of the result are the next state, and the high bits are 1 + the greatest length
    that the match can then have.
    """
    while letter:
        edge = automaton.slots[_slot(automaton.slots, automaton.edges, state, letter)]
        if edge:
            return (automaton.longest[state] + 2) << 32 | automaton.edges[edge, TARGET]
        state = automaton.links[state]
    return 1 << 32


@inlined
def automaton_total(automaton: Automaton, text: np.ndarray) -> tuple[int, int]:
    """Return the query's total against `text`, as its high part and its LOW_BITS."""
    masks, letters, longest, links, counts, _, _, transitions, states, matched, visited = automaton
    low = bit_parallel_total(masks, text) if len(masks) else -1
    if low >= 0:
        return 0, low
    state, length, seen = np.uint64(0), 0, 0
    for offset in range(len(text)):
        letter = np.int64(letters[text[np.uint64(offset)]])
        # The table is by letter first, so that the product need not wait for the state.
        place = np.uint64(letter * states) + state
        transition = transitions[place] if len(transitions) else 0
        if not transition:
            transition = _transition(automaton, np.int64(state), letter)
            if len(transitions):
                transitions[place] = transition
        state, length = np.uint64(transition & 0xFFFFFFFF), min(length + 1, (transition >> 32) - 1)
        # Whether a state is new cannot be predicted, so these lists grow without a branch.
        before = matched[state]
        matched[state], visited[np.uint64(seen)] = max(before, length), state
        seen += before < 0
    done = 0
    while done < seen:  # The suffixes of a match are matches.
        link = np.uint32(links[np.uint32(visited[done])])
        before = matched[link]
        matched[link], visited[np.uint64(seen)] = longest[link], link
        seen += before < 0
        done += 1
    high = low = 0
    for each in range(seen):
        found = np.uint32(visited[each])
        shorter = longest[np.uint32(links[found])]
        low += counts[found] * (triangle(matched[found]) - triangle(shorter))
        high, low = high + (low >> LOW_BITS), low & ((1 << LOW_BITS) - 1)
        matched[found] = -1
    return high, low
