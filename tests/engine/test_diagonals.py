import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.distance import cdist

from mspp_dask import SearchSettings
from mspp_dask.data.matrix import Matrix
from mspp_dask.engine import course, plan
from mspp_dask.engine.runner import Runner
from mspp_dask.engine.search import Search
from mspp_dask.stages import diagonals
from mspp_dask.stages.windows import Windows

WIDTH, PLACES = 40, np.arange(1700)
NOISE, OTHER = np.random.default_rng(0).normal(size=(2, len(PLACES)))
SERIES = {  # With an offset and a scale.
    "noise": (NOISE, 0, 1),
    "far from zero": (np.round(NOISE * 2**20) / 2**20, 2**30, 1),
    "tiny walk": (NOISE.cumsum(), 0, 2.0**-500),
    "gaps": (np.where(PLACES % 400 == 0, np.nan, NOISE), 0, 1),
    "repeats": (np.r_[NOISE[:900], np.tile(NOISE[:7], 9), NOISE[900:], NOISE[100:150]], 0, 1),
}


@pytest.fixture(autouse=True)
def cheap_diagonals(monkeypatch):
    monkeypatch.setattr(plan, "DIAGONAL_PAIR", 1e-6)
    monkeypatch.setattr(plan, "READ", 0)
    monkeypatch.setattr(course, "WAVE_COST", 0.5)
    monkeypatch.setattr(diagonals, "RUN", 300)


def search(sides, metric, top, client=None):
    first, *rest = (Matrix(Windows(side, WIDTH), in_memory=True) for side in sides)
    settings = SearchSettings(top=top, metric=metric, missing="skip", method="exact")
    return Search(first, settings, Runner(client), *rest, gap=0 if rest else WIDTH).collect()


def check(found, sides, metric, scale=1):
    ends = (sliding_window_view(side, WIDTH) for side in (sides[0], sides[-1]))
    table = cdist(*ends, "correlation" if metric == "pearson" else metric)
    if len(sides) == 1:
        table[np.tril_indices_from(table, WIDTH - 1)] = np.nan
    costs = 1 - found.score if metric == "pearson" else found.score / scale
    assert len(set(zip(found.i, found.j, strict=True))) == len(found) > 0
    np.testing.assert_allclose(costs, table[found.i, found.j], atol=1e-9)
    np.testing.assert_allclose(costs, np.sort(table, axis=None)[: len(found)], atol=1e-9)


@pytest.mark.parametrize("metric", ["pearson", "euclidean"])
@pytest.mark.parametrize("name", SERIES)
def test_diagonals_give_the_best_pairs(name, metric):
    series, offset, scale = SERIES[name]
    found = search([series * scale + offset], metric, 1000)
    assert found.report.plan == {"diagonals": True}
    check(found, [series], metric, scale)


@pytest.mark.parametrize("metric", ["pearson", "euclidean"])
def test_two_series_on_a_cluster_to_their_corners(client, metric):
    other = OTHER[:1100].copy()
    other[:WIDTH], other[-WIDTH:] = NOISE[-WIDTH:] + 0.01, NOISE[:WIDTH] + 0.02
    found = search([NOISE, other], metric, 300, client)
    assert found.report.plan == {"diagonals": True}
    check(found, [NOISE, other], metric)


def test_a_wild_value_leaves_the_search_to_the_sketches():
    series = np.where(PLACES == 500, 1e12, NOISE)
    found = search([series], "euclidean", 50)
    assert "diagonals" not in found.report.plan
    check(found, [series], "euclidean")
