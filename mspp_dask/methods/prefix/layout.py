"""How entries and postings are packed into 64-bit words, and the kernels that make them.

Attributes are hashed into *buckets* if there are more of them than stored values. Those of one row
that share a bucket become one weight of the same length, which can only raise a product. Where only
rows of one *group* can pair up, the group is hashed in too, so that groups share no lists. A
bucket's *rank* is its place in the order from rarest to commonest.

An *entry* is `(row, rank, weight)`, and a *posting* is `(rank, level, row, weight)`, where `level`
is the length of the row from that entry on, with its bits inverted. Sorting the words therefore
puts a row's entries rarest first, and a bucket's postings longest first. Weights and levels are the
leading bits of a float32, rounded up.
"""

import numpy as np

from mspp_dask.methods.prefix.bounds import Extent, least_needed
from mspp_dask.methods.prefix.masks import LINE, WORD, transpose_bits, word_start
from mspp_dask.simd.jit import kernel
from mspp_dask.simd.scalars import prefetch
from mspp_dask.spaces.sparse.kernels import JACCARD, OFFSET, Rows
from mspp_dask.spaces.sparse.scores import Measure

ROW_BITS, RANK_BITS, WEIGHT_BITS = 21, 24, 19
LEVEL_BITS, COARSE_BITS = 10, 9  # Of a posting's level and weight: four of exponent, and the rest.
LEAST_EXPONENT = 112  # Of float32, for 2 ** -15. Smaller levels are rounded up to that.
LEAST_WEIGHT = 1e-15  # Products of weights must not underflow.
LONGEST = 1.002  # No row of weights is longer, after all rounding.
COLUMN_STEP = 2.0**-15  # The unit of the weights in `write_columns`.
PEAK_STEP = 1 / 254  # A row's *peak* is its largest weight, as a byte that counts these.


@kernel
def _float_code(value: float, dropped: int) -> int:
    return int(np.int64(np.float32(value * (1 + 1e-6)).view(np.int32)) >> dropped) + 1


@kernel
def _short_code(value: float, bits: int) -> int:
    return max(_float_code(value, 27 - bits) - (LEAST_EXPONENT << (bits - 4)), 0)


@kernel
def _short_value(code: int, bits: int) -> np.float32:
    return np.int32((code << (27 - bits)) + (LEAST_EXPONENT << 23)).view(np.float32)


@kernel
def entry_rank(entry: int) -> int:
    return (entry >> WEIGHT_BITS) & (2**RANK_BITS - 1)


@kernel
def entry_weight(entry: int) -> np.float32:
    return np.int32((entry & (2**WEIGHT_BITS - 1)) << (31 - WEIGHT_BITS)).view(np.float32)


@kernel
def posting_place(squares: float, row: int) -> int:
    """Return what orders a row in a list, given the sum of its squared weights from there on."""
    return (2**LEVEL_BITS - 1 - _short_code(np.sqrt(squares), LEVEL_BITS)) << ROW_BITS | row


@kernel
def place_of(posting: int) -> int:
    return (posting >> COARSE_BITS) & (2 ** (LEVEL_BITS + ROW_BITS) - 1)


@kernel
def posting_level(posting: int) -> np.float32:
    return _short_value(2**LEVEL_BITS - 1 - (place_of(posting) >> ROW_BITS), LEVEL_BITS)


@kernel
def posting_row(posting: int) -> np.uint64:
    return np.uint64((posting >> COARSE_BITS) & (2**ROW_BITS - 1))


@kernel
def posting_weight(posting: int) -> np.float32:
    return _short_value(posting & (2**COARSE_BITS - 1), COARSE_BITS)


@kernel
def _bucket(attribute: int, group: int, hashed: bool, buckets: int) -> np.uint64:
    if not hashed:
        return np.uint64(attribute)
    word = np.uint64(attribute + group * 0x2545F4914F6CDD1D)
    word = (word ^ word >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15)
    return (word >> np.uint64(32)) * np.uint64(buckets) >> np.uint64(32)


@kernel(allocates=False)
def count_buckets(rows: Rows, groups: np.ndarray, hashed: bool, counts: np.ndarray) -> None:
    for r in range(len(groups)):
        for k in range(np.uint64(rows.indptr[r]), np.uint64(rows.indptr[r + 1])):
            counts[_bucket(rows.indices[k], groups[r], hashed, len(counts))] += 1


@kernel(allocates=False)
def write_entries(
    rows: Rows,
    groups: np.ndarray,
    hashed: bool,
    ranks: np.ndarray,
    divisors: np.ndarray,
    kind: int,
    entries: np.ndarray,
) -> None:
    """Write an entry for each stored value. A row's weights are its values over its divisor."""
    for r in range(len(divisors)):
        for k in range(np.uint64(rows.indptr[r]), np.uint64(rows.indptr[r + 1])):
            rank = np.int64(ranks[_bucket(rows.indices[k], groups[r], hashed, len(ranks))])
            weight = (1.0 if kind >= JACCARD else abs(rows.data[k])) / divisors[r]
            code = _float_code(min(max(weight, LEAST_WEIGHT), 1.0), 31 - WEIGHT_BITS)
            entries[k] = (r << RANK_BITS | rank) << WEIGHT_BITS | code


@kernel(allocates=False)
def merge_entries(entries: np.ndarray) -> None:
    """Give the weight of sorted entries of one row and rank to the first, and 0 to the others."""
    squares = 0.0
    for k in range(len(entries) - 1, -1, -1):
        head = entries[k] >> WEIGHT_BITS
        if k and entries[k - 1] >> WEIGHT_BITS == head:
            squares += np.float64(entry_weight(entries[k])) ** 2
            entries[k] = head << WEIGHT_BITS
        elif squares:
            weight = np.sqrt(squares + np.float64(entry_weight(entries[k])) ** 2)
            entries[k], squares = head << WEIGHT_BITS | _float_code(weight, 31 - WEIGHT_BITS), 0.0


@kernel
def row_floors(
    measure: Measure, bound: float, sizes: np.ndarray, moments: np.ndarray, others: Extent
) -> np.ndarray:
    """Return the least product that each row needs with any of the `others`."""
    floors = np.empty(len(sizes))
    for r in range(len(sizes)):
        floors[r] = least_needed(measure, bound, sizes[r], moments[r, OFFSET], others)
    return floors


@kernel(allocates=False)
def write_postings(
    indptr: np.ndarray,
    entries: np.ndarray,
    floors: np.ndarray,
    postings: np.ndarray,
    signatures: np.ndarray,
    peaks: np.ndarray,
) -> int:
    """Write a posting for each entry whose level can reach its row's floor, and count them.

    For each row, also sets the bits of its planes in `signatures`, and its entry in `peaks`.
    """
    count, last_plane = 0, signatures.shape[1] * WORD - 1
    for r in range(len(floors)):
        squares, peak, least = 0.0, 0.0, (floors[r] / LONGEST) ** 2
        for k in range(indptr[r + 1] - 1, indptr[r] - 1, -1):
            entry = entries[np.uint64(k)]
            rank, weight = entry_rank(entry), np.float64(entry_weight(entry))
            signatures[r, np.uint64(rank & last_plane) >> np.uint64(6)] |= 1 << (rank & 63)
            squares, peak = squares + weight * weight, max(peak, weight)
            if squares >= least and weight:
                head = rank << (LEVEL_BITS + ROW_BITS) | posting_place(squares, r)
                postings[count] = head << COARSE_BITS | _short_code(weight, COARSE_BITS)
                count += 1
        peaks[r] = int(peak / PEAK_STEP) + 1
    return count


@kernel
def lay_out(
    postings: np.ndarray,
    signatures: np.ndarray,
    row_peaks: np.ndarray,
    starts: np.ndarray,
    masks: np.ndarray,
    peaks: np.ndarray,
) -> None:
    """Fill in where the sorted postings of each rank start, and their masks and peaks."""
    rank = 0
    for p in range(len(postings)):
        peaks[p] = row_peaks[posting_row(postings[p])]
        own = (postings[p] >> (64 - RANK_BITS)) & (2**RANK_BITS - 1)
        while rank <= own:
            starts[rank], rank = p, rank + 1
    starts[rank:] = len(postings)
    parts, words = signatures.shape[1], np.zeros((signatures.shape[1], WORD), np.uint64)
    for word in range((len(postings) + WORD - 1) // WORD):
        start = word_start(word, parts * WORD)
        for lane in range(min(WORD, len(postings) - word * WORD)):
            here = word * WORD + lane
            ahead = posting_row(postings[min(here + WORD, len(postings) - 1)])
            prefetch(signatures, np.int64(ahead) * parts)
            for part in range(parts):
                words[part, lane] = signatures[posting_row(postings[np.uint64(here)]), part]
        for part in range(parts):
            transpose_bits(words[part])
            for plane in range(WORD):
                masks[np.uint64(start + (part * WORD + plane) * LINE)] = words[part, plane]


@kernel(allocates=False)
def write_columns(indptr: np.ndarray, entries: np.ndarray, first: int, columns: np.ndarray) -> None:
    """Write the weights of the ranks from `first` on as dense `columns`, which start as zeros."""
    for r in range(len(indptr) - 1):
        for k in range(indptr[r + 1] - 1, indptr[r] - 1, -1):
            if entry_rank(entries[k]) < first:
                break
            columns[entry_rank(entries[k]) - first, r] = entry_weight(entries[k]) / COLUMN_STEP + 1
