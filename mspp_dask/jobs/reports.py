"""The JSON report that is written beside an output."""

import json
import math
import os
import platform
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np

from mspp_dask import __version__
from mspp_dask.io.atomic import atomic_file
from mspp_dask.io.files import is_stream
from mspp_dask.jobs.job import Job
from mspp_dask.messages import hide_secrets

FORMAT = 1
LIBRARIES = ("dask", "distributed", "numba", "numpy", "pyarrow", "zarr")


class Summary(str):
    """The report of a command that has nothing to add to a few sentences."""

    def summary(self) -> str:
        return str(self)


def report_path(output: str | None) -> str | None:
    return (
        None
        if output is None or is_stream(output)
        else f"{output.rstrip('/' + os.sep)}.report.json"
    )


def compose(job: Job, own: Any, inputs: Mapping[str, Any], start: datetime) -> dict[str, Any]:
    """Join the application's `own` report with the circumstances of the run."""
    from importlib.metadata import version

    report = {"format": FORMAT, "command": job.command.name}
    report |= {"summary": own.summary()} | vars(own)
    report |= {
        "started": start.isoformat(timespec="seconds"),
        "wall_seconds": (datetime.now().astimezone() - start).total_seconds(),
        "settings": job.values,
        "inputs": {
            name: {key: value for key, value in each.items() if key != "checksums"}
            for name, each in inputs.items()
        },
        "versions": {"mspp-dask": __version__, "python": platform.python_version()}
        | {name: version(name) for name in LIBRARIES},
    }
    return plain(report)


def write_json(content: Mapping[str, Any], path: str, private: bool = False) -> None:
    with atomic_file(path, private) as file:
        file.write(json.dumps(content, indent=2).encode() + b"\n")


def plain(value: Any) -> Any:
    """`value` as it reads back from strict JSON, less any secrets."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {hide_secrets(str(key)): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [each if type(each) is int else plain(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return hide_secrets(value) if isinstance(value, str) else value
