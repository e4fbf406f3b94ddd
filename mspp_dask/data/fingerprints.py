"""Tells whether an input is as it was, has only gained rows at its end, or has changed.

Rows in files that an append leaves alone are known by those files' stamps, and the rest by a hash
of their values. Whatever cannot be shown to be the same counts as changed.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from mspp_dask.data.files import (
    PLINK_SUFFIXES,
    Where,
    absolute,
    file_stamps,
    is_url,
    listing,
    locate,
    reading,
    suffixes,
)
from mspp_dask.data.inputs import open_matrix
from mspp_dask.data.matrix import Matrix, read_rows
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.sources import Source, cut

FORMAT_VERSION = 1
ALWAYS_HASHED = 2**22  # Values. So few are hashed whole, which sees through a rewrite.
MOST_HASHED = 2**28  # Values. Beyond this, looking for appended rows is not worth a pass.
SMALL_BYTES = 2**24  # A local file up to this size is known by its content, not by its stamp.


@dataclass(frozen=True)
class Change:
    kind: str  # "unchanged", "appended" or "changed".
    rows: int  # The first this many rows are known to be as they were.
    why: str


def fingerprint(
    path: Where, options: ReadSettings | None = None, *, by_rows: bool = False
) -> dict[str, Any]:
    """A few JSON values that stand for any file or folder. Take them before reading it.

    With `by_rows` it must hold a matrix, part of which is read, so that `compare` can later
    recognise appended rows.
    """
    where = absolute(path)
    with reading(where):
        found: dict[str, Any] = {"version": FORMAT_VERSION, "path": where, **_files(where)}
    given = asdict(options or ReadSettings())
    found["options"] = json.loads(json.dumps({k: v for k, v in given.items() if v is not None}))
    if by_rows:
        found["matrix"] = _describe(open_matrix(where, options))
    return found


def compare(old: Mapping[str, Any], new: Mapping[str, Any]) -> Change:
    """How an input differs between two fingerprints. It may read the rows that `old` hashed."""
    if old.get("version") != FORMAT_VERSION:
        return Change("changed", 0, "the earlier fingerprint has another format")
    if old["options"] != new["options"]:
        return Change("changed", 0, "it is read with other options")
    before = old["matrix"]["shape"][0] if "matrix" in old else 0
    if old["hash"] != new["hash"]:
        if "matrix" not in old:
            return Change("changed", 0, "its files differ")
        matrix = open_matrix(new["path"], ReadSettings(**new["options"]))
        if why := _difference(old["matrix"], matrix):
            return Change("changed", 0, why)
        if gained := matrix.shape[0] - before:
            return Change("appended", before, f"{gained:,} rows were appended to {before:,}")
    return Change("unchanged", before, "it is as it was")


def _files(path: str) -> dict[str, Any]:
    system, inner = locate(path)
    if not system.exists(inner):
        raise FileNotFoundError(2, "", path)
    if system.isdir(inner):
        names = sorted(listing(path))
        return {"files": len(names), "hash": _hash([names, file_stamps(path, names)])}
    folder, name = path.rsplit("/", 1)
    names = [name]
    if name.endswith(PLINK_SUFFIXES):
        names = [name[:-4] + suffix for suffix in PLINK_SUFFIXES]
    if is_url(path) or sum(system.size(f"{folder}/{name}") for name in names) > SMALL_BYTES:
        marks = [file_stamps(folder or "/", [name]) for name in names]
    else:
        marks = [
            [hashlib.sha256(system.cat_file(f"{folder}/{name}")).hexdigest()] for name in names
        ]
    return {"files": len(names), "hash": _hash([suffixes(path), marks])}


def _describe(matrix: Matrix) -> dict[str, Any]:
    rows, width = matrix.shape
    sealed = getattr(matrix.values, "sealed", (0,))[0] * (rows * width > ALWAYS_HASHED)
    hashed = matrix.in_memory or (rows - sealed) * width <= MOST_HASHED
    return {
        "shape": [rows, width],
        "dtype": str(matrix.values.dtype),
        "names": _hash_names(matrix, rows),
        "sealed_rows": sealed,
        "sealed_stamp": _stamp(matrix, sealed),
        "other_rows": _hash_values(matrix, sealed, rows) if hashed else None,
    }


def _difference(old: Mapping[str, Any], matrix: Matrix) -> str | None:
    """Why the old input is not the start of `matrix`."""
    (before, width), sealed = old["shape"], old["sealed_rows"]
    if matrix.shape[1] != width:
        return f"it has {matrix.shape[1]:,} attributes, not {width:,}"
    if matrix.shape[0] < before:
        return f"it has {matrix.shape[0]:,} rows, down from {before:,}"
    if str(matrix.values.dtype) != old["dtype"]:
        return f"it holds {matrix.values.dtype}, not {old['dtype']}"
    if _hash_names(matrix, before) != old["names"]:
        return "its names or labels differ"
    if old["other_rows"] is None or _stamp(matrix, sealed) != old["sealed_stamp"]:
        return "files that hold earlier rows were written again"
    if _hash_values(matrix, sealed, before) != old["other_rows"]:
        return "values in earlier rows differ"
    return None


def _hash(plain: Any) -> str:
    return hashlib.sha256(json.dumps(plain, default=repr).encode()).hexdigest()


def _stamp(matrix: Matrix, rows: int) -> str | None:
    if not rows or not isinstance(matrix.values, Source):
        return None
    stamp = matrix.values.stamp(slice(0, rows), slice(0, matrix.shape[1]))
    return stamp and _hash(stamp)


def _hash_names(matrix: Matrix, rows: int) -> str:
    def hashes(names: np.ndarray | None, labels: Mapping[str, np.ndarray], stop: int) -> Any:
        columns = {key: _hash(labels[key][:stop].tolist()) for key in labels}
        return names is not None and _hash(names[:stop].tolist()), columns

    points = hashes(matrix.names, matrix.labels, rows)
    attributes = hashes(matrix.attribute_names, matrix.attribute_labels, matrix.shape[1])
    return _hash([points, attributes, matrix.genes, matrix.genotypes])


def _hash_values(matrix: Matrix, start: int, stop: int) -> str:
    digest = hashlib.sha256()
    for rows in cut(slice(start, stop), matrix.height()):
        digest.update(np.ascontiguousarray(read_rows(matrix.values, rows.start, rows.stop)).data)
    return digest.hexdigest()
