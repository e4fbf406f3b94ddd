"""The exact search's filter, on every form of lower bound."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mspp_dask.methods.exact.filter import BoundFilter
from mspp_dask.simd.arrays import read_only
from mspp_dask.spaces.base import RowView
from mspp_dask.spaces.dense.pca_bound import PcaBound
from mspp_dask.spaces.dense.projection import Centring

COUNT = 300


def rows(kind, attributes):
    random = np.random.default_rng(attributes)
    x = random.normal(size=(COUNT, attributes))
    if kind == "spiky":
        x = random.standard_cauchy(x.shape)
    if kind == "parallel":  # Products at the edge of 16 bits, of either sign.
        x = np.sign(x[0]) * random.choice([-1, 1], (COUNT, 1)) + 0.02 * x
    if kind == "uneven":  # A point's partner may have far more error than itself.
        x *= 10 ** random.uniform(-3, 1, (COUNT, 1))
    return read_only(x.astype(np.float32))


def lower_bounds(x, quantised, radii, absolute):
    """Those of the pairs that pass, and infinity for the others."""
    attributes, ids = x.shape[1], np.arange(COUNT, dtype=np.int32)
    bound = PcaBound(Centring(np.zeros(attributes)), None, attributes, quantised=quantised)
    records = np.empty((COUNT, bound.words + 1), np.uint32)[:, 1:]
    bound.encode(x, np.tile([0.0, 0.0, 1.0], (COUNT, 1)), records)
    candidates = BoundFilter(bound)
    block = candidates.build([(ids, records)], RowView(x, ids), 0, True)
    bounds, out = candidates.limits(radii[block.order]), np.empty((2, 2**18), np.int32)
    run = candidates.kernel(block, block, None, lower := np.empty(2**18, np.float32))
    count = run(bounds, bounds, absolute, True, np.zeros((1, 2), np.int64), 0, out, 2**17)[1]
    least, real = np.where(np.eye(COUNT), 0, np.inf), np.flatnonzero(out[1, :count] < COUNT)
    a, b = block.ids[out[:, real]]
    least[a, b] = least[b, a] = lower[real]
    return least


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("kind", ["normal", "spiky", "parallel", "uneven"])
@pytest.mark.parametrize("attributes", [19, 130, 272, 601])
@pytest.mark.parametrize("quantised", [False, True])
def test_close_pairs_pass_and_far_ones_do_not(quantised, attributes, kind, absolute):
    x = rows(kind, attributes)
    distances = np.minimum(cdist(x, x), cdist(x, -x)) if absolute else cdist(x, x)
    radii = np.sort(distances, axis=1)[:, 5] * (1 + 1e-9)

    least = lower_bounds(x, quantised, radii, absolute)

    passed = least < np.inf
    assert np.all(least[passed] <= distances[passed])
    beyond = distances - np.maximum(radii[:, None], radii)
    assert passed[beyond <= 0].all()
    norms = np.linalg.norm(x, axis=1)
    far = beyond > (0.15 if quantised else 0.01) * (norms[:, None] + norms)
    assert not passed[far].any()
