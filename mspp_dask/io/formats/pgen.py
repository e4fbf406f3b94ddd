"""PLINK 2's .pgen, .pvar and .psam, through pgenlib. Variants are the rows."""

import os
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.columns import as_text
from mspp_dask.io.files import fileset, local_path, need
from mspp_dask.io.formats import variants
from mspp_dask.io.formats.plink import sample_labels
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.sources import Source, length

FAM_HEADER = ["FID", "IID", "PAT", "MAT", "SEX", "PHENO1"]  # For a .psam without a header.


def read_pgen(path: str, options: ReadSettings) -> Matrix:
    genotypes = _Genotypes(fileset(path)[0])
    local = fileset(local_path(genotypes.path, genotypes.token))
    for each in local:
        Path(each).stat()  # pgenlib's own error would not say which file is lacking.
    samples = _read_samples(local[2])
    with need("pgenlib", "pgen").PvarReader(os.fsencode(local[1])) as pvar:
        rows = range(pvar.get_variant_ct())
        genotypes.shape = len(rows), len(samples["individual"])
        if pvar.get_max_allele_ct() > 2:
            genotypes.offsets = np.array(pvar.get_allele_idx_offsets())
        counted = genotypes.choose_alleles()
        labels = variants.variant_labels(
            list(map(pvar.get_variant_chrom, rows)),
            list(map(pvar.get_variant_pos, rows)),
            [pvar.get_allele_code(k, counted.get(k, 1)) for k in rows],
            [pvar.get_allele_code(k, 0) for k in rows],
        )
        ids = list(map(pvar.get_variant_id, rows))
    return variants.genotype_matrix(
        genotypes, ids, labels, samples["individual"], len(counted), attribute_labels=samples
    )


def _read_samples(path: str) -> dict[str, np.ndarray]:
    """The labels of a .fam file, and the other columns of the .psam under their own headings."""
    lines = Path(path).read_text("utf-8").splitlines()
    rows = [line.split() for line in lines if line.strip() and not line.startswith("#")]
    headers = (line[1:].split() for line in lines if line.startswith(("#FID", "#IID")))
    header = next(headers, FAM_HEADER)
    columns = dict(zip(header, map(as_text, zip(*rows, strict=True)), strict=False))
    others = {name: columns[name] for name in columns if name not in [*FAM_HEADER[:5], "SID"]}
    unknown = ["0"] * len(rows)
    phenotypes = next(iter(others.values()), [""] * len(rows))
    families, sexes = columns.get("FID", unknown), columns.get("SEX", unknown)
    return others | sample_labels(families, columns["IID"], sexes, phenotypes)


class _Genotypes(Source):
    """Counts of the ALT allele in the hard calls, with NaN for a missing call."""

    dtype = np.dtype(np.float32)

    def __init__(self, path: str) -> None:
        self.path, self.token = path, uuid4().hex
        self.offsets: np.ndarray | None = None  # Where each variant's alleles start, among all.
        self.counted: dict[int, int] = {}  # The allele that is counted in each multi-allelic row.

    def choose_alleles(self) -> dict[int, int]:
        try:
            pgen = self._open()
        except RuntimeError as error:
            raise InputError(
                f"{self.path} does not hold the {self.shape[0]:,} variants and {self.shape[1]:,} "
                "samples of its .pvar and .psam. Check that all three are whole and belong "
                "together."
            ) from error
        sizes = np.empty(0, int) if self.offsets is None else np.diff(self.offsets)
        with pgen:
            for row in np.flatnonzero(sizes > 2).tolist():
                tally = variants.tally_alleles(self._calls(pgen, row), int(sizes[row]))
                self.counted[row] = variants.commonest_alternative(tally)
        return self.counted

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        return variants.to_values(self._counts(rows)[:, columns])

    def read_bed(self, start: int, stop: int) -> np.ndarray:
        return variants.to_bed(self._counts(slice(start, stop)))

    def _counts(self, rows: slice) -> np.ndarray:
        counts = np.empty((length(rows), self.shape[1]), np.int8)
        with self._open() as pgen:
            pgen.read_range(rows.start, rows.stop, counts)
            counts &= (
                variants.NO_CALL
            )  # The lowest two bits of -9, which is a missing call, are set.
            for row in self.counted.keys() & range(rows.start, rows.stop):
                calls, allele = self._calls(pgen, row), self.counted[row]
                counts[row - rows.start] = variants.count_allele(calls, allele, self.path)
        return counts

    def _open(self) -> Any:
        path, (count, samples) = os.fsencode(local_path(self.path, self.token)), self.shape
        reader = need("pgenlib", "pgen").PgenReader
        return reader(path, samples, count, allele_idx_offsets=self.offsets)

    def _calls(self, pgen: Any, row: int) -> np.ndarray:
        calls = np.empty(2 * self.shape[1], np.int32)
        pgen.read_alleles(row, calls)
        return calls.reshape(-1, 2)
