"""The files that a job writes: checked before the work, and recognised by the next run."""

from collections.abc import Sequence
from itertools import chain, product
from pathlib import Path
from typing import Any

from mspp_dask.errors import InputError
from mspp_dask.io.atomic import atomic_file, check_writable
from mspp_dask.io.drafts import copy_access
from mspp_dask.io.files import child, fileset, is_stream, is_url, writing
from mspp_dask.io.fingerprints import Fingerprint, compare, fingerprint, with_checksums
from mspp_dask.io.shards import includes, shown
from mspp_dask.io.writers import check_output, output_format
from mspp_dask.jobs.job import Job
from mspp_dask.jobs.options import STATE_FILES
from mspp_dask.jobs.reports import plain, report_path, write_json


def refuse_overwriting(job: Job) -> None:
    """Stop unless all that the job writes is apart from all else that it reads or writes."""
    read = [
        *job.sources.items(),
        ("the job file", job.file),
        ("the scheduler file", job.options.scheduler_file),
    ]
    for name, source in job.sources.items():
        read += [(f"part of {name}", each) for each in fileset(source) if each != source]
    written = [*job.targets.items(), ("the report", report_path(job.options.output))]
    if (state := job.options.state) is not None:
        written += [("state", child(state, name)) for name in STATE_FILES.values()]
    for (one, path), (other, place) in product(written, chain(read, written)):
        if one != other and path and place and includes(place, path):
            raise InputError(
                f"Writing {one} {path} would damage {other} {shown(place)}. "
                "Give each a path of its own."
            )


def check(job: Job) -> None:
    """Make sure that each file can be written. A job file may name a new folder, by the date."""
    for name, path in job.targets.items():
        table = job.is_table(name)
        if job.file and not is_url(path) and not Path(path).parent.exists():
            if table:
                output_format(path.rstrip("/"))
            if job.options.dry_run:
                continue
            with writing(path):
                Path(path).parent.mkdir(parents=True, exist_ok=True)
        if table:
            check_output(path)
        elif name != "output" and Path(path).is_dir() and Path(path).suffix != ".zarr":
            raise InputError(f"{name} {path} is a folder. Give the name of a file.")
        else:
            check_writable(path)


def write_beside(job: Job, report: dict[str, Any], page: bytes | None) -> None:
    """Write the page and the report, where they are wanted."""
    if page is not None:
        with atomic_file(job.targets["html"]) as file:
            file.write(page)
    if path := report_path(job.options.output):
        # The report names rows, so it is no more public than the result.
        local = not is_url(path) and Path(str(job.options.output)).exists()
        most = Path(path).stat().st_mode & 0o666 if local and Path(path).exists() else 0o666
        write_json(report, path, private=local)
        if local:
            copy_access(Path(str(job.options.output)), Path(path), most)


def _fingerprints(job: Job, others: Sequence[str]) -> list[Fingerprint] | None:
    """The fingerprint of each file, or None unless all of the result is in files."""
    report = report_path(job.options.output)
    if report is None or any(map(is_stream, job.targets.values())):
        return None
    try:
        return [fingerprint(path) for path in (*job.targets.values(), report, *others)]
    except InputError:  # One is gone.
        return None


def are_intact(job: Job, record: dict[str, Any]) -> bool:
    """Whether the files that the job asks for are those that `record` knows."""
    old, new = record.get("stamps"), _fingerprints(job, record["others"])
    if (
        not old
        or not new
        or [each["path"] for each in old] != [plain(each["path"]) for each in new]
    ):
        return False
    return all(compare(*pair).kind == "unchanged" for pair in zip(old, new, strict=True))


def fingerprints(job: Job, others: Sequence[str]) -> list[Fingerprint]:
    """What `are_intact` will know the files by that have just been written."""
    return [with_checksums(each) for each in _fingerprints(job, others) or ()]
