"""chemfp's FPS files: a header, and then a line for each fingerprint, in hexadecimal."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.bits import Bits
from mspp_dask.io.columns import as_text
from mspp_dask.io.files import open_text
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.scratch import join
from mspp_dask.io.sources import Sliced

BATCH = 2**12  # Lines.
# FPS numbers the bits of a byte from the lowest, and `np.packbits` from the highest.
_REVERSED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def read_fps(path: str, options: ReadSettings) -> Matrix:
    """Attribute k is bit k. The header's `num_bits` says how many there are."""
    with open_text(path, options.encoding) as file:
        lines = ((number, line.rstrip("\n")) for number, line in enumerate(file, 1) if line.strip())
        header, first = {}, []
        for number, line in lines:
            if not line.startswith("#"):
                first = [(number, line)]
                break
            key, _, value = line[1:].partition("=")
            header[key.strip()] = value.strip()
        count = _bit_count(path, header, first[0][1] if first else "")
        names: list[str] = []
        stored = join(_batches(path, chain(first, lines), count, names))
    kind = f" of type {header['type']}" if "type" in header else ""
    return Matrix(
        Bits(Sliced(stored.reshape(len(names), -(-count // 8))), count),
        names=as_text(names),
        notes=(f"Read fingerprints of {count:,} bits{kind}.",),
        in_memory=True,
    )


def _bit_count(path: str, header: dict[str, str], first_line: str) -> int:
    if other := [key for key in header if key[:3] in ("FPS", "FPC") and key != "FPS1"]:
        raise InputError(f"{path} is in the format {other[0]}. Save it as FPS1.")
    count = header.get("num_bits", str(8 * max(1, len(first_line.partition("\t")[0]) // 2)))
    if not count.isdecimal() or not int(count):
        raise InputError(f"{path} has #num_bits={count}. Give the number of bits there.")
    return int(count)


def _batches(
    path: str, lines: Iterator[tuple[int, str]], count: int, names: list[str]
) -> Iterator[np.ndarray]:
    """Yield the bytes of the fingerprints, and append their identifiers to `names`."""
    size, used = -(-count // 8), (count - 1) % 8 + 1
    yield np.empty(0, np.uint8)
    while batch := list(islice(lines, BATCH)):
        stored = bytearray()
        for number, line in batch:
            digits, name, *_ = *line.split("\t", 2), None
            try:
                row, fault = bytes.fromhex(digits), ""
            except ValueError:
                row, fault = b"", "is not whole bytes in hexadecimal, followed by a tab"
            if not fault and len(row) != size:
                fault = f"has {len(row):,} bytes, but the file's {count:,} bits take {size:,}"
            elif not fault and row[-1] >> used:
                fault = f"has a bit set beyond the header's {count:,}"
            if fault or name is None:
                which = f" ({name})" if name else ""
                raise InputError(
                    f"The fingerprint on line {number:,}{which} of {path} "
                    f"{fault or 'has no identifier'}. Correct or remove that line."
                )
            stored += row
            names.append(name)
        yield np.frombuffer(stored.translate(_REVERSED), np.uint8)
