"""What the analyses of genes share: which axis they are on, and which are seen often enough."""

from dataclasses import replace
from typing import Any

import numpy as np

from mspp_dask.apps.base import Call
from mspp_dask.data.matrix import Matrix
from mspp_dask.settings import option

ENOUGH_SAMPLES = 10


def min_samples_option() -> Any:
    return option(
        None,
        int,
        f"Leave out genes seen in fewer samples; by default {ENOUGH_SAMPLES}, "
        "or half if that is less.",
        least=0,
    )


def turned(matrix: Matrix, note: str) -> Matrix:
    return replace(matrix.transposed(), notes=(*matrix.notes, note))


def genes_as_points(call: Call) -> Matrix:
    """Follow the format, unless the user has said which axis holds the points."""
    matrix = call.matrix
    if call.reading.points is None and matrix.genes == "attributes":
        return turned(matrix, "The points are the columns, which this format says are genes.")
    return matrix


def least_samples(asked: int | None, samples: int) -> int:
    return min(ENOUGH_SAMPLES, samples // 2) if asked is None else asked


def times_seen(block: np.ndarray) -> np.ndarray:
    """In how many samples each row differs from its median.

    For a gene that is mostly zero these are the samples that express it, and the count survives
    scaling, centring and a floor.
    """
    present = np.count_nonzero(block == block, axis=1)
    medians = np.take_along_axis(np.sort(block, axis=1), present[:, None] // 2, axis=1)
    return present - np.count_nonzero(block == medians, axis=1)


def shared_samples(present: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """How many samples each pair has in common, given every row's in packed bits."""
    steps = np.array_split(np.arange(len(i)), 1 + len(i) * present.shape[1] // 2**24)
    both = (np.bitwise_count(present[i[step]] & present[j[step]]) for step in steps)
    return np.concatenate([counts.sum(axis=1, dtype=np.int64) for counts in both])
