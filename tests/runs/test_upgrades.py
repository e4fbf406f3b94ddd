"""What release 0.2.0 stored is reused, unless its answer may be wrong."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

RELEASED = Path(__file__).parents[1] / "fixtures/0.2.0/state"
JOB = "pairs points.csv --top 5 --state pairs-state -o pairs.csv"


@pytest.fixture(autouse=True)
def released(in_empty_folder):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True, copy_function=shutil.copyfile)


def report(folder=Path()):
    return json.loads((folder / "pairs.csv.report.json").read_text())


def test_a_released_answer_is_reused_whole(mspp):
    Path("pairs.csv").unlink()
    assert "Nothing has changed" in mspp(JOB).stderr
    assert Path("pairs.csv").read_text() == (RELEASED / "pairs.csv").read_text()
    old, new = report(RELEASED), report()
    assert new.pop("reused")
    assert new.pop("settings").items() >= old.pop("settings").items()
    assert new == old
    assert "up to date" in mspp(JOB).stderr


def test_a_released_answer_of_an_application_is_reused(mspp):
    done = mspp("outliers points.csv --top 3 --state outliers-state")
    assert "Nothing has changed" in done.stderr
    assert [line.split(",")[0] for line in done.stdout.split()] == ["i", "39", "36", "27"]


def test_appended_rows_build_on_a_released_answer(mspp):
    with Path("points.csv").open("a") as file:
        file.write(Path("points.csv").read_text().split()[8].replace("p7", "p40") + "\n")
    assert "Built on the answer for the first 40 points" in mspp(JOB).stderr
    assert pd.read_csv("pairs.csv").name_j[0] == "p40"
    assert Path("pairs.csv").read_text() == mspp("pairs points.csv --top 5").stdout


def test_a_report_has_every_key_of_a_released_one(mspp):
    mspp("pairs points.csv --top 5 -o pairs.csv")
    old, new = report(RELEASED), report()
    assert {key: type(new[key]) for key in old} == {key: type(old[key]) for key in old}
    assert new["format"] == old["format"]
