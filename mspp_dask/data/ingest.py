"""Turns any input into a Zarr store that is quick to search."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mspp_dask.data.files import Where, absolute, check_writable
from mspp_dask.data.inputs import stream_matrix
from mspp_dask.data.matrix import Matrix
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.stores import check_replaceable, write_store


@dataclass(frozen=True)
class Ingested:
    """What `ingest` wrote."""

    source: str
    shape: tuple[int, int]
    notes: tuple[str, ...]


def ingest(data: Any, store: Where, options: ReadSettings | None = None) -> Ingested:
    """Write the matrix in `data`, with its names and labels, to `store`, in bounded memory."""
    check_replaceable(absolute(store), "matrix")
    check_writable(store)
    last: list[Matrix] = []

    def pieces() -> Iterator[Matrix]:
        for piece in stream_matrix(data, options):
            last[:] = [piece]
            yield piece

    shape = write_store(store, pieces())
    return Ingested(last[0].source, shape, last[0].notes)
