"""VCF, plain or compressed, and BCF, through cyvcf2. Variants are the rows.

The file is read once from start to end, and each call is kept as one byte, on disk if need be.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.columns import as_text
from mspp_dask.io.files import local_path, need
from mspp_dask.io.formats import variants
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.scratch import gather
from mspp_dask.io.sources import BLOCK_VALUES, Source

MOST_ROWS = 2**14  # In one piece.
ONLY_ERRORS = 1  # htslib would also warn of every contig and field that the header does not list.
BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def read_vcf(path: str, options: ReadSettings) -> Matrix:
    cyvcf2 = need("cyvcf2.cyvcf2", "vcf")
    cyvcf2.set_htslib_log_level(ONLY_ERRORS)
    _check_whole(local := local_path(path, uuid4().hex), path)
    with closing(cyvcf2.VCF(local, gts012=True, strict_gt=True)) as file:
        if not (samples := file.samples):
            raise InputError(f"{path} lists sites, but no samples. Give a file with genotypes.")
        reader = _Reader(file, len(samples), path)
        matrix = gather(reader.pieces())
    return replace(
        matrix,
        values=_Counts(matrix.values),
        attribute_names=as_text(samples),
        labels={**matrix.labels, "position": np.concatenate(reader.positions)},
        notes=variants.counting_notes(reader.multiallelic),
        in_memory=True,
        genotypes=True,
    )


def _check_whole(local: str, path: str) -> None:
    """Refuse a bgzipped file that was cut off between two blocks, which htslib only warns of."""
    with Path(local).open("rb") as file:
        start = file.read(16)
        if start[:4] + start[12:14] == BGZF_END[:4] + b"BC":
            file.seek(-len(BGZF_END), 2)
            if file.read() != BGZF_END:
                raise InputError(f"{path} lacks bgzip's end mark. Check that the file is whole.")


class _Reader:
    def __init__(self, file: Any, samples: int, path: str) -> None:
        self.file, self.samples, self.path = file, samples, path
        self.positions: list[np.ndarray] = []
        self.multiallelic = 0

    def pieces(self) -> Iterator[Matrix]:
        """Yield counts with their names and their labels of text. The last piece may be empty."""
        height = filled = max(1, min(MOST_ROWS, BLOCK_VALUES // self.samples))
        while filled == height:
            counts, rows = np.empty((height, self.samples), np.uint8), []
            for row, record in zip(counts, islice(self.file, height), strict=False):
                allele = self._count(record, row)
                rows.append((record.ID or "", record.CHROM, record.POS, allele, record.REF))
            ids, chromosomes, positions, *alleles = list(zip(*rows, strict=True)) or [()] * 5
            labels = variants.variant_labels(chromosomes, np.array(positions, np.int64), *alleles)
            self.positions.append(labels.pop("position"))
            names, filled = variants.variant_names(ids, chromosomes, positions), len(rows)
            yield Matrix(counts[:filled], names, labels=labels)

    def _count(self, record: Any, row: np.ndarray) -> str:
        """Fill `row` with the counts of a record, and return the allele that they count."""
        if "GT" not in record.FORMAT:
            raise InputError(
                f"{self.path} has no genotypes (GT) at {record.CHROM}:{record.POS}. Call them from "
                "dosages with: plink2 --vcf FILE dosage=DS --make-pgen"
            )
        alleles, counted = record.ALT or ["."], 1
        if len(alleles) == 1 and record.ploidy == 2:
            row[:] = record.gt_types
            return alleles[0]
        calls = record.genotype.array()[:, :-1]  # The last column is the phase.
        if len(alleles) > 1:
            self.multiallelic += 1
            tally = variants.tally_alleles(calls, len(alleles) + 1)
            counted = variants.commonest_alternative(tally)
        row[:] = variants.count_allele(calls, counted, self.path)
        return alleles[counted - 1]


class _Counts(Source):
    dtype = np.dtype(np.float32)

    def __init__(self, counts: Any) -> None:
        self.counts, self.shape = counts, counts.shape

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        return variants.to_values(self.counts[rows, columns])

    def read_bed(self, start: int, stop: int) -> np.ndarray:
        return variants.to_bed(self.counts[start:stop])

    def part(self, start: int, stop: int) -> "_Counts":
        """Return some rows, still as bytes, to send to a worker."""
        return _Counts(self.counts[start:stop])
