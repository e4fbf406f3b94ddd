"""Keeping each point's nearest, and turning pairs of classes of equal points into pairs."""

import numpy as np

from mspp_dask.kernels.compiler import kernel


@kernel
def insert_nearest(
    costs: np.ndarray,
    partners: np.ndarray,
    scores: np.ndarray,
    worst: np.ndarray,
    slots: np.ndarray,
    others: np.ndarray,
    new_costs: np.ndarray,
    new_scores: np.ndarray,
) -> np.ndarray:
    """Insert `others` into the rows `slots` of tables sorted by `(cost, partner)`, once each.

    `worst` is the most that a row accepts, and falls as it fills. Other slots are ignored.
    Returns those where it fell.
    """
    size, fallen, count = costs.shape[1], np.empty(len(slots), np.int64), 0
    for p in range(len(slots)):
        slot, cost, other = slots[p], new_costs[p], others[p]
        if not (0 <= slot < len(costs) and cost <= worst[slot]):
            continue
        place, high = 0, size
        while place < high:
            middle = (place + high) // 2
            if (costs[slot, middle], np.int64(partners[slot, middle])) < (cost, other):
                place = middle + 1
            else:
                high = middle
        if place == size or partners[slot, place] == other:
            continue
        for k in range(size - 1, place, -1):
            costs[slot, k], partners[slot, k] = costs[slot, k - 1], partners[slot, k - 1]
            scores[slot, k] = scores[slot, k - 1]
        costs[slot, place], partners[slot, place], scores[slot, place] = cost, other, new_scores[p]
        if costs[slot, size - 1] < worst[slot]:
            worst[slot], fallen[count] = costs[slot, size - 1], slot
            count += 1
    return fallen[:count]


@kernel
def keep_least(least: np.ndarray, slots: np.ndarray, values: np.ndarray) -> None:
    """Offer `values` to the rows `slots` of `least`, each a heap with its largest value first."""
    size = least.shape[1]
    for p in range(len(slots)):
        slot, value, place = slots[p], values[p], 0
        if value >= least[slot, 0]:
            continue
        while 2 * place + 1 < size:
            child = 2 * place + 1
            child += least[slot, min(child + 1, size - 1)] > least[slot, child]
            if least[slot, child] <= value:
                break
            least[slot, place], place = least[slot, child], child
        least[slot, place] = value


@kernel
def within_limits(
    pairs: np.ndarray, values: np.ndarray, mine: np.ndarray, theirs: np.ndarray
) -> np.ndarray:
    """The columns of `pairs` whose value is within the limit of either point.

    Their values are made infinite, so that a later call leaves them out.
    """
    chosen, count = np.empty((2, len(values) + 1), np.int32), 0
    for p in range(len(values)):
        a, b, value = pairs[0, p], pairs[1, p], values[p]
        chosen[0, count], chosen[1, count] = a, b
        within = (value <= max(mine[a], theirs[b])) & (value < np.inf)
        values[p] = np.inf if within else value
        count += within
    return chosen[:, :count]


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
    """List the pairs of members, at least `apart`, of pairs of classes, and return how many.

    Row p of `spans` has the start and stop in `members` of two classes, which may be one. Each row
    gives its first `most` pairs in order of key. `cursor`, zeros at first, says where to go on when
    `keys` is full: the row, the members passed in either class, the partner and the pairs given.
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
