"""Turns any input into a Zarr store that is quick to search."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mspp_dask.errors import InputError
from mspp_dask.io.atomic import check_writable
from mspp_dask.io.files import Where, absolute, suffixes
from mspp_dask.io.formats import BY_SUFFIX
from mspp_dask.io.inputs import stream_matrix
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import MatrixInput, ReadSettings
from mspp_dask.io.stamps import unchanged
from mspp_dask.io.stores import check_replaceable, write_store
from mspp_dask.settings import argument, option
from mspp_dask.signatures import signature_of


@dataclass(frozen=True)
class Ingested:
    """What `ingest` wrote."""

    source: str
    shape: tuple[int, int]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _IngestArguments(ReadSettings, MatrixInput):
    store: Where = field(metadata=argument(Path, "The Zarr store to write.", accepts="path or URL"))
    options: ReadSettings | None = option(
        None, object, "The keywords below as one object.", accepts="ReadSettings"
    )


@signature_of(_IngestArguments)
def ingest(
    data: Any, store: Where, options: ReadSettings | None = None, **keywords: Any
) -> Ingested:
    """Write the matrix in `data`, with its names and labels, to `store`, in bounded memory.

    Returns
    -------
    Ingested
        The `shape` that was written, and `notes` on what was read.

    Examples
    --------
    >>> ingest(np.eye(3), "points.zarr").shape
    (3, 3)
    """
    options = (options or ReadSettings()).changed(**keywords)
    if (suffix := suffixes(store)[0]) != ".zarr" and suffix in BY_SUFFIX:
        raise InputError(f"{store} would be a Zarr store, not {suffix}. End its name in .zarr.")
    check_replaceable(absolute(store), "matrix")
    check_writable(store)
    last: list[Matrix] = []

    def pieces() -> Iterator[Matrix]:
        with unchanged(data):
            for piece in stream_matrix(data, options):
                last[:] = [piece]
                yield piece

    shape = write_store(store, pieces())
    return Ingested(last[0].source, shape, last[0].notes)
