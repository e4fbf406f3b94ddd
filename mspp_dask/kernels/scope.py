"""Which pairs a search is about."""

from typing import NamedTuple

import numpy as np

from mspp_dask.kernels.compiler import kernel


class Scope(NamedTuple):
    """Pairs i < j with `i < left_stop` and `j >= right_start`.

    With a `gap`, also `j - offset - i >= gap`. A point that stands for equal ones is in scope if
    one of them is; `last` then holds each point's last equal, and is otherwise empty.
    """

    left_stop: int
    right_start: int
    offset: int = 0
    gap: int = 0
    last: np.ndarray = np.empty(0, np.int32)


@kernel(inline="always")
def in_scope(i: int, j: int, scope: Scope) -> bool:
    if i >= j or i >= scope.left_stop or j < scope.right_start:
        return False
    apart = max(scope.last[j] - i, scope.last[i] - j) if len(scope.last) else j - i
    return scope.gap == 0 or apart - scope.offset >= scope.gap


@kernel
def keys_in_scope(
    a: np.ndarray, b: np.ndarray, left_ids: np.ndarray, right_ids: np.ndarray, scope: Scope
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Keep the positions `a` and `b` of pairs in scope, in place, and add keys `i << 32 | j`."""
    keys, kept = np.empty(len(a), np.int64), 0
    for p in range(len(a)):
        if a[p] < len(left_ids) and b[p] < len(right_ids):
            one, other = np.int64(left_ids[a[p]]), np.int64(right_ids[b[p]])
            i, j = min(one, other), max(one, other)
            a[kept], b[kept], keys[kept] = a[p], b[p], i << 32 | j
            kept += in_scope(i, j, scope)
    return a[:kept], b[:kept], keys[:kept]
