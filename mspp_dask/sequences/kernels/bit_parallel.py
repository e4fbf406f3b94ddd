"""Scores a query of up to 64 symbols with one bit for each position, if its matches are short.

This is the Shift-And algorithm (Baeza-Yates and Gonnet, 1992), run for each match length up to
five. It is several times quicker than the automaton, and most items have no longer match.
"""

import numpy as np

from mspp_dask.sequences.kernels.arrays import inlined, internal, popcount

WORD = 64


@internal
def position_masks(query: np.ndarray, zeros: np.ndarray) -> np.ndarray:
    """For each symbol, set the bits of the query positions that hold it.

    `zeros` has a zero for each symbol, and is filled in place. A longer query gets an empty array.
    """
    masks = zeros[: len(zeros) if len(query) <= WORD else 0]
    for position in range(len(query) if len(masks) else 0):
        masks[query[position]] |= 1 << position
    return masks


@inlined
def bit_parallel_total(masks: np.ndarray, text: np.ndarray) -> int:
    """The query's total against `text`, or -1 if six symbols in a row match."""
    # The query positions at which a match of each length ends: here, and anywhere so far.
    here1 = here2 = here3 = here4 = here5 = 0
    any1 = any2 = any3 = any4 = any5 = 0
    for symbol in text:
        mask = masks[symbol]
        if here5 << 1 & mask:
            return -1
        here5, here4 = here4 << 1 & mask, here3 << 1 & mask
        here3, here2, here1 = here2 << 1 & mask, here1 << 1 & mask, mask
        any1, any2, any3 = any1 | here1, any2 | here2, any3 | here3
        any4, any5 = any4 | here4, any5 | here5
    shorter = popcount(any1) + 2 * popcount(any2) + 3 * popcount(any3)
    return shorter + 4 * popcount(any4) + 5 * popcount(any5)
