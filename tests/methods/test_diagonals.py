import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.distance import cdist

from mspp_dask import SearchSettings
from mspp_dask.execution.executor import Executor
from mspp_dask.io.matrix import Matrix
from mspp_dask.methods.diagonals import method, products
from mspp_dask.methods.exact import method as exact
from mspp_dask.search.pair_sets.restrictions import ExclusionZone
from mspp_dask.search.search import Search
from mspp_dask.spaces.windows.series import Windows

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
    """No setting chooses among the exact methods, or cuts a small search into steps and runs."""
    monkeypatch.setattr(exact, "SORT_POINT", 1e9)
    monkeypatch.setattr(method, "steps_for", lambda cost: 3)
    monkeypatch.setattr(products, "RUN", 300)


def search(sides, metric, top, client=None):
    first, *rest = (Matrix(Windows(side, WIDTH), in_memory=True) for side in sides)
    settings = SearchSettings(top=top, metric=metric, missing="skip", method="exact")
    zone = [] if rest else [ExclusionZone(WIDTH)]
    return Search(first, settings, Executor(client), *rest, restrictions=zone).collect()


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


def test_a_wild_value_leaves_the_search_to_the_tiles():
    series = np.where(PLACES == 500, 1e12, NOISE)
    found = search([series], "euclidean", 50)
    assert "diagonals" not in found.report.plan
    check(found, [series], "euclidean")
