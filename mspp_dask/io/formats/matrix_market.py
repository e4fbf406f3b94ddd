"""Matrix Market files, through SciPy.

SciPy allocates whatever the header claims, and ignores the rest of a line once it has a number:
it reads `1e+05` in a file of integers, and `1,5` in a file of reals, as 1. So the body is first
checked against the header.
"""

import re
from dataclasses import replace
from io import BytesIO
from typing import IO

import numpy as np
from scipy.io import mminfo, mmread

from mspp_dask.errors import InputError
from mspp_dask.io.files import open_binary
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.objects import check_sparse_shape, from_array
from mspp_dask.io.options import ReadSettings

BLOCK_BYTES = 2**20
INTEGER_CHARACTERS = b"0123456789+- \t\r\n"
REAL_CHARACTERS = INTEGER_CHARACTERS + b".eE" + b"nanNANinfinityINFINITY"


def read_matrix_market(path: str, options: ReadSettings) -> Matrix:
    with open_binary(path) as file:
        rows, columns, entries, layout, field, symmetry = mminfo(BytesIO(_read_header(file)))
        if field == "complex":
            raise InputError(f"{path} holds complex numbers. Save their real part or modulus.")
        if symmetry != "general" and rows != columns:
            raise InputError(f"{path} is {symmetry}, but not square. Correct its header.")
        if layout == "coordinate":
            check_sparse_shape((rows, columns), entries, path)
            expected = entries * (2 if field == "pattern" else 3)
        elif symmetry == "general":
            expected = rows * columns
        else:  # One triangle, without the diagonal if that must be zero.
            expected = rows * (rows - 1 if symmetry == "skew-symmetric" else rows + 1) // 2
        if (found := _count_numbers(file, field, path)) != expected:
            raise InputError(
                f"The header of {path} calls for {expected:,} numbers, but {found:,} follow it. "
                "Check that the file is whole, or correct its header."
            )
    with open_binary(path) as file:
        values = mmread(file, spmatrix=False)
    if layout == "coordinate":
        listed, values = values.nnz, values.tocsr()  # This adds up repeated entries.
        if values.nnz < listed and (field == "pattern" or symmetry != "general"):
            raise InputError(
                f"{path} lists an entry twice, which would double it. Remove the repeats or, "
                "if it lists both triangles, call it 'general' in its first line."
            )
    matrix = from_array(values, path)
    if not re.search(r"matrix\.mtx(\.gz)?$", path):
        return matrix
    note = "If Cell Ranger wrote this, its rows are genes; give its folder to have their names."
    return replace(matrix, notes=(*matrix.notes, note))


def _read_header(file: IO[bytes]) -> bytes:
    """The first line and the line of sizes, without the comments between them."""
    banner, lines = file.readline(BLOCK_BYTES), iter(lambda: file.readline(BLOCK_BYTES), b"")
    return banner + next((line for line in lines if line.strip()[:1] not in b"%"), b"")


def _count_numbers(file: IO[bytes], field: str, path: str) -> int:
    """Count the words in the rest of the file, and refuse characters that `field` cannot have."""
    allowed = REAL_CHARACTERS if field in ("real", "double") else INTEGER_CHARACTERS
    count, previous = 0, b" "
    while block := file.read(BLOCK_BYTES):
        if stray := block.translate(None, allowed):
            raise InputError(
                f"{path} has {chr(stray[0])!r} among its {field} entries. Write plain numbers with "
                "a decimal point, and call them 'real' in the first line unless all are digits."
            )
        filled = np.frombuffer(previous + block, np.uint8) > ord(" ")
        count += int(np.count_nonzero(filled[1:] > filled[:-1]))
        previous = block[-1:]
    return count
