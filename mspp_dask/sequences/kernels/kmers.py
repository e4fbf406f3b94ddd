"""Finds the longest matches of one long pair by sorting its k-mers instead of its suffixes.

A *key* is an integer with a k-mer in its high bits and that k-mer's offset in the low bits. A radix
sort of the keys is many times quicker than a suffix sort, and is enough where few k-mers repeat,
as in most genomes. Matches of k symbols are then extended by direct comparison.
"""

import numpy as np

from mspp_dask.sequences.kernels.arrays import inlined, popcount, prefetch
from mspp_dask.simd.jit import kernel

PASSES, DIGIT = 3, 12  # Of the radix sort, which covers a kmer of up to PASSES * DIGIT bits.
STEPS_PER_POSITION = 16  # Beyond this many candidates on average, a suffix array is quicker.
PREFETCH_DISTANCE = 16


@kernel
def fill_keys(keys: np.ndarray, joined: np.ndarray, bits: int, shift: int) -> None:
    """Write the key of each offset. Its k-mer takes bits `shift` to 62, `bits` for a symbol."""
    kmer = np.int64(0)
    for place in range(len(joined) - 1, -1, -1):
        kmer = kmer >> bits | np.int64(joined[np.uint64(place)]) << 63 - shift - bits
        keys[np.uint64(place)] = kmer << shift | place


@inlined
def _sort_digit(keys: np.ndarray, out: np.ndarray, shift: int, starts: np.ndarray) -> None:
    """Run one stable pass of the radix sort. `starts` must hold zeros."""
    mask = (1 << DIGIT) - 1
    for key in keys:
        starts[np.uint64(key >> shift & mask) + np.uint64(1)] += 1
    for lower in range(mask):
        starts[lower + 1] += starts[lower]
    for key in keys:
        digit = np.uint64(key >> shift & mask)
        out[starts[digit]] = key
        starts[digit] += 1


@inlined
def _find_nearest(keys: np.ndarray, spare: np.ndarray, low: int, nearest: np.ndarray) -> None:
    """For each query position, find the k-mer of the text with the longest common prefix.

    `nearest` gets the XOR of the two k-mers, and in its `low` bits the rank of the text's key.
    Among equal k-mers that is the first, since the query's offsets sort before the text's.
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


@inlined
def _fill_down(word: int) -> int:
    """Set every bit below the highest one."""
    for step in (1, 2, 4, 8, 16, 32):
        word |= word >> step
    return word


@kernel
def match_kmers(
    joined: np.ndarray,
    keys: np.ndarray,
    spare: np.ndarray,
    bits: int,
    shift: int,
    matches: np.ndarray,
) -> bool:
    """Fill `matches` as `match_sorted` would, leaving one spare column at the end.

    Returns False if so many k-mers repeat that a suffix array would be quicker. `keys` and `spare`
    have one length, and are overwritten.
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
        prefetch(keys, nearest[min(i + PREFETCH_DISTANCE, size)] & low)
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
