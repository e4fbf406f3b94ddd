"""Seeded inputs for the engine's tests."""

import numpy as np

METHODS = ["exact", "scan", "hash"]
SURE = 1 - 1e-9  # A recall at which hashing must match the oracle too.


def structured(points, attributes, seed=0, missing=0.0):
    """Float32 rows near a 5-dimensional subspace, a fifth of them copies, and one all zero."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(points, 5)) @ random.normal(size=(5, attributes))
    x = (x + 0.1 * random.normal(size=x.shape)).astype(np.float32)
    x[random.random(x.shape) < missing] = np.nan
    x[random.integers(points, size=points // 5)] = x[random.integers(points // 5, size=points // 5)]
    x[3] = 0
    return x
