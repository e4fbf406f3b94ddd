"""What release 0.2.0 stored is reused, unless its answer may be wrong."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr

from mspp_dask.io import inputs
from mspp_dask.jobs import state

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


def test_a_new_option_is_a_change_unless_it_has_its_default(mspp):
    assert "missing_values was unset" in mspp(f"{JOB} --missing-values 0").stderr


def test_a_released_answer_that_may_be_wrong_is_worked_out_again(mspp):
    job = "dedup points.csv --metric pearson --chains --state dedup-state"
    assert "the answer of version 0.2.0 may be wrong" in mspp(job).stderr
    assert "Nothing has changed" in mspp(job).stderr


@pytest.mark.parametrize("fix", ["values", "names"])
def test_an_answer_is_worked_out_again_if_its_input_now_reads_differently(mspp, monkeypatch, fix):
    def read(*given, before=inputs._open):
        matrix = before(*given)
        return replace(matrix, **{fix: getattr(matrix, fix)[::-1]})

    monkeypatch.setattr(inputs, "_open", read)
    assert "has corrected how this input is read" in mspp(JOB).stderr


@pytest.mark.parametrize(
    ("job", "stands"),
    [
        ("network real.npy --top 5", True),
        ("network counts.npy --top 5", False),
        ("pairs counts.npy", True),
        ("pairs plain.zarr", True),
        ("pairs filled.zarr", False),
        ("pairs real.npy --against real.npy", True),
        ("seq pairs upper.fasta", True),
        ("seq pairs masked.fasta", False),
        ("seq search points.csv --format lines --query p1", True),
        ("motifs series.npy --window 5", True),
        ("motifs points.csv --columns a --window 5", False),
    ],
)
def test_only_the_answers_that_a_correction_touches_are_doubted(mspp, monkeypatch, job, stands):
    real = np.random.default_rng(0).normal(size=(60, 30))
    np.save("real.npy", real)
    np.save("series.npy", real[:, 0])
    np.save("counts.npy", np.rint(real**2 * 20))
    Path("upper.fasta").write_text(">a\nACGT\n>b\nCGTT\n")
    Path("masked.fasta").write_text(">a\nACgt\n>b\nCGTT\n")
    zarr.create_array("plain.zarr", data=real)
    zarr.create_array("filled.zarr", data=real, attributes={"missing_value": -9})
    with monkeypatch.context() as patch:
        patch.setattr(state, "__version__", "0.2.0")
        mspp(f"{job} --state state")
    assert ("Nothing has changed" if stands else "may be wrong") in mspp(
        f"{job} --state state"
    ).stderr
