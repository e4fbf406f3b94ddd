"""Job files: a command and its options, in YAML."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from mspp_dask.errors import InputError, unknown
from mspp_dask.io.folders import is_column
from mspp_dask.jobs.commands import COMMANDS, takes_paths
from mspp_dask.jobs.job import Job
from mspp_dask.jobs.options import Cluster
from mspp_dask.settings import is_path

FORM = (
    "Write one 'key: value' a line, with a plain space after the colon, "
    "and quotes around a value that starts with '{'."
)


def load_job(path: str, overrides: Mapping[str, Any], day: date) -> Job:
    """Read the job at `path`. `overrides` come from the command line, and win."""
    try:
        given = _read(Path(path))
        if not given.get("command"):
            raise InputError(f"There is no command. Add one of: {', '.join(COMMANDS)}.")
        name = " ".join(str(given.pop("command")).split())
        if name not in COMMANDS:
            raise unknown("command", name, COMMANDS)
        command = COMMANDS[name]
        for key in (*given, *overrides):
            if key not in command.fields:
                raise unknown("key", key, ("command", *command.fields))
        given = {key: value for key, value in given.items() if value is not None}
        for key, value in given.items():
            each = command.fields[key]
            if isinstance(value, list) and "tuple" not in str(each.type) and not takes_paths(each):
                raise InputError(f"{key} is a list. Give one value.")
        paths = [key for key, each in command.fields.items() if is_path(each, given.get(key))]
        if Cluster(scheduler=str(given.get("scheduler", ""))).scheduler_file:
            paths.append("scheduler")
        for key in given.keys() & paths:
            place = partial(_locate, key, folder=Path(path).parent, day=day)
            value = given[key]
            if key == "priorities" and is_column(value, Path(path).parent):
                continue
            given[key] = list(map(place, value)) if isinstance(value, list) else place(value)
        return replace(Job.build(command, given | dict(overrides)), file=path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read(path: Path) -> dict[str, Any]:
    """Read the keys with their values as text. YAML would take 010 for 8, and 1e3 for a word."""
    try:
        root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
    except OSError as error:
        raise InputError(f"{error.strerror}. Give the path of a job file.") from None
    except yaml.reader.ReaderError:
        raise InputError("This is not UTF-8 text. Save the job file as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"Line {line} is not YAML ({error.problem}). {FORM}") from None
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"This is not a job file. {FORM}")
    given: dict[str, Any] = {}
    for key, node in root.value:
        name, line = str(key.value).replace("-", "_"), key.start_mark.line + 1
        if name in given:
            raise InputError(f"Line {line} gives {name} a second time. Keep one of them.")
        items = node.value if isinstance(node, yaml.SequenceNode) else [node]
        if not all(isinstance(item, yaml.ScalarNode) for item in items):
            raise InputError(f"Line {line} nests keys under {name}. {FORM}")
        if isinstance(node, yaml.SequenceNode):
            given[name] = [item.value for item in items]
        elif node.tag.endswith(":null") and not node.value:  # As a failed template leaves it.
            raise InputError(f"Line {line} gives {name} no value. Give one, or remove the line.")
        else:
            given[name] = None if node.tag.endswith(":null") else node.value
    return given


def _locate(key: str, text: str, folder: Path, day: date) -> str:
    text = re.sub(r"\{date(?::([^}]+))?\}", lambda found: format(day, found[1] or ""), text)
    if stray := re.search(r"\{.*?\}", text):
        raise InputError(f"{key} holds {stray[0]}, but only {{date}} can be filled in.")
    if "://" in text or text in ("", "-"):
        return text
    return str(folder / Path(text).expanduser())
