"""Leaves out a last row of totals."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from mspp_dask.io.matrix import Matrix

TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
ROUNDING = 1e-3  # The relative error that a total of rounded fractions may have.


def without_total(pieces: Iterable[Matrix]) -> Iterator[Matrix]:
    """Pass on consecutive pieces, less a last row that is named as their total and is their sum."""
    last, sums, count = None, np.zeros(1), 0
    for piece in (piece for piece in pieces if piece.shape[0]):
        if last is not None:
            yield last
            sums, count = sums + _column_sums(last.values), count + last.shape[0]
        last = piece
    if last is None:
        return
    columns = [*last.labels.values(), *([] if last.names is None else [last.names])]
    if any(TOTAL.fullmatch(str(column[-1])) for column in columns):
        rest, total = last.part(0, last.shape[0] - 1), last.values[-1:][0]
        if count + rest.shape[0] > 1 and _is_sum(total, sums + _column_sums(rest.values)):
            last, note = rest, "Left out the last row, which is the total of the others."
        else:
            note = "Kept the last row: it is named as a total, but is not the sum of the others."
        last = replace(last, notes=(*last.notes, note))
    yield last


def _column_sums(values: object) -> np.ndarray:
    sums = np.einsum("ij->j", array := np.asarray(values))  # Several times as quick as `nansum`.
    return np.nansum(array, axis=0) if np.isnan(sums).any() else sums


def _is_sum(total: np.ndarray, sums: np.ndarray) -> bool:
    """Whether each total that is given equals its sum: exactly for integers, else to rounding."""
    given = np.isfinite(total)
    total, sums = total[given], sums[given]
    integers = (total == total.round()) & (sums == sums.round())
    close = np.isclose(total, sums, rtol=np.where(integers, 0, ROUNDING), atol=0)
    return bool(sums.any() and np.all(close | (abs(total - sums) < 1e-9 * abs(sums).max())))
