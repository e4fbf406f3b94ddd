import numpy as np
import pandas as pd
import pytest

from mspp_dask import InputError, find_matches, find_motifs, matrix_profile

VALUES = np.random.default_rng(0).normal(size=200)
HOURS = pd.date_range("2021-03-01", periods=200, freq="h")


def saved(tmp_path, **columns):
    count = len(next(iter(columns.values())))
    pd.DataFrame(columns | {"value": VALUES[:count]}).to_csv(tmp_path / "in.csv", index=False)
    return tmp_path / "in.csv"


KEPT = np.delete(np.arange(200), [50, 51, 52])
TIMES = HOURS[KEPT]
FORMS = {
    "ISO": lambda path: saved(path, when=TIMES),
    "day first": lambda path: saved(path, when=TIMES.strftime("%d.%m.%Y %H:%M")),
    "month first": lambda path: saved(path, when=TIMES.strftime("%m/%d/%y %I:%M %p")),
    "two columns": lambda path: saved(path, Date=TIMES.strftime("%d/%m/%Y"), Time=TIMES.time),
    "date and hour": lambda path: saved(path, date=TIMES.strftime("%Y%m%d"), hour=TIMES.hour),
    "index": lambda path: pd.Series(VALUES[:197], TIMES, name="value"),
    "frame": lambda path: pd.DataFrame({"value": VALUES[:197], "at": TIMES}),
}


@pytest.mark.parametrize("form", FORMS)
def test_absent_rows_are_gaps_and_results_have_times(tmp_path, form):
    found = matrix_profile(FORMS[form](tmp_path), window="6h")
    wanted = matrix_profile(np.insert(VALUES[:197], 50, [np.nan] * 3), window=6)
    np.testing.assert_array_equal(found.score, wanted.score)
    assert np.array_equal(found.time_i, HOURS[:195])
    assert np.array_equal(found.time_j, HOURS[found.j].where(found.j >= 0), equal_nan=True)
    assert len(matrix_profile(FORMS[form](tmp_path), window=6, time="none", columns="value")) == 192


def test_times_that_are_numbers(tmp_path):
    found = matrix_profile(saved(tmp_path, **{"Time (s)": KEPT / 10}), window=6)
    np.testing.assert_allclose(found.time_i, np.arange(195) / 10)
    path = saved(tmp_path, unix=TIMES.asi8 // 10**9)
    found = matrix_profile(path, window="6h", time="unix", time_format="s")
    assert found.time_i.tolist() == HOURS[:195].tz_localize("UTC").tolist()


@pytest.mark.parametrize("step", ["MS", "ME", "QE", "YS", "W"])
def test_steps_of_the_calendar(step):
    times = pd.date_range("1990-01-01", periods=40, freq=step)
    found = matrix_profile(pd.Series(VALUES[:39], times.delete(20)), window=4)
    assert np.array_equal(found.time_i, times[:37])
    assert np.flatnonzero(found.j < 0).tolist() == [17, 18, 19, 20]


@pytest.mark.parametrize("start", ["2021-03-27", "2021-10-30"])
@pytest.mark.parametrize("step", ["20min", "1h", "1D"])
def test_a_change_of_daylight_saving_time_is_no_gap(tmp_path, start, step):
    times = pd.date_range(start, periods=200, freq=step, tz="Europe/Paris")
    wanted, zone = matrix_profile(VALUES, window=6), {"timezone": "Europe/Paris"}
    for data, options in [
        (lambda: pd.Series(VALUES, times), {}),
        (lambda: saved(tmp_path, time=times), zone if step == "1D" else {}),
        (lambda: saved(tmp_path, time=times.tz_localize(None)), zone),
    ]:
        found = matrix_profile(data(), window=6 * pd.Timedelta(step), **options)
        assert np.array_equal(found.score, wanted.score)
        assert found.time_i.tolist() == times[:195].tolist()


def changed(row, time):
    return HOURS.delete(row).insert(row, pd.Timestamp(time))


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (changed(30, HOURS[29]), "line 32, the times of the rows repeat"),
        (changed(30, "2021-02-01"), "line 32, the times are out of order"),
        (changed(30, HOURS[30] + pd.Timedelta("7min")), "line 32, the times are irregular"),
        (changed(199, "2201-01-01"), "line 201, the time jumps"),
        (HOURS.astype(str).where(HOURS[30] != HOURS, "soon"), "line 32, 'soon' in time is no time"),
        (HOURS[:20].strftime("%d/%m/%Y %H:%M"), "line 2, .* the day or the month first"),
        (pd.date_range("2021-10-31", periods=9, freq="h", tz="CET").tz_localize(None), "timezone"),
        (pd.bdate_range("2021-01-01", periods=60), "Every window .* touches a gap"),
    ],
)
def test_faulty_times_name_their_line(tmp_path, times, message):
    with pytest.raises(InputError, match=message):
        find_motifs(saved(tmp_path, time=times), window=6)


def test_a_duration_must_be_whole_steps():
    with pytest.raises(InputError, match="steps of 1h"):
        find_motifs(pd.Series(VALUES, HOURS), window="90min")


def test_the_date_and_the_time_of_a_household(real_data):
    path = real_data("as_saved/household_power_consumption.txt")
    found = find_matches(path, 4871, window="2h", columns="Global_active_power", top=2)
    assert found.i.tolist() == [4871, 13978]
    assert found.time_i[0] == np.datetime64("2006-12-16T17:24") + 4871
