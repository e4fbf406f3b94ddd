import json
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr

from mspp_dask.jobs import state
from mspp_dask.jobs.failures import StateInUse
from mspp_dask.jobs.planted import Planted
from mspp_dask.search.search import Search
from mspp_dask.spaces.base import Space

JOB = "pairs points.npy --top 12 --state state -o pairs.csv"
HASHED = "pairs points.npy --top 300 --method hash --state state -o pairs.csv"


def pairs(path="pairs.csv"):
    return pd.read_csv(path)[["i", "j"]].to_numpy().tolist()


@pytest.fixture
def forbid_search(monkeypatch):
    return lambda: monkeypatch.delattr(Search, "__init__")


@pytest.fixture
def interrupt(mspp, monkeypatch):
    """Runs a command line as far as its first checkpoint."""
    save = state.Checkpoint.save

    def save_and_fail(self, arrays):
        save(self, arrays)
        raise InterruptedError

    def run(line):
        with monkeypatch.context() as patch, pytest.raises(InterruptedError):
            patch.setattr(state.Checkpoint, "save", save_and_fail)
            mspp(line)

    return run


@pytest.fixture
def encoded(monkeypatch):
    """The height of each block that a job with state encodes."""
    heights, encode = [], Space.encode
    monkeypatch.setattr(
        Space,
        "encode",
        lambda space, block, code: heights.append(len(block)) or encode(space, block, code),
    )
    return heights


def test_an_unchanged_job_ends_at_once_whatever_its_resources(mspp, points, forbid_search):
    mspp(JOB)
    written = Path("pairs.csv").stat().st_mtime_ns
    forbid_search()
    assert "up to date" in mspp(f"{JOB} --memory 1GB --workers 2").stderr
    assert Path("pairs.csv").stat().st_mtime_ns == written


def test_a_search_that_another_version_began_starts_again(mspp, points, interrupt, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(state, "__version__", "0.2.0")
        interrupt(JOB)
    assert "Not resuming the unfinished run: version 0.2.0" in mspp(JOB).stderr


def test_a_lost_edited_or_renamed_output_comes_from_the_state(mspp, points, forbid_search):
    np.savez("named.npz", x=points, names=[f"={k}" for k in range(600)])
    job = "pairs named.npz --state state"
    table = mspp("pairs named.npz").stdout
    mspp(f"{job} -o monday.csv --html monday.html")
    forbid_search()
    mspp(f"{job} -o tuesday.csv --html tuesday.html")
    assert Path("tuesday.csv").read_text() == table
    assert Path("tuesday.html").read_text() == Path("monday.html").read_text()
    assert json.loads(Path("tuesday.csv.report.json").read_text())["reused"]
    for spoil in (Path.unlink, lambda path: path.write_text("edited")):
        spoil(Path("tuesday.csv"))
        mspp(f"{job} -o tuesday.csv --html tuesday.html")
        assert Path("tuesday.csv").read_text() == table
    assert mspp(job).stdout == table


def test_an_output_that_fails_costs_no_second_search(mspp, points, monkeypatch, forbid_search):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("mspp_dask.jobs.execute.write_table", lambda *given: 1 / 0)
        mspp(JOB)
    forbid_search()
    mspp(JOB)
    assert len(pairs()) == 12


def test_a_table_does_not_stand_in_for_a_graph(mspp, points):
    mspp("network points.npy --top 5 --state state -o edges.csv")
    assert "no copy" in mspp("network points.npy --top 5 --state state -o net.graphml").stderr
    assert Path("net.graphml").read_text().count("<edge ") == 5


def test_an_empty_answer_is_kept_too(mspp, points):
    job = "pairs points.npy --threshold 0 --state state"
    assert mspp(job).stdout == mspp(job).stdout == "i,j,score\n"


@pytest.mark.parametrize("rows", [0, 2])
def test_the_kept_table_reads_back_with_its_types(rows):
    columns = {"i": [3, 4], "score": [0.1, np.inf], "keep": [True, False], "name": ["=é", None]}
    table = {name: np.array(values)[:rows] for name, values in columns.items()}
    kept = state.State(Path(), {}, print)
    kept.keep([table])
    (batch,) = kept.batches()
    for name, column in table.items():
        assert (batch[name].dtype, batch[name].tolist()) == (column.dtype, column.tolist())


def test_a_command_with_an_output_of_its_own_is_skipped_or_redone(mspp, points):
    mspp("ingest points.npy a.zarr --state state")
    assert "up to date" in mspp("ingest points.npy a.zarr --state state").stderr
    assert "running the command again" in mspp("ingest points.npy b.zarr --state state").stderr
    assert mspp("pairs b.zarr").stdout == mspp("pairs points.npy").stdout


def test_a_changed_setting_starts_afresh(mspp, points, closest):
    mspp(JOB)
    assert "Starting afresh: top was 12 and is now 13." in mspp(f"{JOB} --top 13").stderr
    assert pairs() == closest(points, 13)


@pytest.mark.parametrize("extra", [0, 50])
def test_a_changed_value_starts_afresh_even_beside_new_rows(mspp, points, closest, extra):
    mspp(JOB)
    points[301] = points[5]
    points = np.vstack([points, Planted(50, 32, 1, seed=1).array()[:extra]])
    np.save("points.npy", points)
    assert "Starting afresh: input has changed" in mspp(JOB).stderr
    assert pairs() == closest(points, 12)


def test_appended_rows_are_searched_against_all_night_after_night(mspp, points, closest):
    store = zarr.create_array("points.zarr", data=points, chunks=(128, 32))
    job = JOB.replace(".npy", ".zarr")
    mspp(job)
    for night in (1, 2):
        new = Planted(30, 32, 1, seed=night).array()
        new[7] = store[40 * night] + 0.01 * night
        rows = store.shape[0]
        store.append(new)
        assert f"appended to the first {rows}" in mspp(job).stderr
        assert pairs() == closest(store[:], 12)
    assert "up to date" in mspp(job).stderr


@pytest.mark.parametrize(
    "question",
    ["--threshold 5", "--neighbors 2", "--metric pearson --absolute", "--distinct", "--top 200000"],
)
def test_appending_gives_the_fresh_table_for_every_question(mspp, points, question):
    points[590], points[595], points[20] = points[3], points[591], points[10]
    points[7, 0] = points[580, 1] = np.nan
    job = f"pairs points.npy --recall 1 {question}"
    np.save("points.npy", points[:550])
    mspp(f"{job} --state state")
    np.save("points.npy", points)
    grown = mspp(f"{job} --state state")
    assert "Built on the answer for the first 550" in grown.stderr
    assert grown.stdout == mspp(job).stdout


def test_a_grown_answer_claims_no_more_recall_than_the_earlier_one(mspp, points):
    np.save("points.npy", points[:599])
    mspp(HASHED)
    earlier = json.loads(Path("pairs.csv.report.json").read_text())["recall"]
    np.save("points.npy", np.vstack([points[:599], np.full((1, 32), np.nan, np.float32)]))
    mspp(HASHED)  # The new row is left out, so nothing can be missed among its pairs.
    assert json.loads(Path("pairs.csv.report.json").read_text())["recall"] == earlier < 1


def test_a_dry_run_says_what_the_state_is_worth(mspp, points):
    assert "no answer yet" in mspp(f"{JOB} --dry-run").stdout
    mspp(JOB)
    assert "up to date" in mspp(f"{JOB} --dry-run").stdout
    assert "top was 12" in mspp(f"{JOB} --top 5 --dry-run").stdout
    np.save("points.npy", np.vstack([points, points[:3] + 1]))
    assert "3 rows were appended" in mspp(f"{JOB} --dry-run").stdout


@pytest.mark.parametrize("options", ["--method paper", "--rounds 3", "--against other.npy"])
def test_some_answers_cannot_grow(mspp, points, options):
    np.save("other.npy", points[:50] + 1)
    np.save("points.npy", points[:500])
    mspp(f"{JOB} {options}")
    np.save("points.npy", points)
    assert "Starting afresh: rows were appended" in mspp(f"{JOB} {options}").stderr
    assert Path("pairs.csv").read_text() == mspp(f"pairs points.npy --top 12 {options}").stdout


DAMAGE = {
    "emptied": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "flipped": lambda content: content[:300] + bytes([content[300] ^ 1]) + content[301:],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["mspp-state.json", "mspp-table.parquet"])
def test_a_damaged_answer_is_worked_out_again(mspp, points, closest, name, damage):
    mspp(JOB)
    Path("pairs.csv").unlink()
    path = Path("state", name)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert f"{name} is damaged" in mspp(JOB).stderr
    assert pairs() == closest(points, 12)


def test_state_of_another_format_is_not_used(mspp, points, monkeypatch):
    mspp(JOB)
    monkeypatch.setattr(state, "FORMAT", 2)
    assert "the state has format 1" in mspp(JOB).stderr


def test_an_interrupted_search_resumes_to_the_same_table(mspp, points, interrupt):
    interrupt(HASHED)
    assert not Path("pairs.csv").exists()
    assert "Resuming" in mspp(f"{HASHED} --memory 64MB").stderr
    assert Path("pairs.csv").read_text() == mspp(HASHED.partition(" --state")[0]).stdout
    assert not Path("state/mspp-checkpoint.npz").exists()


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_is_not_resumed(mspp, points, interrupt, closest, damage):
    interrupt(HASHED)
    path = Path("state/mspp-checkpoint.npz")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert "checkpoint is damaged" in mspp(HASHED).stderr
    assert pairs()[:8] == closest(points, 8)


def test_a_checkpoint_serves_only_its_own_job(mspp, points, interrupt, closest):
    interrupt(HASHED)
    np.save("points.npy", points[::-1])
    assert "Not resuming the unfinished run: input has changed" in mspp(HASHED).stderr
    assert pairs()[:8] == closest(points[::-1], 8)


def test_a_resumed_search_does_not_encode_again(mspp, points, interrupt, encoded):
    mspp(f"{HASHED} --state other")
    unbroken = sum(encoded)
    interrupt(HASHED)
    mspp(HASHED)
    assert sum(encoded) == 2 * unbroken > 0


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize("damage", [None, *DAMAGE])
def test_only_appended_rows_are_encoded_unless_the_codes_are_damaged(
    mspp, client, points, closest, encoded, damage, on_cluster
):
    job = f"{JOB} --method hash" + f" --scheduler {client.scheduler.address}" * on_cluster
    np.save("points.npy", points[:590])
    mspp(job)
    (codes,) = Path("state/mspp-codes").glob("*/*")
    codes.write_bytes(DAMAGE.get(damage, bytes)(codes.read_bytes()))
    points[595] = points[3] + 0.01
    np.save("points.npy", points)
    encoded.clear()
    assert ("Encoding all rows again" in mspp(job).stderr) == bool(damage)
    assert pairs() == closest(points, 12)
    # The new rows' codes may be shelved while the damage is being found, and are then reused.
    assert on_cluster or max(encoded) in ((590, 600) if damage else (10,))


def test_codes_of_a_changed_input_are_dropped(mspp, points, closest):
    mspp(f"{JOB} --method hash")
    points[595] = points[3] + 0.01
    np.save("points.npy", points)
    mspp(f"{JOB} --method hash")
    assert pairs() == closest(points, 12)
    assert len(list(Path("state/mspp-codes").glob("*/*"))) == 1


def test_a_lock_lasts_as_long_as_its_process(mspp, launch, points):
    hold = "from mspp_dask.jobs import execute; execute._reuse = lambda *_: input('held\\n')"
    holder = launch(JOB, first=hold, stdin=-1)
    assert holder.stdout.readline() == "held\n"
    second = launch(JOB)
    assert "Another run is using the state" in second.communicate()[1]
    assert second.returncode == 75
    with pytest.raises(StateInUse):
        mspp(JOB)
    holder.kill()
    assert holder.wait() == -signal.SIGKILL
    mspp(JOB)
    assert len(pairs()) == 12
