"""Turns stored numbers into the values that are searched, one block at a time.

Codes for missing values become NaN. Scores are computed in float64, so a number that float64
would change is refused: two different points could otherwise be reported as equal.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.matrix import Matrix, is_a
from mspp_dask.io.sources import BLOCK_VALUES, Mapped, Sliced, Source, Sparse

EXACT_INTEGERS = 2**53  # float64 holds every integer up to this size.


def check_exact(values: np.ndarray, source: str) -> None:
    """Refuse integers and long doubles that would change on conversion to float64."""
    if values.dtype == object:
        changed = [item for item in values.flat if isinstance(item, Integral) and _rounds(item)]
    elif not _may_round(values.dtype) or not values.size:
        return
    elif values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            changed = list(values[(values.astype(np.float64) != values) & ~np.isnan(values)][:1])
    elif values.min() >= -EXACT_INTEGERS and values.max() <= EXACT_INTEGERS:
        return
    else:
        floats = values.astype(np.float64)
        # The largest integers round up to a float that is outside the range of their type.
        floats[floats >= np.iinfo(values.dtype).max] = 0
        changed = list(values[floats.astype(values.dtype) != values][:1])
    if changed:
        raise InputError(
            f"Cannot use {source}: {changed[0]!s} has more digits than float64 holds, so different "
            "values could pass for equal. Leave such a column out with --skip-columns, subtract "
            "an offset from it, or convert it to float64 yourself if rounding does no harm."
        )


def _rounds(integer: Integral) -> bool:
    """Whether the significant bits of an integer are more than the 53 of float64."""
    return len(bin(abs(int(integer)))[2:].rstrip("0")) > 53 or abs(int(integer)) >= 2**1024


def _may_round(dtype: np.dtype) -> bool:
    return dtype.itemsize > {"i": 4, "u": 4, "f": 8}.get(dtype.kind, dtype.itemsize)


def fill_missing(values: np.ndarray, missing: np.ndarray, source: str) -> np.ndarray:
    """A copy of `values` in floating point, with NaN wherever `missing` is true."""
    if _may_round(values.dtype):
        check_exact(values[~missing], source)
    filled = values.astype(np.result_type(values.dtype, np.float32))
    np.copyto(filled, np.nan, where=missing)
    return filled


@dataclass(frozen=True)
class _Cleaner:
    """Applies the codes for missing values to a block, and checks the rest."""

    codes: tuple[float, ...]
    source: str

    def __call__(self, block: np.ndarray) -> np.ndarray:
        if not self.codes:
            check_exact(block, self.source)
            return block
        missing = np.zeros(block.shape, bool)
        with np.errstate(over="ignore"):
            for code in self.codes:  # NumPy rounds a Python float to the block's own precision.
                missing |= block == code
        return fill_missing(block, missing, self.source)


def clean_values(matrix: Matrix, missing_values: tuple[float, ...] = ()) -> Matrix:
    """Read the format's own missing codes and `missing_values` as NaN, and check for rounding.

    Arrays in memory are checked now. Other inputs are checked as their blocks are read.
    """
    codes = tuple(dict.fromkeys((*matrix.missing_codes, *missing_values)))
    values, clean = matrix.values, _Cleaner(codes, matrix.source)
    if not codes and not _may_round(values.dtype):
        return matrix
    if not codes and isinstance(values, np.ndarray | Sparse):
        stored = values.matrix.data if isinstance(values, Sparse) else values
        for block in np.array_split(stored, 1 + stored.size // BLOCK_VALUES):
            clean(block)
        return matrix
    if codes:
        note = f"Read {' and '.join(map(str, codes))} as missing."
        matrix = replace(matrix, notes=(*matrix.notes, note), missing_codes=())
    return map_values(matrix, clean, codes)


def map_values(matrix: Matrix, function: Callable[[np.ndarray], np.ndarray], key: Any) -> Matrix:
    """Apply an elementwise `function` to each block as it is read.

    `key` is plain data that identifies the function in fingerprints. It is empty if the function
    changes no value.
    """
    values: Any = matrix.values
    if is_a(values, "dask.array", "Array"):
        meta = function(np.empty((0, 0), values.dtype))
        return matrix.with_values(values.map_blocks(function, meta=meta))
    source = values if isinstance(values, Source) else Sliced(values, matrix.source)
    return matrix.with_values(Mapped(source, function, key))
