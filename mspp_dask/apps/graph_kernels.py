"""The kernel that chooses a greedy independent set."""

import numpy as np

from mspp_dask.simd.jit import kernel
from mspp_dask.simd.scalars import LOW


@kernel
def independent_set(edges: np.ndarray, count: int) -> np.ndarray:
    """Tell which ranks are kept if, in order, each kept rank removes its later neighbours.

    The `edges` are sorted, and each is `earlier << 32 | later`.
    """
    kept = np.ones(count, np.bool_)
    for edge in edges:
        if kept[edge >> 32]:
            kept[edge & LOW] = False
    return kept
