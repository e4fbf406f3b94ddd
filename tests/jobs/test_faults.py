"""What goes wrong in operation, on real processes."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import zarr

import mspp_dask
from mspp_dask import InputError
from mspp_dask.io.stores import write_store
from mspp_dask.jobs.clusters import local_client
from mspp_dask.jobs.compiling import NOTICE
from mspp_dask.jobs.planted import Planted

TALKATIVE = "from mspp_dask.cli import screens; screens.LOG_SECONDS = 0"


def names():
    return {path.name for path in Path().iterdir()}


def alive(processes):
    return [each for each in processes if each.is_running() and each.status() != "zombie"]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("faults") / "points.zarr"
    zarr.create_array(path, data=Planted(40_000, 64, 200).array(), chunks=(2000, 64))
    return path


@pytest.fixture(scope="module")
def slow_input(tmp_path_factory):
    """An exact search of this takes far longer than any test waits."""
    path = tmp_path_factory.mktemp("faults") / "noise.npy"
    np.save(path, np.random.default_rng(0).standard_normal((400_000, 96), np.float32))
    return path


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "stage", "partitions"),
    [
        ("hash", "pilot", None),
        ("hash", "encode", None),
        ("hash", "rounds", None),
        ("hash", "rounds", 3),
        ("hash", "rerank", None),
        ("scan", "scan", None),
        ("exact", "exact", None),
    ],
)
def test_a_worker_killed_in_any_stage_leaves_the_table_the_same(store, method, stage, partitions):
    options = {"top": 200, "method": method, "memory": "32MB", "partitions": partitions}
    expected = list(mspp_dask.find_pairs(store, **options))
    with local_client(2, 1) as client:
        victim = min(client.run(os.getpid).values())
        killed = []

        def kill_once(name, done, known):
            if name == stage and done >= min(1, known - 1) and not killed:
                killed.append(os.kill(victim, signal.SIGKILL))

        found = mspp_dask.find_pairs(store, client=client, progress=kill_once, **options)
    assert killed
    assert list(found) == expected


@pytest.mark.slow
@pytest.mark.parametrize("where", ["", "--workers 2"])
def test_a_killed_client_resumes_and_leaves_no_worker(mspp, launch, eventually, store, where):
    job = f"pairs {store} --top 200 --method hash"
    halt = (
        "from mspp_dask.jobs.state import Checkpoint as C\n"
        "C.save = lambda *given, save=C.save: (save(*given), input('saved\\n'))"
    )
    process = launch(f"{job} --state state -o pairs.csv {where}", first=halt, stdin=-1)
    assert process.stdout.readline() == "saved\n"
    children = process.children(recursive=True)
    process.kill()
    process.wait()
    eventually(lambda: not alive(children), seconds=10)
    assert names() == {"state"}
    assert "Resuming" in mspp(f"{job} --state state -o pairs.csv").stderr
    assert Path("pairs.csv").read_text() == mspp(job).stdout
    assert not list(Path("state").glob(".*"))


@pytest.mark.parametrize(
    ("number", "where"),
    [
        (signal.SIGINT, ""),
        pytest.param(signal.SIGTERM, "", marks=pytest.mark.slow),
        pytest.param(signal.SIGINT, "--workers 2", marks=pytest.mark.slow),
        pytest.param(signal.SIGTERM, "--workers 2", marks=pytest.mark.slow),
    ],
)
def test_a_signal_ends_everything_and_spares_the_earlier_output(
    launch, eventually, slow_input, number, where
):
    Path("pairs.csv").write_text("earlier")
    process = launch(f"pairs {slow_input} --method exact -o pairs.csv {where}", first=TALKATIVE)
    next(line for line in process.stderr if line.startswith("exact: 1 of"))
    children = process.children(recursive=True)
    # A terminal sends Ctrl-C to the whole group, and a scheduler signals the one process.
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    assert process.wait(10) == 128 + number
    eventually(lambda: not alive(children), seconds=5)
    said = process.stderr.read()
    assert f"Stopped by {number.name}." in said
    assert "Traceback" not in said
    assert names() == {"pairs.csv"}
    assert Path("pairs.csv").read_text() == "earlier"


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0.05, 0.4])
def test_ctrl_c_while_workers_start_is_quiet(launch, eventually, slow_input, delay):
    process = launch(f"pairs {slow_input} --method exact --workers 2")
    eventually(lambda: len(process.children()) == 3)  # With the tracker of semaphores.
    time.sleep(delay)
    children = process.children()
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=20) == ("", "Stopped by SIGINT.\n")
    assert process.returncode == 130
    eventually(lambda: not alive(children), seconds=5)


def test_a_job_outlives_the_reader_of_its_log(launch, points):
    process = launch("pairs points.npy -o pairs.csv", first=TALKATIVE)
    process.stderr.close()
    assert process.wait() == 0
    assert Path("pairs.csv").read_text().count("\n") == 101


def test_a_broken_connection_is_not_taken_for_a_reader_who_has_left(mspp, points, monkeypatch):
    def upload(batches, path):
        raise BrokenPipeError

    monkeypatch.setattr("mspp_dask.jobs.execute.write_table", upload)
    with pytest.raises(ConnectionError, match="Run the job again"):
        mspp("pairs points.npy -o pairs.csv")


@pytest.mark.slow
@pytest.mark.parametrize(("lost", "cause"), [("scheduler", "is gone"), ("worker", "no worker")])
def test_a_lost_cluster_ends_the_job(spawn, launch, free_port, slow_input, lost, cause):
    port, dask = str(free_port()), (sys.executable, "-m", "dask")
    loopback = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0")
    parts = {
        "scheduler": ("scheduler", "--port", port),
        "worker": ("worker", f"tcp://127.0.0.1:{port}", "--no-nanny", "--nthreads", "1"),
    }
    running = {
        name: spawn(*dask, *words, *loopback, stderr=subprocess.DEVNULL)
        for name, words in parts.items()
    }
    job = f"pairs {slow_input} --method exact --scheduler 127.0.0.1:{port} --wait 5 -o pairs.csv"
    process = launch(job, first=TALKATIVE)
    next(line for line in process.stderr if line.startswith("exact: 0 of"))
    running[lost].kill()
    assert process.wait(20) == 1
    said = process.stderr.read()
    assert cause in said
    assert "Traceback" not in said
    assert not names()


@pytest.mark.parametrize("state", ["", pytest.param("--state state", marks=pytest.mark.slow)])
def test_a_full_disk_is_a_failure_that_spares_the_earlier_output(mspp, launch, points, state):
    job = f"pairs points.npy -o pairs.csv {state}"
    mspp(f"{job} --threshold 3")
    earlier = Path("pairs.csv").read_text()
    quota = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))"
    process = launch(f"{job} --threshold 100", first=quota)
    said = process.communicate()[1]
    assert process.returncode == 1
    assert "Cannot write" in said
    assert "Traceback" not in said
    assert Path("pairs.csv").read_text() == earlier
    assert not list(Path().rglob(".*"))


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize("ours", [False, True])
def test_a_truncated_chunk_stops_the_job(mspp, client, points, ours, on_cluster):
    if ours:
        write_store("points.zarr", [points])
    else:
        zarr.create_array("points.zarr", data=points, chunks=(100, 32))
    chunk = Path("points.zarr", "values/c.0.0" if ours else "c/3/0")
    os.truncate(chunk, chunk.stat().st_size // 2)
    where = f"--scheduler {client.scheduler.address}" * on_cluster
    with pytest.raises(InputError, match=r"points\.zarr"):
        mspp(f"pairs points.zarr -o pairs.csv {where}")
    assert names() == {"points.npy", "points.zarr"}


@pytest.mark.slow
def test_a_cold_or_damaged_numba_cache_is_announced_and_filled(mspp, launch, points, tmp_path):
    job, environment = "pairs points.npy --method scan", os.environ | {"NUMBA_CACHE_DIR": "cache"}
    table = mspp(job).stdout

    def compiles(where=""):
        out, err = launch(f"{job} {where}", env=environment).communicate()
        assert out == table
        return err.count(NOTICE)

    assert compiles("--workers 1") == 1
    assert compiles() == 0
    for path in Path("cache").rglob("*.nb?"):
        os.truncate(path, path.stat().st_size // 2)
    assert compiles() == 1
    assert compiles() == 0


@pytest.mark.slow
def test_a_read_only_install_with_no_home_runs(mspp, launch, points):
    # Root ignores permissions, but nobody can make a folder where there is a file.
    package = Path(mspp_dask.__file__).parent
    shutil.copytree(package, "mspp_dask", ignore=shutil.ignore_patterns("__pycache__"))
    for module in list(Path("mspp_dask").rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    environment = {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull}
    check = "import os, mspp_dask; assert mspp_dask.__file__.startswith(os.getcwd())"
    job = "pairs points.npy --method scan"
    out, err = launch(job, first=check, env=environment).communicate()
    assert out == mspp(job).stdout
    assert NOTICE in err
