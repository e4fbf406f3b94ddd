"""PLINK's .bed, .bim and .fam, through bed-reader. Variants are the rows."""

import re
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.columns import as_text
from mspp_dask.io.files import fileset, local_path, need
from mspp_dask.io.formats.variants import variant_labels, variant_names
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.sources import Source

SEXES = {"1": "male", "m": "male", "2": "female", "f": "female"}


def read_plink(path: str, options: ReadSettings) -> Matrix:
    genotypes = _Genotypes(fileset(path)[0])
    with genotypes.open() as bed:
        genotypes.shape = variants, samples = bed.sid_count, bed.iid_count
        if bed.major != "SNP":
            genotypes.read_bed = None  # type: ignore[assignment, method-assign]
        records, calls = (variants, samples) if bed.major == "SNP" else (samples, variants)
        if Path(bed.location).stat().st_size != 3 + records * -(-calls // 4):
            raise InputError(
                f"{path} does not hold the {variants:,} variants and {samples:,} samples of its "
                ".bim and .fam. Check that all three are whole and belong together."
            )
        samples = sample_labels(bed.fid, bed.iid, bed.sex, bed.pheno)
        ids, *others = _variant_columns(bed)
        labels = variant_labels(*others)
        return Matrix(
            genotypes,
            names=variant_names(ids, labels["chromosome"], labels["position"]),
            attribute_names=samples["individual"],
            labels=labels,
            attribute_labels=samples,
            notes=("Rows are variants, and values count their first allele in each sample.",),
            genotypes=True,
        )


def _variant_columns(bed: Any) -> list[Any]:
    """Return the IDs, chromosomes, positions and both alleles of the .bim file.

    Arrow is five times quicker than bed-reader, which gets the files that PLINK did not write.
    """
    import pyarrow as pa
    from pyarrow import csv

    coded = pa.dictionary(pa.int32(), pa.string())
    types = dict(
        zip("012345", (coded, pa.string(), pa.string(), pa.int64(), coded, coded), strict=True)
    )
    try:
        table = csv.read_csv(
            Path(bed.location).with_suffix(".bim"),
            csv.ReadOptions(column_names=list(types)),
            csv.ParseOptions(delimiter="\t", quote_char=False),
            csv.ConvertOptions(column_types=types, null_values=[]),
        ).combine_chunks()
    except pa.ArrowInvalid:
        return [bed.sid, bed.chromosome, bed.bp_position, bed.allele_1, bed.allele_2]
    chromosomes, ids, _, positions, *alleles = (column.chunk(0) for column in table.columns)
    chromosomes, *alleles = (
        np.array([text.strip() for text in each.dictionary.to_pylist()], object)[
            np.from_dlpack(each.indices).astype(int)
        ]
        for each in (chromosomes, *alleles)
    )
    return [
        np.array(ids.to_pylist(), object),
        chromosomes,
        np.array(np.from_dlpack(positions)),
        *alleles,
    ]


def sample_labels(families: Any, names: Any, sexes: Any, phenotypes: Any) -> dict[str, np.ndarray]:
    return {
        "family": as_text(families),
        "individual": as_text(names),
        "sex": as_text([SEXES.get(str(each).lower(), "") for each in sexes]),
        "phenotype": clean_phenotypes(phenotypes),
    }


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
        path = local_path(self.path, self.token)
        return need("bed_reader", "plink").open_bed(Path(path), num_threads=1, **counts)

    def read_bed(self, start: int, stop: int) -> np.ndarray:
        """Return some variants as the file has them, with four calls in a byte."""
        width, path = -(-self.shape[1] // 4), local_path(self.path, self.token)
        codes = np.fromfile(path, np.uint8, (stop - start) * width, offset=3 + start * width)
        return codes.reshape(stop - start, width)

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        with self.open(sid_count=self.shape[0], iid_count=self.shape[1]) as bed:
            return bed.read((columns, rows), self.dtype, order="F").T
