"""The steps that count genotypes anew: alike in two sets, and as PLINK does on chromosome X."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.execution.executor import Executor
from mspp_dask.io.formats.variants import to_bed
from mspp_dask.io.mapped import map_rows
from mspp_dask.io.matrix import Matrix, read_rows
from mspp_dask.io.sources import Source
from mspp_dask.preparation.step import Prepared, with_note
from mspp_dask.settings import SearchSettings

ALLELES = ("allele", "other_allele")
UNKNOWN_ALLELES = {"0", ".", ""}  # As for the second allele of a variant that never varies.
CHROMOSOME_X = {"x", "chrx", "23", "chr23"}


def match_alleles(sets: list[Matrix], settings: SearchSettings, executor: Executor) -> Prepared:
    """Make the second set count the allele that the first counts, in each variant that both have.

    PLINK 1.9 counts whichever allele is rarer in a fileset, so two cohorts often differ in this.
    """
    if len(sets) == 1:
        return Prepared(sets, settings)
    first, second = sets
    if all(name in each.attribute_labels for each in sets for name in ALLELES):
        swapped = _swapped_attributes(first, second)
        if swapped.any():
            flip = partial(_flip, where=swapped)
            second = map_rows(second, flip, second.shape[1], second.values.dtype)
    elif all(name in each.labels for each in sets for name in ALLELES):
        mine = set(_variants(first, ALLELES))
        keys = zip(_variants(second, ALLELES), _variants(second, ALLELES[::-1]), strict=True)
        swapped = np.array([flipped in mine and own not in mine for own, flipped in keys], bool)
        if swapped.any():
            second = replace(second, values=Recounted(second.values, swapped, _flip))
    else:
        return Prepared(sets, settings)
    note = f"In {swapped.sum():,} variants, the second set now counts the allele of the first."
    return Prepared(with_note([first, second], note) if swapped.any() else sets, settings)


def _variants(matrix: Matrix, alleles: tuple[str, ...]) -> Any:
    names = [] if matrix.names is None else matrix.names.tolist()
    return zip(names, *(matrix.labels[name].tolist() for name in alleles), strict=False)


def _swapped_attributes(first: Matrix, second: Matrix) -> np.ndarray:
    """Which variants count opposite alleles. The attributes are already in the same order."""
    columns = [each.attribute_labels[name].tolist() for each in (first, second) for name in ALLELES]
    swapped = np.zeros(second.shape[1], bool)
    for k, (a, b, c, d) in enumerate(zip(*columns, strict=True)):
        if (a, b) == (c, d):
            continue
        if len({a, b, c, d} - UNKNOWN_ALLELES) > 2:
            name = k if first.attribute_names is None else first.attribute_names[k]
            raise InputError(
                f"The variant {name} has the alleles {a}/{b} in {first.source}, but {c}/{d} in "
                f"{second.source}. Put both on one strand with plink --flip, or remove such "
                "variants from one set with plink --exclude and give --shared-only."
            )
        # Each set may know just one allele. If those differ, they are the variant's two.
        swapped[k] = not ({a} & {c} | {b} & {d}) - UNKNOWN_ALLELES
    return swapped


def _flip(block: np.ndarray, where: Any = True) -> np.ndarray:
    return np.where(where, 2 - block, block)


def count_males_once(sets: list[Matrix], settings: SearchSettings, executor: Executor) -> Prepared:
    """Follow PLINK 1.9's default for correlations of variants on X, where the files give the sexes.

    A male's one copy of the minor allele counts as 1, and not as 2. A heterozygous male is missing.
    """
    counted = list(sets)
    for side, matrix in enumerate(sets):
        sexes, chromosomes = matrix.attribute_labels.get("sex"), matrix.labels.get("chromosome")
        if settings.metric != "pearson" or not matrix.genotypes or sexes is None:
            continue
        if chromosomes is not None and (males := np.asarray(sexes) == "male").any():
            names = {name for name in set(chromosomes.tolist()) if name.lower() in CHROMOSOME_X}
            if names:
                on_x = np.isin(np.asarray(chromosomes), list(names))
                values = Recounted(matrix.values, on_x, partial(_males_once, males=males))
                note = "On chromosome X, a male's minor allele counts once, as in PLINK 1.9."
                counted[side] = replace(matrix, values=values, notes=(*matrix.notes, note))
    return Prepared(counted, settings)


def _males_once(block: np.ndarray, males: np.ndarray) -> np.ndarray:
    block = np.where(males & (block == 1), np.nan, block)
    copies = np.where(males, 1, 2) * (block == block)
    is_minor = np.nansum(block * copies, axis=1) <= copies.sum(axis=1)
    return np.where(males & (block == 2 * is_minor[:, None]), 1, block)


class Recounted(Source):
    """Genotypes with a function applied to the rows that a mask has `chosen`."""

    def __init__(
        self, source: Any, chosen: np.ndarray, function: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self.source, self.chosen, self.function = source, chosen, function
        self.shape, self.dtype = source.shape, source.dtype
        self.path = getattr(source, "path", Source.path)
        self.read_bed = self._read_bed if getattr(source, "read_bed", None) else None

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        block, chosen = np.array(read_rows(self.source, rows.start, rows.stop)), self.chosen[rows]
        block[chosen] = self.function(block[chosen])
        return block[:, columns]

    def _read_bed(self, start: int, stop: int) -> np.ndarray:
        if self.chosen[start:stop].any():
            return to_bed(np.nan_to_num(self[start:stop], nan=3).astype(np.uint8))
        return self.source.read_bed(start, stop)
