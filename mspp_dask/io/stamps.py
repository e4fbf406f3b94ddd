"""Notices that files have changed, from what their file system or web server says of them."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from mspp_dask.errors import InputChanged, InputError
from mspp_dask.io.files import (
    Where,
    absolute,
    child,
    fileset,
    is_folder,
    is_stream,
    is_url,
    is_web,
    listing,
    locate,
    reading,
    split,
    suffixes,
)
from mspp_dask.io.shards import Shards, expand, is_pattern, path_of, shown

ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")
REMOTE_MARKS = ("ETag", "etag", "Last-Modified", "Content-MD5", "Digest", "mtime", "created")
REQUESTS_AT_ONCE = 16

Batch = TypeVar("Batch")


@dataclass(frozen=True)
class LocalStamp:
    """What `stat` says of a file. Any write changes `ctime`, but so do `chmod` and `chown`."""

    ctime: int
    mtime: int
    size: int
    inode: int
    access: tuple[int, ...] = field(default=(), compare=False)  # Mode, owner, group and links.

    def as_list(self) -> list[int]:
        return [self.ctime, self.mtime, self.size, self.inode]


@dataclass(frozen=True)
class RemoteStamp:
    """The size of an object, and its ETag and dates, as far as its server gives them."""

    size: int | None
    marks: tuple[str, ...]


Stamp = LocalStamp | RemoteStamp | None  # None stands for a file that is not there.


def file_stamps(folder: str, names: list[str]) -> list[Stamp]:
    """Return a stamp for each of the files `names` in `folder`."""
    if is_web(folder):
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            return list(pool.map(_web_stamp, [child(folder, name) for name in names]))
    if is_url(folder):
        system, inner = locate(folder)
        paths = [child(inner, name) for name in names]
        found = system.find(paths[0] if len(paths) == 1 else inner, detail=True)
        return [_remote_stamp(found[path]) if path in found else None for path in paths]
    stamps = [_local_stamp(Path(folder, name)) for name in names]
    # A write in the same tick of the file system's clock would leave a stamp as it is.
    newest = max((stamp.ctime for stamp in stamps if stamp), default=0)
    tick = 0.02 if newest % 10**9 else 2.0
    time.sleep(min(tick, max(0, newest / 1e9 + tick - time.time())))
    return list(stamps)


def _local_stamp(path: Path) -> LocalStamp | None:
    try:
        about = path.stat()
    except FileNotFoundError:
        return None
    access = about.st_mode, about.st_uid, about.st_gid, about.st_nlink
    return LocalStamp(about.st_ctime_ns, about.st_mtime_ns, about.st_size, about.st_ino, access)


def _remote_stamp(about: dict[str, Any]) -> RemoteStamp:
    return RemoteStamp(about["size"], tuple(str(about[k]) for k in REMOTE_MARKS if about.get(k)))


def _web_stamp(url: str) -> RemoteStamp | None:
    try:
        return _remote_stamp(locate(url)[0].info(url))
    except FileNotFoundError as error:
        if isinstance(error.__cause__, OSError):  # fsspec reports a lost server in the same way.
            raise ConnectionError(str(error.__cause__)) from error
        return None


@dataclass(frozen=True)
class Snapshot:
    """The stamps of all the files of one input or output, by their names within `folder`."""

    path: str
    folder: str
    stamps: dict[str, Stamp]
    is_folder: bool = False  # Or a pattern: it may gain files.

    @classmethod
    def take(cls, path: Where) -> "Snapshot":
        """Raise `InputError` if there is nothing at `path`."""
        where = absolute(path)
        with reading(where):
            folder = split(where)[0]
            if is_pattern(where):
                matched = expand(where)
                folder, names = matched.folder, _all_files(matched)
                stamps = dict(zip(names, file_stamps(folder, names), strict=True))
                return cls(where, folder, stamps, is_folder=True)
            if is_web(where) and suffixes(where)[0] == ".zarr":
                # A web server lists no files, so the chunks are not covered.
                folder, names = where, list(ZARR_METADATA)
                stamps = dict(zip(names, file_stamps(where, names), strict=True))
            elif is_folder(where):
                names = sorted(listing(where))
                stamps = dict(zip(names, file_stamps(where, names), strict=True))
                return cls(where, where, stamps, is_folder=True)
            else:
                names = [split(each)[1] for each in fileset(where)]
                stamps = {each: file_stamps(folder, [each])[0] for each in names}
            if not any(stamps.values()):
                raise FileNotFoundError(2, "", where)
        return cls(where, folder, stamps, is_folder=folder == where)

    def is_current(self) -> bool:
        """Whether the files are still as they were, apart from their owners and permissions."""
        try:
            now = self.take(self.path).stamps
        except InputError as error:
            if isinstance(error.__cause__, FileNotFoundError):
                return False
            raise
        return now.keys() == self.stamps.keys() and all(
            _is_same(stamp, now[name]) for name, stamp in self.stamps.items()
        )

    def check(self) -> None:
        """Raise `InputChanged` unless the files are still as they were."""
        if not self.is_current():
            raise InputChanged(
                f"{shown(self.path)} changed while it was being read, so there is no answer. "
                "Run the job again once it is complete."
            )


def _all_files(matched: Shards) -> list[str]:
    """The names of the files that a pattern matches, or that lie in the folders that it does."""
    names = []
    for name, path in zip(matched.names, matched.paths, strict=True):
        inner = sorted(listing(path)) if is_folder(path) else None
        if inner is None:
            names += [child(split(name)[0], split(each)[1]) for each in fileset(path)]
        else:
            names += [child(name, each) for each in inner]
    return list(dict.fromkeys(names))


def _is_same(old: Stamp, new: Stamp) -> bool:
    if isinstance(old, LocalStamp) and isinstance(new, LocalStamp) and old.access != new.access:
        return (old.mtime, old.size, old.inode) == (new.mtime, new.size, new.inode)
    return old == new


def snapshots_of(inputs: Iterable[Any]) -> list[Snapshot]:
    """Take a snapshot of the files behind each input that has any."""
    found = []
    for each in inputs:
        if isinstance(snapshot := getattr(each, "snapshot", None), Snapshot):
            found += [] if each.in_memory else [snapshot]  # That of a `Matrix`, when it was opened.
        elif (path := _path_of(each)) and not is_stream(absolute(path)):
            try:
                found.append(Snapshot.take(path))
            except InputError:  # Whoever reads it will say what is wrong.
                continue
    return found


def checked(batches: Iterable[Batch], check: Callable[[], None]) -> Iterator[Batch]:
    """Pass `batches` on, calling `check` before the first of them and after the last."""
    for number, batch in enumerate(batches):
        if number == 0:
            check()
        yield batch
    check()


def _path_of(data: Any) -> Where | None:
    if (path := path_of(data)) is not None:
        return path
    library = type(data).__module__.partition(".")[0]
    if library == "zarr" and hasattr(getattr(data, "store", None), "root"):
        return data.store.root / data.path
    return getattr(data, "filename", None) if library == "anndata" else None


def check_all(snapshots: Iterable[Snapshot]) -> None:
    for snapshot in snapshots:
        snapshot.check()


@contextmanager
def blaming_changes(snapshots: Iterable[Snapshot]) -> Iterator[None]:
    """Raise `InputChanged` in place of an error that a change of an input may have caused."""
    try:
        yield
    except (InputChanged, BrokenPipeError):
        raise
    except Exception:
        with suppress(InputError):  # If the files cannot be looked at, the first error says more.
            check_all(snapshots)
        raise


@contextmanager
def unchanged(*inputs: Any) -> Iterator[None]:
    """Raise `InputChanged` at the end if the files behind any of `inputs` have changed."""
    with blaming_changes(snapshots := snapshots_of(inputs)):
        yield
    check_all(snapshots)
