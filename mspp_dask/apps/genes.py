"""What the analyses of genes share: their axis, and what kind of values they have."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mspp_dask.apps.base import Call
from mspp_dask.apps.points import of_numbers
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.sources import BLOCK_VALUES
from mspp_dask.io.sparse import canonical
from mspp_dask.search.points import Points
from mspp_dask.settings import covariate_labels, option

ENOUGH_SAMPLES = 10
ENOUGH_GENES = 20  # The total of fewer genes says more about those genes than about the depth.
LARGEST_RATING = 10  # Whole numbers from 1 up to this are a scale, such as a questionnaire's.
LARGEST_MEAN_COUNT = 10**6  # Whole numbers beyond this are intensities, as from mass spectrometry.
MANY_ZEROS, MANY_TIES = 0.05, 0.3
# Shares of a gene's largest distance from its median: the most by which a sample on its floor
# differs from the median, and the least by which one off the floor does.
ON_FLOOR, OFF_FLOOR = 0.01, 0.2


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


def genes_as_points(call: Call, matrix: Matrix | None = None) -> Matrix:
    """Follow the format or the covariates, unless the user has said which axis holds the points."""
    matrix = of_numbers(matrix or call.matrix)
    if call.reading.points is not None:
        return matrix
    if matrix.genes == "attributes":
        return transpose_with_note(
            matrix, "The points are the columns, which this format says are genes."
        )
    terms = covariate_labels(call.settings.covariates)
    if terms and not (matrix.genes or matrix.genotypes) and set(terms) <= set(matrix.labels):
        return transpose_with_note(
            matrix, f"The points are the columns, as {terms[0]} labels rows."
        )
    return matrix


@dataclass(frozen=True)
class Values:
    """What kind of values the genes have, from one pass over them before any preparation."""

    # In how many samples each gene differs from its median. For one that is mostly zero these are
    # the samples that express it, and the count survives scaling, centring and a floor.
    seen: np.ndarray
    present: np.ndarray  # For each gene, which samples have a value, in packed bits.
    genotypes: bool
    raw_counts: bool
    from_counts: bool  # Also true of counts that were normalised or scaled, and of genotypes.
    small_counts: bool  # Raw counts that are all there, and that float32 holds.
    at_floor: np.ndarray  # For each gene, whether it is at a floor in all but one or two samples.

    @classmethod
    def of(cls, points: Points) -> "Values":
        described, samples = points.per_row("encode", describe_genes), points.space.attributes
        seen, at_floor, counts, gapped, whole, lowest, highest, zeros, totals = described
        count, full = int(counts.sum()), np.packbits(np.ones(samples, bool))
        present = np.broadcast_to(full, (len(seen), len(full)))
        if len(gapped):
            present = present.copy()
            present[counts < samples] = gapped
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
        from_counts, small = genotypes or raw_counts or sparse, high < 2**24 and not len(gapped)
        return cls(
            seen, present, genotypes, raw_counts, from_counts, raw_counts and small, at_floor
        )

    def least_samples(self, asked: int | None, samples: int) -> int:
        """In how many of so many `samples` a gene must be seen."""
        return min(ENOUGH_SAMPLES, samples // 2) * self.from_counts if asked is None else asked


def describe_genes(block: Any) -> tuple[np.ndarray, ...]:
    """What `Values.of` takes of each row. Only incomplete rows list which values they have."""
    if not isinstance(block, np.ndarray):
        return _describe_sparse(block)
    present = block == block
    counts = np.count_nonzero(present, axis=1)
    filled = block if present.all() else np.where(present, block, 0)
    ascending = np.sort(block, axis=1)
    medians = np.take_along_axis(ascending, counts[:, None] // 2, axis=1)
    lowest, highest = (
        np.take_along_axis(ascending, np.maximum(places, 0)[:, None], axis=1)[:, 0].astype(float)
        for places in (0 * counts, counts - 1)
    )
    with np.errstate(over="ignore", invalid="ignore"):
        totals = filled.sum(axis=1, dtype=np.float64)
        steps = np.abs(np.subtract(block, medians, dtype=np.result_type(block, np.float32)))
        reach = np.maximum(highest - medians[:, 0], medians[:, 0] - lowest)[:, None]
        on, off = (steps <= ON_FLOOR * reach).sum(axis=1), (steps >= OFF_FLOOR * reach).sum(axis=1)
    return (
        counts - np.count_nonzero(block == medians, axis=1),
        (2 * on >= counts) & (off < 3),
        counts,
        np.packbits(present[counts < block.shape[1]], axis=1),
        np.all(filled == np.rint(filled), axis=1) & np.isfinite(totals),
        np.where(counts > 0, lowest, np.inf),
        np.where(counts > 0, highest, -np.inf),
        np.count_nonzero(block == 0, axis=1),
        totals,
    )


def _describe_sparse(block: Any) -> tuple[np.ndarray, ...]:
    """The same for a CSR array. Rows of positive values among mostly zeros are not made dense."""
    (count, samples), block = block.shape, canonical(block)
    stored, plain = np.diff(block.indptr), bool(np.all((block.data > 0) & (block.data < np.inf)))
    if not (plain and 2 * block.nnz < count * samples):
        step = max(1, BLOCK_VALUES // max(1, samples))
        parts = (
            describe_genes(block[k : k + step].toarray()) for k in range(0, max(1, count), step)
        )
        return tuple(map(np.concatenate, zip(*parts, strict=True)))
    seen, lowest, zeros = stored.astype(np.int64), np.zeros(count), samples - stored
    for row in np.flatnonzero(zeros <= samples // 2):  # Their median is not 0.
        own, middle = (
            block.data[block.indptr[row] : block.indptr[row + 1]],
            samples // 2 - zeros[row],
        )
        seen[row] = samples - np.count_nonzero(own == np.partition(own, middle)[middle])
        lowest[row] = 0 if zeros[row] else own.min()
    return (
        seen,
        np.zeros(count, bool),
        np.full(count, samples),
        np.empty((0, -(-samples // 8)), np.uint8),
        np.full(count, np.array_equal(block.data, np.rint(block.data))),
        lowest,
        block.max(axis=1).toarray().ravel(),
        zeros,
        block.sum(axis=1),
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


def shared_samples(present: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """How many samples each pair has in common, given every row's in packed bits."""
    steps = np.array_split(np.arange(len(i)), 1 + len(i) * present.shape[1] // 2**24)
    both = (np.bitwise_count(present[i[step]] & present[j[step]]) for step in steps)
    return np.concatenate([counts.sum(axis=1, dtype=np.int64) for counts in both])
