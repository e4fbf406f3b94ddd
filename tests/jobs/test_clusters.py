import io
import json
import os
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
import zarr

import mspp_dask
from mspp_dask import InputError
from mspp_dask.io.inputs import open_matrix
from mspp_dask.jobs import clusters
from mspp_dask.jobs.options import Cluster


def test_a_scheduler_gives_the_table_of_threads(mspp, client, points):
    zarr.create_array("points.zarr", data=points, chunks=(100, 32))
    # Not `write_scheduler_file`: JSON cannot hold the metrics of workers that have been busy.
    identity = client.scheduler_info() | {"workers": {}}
    Path("scheduler.json").write_text(json.dumps(identity))
    table = mspp("pairs points.zarr").stdout
    before = client.cluster.scheduler.transition_counter
    assert mspp(f"pairs points.zarr --scheduler {client.scheduler.address}").stdout == table
    assert client.cluster.scheduler.transition_counter > before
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


def test_a_job_may_outlast_the_wait_while_it_has_workers(client, monkeypatch):
    monkeypatch.setattr(clusters, "POLL_SECONDS", 0.02)
    with clusters.connect(Cluster(scheduler=client.scheduler.address, wait=0), print) as joined:
        assert joined.submit(lambda: time.sleep(0.2) or "done").result() == "done"


@pytest.mark.slow
def test_a_nightly_job_on_s3_and_local_workers(launch, points, closest):
    import s3fs
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    s3 = s3fs.S3FileSystem(endpoint_url=endpoint, key="dummy", secret="dummy-secret")
    environment = os.environ | {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_EC2_METADATA_DISABLED": "true",
        "FSSPEC_S3_ENDPOINT_URL": endpoint,
    }
    job = "pairs s3://night/a.zarr --top 8 -o s3://night/pairs.csv --state state --workers 2"
    try:
        s3.mkdir("night")
        assert launch("ingest points.npy s3://night/a.zarr", env=environment).wait() == 0
        assert "Found 8 pairs" in launch(job, env=environment).communicate()[1]
        assert "up to date" in launch(job, env=environment).communicate()[1]
        table = pd.read_csv(io.BytesIO(s3.cat("night/pairs.csv")))
        assert table[["i", "j"]].to_numpy().tolist() == closest(points, 8)
        assert b"dummy-secret" not in s3.cat("night/pairs.csv.report.json")
    finally:
        server.stop()
    outage = launch(job, env=environment | {"AWS_MAX_ATTEMPTS": "1"})
    assert outage.communicate()[1].startswith("Error: Cannot read s3://night/a.zarr")
    assert outage.returncode == 1


@pytest.mark.slow
def test_tls_comes_from_the_configuration_of_dask(
    mspp, spawn, launch, points, eventually, listening, monkeypatch
):
    from distributed import Security

    table, keys = mspp("pairs points.npy").stdout, Security.temporary()
    Path("cert.pem").write_text(keys.tls_ca_file)
    Path("key.pem").write_text(keys.tls_client_key)
    roles = ("scheduler", "worker", "client")
    tls = {role: {"cert": "cert.pem", "key": "key.pem"} for role in roles} | {"ca-file": "cert.pem"}
    comm = {"require-encryption": True, "tls": tls}
    Path("dask.json").write_text(json.dumps({"distributed": {"comm": comm}}))
    monkeypatch.setenv("DASK_CONFIG", "dask.json")

    out, err = launch("pairs points.npy --workers 1").communicate()
    assert out == table, err

    words = "--host 127.0.0.1 --dashboard-address 127.0.0.1:0 --scheduler-file at.json"
    running = [
        spawn(sys.executable, "-m", "dask", *f"{part} {words}".split(), stderr=None)
        for part in ("scheduler --port 0", "worker --nthreads 1")
    ]
    eventually(lambda: Path("at.json").exists() and "tls://" in Path("at.json").read_text())
    out, err = launch("pairs points.npy --scheduler at.json").communicate()
    assert out == table, err
    assert listening(*running) == {"127.0.0.1"}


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


@pytest.mark.parametrize("from_python", [False, True])
def test_an_adaptive_cluster_without_workers_scales_up(mspp, points, from_python):
    from distributed import Client, LocalCluster

    options = {"n_workers": 0, "processes": False, "protocol": "tcp", **clusters.LOOPBACK}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        cluster.adapt(maximum=1, interval="50ms")
        if from_python:
            assert len(mspp_dask.find_pairs(points, top=5, client=client)) == 5
        else:
            job = f"pairs points.npy --top 5 --scheduler {cluster.scheduler_address} --wait 20"
            assert mspp(job).stdout.count("\n") == 6


def test_the_port_of_a_dashboard_ends_the_job_within_the_wait(launch, client, points):
    port = client.cluster.scheduler.http_server.port
    process = launch(f"pairs points.npy --scheduler 127.0.0.1:{port} --wait 1")
    assert "dashboard" in process.communicate(timeout=25)[1]
    assert process.returncode == 1
