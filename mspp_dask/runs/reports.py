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
from mspp_dask.data.files import atomic_file, is_stream
from mspp_dask.runs.context import Answer, Run
from mspp_dask.runs.secrets import hide

FORMAT = 1
LIBRARIES = ("dask", "distributed", "numba", "numpy", "pyarrow", "zarr")


def report_path(output: str | None) -> str | None:
    return (
        None
        if output is None or is_stream(output)
        else f"{output.rstrip('/' + os.sep)}.report.json"
    )


def compose(run: Run, answer: Answer, inputs: Mapping[str, Any], start: datetime) -> dict[str, Any]:
    """What the command reports of itself, and the circumstances of the run."""
    from importlib.metadata import version

    own: Any = answer.report
    report = {"format": FORMAT, "command": run.job.command.name}
    report |= {"summary": own} if isinstance(own, str) else {"summary": own.summary()} | vars(own)
    report |= {
        "started": start.isoformat(timespec="seconds"),
        "wall_seconds": (datetime.now().astimezone() - start).total_seconds(),
        "settings": run.job.values,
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
        return {hide(str(key)): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [each if type(each) is int else plain(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return hide(value) if isinstance(value, str) else value
