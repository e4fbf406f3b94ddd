"""Inputs of several files: glob patterns, lists of paths, and where each point came from.

A list of paths is turned into the pattern `folder/@(a.npy|b.npy)`, as a shell writes alternatives.
Every input is thus one string, which a job, a report and a state folder can hold.
"""

import glob
import json
import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, takewhile
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.files import (
    absolute,
    child,
    is_folder,
    is_url,
    is_web,
    locate,
    open_binary,
    split,
)

_ALTERNATIVES = re.compile(r"(.*?)/@\((.*)\)", re.DOTALL)


@dataclass(frozen=True)
class Shards:
    """The files of one input, in the order of their rows."""

    folder: str
    names: tuple[str, ...]  # Relative to the folder.
    starts: tuple[int, ...] = ()  # Once they are read: each one's first row, and the total.

    @property
    def paths(self) -> list[str]:
        return [child(self.folder, name) for name in self.names]

    def with_rows(self, counts: Sequence[int]) -> "Shards":
        return replace(self, starts=tuple(accumulate(counts, initial=0)))

    def find(self, rows: Any) -> tuple[Any, Any]:
        """Return the number of the file that holds each of `rows`, and its row in that file."""
        files = np.searchsorted(self.starts, rows, "right") - 1
        return files, rows - np.array(self.starts)[files]

    def columns(self) -> dict[str, "_Origin"]:
        """The columns that tell a table's reader where each point is."""
        return {key: _Origin(self, key) for key in ("file", "row")}


@dataclass(frozen=True)
class _Origin:
    """The file or the row of each point, worked out for the points that are asked for."""

    shards: Shards
    key: str

    def __getitem__(self, points: np.ndarray) -> np.ndarray:
        files, rows = self.shards.find(points)
        if self.key == "row":
            return rows
        web = is_web(self.shards.folder)  # A query string may hold a key.
        names = [name.partition("?")[0] if web else name for name in self.shards.names]
        return np.array(names, object)[files]


def path_of(data: Any) -> str | None:
    """Return a path as it is, a list of paths as one pattern, and None for any other object."""
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    if not isinstance(data, list | tuple) or not data:
        return None
    if not all(isinstance(each, str | os.PathLike) for each in data):
        return None
    paths = list(map(absolute, data))
    steps = zip(*(split(each)[0].partition("?")[0].split("/") for each in paths), strict=False)
    folder = "/".join(each[0] for each in takewhile(lambda each: len(set(each)) == 1, steps))
    folder = folder.rstrip("/")
    if any(map(is_url, paths)) and not is_url(folder):
        raise InputError(
            f"{paths[0]} and the other paths are not on one disk, bucket or server. "
            "Give files from one place."
        )
    names = [each[len(folder) + 1 :] for each in paths]
    if odd := [name for name in names if "|" in name]:
        raise InputError(f"A listed path cannot hold '|', as {odd[0][:80]!r} does. Rename it.")
    return f"{folder}/@({'|'.join(names)})"


def shown(path: str) -> str:
    """Shorten the pattern of a list for a message."""
    if (listed := _ALTERNATIVES.fullmatch(path)) is None:
        return path
    first, *others = listed[2].split("|")
    return f"{listed[1]}/{first}" + f" and {len(others):,} more" * bool(others)


def is_list(path: str) -> bool:
    return _ALTERNATIVES.fullmatch(path) is not None


def is_pattern(path: str) -> bool:
    """Whether an absolute path stands for several. A file may have `[` or `*` in its own name."""
    if is_list(path):
        return True
    if is_web(path) or not glob.has_magic(path):
        return False
    system, inner = locate(path)
    return not system.exists(inner)


def is_hidden(name: str) -> bool:
    """Whether a relative name is one that Spark, Hive and pyarrow pass over."""
    return any(step.startswith((".", "_")) for step in PurePosixPath(name).parts)


def _terms(pattern: str) -> tuple[str, list[str]]:
    """Split a pattern into the folder that it fixes, and the paths or globs within that."""
    if listed := _ALTERNATIVES.fullmatch(pattern):
        return listed[1] or "/", listed[2].split("|")
    folder, rest = split(pattern)
    while glob.has_magic(folder) and not is_folder(folder):
        folder, name = split(folder)
        rest = posixpath.join(name, rest)
    return folder, [rest]


def expand(pattern: str) -> Shards:
    """Return the files and folders of a pattern. A list keeps its order, and a glob is sorted."""
    (folder, terms), names = _terms(pattern), []
    system, inner = locate(folder)
    for term in terms:
        if not is_pattern(path := child(folder, term)):
            if not is_web(path) and not system.exists(child(inner, term)):
                raise FileNotFoundError(2, "", path)
            names.append(term)
            continue
        if is_url(folder):
            found = [each[len(inner) :].lstrip("/") for each in system.glob(child(inner, term))]
        else:
            found = glob.glob(term, root_dir=folder, recursive=True)  # noqa: PTH207
        found = [name.rstrip("/") for name in found if is_hidden(term) or not is_hidden(name)]
        if not found:
            raise FileNotFoundError(2, "", f"file that matches {path}")
        # `**` matches both a folder and the files in it.
        parents = {str(each) for name in found for each in PurePosixPath(name).parents}
        names += sorted(set(found) - parents)
    return Shards(folder, tuple(names))


def saved_files(folder: str, key: str) -> list[str] | None:
    """The files that Hugging Face's `save_to_disk` lists under `key`, if it wrote this folder."""
    system, inner = locate(folder)
    if not system.isfile(child(inner, "state.json")):
        return None
    with open_binary(child(folder, "state.json")) as file:
        state = json.load(file)
    if not isinstance(state, dict) or "_data_files" not in state:
        return None
    return [each["filename"] for each in state.get(key) or ()]


def includes(data: Any, target: str) -> bool:
    """Whether a file at `target` would be, or would become, a part of the input `data`."""
    from fsspec.utils import glob_translate

    if (path := path_of(data)) is None:
        return False
    path, target = absolute(path), absolute(target)
    places = [path]
    if path != target and is_pattern(path):
        folder, terms = _terms(path)
        if (resolved := _resolved(target)).is_relative_to(root := _resolved(folder)):
            name = resolved.relative_to(root)
            within = [each.as_posix() for each in (name, *name.parents[:-1])]
            globs = filter(glob.has_magic, terms)
            if any(re.match(glob_translate(term), each) for term in globs for each in within):
                return True
        try:
            places = expand(path).paths
        except FileNotFoundError:  # Whoever reads the input will say so.
            return False
    return any(_overlap(place, target) for place in places)


def _overlap(one: str, other: str) -> bool:
    """Whether two paths are one file, by any link, or one lies inside the other."""
    if os.path.exists(one) and os.path.exists(other) and Path(one).samefile(other):  # noqa: PTH110
        return Path(one).is_file() or Path(one).is_dir()
    a, b = _resolved(one), _resolved(other)
    return a.is_relative_to(b) or b.is_relative_to(a)


def _resolved(path: str) -> Path:
    return Path(path) if is_url(path) else Path(path).resolve()
