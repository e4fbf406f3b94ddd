"""Sorts suffixes: all of a pool's, or just enough of a pair's to find its longest matches."""

from functools import cache
from math import isqrt

import numpy as np
from pydivsufsort import divsufsort
from threadpoolctl import ThreadpoolController

from mspp_dask.sequences.kernels import seeds
from mspp_dask.sequences.kernels.pair import match_sorted


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def suffix_array(ranks: np.ndarray) -> np.ndarray:
    """Sort on this thread alone: once OpenMP has started others, it hangs in a forked process."""
    with _openmp().limit(limits=1):
        return divsufsort(ranks).astype(np.int32, copy=False)


def sorted_matches(joined: np.ndarray, size: int) -> np.ndarray:
    """`match_sorted` for a query of `size` ranks, a rank above all others, and the text."""
    matches = _seeded_matches(joined, size)
    if matches is None:
        return match_sorted(joined, suffix_array(joined), size)
    return matches


def _seeded_matches(joined: np.ndarray, size: int) -> np.ndarray | None:
    """The same by `match_seeds`, or None if too many seeds are equal, as they are in prose."""
    count, bits = len(joined), int(joined[size]).bit_length()
    shift = 63 - min(63 - count.bit_length(), seeds.PASSES * seeds.DIGIT) // bits * bits
    # Allocated here, since NumPy asks for huge pages and Numba does not.
    keys, spare = np.empty((2, count), np.int64)
    matches = np.empty((2, size + 1), np.int64)
    seeds.fill_keys(keys, joined, bits, shift)
    sample = keys[np.random.default_rng(0).choice(count, 2 * isqrt(count), replace=False)]
    repeats = np.unique_counts(sample >> shift).counts
    # The sample holds 4 / count of all pairs of places, so this is about the steps a position.
    if repeats @ (repeats - 1) / 4 * (1 - size / count) > seeds.STEPS_PER_POSITION:
        return None
    return (
        matches[:, :size] if seeds.match_seeds(joined, keys, spare, bits, shift, matches) else None
    )
