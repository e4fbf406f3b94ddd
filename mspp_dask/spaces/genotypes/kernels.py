"""Kernels that lay out genotypes as planes of bits, and correlate them by counting bits.

A prepared variant is three planes with a bit for each sample, and then its COUNTS. The planes mark
the samples that are not heterozygous, those with two minor alleles, and those without a call. So
a missing call, like the padding, reads as no minor allele.
"""

import numpy as np

from mspp_dask.simd.jit import kernel
from mspp_dask.simd.scalars import popcount

COUNTS = 4
ONES, TWOS, MISSING, SIGN = range(-COUNTS, 0)  # SIGN is -1 if the counted allele is the major one.
EVEN = 0x5555555555555555


@kernel(inline="always")
def _low_bits(words: np.ndarray, k: int, shift: int) -> int:
    """Merge one bit of each call in two words. Every variant's samples are shuffled alike."""
    return (words[2 * k] >> shift & EVEN) | (words[2 * k + 1] >> shift & EVEN) << 1


@kernel
def to_codes(values: np.ndarray) -> tuple[np.ndarray, bool]:
    """Write counts of alleles as PLINK's codes, and tell whether all are 0, 1, 2 or NaN."""
    codes, line = (
        np.empty((len(values), (values.shape[1] + 3) // 4), np.uint8),
        np.zeros(values.shape[1] + 3, np.uint8),
    )
    odd = 0
    for r in range(len(values)):
        for k in range(values.shape[1]):
            x = values[r, k]
            line[k] = 3 * (x == 0) + 2 * (x == 1) + (x != x)
            odd += (line[k] == 0) & (x != 2)
        for k in range(codes.shape[1]):
            four = line[4 * k : 4 * k + 4]
            codes[r, k] = four[0] | four[1] << 2 | four[2] << 4 | four[3] << 6
    return codes, odd == 0


@kernel
def to_planes(calls: np.ndarray, samples: int) -> np.ndarray:
    """Prepare rows of PLINK's codes, in which 0 is two alleles, 1 missing, 2 one and 3 none."""
    size = (samples + 127) // 128 * 2  # Words are counted two at a time.
    planes, words = (
        np.empty((len(calls), 3 * size + COUNTS), np.int64),
        np.empty(2 * size, np.int64),
    )
    codes = words.view(np.uint8)
    codes[:] = 255
    for r in range(len(calls)):
        row, given = planes[r], calls[r]
        for k in range(len(given)):
            codes[k] = given[k]
        codes[len(given) - 1] |= (255 << 2 * ((samples - 1) % 4 + 1)) & 255
        ones = twos = missing = 0
        for k in range(size):
            low, high = _low_bits(words, k, 0), _low_bits(words, k, 1)
            row[k], row[size + k], row[2 * size + k] = low | ~high, ~low & ~high, low & ~high
            ones, twos = ones + popcount(~low & high), twos + popcount(~low & ~high)
            missing += popcount(low & ~high)
        nones = samples - ones - twos - missing
        if twos > nones:
            for k in range(size):
                row[size + k] = row[k] & ~row[size + k] & ~row[2 * size + k]
            for sample in range(samples, 64 * size):  # The padding is no sample.
                row[size + sample // 64] &= ~(1 << (2 * (sample % 32) + sample % 64 // 32))
        row[ONES], row[TWOS], row[MISSING] = ones, min(twos, nones), missing
        row[SIGN] = -1 if twos > nones else 1
    return planes


@kernel(inline="always")
def correlation(
    x: np.ndarray, y: np.ndarray, product: int, samples: int, min_overlap: int
) -> float:
    """Correlate two variants on the samples that both have, given the sum of their products."""
    size = (len(x) - COUNTS) // 3
    shared, x_ones, x_twos, y_ones, y_twos = samples, x[ONES], x[TWOS], y[ONES], y[TWOS]
    if x[MISSING] or y[MISSING]:
        for k in range(np.uint64(size)):
            twos, lacks = np.uint64(size) + k, np.uint64(2 * size) + k
            shared -= popcount(x[lacks] | y[lacks])
            x_ones, x_twos = (
                x_ones - popcount(~x[k] & y[lacks]),
                x_twos - popcount(x[twos] & y[lacks]),
            )
            y_ones, y_twos = (
                y_ones - popcount(~y[k] & x[lacks]),
                y_twos - popcount(y[twos] & x[lacks]),
            )
    x_sum, y_sum = x_ones + 2 * x_twos, y_ones + 2 * y_twos
    xx = shared * (x_ones + 4 * x_twos) - x_sum * x_sum
    yy = shared * (y_ones + 4 * y_twos) - y_sum * y_sum
    if shared < min_overlap or not (xx and yy):
        return np.nan
    score = x[SIGN] * y[SIGN] * (shared * product - x_sum * y_sum) / np.sqrt(float(xx) * float(yy))
    return min(max(score, -1.0), 1.0)


@kernel
def score_variants(
    left: np.ndarray,
    right: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    samples: int,
    min_overlap: int,
) -> np.ndarray:
    scores, size = np.empty(len(a)), (left.shape[1] - COUNTS) // 3
    for p in range(len(a)):
        x, y = left[a[p]], right[b[p]]
        # Less one, calls multiply to 1 if both are homozygous alike, and to -1 if they are opposed.
        product = x[ONES] + 2 * x[TWOS] + y[ONES] + 2 * y[TWOS] - 64 * size
        for k in range(np.uint64(size)):
            both, twos = x[k] & y[k], np.uint64(size) + k
            product += popcount(both) - 2 * popcount(both & (x[twos] ^ y[twos]))
        scores[p] = correlation(x, y, product, samples, min_overlap)
    return scores
