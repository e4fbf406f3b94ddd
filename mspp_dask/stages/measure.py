"""What makes two points close, and which rows can take part.

Every metric is a map of single rows followed by Euclidean distance, the *radius*. A pair's *cost*
is its score turned so that lower is better.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mspp_dask.kernels import rows
from mspp_dask.kernels.scores import score_pairs
from mspp_dask.settings import METRICS, PointSettings
from mspp_dask.stages import transforms
from mspp_dask.stages.windows import Windows

KINDS = {
    "distance": rows.EUCLIDEAN,
    "angle": rows.COSINE,
    "correlation": rows.PEARSON,
    "ranks": rows.SPEARMAN,
}
# States of a row beyond those of `describe_rows`.
FEW_NONZERO, RARE, REPEATED, SKIPPED, UNWANTED, NOT_GENOTYPES = range(
    rows.INFINITE + 1, rows.INFINITE + 7
)


class Held(NamedTuple):
    """Prepared points in memory: the k-th is `values[rows[k]]`."""

    values: np.ndarray | Windows
    rows: np.ndarray

    def take(self, which: np.ndarray | slice = slice(None)) -> np.ndarray:
        return read_only(self.values[self.rows[which]])

    @property
    def flat(self) -> tuple[np.ndarray, int]:
        """All values in one line, and the step from a row to the next."""
        if isinstance(self.values, Windows):
            return read_only(self.values.series), 1
        return read_only(self.values.reshape(-1)), self.values.shape[1]


@lru_cache(maxsize=4)
def salts(count: int) -> np.ndarray:
    """Fixed random words for hashing."""
    return np.random.default_rng(count).integers(2**64, size=count, dtype=np.uint64)


def read_only(values: np.ndarray) -> np.ndarray:
    """A view that cannot be written. Numba would otherwise compile for both kinds of array."""
    view = values.view()
    view.flags.writeable = False
    return view


def working_dtype(dtype: np.dtype) -> np.dtype:
    """The narrowest of the kernels' three types that holds `dtype`."""
    fitting = (kind for kind in (np.uint8, np.float32) if np.can_cast(dtype, kind))
    return np.dtype(next(fitting, np.float64))


@dataclass(frozen=True)
class Measure:
    settings: PointSettings
    attributes: int
    dtype: np.dtype  # Holds the values of every input.

    @property
    def kind(self) -> int:
        return KINDS[METRICS[self.settings.metric].compares]

    @property
    def unit(self) -> bool:
        """Whether mapped rows have length 1, and scores are correlations."""
        return self.kind != rows.EUCLIDEAN

    @property
    def mirrored(self) -> bool:
        return self.settings.absolute

    @property
    def min_overlap(self) -> int:
        return self.settings.min_overlap or (self.attributes + 1) // 2

    @property
    def perfect(self) -> float:
        """The score of equal rows."""
        return float(self.unit)

    @property
    def transforms(self) -> list[str]:
        names = "log1p" * self.settings.log1p, METRICS[self.settings.metric].transform
        return [name for name in names if name]

    @property
    def row_bytes(self) -> int:
        """The most that a prepared row takes."""
        return self.attributes * (8 if self.transforms else self.dtype.itemsize)

    def cost(self, score: np.ndarray | float) -> np.ndarray:
        if not self.unit:
            return np.asarray(score)
        return -np.abs(score) if self.mirrored else -np.asarray(score)

    def radius(self, cost: np.ndarray | float) -> np.ndarray:
        """A distance between mapped rows that no pair of at most `cost` exceeds."""
        if self.unit:
            return np.sqrt(2 * np.maximum(np.add(cost, 1), 0) + 1e-15) * (1 + 1e-9)
        return np.maximum(cost, 0) * (1 + 1e-9)

    def cost_at(self, radius: float) -> float:
        return radius**2 / 2 - 1 if self.unit else radius

    def prepare(self, block: np.ndarray) -> np.ndarray:
        """Rows as they are scored."""
        values = read_only(np.ascontiguousarray(block, self.dtype))
        for name in self.transforms:
            values = read_only(getattr(transforms, name)(values))
        return values

    def describe(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The states, shapes and fingerprints of prepared rows."""
        return rows.describe_rows(values, self.kind, self.min_overlap, salts(self.attributes))

    def plain_fingerprints(self, block: np.ndarray) -> np.ndarray:
        """Fingerprints that agree for equal rows only, and not for proportional ones."""
        values = read_only(np.ascontiguousarray(block, self.dtype))
        return rows.describe_rows(values, rows.EUCLIDEAN, 0, salts(self.attributes))[2]

    def apply_filters(self, block: np.ndarray, states: np.ndarray) -> None:
        """Mark the rows of a raw block that the settings leave out."""
        least_nonzero, least_frequency = self.settings.min_nonzero, self.settings.maf
        if not (least_nonzero or least_frequency):
            return
        present = block == block
        if least_nonzero:
            few = np.count_nonzero(present & (block != 0), axis=1) < least_nonzero
            states[few & (states <= rows.INCOMPLETE)] = FEW_NONZERO
        if least_frequency:
            alleles = 2 * np.count_nonzero(present, axis=1)
            ones = np.sum(block, axis=1, where=present, dtype=np.float64)
            rare = np.minimum(ones, alleles - ones) / np.maximum(alleles, 1) < least_frequency
            states[rare & (states <= rows.INCOMPLETE)] = RARE
            states[np.any((block < 0) | (block > 2), axis=1)] = NOT_GENOTYPES


class Scorer:
    """Scores pairs between two sets of held points, which may be one."""

    def __init__(self, measure: Measure, left: Held, right: Held) -> None:
        self.measure, self.left, self.right = measure, left, right
        mine = np.zeros((len(left.values) * measure.unit, 3))
        theirs = np.zeros((len(right.values) * measure.unit, 3))
        self.shapes = mine, mine if left.values is right.values else theirs

    def __call__(self, a: np.ndarray, b: np.ndarray, worst: np.ndarray) -> np.ndarray:
        """Exact scores of points `a` and `b`. Those that cost more than `worst` may be NaN."""
        measure = self.measure
        return score_pairs(
            *self.left.flat,
            *self.right.flat,
            measure.attributes,
            *self.shapes,
            self.left.rows[a],
            self.right.rows[b],
            measure.kind,
            measure.mirrored,
            measure.min_overlap,
            worst,
        )
