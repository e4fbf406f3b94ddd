"""What the formats of genotypes share: how calls are counted, and how variants are described.

The rules are those by which PLINK 1.9 turns a VCF into a .bed. Phase is ignored, and a haploid call
counts as homozygous. Of several alternative alleles the commonest is counted, and a call with any
of the others is missing.
"""

from typing import Any

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.columns import as_text
from mspp_dask.io.matrix import Matrix

NO_CALL = 3  # Stands for a missing call among counts of 0, 1 and 2.
ABSENT = -2  # The second allele of a haploid call, in htslib and in VCF Zarr. A missing one is -1.
_VALUES = np.array([0, 1, 2, np.nan], np.float32)

COUNTS_ALTERNATIVE = "Rows are variants, and values count their ALT allele in each sample."


def to_values(counts: np.ndarray) -> np.ndarray:
    """Turn counts with `NO_CALL` into floats with NaN."""
    return _VALUES[counts]


def to_bed(counts: np.ndarray) -> np.ndarray:
    """Pack counts with `NO_CALL` as the rows of a .bed file, with four calls in each byte."""
    codes = np.zeros((len(counts), -(-counts.shape[1] // 4) * 4), np.uint8)
    codes[:, : counts.shape[1]] = 0b01_00_10_11 >> 2 * counts.view(np.uint8) & 3
    words = codes.view("<u4")
    return (words | words >> 6 | words >> 12 | words >> 18).astype(np.uint8)


def tally_alleles(calls: np.ndarray, alleles: int) -> np.ndarray:
    """How often each of so many `alleles` occurs in one variant's calls."""
    return np.bincount(calls[calls >= 0], minlength=alleles)


def commonest_alternative(tally: np.ndarray) -> int:
    return 1 + int(np.argmax(tally[1:]))


def count_allele(calls: np.ndarray, allele: Any, source: str) -> np.ndarray:
    """Count `allele` in calls whose last axis holds the numbers of their alleles."""
    if (calls[..., 2:] >= 0).any():
        raise InputError(
            f"{source} has calls of more than two alleles, and only haploid and diploid ones can "
            "be counted. Save the dosages as a table, with a row for each variant."
        )
    first, second = calls[..., 0], calls[..., min(1, calls.shape[-1] - 1)]
    second = np.where(second == ABSENT, first, second)
    counts = (first == allele).astype(np.uint8) + (second == allele)
    counts[counts + (first == 0) + (second == 0) < 2] = NO_CALL
    return counts


def variant_names(ids: Any, chromosomes: Any, positions: Any) -> np.ndarray:
    """The IDs, with `chromosome:position` in place of any that is lacking."""
    names = as_text(ids).copy()
    for k in np.flatnonzero((names == ".") | (names == "")):
        names[k] = f"{chromosomes[k]}:{positions[k]}"
    return names


def variant_labels(chromosomes: Any, positions: Any, counted: Any, others: Any) -> dict[str, Any]:
    return {
        "chromosome": as_text(chromosomes),
        "position": np.asarray(positions),
        "allele": as_text(counted),
        "other_allele": as_text(others),
    }


def genotype_matrix(
    values: Any, ids: Any, labels: dict[str, Any], samples: Any, multiallelic: int, **more: Any
) -> Matrix:
    """A matrix of variants that counts their alternative alleles."""
    return Matrix(
        values,
        names=variant_names(ids, labels["chromosome"], labels["position"]),
        attribute_names=as_text(samples),
        labels=labels,
        notes=counting_notes(multiallelic),
        genotypes=True,
        **more,
    )


def counting_notes(multiallelic: int) -> tuple[str, ...]:
    note = (
        f"In {multiallelic:,} with several ALT alleles the commonest is counted, and calls with "
        "another are missing."
    )
    return (COUNTS_ALTERNATIVE, note) if multiallelic else (COUNTS_ALTERNATIVE,)
