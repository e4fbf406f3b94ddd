"""Temporary files and folders that do not outlive their job for long, even if it is killed.

The process that uses one holds a lock on it, which the operating system drops however the process
ends. Whatever is not locked has therefore been abandoned, and the next run removes it.
"""

import glob
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700
SCRATCH_PREFIX = "mspp-scratch-"


def draft_name(name: str, token: str | None = None) -> str:
    """The hidden name under which a replacement for the file `name` is written."""
    return f".{name[:100]}.{token or uuid4().hex[:8]}.partial"


def draft_pattern(name: str) -> str:
    """A glob pattern that matches every draft of the file `name`."""
    return glob.escape(draft_name(name, "\0")).replace("\0", "[0-9a-f]" * 8)


@contextmanager
def drafting(final: Path, *, folder: bool = False, private: bool = False) -> Iterator[Path]:
    """Make an empty file or folder beside `final`, which is removed unless it has been renamed.

    Only its owner can read it if it is `private`, or if it replaces something. In that case call
    `copy_access` before renaming it.
    """
    remove_drafts(final)
    draft, private = final.with_name(draft_name(final.name)), private or final.exists()
    if folder:
        draft.mkdir(PRIVATE_FOLDER if private else 0o777)
    else:
        draft.touch(PRIVATE_FILE if private else 0o666, exist_ok=False)
    with _owning(draft):
        yield draft


def remove_drafts(final: Path) -> None:
    """Remove the drafts of `final` that killed processes have left."""
    _remove_abandoned(final.parent.glob(draft_pattern(final.name)))


@contextmanager
def scratch_folder(parent: str | None = None) -> Iterator[Path]:
    """Make a private folder in `parent` or in TMPDIR, after removing the abandoned ones there."""
    place = Path(parent or tempfile.gettempdir())
    _remove_abandoned(place.glob(f"{SCRATCH_PREFIX}*"))
    # It gets its prefix only once it is locked, so that no other run takes it for abandoned.
    unnamed = Path(tempfile.mkdtemp(prefix="mspp-", dir=place))
    folder = unnamed.with_name(unnamed.name.replace("mspp-", SCRATCH_PREFIX))
    with _owning(unnamed):
        try:
            yield unnamed.rename(folder) if os.name == "posix" else unnamed
        finally:
            _remove(folder)


def copy_access(model: Path, path: Path, most: int = 0o7777) -> None:
    """Give `path` the group of `model`, if that exists, and its permissions among `most`."""
    if not model.exists():
        return
    about = model.stat()
    mode = stat.S_IMODE(about.st_mode) & most
    if path.stat().st_gid != about.st_gid:
        try:
            os.chown(path, -1, about.st_gid)
        except OSError:  # The permissions were meant for another group.
            mode &= ~stat.S_IRWXG
    with suppress(PermissionError):  # Some file systems have no permissions to set.
        path.chmod(mode)


@contextmanager
def _owning(path: Path) -> Iterator[None]:
    try:
        with _locking(path, exclusive=False):
            yield
    finally:
        _remove(path)


def _remove_abandoned(paths: Iterable[Path]) -> None:
    for path in paths:
        with _locking(path, exclusive=True) as locked:
            if locked:
                _remove(path)


@contextmanager
def _locking(path: Path, exclusive: bool) -> Iterator[bool]:
    """Try to lock `path`, and tell whether that worked. Not every file system has locks."""
    descriptor, locked = None, False
    with suppress(ImportError, OSError):
        import fcntl

        # NFS grants an exclusive lock only to a writer.
        access = os.O_RDWR if exclusive and path.is_file() else os.O_RDONLY
        descriptor = os.open(path, access | os.O_NOFOLLOW | os.O_NONBLOCK)
        fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        locked = True
    try:
        yield locked
    finally:
        if descriptor is not None:
            os.close(descriptor)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
