"""Paths and URLs: finding them, and writing them whole or not at all."""

import io
import os
import shlex
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from uuid import uuid4

from mspp_dask.errors import InputError

Where = str | os.PathLike[str]

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}
PLINK_SUFFIXES = (".bed", ".bim", ".fam")  # Any one of them stands for all three.
EXTRAS = {
    "anndata": "anndata h5py",
    "excel": "python-calamine",
    "plink": "bed-reader",
    "plot": "matplotlib",
    "s3": "s3fs",
}


def is_url(path: str) -> bool:
    return "://" in path


def absolute(path: Where) -> str:
    """`path` in a form that means the same to every worker."""
    text = os.fspath(path).removeprefix("file://")
    return text.rstrip("/") if is_url(text) else str(Path(text).expanduser().absolute())


def suffixes(path: Where) -> tuple[str, str | None]:
    """The suffix that gives the format, and the compression after it: `(".csv", "gzip")`."""
    name = Path(os.fspath(path).lower())
    compression = COMPRESSIONS.get(name.suffix)
    return (Path(name.stem) if compression else name).suffix, compression


def need(module: str, extra: str) -> Any:
    """Import an optional library, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise InputError(
            f"This needs the extra {extra!r}. Install its libraries with: "
            f"{shlex.quote(sys.executable)} -m pip install {EXTRAS[extra]}"
        ) from None


def locate(path: str) -> tuple[Any, str]:
    """The fsspec file system of an absolute path or URL, and the path within it."""
    import fsspec

    if not is_url(path):
        return fsspec.filesystem("file"), path
    if path.startswith("s3://"):
        need("s3fs", "s3")
    try:
        # A cached listing would hide what another process has written since.
        return fsspec.url_to_fs(path, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot open {path}: {error}.") from None


def open_binary(path: str) -> IO[bytes]:
    """Open a file for reading, decompressed if its suffix says that it is compressed."""
    compression = suffixes(path)[1]
    if is_stream(path):  # fsspec would seek to learn its size.
        from fsspec.compression import compr

        pipe = Path(path).open("rb")  # noqa: SIM115
        return compr[compression](pipe, mode="rb") if compression else pipe
    system, inner = locate(path)
    return system.open(inner, "rb", compression=compression)


@contextmanager
def open_text(path: str, encoding: str | None, newline: str | None = None) -> Iterator[IO[str]]:
    """The same for text, which is UTF-8 unless `encoding` says otherwise."""
    with decoding(path, encoding), open_binary(path) as file:
        yield io.TextIOWrapper(file, encoding or "utf-8-sig", newline=newline)


@contextmanager
def decoding(path: str, encoding: str | None) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8'} text throughout. "
            "Give the right --encoding, such as cp1252 or utf-16 for a file from Windows. "
            "Sequences of bytes need --format binary."
        ) from None


def listing(folder: str) -> list[str]:
    """The relative names of all files under `folder`."""
    system, inner = locate(folder)
    if is_url(folder):
        found = system.find(inner)
    else:  # fsspec would ask for the details of each.
        walk = os.walk(inner, followlinks=True)
        found = [f"{parent}/{name}" for parent, _, names in walk for name in names]
    return [name[len(inner) :].lstrip("/") for name in found]


def file_stamps(folder: str, names: list[str]) -> list[Any]:
    """For each file a value that changes whenever the file does; None if there is no such file."""
    if is_url(folder):
        system, inner = locate(folder)
        paths = [f"{inner}/{name}" for name in names]
        found = system.find(paths[0] if len(paths) == 1 else inner, detail=True)
        return [about and _remote_stamp(about) for about in map(found.get, paths)]
    stamps: list[Any] = []
    for name in names:
        try:
            about = Path(folder, name).stat()
            stamps.append((about.st_ctime_ns, about.st_mtime_ns, about.st_size, about.st_ino))
        except FileNotFoundError:
            stamps.append(None)
    # A write in the same tick of the file system's clock would leave a stamp as it is.
    newest = max((stamp[0] for stamp in stamps if stamp), default=0)
    tick = 0.02 if newest % 10**9 else 2.0
    time.sleep(min(tick, max(0, newest / 1e9 + tick - time.time())))
    return stamps


def _remote_stamp(about: dict[str, Any]) -> Any:
    marks = [str(about[key]) for key in ("ETag", "etag", "mtime", "created") if about.get(key)]
    return about["size"], marks or uuid4().hex  # With nothing to go by, assume a change.


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Report a failure to read as the input's fault. Each library raises kinds of its own."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise InputError(
            f"There is no {error.filename or path}. Check the path; "
            "on a cluster, every worker must see it too."
        ) from error
    except Exception as error:
        cause = str(error).strip().rstrip(".") or type(error).__name__
        raise InputError(
            f"Cannot read {path}: {cause}. Check that it is whole, that you may read it, "
            "and that its suffix matches its format."
        ) from error


@contextmanager
def writing(path: str) -> Iterator[None]:
    """Report a full disk or a refusal as something that the user can mend."""
    remote = (import_module("botocore.exceptions").BotoCoreError,) if path[:5] == "s3://" else ()
    try:
        yield
    except BrokenPipeError:
        raise
    except (OSError, *remote) as error:
        raise InputError(
            f"Cannot write {path}: {getattr(error, 'strerror', None) or error}. "
            "Check the free space and the permissions there, or choose another place."
        ) from error


def draft_of(path: str) -> str:
    """A hidden name beside `path`, for what will replace it."""
    folder, _, name = path.rpartition("/")
    return f"{folder}/.{name[:100]}.{uuid4().hex[:8]}.partial"


def check_writable(path: Where) -> None:
    """Fail now if nothing can be created beside `path`."""
    target = absolute(path)
    system, probe = locate(draft_of(target))
    if not is_url(target) and not Path(target).parent.is_dir():
        raise InputError(f"There is no folder {Path(target).parent} for {path}. Create it first.")
    with writing(target):
        system.pipe_file(probe, b"")
        system.rm_file(probe)


def is_stream(path: str) -> bool:
    """Whether `path` is a pipe or a device, which can be written to but not replaced."""
    return Path(path).is_fifo() or Path(path).is_char_device()


@contextmanager
def atomic_file(path: Where) -> Iterator[IO[bytes]]:
    """A binary file that appears at `path`, a local path or a URL, whole or not at all."""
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
            draft = Path(draft_of(str(final)))
            try:
                with draft.open("xb") as file:
                    with suppress(FileNotFoundError):
                        shutil.copymode(final, draft)
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(final)
            finally:
                draft.unlink(missing_ok=True)
