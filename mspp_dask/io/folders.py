"""Finds the data files of a folder, a glob or a list, and the one format that they have."""

import glob
import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mspp_dask.errors import InputError, unknown
from mspp_dask.io.files import FILESETS, child, is_folder, listing, locate, open_binary, suffixes
from mspp_dask.io.formats import BY_SUFFIX, Format, format_of, is_store
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.shards import Shards, expand, is_hidden, is_list, is_pattern, saved_files, shown

# Table formats that keep a log of which files are live, by a pattern that matches the log.
# The other files hold deleted rows, earlier versions of rows, and writes that were never committed.
LOGS = {
    "a Delta Lake table": "_delta_log",
    "an Iceberg table": "metadata/*.metadata.json*",
    "a Hudi table": ".hoodie",
    "a Paimon table": "snapshot/snapshot-*",
    "the output of a Spark stream": "_spark_metadata",
}
NOTES = (".json", ".txt")  # Beside files of another format, these describe the data.
PARQUET = BY_SUFFIX[".parquet"]
PARQUET_SUFFIXES = tuple(PARQUET.suffixes.split())
# How Hugging Face and most people name a split: as a key, before a shard's number, or as a word.
_SPLITS = (
    re.compile(r"(?:^|/)split=([^/]+)/"),
    re.compile(
        r"(?i)(?:^|[-._ /])(train(?:ing)?|val(?:id|idation)?|dev|test(?:ing)?|eval)[-._ /\d]"
    ),
    re.compile(r"(?:^|/)(?!data-|part-)(\w+)-\d{5}-of-\d{5}"),
)


class Found(NamedTuple):
    """What a path stands for."""

    path: str
    format: Format
    shards: Shards | None  # None for a single file or store.
    options: ReadSettings  # Without `array`, if that chose a split.


def find_files(path: str, options: ReadSettings) -> Found:
    """Find the format and the files of an absolute path, URL or pattern."""
    if is_pattern(path):
        shards = _expand_folders(expand(path))
        if not is_list(path) and any(name.endswith(PARQUET_SUFFIXES) for name in shards.names):
            _refuse_logs(shards.folder, list(shards.names))
    elif is_folder(path) and not is_store(path):
        names = sorted(listing(path))
        if len(splits := _splits(path, names)) > 1:
            chosen = _choose_split(path, list(splits), options)
            options = replace(options, array=None)
            if "dataset_dict.json" in names:
                return find_files(child(path, chosen), options)
            names = splits[chosen]
        elif "dataset_dict.json" in names:
            rest = replace(options, array=None) if options.array in splits else options
            return find_files(child(path, next(iter(splits))), rest)
        shards = Shards(path, tuple(_data_files(path, names)))
    else:
        return Found(path, format_of(path, options.describe_table), None, options)
    rows = {BY_SUFFIX.get(suffixes(name)[0], PARQUET): name for name in reversed(shards.names)}
    if len(rows) > 1:
        one, other, *_ = sorted(rows.values())
        raise InputError(
            f"{shown(path)} holds files of several formats, such as {one} and {other}. "
            f"Choose some with a pattern, as in '{child(shards.folder, '*' + suffixes(one)[0])}'."
        )
    if twice := [name for name, times in Counter(shards.names).items() if times > 1]:
        raise InputError(f"{twice[0]} is among the files twice. Give each file once.")
    return Found(shown(path), next(iter(rows)), shards, options)


def is_column(given: object, folder: Path = Path()) -> bool:
    """Whether an option that takes a table or a column names the latter.

    A table has the suffix of a format or a `/` in its path, or is a folder that exists.
    """
    if not isinstance(given, str) or "/" in given or suffixes(given)[0] in BY_SUFFIX:
        return False
    return "{date" not in given and not (folder / given).is_dir()


def _expand_folders(matched: Shards) -> Shards:
    """Replace each folder by its data files."""
    names = []
    for name, path in zip(matched.names, matched.paths, strict=True):
        if suffixes(name)[0] in BY_SUFFIX and suffixes(name)[0] not in PARQUET_SUFFIXES:
            names.append(name)
        elif not is_folder(path):
            names.append(name)
            if suffixes(name)[0] not in BY_SUFFIX and not _is_parquet(path):
                format_of(path)  # This says what is wrong.
        elif saved_files(path, "_indices_data_files"):
            raise InputError(f"{path} maps its rows by indices. Give it alone, or save it again.")
        else:
            inner = find_files(path, ReadSettings()).shards
            start = path[len(matched.folder) :].lstrip("/")
            below = "" if inner is None else inner.folder[len(path) :]
            names += [f"{start}{below}/{each}" for each in inner.names] if inner else [name]
    return Shards(matched.folder, tuple(_without_companions(names)))


def _data_files(folder: str, names: list[str]) -> list[str]:
    """Keep the names of a folder's data files, which are sorted as pyarrow and pandas read them."""
    if (saved := saved_files(folder, "_data_files")) is not None:
        return saved or _no_data(folder)
    visible = [name for name in names if not is_hidden(name)]
    if any(name.lower().endswith(PARQUET_SUFFIXES) for name in (folder, *names)):
        _refuse_logs(folder, names)
        # Hive's parts have no suffix, and others end in that of their compression.
        return [
            name
            for name in visible
            if name.lower().endswith(PARQUET_SUFFIXES) or _is_parquet(child(folder, name))
        ] or _no_data(folder)
    stores = (re.sub(r"(?i)(\.zarr|\.vcz)/.*", r"\1", name) for name in visible)
    known = [name for name in dict.fromkeys(stores) if suffixes(name)[0] in BY_SUFFIX]
    data = [name for name in known if suffixes(name)[0] not in NOTES]
    return _without_companions(data or known) or _no_data(folder)


def _no_data(folder: str) -> list[str]:
    raise InputError(
        f"{folder} is a folder, but holds no Parquet files, or others of a known format. "
        "Check the path, or give a file in it."
    )


def _is_parquet(path: str) -> bool:
    system, inner = locate(path)
    return system.head(inner, 4) == b"PAR1"


def _without_companions(names: list[str]) -> list[str]:
    """Leave out the files that go with another, such as the .bim and .fam beside a .bed."""
    companions = {
        name.removesuffix(first) + other
        for first, *others in FILESETS
        for name in names
        if name.endswith(first)
        for other in others
    }
    return [name for name in names if name not in companions]


def _splits(folder: str, names: list[str]) -> dict[str, list[str]]:
    """Return the names of the files of each split, such as `train` and `test`."""
    if "dataset_dict.json" in names:
        with open_binary(child(folder, "dataset_dict.json")) as file:
            return {name: [] for name in json.load(file)["splits"]}
    data = _data_files(folder, names)
    for pattern in _SPLITS:
        splits: dict[str, list[str]] = {}
        for name in data:
            if found := pattern.search(name):
                splits.setdefault(found[1], []).append(name)
        if len(splits) > 1:
            return splits
    return {}


def _choose_split(folder: str, splits: list[str], options: ReadSettings) -> str:
    if options.array is None:
        raise InputError(
            f"{folder} holds several splits: {', '.join(splits)}. Choose one with --array, or "
            "give its own path. To read them as one, give a pattern that matches their files."
        )
    if options.array not in splits:
        raise unknown("split", options.array, splits)
    return options.array


def _refuse_logs(folder: str, names: list[str]) -> None:
    """Refuse a folder that holds a table with a log, or that is a partition of one."""
    system, inner = locate(folder)
    files = [PurePosixPath(name) for name in names]
    inside = {*files, *(parent for file in files for parent in file.parents)}
    roots = [PurePosixPath(inner)]
    while ("=" in roots[-1].name or roots[-1].name == "data") and roots[-1].parent.name:
        roots.append(roots[-1].parent)
    for kind, log in LOGS.items():
        found = any(each.match(log) for each in inside)
        with suppress(PermissionError):  # Access may be granted to this folder alone.
            found |= any(system.glob(child(glob.escape(str(root)), log)) for root in roots)
        if found:
            raise InputError(
                f"{folder} is {kind}, whose files also hold rows that were deleted or replaced. "
                "Read it with its own library, and save its live rows as plain Parquet."
            )
