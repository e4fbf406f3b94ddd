"""PLINK's .bed, .bim and .fam, through bed-reader. Variants are the rows."""

import re
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.columns import as_text
from mspp_dask.io.files import PLINK_SUFFIXES, is_url, locate, need, suffixes, with_suffix
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.sources import Source


def read_plink(path: str, options: ReadSettings) -> Matrix:
    genotypes = _Genotypes(path if suffixes(path)[0] == ".bed" else with_suffix(path, ".bed"))
    with genotypes.open() as bed:
        genotypes.shape = variants, samples = bed.sid_count, bed.iid_count
        records, calls = (variants, samples) if bed.major == "SNP" else (samples, variants)
        if Path(bed.location).stat().st_size != 3 + records * -(-calls // 4):
            raise InputError(
                f"{path} does not hold the {variants:,} variants and {samples:,} samples of its "
                ".bim and .fam. Check that all three are whole and belong together."
            )
        individuals = as_text(bed.iid)
        return Matrix(
            genotypes,
            names=as_text(bed.sid),
            attribute_names=individuals,
            labels={"chromosome": as_text(bed.chromosome), "position": bed.bp_position},
            attribute_labels={
                "family": as_text(bed.fid),
                "individual": individuals,
                "phenotype": clean_phenotypes(bed.pheno),
            },
            notes=("Rows are variants, and values count their first allele in each sample.",),
            genotypes=True,
        )


def clean_phenotypes(cells: Any) -> np.ndarray:
    """Phenotypes as text, empty where PLINK reads them as missing.

    -9 and NA are always missing. So is 0, unless other values than 1 and 2 (control and case)
    show that the phenotype is quantitative.
    """
    text = as_text(cells).copy()
    distinct = {cell: re.sub(r"\.0*$", "", cell.strip().lower()) for cell in set(text)}
    missing = {"", "-9", "na", "nan", "none"}
    if set(distinct.values()) <= missing | {"0", "1", "2"}:
        missing.add("0")
    text[[distinct[cell] in missing for cell in text]] = ""
    return text


class _Genotypes(Source):
    """Counts of the first allele in the .bim file, with NaN for a missing call."""

    dtype = np.dtype(np.float32)

    def __init__(self, path: str) -> None:
        self.path, self.token = path, uuid4().hex

    def open(self, **counts: int) -> Any:
        path = (
            Path(_download(self.path, self.token).name, "x.bed") if is_url(self.path) else self.path
        )
        return need("bed_reader", "plink").open_bed(Path(path), num_threads=1, **counts)

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        with self.open(sid_count=self.shape[0], iid_count=self.shape[1]) as bed:
            return bed.read((columns, rows), self.dtype, order="F").T


@lru_cache(maxsize=2)
def _download(url: str, token: str) -> TemporaryDirectory:
    """Copy the three files once for this process, since bed-reader does not read through fsspec."""
    system, inner = locate(url)
    folder = TemporaryDirectory(prefix="mspp-plink-")
    for suffix in PLINK_SUFFIXES:
        system.get_file(with_suffix(inner, suffix), str(Path(folder.name, f"x{suffix}")))
    return folder
