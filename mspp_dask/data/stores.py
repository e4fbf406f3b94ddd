"""Writes Zarr stores in which a lost or corrupt chunk is noticed.

A store is a version 3 group. Every chunk is written, even an empty one, and ends in a CRC-32C.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import google_crc32c
import numcodecs
import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from mspp_dask.data.columns import as_text
from mspp_dask.data.files import Where, absolute, draft_of, is_url, listing, locate, writing
from mspp_dask.data.matrix import Matrix, check_limits
from mspp_dask.data.threads import in_threads
from mspp_dask.errors import InputError

MARK = "mspp"  # The attribute under which a store describes itself.
FORMAT_VERSION = 1
CHUNK_VALUES = 2**20
TEXT_CHUNK_ROWS = 2**16

Arrays = Mapping[str, np.ndarray]


def zarr_store(path: str, read_only: bool = True) -> Any:
    if not is_url(path):
        return zarr.storage.LocalStore(path, read_only=read_only)
    return zarr.storage.FsspecStore.from_url(path, {"use_listings_cache": False}, read_only)


def write_store(
    path: Where, blocks: Iterable[np.ndarray | Matrix] | np.ndarray, names: Any = None
) -> tuple[int, int]:
    """Write a matrix, given whole or as consecutive blocks of rows, and return its shape.

    Blocks that are a `Matrix` bring their own names and labels.
    """
    about: dict[str, Any] = {"kind": "matrix"}
    shape = [0, 0]

    def parts() -> Iterator[Arrays]:
        last = None
        for block in [blocks] if isinstance(blocks, np.ndarray) else blocks:
            last = block if isinstance(block, Matrix) else Matrix(block)
            shape[:] = shape[0] + last.shape[0], last.shape[1]
            check_limits(shape[0], shape[1], str(path))
            yield {"values": np.asarray(last.values)} | _columns(last.names, last.labels, "")
        if last is None:
            raise InputError(f"There are no blocks to write to {path}. Give at least one.")
        if names is not None and len(names) != shape[0]:
            raise InputError(
                f"There are {len(names):,} names for {shape[0]:,} rows. Give one each."
            )
        ending = _columns(None if names is None else as_text(names), {}, "") | _columns(
            last.attribute_names, last.attribute_labels, "attribute_"
        )
        about.update(
            columns=[*_columns(last.names, last.labels, ""), *ending],
            labels=list(last.labels),
            attribute_labels=list(last.attribute_labels),
            genes=last.genes,
            genotypes=last.genotypes,
        )
        yield ending

    _write_group(absolute(path), parts(), about)
    return shape[0], shape[1]


def write_columns(batches: Iterable[Arrays], path: str) -> None:
    """Write a table as a group with one array for each column."""
    _write_group(path, batches, {"kind": "table"})


def check_replaceable(path: str, kind: str) -> None:
    """Refuse to write over anything but a store of the same `kind` that we wrote."""
    system, inner = locate(path)
    with writing(path):
        if not system.exists(inner) or (system.isdir(inner) and not system.ls(inner)):
            return
        with suppress(FileNotFoundError, NotADirectoryError, KeyError, ValueError):
            if (
                json.loads(system.cat_file(f"{inner}/zarr.json"))["attributes"][MARK]["kind"]
                == kind
            ):
                return
    raise InputError(
        f"{path} exists, and is not a {kind} that this program wrote. "
        "Remove it yourself, or choose another name."
    )


def _columns(names: Any, labels: Arrays, prefix: str) -> dict[str, np.ndarray]:
    columns = {f"{prefix}labels_{k}": column for k, column in enumerate(labels.values())}
    return columns if names is None else {f"{prefix}names": names} | columns


def _write_group(path: str, parts: Iterable[Arrays], about: dict[str, Any]) -> None:
    """Append each of `parts` to the arrays that it names. `about` is read once they are spent."""
    check_replaceable(path, about["kind"])
    with writing(path), _replacing(path) as draft:
        arrays: dict[str, _Array] = {}

        def chunks() -> Iterator[tuple[_Array, int, list[np.ndarray]]]:
            for part in parts:
                for name, values in part.items():
                    if name not in arrays:
                        arrays[name] = _Array(f"{draft}/{name}", np.asarray(values))
                    yield from arrays[name].append(np.asarray(values))
            for array in arrays.values():
                yield from array.finish()

        for _ in in_threads(lambda chunk: _Array.write(*chunk), chunks()):
            pass
        store = zarr_store(draft, read_only=False)
        zarr.create_group(store, attributes={MARK: {"version": FORMAT_VERSION, **about}})
        for name, array in arrays.items():
            array.describe(store, name)


class _Array:
    """Cuts appended rows into chunks, and encodes them as `describe` tells Zarr."""

    def __init__(self, path: str, first: np.ndarray) -> None:
        self.system, self.folder = locate(path)
        self.text = first.dtype.kind not in "biuf"
        self.dtype = np.dtype(object) if self.text else first.dtype.newbyteorder("<")
        self.row_shape = first.shape[1:]
        rows = CHUNK_VALUES // max(1, int(np.prod(self.row_shape)))
        self.height = TEXT_CHUNK_ROWS if self.text else 1 << max(0, rows.bit_length() - 1)
        self.rows = 0
        self.held: list[np.ndarray] = []
        if not is_url(path):
            Path(path).mkdir(parents=True)

    def append(self, values: np.ndarray) -> Iterator[tuple["_Array", int, list[np.ndarray]]]:
        if values.shape[1:] != self.row_shape or not np.can_cast(values.dtype, self.dtype):
            raise InputError("The blocks differ in width or type. Give blocks that are alike.")
        while len(values):
            room = self.height - self.rows % self.height
            self.held.append(values[:room])
            self.rows += len(self.held[-1])
            values = values[room:]
            if self.rows % self.height == 0:
                yield self, self.rows // self.height - 1, self.held
                self.held = []

    def finish(self) -> Iterator[tuple["_Array", int, list[np.ndarray]]]:
        self.height = min(self.height, 1 << max(0, self.rows - 1).bit_length())
        if self.held:
            padding = np.zeros((-self.rows % self.height, *self.row_shape), self.dtype)
            yield self, (self.rows - 1) // self.height, [*self.held, padding]

    def write(self, number: int, parts: list[np.ndarray]) -> None:
        chunk = np.concatenate(parts, dtype=self.dtype) if len(parts) > 1 else parts[0]
        if self.text:
            content = numcodecs.VLenUTF8().encode(as_text(chunk))
        else:
            content = np.ascontiguousarray(chunk, self.dtype)
        stored = numcodecs.Blosc("lz4", 5, numcodecs.Blosc.SHUFFLE).encode(content)
        key = ".".join(["c", str(number), *"0" * len(self.row_shape)])
        checksum = google_crc32c.value(stored).to_bytes(4, "little")
        self.system.pipe_file(f"{self.folder}/{key}", stored + checksum)

    def describe(self, store: Any, name: str) -> None:
        size = 1 if self.text else self.dtype.itemsize
        zarr.create_array(
            store,
            name=name,
            shape=(self.rows, *self.row_shape),
            chunks=(self.height, *(max(1, width) for width in self.row_shape)),
            dtype=str if self.text else self.dtype,
            compressors=[BloscCodec(cname="lz4", shuffle="shuffle", typesize=size), Crc32cCodec()],
            chunk_key_encoding={"name": "default", "separator": "."},
            attributes={MARK: {"rows": self.rows}},
        )


@contextmanager
def _replacing(path: str) -> Iterator[str]:
    """A folder that takes the place of `path` if all goes well, and is removed if not."""
    path = path if is_url(path) else str(Path(path).resolve())
    draft = draft_of(path)
    (system, final), (_, inner) = locate(path), locate(draft)
    try:
        yield draft
        if is_url(path):
            # There is no renaming here. Without its metadata a store in flux cannot be opened.
            old, new = listing(path), listing(draft)
            if old:
                system.rm_file(f"{final}/zarr.json")
            body = [name for name in new if name != "zarr.json"]
            for names in (body, ["zarr.json"]):
                if stale := [f"{final}/{name}" for name in set(old) - set(new)] * (
                    names is not body
                ):
                    system.rm(stale)
                system.copy(
                    [f"{inner}/{name}" for name in names], [f"{final}/{name}" for name in names]
                )
        elif Path(path).exists():
            aside = Path(path).rename(draft_of(path))
            try:
                Path(draft).rename(path)
            except BaseException:
                aside.rename(path)
                raise
            aside.rename(draft)
        else:
            Path(draft).rename(path)
    finally:
        with suppress(OSError):
            system.rm(inner, recursive=True)
