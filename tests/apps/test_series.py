"""The profile, discords and matches against a full table of distances, by STUMPY's rules."""

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.distance import cdist

import mspp_dask as mspp
from mspp_dask import InputError

WINDOW, PLACES = 24, np.arange(900)
NOISE = np.random.default_rng(0).normal(size=(len(PLACES), 3))
WALK = NOISE.cumsum(axis=0)
SERIES = {
    "noise": NOISE[:, 0],
    "offset": WALK[:, 0] + 1e9,
    "nearly flat": np.where(PLACES // 150 == 2, 5 + 1e-9 * NOISE[:, 0], 100 * WALK[:, 0]),
    "wild value": np.where(PLACES == 300, 3e38, WALK[:, 1]),
    "gaps": np.where(PLACES % 200 < 3, np.nan, WALK[:, 0]),
    "flat runs": np.where(PLACES % 400 < 50, 1.0, NOISE[:, 1]),
    "one short flat run": np.where(PLACES // 27 == 9, 1.0, NOISE[:, 1]),
    "repeats": np.r_[
        NOISE[:500, 0], np.tile(NOISE[:5, 1], 6), NOISE[100:200, 0], np.tile(NOISE[:4, 2], 40)
    ],
    "channels": np.where((PLACES[:, None] // 60 == [3, 3, 7]), 0, WALK * [1, 1e3, 1e-3]),
}


def rows(values, window, raw):
    windows = sliding_window_view(np.reshape(values, (len(values), -1)), window, axis=0)
    if not raw:
        windows = windows - windows[..., :1]
        spreads = windows.std(axis=2, keepdims=True)
        windows = (windows - windows.mean(axis=2, keepdims=True)) / np.where(spreads, spreads, 1)
    return windows.reshape(len(windows), -1)


def distances(series, exclusion=None, against=None, raw=False, window=WINDOW):
    ends = series, series if against is None else against
    table = cdist(*(rows(end, window, raw) for end in ends))
    i, j = np.indices(table.shape)
    return np.where(np.isnan(table) | (against is None and abs(i - j) <= exclusion), np.inf, table)


def channels(series):
    return {"columns": ":"} if np.ndim(series) > 1 else {}


def check_profile(found, table):
    least = table.min(axis=1)
    assert np.array_equal(found.to_neighbors()[0][:, 0], found.j)
    assert np.array_equal(found.j >= 0, least < np.inf)
    np.testing.assert_allclose(found.score, np.where(least < np.inf, least, np.nan), 1e-9, 1e-9)
    np.testing.assert_allclose(table[np.arange(len(table)), found.j], least, 1e-9, 1e-9)


def check_greedy(i, score, wanted, exclusion, sign):
    """Each is the best that is left. Ties may go either way."""
    left = np.where(wanted < np.inf, sign * wanted, np.inf)
    for offset, distance in zip(i, score, strict=True):
        assert [left[offset], left.min()] == pytest.approx([sign * distance] * 2, 1e-9, 1e-9)
        left[max(0, offset - exclusion) : offset + exclusion + 1] = np.inf
    return sign * left.min()


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("name", SERIES)
def test_every_application_agrees_with_the_table(name, raw):
    series = SERIES[name]
    options = {"window": WINDOW, "raw": raw} | channels(series)
    check_profile(mspp.matrix_profile(series, **options), distances(series, 6, raw=raw))

    table = distances(series, WINDOW - 1, raw=raw)
    found = mspp.find_discords(series, top=4, **options)
    assert len(found) == 4
    check_greedy(found.i, found.score, table.min(axis=1), WINDOW - 1, -1)
    np.testing.assert_allclose(table[found.i, found.j], found.score, 1e-9, 1e-9)

    profile = distances(series, against=series[130 : 130 + WINDOW], raw=raw)[:, 0]
    found = mspp.find_matches(series, 130, top=5, **options)
    assert len(found) == 5
    check_greedy(found.i, found.score, profile, WINDOW - 1, 1)
    threshold = 1.3 * found.score[-1] + 1e-6
    found = mspp.find_matches(series, series[130 : 130 + WINDOW], threshold=threshold, **options)
    assert found.score[-1] <= threshold < check_greedy(found.i, found.score, profile, WINDOW - 1, 1)


@pytest.mark.parametrize("raw", [False, True])
def test_against_another_series_on_a_cluster(client, raw):
    series, other = SERIES["flat runs"], np.r_[SERIES["gaps"][:400], np.zeros(30)]
    options = {"window": WINDOW, "against": other, "raw": raw, "client": client}
    table = distances(series, against=other, raw=raw)
    check_profile(mspp.matrix_profile(series, **options), table)
    found = mspp.find_discords(series, **options)
    check_greedy(found.i, found.score, table.min(axis=1), WINDOW - 1, -1)
    assert mspp.find_matches(other, other[50:80], top=1, client=client).i.tolist() == [50]


@pytest.mark.parametrize("exclusion", [0, 100, 600])
def test_exclusion_sets_the_zone(exclusion):
    series, options = SERIES["repeats"], {"window": WINDOW, "exclusion": exclusion}
    table = distances(series, exclusion)
    check_profile(mspp.matrix_profile(series, **options), table)
    found = mspp.find_discords(series, top=2, **options)
    check_greedy(found.i, found.score, table.min(axis=1), exclusion, -1)
    ((i, j, score),) = mspp.find_motifs(series, top=1, **options)
    assert j - i > exclusion
    assert score == pytest.approx(table.min(), abs=1e-9)


def test_flat_windows_pair_as_in_stumpy():
    found = mspp.matrix_profile([0, 0, 0, 0, 0, 0, 0, 0, 1], window=4)
    assert found.j[:6].tolist() == [2, 3, 0, 1, 2, 3]
    assert found.score[:6].tolist() == [0, 0, 0, 0, 0, 2]


def test_a_motif_of_several_channels_is_close_in_all():
    series = WALK.copy()
    series[500:524], series[700:724, 0] = (
        series[100:124] * [2, 3, 4] + NOISE[:24] / 50,
        WALK[300:324, 0],
    )
    frame = pd.DataFrame(series, columns=list("abc"))
    assert next(iter(mspp.find_motifs(frame, window=WINDOW, columns="a")))[:2] == (300, 700)
    found = mspp.find_motifs(frame, window=WINDOW, columns="a,b,c", top=1)
    assert list(found) == [(100, 500, pytest.approx(distances(series, 23).min()))]
    shuffled = frame[["c", "a", "b"]][100:124]
    assert mspp.find_matches(frame, shuffled, columns="*", top=2).i.tolist() == [100, 500]


def test_discords_of_a_long_series_do_not_need_its_profile():
    random = np.random.default_rng(1)
    series = np.sin(np.arange(40_000) / 19) + random.normal(0, 0.02, 40_000)
    for place, size in (30_000, 1), (8_000, 0.6), (17_000, 0.3):
        series[place : place + 30] += size
    found = mspp.find_discords(series, window=300)
    assert found.report.plan == {"whole_profile": False}
    profile = mspp.matrix_profile(series, window=300, exclusion=299)
    check_greedy(found.i, found.score, profile.score, 299, -1)
    assert np.array_equal(found.j, profile.j[found.i])


def test_many_discords_of_noise_come_from_the_profile():
    series = np.random.default_rng(2).normal(size=12_000)
    found = mspp.find_discords(series, window=8, top=2000)
    assert found.report.plan == {"whole_profile": True}
    profile = mspp.matrix_profile(series, window=8, exclusion=7).score
    assert check_greedy(found.i[:50], found.score[:50], profile, 7, -1) == found.score[50]
    assert np.diff(np.sort(found.i)).min() >= 8


def test_the_anomaly_of_a_labelled_series_comes_first(real_data):
    found = mspp.find_discords(real_data("ucr_135.csv"), columns="value", window=100)
    assert found.i[0] <= 4198 < found.i[0] + 100 + 11
    assert found.time_i[0] == found.i[0]


LENGTHS = {"c": 200, "a": 10, "d": 150, "b": 260}
PARTS = dict(zip(LENGTHS, np.split(SERIES["flat runs"][:620], [200, 210, 360]), strict=True))
SITES = {"a": 1, "b": 1, "c": 1, "d": 2}


def long_table():
    """The rows of the sensors take turns."""
    frames = [
        pd.DataFrame({"time": range(len(own)), "sensor": name, "site": SITES[name], "value": own})
        for name, own in PARTS.items()
    ]
    return pd.concat(frames).sort_values("time", kind="stable", ignore_index=True)


@pytest.mark.parametrize(
    ("choice", "allows"),
    [
        ({}, lambda a, b: True),
        ({"within": "sensor"}, lambda a, b: a == b),
        ({"across": "sensor"}, lambda a, b: a != b),
        ({"within": "site"}, lambda a, b: SITES[a] == SITES[b]),
    ],
)
def test_many_series_in_one_table(choice, allows):
    names = [name for name in PARTS if LENGTHS[name] >= WINDOW]

    def table(exclusion):
        def block(a, b):
            own = distances(PARTS[a], exclusion, None if a == b else PARTS[b])
            return own + (0 if allows(a, b) else np.inf)

        return np.block([[block(a, b) for b in names] for a in names])

    def rows_of(found, end):
        starts = {"c": 0, "d": 177, "b": 304}
        return getattr(found, end) + [starts[name] for name in getattr(found, f"sensor_{end}")]

    options = {"window": WINDOW, "series_by": "sensor", "columns": "value"} | choice
    found, wanted = mspp.matrix_profile(long_table(), **options), table(6)
    assert np.array_equal(rows_of(found, "i"), np.arange(len(wanted)))
    np.testing.assert_allclose(found.score, wanted.min(axis=1), atol=1e-9)
    np.testing.assert_allclose(
        found.score, wanted[rows_of(found, "i"), rows_of(found, "j")], atol=1e-9
    )

    found, wanted = mspp.find_discords(long_table(), top=1, **options), table(WINDOW - 1)
    assert found.score[0] == pytest.approx(wanted.min(axis=1).max())
    found = mspp.find_motifs(long_table(), top=1, **options)
    assert found.score[0] == pytest.approx(wanted[rows_of(found, "i"), rows_of(found, "j")][0])
    assert found.score[0] == pytest.approx(wanted[wanted > 0].min())
    found = mspp.find_matches(long_table(), at="c:90", top=50, **options)
    assert set(found.sensor_i) == {name for name in names if allows("c", name)}


@pytest.mark.parametrize(
    ("function", "series", "options", "message"),
    [
        ("matrix_profile", [1, 2, np.inf, 4], {"window": 2}, "offset 2 .* infinite"),
        ("find_discords", [1, 2, 3], {"window": 4}, "longer than the 3 values"),
        ("find_discords", [1, 2, 3], {"window": "2h"}, "no times"),
        ("find_discords", [1, 2, 3], {"window": 2.5}, "whole number"),
        ("find_discords", [1, 2, 3], {"window": 2, "exclusion": -1}, "out of range"),
        ("find_matches", [1, 2, 3], {}, "need one shape"),
        ("find_matches", [1, 2, 3], {"query": [1, 2, 3, 4]}, "longer than the 3 values"),
        ("find_matches", [1, 2, 3], {"query": [1, 2], "window": 3}, "has 2 values, but window=3"),
        ("find_matches", [1, 2, 3], {"query": [1, np.nan]}, "query has a gap"),
        ("find_matches", [1, 2, 3], {"query": [1, -np.inf]}, "infinite"),
        ("find_matches", [1, 2, 3], {"query": 2, "window": 2}, "beyond the last window"),
        ("find_matches", WALK, {"query": WALK[:9, 0], "columns": "0,1"}, "has 2, and .* has 1"),
        ("find_matches", WALK[:, 0], {"query": WALK[:9]}, "has 1, and .* has 3"),
        ("find_motifs", WALK[:, 0], {"window": 5, "series_by": [1, 2]}, "each of the 900 values"),
    ],
)
def test_bad_input_names_the_cause(function, series, options, message):
    with pytest.raises(InputError, match=message):
        getattr(mspp, function)(series, **options)
