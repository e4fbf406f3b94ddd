"""The exact search's filter, on every form of sketch."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mspp_dask.stages.encoders import Frame, Sketch
from mspp_dask.stages.measure import Held, read_only
from mspp_dask.stages.panels import SketchSieve, build_panel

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


def lower_bounds(x, coarse, radii, mirrored):
    """Those of the pairs that pass, and infinity for the others."""
    attributes, ids = x.shape[1], np.arange(COUNT, dtype=np.int32)
    sketch = Sketch(Frame(np.zeros(attributes)), None, attributes, coarse=coarse)
    records = np.empty((COUNT, sketch.words + 1), np.uint32)[:, 1:]
    sketch.encode(x, np.tile([0.0, 0.0, 1.0], (COUNT, 1)), records)
    panel = build_panel([(ids, records)], Held(x, ids), sketch, 0, True)
    sieve = SketchSieve(sketch)
    bounds, out = sieve.bounds(radii[panel.order]), np.empty((2, 2**18), np.int32)
    sift = sieve.filter(panel, panel, None, lower := np.empty(2**18, np.float32))
    count = sift(bounds, bounds, mirrored, True, np.zeros((1, 2), np.int64), 0, out, 2**17)[1]
    least, real = np.where(np.eye(COUNT), 0, np.inf), np.flatnonzero(out[1, :count] < COUNT)
    a, b = panel.ids[out[:, real]]
    least[a, b] = least[b, a] = lower[real]
    return least


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("kind", ["normal", "spiky", "parallel", "uneven"])
@pytest.mark.parametrize("attributes", [19, 130, 272, 601])
@pytest.mark.parametrize("coarse", [False, True])
def test_close_pairs_pass_and_far_ones_do_not(coarse, attributes, kind, mirrored):
    x = rows(kind, attributes)
    distances = np.minimum(cdist(x, x), cdist(x, -x)) if mirrored else cdist(x, x)
    radii = np.sort(distances, axis=1)[:, 5] * (1 + 1e-9)

    least = lower_bounds(x, coarse, radii, mirrored)

    passed = least < np.inf
    assert np.all(least[passed] <= distances[passed])
    beyond = distances - np.maximum(radii[:, None], radii)
    assert passed[beyond <= 0].all()
    norms = np.linalg.norm(x, axis=1)
    far = beyond > (0.15 if coarse else 0.01) * (norms[:, None] + norms)
    assert not passed[far].any()
