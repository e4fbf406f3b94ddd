"""The kernel that cuts texts into shingles, and hashes each shingle to a column."""

import numpy as np

from mspp_dask.simd.jit import kernel
from mspp_dask.simd.mixing import mix

COLUMNS = 2**62  # Two different shingles have the same column with a probability of 1 in so many.

# The classes of characters. A character that STANDS_ALONE is a word by itself.
UNKNOWN, SPACE, LETTER, MARK, STANDS_ALONE, OTHER = range(6)
ODD = np.uint64(0x9E3779B97F4A7C15)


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
        out[count], count = mix(np.uint64(code)), count + 1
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
            word = (word ^ (word >> np.uint64(29)) ^ np.uint64(code)) * ODD
            out[count - 1] = word
        before = kind
    for k in range(count):
        out[k] = mix(out[k])
    return count


@kernel
def hash_shingles(
    codes: np.ndarray, ends: np.ndarray, classes: np.ndarray, by_words: bool, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the column of every shingle, and where those of each text start.

    The texts are the code points `codes[ends[k]:ends[k + 1]]`. One with fewer than `size` words or
    characters has a single shingle, and so has one without any word. An empty one has none.
    """
    starts, longest = np.zeros(len(ends), np.int64), 0
    for k in range(len(ends) - 1):
        longest = max(longest, ends[k + 1] - ends[k])
    tokens, columns = np.empty(longest, np.uint64), np.empty(len(codes), np.int64)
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
            for token in tokens[first : first + width]:
                total = (total ^ (total >> np.uint64(29))) * ODD + token
            columns[starts[k] + first] = mix(total) >> np.uint64(2)
        starts[k + 1] = starts[k] + shingles
    return columns[: starts[-1]], starts


@kernel
def count_runs(columns: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge the equal neighbours in each sorted row, and return the columns and their counts.

    `starts` is changed to match.
    """
    distinct, counts = np.empty(len(columns), np.int64), np.empty(len(columns), np.float32)
    kept = start = 0
    for k in range(len(starts) - 1):
        first = kept
        for column in columns[start : starts[k + 1]]:
            if kept == first or column != distinct[kept - 1]:
                distinct[kept], counts[kept], kept = column, 0, kept + 1
            counts[kept - 1] += 1
        start, starts[k + 1] = starts[k + 1], kept
    return distinct[:kept], counts[:kept]
