"""The VCF Zarr stores that sgkit and bio2zarr write. Variants are the rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from mspp_dask.io.chunks import damaged, report_absent
from mspp_dask.io.columns import as_text
from mspp_dask.io.files import child, is_web
from mspp_dask.io.formats import variants
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.sources import Source, cut

CALLS = "call_genotype"


def is_wanted(group: Any, options: ReadSettings) -> bool:
    return options.array in (None, CALLS) and CALLS in group


def read_group(group: Any, path: str | None, options: ReadSettings) -> Matrix:
    calls, source = group[CALLS], path or "the Zarr group"
    count, samples, _ = calls.shape
    stored = group["variant_allele"]
    alleles = as_text(stored[:].ravel()).reshape(stored.shape)
    if alleles.shape[1] == 1:
        alleles = np.column_stack([alleles, np.full(count, ".", object)])
    multiallelic = np.flatnonzero(((alleles[:, 2:] != "") & (alleles[:, 2:] != ".")).any(axis=1))
    counted = np.ones(count, calls.dtype)
    counted[multiallelic] = _commonest(calls, multiallelic, alleles.shape[1])
    # Early versions of sgkit keep the names of the contigs in an attribute.
    contigs = as_text(group["contig_id"][:] if "contig_id" in group else group.attrs["contigs"])
    labels = variants.variant_labels(
        contigs[group["variant_contig"][:]],
        group["variant_position"][:],
        alleles[np.arange(count), counted],
        alleles[:, 0],
    )
    ids = group["variant_id"][:] if "variant_id" in group else [""] * count
    if len(names := group["sample_id"][:]) != samples or len(ids) != count:
        raise damaged(source, f"its samples and variants do not fit {CALLS}")
    notes = report_absent(calls, child(path, CALLS)) if path and not is_web(path) else ()
    values = _Calls(calls, counted, source)
    matrix = variants.genotype_matrix(values, ids, labels, names, len(multiallelic))
    return replace(matrix, notes=(*matrix.notes, *notes))


def _commonest(calls: Any, rows: np.ndarray, alleles: int) -> list[int]:
    """The commonest alternative allele of some ascending `rows`. Chunks are read one at a time."""
    height, width, _ = calls.chunks
    tallies = np.zeros((len(rows), alleles), np.int64)
    for band in np.unique(rows // height):
        own = np.flatnonzero(rows // height == band)
        for slab in cut(slice(0, calls.shape[1]), width):
            chunk = calls[band * height : (band + 1) * height, slab]
            tallies[own] += [variants.tally_alleles(chunk[k], alleles) for k in rows[own] % height]
    return list(map(variants.commonest_alternative, tallies))


class _Calls(Source):
    dtype = np.dtype(np.float32)

    def __init__(self, calls: Any, counted: np.ndarray, path: str) -> None:
        self.calls, self.counted, self.path = calls, counted, path
        self.shape, self.chunksize = calls.shape[:2], calls.chunks[:2]

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        calls, alleles = self.calls[rows, columns], self.counted[rows, None]
        return variants.to_values(variants.count_allele(calls, alleles, self.path))
