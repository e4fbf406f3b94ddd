"""Rounds on codes, against all pairs of them."""

import numpy as np
import pytest

from mspp_dask.methods.hashing.rounds import Rounds, run_rounds
from mspp_dask.search.pair_sets.kernels import PairTest
from mspp_dask.spaces.encoders import draw_mask

COUNT = 2500  # More than a segment.
SIDES = {"all": PairTest(COUNT, 0), "appended": PairTest(COUNT, 2400), "two": PairTest(90, 90, 90)}


def naive_queue(codes, masks, cuts, absolute, sides):
    i, j = np.triu_indices(len(codes), 1)
    inside = (i < sides.left_stop) & (j >= sides.right_start)
    i, j, entries = i[inside], j[inside], []
    plain = sum(np.bitwise_count(word[i] ^ word[j]).astype(np.int16) for word in codes.T)
    for flip in range(1 + absolute):
        distances = 32 * codes.shape[1] - plain if flip else plain
        for k in np.flatnonzero(distances <= np.maximum(cuts[i], cuts[j])):
            unequal = codes[i[k]] ^ (~codes[j[k]] if flip else codes[j[k]])
            if not (unequal & masks).any(axis=1).all():
                entries.append([distances[k], i[k] << 32 | j[k]])
    return sorted(entries)


@pytest.mark.parametrize("sides", SIDES)
@pytest.mark.parametrize(("words", "absolute"), [(8, False), (16, False), (8, True), (16, True)])
def test_rounds_queue_each_close_pair_that_they_group_once(words, absolute, sides):
    random = np.random.default_rng(0)
    codes = random.integers(2**32, size=(COUNT, words), dtype=np.uint32)
    noise = np.bitwise_and.reduce(random.integers(2**32, size=(4, 500, words), dtype=np.uint32))
    codes[::5] = codes[random.integers(90, size=500)] ^ noise
    codes[::7] = ~codes[::7]
    masks = np.array([draw_mask((0,), 32 * words, words, *each) for each in enumerate((13, 8, 2))])
    cuts = random.integers(words, 11 * words, size=COUNT, dtype=np.int32)
    wanted = naive_queue(codes, masks, cuts, absolute, SIDES[sides])

    for size in (len(wanted) + 5, len(wanted) // 2):
        rounds = Rounds(masks, cuts, absolute, SIDES[sides], size)
        queue = run_rounds([(np.arange(COUNT, dtype=np.int32), codes)], rounds, range(3))
        assert len(wanted) > 20
        assert sorted(queue.tolist()) == wanted[:size]
