"""The kernel that cuts texts into shingles, and hashes each shingle to a column."""

import numpy as np

from mspp_dask.simd.jit import kernel
from mspp_dask.simd.mixing import mix

COLUMNS = 2**62  # Two different shingles have the same column with a probability of 1 in so many.

# The classes of characters. A character that STANDS_ALONE is a word by itself.
UNKNOWN, SPACE, LETTER, MARK, STANDS_ALONE, OTHER = range(6)
ODD = np.uint64(0x9E3779B97F4A7C15)


@kernel(inline="always")
def _lower(code: int) -> np.uint64:
    """Fold the case of ASCII letters. The caller folds texts that have any others."""
    return np.uint64(code + 32 * (65 <= code <= 90))


@kernel(inline="always")
def _characters(text: np.ndarray, classes: np.ndarray, out: np.ndarray) -> int:
    """Write a hash for each character, with one space for each inner run of white space."""
    count, spaced = 0, False
    for code in text:
        if classes[code] == SPACE:
            spaced = count > 0
            continue
        if spaced:
            out[count], count, spaced = mix(np.uint64(32)), count + 1, False
        out[count], count = mix(_lower(code)), count + 1
    return count


@kernel(inline="always")
def _words(text: np.ndarray, classes: np.ndarray, out: np.ndarray) -> int:
    """Write a hash for each word. A combining mark belongs to the word before it."""
    count, before, word = 0, OTHER, np.uint64(0)
    for code in text:
        kind = classes[code]
        if kind == MARK:
            kind = before
        elif kind == STANDS_ALONE or (kind == LETTER and before != LETTER):
            count, word = count + 1, np.uint64(0)
        if kind in (LETTER, STANDS_ALONE):
            word = (word ^ (word >> np.uint64(29)) ^ _lower(code)) * ODD
            out[count - 1] = word
        before = kind
    for k in range(count):
        out[k] = mix(out[k])
    return count


@kernel(inline="always")
def _sort_hashes(hashes: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """Sort uniform 62-bit numbers: deal them out by their leading bits, then mend the order."""
    count = len(hashes)
    places[: count + 1] = 0
    for value in hashes:
        places[np.uint64(((value >> 32) * count >> 30) + 1)] += 1
    for k in range(count):
        places[k + 1] += places[k]
    for value in hashes:
        bucket = np.uint64((value >> 32) * count >> 30)
        out[places[bucket]] = value
        places[bucket] += 1
    for k in range(1, count):
        value, place = out[k], k
        while place and out[place - 1] > value:
            out[place], place = out[place - 1], place - 1
        out[place] = value


@kernel
def count_shingles(
    codes: np.ndarray, ends: np.ndarray, classes: np.ndarray, by_words: bool, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the counts, the ascending columns and the row starts of a CSR array of shingles.

    The texts are the code points `codes[ends[k]:ends[k + 1]]`. One with fewer than `size` words or
    characters has a single shingle, and so has one without any word. An empty one has none.
    """
    starts, longest = np.zeros(len(ends), np.int64), 0
    for k in range(len(ends) - 1):
        longest = max(longest, ends[k + 1] - ends[k])
    tokens, places = np.empty(longest, np.uint64), np.empty(longest + 1, np.uint32)
    hashes, ordered = np.empty(longest, np.int64), np.empty(longest, np.int64)
    counts, columns, kept = np.empty(len(codes), np.float32), np.empty(len(codes), np.int64), 0
    for k in range(len(ends) - 1):
        text = codes[ends[k] : ends[k + 1]]
        count = _words(text, classes, tokens) if by_words else 0
        width = min(size, count)
        if not count:
            count = _characters(text, classes, tokens)
            width = count if by_words else min(size, count)
        shingles = count - width + 1 if count else 0
        for first in range(shingles):
            total = np.uint64(width)
            for step in range(width):
                total = (total ^ (total >> np.uint64(29))) * ODD + tokens[np.uint64(first + step)]
            hashes[first] = mix(total) >> np.uint64(2)
        _sort_hashes(hashes[:shingles], places, ordered)
        for place in range(shingles):
            if not place or ordered[place] != ordered[place - 1]:
                columns[kept], counts[kept], kept = ordered[place], 0, kept + 1
            counts[kept - 1] += 1
        starts[k + 1] = kept
    return counts[:kept].copy(), columns[:kept].copy(), starts
