"""The bounded heap keeps what a full sort would."""

import numpy as np
import pytest

from mspp_dask.simd import heap
from mspp_dask.simd.jit import kernel


@kernel
def smallest(entries, kept):
    size = 0
    for k in range(len(entries)):
        if heap.admits(kept, size, heap.entry_at(entries, k)):
            size = heap.push(kept, size, heap.entry_at(entries, k))
    heap.sort(kept, size)
    return size


@pytest.mark.parametrize("capacity", [1, 2, 7, 100, 150])
@pytest.mark.parametrize("width", [(), (2,)], ids=["numbers", "pairs"])
def test_the_smallest_entries_are_kept_in_order(capacity, width):
    entries = np.random.default_rng(capacity).integers(-20, 20, (100, *width))
    kept = np.empty((capacity, *width), np.int64)
    size = smallest(entries, kept)
    assert kept[:size].tolist() == sorted(entries.tolist())[:capacity]
