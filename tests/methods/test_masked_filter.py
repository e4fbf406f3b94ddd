"""The bound for rows with missing values holds for every pair, and is tight enough to be of use."""

import numpy as np
import pytest

from mspp_dask import SearchSettings
from mspp_dask.methods.masked.filter import MaskedFilter, MaskedRows
from mspp_dask.methods.tiles.kernels import TILE
from mspp_dask.spaces.base import RowView
from mspp_dask.spaces.dense.difference import DifferenceSpace
from mspp_dask.spaces.dense.space import IncompleteSpace
from mspp_dask.spaces.row_states import INCOMPLETE

METRICS = ["euclidean", "cosine", "pearson", "absolute", "spearman", "difference"]


def noise(random, shape):
    return random.standard_normal(shape)


def offsets(random, shape):
    return noise(random, shape) + 1000 * noise(random, shape[1]) + 1e6


def rare_variants(random, shape):
    return random.binomial(2, np.geomspace(0.3, 50, shape[0])[:, None] / 100, shape) * 1.0


def wild(random, shape):
    """Sizes span many orders of magnitude, both between the rows and within them."""
    powers = random.choice([-30, 0, 7], shape, p=[0.5, 0.48, 0.02])
    return noise(random, shape) * 10.0 ** (powers * random.integers(3, size=(shape[0], 1)))


def copies(random, shape):
    signs = random.choice([-1, 1], (shape[0], 1))
    return signs * noise(random, shape[1]) + noise(random, shape) * 0.1 ** (signs + 4)


def bounds_and_radii(make, width, missing, metric, quantised, min_overlap=None, limit=np.inf):
    """For each pair that has a score, its lower bound and its radius; and how many others pass."""
    random = np.random.default_rng(width)
    x = make(random, (100, width))
    x[random.random(x.shape) < missing] = np.nan
    absolute = metric in ("absolute", "difference")
    settings = SearchSettings(
        metric="pearson" if absolute else metric, absolute=absolute, min_overlap=min_overlap
    )
    space = IncompleteSpace(settings, width, x.dtype)
    if metric == "difference":
        space = DifferenceSpace(settings, width, x.dtype, width // 2)
    values = space.prepare(x)
    view = RowView.of(space.prepare(x[space.describe(values)[0] <= INCOMPLETE]))
    centring = space.pilot([view, view], 4000, None, False, False).centring
    candidates = MaskedFilter(
        encoder := MaskedRows(centring, space.segments, space.kind, quantised)
    )
    words = np.empty((len(view.rows), encoder.words), np.uint32)
    encoder.encode(view.values, space.describe(view.values)[1], words)
    block = candidates.build([(view.rows, words)], view, 0, False)

    out, lower = np.empty((2, TILE**2), np.int32), np.empty(TILE**2, np.float32)
    limits, visits = candidates.limits(np.full(1, limit)), np.zeros((1, 2), np.int32)
    run = candidates.kernel(block, block, space, lower)
    _, count = run(limits, limits, absolute, True, visits, 0, out, TILE**2)
    table = np.full((TILE, TILE), np.inf)
    table[tuple(out[:, :count])] = lower[:count] / np.float64(centring.gain)
    a, b = np.array(np.triu_indices(len(view.rows), 1), np.int32)
    scores = space.scorer(view, view)(a, b, np.full(1, np.inf))
    scored = scores == scores
    return (
        table[a, b][scored],
        space.radius(space.loss(scores[scored])),
        np.isfinite(table[a, b][~scored]).sum(),
    )


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("make", [noise, offsets, rare_variants, wild, copies])
def test_no_pair_is_closer_than_its_bound(make, metric):
    for width, missing, min_overlap in (12, 0.15, 2), (70, 0.45, 1), (601, 0.01, None):
        if metric == "difference":
            missing = min(missing, 0.25)
        for quantised in False, True:
            lower, radii, _ = bounds_and_radii(make, width, missing, metric, quantised, min_overlap)
            assert len(radii) > 20
            assert np.all(lower <= radii)
            limit = np.quantile(radii, 0.01)  # Within a limit, a quicker test comes first.
            asked = make, width, missing, metric, quantised, min_overlap, limit
            assert np.all(bounds_and_radii(*asked)[0][radii <= limit] <= limit)


@pytest.mark.parametrize("metric", METRICS[:4])
@pytest.mark.parametrize("size", [0, 100])
@pytest.mark.parametrize("missing", [0.01, 0.2])
def test_the_bound_is_tight_whatever_the_offsets(size, metric, missing):
    def make(random, shape):
        return noise(random, shape) + size * noise(random, shape[1])

    lower, radii, _ = bounds_and_radii(make, 200, missing, metric, True)
    assert np.median(lower / radii) > 0.9


def test_pairs_that_lose_all_variation_are_not_scored():
    def singletons(random, shape):
        return np.eye(*shape)

    _, radii, needless = bounds_and_radii(singletons, 200, 0.1, "pearson", True)
    assert 1000 < len(radii) < 0.8 * 100 * 99 / 2
    assert not needless
