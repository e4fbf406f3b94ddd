"""Writes files and folders so that they appear whole or not at all, locally or at a URL."""

import os
import posixpath
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from mspp_dask.errors import InputError
from mspp_dask.io.drafts import copy_access, draft_name, draft_pattern, drafting
from mspp_dask.io.files import (
    Where,
    absolute,
    child,
    is_stream,
    is_url,
    is_web,
    listing,
    locate,
    split,
    writing,
)


def _draft_of(path: str) -> str:
    """A hidden name beside `path`, for what will replace it."""
    folder, name = split(path)
    return child(folder, draft_name(name))


def check_writable(path: Where) -> None:
    """Fail now if nothing can be created beside `path`."""
    target = absolute(path)
    if is_web(target):
        raise InputError(f"Cannot write to the web address {path}. Give a file, or an s3:// URL.")
    if not is_url(target) and not Path(target).parent.is_dir():
        raise InputError(f"There is no folder {Path(target).parent} for {path}. Create it first.")
    with writing(target):
        if is_url(target):
            system, probe = locate(_draft_of(target))
            system.pipe_file(probe, b"")
            system.rm_file(probe)
        else:
            with drafting(Path(target).resolve()):
                pass


@contextmanager
def atomic_file(path: Where, private: bool = False) -> Iterator[IO[bytes]]:
    """A binary file that appears at `path`, a local path or a URL, whole or not at all.

    A local file keeps the permissions of the one that it replaces, unless it is `private`.
    """
    target = absolute(path)
    with writing(target):
        if is_url(target):
            system, inner = locate(target)
            with TemporaryFile() as file:
                yield file
                file.seek(0)
                with system.transaction, system.open(inner, "wb") as remote:
                    shutil.copyfileobj(file, remote)
        elif is_stream(target):
            with Path(target).open("wb") as file:
                yield file
        else:
            final = Path(target).resolve()
            with drafting(final, private=private) as draft:
                with draft.open("wb") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                if not private:
                    copy_access(final, draft)
                draft.replace(final)


@contextmanager
def atomic_folder(path: str, index: str) -> Iterator[str]:
    """A folder that takes the place of `path` if all goes well, and is removed if not.

    `index` names the file without which the folder cannot be opened. A local folder keeps the
    permissions of the one that it replaces, and its files get those of the earlier `index`.
    """
    if is_url(path):
        with _remote_folder(path, index) as remote:
            yield remote
        return
    final = Path(path).resolve()
    with drafting(final, folder=True) as draft:
        yield str(draft)
        if not final.exists():
            draft.rename(final)
            return
        for each in [*draft.rglob("*"), draft]:
            copy_access(final if each.is_dir() else final / index, each)
        aside = final.rename(_draft_of(str(final)))
        try:
            draft.rename(final)
        except BaseException:
            aside.rename(final)
            raise
        with suppress(FileNotFoundError):
            aside.rename(draft)  # To be removed in its place.


@contextmanager
def _remote_folder(url: str, index: str) -> Iterator[str]:
    """Object stores cannot rename, so `index` is removed first and copied last."""
    draft = _draft_of(url)
    (system, final), (_, inner) = locate(url), locate(draft)
    try:
        yield draft
        old, new = set(listing(url)), set(listing(draft))
        if old:
            system.rm_file(child(final, index))
        if stale := old - new:
            system.rm([child(final, name) for name in stale])
        if body := sorted(new - {index}):
            system.copy(*([child(folder, name) for name in body] for folder in (inner, final)))
        system.cp_file(child(inner, index), child(final, index))
    finally:
        with suppress(OSError):
            system.rm(inner, recursive=True)


def remove_remote_drafts(url: str) -> None:
    """Remove what killed writers of `url` left. Call it only if no other writer can be running."""
    folder, name = split(url)
    system, inner = locate(folder)
    with writing(url), suppress(FileNotFoundError):
        for path in system.ls(inner, detail=False):
            if fnmatchcase(posixpath.basename(path), draft_pattern(name)):
                system.rm(path, recursive=True)
