import contextlib
import socket
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from click.testing import CliRunner

from mspp_dask.cli import parser
from mspp_dask.jobs.planted import Planted


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def mspp():
    """Runs a command line in this process. Errors are raised, not turned into exit codes."""

    def invoke(line):
        result = CliRunner().invoke(parser.mspp, line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    return invoke


@pytest.fixture
def spawn():
    """Starts a process, and ends it and its children when the test ends."""
    started = []

    def start(*words, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(psutil.Popen(words, start_new_session=True, **pipes | options))
        return started[-1]

    yield start
    for process in reversed(started):
        with process, contextlib.suppress(psutil.NoSuchProcess):
            for each in [*process.children(recursive=True), process]:
                each.kill()


@pytest.fixture
def launch(spawn):
    """Starts a command line as a process of its own, after the statements `first`."""

    def start(line, first="", **options):
        program = f"{first}\nfrom mspp_dask.cli import main\nmain()"
        return spawn(sys.executable, "-c", program, *line.split(), **options)

    return start


@pytest.fixture
def points():
    """The rows of points.npy."""
    rows = Planted(600, 32, 8).array()
    np.save("points.npy", rows)
    return rows


@pytest.fixture
def closest():
    """The naive answer, as a list of [i, j]."""

    def find(rows, top):
        from scipy.spatial.distance import pdist

        order = np.argsort(pdist(rows.astype(float)), kind="stable")[:top]
        return np.transpose(np.triu_indices(len(rows), 1))[order].tolist()

    return find


@pytest.fixture
def free_port():
    def find():
        with socket.create_server(("127.0.0.1", 0)) as server:
            return server.getsockname()[1]

    return find


@pytest.fixture
def eventually():
    def wait(condition, seconds=90):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.05)

    return wait


@pytest.fixture
def listening():
    """The addresses on which some processes and their children accept connections."""

    def find(*processes):
        family = [each for one in processes for each in (one, *one.children(recursive=True))]
        sockets = [each for process in family for each in process.net_connections()]
        return {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}

    return find
