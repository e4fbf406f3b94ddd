"""Matches one long pair from its suffixes sorted by their first few symbols only: their *seeds*.

A *key* is a seed and, in the bits below it, a place. Sorting those integers is many times quicker
than sorting whole suffixes, and is enough where few places share a seed, as in most genomes.
"""

import numpy as np

from mspp_dask.sequences.kernels.common import leaf, popcount, prefetch
from mspp_dask.simd.jit import kernel

PASSES, DIGIT = 3, 12  # Of the radix sort, which covers a seed of up to PASSES * DIGIT bits.
STEPS_PER_POSITION = 16  # Beyond this many candidates on average, a suffix array is quicker.
AHEAD = 16


@kernel
def fill_keys(keys: np.ndarray, joined: np.ndarray, bits: int, shift: int) -> None:
    """Give each place a seed in its bits from `shift` to 62, with `bits` bits to a symbol."""
    seed = np.int64(0)
    for place in range(len(joined) - 1, -1, -1):
        seed = seed >> bits | np.int64(joined[np.uint64(place)]) << 63 - shift - bits
        keys[np.uint64(place)] = seed << shift | place


@leaf
def _sort_digit(keys: np.ndarray, out: np.ndarray, shift: int, starts: np.ndarray) -> None:
    """One stable pass. `starts` holds zeros."""
    mask = (1 << DIGIT) - 1
    for key in keys:
        starts[np.uint64(key >> shift & mask) + np.uint64(1)] += 1
    for lower in range(mask):
        starts[lower + 1] += starts[lower]
    for key in keys:
        digit = np.uint64(key >> shift & mask)
        out[starts[digit]] = key
        starts[digit] += 1


@leaf
def _find_nearest(keys: np.ndarray, spare: np.ndarray, low: int, nearest: np.ndarray) -> None:
    """By query position: how the closest seed of the text differs, and in the `low` bits its rank.

    Of equal seeds it is the first, since the query's places sort before the text's.
    """
    size, last = len(nearest) - 1, 0  # The first key is a separator's, which is in the text.
    for rank in range(len(keys)):
        last = rank if keys[rank] & low > size else last
        spare[rank] = (keys[rank] ^ keys[np.uint64(last)]) & ~low | last
    for rank in range(len(keys) - 1, -1, -1):
        key = keys[np.uint64(rank)]
        last = rank if key & low > size else last
        after = (key ^ keys[np.uint64(last)]) & ~low | last
        nearest[np.uint64(min(key & low, size))] = min(spare[np.uint64(rank)], after)


@leaf
def _fill_down(word: int) -> int:
    """Set every bit below the highest one."""
    for step in (1, 2, 4, 8, 16, 32):
        word |= word >> step
    return word


@kernel
def match_seeds(
    joined: np.ndarray,
    keys: np.ndarray,
    spare: np.ndarray,
    bits: int,
    shift: int,
    matches: np.ndarray,
) -> bool:
    """Fill `matches` as `match_sorted` would, but for a last column. Return False on giving up.

    `keys` and `spare`, of one length, are used up.
    """
    starts = np.zeros((PASSES, (1 << DIGIT) + 1), np.uint32)
    for each in range(PASSES):
        _sort_digit(keys, spare, min(shift + each * DIGIT, 63), starts[each])
        keys, spare = spare, keys
    size, depth, low = matches.shape[1] - 1, (63 - shift) // bits, (1 << shift) - 1
    units = ((1 << bits * depth) - 1) // ((1 << bits) - 1) << shift  # The low bit of each symbol.
    nearest = matches[1]
    _find_nearest(keys, spare, low, nearest)
    length, found, steps = 0, 0, len(joined)
    for i in range(size):
        prefetch(keys, nearest[min(i + AHEAD, size)] & low)
        rank, reach = nearest[i] & low, depth - popcount(_fill_down(nearest[i]) & units)
        key, whole = keys[np.uint64(rank)], reach == depth
        found = found + 1 if length > reach else (key & low) - size - 1
        length, steps = max(length - 1, reach), steps + STEPS_PER_POSITION
        while whole and rank < len(keys) and keys[np.uint64(rank)] ^ key <= low:
            place, reach = keys[np.uint64(rank)] & low, depth
            # A match that also holds the symbol before it is known from position i - 1.
            if i == 0 or joined[np.uint64(i - 1)] != joined[np.uint64(place - 1)]:
                while joined[np.uint64(i + reach)] == joined[np.uint64(place + reach)]:
                    reach += 1
                if reach > length:
                    length, found = reach, place - size - 1
            rank, steps = rank + 1, steps - 1 - (reach - depth >> 3)
            if steps < 0:
                return False
        matches[0, i], matches[1, i] = length, found
    return True
