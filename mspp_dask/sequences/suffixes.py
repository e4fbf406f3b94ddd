"""Builds suffix arrays with libdivsufsort, and finds the longest matches of one long pair."""

from functools import cache
from math import isqrt

import numpy as np
from pydivsufsort import divsufsort
from threadpoolctl import ThreadpoolController

from mspp_dask.sequences.kernels import kmers
from mspp_dask.sequences.kernels.pair import match_sorted


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def suffix_array(ids: np.ndarray) -> np.ndarray:
    """Sort the suffixes on one thread, since OpenMP hangs after a fork if it has started more."""
    with _openmp().limit(limits=1):
        return divsufsort(ids).astype(np.int32, copy=False)


def sorted_matches(joined: np.ndarray, size: int) -> np.ndarray:
    """Return the longest match of each query position, as rows of lengths and of text offsets.

    `joined` holds the ids of the query, of which there are `size`, then a higher id, then the text.
    """
    matches = _kmer_matches(joined, size)
    if matches is None:
        return match_sorted(joined, suffix_array(joined), size)
    return matches


def _kmer_matches(joined: np.ndarray, size: int) -> np.ndarray | None:
    """Find the same matches from k-mers, or return None if too many repeat, as in prose."""
    count, bits = len(joined), int(joined[size]).bit_length()
    shift = 63 - min(63 - count.bit_length(), kmers.PASSES * kmers.DIGIT) // bits * bits
    # Allocated here, since NumPy asks for huge pages and Numba does not.
    keys, spare = np.empty((2, count), np.int64)
    matches = np.empty((2, size + 1), np.int64)
    kmers.fill_keys(keys, joined, bits, shift)
    sample = keys[np.random.default_rng(0).choice(count, 2 * isqrt(count), replace=False)]
    repeats = np.unique_counts(sample >> shift).counts
    # The sample holds 4 / count of all pairs of offsets, so this estimates steps per position.
    if repeats @ (repeats - 1) / 4 * (1 - size / count) > kmers.STEPS_PER_POSITION:
        return None
    return (
        matches[:, :size] if kmers.match_kmers(joined, keys, spare, bits, shift, matches) else None
    )
