import contextlib
import io
import json
import os
import pty
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr

from mspp_dask import InputError
from mspp_dask.cli.parser import LazyCommand
from mspp_dask.cli.reference import MARKER, reference
from mspp_dask.jobs.commands import COMMANDS
from mspp_dask.jobs.job import Job
from mspp_dask.jobs.planted import Planted
from mspp_dask.jobs.preview import MOST_SCORES, Preview
from mspp_dask.messages import hide_secrets, remember_secrets

TELL_MODULES = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"


def test_piped_output_is_csv_and_the_summary_stays_apart(mspp, points, closest):
    result = mspp("pairs points.npy --top 12")
    table = pd.read_csv(io.StringIO(result.stdout))
    assert list(table) == ["i", "j", "score"]
    assert table[["i", "j"]].to_numpy().tolist() == closest(points, 12)
    assert "600 points of 32 attributes" in result.stderr
    assert mspp("pairs points.npy --top 12 -q -o -").output == result.stdout


def test_against_takes_j_from_the_second_set(mspp):
    np.save("a.npy", [[0], [0.1]])
    np.save("b.npy", [[5], [1]])
    assert mspp("pairs a.npy --against b.npy --top 1").stdout == "i,j,score\n1,1,0.9\n"


def test_an_ingested_store_gives_the_same_table(mspp, points):
    pd.DataFrame(points, [f"p{k}" for k in range(600)]).add_prefix("a").to_csv("points.csv")
    assert "600 points" in mspp("ingest points.csv points.zarr").stderr
    assert mspp("pairs points.zarr").stdout == mspp("pairs points.csv").stdout


def test_a_report_is_written_beside_the_output(mspp, points):
    mspp("pairs points.npy --top 5 --metric cosine -o pairs.parquet")
    report = json.loads(Path("pairs.parquet.report.json").read_text())
    assert (report["format"], report["pairs"], report["settings"]["metric"]) == (1, 5, "cosine")
    assert report["recall"] >= 0.999
    assert report["versions"]["numpy"] == np.__version__
    assert report["inputs"]["input"]
    assert report["seconds"]


def test_a_dry_run_prints_the_plan_and_writes_nothing(mspp, points):
    plan = mspp("pairs points.npy --threshold 8 --dry-run -o pairs.csv --state state").stdout
    for label in ("method", "memory per worker", "passes over the data", "time"):
        assert f"\n{label}:" in plan
    estimate = int(re.search(r"pairs: +about ([\d,]+)", plan)[1].replace(",", ""))
    assert estimate == pytest.approx(mspp("pairs points.npy --threshold 8").stdout.count("\n"), 0.2)
    assert [path.name for path in Path().iterdir()] == ["points.npy"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pairs absent.zarr", "absent.zarr"),
        ("pairs points.npy --metric person", "Did you mean 'pearson'"),
        ("pairs points.npy --top 2.5", "not a whole number"),
        ("pairs points.npy --top 1e999999", "not a whole number"),
        ("pairs points.npy --recall high", "not a number"),
        ("pairs points.npy -o absent/pairs.csv", "no folder"),
        ("pairs points.npy -o pairs.doc", "no output format"),
        ("pairs points.npy --html absent/page.html", "no folder"),
        ("pairs points.npy -o ./points.npy", "path of its own"),
        ("pairs points.npy --html link.csv", "path of its own"),
        ("pairs a.zarr -o a.zarr/pairs.csv", "path of its own"),
        ("pairs a.zarr --state a.zarr/state", "path of its own"),
        ("pairs points.npy -o pairs.csv --html pairs.csv", "path of its own"),
        ("ingest a.zarr/inner a.zarr", "path of its own"),
        ("pairs points.npy --state s3://bucket/state", "no lock"),
        ("pairs points.npy --state link.csv", "path of its own"),
        ("pairs x.bed --html x.bim", "damage part of input x.bim"),
        ("pairs points.npy -o a.csv --html a.csv.report.json", "path of its own"),
        ("pairs state/mspp-table.parquet --state state", "damage input"),
        ("pairs points.npy --scheduler dask.json --html dask.json", "damage the scheduler file"),
        ("cluster link.csv --centroids points.npy", "damage input"),
        ("demo --store points.npy", "may hold real data"),
        ("pairs points.npy --scheduler absent.json", "neither an address"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(mspp, points, line, message):
    Path("link.csv").symlink_to("points.npy")
    with pytest.raises(InputError, match=message):
        mspp(line)
    assert {path.name for path in Path().iterdir()} == {"link.csv", "points.npy"}
    assert np.array_equal(np.load("points.npy"), points)


@pytest.mark.parametrize("line", ["pairs x.npy --top 0", "pairs x.npy --tops 1", "pairs", "pears"])
def test_errors_exit_2_without_a_traceback(launch, line):
    process = launch(line)
    out, err = process.communicate()
    assert (process.returncode, out) == (2, "")
    assert "Error: " in err
    assert "Traceback" not in err


def test_the_demo_spares_a_store_that_ingest_wrote(mspp, points):
    assert "no work for a cluster" in mspp("ingest points.npy points.zarr --workers 2").stderr
    with pytest.raises(InputError, match="may hold real data"):
        mspp("demo --store points.zarr")
    assert np.array_equal(zarr.open_array("points.zarr/values", mode="r"), points)


def test_a_hard_link_does_not_hide_an_input(mspp):
    Path("a.csv").write_text("0,1\n2,3\n")
    Path("b.csv").hardlink_to("a.csv")
    with pytest.raises(InputError, match="damage input"):
        mspp("pairs a.csv -o b.csv")


def test_an_unchanged_job_loads_no_engine(mspp, launch, points):
    mspp(job := "pairs points.npy -o pairs.csv --state state")
    err = launch(job, first=TELL_MODULES).communicate()[1]
    assert "up to date" in err
    assert not {"dask", "numba", "pandas"} & set(err.split())


def test_help_loads_nothing_heavy(launch):
    out, err = launch("--help", first=TELL_MODULES).communicate()
    assert all(name.split()[0] in out for name in COMMANDS)
    assert not {"numpy", "dask", "numba", "pandas", "rich"} & set(err.split())


def test_a_closed_pipe_is_quiet_and_leaves_no_scratch_files(launch, tmp_path):
    np.save("square.npy", np.random.default_rng(0).random((1500, 2)))
    scratch = os.environ | {"TMPDIR": str(tmp_path)}
    process = launch("pairs square.npy --threshold 2 --memory 16MB", env=scratch)
    assert process.stdout.readline() == "i,j,score\n"
    assert len(list(Path().iterdir())) > 1
    process.stdout.close()
    assert process.wait() == 0
    assert not re.search("Error|Traceback|Exception", process.stderr.read())
    assert list(Path().iterdir()) == [Path("square.npy")]


def test_a_terminal_gets_progress_and_a_table_with_harmless_names(spawn, points):
    names = [f"[bold]\x1b]0;p{k}" for k in range(600)]
    np.savez("named.npz", x=points, names=names)
    ours, theirs = pty.openpty()
    words = [sys.executable, "-m", "mspp_dask.cli", "pairs", "named.npz", "--top", "1001"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    process = spawn(*words, stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while more := terminal.read(65536):
            shown += more
    assert process.wait() == 0
    assert rb"[bold]\x1b]0;p" in shown
    assert b"\x1b]0;" not in shown
    assert b"i,j,score" not in shown
    assert b"1 more row" in shown
    assert "━".encode() in shown


def test_the_page_escapes_names_and_loads_nothing(mspp, points):
    np.savez("named.npz", x=points, names=[f"<script>{k}</script>" for k in range(600)])
    mspp("pairs named.npz --metric pearson --html page.html")
    page = Path("page.html").read_text()
    assert "&lt;script&gt;" in page
    assert not re.search("<script|src=|href=|url\\(", page)
    assert '<rect class="random"' in page
    assert '<rect class="found"' in page
    assert page.count("<figure>") == 6


@pytest.mark.parametrize("rows", [[[1, 2]], [[1, 1], [1, 1]], [[1, 2, np.nan], [1, 3, 4]]])
def test_the_page_copes_with_degenerate_answers(mspp, rows):
    np.save("rows.npy", rows)
    mspp("pairs rows.npy --html page.html")
    page = Path("page.html").read_text()
    assert page.count("<figure>") == len(rows) - 1
    assert "nan" not in page


def test_a_preview_samples_a_long_stream_evenly():
    preview = Preview(3)
    scores = np.arange(500_001.0)
    list(preview.watch({"score": part} for part in np.array_split(scores, 7)))
    assert (preview.count, preview.cells()) == (500_001, [["0.00000"], ["1.00000"], ["2.00000"]])
    assert len(preview.scores) <= MOST_SCORES
    assert np.array_equal(preview.scores, scores[::8])


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("Read s3://AKID:se/cr+et@bucket/x.zarr.", "Read s3://***@bucket/x.zarr."),
        ("https://token@host/x.npy", "https://***@host/x.npy"),
        ("'https://host/x.npy?sig=abc&se=1': gone", "'https://host/x.npy?***': gone"),
        ("tcp://127.0.0.1:8786 and s3://b/a@2.csv", "tcp://127.0.0.1:8786 and s3://b/a@2.csv"),
    ],
)
def test_urls_lose_their_secrets(text, hidden):
    assert hide_secrets(text) == hidden


def test_no_secret_reaches_a_log_a_report_a_page_or_the_state(mspp, points):
    url = "memory://someone:opensesame@host/points.zarr"
    job = f"pairs {url} -o pairs.csv --html page.html --state state"
    store = zarr.create_array(url, data=points, overwrite=True)
    said = mspp(job).output + mspp(f"{job} --dry-run").output
    store.append(points[:3] + 1)
    said += mspp(job).output
    assert "memory://***@host/points.zarr" in said
    assert "appended" in said
    assert "opensesame" not in said
    assert not [path for path in Path().rglob("*.*") if b"opensesame" in path.read_bytes()]


def test_a_secret_stays_hidden_when_quoted_alone():
    remember_secrets("s3://name:hunter22@bucket/x.zarr")
    assert (
        hide_secrets('Invalid bucket "name:hunter22@bucket"') == 'Invalid bucket "name:***@bucket"'
    )


def test_planted_pairs_are_the_closest_even_across_blocks(closest, monkeypatch):
    monkeypatch.setattr("mspp_dask.jobs.planted.BLOCK_VALUES", 64 * 50)
    planted = Planted(400, 64, 10, seed=3)
    assert (planted.i // 50 != planted.j // 50).any()
    best = np.array(closest(planted.array(), 11))
    assert planted.found(*best.T).tolist() == [True] * 10 + [False]


def test_the_reference_is_up_to_date():
    page = Path(__file__).parents[2] / "docs/commands.md"
    assert page.read_text().partition(MARKER)[2] == reference(), f"Follow {MARKER}"


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_a_valid_example_and_the_usual_options_first(mspp, name):
    said = mspp(f"{name} --help").stdout
    assert re.findall(r"^(\w[\w ]*):$", said, re.M)[:2] == ["Example", "Options"]
    assert said.index("--html") < said.index("Running the job:") < said.index("--dry-run")
    command = COMMANDS[name]
    context = LazyCommand(command).make_context(name, shlex.split(command.example))
    Job.build(command, {key: value for key, value in context.params.items() if value is not None})


@pytest.mark.parametrize("job", ["dedup", "outliers", "cluster", "ingest", "network -o a.graphml"])
def test_every_command_writes_a_page(mspp, points, job):
    mspp(f"{job} points.npy {'a.zarr' * (job == 'ingest')} --html page.html --state state")
    page = Path("page.html").read_text()
    assert "Read 600" in page
    assert ("<thead>" in page) == (job != "ingest")
