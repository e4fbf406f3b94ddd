"""Writes Zarr stores in which a lost or corrupt chunk is noticed.

A store is a version 3 group. Every chunk is written, even an empty one, and ends in a CRC-32C.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import google_crc32c
import numcodecs
import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from mspp_dask.data.columns import as_text
from mspp_dask.data.files import (
    Where,
    absolute,
    atomic_folder,
    is_url,
    locate,
    storage_options,
    writing,
)
from mspp_dask.data.matrix import Matrix, check_limits
from mspp_dask.data.objects import from_array
from mspp_dask.data.threads import in_threads
from mspp_dask.errors import InputError

MARK = "mspp"  # The attribute under which a store describes itself.
FORMAT_VERSION = 1
CHUNK_VALUES = 2**20
TEXT_CHUNK_ROWS = 2**16
WORTH_COMPRESSING = 0.8  # Of the size.

Arrays = Mapping[str, Any]
Chunk = tuple["_Array", int, list[Any]]  # An array, a chunk's number in it, and its parts.


def zarr_store(path: str, read_only: bool = True) -> Any:
    if not is_url(path):
        return zarr.storage.LocalStore(path, read_only=read_only)
    return zarr.storage.FsspecStore.from_url(*storage_options(path), read_only)


def write_store(path: Where, blocks: Any, names: Any = None) -> tuple[int, int]:
    """Write a matrix, given whole or as consecutive blocks of rows, and return its shape.

    Parameters
    ----------
    path : path or URL
        The Zarr store to write. Only a store that this package wrote is replaced.
    blocks : array of shape (n_points, n_attributes), or an iterable of such arrays
        The values. Blocks that are a `Matrix` bring their own names and labels.
    names : sequence of str, optional
        A name for each row.

    Examples
    --------
    >>> write_store("points.zarr", (np.full((10, 4), k) for k in range(3)))
    (30, 4)
    """
    about: dict[str, Any] = {"kind": "matrix"}
    shape = [0, 0]

    def parts() -> Iterator[Arrays]:
        block = None
        for block in _as_matrices(blocks):
            shape[:] = shape[0] + block.shape[0], block.shape[1]
            check_limits(shape[0], shape[1], str(path))
            yield {"values": block.values[:]} | _columns(block.names, block.labels, "", about)
        if block is None:
            raise InputError(f"There are no blocks to write to {path}. Give at least one.")
        if names is not None:
            if len(names) != shape[0] or about["names"]:
                raise InputError(f"The names do not suit the {shape[0]:,} rows. Give one for each.")
            about["names"] = "names"
            yield {"names": as_text(names)}
        about.update(genes=block.genes, genotypes=block.genotypes)
        yield _columns(block.attribute_names, block.attribute_labels, "attribute_", about)

    _write_group(absolute(path), parts(), about)
    return shape[0], shape[1]


def _as_matrices(blocks: Any) -> Iterator[Matrix]:
    if hasattr(blocks, "shape"):
        yield from (blocks if isinstance(blocks, Matrix) else from_array(blocks)).parts()
        return
    for given in blocks:
        if isinstance(given, Matrix):
            yield given
        elif (block := from_array(given)).flat:
            raise InputError(
                "A block has one axis, so it may be a row or a column. "
                "Give blocks with two axes, or the whole matrix as one array."
            )
        else:  # The caller may fill the same buffer again before this one is written.
            yield from (part.with_values(np.array(part.values)) for part in block.parts())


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


def _columns(names: Any, labels: Arrays, prefix: str, about: dict[str, Any]) -> dict[str, Any]:
    """Names and labels by the array that is to hold each, which `about` records the first time."""
    own = about.setdefault(f"{prefix}names", None if names is None else f"{prefix}names")
    homes = about.setdefault(
        f"{prefix}labels",
        {
            title: own if column is names else f"{prefix}labels_{k}"
            for k, (title, column) in enumerate(labels.items())
        },
    )
    return {homes[title]: labels[title] for title in labels} | ({own: names} if own else {})


def _write_group(path: str, parts: Iterable[Arrays], about: dict[str, Any]) -> None:
    """Append each of `parts` to the arrays that it names. `about` is read once they are spent."""
    check_replaceable(path, about["kind"])
    with writing(path), atomic_folder(path, "zarr.json") as draft:
        arrays: dict[str, _Array] = {}

        def chunks() -> Iterator[Chunk]:
            for part in parts:
                for name, values in part.items():
                    if name not in arrays:
                        arrays[name] = _Array(f"{draft}/{name}", np.asarray(values[:0]))
                    yield from arrays[name].append(values)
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

    def append(self, values: Any) -> Iterator[Chunk]:
        """Take a NumPy array or, for text, an Arrow one."""
        alike = self.text or (
            values.shape[1:] == self.row_shape and np.can_cast(values.dtype, self.dtype)
        )
        if not alike:
            raise InputError("The blocks differ in width or type. Give blocks that are alike.")
        while len(values):
            room = self.height - self.rows % self.height
            self.held.append(values[:room])
            self.rows += len(self.held[-1])
            values = values[room:]
            if self.rows % self.height == 0:
                yield self, self.rows // self.height - 1, self.held
                self.held = []

    def finish(self) -> Iterator[Chunk]:
        self.height = min(self.height, 1 << max(0, self.rows - 1).bit_length())
        if self.held:
            shape = (-self.rows % self.height, *self.row_shape)
            padding = np.full(shape, "" if self.text else 0, self.dtype)
            yield self, (self.rows - 1) // self.height, [*self.held, padding]

    def write(self, number: int, parts: list[np.ndarray]) -> None:
        if self.text:
            content = _encode_text(parts)
        else:
            content = np.concatenate(parts, dtype=self.dtype) if len(parts) > 1 else parts[0]
            content = np.ascontiguousarray(content, self.dtype)
        stored = _compress(content)
        key = ".".join(["c", str(number), *"0" * len(self.row_shape)])
        with self.system.open(f"{self.folder}/{key}", "wb") as file:
            file.write(stored)
            file.write(google_crc32c.value(stored).to_bytes(4, "little"))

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


def _compress(content: Any) -> bytes:
    """A Blosc frame, left uncompressed if a sample shows that it would save little."""
    codec = numcodecs.Blosc("lz4", 5, numcodecs.Blosc.SHUFFLE)
    if isinstance(content, np.ndarray) and content.size:
        flat = content.reshape(-1)
        sample = flat[len(flat) // 2 :][: 2**14]
        if len(codec.encode(sample)) > WORTH_COMPRESSING * sample.nbytes:
            codec = numcodecs.Blosc("lz4", 0)
    return codec.encode(content)


def _encode_text(parts: list[Any]) -> Any:
    """Zarr's vlen-utf8: the number of strings, then each one's length and bytes."""
    parts = [np.asarray(part) if hasattr(part, "arrow") else part for part in parts]
    if all(isinstance(part, np.ndarray) for part in parts):
        return numcodecs.VLenUTF8().encode(as_text(np.concatenate(parts, dtype=object)))
    # Making a Python string of each would double the time to ingest a narrow table.
    import pyarrow as pa
    import pyarrow.compute as pc

    encoded = [sum(map(len, parts)).to_bytes(4, "little")]
    for part in parts:
        if isinstance(part, np.ndarray):
            encoded.append(_encode_text([part])[4:])
            continue
        sizes = pc.binary_length(part).view(pa.binary(4)).cast(pa.binary())
        nothing = pc.binary_slice(sizes, 0, 0)
        joined = pc.binary_join_element_wise(sizes, part.view(pa.binary()), nothing)
        end = np.frombuffer(joined.buffers()[1], np.int32)[len(joined)]
        encoded.append(joined.buffers()[2][:end])
    return b"".join(encoded)
