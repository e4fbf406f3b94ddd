"""What the analyses of genes share: their axis, and what kind of values they have."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mspp_dask.apps.base import Call
from mspp_dask.io.matrix import Matrix
from mspp_dask.search.points import Points
from mspp_dask.settings import option

ENOUGH_SAMPLES = 10
ENOUGH_GENES = 20  # The total of fewer genes says more about those genes than about the depth.
LARGEST_RATING = 10  # Whole numbers from 1 up to this are a scale, such as a questionnaire's.
LARGEST_MEAN_COUNT = 10**6  # Whole numbers beyond this are intensities, as from mass spectrometry.
MANY_ZEROS, MANY_TIES = 0.05, 0.3


def min_samples_option() -> Any:
    return option(
        None,
        int,
        f"Leave out genes seen in fewer samples; for counts, by default {ENOUGH_SAMPLES}, "
        "or half if that is less.",
        least=0,
    )


def transpose_with_note(matrix: Matrix, note: str) -> Matrix:
    return replace(matrix.transposed(), notes=(*matrix.notes, note))


def genes_as_points(call: Call) -> Matrix:
    """Follow the format, unless the user has said which axis holds the points."""
    matrix = call.matrix
    if call.reading.points is None and matrix.genes == "attributes":
        return transpose_with_note(
            matrix, "The points are the columns, which this format says are genes."
        )
    return matrix


@dataclass(frozen=True)
class Values:
    """What kind of values the genes have, from one pass over them before any preparation."""

    seen: np.ndarray  # For each gene, see `times_seen`.
    present: np.ndarray  # For each gene, which samples have a value, in packed bits.
    genotypes: bool
    raw_counts: bool
    from_counts: bool  # Also true of counts that were normalised or scaled, and of genotypes.

    @classmethod
    def of(cls, points: Points) -> "Values":
        seen, present, whole, lowest, highest, zeros, totals = points.per_row("encode", _describe)
        count = int(np.bitwise_count(present).sum(dtype=np.int64))
        low, high = lowest.min(initial=np.inf), highest.max(initial=0)
        natural = bool(count and whole.all() and low >= 0)
        genotypes = points.inputs[0].genotypes or (natural and high <= 2)
        raw_counts = (
            natural
            and not genotypes
            and (low == 0 or high > LARGEST_RATING)
            and totals.sum() < LARGEST_MEAN_COUNT * count
        )
        # Normalised counts keep their zeros. Centring turns those into ties at a negative value.
        ties = count - seen.sum()
        sparse = zeros.sum() > MANY_ZEROS * count if low >= 0 else ties > MANY_TIES * count
        return cls(seen, present, genotypes, raw_counts, genotypes or raw_counts or sparse)

    def least_samples(self, asked: int | None, samples: int) -> int:
        """In how many of so many `samples` a gene must be seen."""
        return min(ENOUGH_SAMPLES, samples // 2) * self.from_counts if asked is None else asked


def _describe(block: np.ndarray) -> tuple[np.ndarray, ...]:
    present = block == block
    filled = block if present.all() else np.where(present, block, 0)
    with np.errstate(over="ignore", invalid="ignore"):
        totals = filled.sum(axis=1, dtype=np.float64)
    return (
        times_seen(block),
        np.packbits(present, axis=1),
        np.all(filled == np.rint(filled), axis=1) & np.isfinite(totals),
        np.fmin.reduce(block, axis=1, dtype=np.float64, initial=np.inf),
        np.fmax.reduce(block, axis=1, dtype=np.float64, initial=-np.inf),
        np.count_nonzero(block == 0, axis=1),
        totals,
    )


def choose_normalize(matrix: Matrix, values: Values, asked: str | None) -> tuple[Matrix, str]:
    """Remove depth from raw counts, unless the user has chosen. The matrix may gain a note."""
    if asked is not None or not values.raw_counts:
        return matrix, asked or "none"
    if matrix.shape[0] >= ENOUGH_GENES:
        return replace(matrix, notes=(*matrix.notes, "The values look like raw counts.")), "counts"
    note = (
        f"If these are raw counts, sequencing depth remains in them: fewer than {ENOUGH_GENES} "
        "genes cannot show it. Give all genes, or --normalize counts."
    )
    return replace(matrix, notes=(*matrix.notes, note)), "none"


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
