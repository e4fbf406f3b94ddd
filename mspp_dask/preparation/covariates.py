"""The steps that leave out the samples that lack a covariate, and regress the covariates out.

Covariates are labels of the attributes, which `settings.covariates` names. `apps/covariates.py`
puts them there, as float64 with NaN or as text with "" for a missing value.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.execution.executor import Executor
from mspp_dask.io.mapped import map_rows, take_attributes
from mspp_dask.io.matrix import Matrix
from mspp_dask.preparation.step import Prepared, with_note
from mspp_dask.registry import METRICS
from mspp_dask.settings import SearchSettings

PREFIX = "covariate "  # Of those labels, so that the input's own labels stay as they are.
NEGLIGIBLE = 1e-9  # A share of a vector's length that rounding can explain.
LEAST_DEGREES = 2  # With less freedom than this, all residuals are parallel.


def has_covariates(matrix: Matrix, settings: SearchSettings) -> np.ndarray:
    """Which attributes have a value for every covariate."""
    known = np.ones(matrix.shape[1], bool)
    for name in settings.covariates or ():
        column = matrix.attribute_labels[name]
        known &= column != "" if column.dtype == object else ~np.isnan(column)
    return known


def drop_incomplete_samples(
    sets: list[Matrix], settings: SearchSettings, executor: Executor
) -> Prepared:
    if not settings.covariates or (known := has_covariates(sets[0], settings)).all():
        return Prepared(sets, settings)
    note = f"Left out {np.sum(~known):,} of the {len(known):,} samples, which lack a covariate."
    sets = [take_attributes(matrix, np.flatnonzero(known)) for matrix in sets]
    return Prepared(with_note(sets, note), settings)


@dataclass(frozen=True)
class Design:
    """An orthonormal `basis`, in rows, of a constant and the covariates on some `columns`."""

    columns: np.ndarray
    basis: np.ndarray

    @classmethod
    def of(
        cls, matrix: Matrix, names: Sequence[str], columns: np.ndarray | None = None
    ) -> "Design":
        """A covariate that is constant here, or follows from the others, adds nothing."""
        columns = np.arange(matrix.shape[1]) if columns is None else columns
        terms, count = [np.ones((1, len(columns)))], len(columns)
        for name in names:
            values = matrix.attribute_labels[name][columns]
            if values.dtype != object:
                terms.append((values - values[:1])[None])
                continue
            levels, codes = np.unique(values, return_inverse=True)
            if len(levels) > max(1, count - LEAST_DEGREES):
                raise InputError(
                    f"The covariate {name.removeprefix(PREFIX)!r} has {len(levels):,} categories "
                    f"among {count:,} samples, which leaves nothing to correlate. Leave it out."
                )
            terms.append(codes == np.arange(1, len(levels))[:, None])
        basis = _orthonormal(np.vstack(terms))
        if names and len(basis) > count - LEAST_DEGREES:
            raise InputError(
                f"The covariates take {len(basis) - 1:,} degrees of freedom from {count:,} samples "
                "that have them all, which leaves nothing to correlate. Give fewer covariates."
            )
        return cls(columns, basis)

    @property
    def lost_degrees(self) -> int:
        """The degrees of freedom that the covariates take, besides that of the mean."""
        return len(self.basis) - 1

    def residuals(self, block: np.ndarray) -> np.ndarray:
        """Fit each row of float64 on the columns where it has values. NaN and infinity stay."""
        whole = len(self.columns) == block.shape[1]
        rows = np.ascontiguousarray(block if whole else block[:, self.columns])
        finite = np.isfinite(rows)
        first = np.take_along_axis(rows, finite.argmax(axis=1)[:, None], axis=1)
        with np.errstate(invalid="ignore"):
            shifted = np.where(finite, rows - first, 0)  # This keeps a large offset from rounding.
        # Products of single rows give a row the same bits in whatever block it is.
        weights = shifted[:, None] @ self.basis.T
        if len(gapped := np.flatnonzero(~finite.all(axis=1))):
            lacking = (self.basis[:, ~finite[k]] for k in gapped)
            products = np.eye(len(self.basis)) - [part @ part.T for part in lacking]
            levels, axes = np.linalg.eigh(products)
            inverse = (levels > NEGLIGIBLE) / np.maximum(levels, NEGLIGIBLE)
            weights[gapped] = (weights[gapped] @ axes * inverse[:, None]) @ axes.mT
        left = (shifted - (weights @ self.basis)[:, 0]) * finite
        largest = partial(np.max, axis=1, initial=0)
        left[largest(np.abs(left)) <= NEGLIGIBLE * largest(np.abs(shifted))] = 0
        return np.where(finite, left, rows)


def _orthonormal(terms: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(terms, axis=1)
    units = terms[lengths > 0] / lengths[lengths > 0, None]
    _, sizes, axes = np.linalg.svd(units, full_matrices=False)
    return axes[sizes > NEGLIGIBLE]


def remove_covariates(sets: list[Matrix], settings: SearchSettings, executor: Executor) -> Prepared:
    if not settings.covariates:
        return Prepared(sets, settings)
    design = Design.of(sets[0], settings.covariates)
    sets = [regressed(matrix, [design], settings) for matrix in sets]
    if settings.maf or settings.min_nonzero:
        reason = "having no values" if settings.is_distance else "constant"
        sets = with_note(sets, f"The points that maf or min_nonzero leave out count as {reason}.")
    return Prepared(sets, replace(settings, covariates=None, log1p=False, maf=0, min_nonzero=0))


def regressed(matrix: Matrix, designs: list[Design], settings: SearchSettings) -> Matrix:
    """The residuals of each design on its columns, after the settings that need the raw values."""
    function = partial(_regress, designs=designs, settings=settings)
    return map_rows(matrix, function, matrix.shape[1], np.float64)


def _regress(block: np.ndarray, designs: list[Design], settings: SearchSettings) -> np.ndarray:
    values = np.array(block, np.float64)
    if settings.log1p:
        with np.errstate(divide="ignore"):
            values = np.log1p(np.maximum(values, -1))
    for design in designs:
        whole = len(design.columns) == values.shape[1]
        values[:, slice(None) if whole else design.columns] = design.residuals(values)
    nothing = np.nan if METRICS[settings.metric].is_distance else 0
    if settings.min_nonzero:
        values[np.count_nonzero(np.nan_to_num(block), axis=1) < settings.min_nonzero] = nothing
    if settings.maf:
        counted, alleles = np.nansum(block, axis=1, dtype=float), 2 * (block == block).sum(axis=1)
        rare = np.minimum(counted, alleles - counted) / np.maximum(alleles, 1) < settings.maf
        values[rare] = nothing
        if np.any((block < 0) | (block > 2)):
            raise InputError("maf is for genotypes, but some values are outside 0 to 2. Drop it.")
    return values
