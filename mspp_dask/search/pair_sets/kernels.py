"""The test of whether a pair is in a pair set, in a form that kernels can apply."""

from typing import NamedTuple

import numpy as np

from mspp_dask.simd.jit import kernel


class PairTest(NamedTuple):
    """Accepts the pairs of ids i < j with `i < left_stop` and `j >= right_start` that also pass:

    - an exclusion zone, `j - offset - i >= exclusion`, unless that is 0. A point that stands for
      its duplicates passes if one of them does, and `last` then holds each point's last duplicate.
    - each table in `keys`, which gives every point a key, and the first and last key that a partner
      may have. Of two points, the one with the lower key decides.
    """

    left_stop: int
    right_start: int
    offset: int = 0  # The id of the first row of the set that j belongs to.
    exclusion: int = 0
    last: np.ndarray = np.empty(0, np.int32)
    keys: np.ndarray = np.empty((0, 0, 3), np.int32)


@kernel(inline="always")
def is_wanted(i: int, j: int, test: PairTest) -> bool:
    wanted = i < j and i < test.left_stop and j >= test.right_start
    if test.exclusion:
        apart = max(test.last[j] - i, test.last[i] - j) if len(test.last) else j - i
        wanted &= apart - test.offset >= test.exclusion
    keys = test.keys
    for c in range(len(keys)):
        low, key = i if keys[c, i, 0] <= keys[c, j, 0] else j, max(keys[c, i, 0], keys[c, j, 0])
        wanted &= (keys[c, low, 1] <= key) & (key <= keys[c, low, 2])
    return wanted


@kernel
def wanted_keys(
    a: np.ndarray, b: np.ndarray, left_ids: np.ndarray, right_ids: np.ndarray, test: PairTest
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Keep the positions `a` and `b` of the wanted pairs, in place, and return them with keys."""
    keys, kept = np.empty(len(a), np.int64), 0
    for p in range(len(a)):
        if a[p] < len(left_ids) and b[p] < len(right_ids):  # Positions beyond are padding.
            one, other = np.int64(left_ids[a[p]]), np.int64(right_ids[b[p]])
            i, j = min(one, other), max(one, other)
            a[kept], b[kept], keys[kept] = a[p], b[p], i << 32 | j
            kept += is_wanted(i, j, test)
    return a[:kept], b[:kept], keys[:kept]
