import app_oracles as oracle
import numpy as np
import pytest

from mspp_dask import InputError, find_motifs
from mspp_dask.apps.series import motifs
from mspp_dask.search.sample import draw_sample


def walk(seed, length):
    return np.random.default_rng(seed).normal(size=length).cumsum()


def check(series, window, top, against=None, raw=False, **options):
    found = find_motifs(series, window=window, top=top, against=against, raw=raw, **options)
    wanted = oracle.motifs(series, window, top, against, raw)
    assert [pair[:2] for pair in found] == [pair[:2] for pair in wanted]
    np.testing.assert_allclose(found.score, [pair[2] for pair in wanted], rtol=1e-9, atol=1e-12)
    return found


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("two", [False, True])
def test_motifs_are_the_greedy_choice_around_gaps_and_flat_runs(raw, two):
    series, other = walk(0, 900), walk(1, 500)
    series[100:103], series[400:440], other[250] = np.nan, 0, np.nan
    found = check(series, 30, 6, other if two else None, raw)
    assert found.report.left_out["flat windows"] == list(range(400, 411))
    assert found.report.left_out["windows that touch a gap"] == list(range(71, 103))


@pytest.mark.parametrize("method", ["hash", "scan", "exact"])
def test_every_method_finds_them_within_the_recall(method):
    found = check(walk(2, 1200), 40, 4, method=method)
    assert found.report.method == method
    assert found.report.recall >= 0.999


def test_later_searches_go_on_where_a_list_of_shifts_ran_out(monkeypatch):
    monkeypatch.setattr(motifs, "MOST_PAIRS", 3)
    assert check(walk(3, 600), 25, 7).report.searches > 2


def test_a_series_with_room_for_fewer_gives_those():
    assert 0 < len(check(walk(4, 200), 30, 50)) <= 3
    assert len(find_motifs(walk(4, 50), window=30)) == 0
    assert len(find_motifs(np.zeros(100), window=10)) == 0


@pytest.mark.parametrize("raw", [False, True])
def test_a_run_of_zeros_does_not_hide_a_planted_repeat(raw):
    series = np.random.default_rng(5).normal(size=1000)
    series[300:500], series[800:820] = 0, series[50:70]
    found = find_motifs(series, window=20, top=1, raw=raw)
    assert list(found) == [(50, 800, 0.0)]
    assert len(found.report.left_out["flat windows"]) == 181


def test_two_planted_repeats_are_both_found():
    random = np.random.default_rng(6)
    series = random.normal(size=2000)
    series[1000:1060] = series[100:160]  # Its 21 shifts are all closer than the second repeat.
    series[1500:1540] = series[500:540] + random.normal(0, 0.1, 40)
    found = find_motifs(series, window=40, top=2)
    assert [pair[:2] for pair in found] == [(100, 1000), (500, 1500)]


def test_a_tiny_copy_is_at_distance_zero():
    series = np.random.default_rng(7).random(64)
    series[:8] = 1e-7 * series[-8:]
    ((i, j, distance),) = find_motifs(series, window=8, top=1)
    assert (i, j) == (0, 56)
    assert distance < 1e-13


def test_a_periodic_series_gives_windows_that_do_not_overlap():
    found = find_motifs(np.tile([0.0, 3, 1, 7, 2], 400), window=12, top=20)
    assert found.score.tolist() == [0] * 20
    assert np.diff(np.sort([*found.i, *found.j])).min() >= 12


@pytest.mark.parametrize("raw", [False, True])
def test_long_windows_are_right_beside_a_wild_value_and_under_an_offset(raw):
    series = walk(9, 1500) + 1e6
    series[700], series[900], series[1000:1150] = 1e9, np.nan, 1e6
    found = find_motifs(series, window=100, top=3, raw=raw, method="exact")
    wanted = oracle.motifs(series - 1e6, 100, 3, raw=raw)
    assert [pair[:2] for pair in found] == [pair[:2] for pair in wanted]


def test_a_long_series_is_sampled_all_over(monkeypatch):
    drawn = []

    def draw(*given):
        drawn.extend(draw_sample(*given))
        return drawn[-2:]

    monkeypatch.setattr("mspp_dask.search.problem.draw_sample", draw)
    find_motifs(walk(10, 80_000), window=1000, top=1)
    assert len(drawn) >= 2
    assert all(np.diff(np.sort(ids)).max() < 2000 for ids in drawn)


def test_on_a_cluster(client):
    check(walk(8, 1200), 100, 4, walk(9, 700), client=client)


@pytest.mark.parametrize(
    ("series", "options", "message"),
    [
        ([1, 2, 3], {}, "need a window"),
        ([1, 2, 3], {"window": 5}, "longer than the 3 values"),
        ([1, 2, np.inf, 4], {"window": 2}, "offset 2"),
        (np.ones((9, 2)), {"window": 2}, "2 series"),
    ],
)
def test_bad_input_names_the_cause(series, options, message):
    with pytest.raises(InputError, match=message):
        find_motifs(series, **options)


def test_offsets_count_the_gaps_of_a_real_series(real_data):
    series = np.load(real_data("ecg.npz"))["x"]
    start = max(0, np.flatnonzero(np.isnan(series))[0] - 700)
    found = check(series[start : start + 2000], 60, 3)
    assert found.report.left_out["windows that touch a gap"]


@pytest.mark.slow
def test_long_real_series_give_the_motifs_that_pyattimo_finds(real_data):
    power, ecg = (np.load(real_data(f"{name}.npz"))["x"] for name in ("power_gap", "ecg"))
    found = find_motifs(power[:500_000], window=600, top=1)
    assert list(found) == [(338481, 341278, pytest.approx(3.089441))]
    found = find_motifs(ecg[np.isfinite(ecg)][:1_000_000], window=1000, top=1)
    assert list(found) == [(723776, 796052, pytest.approx(0.4335138))]
