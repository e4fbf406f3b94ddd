"""Tells whether an input is as it was, has only gained rows, or has changed.

A file is known by its stamp. If that has changed, as it does with a new owner, the file's checksum
decides. Rows in files that an append rewrites are known by a hash of their values.
Rows are gained at the end of a file, or in a new file wherever its name sorts.
Whatever cannot be shown to be the same counts as changed.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any
from uuid import uuid4

import numpy as np

from mspp_dask.io.files import Where, child, fileset, is_url, is_web, locate, reading, suffixes
from mspp_dask.io.inputs import open_matrix, open_series
from mspp_dask.io.mapped import take_points
from mspp_dask.io.matrix import Matrix, read_rows
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.sources import Source, cut
from mspp_dask.io.sparse import canonical, sparse_rows
from mspp_dask.io.stamps import LocalStamp, RemoteStamp, Snapshot, Stamp

FORMAT_VERSION = 1
ALWAYS_HASHED = 2**22  # Values. So few are hashed whole, which sees through a rewrite.
MOST_HASHED = 2**28  # Values. Beyond this, looking for appended rows is not worth a pass.
SMALL_BYTES = 2**24  # A file up to this size is known by its content, not by its stamp.
MOST_CHECKSUMMED = 2**32  # Bytes of new files that one run reads only to take their checksums.

Fingerprint = dict[str, Any]


@dataclass(frozen=True)
class Change:
    kind: str  # "unchanged", "appended" or "changed".
    rows: int  # So many rows are known to be as they were.
    why: str
    moved: np.ndarray | None = field(default=None, compare=False)  # Where, if they are not first.

    @property
    def places(self) -> np.ndarray:
        """The position that each of the earlier rows has now."""
        return np.arange(self.rows) if self.moved is None else self.moved


def fingerprint(files: Where | Snapshot, options: ReadSettings | None = None) -> Fingerprint:
    """A few JSON values that stand for any file or folder. Take them before reading it."""
    snapshot = files if isinstance(files, Snapshot) else Snapshot.take(files)
    with reading(snapshot.path):
        digest = _hash_files(snapshot)
    found = {"version": FORMAT_VERSION, "path": snapshot.path, "files": len(snapshot.stamps)}
    return found | {"hash": digest, "options": _given(options)}


def _given(options: ReadSettings | None) -> dict[str, Any]:
    given = {
        each.name: getattr(options, each.name)
        for each in (fields(options) if options else ())
        if getattr(options, each.name) != each.default
    }
    return json.loads(json.dumps(given))


def with_rows(
    found: Fingerprint, matrix: Matrix | None = None, options: ReadSettings | None = None
) -> Fingerprint:
    """Read part of the matrix, so that `compare` can later recognise appended rows.

    A series comes with the `options` that it was opened with, which make its times labels.
    """
    series = {"series": _given(options)} if matrix and matrix.flat else {}
    return found | {"matrix": _describe(matrix or reopen(found))} | series


def with_checksums(found: Fingerprint, earlier: Fingerprint | None = None) -> Fingerprint:
    """Read the local files that `earlier` does not know, so that a new owner is no change."""
    if is_url(found["path"]) or _is_small(snapshot := Snapshot.take(found["path"])):
        return found
    known, checksums, room = (earlier or {}).get("checksums", {}), {}, MOST_CHECKSUMMED
    same = _same_files(known, snapshot)
    for name, stamp in snapshot.stamps.items():
        if not isinstance(stamp, LocalStamp):
            continue
        checksum = known[name][-1] if name in known and stamp in same else None
        if checksum is None and stamp.size <= room:
            room -= stamp.size
            checksum = _checksum(Path(snapshot.folder, name), stamp)
        checksums[name] = [*stamp.as_list(), checksum]
    return found | {"checksums": checksums} if _hash_files(snapshot) == found["hash"] else found


def reopen(found: Fingerprint) -> Matrix:
    return open_matrix(found["path"], ReadSettings(**found["options"]))


def compare(old: Fingerprint, new: Fingerprint) -> Change:
    """How an input differs between two fingerprints. It may read the rows that `old` hashed."""
    if old.get("version") != FORMAT_VERSION:
        return Change("changed", 0, "the earlier fingerprint has another format")
    if old["options"] != new["options"]:
        return Change("changed", 0, "it is read with other options")
    before = old["matrix"]["shape"][0] if "matrix" in old else 0
    unchanged = Change("unchanged", before, "it is as it was")
    if old["hash"] == new["hash"]:
        return unchanged
    same: dict[Stamp, Stamp] = {}
    if "checksums" in old and not is_url(new["path"]):
        same = _same_files(old["checksums"], snapshot := Snapshot.take(new["path"]))
        if _hash_files(snapshot, same) == old["hash"]:
            return unchanged
    if "matrix" not in old:
        return Change("changed", 0, "its files differ, or cannot be shown to be the same")
    series = old.get("series")
    matrix = reopen(new) if series is None else open_series(new["path"], ReadSettings(**series))
    was, moved = old["matrix"], None
    if "shards" in was or (matrix.shards and old["path"] in matrix.shards.paths):
        # An input of one file may have become the first of several.
        files = was.get("shards") or [[old["path"], "", before, None]]
        why, moved = _shard_difference(was, files, matrix, same)
    else:
        why = _difference(was, matrix, same)
    if why:
        return Change("changed", 0, why)
    if (gained := matrix.shape[0] - before) or moved is not None:
        return Change("appended", before, f"{gained:,} rows were appended to {before:,}", moved)
    return unchanged


def reads_as_before(old: Fingerprint, new: Fingerprint, matrix: Matrix) -> bool:
    """Whether `matrix`, read from `new`, starts with the values that `old` describes."""
    was = old["matrix"]
    rows, width = was["shape"]
    if matrix.shape[0] < rows or (matrix.shape[1], str(matrix.values.dtype)) != (
        width,
        was["dtype"],
    ):
        return False
    if old["hash"] == new["hash"] and matrix.shape[0] != rows:
        return False
    hashed = was["other_rows"]
    return hashed is None or hashed == _hash_values(
        matrix, was["sealed_rows"], rows, "sparse" in was
    )


def _is_small(snapshot: Snapshot) -> bool:
    """Whether the input is a file that is known by its content."""
    if snapshot.is_folder or (is_url(snapshot.path) and not is_web(snapshot.path)):
        return False
    sizes = [stamp.size for stamp in snapshot.stamps.values() if stamp]
    return None not in sizes and sum(filter(None, sizes)) <= SMALL_BYTES


def _hash_files(snapshot: Snapshot, same: Mapping[Stamp, Stamp] | None = None) -> str:
    path, stamps = snapshot.path, snapshot.stamps
    if snapshot.is_folder:  # The chunks of a store on a web server cannot be listed.
        return uuid4().hex if is_web(path) else _hash([[*stamps], [*stamps.values()]], same)
    if not _is_small(snapshot):
        # An ETag means something only for its own address.
        kind = path if is_web(path) else suffixes(path)
        return _hash([kind, [[stamp] for stamp in stamps.values()]], same)
    places = (locate(child(snapshot.folder, name)) for name in stamps)
    digests = [[hashlib.sha256(system.cat_file(inner)).hexdigest()] for system, inner in places]
    return _hash([suffixes(path), digests])


def _same_files(known: Mapping[str, list[Any]], snapshot: Snapshot) -> dict[Stamp, Stamp]:
    """Map the stamp of each file whose content is as it was to the stamp that it had then."""
    same: dict[Stamp, Stamp] = {}
    for name, new in snapshot.stamps.items():
        if name not in known or not isinstance(new, LocalStamp):
            continue
        old, checksum = LocalStamp(*known[name][:-1]), known[name][-1]
        if checksum is None or old == new:
            is_same = (old.mtime, old.size, old.inode) == (new.mtime, new.size, new.inode)
        else:
            path = Path(snapshot.folder, name)
            is_same = old.size == new.size and _checksum(path, new) == checksum
        if is_same:
            same[new] = old
    return same


@cache
def _checksum(path: Path, stamp: LocalStamp) -> int:
    """The CRC-32C of a file, which is read once for each `stamp` that it has."""
    import google_crc32c

    checksum = 0
    with reading(str(path)), path.open("rb", buffering=0) as file:
        while block := file.read(2**18):
            checksum = google_crc32c.extend(checksum, block)
    return checksum


def _describe(matrix: Matrix) -> dict[str, Any]:
    rows, width, sparse = matrix.shape[0], matrix.stored_width, matrix.is_sparse
    sealed = getattr(matrix.values, "sealed", (0,))[0] * (rows * width > ALWAYS_HASHED)
    hashed = matrix.in_memory or (rows - sealed) * width <= MOST_HASHED
    described: dict[str, Any] = {"shape": list(matrix.shape), "dtype": str(matrix.values.dtype)}
    if matrix.shards is not None:
        described |= {"shards": _describe_shards(matrix, {}), "columns": _hash_columns(matrix)}
        if not matrix.in_memory and rows * width > ALWAYS_HASHED:  # Their stamps must do.
            return described | {"sealed_rows": rows, "other_rows": None}
        sealed = 0
    return (
        described
        | {
            "names": _hash_names(matrix, rows),
            "sealed_rows": sealed,
            "sealed_stamp": _stamp(matrix, sealed, {}),
            "other_rows": _hash_values(matrix, sealed, rows, sparse) if hashed else None,
        }
        | ({"sparse": True} if sparse else {})
    )


def _describe_shards(matrix: Matrix, same: Mapping[Stamp, Stamp]) -> list[list[Any]]:
    """Return the path, the name, the number of rows and the hashed stamps of each file."""
    shards, snapshot = matrix.shards, matrix.snapshot
    assert shards is not None and snapshot is not None
    owners = {each: k for k, path in enumerate(shards.paths) for each in fileset(path)}
    stamps: list[list[Stamp]] = [[] for _ in shards.names]
    for name, stamp in snapshot.stamps.items():
        # A shard may be a store, which is a folder.
        places = (child(snapshot.folder, str(x)) for x in (name, *PurePosixPath(name).parents))
        if (owner := next((owners[x] for x in places if x in owners), None)) is not None:
            stamps[owner].append(stamp)
    digests = (_hash(own, same) if own else uuid4().hex for own in stamps)
    counts = np.diff(shards.starts).tolist()
    return list(map(list, zip(shards.paths, shards.names, counts, digests, strict=True)))


def _shard_difference(
    old: Mapping[str, Any], files: list[list[Any]], matrix: Matrix, same: Mapping[Stamp, Stamp]
) -> tuple[str | None, np.ndarray | None]:
    """Why the old `files` are not among those of `matrix`, and else their rows if those moved."""
    if matrix.shards is None:
        return "it is no longer several files", None
    now = _describe_shards(matrix, same)
    numbers = {key: k for k, each in enumerate(now) for key in each[:2]}
    runs, intact = [], True
    for path, name, rows, stamps in files:
        k = numbers.get(path, numbers.get(name))  # The folder may have been moved.
        if k is None or now[k][2] < rows:
            return f"{name or path} is gone, or has lost rows", None
        runs.append(matrix.shards.starts[k] + np.arange(rows))
        intact &= now[k][3] == stamps
    places = np.concatenate(runs)
    moved = None if np.array_equal(places, np.arange(len(places))) else places
    if intact and old["columns"] == _hash_columns(matrix):
        return None, moved
    if old["other_rows"] is None:
        return "files that hold earlier rows were written again, or are read otherwise", None
    return _difference(old, matrix if moved is None else take_points(matrix, moved), same), moved


def _hash_columns(matrix: Matrix) -> str:
    names = None if matrix.attribute_names is None else matrix.attribute_names.tolist()
    return _hash([matrix.shape[1], str(matrix.values.dtype), names, sorted(matrix.labels)])


def _difference(old: Mapping[str, Any], matrix: Matrix, same: Mapping[Stamp, Stamp]) -> str | None:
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
    if old["other_rows"] is None or _stamp(matrix, sealed, same) != old["sealed_stamp"]:
        return "files that hold earlier rows were written again"
    if _hash_values(matrix, sealed, before, "sparse" in old) != old["other_rows"]:
        return "values in earlier rows differ"
    return None


def _hash(plain: Any, same: Mapping[Stamp, Stamp] | None = None) -> str:
    """Hash JSON values and stamps. A stamp that is in `same` counts as its earlier one."""

    def encode(value: Any) -> Any:
        if isinstance(value, RemoteStamp):  # With nothing to go by, assume a change.
            return value.size, value.marks or uuid4().hex
        if isinstance(value, LocalStamp):
            earlier: Any = (same or {}).get(value, value)
            return earlier.as_list()
        return repr(value)

    return hashlib.sha256(json.dumps(plain, default=encode).encode()).hexdigest()


def _stamp(matrix: Matrix, rows: int, same: Mapping[Stamp, Stamp]) -> str | None:
    if not rows or not isinstance(matrix.values, Source):
        return None
    stamp = matrix.values.stamp(slice(0, rows), slice(0, matrix.shape[1]))
    return stamp and _hash(stamp, same)


def _hash_names(matrix: Matrix, rows: int) -> str:
    def hashes(names: np.ndarray | None, labels: Mapping[str, np.ndarray], stop: int) -> Any:
        columns = {key: _hash(labels[key][:stop].tolist()) for key in labels}
        return names is not None and _hash(names[:stop].tolist()), columns

    points = hashes(matrix.names, matrix.labels, rows)
    attributes = hashes(matrix.attribute_names, matrix.attribute_labels, matrix.shape[1])
    return _hash([points, attributes, matrix.genes, matrix.genotypes])


def _hash_values(matrix: Matrix, start: int, stop: int, sparse: bool) -> str:
    """Hash some rows. Release 0.2.0 hashed `sparse` ones as dense, and so did not record it."""
    if sparse:
        matrix, digests = sparse_rows(matrix), [hashlib.sha256() for _ in range(3)]
        for rows in cut(slice(start, stop), matrix.height()):
            block = canonical(read_rows(matrix.values, rows.start, rows.stop))
            places = (each.astype(np.int64) for each in (np.diff(block.indptr), block.indices))
            for part, array in zip(digests, (*places, block.data), strict=True):
                part.update(np.ascontiguousarray(array).data)
        return _hash([part.hexdigest() for part in digests])
    digest = hashlib.sha256()
    for rows in cut(slice(start, stop), matrix.height()):
        block = read_rows(matrix.values, rows.start, rows.stop)
        if matrix.is_text:
            digest.update("".join(map(json.dumps, block[:, 0])).encode())
        else:
            digest.update(np.ascontiguousarray(block).data)
    return digest.hexdigest()
