"""The commands on time series: their files, their plots, and what a state folder saves."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import mspp_dask
from mspp_dask.cli import parser
from mspp_dask.methods.diagonals import method
from mspp_dask.methods.exact import method as exact

VALUES = np.random.default_rng(0).normal(size=1800)
VALUES[200:290] = VALUES[1500:1620] = 0
TIMES = pd.date_range("2021-10-20", periods=len(VALUES), freq="15min", tz="Europe/Paris")
TABLES = {
    "values": (pd.DataFrame({"level": VALUES}), {}),
    "times": (pd.DataFrame({"time": TIMES, "level": VALUES}).drop([40, 1200]), {}),
    "sensors": (
        pd.DataFrame(
            {
                "time": np.arange(1800) // 3,
                "sensor": [*["a", "b", "c"] * 500, *["a", "b", "new"] * 100],
                "level": VALUES.reshape(3, -1).T.ravel(),
            }
        ),
        {"series_by": "sensor"},
    ),
}
TABLES["within"] = TABLES["sensors"][0], {"within": "sensor"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def mspp(line):
    result = CliRunner().invoke(parser.mspp, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.mark.parametrize("name", TABLES)
def test_appended_values_build_on_the_earlier_profile(name):
    table, options = TABLES[name]
    job = "profile in.csv --window 30 --state state -o out.parquet"
    job += "".join(f" --{key.replace('_', '-')} {value}" for key, value in options.items())
    for rows in 1200, 1203, len(table):
        table[:rows].to_csv("in.csv", index=False)
        assert ("Built on the profile" in mspp(job).stderr) == (rows > 1200)
    fresh = mspp_dask.matrix_profile("in.csv", window=30, **options).to_frame()
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet").astype(fresh.dtypes), fresh)
    assert "Nothing has changed" in mspp(job).stderr


def test_an_append_searches_only_the_pairs_with_a_new_window(monkeypatch):
    np.save("in.npy", VALUES[300:1400])
    mspp(job := "profile in.npy --window 30 --state state -o out.csv")
    np.save("in.npy", VALUES[300:1410])
    searched, step = [], method.Diagonals.step
    monkeypatch.setattr(exact, "SORT_POINT", 1e9)
    monkeypatch.setattr(
        method.Diagonals, "step", lambda *call: searched.append(call[2].pairs) or step(*call)
    )
    mspp(job)
    assert searched == [1071 * 10 + 45]


def test_a_changed_time_is_no_append():
    table = pd.DataFrame({"time": np.arange(400), "level": VALUES[300:700]})
    table.to_csv("in.csv", index=False)
    mspp(job := "profile in.csv --columns level --window 30 --state state -o out.csv")
    table.assign(time=table.time + (table.time > 99)).to_csv("in.csv", index=False)
    assert "Starting afresh" in mspp(job).stderr
    assert pd.read_csv("out.csv").score.isna().sum() == 30


def test_an_interrupted_profile_resumes(monkeypatch):
    """No setting chooses among the exact methods, or cuts a small search into steps."""
    np.save("in.npy", VALUES)
    job, steps, step = (
        "profile in.npy --window 30 --state state -o out.csv",
        [],
        method.Diagonals.step,
    )

    def failing(plan, *more):
        steps.append(plan.done)
        if steps == [0, 1, 2]:
            raise KeyboardInterrupt
        return step(plan, *more)

    monkeypatch.setattr(exact, "SORT_POINT", 1e9)
    monkeypatch.setattr(method, "steps_for", lambda cost: 4)
    monkeypatch.setattr(method.Diagonals, "step", failing)
    assert CliRunner().invoke(parser.mspp, job.split()).exit_code
    assert "Resumed after 2" in mspp(job).stderr
    assert steps == [0, 1, 2, 2, 3]
    assert np.allclose(
        pd.read_csv("out.csv").score, mspp_dask.matrix_profile(VALUES, window=30).score
    )


@pytest.mark.parametrize("command", ["profile", "discords", "motifs", "matches --at 7"])
def test_times_are_written_with_their_zone_and_plotted(command):
    from matplotlib import rc_context

    TABLES["times"][0].to_parquet("in.parquet", index=False)
    with rc_context({"svg.fonttype": "none"}):
        mspp(f"{command} in.parquet --window 6h -o out.csv --plot out.svg --html out.html")
    found, drawn = pd.read_csv("out.csv"), Path("out.svg").read_text()
    assert found.time_i.tolist() == TIMES[found.i].strftime("%Y-%m-%d %H:%M:%S%z").tolist()
    assert ">profile<" in drawn or ">distance to query<" in drawn
    assert f"{TIMES[found.i[found.score.idxmin()]]:%Y-%m-%d %H:%M:%S}" in drawn
