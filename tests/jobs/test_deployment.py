"""No container or scheduled job starts here. Files are validated, and their commands run."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

from mspp_dask.cli import parser

ROOT = Path(__file__).parents[2]
JOBS = ROOT / "jobs"
BIN = Path(sys.executable).parent
INSTALLED = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}


def program(name):
    return shutil.which(name) or pytest.skip(f"no {name} on the PATH")


def assert_runs_an_example(words):
    assert (Path(words[0]).name, words[1]) == ("mspp", "run")
    file = parser.mspp.commands["run"].make_context("run", words[2:]).params["file"]
    assert (ROOT / "configs" / Path(file).name).exists()


def test_the_compose_file_is_valid():
    subprocess.run([program("docker-compose"), "config", "--quiet"], cwd=ROOT, check=True)


def test_compose_publishes_only_the_dashboard_and_runs_nothing_as_root():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"].values()
    assert [port for each in services for port in each.get("ports", [])] == ["127.0.0.1:8787:8787"]
    assert {each["user"] for each in services} == {"1000:1000"}


def test_the_image_is_built_from_files_that_docker_is_sent():
    sent = re.findall("^!(.*)", (ROOT / ".dockerignore").read_text(), re.M)
    copied = re.findall(r"^COPY (.*) \S+$", (ROOT / "Dockerfile").read_text(), re.M)
    assert sorted(" ".join(copied).split()) == sorted(sent)
    assert all((ROOT / name).exists() for name in sent)


@pytest.mark.slow
def test_the_compose_services_run_as_processes(spawn, eventually, listening, free_port, tmp_path):
    text = (ROOT / "docker-compose.yml").read_text().replace("/data/", f"{tmp_path}/")
    text = re.sub(r"scheduler(?=:\d| --port)", "127.0.0.1", text)
    # A worker takes every interface: those of its container, but here those of this machine.
    text = text.replace("dask worker", "dask worker --host 127.0.0.1")
    for port in ("8786", "8787", "8790"):
        text = text.replace(port, str(free_port()))
    services, running = yaml.safe_load(text)["services"], []
    for name in ("scheduler", "worker"):
        words, check = shlex.split(services[name]["command"]), services[name]["healthcheck"]["test"]

        def healthy(check=check):
            return subprocess.run(check[1:], env=INSTALLED, capture_output=True).returncode == 0

        assert not healthy()
        running.append(spawn(*words, env=INSTALLED, stderr=subprocess.DEVNULL))
        eventually(healthy)
        assert listening(*running) == {"127.0.0.1"}
    job = services["job"]
    subprocess.run(shlex.split(job["command"]), env=INSTALLED | job["environment"], check=True)
    assert pd.read_csv("demo.csv")["planted"].tolist() == [True] * 20


def test_the_systemd_units_are_valid():
    for unit in JOBS.glob("mspp-nightly.*"):
        Path(unit.name).write_text(unit.read_text().replace("/opt/mspp/bin", str(BIN)))
    check = [program("systemd-analyze"), "verify", "--recursive-errors=no"]
    subprocess.run([*check, "./mspp-nightly.service", "./mspp-nightly.timer"], check=True)
    service = Path("mspp-nightly.service").read_text()
    assert_runs_an_example(re.search("ExecStart=(.*)", service)[1].split())


def test_the_kubernetes_cronjob_is_valid():
    from croniter import croniter
    from kubernetes_validate import validate

    job = yaml.safe_load((JOBS / "cronjob.yaml").read_text())
    validate(job, "1.33", strict=True)
    assert croniter.is_valid(job["spec"]["schedule"])
    pod = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    assert_runs_an_example(pod["containers"][0]["command"])


@pytest.mark.parametrize("name", ["crontab", "scrontab"])
def test_the_cron_tables_are_valid(name):
    from croniter import croniter

    *schedule, command = (JOBS / name).read_text().splitlines()[-1].split(maxsplit=5)
    assert croniter.is_valid(" ".join(schedule))
    assert "%" not in command  # Cron would end the line there.
    subprocess.run(["sh", "-n", "-c", command], check=True)
    files = re.findall(r"/srv/mspp/(\w+/\S+)", command)
    assert [(ROOT / file).exists() for file in files] == [True, True]


@pytest.mark.parametrize(
    ("codes", "tries", "last"),
    [("0", 1, 0), ("2", 1, 2), ("75", 1, 75), ("1 137 0", 3, 0), ("1 1 1 0", 3, 1)],
)
def test_the_submit_script_retries_only_what_may_pass(codes, tries, last):
    stand_in = Path("mspp").absolute()
    stand_in.write_text(
        f'#!/bin/bash\necho "$@" >> calls\nc=(_ {codes})\nexit ${{c[$(wc -l < calls)]}}\n'
    )
    stand_in.chmod(0o755)
    environment = os.environ | {"MSPP": str(stand_in), "MSPP_PAUSE": "0"}
    assert subprocess.run([JOBS / "submit.sh", "job.yaml"], env=environment).returncode == last
    calls = Path("calls").read_text().splitlines()
    assert len(calls) == tries
    assert re.fullmatch(r"run --date \d{4}-\d\d-\d\d job.yaml", calls[0])


@pytest.fixture
def slurm(points):
    Path("job.yaml").write_text("command: pairs\ninput: points.npy\noutput: pairs.csv\ntop: 8")
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    return [sys.executable, JOBS / "slurm.py", "job.yaml", "--interface", loopback, "--cores", "1"]


def test_the_slurm_batch_script_is_valid(slurm):
    script = subprocess.check_output([*slurm, "--show", "--queue", "long"], text=True)
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    for part in ("#SBATCH -p long", "#SBATCH -t 04:00:00", "tls://127.0.0.1:", "--tls-key"):
        assert part in script


@pytest.mark.slow
def test_the_slurm_script_runs_a_job_over_tls(slurm, points, closest, tmp_path):
    stand_ins = {
        "sbatch": 'bash -c "exec $(grep dask_worker "$1")" > worker.log 2>&1 &\necho $!',
        "scancel": 'kill "$1" 2> /dev/null || true',
    }
    for name, text in stand_ins.items():
        Path(name).write_text(f"#!/bin/bash\n{text}\n")
        Path(name).chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run([*slurm, "--workers", "1", "--wait", "60"], env=environment, check=True)
    assert pd.read_csv("pairs.csv")[["i", "j"]].to_numpy().tolist() == closest(points, 8)
    assert "tls://" in Path("worker.log").read_text()
    assert not list(Path().glob(".mspp-keys*"))
