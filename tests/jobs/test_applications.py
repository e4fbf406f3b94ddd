"""A new application gets state, appended rows, side files and a page from the shared code."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mspp_dask.apps.base import AppSettings, application
from mspp_dask.apps.result import Outcome, Table
from mspp_dask.cli.screens import Quiet
from mspp_dask.jobs.commands import Command
from mspp_dask.jobs.execute import execute
from mspp_dask.jobs.job import Job
from mspp_dask.settings import option


@dataclass(frozen=True, kw_only=True)
class SumSettings(AppSettings):
    count: str | None = option(None, Path, "Write how many rows were summed.", writes="file")


@pytest.fixture
def run():
    """Runs a command that sums each row in two steps, and returns the steps that it took."""
    steps, failing = [], []

    @application(SumSettings)
    def find_sums(call) -> Table:
        earlier = call.earlier({})
        rows = np.asarray(call.matrix.values[len(earlier.places) if earlier else 0 :])
        sums = [earlier.table["score"]] if earlier else []
        for name, half in zip(("first", "second"), np.array_split(rows, 2), strict=True):
            if (saved := call.checkpoint(name).load()) is None:
                if name in failing:
                    raise InterruptedError
                steps.append((name, len(half)))
                call.checkpoint(name).save(saved := {"sums": half.sum(axis=1)})
            sums.append(saved["sums"])
        call.write(call.settings.count, lambda path: Path(path).write_text(str(len(rows))))
        report = Outcome.begin(call.matrix, call.settings, call.executor)
        return Table({"score": np.concatenate(sums)}, report)

    command = Command("sums", "", "", "")
    vars(command)["application"] = find_sums.application
    given = {"input": "a.npy", "output": "a.csv", "html": "a.html", "count": "n", "state": "state"}

    def start(*fail_at):
        steps[:], failing[:] = [], fail_at
        execute(Job.build(command, given), Quiet())
        return list(steps)

    return start


def test_it_resumes_skips_and_builds_on_its_earlier_table(run):
    rows = np.arange(28.0).reshape(14, 2)
    np.save("a.npy", rows[:10])
    with pytest.raises(InterruptedError):
        run("second")
    assert not Path("n").exists()
    assert run() == [("second", 5)]
    assert not list(Path("state").glob("*checkpoint*"))
    assert run() == []
    np.save("a.npy", rows)
    assert run() == [("first", 2), ("second", 2)]
    assert pd.read_csv("a.csv").score.tolist() == rows.sum(axis=1).tolist()
    assert Path("n").read_text() == "4"
    assert "14 rows" in Path("a.html").read_text()
