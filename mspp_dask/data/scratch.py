"""Holds what had to be read from start to end: in memory while it is small, then on disk."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from tempfile import TemporaryFile, gettempdir
from typing import Any

import numpy as np

from mspp_dask.data.files import writing
from mspp_dask.data.matrix import Matrix

MOST_IN_MEMORY = 2**28  # Bytes.


def join(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """Concatenate arrays of one type. A large result maps a file that vanishes with it."""
    arrays, held, size = iter(arrays), [], 0
    for array in arrays:
        held.append(array)
        if (size := size + array.nbytes) > MOST_IN_MEMORY:
            break
    else:
        return np.concatenate(held)
    dtype, row_shape = held[0].dtype, held[0].shape[1:]
    with writing(f"a scratch file in {gettempdir()} (set by TMPDIR)"), TemporaryFile() as file:
        for array in chain((held.pop(0) for _ in range(len(held))), arrays):
            file.write(np.ascontiguousarray(array).data)
        file.flush()
        return np.asarray(np.memmap(file, dtype, "c")).reshape(-1, *row_shape)


def gather(pieces: Iterable[Matrix]) -> Matrix:
    """One matrix from consecutive pieces of it. The last piece has the final notes."""
    seen: list[Matrix] = []

    def values_of(piece: Matrix) -> np.ndarray:
        seen.append(replace(piece, values=np.empty((0, 0))))
        return np.asarray(piece.values)

    values = join(map(values_of, pieces))
    first = seen[0]
    names: Any = None if first.names is None else _join_text([piece.names for piece in seen])
    labels = {
        key: names if column is first.names else _join_text([piece.labels[key] for piece in seen])
        for key, column in first.labels.items()
    }
    return replace(seen[-1], values=values, names=names, labels=labels)


def _join_text(columns: list[Any]) -> Any:
    # `np.asarray` of an Arrow array would import pandas.
    cells = chain.from_iterable(column.tolist() for column in columns)
    return np.fromiter(cells, object, sum(map(len, columns)))
