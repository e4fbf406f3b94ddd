import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mspp_dask import SearchSettings
from mspp_dask.execution.executor import Executor
from mspp_dask.io.matrix import Matrix
from mspp_dask.methods.diagonals import method, task
from mspp_dask.methods.exact import method as exact
from mspp_dask.search.pair_sets.kernels import PairTest
from mspp_dask.search.pair_sets.restrictions import ExclusionZone
from mspp_dask.search.search import Search
from mspp_dask.spaces.windows.series import Windows
from mspp_dask.spaces.windows.space import WindowSpace

WIDTH, PLACES = 40, np.arange(1300)
NOISE, OTHER = np.random.default_rng(0).normal(size=(2, len(PLACES)))
SERIES = {  # With an offset and a scale.
    "noise": (NOISE, 0, 1),
    "far from zero": (np.round(NOISE * 2**20) / 2**20, 2**30, 1),
    "tiny walk": (NOISE.cumsum(), 0, 2.0**-500),
    "wild value": (np.where(PLACES == 500, 1e140, NOISE), 0, 1),
    "gaps": (np.where(PLACES % 400 == 0, np.nan, NOISE), 0, 1),
    "repeats": (np.r_[NOISE[:900], np.tile(NOISE[:7], 9), NOISE[900:], NOISE[100:150]], 0, 1),
    "channels": (np.array([NOISE, OTHER.cumsum()]), 0, 1),
}


@pytest.fixture(autouse=True)
def cheap_diagonals(monkeypatch):
    """No setting chooses among the exact methods, or cuts a small search into steps."""
    monkeypatch.setattr(exact, "SORT_POINT", 1e9)
    monkeypatch.setattr(method, "steps_for", lambda cost: 3)


def search(sides, normalised, client=None, **question):
    first, *rest = (Matrix(Windows(side, WIDTH, normalised), in_memory=True) for side in sides)
    settings = SearchSettings(missing="skip", method="exact", **question)
    zone = [] if rest else [ExclusionZone(WIDTH)]
    return Search(first, settings, Executor(client), *rest, restrictions=zone).collect()


def table_of(sides, normalised):
    table = cdist(*(Windows(side, WIDTH, normalised)[:] for side in (sides[0], sides[-1])))
    i, j = np.indices(table.shape)
    return np.where((len(sides) == 1) & (abs(i - j) < WIDTH) | np.isnan(table), np.inf, table)


def check_top(found, table, scale=1):
    assert found.report.plan == {"diagonals": True}
    assert len(set(zip(found.i, found.j, strict=True))) == len(found) > 0
    np.testing.assert_allclose(found.score / scale, table[found.i, found.j], atol=1e-9)
    np.testing.assert_allclose(found.score / scale, np.sort(table, None)[: len(found)], atol=1e-9)


@pytest.mark.parametrize("normalised", [True, False])
@pytest.mark.parametrize("name", SERIES)
def test_diagonals_give_the_best_pairs_and_the_nearest(name, normalised):
    series, offset, scale = SERIES[name]
    given, table = [series * scale + offset], table_of([series], normalised)
    scale = 1 if normalised else scale
    check_top(
        search(given, normalised, top=1000), np.where(np.tri(len(table)), np.inf, table), scale
    )
    found = search(given, normalised, neighbors=1)
    assert found.report.plan == {"diagonals": True}
    least = table.min(axis=1)
    np.testing.assert_allclose(found.score / scale, least[least < np.inf], atol=1e-9)


@pytest.mark.parametrize("normalised", [True, False])
def test_two_series_on_a_cluster_to_their_corners(client, normalised):
    other = OTHER[:1100].copy()
    other[:WIDTH], other[-WIDTH:] = NOISE[-WIDTH:] + 0.01, NOISE[:WIDTH] + 0.02
    found = search([NOISE, other], normalised, client, top=300)
    check_top(found, table_of([NOISE, other], normalised))


@pytest.mark.parametrize("neighbors", [1, 3])
def test_repeated_windows_have_their_first_neighbors_outside_the_zone(neighbors):
    series = np.r_[np.tile([0, 3, 1], 20), np.rint(NOISE[:200]), np.tile([2, 0, 5, 4, 4], 50)]
    table, found = table_of([series], False), search([series], False, neighbors=neighbors)
    assert np.array_equal(found.j, np.argsort(table, kind="stable")[:, :neighbors].ravel())


@pytest.mark.slow
def test_sums_do_not_drift_along_ten_million_values():
    """Two repeats at the far end of a diagonal differ in the eighth digit, and the nearer wins."""
    count, lag, random = 10**7, 300, np.random.default_rng(1)
    series = random.normal(size=count) * np.where(np.arange(count) // 10**5 % 2, 1e-3, 1e3) + 1e9
    shape, change = np.rint(random.normal(size=(2, WIDTH)) * 1000)
    for start, size in (count - 2000, 1), (count - 1000, 1 - 2.0**-22):
        series[start : start + WIDTH] = 1e9 + shape
        series[start + lag : start + lag + WIDTH] = 1e9 + shape + change * size / 16
    windows = Windows(series, WIDTH, True)
    space = WindowSpace(SearchSettings(), WIDTH, windows.dtype)
    grid = task.Grid.of(space, [windows], np.arange(len(windows)), PairTest(len(windows), 0))
    offsets = np.array([count - 1000, count - 1000 + lag])
    wanted = np.linalg.norm(np.diff(windows[offsets], axis=0))
    found = task.best_pairs(grid, range(lag, lag + 1), 10**6, wanted * (1 + 1e-12))
    planted = found.take(found.i >= count - 2000 - WIDTH)
    assert offsets[0] in planted.i
    assert count - 2000 not in planted.i
