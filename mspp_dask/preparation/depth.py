"""The step that removes sequencing depth from counts, by analytic Pearson residuals.

A count x has the expected value m = row total * column total / grand total, and becomes
(x - m) / sqrt(m + m² / 100) (Lause, Berens and Kobak 2021). The formula treats rows and columns
alike, so it holds whether the points are genes or samples.

The variance under the root has a floor, so that a single count scores at most 5. Without it, two
rare genes that meet in one shallow cell make the strongest correlations. The floor takes the place
of the usual clipping, which among the few samples of a bulk experiment would make all strongly
regulated genes look equal.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.execution.executor import Executor
from mspp_dask.io.mapped import map_rows
from mspp_dask.io.matrix import Matrix
from mspp_dask.preparation.step import Prepared, add_up, with_note
from mspp_dask.settings import METRICS, SearchSettings

THETA = 100  # The inverse overdispersion of the negative binomial model.
LEAST_VARIANCE = 0.04
GRID = 2.0**16  # Estimated counts are summed as multiples of 1 / GRID, so that sums are exact.
MOST_ZEROS_FOR_RANKS = 0.05
CACHED_VALUES = 2**15  # The arithmetic runs on pieces that fit the processor's cache.


def remove_depth(sets: list[Matrix], settings: SearchSettings, executor: Executor) -> Prepared:
    """Column totals are taken over all sets together, and row totals from each block."""
    if settings.normalize != "counts":
        return Prepared(sets, settings)
    source = " or ".join(matrix.source for matrix in sets)
    if settings.maf or any(matrix.genotypes for matrix in sets):
        raise InputError(
            "normalize='counts' is for read counts, and genotypes have no sequencing depth. "
            "Drop normalize."
        )
    totals, exposures, zeros, invalid = add_up(sets, _column_totals, executor)
    if invalid.any():
        raise InputError(
            f"normalize='counts' needs counts, but {source} has negative or infinite values. "
            "Give the raw counts (see --array), or drop normalize."
        )
    values = sum(matrix.shape[0] for matrix in sets) * len(totals)
    compares = METRICS[settings.metric].compares  # Biweights take the few counts for outliers.
    if compares in ("ranks", "biweights") and zeros.sum() > MOST_ZEROS_FOR_RANKS * values:
        raise InputError(
            f"Sequencing depth cannot be removed from the {compares} of {source}: "
            f"{zeros.sum() / values:.0%} of its counts are zero, and their residuals are in order "
            "of depth. Use --metric pearson, or keep the depth with --normalize none."
        )
    shares = totals / np.where(exposures > 0, exposures, 1)
    residuals = partial(pearson_residuals, shares=shares, min_nonzero=settings.min_nonzero)
    sets = [map_rows(matrix, residuals, matrix.shape[1], np.float64) for matrix in sets]
    return Prepared(with_note(sets, describe(settings)), replace(settings, log1p=False))


def describe(settings: SearchSettings) -> str:
    note = "Removed sequencing depth from the counts, by Pearson residuals"
    return (
        note + ", which take the place of log1p" * settings.log1p + "; --normalize none keeps it."
    )


def _column_totals(block: np.ndarray) -> np.ndarray:
    """For each column: its total, that of the rows with a value in it, its zeros and its faults."""
    valid = (block >= 0) & (block < np.inf)
    complete = valid.all()
    counts = block if complete else np.where(valid, block, 0)
    if block.dtype.kind == "f" and not np.array_equal(counts, np.rint(counts)):
        counts = np.rint(np.multiply(counts, GRID, dtype=np.float64)) / GRID
    totals = np.zeros((4, block.shape[1]))
    totals[0], totals[2] = counts.sum(axis=0, dtype=np.float64), (block == 0).sum(axis=0)
    if complete:
        totals[1] = totals[0].sum()
    else:
        totals[1] = np.einsum("i,ij->j", counts.sum(axis=1, dtype=np.float64), valid)
        totals[3] = (~valid & (block == block)).sum(axis=0)
    return totals


def pearson_residuals(block: np.ndarray, shares: np.ndarray, min_nonzero: int = 0) -> np.ndarray:
    """The residuals of whole rows, given each column's share of the counts. NaN stays NaN.

    Rows with fewer than `min_nonzero` counts become zeros, so the search still leaves them out.
    """
    counts = np.array(block, np.float64, order="C")
    totals, covered = counts.sum(axis=1), np.full(len(counts), shares.sum())
    if len(gapped := np.flatnonzero(np.isnan(totals))):
        totals[gapped] = np.nansum(counts[gapped], axis=1)
        covered[gapped] = np.where(np.isnan(counts[gapped]), 0, shares).sum(axis=1)
    totals /= np.where(covered > 0, covered, 1)
    step = max(1, CACHED_VALUES // len(shares))
    for start in range(0, len(counts), step):
        rows, expected = (
            counts[start : start + step],
            np.outer(totals[start : start + step], shares),
        )
        rows -= expected
        expected *= 1 + expected / THETA
        rows /= np.sqrt(np.maximum(expected, LEAST_VARIANCE, out=expected), out=expected)
    if min_nonzero:
        counts[np.count_nonzero(block > 0, axis=1) < min_nonzero] = 0
    return counts
