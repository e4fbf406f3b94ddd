import os
import sys
from pathlib import Path

import psutil
import pytest
import zarr

import mspp_dask
from mspp_dask import InputError
from mspp_dask.data.inputs import open_matrix
from mspp_dask.runs import clusters


def test_a_scheduler_gives_the_table_of_threads(mspp, client, points):
    zarr.create_array("points.zarr", data=points, chunks=(100, 32))
    client.write_scheduler_file("scheduler.json")
    table = mspp("pairs points.zarr").stdout
    before = len(client.cluster.scheduler.transition_log)
    assert mspp(f"pairs points.zarr --scheduler {client.scheduler.address}").stdout == table
    assert len(client.cluster.scheduler.transition_log) > before
    assert mspp("pairs points.zarr --scheduler scheduler.json").stdout == table


@pytest.mark.parametrize("content", ["", "{}", "tcp://127.0.0.1:1"])
def test_a_file_that_is_no_scheduler_file_is_refused(mspp, points, content):
    Path("scheduler.json").write_text(content)
    with pytest.raises(InputError, match="scheduler file"):
        mspp("pairs points.npy --scheduler scheduler.json")


def test_workers_of_another_version_are_refused(mspp, client, points):
    def pretend(version):
        import mspp_dask

        mspp_dask.__version__ = version

    worker = min(client.nthreads())
    client.run(pretend, "0.0.1", workers=[worker])
    try:
        with pytest.raises(InputError, match=f"{worker} has version 0.0.1 of mspp-dask"):
            mspp(f"pairs points.npy --scheduler {client.scheduler.address}")
    finally:
        client.run(pretend, mspp_dask.__version__, workers=[worker])


def test_workers_that_cannot_see_the_input_are_refused(client, points):
    # An fsspec memory store exists in this process only, like a disk that is not shared.
    zarr.create_array("memory://private/points.zarr", data=points, overwrite=True)
    matrix = open_matrix("memory://private/points.zarr")
    with pytest.raises(InputError, match=r"\(one of 2\) cannot read memory://private/points.zarr"):
        clusters.check_reading(client, "memory://private/points.zarr", matrix)


def test_too_few_workers_end_the_wait(mspp, client, points):
    with pytest.raises(ConnectionError, match="has 2 of 3 workers"):
        mspp(f"pairs points.npy --scheduler {client.scheduler.address} --workers 3 --wait 0.2")


def test_an_absent_scheduler_is_a_failure_worth_retrying(launch, points, free_port):
    environment = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "0.2s"}
    process = launch(f"pairs points.npy --scheduler 127.0.0.1:{free_port()}", env=environment)
    assert process.communicate()[1].startswith("Error: Cannot reach scheduler")
    assert process.returncode == 1


def test_the_demo_finds_its_pairs_on_a_cluster_that_listens_on_loopback(spawn, listening, tmp_path):
    words = [sys.executable, "-m", "mspp_dask.cli", "demo", "--size", "5000"]
    process = spawn(*words, env=os.environ | {"TMPDIR": str(tmp_path)})
    next(line for line in process.stderr if "on 2 worker processes" in line)
    assert listening(process) == {"127.0.0.1"}
    children = process.children(recursive=True)
    assert "Found 20 of the 20 planted pairs." in process.stderr.read()
    assert process.stdout.read().count(",true\n") == 20
    assert process.wait() == 0
    assert not list(tmp_path.rglob("*.zarr"))
    assert all(each.status() == "zombie" for each in psutil.wait_procs(children, 2)[1])
