"""Who can read what a job writes, what it leaves behind, and what reaches a terminal."""

import os
from pathlib import Path

import fsspec
import numpy as np
import pytest

import mspp_dask

ESCAPE = "\x1b]0;title\x07\r\x9b2J"


def modes(*paths):
    found = [each for path in map(Path, paths) for each in (path, *path.rglob("*"))]
    return {each.stat().st_mode & 0o777 for each in found}


@pytest.mark.parametrize("job", ["pairs points.npy -o out.zarr", "ingest points.npy out.zarr"])
def test_a_replaced_store_is_no_more_public_than_it_was(mspp, points, job):
    mspp(job)
    for path in (Path("out.zarr"), *Path("out.zarr").rglob("*")):
        path.chmod(0o711 if path.is_dir() else 0o600)
    mspp(job)
    assert modes("out.zarr") == {0o711, 0o600}
    Path("out.zarr").chmod(0o700)
    mspp(job)
    assert modes("out.zarr", "out.zarr.report.json") == {0o700, 0o600}


def test_the_copies_of_a_private_output_are_private(mspp, points):
    Path("pairs.csv").touch(0o600)
    mspp("pairs points.npy --method hash -o pairs.csv --html page.html --state state")
    copies = ["pairs.csv", "pairs.csv.report.json", *Path("state").glob("mspp-*.*")]
    assert len(copies) == 5
    assert modes(*copies) == {0o600}
    assert Path("state/mspp-codes").stat().st_mode & 0o777 == 0o700


def test_a_new_output_and_its_report_follow_the_umask(mspp, points):
    mspp("pairs points.npy -o pairs.csv --state state")
    assert modes("pairs.csv", "pairs.csv.report.json") == modes("points.npy")


@pytest.mark.parametrize("output", ["pairs.csv", "pairs.zarr"])
def test_the_next_run_removes_what_a_killed_one_left_and_spares_a_live_one(launch, output):
    np.save("square.npy", np.random.default_rng(0).random((1500, 2)))
    Path("scratch").mkdir()
    scratch = os.environ | {"TMPDIR": str(Path("scratch").absolute())}
    halt = (
        "from mspp_dask.io import writers; import numpy\n"
        "class Rows(int):\n"
        "    def __radd__(self, start): return input('writing\\n') if start else int(self)\n"
        "writers.PIECE_ROWS = Rows(1000)"
    )
    job = f"pairs square.npy --memory 16MB -o {output}"
    killed = launch(f"{job} --threshold 2", first=halt, env=scratch, stdin=-1)
    assert killed.stdout.readline() == "writing\n"
    left = [*Path().glob(".*.partial"), *Path("scratch").iterdir()]
    assert len(left) == 2
    assert launch(job, env=scratch).wait() == 0
    assert all(path.exists() for path in left)
    killed.kill()
    killed.wait()
    assert launch(job, env=scratch).wait() == 0
    assert not [*Path().glob(".*"), *Path("scratch").iterdir()]


@pytest.fixture
def named(points):
    np.savez("named.npz", x=points, names=[f"{ESCAPE}\nforged <b>{k}" for k in range(600)])


def is_inert(text):
    return text.replace("\n", "").isprintable() and "\nforged" not in text


def test_names_in_a_summary_are_shown_as_text(mspp, named):
    said = mspp("network named.npz --top 5 -o edges.csv").stderr
    assert r"\x1b]0;title" in said
    assert is_inert(said)


def test_names_in_a_plan_or_an_error_are_shown_as_text(launch, mspp, points):
    np.save("\x1bc.npy", points)
    assert is_inert(mspp("pairs \x1bc.npy --dry-run").output)
    assert is_inert(launch("pairs \x1bc.csv").communicate()[1])
    with pytest.raises(mspp_dask.InputError) as raised:
        mspp_dask.find_pairs("\x1bc.csv")
    assert is_inert(str(raised.value))


@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("find_pairs", {}),
        ("find_network", {"top": 50}),
        ("find_duplicates", {}),
        ("find_clusters", {"clusters": 2}),
        ("find_outliers", {}),
    ],
)
def test_a_result_shows_what_was_read_with_names_as_text(named, function, options):
    found = getattr(mspp_dask, function)("named.npz", **options)
    assert "Read 600" in repr(found)
    assert found.report.summary() in repr(found)
    assert is_inert(repr(found))
    assert len(repr(found)) < 2000
    assert "Read 600" in found._repr_html_()
    assert found._repr_html_().count("<b>") == 1
    assert found[2:4].to_frame().equals(found.to_frame()[2:4].reset_index(drop=True))


def test_a_result_shows_what_was_left_out():
    assert "Left out 1" in repr(mspp_dask.find_pairs([[1, 2], [1, 3], [np.nan] * 2]))


def test_a_job_with_state_removes_its_own_drafts_from_an_object_store(mspp, points):
    store = fsspec.filesystem("memory")
    own, other = (f"/drafts/.{name}.zarr.0123abcd.partial/zarr.json" for name in ("a", "b"))
    store.pipe({own: b"", other: b""})
    mspp("pairs points.npy -o memory://drafts/a.zarr --state state")
    assert (store.exists(own), store.exists(other)) == (False, True)
