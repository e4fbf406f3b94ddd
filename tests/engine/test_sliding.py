import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from mspp_dask import SearchSettings
from mspp_dask.data.matrix import Matrix
from mspp_dask.engine import points
from mspp_dask.engine.runner import Runner
from mspp_dask.engine.search import Search
from mspp_dask.stages import sliding
from mspp_dask.stages.encoders import PRINT, STATE, Frame, Sketch, encode_block, lead
from mspp_dask.stages.measure import Measure
from mspp_dask.stages.windows import Windows

WIDTH, DEPTH = 70, 16
WALK = np.random.default_rng(0).normal(size=9000).cumsum()
PLACES = np.arange(len(WALK))
SERIES = {
    "plain": WALK,
    "offset": WALK + 1e12,
    "tiny": WALK * 1e-170,
    "huge": WALK * 1e170,
    "spike": np.where(PLACES == 5000, 1e30, WALK),
    "step": WALK + 1e5 * (PLACES > 3000),
    "quiet stretch": np.where(PLACES // 500 == 3, WALK * 1e-7, WALK),
    "gaps and flat runs": np.where(PLACES % 1000 == 0, np.nan, WALK * (PLACES // 300 != 5)),
}


def records(series, metric):
    """Those by sliding, and those of the same windows as ordinary rows."""
    random, size = np.random.default_rng(1), np.nanmedian(abs(series - np.nanmedian(series)))
    measure = Measure(SearchSettings(metric=metric), WIDTH, series.dtype)
    frame = Frame(random.normal(0, 0.05, WIDTH))
    if metric == "euclidean":
        frame = Frame(np.nanmedian(series) + size * frame.centre, 1 / size)
    directions = np.linalg.qr(random.normal(size=(WIDTH, DEPTH)))[0].T.astype("f4", order="C")
    sketch, windows = Sketch(frame, directions, DEPTH, with_rest=True), Windows(series, WIDTH)
    slid = sliding.encode_windows(np.arange(len(windows)), windows, measure, sketch)
    return slid, encode_block(windows[:], measure, sketch), lead(measure)


@pytest.mark.parametrize("metric", ["pearson", "euclidean"])
@pytest.mark.parametrize("name", SERIES)
def test_sketches_agree_with_those_of_copied_rows_within_their_error(name, metric):
    slid, copied, start = records(SERIES[name], metric)
    assert np.array_equal(slid[:, STATE], copied[:, STATE])
    slid, copied = (each[:, start:].view(np.float32).astype(float) for each in (slid, copied))
    apart = np.linalg.norm(slid[:, :-2] - copied[:, :-2], axis=1)
    assert np.all(apart <= copied[:, -1] / 4)
    np.testing.assert_allclose(slid[:, -2], copied[:, -2], rtol=1e-6)


@pytest.mark.parametrize("metric", ["pearson", "euclidean"])
def test_ordinary_windows_are_not_copied(metric, monkeypatch):
    monkeypatch.setattr(sliding, "encode_block", None)
    records(WALK, metric)


def test_only_equal_windows_share_a_fingerprint():
    series = np.bitwise_count(np.arange(5000)) % 2.0  # Thue and Morse's defeats polynomial hashes.
    prints = records(series, "euclidean")[0][:, PRINT]
    firsts = [
        np.unique(rows, axis=0, return_index=True)[1]
        for rows in (prints, sliding_window_view(series, WIDTH))
    ]
    assert sorted(firsts[0]) == sorted(firsts[1])


def test_a_search_of_windows_takes_this_path(monkeypatch):
    monkeypatch.setattr(points, "encode_block", None)
    windows = Matrix(Windows(WALK, 200), in_memory=True)
    found = Search(windows, SearchSettings(top=5, method="exact"), Runner(), gap=200).collect()
    monkeypatch.undo()
    rows = Matrix(np.array(windows.values[:]), in_memory=True)
    assert list(found) == list(Search(rows, SearchSettings(top=5), Runner(), gap=200).collect())
