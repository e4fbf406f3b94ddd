"""Saves an index as one file, and loads it. docs/sequences.md specifies the format.

The file holds a magic string, a header in JSON, aligned little-endian arrays and a checksum.
"""

import json
import zlib
from collections.abc import Iterator
from dataclasses import asdict

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.atomic import atomic_file
from mspp_dask.io.files import Where, absolute, is_url, open_binary, reading
from mspp_dask.sequences.collection import Collection
from mspp_dask.sequences.kernels.arrays import IndexArrays
from mspp_dask.sequences.options import SymbolSettings
from mspp_dask.sequences.symbols import Alphabet

MAGIC = b"mspp-seq"
VERSION = 1
ALIGNMENT = 64
_PREFIX_BYTES = len(MAGIC) + 4 + 8  # The magic string, the version and the length of the header.


def save(collection: Collection, names: np.ndarray | None, path: Where) -> None:
    checksum = 0
    with atomic_file(path) as file:
        for part in _parts(collection, names):
            file.write(part)
            checksum = zlib.crc32(part, checksum)
        file.write(checksum.to_bytes(4, "little"))


def _parts(collection: Collection, names: np.ndarray | None) -> Iterator[bytes | memoryview]:
    for token in collection.alphabet.symbols:
        if not isinstance(token, str | int):
            raise InputError(f"The token {token!r:.60} cannot be saved. Use str or int tokens.")
    labels = json.dumps(None if names is None else names.tolist()).encode()
    arrays = [*collection.arrays, collection.entry_of, np.frombuffer(labels, np.uint8)]
    header_fields = {
        "settings": asdict(collection.settings),
        "kind": collection.alphabet.kind,
        "symbols": collection.alphabet.symbols,
        "arrays": [(array.dtype.str, len(array)) for array in arrays],
    }
    header = json.dumps(header_fields).encode()
    yield MAGIC + VERSION.to_bytes(4, "little") + len(header).to_bytes(8, "little") + header
    written = _PREFIX_BYTES + len(header)
    for array in arrays:
        yield bytes(-written % ALIGNMENT)
        yield array.data
        written += -written % ALIGNMENT + array.nbytes


def load(path: Where) -> tuple[Collection, np.ndarray, int]:
    """Return the collection, its names as the bytes of a JSON list, and the file's checksum.

    The kernels trust their arrays, so the whole file is checked first.
    """
    source = absolute(path)
    with reading(source):
        if is_url(source):
            with open_binary(source) as file:
                data = np.frombuffer(bytearray(file.read()), np.uint8)
        else:
            # Never written to. Read-only arrays would have Numba compile every kernel again.
            data = np.asarray(np.memmap(source, np.uint8, "c"))
    if data[: len(MAGIC)].tobytes() != MAGIC:
        raise InputError(f"{path} is not a saved index. Make one with `mspp seq index`.")
    if (version := _number(data[len(MAGIC) : len(MAGIC) + 4])) != VERSION:
        raise InputError(
            f"{path} is an index of format {version}, and this release reads format {VERSION}. "
            "Build it again."
        )
    if (checksum := zlib.crc32(data[:-4].data)) != _number(data[-4:]):
        raise InputError(f"The index {path} is damaged or cut short. Build it again.")
    place = _PREFIX_BYTES + _number(data[_PREFIX_BYTES - 8 : _PREFIX_BYTES])
    header_fields = json.loads(data[_PREFIX_BYTES:place].tobytes())
    arrays = []
    for dtype, length in header_fields["arrays"]:
        place += -place % ALIGNMENT
        arrays.append(np.frombuffer(data, dtype, length, place))
        place += arrays[-1].nbytes
    *index, entry_of, names = arrays
    alphabet = Alphabet(header_fields["kind"], header_fields["symbols"])
    settings = SymbolSettings(**header_fields["settings"])
    return Collection(settings, alphabet, IndexArrays(*index), entry_of), names, checksum


def _number(data: np.ndarray) -> int:
    return int.from_bytes(data.tobytes(), "little")
