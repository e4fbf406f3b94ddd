"""Loom files. They store genes as rows, but are read as AnnData is, with cells as rows."""

from dataclasses import replace
from html import unescape
from typing import Any

import numpy as np

from mspp_dask.errors import unknown
from mspp_dask.io.columns import as_text
from mspp_dask.io.formats.anndata import open_h5, read_dense_h5
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings

# The attributes that hold the names, as loompy, AnnData and Seurat write them.
GENE_NAMES = ("Gene", "var_names", "gene_names", "Accession")
CELL_NAMES = ("CellID", "obs_names", "cell_names")


def read_loom(path: str, options: ReadSettings) -> Matrix:
    with open_h5(path) as file:
        members = {"matrix": "matrix"} | {name: f"layers/{name}" for name in file.get("layers", ())}
        if (member := members.get((options.array or "matrix").removeprefix("layers/"))) is None:
            raise unknown("array", options.array, members)
        genes, cells = (_labels(file.get(axis, {})) for axis in ("row_attrs", "col_attrs"))
    return replace(
        read_dense_h5(path, member),
        names=_take_names(genes, GENE_NAMES),
        attribute_names=_take_names(cells, CELL_NAMES),
        labels=genes,
        attribute_labels=cells,
        notes=(f"Read {member}, with cells as rows and genes as columns.",),
        genes="points",
    ).transposed()


def _labels(group: Any) -> dict[str, np.ndarray]:
    """The attributes with one value each. Loom 2 writes other letters than ASCII as in XML."""
    columns = {name: each[:] for name, each in group.items() if getattr(each, "ndim", 0) == 1}
    return {
        name: each if each.dtype.kind in "biuf" else as_text(list(map(unescape, as_text(each))))
        for name, each in columns.items()
    }


def _take_names(labels: dict[str, np.ndarray], titles: tuple[str, ...]) -> np.ndarray | None:
    return next((as_text(labels.pop(title)) for title in titles if title in labels), None)
