"""Joins, lists and opens paths and URLs alike, and explains failures to read or write them."""

import io
import math
import os
import posixpath
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib import import_module
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, Any
from urllib.parse import parse_qsl

from mspp_dask.errors import InputChanged, InputError

Where = str | os.PathLike[str]

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}
MOST_FETCHED_WHOLE = 2**24  # Bytes of a file on a web server.
FILESETS = ((".bed", ".bim", ".fam"), (".pgen", ".pvar", ".psam"))  # Any one stands for all three.
EXTRAS = {
    "anndata": "anndata h5py",
    "excel": "python-calamine",
    "hdf5": "h5py",
    "http": "aiohttp",
    "pgen": "pgenlib",
    "plink": "bed-reader",
    "plot": "matplotlib",
    "s3": "s3fs",
    "safetensors": "safetensors ml_dtypes",
    "vcf": "cyvcf2",
}


def is_url(path: str) -> bool:
    return "://" in path


def is_web(path: str) -> bool:
    """Whether `path` is on a web server, which lists no files and may need a query string."""
    return path.lower().startswith(("http://", "https://"))


def _split_query(url: str) -> tuple[str, str]:
    address, mark, query = url.partition("?") if is_web(url) else (url, "", "")
    return address, mark + query


def absolute(path: Where) -> str:
    """`path` in a form that means the same to every worker."""
    text = os.fspath(path).removeprefix("file://")
    if not is_url(text):
        return str(Path(text).expanduser().absolute())
    address, query = _split_query(text)
    return address.rstrip("/") + query


def child(folder: str, name: str) -> str:
    """The path or URL of `name` within `folder`.

    >>> child("https://example.com/points.zarr?key=1", "zarr.json")
    'https://example.com/points.zarr/zarr.json?key=1'
    """
    address, query = _split_query(folder)
    return posixpath.join(address, name) + query  # Windows takes this separator too.


def split(path: str) -> tuple[str, str]:
    """The folder and the name of a path or URL, which `child` joins again."""
    address, query = _split_query(path)
    folder, name = (posixpath if is_url(path) else os.path).split(address)
    return (f"{folder}//" if is_url(path) and not is_url(folder) else folder) + query, name


def with_suffix(path: str, suffix: str) -> str:
    folder, name = split(path)
    return child(folder, PurePosixPath(name).stem + suffix)


def suffixes(path: Where) -> tuple[str, str | None]:
    """The suffix that gives the format, and the compression after it: `(".csv", "gzip")`."""
    name = Path(_split_query(os.fspath(path))[0].lower())
    compression = COMPRESSIONS.get(name.suffix)
    return (Path(name.stem) if compression else name).suffix, compression


def storage_options(url: str) -> tuple[str, dict[str, Any]]:
    """A URL that a library can append names to, and the fsspec options that go with it."""
    address, query = _split_query(url)
    # A cached listing would hide what another process has written since.
    options: dict[str, Any] = {"use_listings_cache": False}
    if query:
        options["params"] = parse_qsl(query[1:], keep_blank_values=True)
    return address, options


def need(module: str, extra: str) -> Any:
    """Import an optional library, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise InputError(
            f"This needs the extra {extra!r}. Install its libraries with: "
            f"{shlex.quote(sys.executable)} -m pip install {EXTRAS[extra]}"
        ) from None


def check_plot(path: str) -> None:
    """Refuse, before any work, a picture that could not be drawn."""
    if not path.lower().endswith((".png", ".svg", ".pdf")):
        raise InputError(f"plot {path} names no format. End it in .png, .svg or .pdf.")
    need("matplotlib", "plot")


def locate(path: str) -> tuple[Any, str]:
    """The fsspec file system of an absolute path or URL, and the path within it."""
    import fsspec

    if not is_url(path):
        return fsspec.filesystem("file"), path
    if path.startswith("s3://"):
        need("s3fs", "s3")
    elif is_web(path):
        need("aiohttp", "http")
    try:
        # A cached listing would hide what another process has written since.
        return fsspec.url_to_fs(path, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot open {path}: {error}.") from None


def is_folder(path: str) -> bool:
    """Whether `path` can be listed. fsspec would take any web page with links for a folder."""
    system, inner = locate(path)
    return not is_web(path) and system.isdir(inner)


def open_binary(path: str) -> IO[bytes]:
    """Open a file for reading, decompressed if its suffix says that it is compressed."""
    compression = suffixes(path)[1]
    if is_stream(path):  # fsspec would seek to learn its size.
        from fsspec.compression import compr

        pipe = Path(path).open("rb")  # noqa: SIM115
        return compr[compression](pipe, mode="rb") if compression else pipe
    system, inner = locate(path)
    # Not every web server can send a part of a file.
    whole = is_web(path) and (system.size(inner) or math.inf) <= MOST_FETCHED_WHOLE
    file = system.open(
        inner, "rb", compression=compression, **{"cache_type": "all"} if whole else {}
    )
    # fsspec's remote files lack parts of the standard interface, such as a limit for `readline`.
    return io.BufferedReader(file) if is_url(path) and not compression else file


def first_line(path: str) -> str:
    """The start of a file of text, by which a format may be recognised."""
    with open_binary(path) as file:
        return file.readline(2**22).decode("utf-8-sig", "replace")


def fileset(path: str) -> list[str]:
    """The files that `path` stands for: itself, or all three of one of PLINK's filesets."""
    suffix = PurePosixPath(split(path)[1]).suffix
    paths = [with_suffix(path, each) for own in FILESETS if suffix in own for each in own]
    if suffix in FILESETS[1] and not is_web(path):
        system, inner = locate(paths[1])
        paths[1] += ".zst" * (not system.exists(inner) and system.exists(f"{inner}.zst"))
    return paths or [path]


def local_path(path: str, token: str) -> str:
    """A path for a library that cannot read through fsspec.

    The files at a URL are copied, once for this process and `token`.
    """
    return str(Path(_download(path, token).name, split(path)[1])) if is_url(path) else path


@lru_cache(maxsize=2)
def _download(url: str, token: str) -> TemporaryDirectory:
    folder = TemporaryDirectory(prefix="mspp-download-")
    for each in fileset(url):
        system, inner = locate(each)
        system.get_file(inner, str(Path(folder.name, split(each)[1])))
    return folder


def read_range(path: str, start: int, stop: int) -> bytes:
    """The bytes of a file from `start` up to `stop`."""
    system, inner = locate(path)
    content = system.cat_file(inner, start=start, end=stop)
    # A web server may ignore the range, and send the whole file.
    return content[start:stop] if len(content) > stop - start else content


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
    if is_url(folder):
        system, inner = locate(folder)
        return [name[len(inner) :].lstrip("/") for name in system.find(inner)]
    found = []
    for parent, _, names in os.walk(folder, followlinks=True):  # fsspec would stat each file.
        within = Path(parent).relative_to(folder).as_posix()
        found += names if within == "." else [posixpath.join(within, name) for name in names]
    return found


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Report a failure to read as the input's fault. Each library raises kinds of its own."""
    try:
        yield
    except (InputError, InputChanged, MemoryError):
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
    except (BrokenPipeError, InputChanged):
        raise
    except (OSError, *remote) as error:
        raise InputError(
            f"Cannot write {path}: {getattr(error, 'strerror', None) or error}. "
            "Check the free space and the permissions there, or choose another place."
        ) from error


def is_stream(path: str) -> bool:
    """Whether `path` is a pipe or a device, which can be written to but not replaced."""
    there = os.path.exists(path)  # noqa: PTH110 (pathlib raises for a long pattern)
    return there and (Path(path).is_fifo() or Path(path).is_char_device())
