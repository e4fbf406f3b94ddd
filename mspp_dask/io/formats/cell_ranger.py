"""The matrices of Cell Ranger and Space Ranger: an .h5 file, or a folder of three files.

They store genes as rows, but are read as AnnData is, with cells as rows.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mspp_dask.errors import InputError, unknown
from mspp_dask.io.columns import as_text
from mspp_dask.io.files import child, listing, open_text
from mspp_dask.io.formats.anndata import StoredCsr, open_h5
from mspp_dask.io.formats.matrix_market import read_matrix_market
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.objects import from_array
from mspp_dask.io.options import ReadSettings

EXPRESSION = "Gene Expression"
MATRIX_FILE = re.compile(r"(.*)matrix\.mtx(\.gz)?")  # GEO puts a prefix before each name.


def is_h5(path: str) -> bool:
    with open_h5(path) as file:
        return bool(_matrices_in(file))


def read_h5(path: str, options: ReadSettings) -> Matrix:
    with open_h5(path) as file:
        # Up to Cell Ranger 2, there is a group for each genome and only gene expression.
        if len(members := _matrices_in(file)) > 1:
            if options.array not in members:
                raise InputError(
                    f"{path} has the genomes {', '.join(members)}. Give one as --array."
                )
            members, options = [options.array], options.changed(array=None)
        group = file[members[0]]
        columns = {"name": "gene_names", "gene_ids": "genes"}
        if "features" in group:
            columns = {"name": "name", "gene_ids": "id", "feature_types": "feature_type"}
        table = group.get("features", group)
        features = {title: as_text(table[name][:]) for title, name in columns.items()}
        barcodes, (width, cells) = as_text(group["barcodes"][:]), map(int, group["shape"][:])
        stored = partial(StoredCsr, partial(open_h5, path), path, members[0], (cells, width))
        choose = partial(stored, group["data"])
        return _annotate(choose, (cells, width), barcodes, features, path, options)


def _matrices_in(file: Any) -> list[str]:
    groups = (name for name in file if hasattr(file[name], "keys"))
    return [name for name in groups if {"barcodes", "indptr", "shape"} <= file[name].keys()]


def read_folder(path: str, options: ReadSettings) -> Matrix:
    names = listing(path)
    found, *others = filter(None, map(MATRIX_FILE.fullmatch, sorted(names)))
    if others:
        raise InputError(
            f"{path} holds several matrices, such as {found[0]} and {others[0][0]}. Give a folder "
            "with one matrix, and its features and barcodes."
        )

    def read_table(*titles: str) -> list[np.ndarray]:
        wanted = [f"{found[1]}{title}.tsv{end}" for title in titles for end in (".gz", "")]
        if (name := next((each for each in wanted if each in names), None)) is None:
            raise InputError(
                f"{path} lacks {wanted[0]}. Add it, or search without names by giving "
                f"{child(path, found[0])}, whose rows are genes."
            )
        with open_text(child(path, name), None) as file:
            rows = [line.rstrip("\r\n").split("\t") for line in file if line.strip()]
        return list(map(as_text, zip(*rows, strict=True)))

    barcodes, (ids, *more) = read_table("barcodes")[0], read_table("features", "genes")
    features = {"name": ids, "gene_ids": ids}
    features |= dict(zip(("name", "feature_types"), more, strict=False))
    stored: Any = read_matrix_market(child(path, found[0]), options).values
    counts = getattr(stored, "matrix", stored).T

    def choose(chosen: np.ndarray | None) -> Any:
        return from_array(counts if chosen is None else counts[:, chosen], path).values

    return _annotate(choose, counts.shape, barcodes, features, path, options, in_memory=True)


def _annotate(
    choose: Callable[[np.ndarray | None], Any],
    shape: tuple[int, int],
    barcodes: np.ndarray,
    features: dict[str, np.ndarray],
    path: str,
    options: ReadSettings,
    in_memory: bool = False,
) -> Matrix:
    """Take one type of feature. `choose` gives the counts of some features, or of all for None."""
    names = features.pop("name")
    if shape != (len(barcodes), len(names)):
        raise InputError(
            f"{path} has counts of {shape[1]:,} features in {shape[0]:,} cells, but lists "
            f"{len(names):,} features and {len(barcodes):,} barcodes. Check that they belong "
            "together."
        )
    types = features.get("feature_types", np.full(len(names), EXPRESSION, object))
    known = list(dict.fromkeys(types))
    asked = options.array or (known[0] if len(known) == 1 else EXPRESSION)
    if asked not in known:
        raise unknown("array", asked, known)
    chosen = np.flatnonzero(types == asked)
    note = f"Read {asked}, with cells as rows and genes as columns."
    if others := [each for each in known if each != asked]:
        note += (
            f" Left out {len(names) - len(chosen):,} features of other types, which --array can "
            f"choose: {', '.join(others)}."
        )
    return Matrix(
        choose(chosen if others else None),
        names=barcodes,
        attribute_names=names[chosen],
        attribute_labels={title: column[chosen] for title, column in features.items()},
        notes=(note,),
        genes="attributes",
        in_memory=in_memory,
    )
