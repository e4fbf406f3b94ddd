import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from mspp_dask import SearchSettings
from mspp_dask.execution.executor import Executor
from mspp_dask.io.matrix import Matrix
from mspp_dask.search.pair_sets.restrictions import ExclusionZone
from mspp_dask.search.search import Search
from mspp_dask.spaces.base import HASH, STATE
from mspp_dask.spaces.dense.pca_bound import PcaBound
from mspp_dask.spaces.dense.projection import Centring
from mspp_dask.spaces.dense.space import DenseSpace
from mspp_dask.spaces.row_states import COMPLETE
from mspp_dask.spaces.windows import sliding
from mspp_dask.spaces.windows.series import Windows

WIDTH, DEPTH = 70, 16
WALK = np.random.default_rng(0).normal(size=9000).cumsum()
PLACES = np.arange(len(WALK))
SERIES = {
    "plain": WALK,
    "offset": WALK + 1e12,
    "channels": np.array([WALK, WALK[::-1] * 3 + 100]),
    "tiny": WALK * 1e-170,
    "huge": WALK * 1e170,
    "spike": np.where(PLACES == 5000, 1e30, WALK),
    "step": WALK + 1e5 * (PLACES > 3000),
    "quiet stretch": np.where(PLACES // 500 == 3, WALK * 1e-7, WALK),
    "gaps and flat runs": np.where(PLACES % 1000 == 0, np.nan, WALK * (PLACES // 300 != 5)),
}


def records(series, normalised):
    """Those by sliding, and those of the same windows as ordinary rows."""
    random, size = np.random.default_rng(1), np.nanmedian(abs(series - np.nanmedian(series)))
    windows = Windows(series, WIDTH, normalised)
    width = windows.shape[1]
    space = DenseSpace(SearchSettings(), width, series.dtype)
    centring = Centring(random.normal(0, 0.05, width))
    if not normalised:
        centring = Centring(np.nanmedian(series) + size * centring.centre, 1 / size)
    directions = np.linalg.qr(random.normal(size=(width, DEPTH)))[0].T.astype("f4", order="C")
    bound = PcaBound(centring, directions, DEPTH, with_residual=True)
    slid = sliding.encode_windows(space, np.arange(len(windows)), bound, windows)
    return slid, space.encode(windows[:], bound), space.header_words


@pytest.mark.parametrize("normalised", [True, False])
@pytest.mark.parametrize("name", SERIES)
def test_reduced_points_agree_with_those_of_copied_rows_within_their_error(name, normalised):
    slid, copied, start = records(SERIES[name], normalised)
    complete = copied[:, STATE] == COMPLETE
    assert np.array_equal(slid[:, STATE] == COMPLETE, complete)
    slid, copied = (
        each[complete, start:].view(np.float32).astype(float) for each in (slid, copied)
    )
    apart = np.linalg.norm(slid[:, :-2] - copied[:, :-2], axis=1)
    assert np.all(apart <= copied[:, -1] / 4)
    np.testing.assert_allclose(slid[:, -2], copied[:, -2], rtol=1e-6)


@pytest.mark.parametrize("normalised", [True, False])
def test_ordinary_windows_are_not_copied(normalised, monkeypatch):
    copied, encode = [], DenseSpace.encode
    monkeypatch.setattr(DenseSpace, "encode", lambda *call: copied.append(1) or encode(*call))
    records(WALK, normalised)
    assert len(copied) == 1  # That is the call to compare with.


def test_only_equal_windows_share_a_hash():
    series = np.bitwise_count(np.arange(5000)) % 2.0  # Thue and Morse's defeats polynomial hashes.
    hashes = records(series, False)[0][:, HASH]
    firsts = [
        np.unique(rows, axis=0, return_index=True)[1]
        for rows in (hashes, sliding_window_view(series, WIDTH))
    ]
    assert sorted(firsts[0]) == sorted(firsts[1])


def test_a_search_of_windows_takes_this_path(monkeypatch):
    monkeypatch.setattr(DenseSpace, "encode", None)
    windows = Matrix(Windows(WALK, 200), in_memory=True)
    found = Search(
        windows,
        SearchSettings(top=5, method="exact", missing="skip"),
        Executor(),
        restrictions=[ExclusionZone(200)],
    ).collect()
    monkeypatch.undo()
    rows = Matrix(np.array(windows.values[:]), in_memory=True)
    wanted = Search(rows, SearchSettings(top=5), Executor(), restrictions=[ExclusionZone(200)])
    assert list(found) == [pytest.approx(pair, 1e-12) for pair in wanted.collect()]
