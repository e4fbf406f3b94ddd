"""Kernels that keep each point's nearest neighbours, and that expand groups of duplicates."""

import numpy as np

from mspp_dask.simd.jit import kernel
from mspp_dask.simd.scalars import prefetch

AHEAD = 32  # The row of a pair is fetched so many pairs early.


@kernel
def insert_nearest(
    losses: np.ndarray,
    partners: np.ndarray,
    scores: np.ndarray,
    bound: np.ndarray,
    slots: np.ndarray,
    others: np.ndarray,
    new_losses: np.ndarray,
    new_scores: np.ndarray,
) -> np.ndarray:
    """Insert `others` into the rows `slots` of tables sorted by `(loss, partner)`, once each.

    `bound` is the most that a row accepts, and falls as it fills. Other slots are ignored.
    Returns those where it fell.
    """
    size, fallen, count = losses.shape[1], np.empty(len(slots), np.int64), 0
    for p in range(len(slots)):
        ahead = slots[min(p + AHEAD, len(slots) - 1)]
        prefetch(bound, ahead)
        prefetch(losses, ahead * size)
        prefetch(partners, ahead * size)
        prefetch(scores, ahead * size)
        slot, loss, other = slots[p], new_losses[p], others[p]
        if not (0 <= slot < len(losses) and loss <= bound[slot]):
            continue
        place, high = 0, size
        while place < high:
            middle = (place + high) // 2
            if (losses[slot, middle], np.int64(partners[slot, middle])) < (loss, other):
                place = middle + 1
            else:
                high = middle
        if place == size or partners[slot, place] == other:
            continue
        for k in range(size - 1, place, -1):
            losses[slot, k], partners[slot, k] = losses[slot, k - 1], partners[slot, k - 1]
            scores[slot, k] = scores[slot, k - 1]
        losses[slot, place], partners[slot, place], scores[slot, place] = loss, other, new_scores[p]
        if losses[slot, size - 1] < bound[slot]:
            bound[slot], fallen[count] = losses[slot, size - 1], slot
            count += 1
    return fallen[:count]


@kernel
def expand_pairs(
    members: np.ndarray,
    spans: np.ndarray,
    apart: int,
    most: int,
    cursor: np.ndarray,
    keys: np.ndarray,
    sources: np.ndarray,
) -> int:
    """List the pairs of members, at least `apart`, of pairs of groups, and return how many.

    Row p of `spans` has the start and stop in `members` of two groups, which may be one. Each row
    gives its first `most` pairs in order of key. `cursor`, zeros at first, says where to go on when
    `keys` is full: the row, the members passed in either group, the partner and the pairs given.
    """
    count = 0
    p, a, b, skip, given = cursor[0], cursor[1], cursor[2], cursor[3], cursor[4]
    while p < len(spans) and count < len(keys):
        first, second = members[spans[p, 0] : spans[p, 1]], members[spans[p, 2] : spans[p, 3]]
        if a == len(first) or b == len(second) or given == most:
            p, a, b, skip, given = p + 1, 0, 0, 0, 0
            continue
        low, others = (first[a], second) if first[a] <= second[b] else (second[b], first)
        start = np.searchsorted(others, low + apart) + skip
        stop = min(len(others), start + most - given, start + len(keys) - count)
        for other in others[start:stop]:
            keys[count], sources[count] = low << 32 | other, p
            count, skip, given = count + 1, skip + 1, given + 1
        if stop == len(others):
            a, b, skip = a + (first[a] == low), b + (second[b] == low), 0
    cursor[0], cursor[1], cursor[2], cursor[3], cursor[4] = p, a, b, skip, given
    return count
