"""NumPy's .npy and .npz, and SciPy's sparse .npz."""

import math
from dataclasses import replace
from typing import IO, Any, NamedTuple
from zipfile import ZipFile

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.columns import as_text
from mspp_dask.io.files import is_url, locate, open_binary, read_range
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.objects import (
    NAME_ARRAYS,
    check_numbers,
    check_sparse_shape,
    choose_array,
    from_array,
)
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.scratch import MOST_IN_MEMORY, join
from mspp_dask.io.sources import Source, length
from mspp_dask.io.threads import NPY_HEADER_LOCK

SPARSE_MEMBERS = {"format.npy", "indptr.npy", "coords.npy"}


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def _cut_short(path: str, header: _Header) -> InputError:
    return InputError(f"{path} is cut short of its shape {header.shape}. Write or copy it again.")


def _read_header(file: IO[bytes]) -> _Header:
    with NPY_HEADER_LOCK:
        if np.lib.format.read_magic(file) == (1, 0):
            return _Header(*np.lib.format.read_array_header_1_0(file))
        return _Header(*np.lib.format.read_array_header_2_0(file))


def read_npy(path: str, options: ReadSettings) -> Matrix:
    system, inner = locate(path)
    with system.open(inner, "rb") as file:
        header, offset = _read_header(file), file.tell()
        check_numbers(header, path)
        if (size := system.size(inner)) < offset + header.nbytes:
            raise _cut_short(path, header)
        if size > offset + header.nbytes:
            file.seek(offset + header.nbytes)
            if file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX:
                raise InputError(f"{path} holds several arrays in a row. Join them into one.")
    flat = len(header.shape) == 1
    shape = (header.shape[0], 1 if flat else header.shape[1])
    if header.fortran_order:
        return Matrix(_RawRows(path, offset, shape[::-1], header.dtype).T, flat=flat)
    return Matrix(_RawRows(path, offset, shape, header.dtype), flat=flat)


class _RawRows(Source):
    """An uncompressed matrix that is stored row by row, from the byte `offset` of a file on."""

    def __init__(self, path: str, offset: int, shape: tuple[int, int], dtype: np.dtype) -> None:
        self.path, self.offset, self.shape, self.dtype = path, offset, shape, dtype
        if is_url(path):
            self.chunksize = 1, max(1, shape[1])

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        row_bytes = self.shape[1] * self.dtype.itemsize
        start, shape = self.offset + rows.start * row_bytes, (length(rows), self.shape[1])
        if is_url(self.path):
            content = read_range(self.path, start, start + shape[0] * row_bytes)
            return np.frombuffer(content, self.dtype).reshape(shape)[:, columns].copy()
        if length(columns) == self.shape[1]:
            return np.fromfile(self.path, self.dtype, math.prod(shape), offset=start).reshape(shape)
        return np.array(np.memmap(self.path, self.dtype, "r", start, shape)[:, columns])


def is_sparse_npz(path: str) -> bool:
    with open_binary(path) as file, ZipFile(file) as archive:
        members = set(archive.namelist())
    return {"shape.npy", "data.npy"} <= members and bool(SPARSE_MEMBERS & members)


def read_sparse_npz(path: str, options: ReadSettings) -> Matrix:
    from scipy.sparse import load_npz

    with open_binary(path) as file, ZipFile(file) as archive:
        if "format" not in (headers := _read_headers(archive, path)):
            raise InputError(
                f"{path} holds the parts of a sparse matrix, but not as SciPy saves them. "
                "Save it with scipy.sparse.save_npz."
            )
        shape = _read_member(archive, "shape", headers["shape"]).tolist()
        check_sparse_shape(shape, math.prod(headers["data"].shape), path)
        file.seek(0)
        return from_array(load_npz(file), path)


def read_npz(path: str, options: ReadSettings) -> Matrix:
    with open_binary(path) as file, ZipFile(file) as archive:
        headers = _read_headers(archive, path)
        shapes = {name: each.shape for name, each in headers.items() if each.dtype.kind in "biufc"}
        chosen = choose_array(shapes, path, options)
        check_numbers(headers[chosen], path)
        matrix = from_array(_read_member(archive, chosen, headers[chosen]), path)
        notes = [f"Read the array {chosen!r}."] * (len(shapes) > 1)
        names: dict[str, Any] = {}
        for key, size in zip(NAME_ARRAYS, matrix.shape, strict=True):
            if key in headers and headers[key].dtype.hasobject:
                notes.append(f"Did not read {key}, which is a pickle. Save it with dtype str.")
            elif key in headers and headers[key].shape == (size,):
                names[key] = as_text(_read_member(archive, key, headers[key]))
    return replace(matrix, notes=tuple(notes), **names)


def _read_headers(archive: ZipFile, path: str) -> dict[str, _Header]:
    """Read the header of each array in an archive, and refuse one that claims more than it has."""
    headers = {}
    for member in archive.infolist():
        if member.filename.endswith(".npy"):
            with archive.open(member) as file:
                header = headers[member.filename.removesuffix(".npy")] = _read_header(file)
            if header.nbytes > member.file_size and not header.dtype.hasobject:
                raise _cut_short(f"{member.filename} in {path}", header)
    return headers


def _read_member(archive: ZipFile, name: str, header: _Header) -> np.ndarray:
    """Read one array. A large one goes to a scratch file."""
    with archive.open(f"{name}.npy") as file:
        if header.nbytes <= MOST_IN_MEMORY:
            return np.lib.format.read_array(file, allow_pickle=False)
        _read_header(file)
        blocks = iter(lambda: file.read(2**22 * header.dtype.itemsize), b"")
        values = join(np.frombuffer(block, header.dtype) for block in blocks)
        return values.reshape(header.shape, order="F" if header.fortran_order else "C")
