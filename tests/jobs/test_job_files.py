import shutil
from datetime import date
from pathlib import Path

import pandas as pd
import pytest

from mspp_dask import InputError
from mspp_dask.io.stores import write_store
from mspp_dask.jobs.jobfiles import load_job

ROOT = Path(__file__).parents[2]
START = "command: pairs\ninput: points.npy\n"


def load(text, **overrides):
    Path("jobs").mkdir()
    Path("jobs/job.yaml").write_text(text)
    return load_job("jobs/job.yaml", overrides, date(2030, 1, 31)).values


def test_paths_follow_the_file_and_the_date():
    values = load(
        START + "against: s3://b/{date:%Y/%m}.zarr\noutput: '{date}.csv'\nscheduler: dask.json",
        state="here",
    )
    assert values["input"] == "jobs/points.npy"
    assert values["against"] == "s3://b/2030/01.zarr"
    assert values["output"] == "jobs/2030-01-31.csv"
    assert values["scheduler"] == "jobs/dask.json"
    assert values["state"] == "here"


@pytest.mark.parametrize(
    ("line", "name", "value"),
    [
        ("top: 1e3", "top", 1000),
        ("top: '010'", "top", 10),
        ("top: 010", "top", 10),
        ("top: 50_000", "top", 50_000),
        ("top: null", "top", 100),
        ("threshold: 1e-3", "threshold", 0.001),
        ("log1p: yes", "log1p", True),
        ("log1p: False", "log1p", False),
        ("min-nonzero: 3", "min_nonzero", 3),
        ("columns: [a, b]", "columns", ("a", "b")),
        ("columns: 4:9", "columns", "4:9"),
        ("header: no", "header", "no"),
        ("scheduler: head:8786", "scheduler", "head:8786"),
    ],
)
def test_values_mean_what_they_do_on_a_command_line(line, name, value):
    assert load(START + line)[name] == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a job file"),
        ("- pairs", "not a job file"),
        ("input: x.npy", "no command"),
        ("command: pair", "Did you mean 'pairs'"),
        ("command: pairs", "needs input"),
        (START + "treshold: 1", "job.yaml: Unknown key 'treshold'. Did you mean 'threshold'"),
        (START + "top: 1\ntop: 2", "Line 4 gives top a second time"),
        (START + "threshold:", "Line 3 gives threshold no value"),
        (START + "scheduler: head:87860", "no valid port"),
        (START + "top: many", "not a whole number"),
        (START + "recall: 0,99", "not a number"),
        (START + "log1p: ''", "true or false"),
        (START + "output: {date}.csv", "Line 3 .* quotes"),
        (START + "output: a{day}.csv", "only {date}"),
        (START + "output: [a.csv]", "one value"),
        (START + "memory: [1GB]", "one value"),
        (START + "options:\n  top: 3", "Line 3 nests"),
    ],
)
def test_a_wrong_file_is_named_with_its_fault(text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize("options", ["", "--dry-run"])
def test_a_wrong_suffix_is_refused_before_its_folder_is_made(mspp, points, options):
    Path("job.yaml").write_text(START + "output: new/pairs.doc")
    with pytest.raises(InputError, match="no output format"):
        mspp(f"run job.yaml {options}")
    assert not Path("new").exists()


def test_a_job_cannot_write_over_its_own_file(mspp, points):
    Path("job.yaml").write_text(START + "html: job.yaml")
    with pytest.raises(InputError, match="damage the job file"):
        mspp("run job.yaml")


@pytest.mark.parametrize(
    ("name", "options", "output", "rows"),
    [
        pytest.param("local", "", "pairs.csv", 100, marks=pytest.mark.slow),
        ("local", "--scheduler {}", "pairs.csv", 100),
        ("cluster", "--scheduler {}", "correlated.parquet", 8),
        ("nightly", "--date 2030-01-31", "2030-01-31/pairs.parquet", 1000),
    ],
)
def test_the_examples_run(mspp, client, points, closest, name, options, output, rows):
    shutil.copytree(ROOT / "configs", "configs")
    write_store("points.zarr", [points])
    mspp(f"run configs/{name}.yaml {options.format(client.scheduler.address)}")
    table = (pd.read_csv if output.endswith("csv") else pd.read_parquet)(f"results/{output}")
    assert len(table) == rows
    assert sorted(table[["i", "j"]][:8].to_numpy().tolist()) == sorted(closest(points, 8))
