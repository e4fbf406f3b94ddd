"""The step that applies `maf` to genotypes whose variants are the attributes.

Where the variants are the points, the search itself leaves out the rare ones.
"""

from dataclasses import replace

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.execution.executor import Executor
from mspp_dask.io.mapped import take_attributes
from mspp_dask.io.matrix import Matrix
from mspp_dask.preparation.step import Prepared, add_up, with_note
from mspp_dask.settings import SearchSettings


def variants_are_attributes(matrix: Matrix) -> bool:
    return matrix.genotypes and "chromosome" in matrix.attribute_labels


def drop_rare_variants(
    sets: list[Matrix], settings: SearchSettings, executor: Executor
) -> Prepared:
    """Frequencies are taken over the samples of all sets together."""
    if not settings.maf or not any(map(variants_are_attributes, sets)):
        return Prepared(sets, settings)
    counted, alleles = add_up(sets, _count_alleles, executor)
    common = np.minimum(counted, alleles - counted) / np.maximum(alleles, 1) >= settings.maf
    if not common.any():
        raise InputError(
            f"No variant of {sets[0].source} has a minor allele frequency of {settings.maf}. "
            "Lower maf."
        )
    note = (
        f"Left out {np.count_nonzero(~common):,} of the {len(common):,} variants: "
        f"minor allele frequency below {settings.maf}."
    )
    sets = [take_attributes(matrix, np.flatnonzero(common)) for matrix in sets]
    return Prepared(with_note(sets, note), replace(settings, maf=0))


def _count_alleles(block: np.ndarray) -> np.ndarray:
    """For each variant, the copies of the counted allele and of either allele."""
    present = block == block
    return np.array([block.sum(axis=0, where=present, dtype=np.float64), 2 * present.sum(axis=0)])
