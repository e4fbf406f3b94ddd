"""Inputs that change between runs or during one, and inputs on a web server."""

import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr

import mspp_dask
from mspp_dask.cli import screens

JOB = "--top 5 --state state -o pairs.csv"


def replace_points(rows):
    np.save("next.npy", rows)
    Path("next.npy").replace("points.npy")


@pytest.fixture
def once():
    """Makes a progress callback that does something the first time that it is called."""

    def make(action):
        waiting = [action]
        return lambda *progress: waiting and waiting.pop()()

    return make


@pytest.mark.parametrize("state", ["", "--state state"])
@pytest.mark.parametrize("command", ["pairs", "pairs --method hash", "outliers", "dedup"])
def test_an_input_replaced_during_a_run_gives_no_answer(
    mspp, points, once, monkeypatch, command, state
):
    monkeypatch.setattr(screens.Log, "progress", once(lambda: replace_points(points[::-1])))
    with pytest.raises(OSError, match="changed while it was being read"):
        mspp(f"{command} points.npy -o pairs.csv {state}")
    assert {path.name for path in Path().rglob("*") if path.is_file()} <= {
        "points.npy",
        "mspp.lock",
    }


@pytest.mark.parametrize("job", ["network --nodes a.csv -o a.graphml", "cluster --centroids a.csv"])
def test_no_side_file_comes_from_a_replaced_input(mspp, points, once, monkeypatch, job):
    monkeypatch.setattr(screens.Log, "progress", once(lambda: replace_points(points[::-1])))
    with pytest.raises(OSError, match="changed while"):
        mspp(f"{job} points.npy")
    assert list(Path().iterdir()) == [Path("points.npy")]


def test_a_replaced_input_is_a_failure_worth_retrying(launch, points):
    swap = (
        "import os, shutil; from mspp_dask.cli import screens\n"
        "screens.Log.progress = lambda *_: os.replace(shutil.copy('points.npy', 'b'), 'points.npy')"
    )
    process = launch("pairs points.npy", first=swap)
    out, err = process.communicate()
    assert (process.returncode, out) == (1, "")
    assert "Traceback" not in err


@pytest.mark.parametrize("shorter", [False, True])
@pytest.mark.parametrize(
    "function", ["find_pairs", "stream_pairs", "find_outliers", "find_network"]
)
def test_python_notices_a_replaced_input(points, once, function, shorter):
    progress = once(lambda: replace_points(points[:10] if shorter else points[::-1]))
    with pytest.raises(OSError, match="changed while"):
        list(getattr(mspp_dask, function)("points.npy", progress=progress))


def test_a_matrix_does_not_outlive_its_file(points):
    matrix = mspp_dask.open_matrix("points.npy")
    replace_points(points[::-1])
    with pytest.raises(OSError, match="changed while"):
        mspp_dask.find_pairs(matrix)


def test_an_open_store_that_is_written_to_is_noticed(points, once):
    store = zarr.create_array("points.zarr", data=points, chunks=(100, 32))
    with pytest.raises(OSError, match="changed while"):
        mspp_dask.find_pairs(store, progress=once(lambda: store.__setitem__(5, 0)))


def test_new_permissions_during_a_run_are_no_change(points, once, closest):
    found = mspp_dask.find_pairs(
        "points.npy", top=5, progress=once(lambda: Path("points.npy").chmod(0o600))
    )
    assert [[i, j] for i, j, _ in found] == closest(points, 5)


def test_rows_appended_during_a_run_are_left_for_the_next(mspp, points, once, monkeypatch):
    store = zarr.create_array("points.zarr", data=points, chunks=(128, 32))
    monkeypatch.setattr(screens.Log, "progress", once(lambda: store.append(points[7:8])))
    assert "Read 600 points" in mspp(f"pairs points.zarr {JOB}").stderr
    assert "appended to the first 600" in mspp(f"pairs points.zarr {JOB}").stderr
    assert pd.read_csv("pairs.csv").j[0] == 600


def mount():
    """What Kubernetes does to a volume: it gives every file its group and mode again."""
    for path in Path().rglob("*"):
        os.chown(path, -1, path.stat().st_gid)
        path.chmod(path.stat().st_mode | 0o060)


@pytest.fixture
def wide():
    """More values than are ever hashed row by row, and more bytes than a small file has."""
    return np.random.default_rng(0).standard_normal((260, 2**14), np.float32)


@pytest.mark.parametrize("job", ["pairs wide.npy", "pairs wide.zarr", "outliers wide.zarr"])
def test_a_new_owner_or_mode_is_no_change_but_a_hidden_edit_is(mspp, wide, job):
    np.save("wide.npy", wide)
    zarr.create_array("wide.zarr", data=wide, chunks=(64, 2**14), compressors=None)
    mspp(f"{job} {JOB}")
    mount()
    assert "up to date" in mspp(f"{job} {JOB}").stderr
    for path in (Path("wide.npy"), Path("wide.zarr/c/1/0")):
        before = path.stat()
        with path.open("r+b") as file:
            file.seek(2**21)
            file.write(bytes(4))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "Starting afresh" in mspp(f"{job} {JOB}").stderr


def test_appended_rows_are_known_after_a_mount(mspp, wide):
    store = zarr.create_array("wide.zarr", data=wide, chunks=(64, 2**14), compressors=None)
    mspp(f"pairs wide.zarr {JOB}")
    store.append(wide[:2] + 1)
    mount()
    assert "appended to the first 260" in mspp(f"pairs wide.zarr {JOB}").stderr


def test_a_store_that_was_written_is_known_after_a_mount(mspp, points):
    mspp(job := "ingest points.npy points.zarr --state state")
    mount()
    assert "up to date" in mspp(job).stderr


class Site(SimpleHTTPRequestHandler):
    """Serves the working folder. Paths under /signed need a key, and /bare sends no headers."""

    def do_GET(self, answer=SimpleHTTPRequestHandler.do_GET):
        if self.path.startswith("/signed") and not self.path.endswith("?key=abc.def"):
            return self.send_error(403)
        self.bare = self.path.startswith("/bare")
        self.path = self.path.removeprefix("/signed").removeprefix("/bare")
        answer(self)

    def do_HEAD(self):
        self.do_GET(SimpleHTTPRequestHandler.do_HEAD)

    def send_header(self, name, value):
        if not getattr(self, "bare", False):
            super().send_header(name, value)

    def list_directory(self, path):
        self.send_error(404)

    def log_message(self, *message):
        pass


@pytest.fixture
def site(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Site, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def save(name, rows):
    if name.endswith(".zarr"):
        if name.startswith("own"):
            mspp_dask.write_store(name, rows, names=[f"p{k}" for k in range(len(rows))])
        else:
            zarr.create_array(name, data=rows, chunks=(256, 32), overwrite=True)
    elif name.endswith(".npy"):
        np.save(name, rows)
    else:
        frame = pd.DataFrame(rows).add_prefix("a")
        frame.to_parquet(name) if name.endswith(".parquet") else frame.to_csv(name, index=False)


@pytest.mark.parametrize("form", ["{}", "signed/{}?key=abc.def"])
@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.npy", "a.parquet", "a.zarr", "own.zarr"])
def test_an_input_on_the_web_is_read_and_its_changes_are_seen(mspp, points, site, name, form):
    job = f"pairs {site}/{form.format(name)} {JOB}"
    for rows in (points, points[::-1]):
        save(name, rows)
        said = mspp(job).stderr
        assert Path("pairs.csv").read_text() == mspp(f"pairs {name} --top 5").stdout
        assert "abc.def" not in said + Path("state/mspp-state.json").read_text()
        assert "up to date" in mspp(job).stderr


def test_a_large_file_on_the_web_is_known_by_its_date(mspp, wide, site):
    np.save("wide.npy", wide)
    mspp(job := f"ingest {site}/wide.npy wide.zarr --state state")
    assert "up to date" in mspp(job).stderr
    os.utime("wide.npy", (0, 0))
    assert "Starting afresh" in mspp(job).stderr


def test_a_file_that_the_server_says_nothing_of_counts_as_changed(mspp, site):
    Path("words.txt").write_text("one\nbone\ntwo\n")
    mspp(job := f"seq pairs {site}/bare/words.txt --state state")
    assert "Starting afresh" in mspp(job).stderr
