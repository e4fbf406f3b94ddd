"""The files that a job writes: checked before the work, written after it, and known again."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from mspp_dask.data.files import atomic_file, check_writable, is_stream, is_url, writing
from mspp_dask.data.fingerprints import fingerprint
from mspp_dask.data.writers import check_output, write_table
from mspp_dask.errors import InputError
from mspp_dask.runs.context import Run, Table
from mspp_dask.runs.job import Job
from mspp_dask.runs.options import Output
from mspp_dask.runs.reports import plain, report_path, write_json


def is_table(job: Job) -> bool:
    """Whether the output is a table, rather than a file that the command writes by itself."""
    output = job[Output].output
    return output is None or not output.lower().endswith(job.command.own_formats)


def check(job: Job) -> None:
    for name, path in job.targets.items():
        if job.makes_folders and not is_url(path) and not Path(path).parent.exists():
            if job[Output].dry_run:
                continue
            with writing(path):
                Path(path).parent.mkdir(parents=True)
        if name == "output" and is_table(job):
            check_output(path)
        elif name != "output" and Path(path).is_dir() and Path(path).suffix != ".zarr":
            raise InputError(f"{name} {path} is a folder. Give the name of a file.")
        else:
            check_writable(path)


def write_rows(run: Run, batches: Iterable[Table]) -> None:
    if run.output is None:
        run.screen.show(batches)
    else:
        write_table(batches, run.output)


def write_beside(run: Run, report: dict[str, Any], page: bytes | None) -> None:
    if page is not None:
        with atomic_file(run.job.targets["html"]) as file:
            file.write(page)
    if path := report_path(run.output):
        write_json(report, path)


def stamps(job: Job, others: Sequence[str]) -> list[Any] | None:
    """The name and fingerprint of each file, or None unless all of the result is in files."""
    report = report_path(job[Output].output)
    if report is None or any(map(is_stream, job.targets.values())):
        return None
    try:
        return plain([fingerprint(path) for path in (*job.targets.values(), report, *others)])
    except InputError:  # One is gone.
        return None
