"""Joins the matrices of several files into one, with their attributes matched by name."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.files import reading
from mspp_dask.io.mapped import take_attributes
from mspp_dask.io.matching import attribute_keys, match_names
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.scratch import MOST_IN_MEMORY, gather, join
from mspp_dask.io.shards import Shards
from mspp_dask.io.sources import Sliced, Source, Sparse, length, overlap, shift
from mspp_dask.io.staging import staged
from mspp_dask.io.values import check_exact, clean_values

Reader = Callable[[str, ReadSettings], Matrix]


def read_shards(shards: Shards, options: ReadSettings, read: Reader, table: bool) -> Matrix:
    """Read each file with `read`, and refuse the first that disagrees with those before it."""
    first, counts, marks = read(shards.paths[0], options), [], set()

    def pieces() -> Iterator[Matrix]:
        others = (
            _like(first, read(path, options), options, read, table) for path in shards.paths[1:]
        )
        for piece in chain([first], others):
            counts.append(piece.shape[0])
            marks.add(piece.decimal)
            yield clean_values(piece) if piece.missing_codes else piece

    if table and isinstance(first.values, np.ndarray) and first.values.dtype == np.float64:
        whole = gather(replace(each, values=each.values[:]) for each in pieces())
    else:
        whole = _join(pieces())
    whole = replace(whole, decimal=marks.pop() if len(marks) == 1 else None)
    return replace(whole, notes=first.notes, shards=shards.with_rows(counts), table=None)


def _like(first: Matrix, piece: Matrix, options: ReadSettings, read: Reader, table: bool) -> Matrix:
    """Return `piece` with the attributes and names of `first`, in their order."""
    if table and first.attribute_names is not None and _titles(piece) == _titles(first):
        # A few rows may be judged otherwise than many, so the first file decides which are values.
        values = first.attribute_names.tolist()
        if piece.attribute_names is None or set(piece.attribute_names.tolist()) != set(values):
            skipped = tuple(first.labels) or None
            piece = read(
                piece.source, replace(options, columns=tuple(values), skip_columns=skipped)
            )
    if table and (odd := sorted(_titles(piece) ^ _titles(first))):
        raise _disagreement(piece, first, f"other columns ({', '.join(map(repr, odd[:8]))})")
    if piece.shape[1] != first.shape[1]:
        raise _disagreement(piece, first, f"{piece.shape[1]:,} attributes, not {first.shape[1]:,}")
    if options.packed and piece.values.dtype != first.values.dtype:
        raise _disagreement(piece, first, f"its bits packed as {piece.values.dtype}")
    if set(piece.labels) != set(first.labels):
        raise _disagreement(piece, first, "other labels")
    title = next((key for key in first.labels if table and first.labels[key] is first.names), None)
    piece = piece if title is None else replace(piece, names=piece.labels[title])
    if first.is_text and (piece.names is None) != (first.names is None):
        # Short texts name themselves, and the first file decides whether they are short.
        piece = replace(piece, names=None if first.names is None else piece.values[:][:, 0])
    if (piece.names is None) != (first.names is None):
        raise _disagreement(piece, first, f"{'no ' * (piece.names is None)}names for its rows")
    if (keys := attribute_keys(first, piece)) is None:
        return piece
    places = match_names(*keys, first.source, piece.source)
    if (places < 0).any():
        raise _disagreement(piece, first, f"no attribute {keys[0][int(places.argmin())]!r}")
    return take_attributes(piece, places)


def _titles(matrix: Matrix) -> set[str]:
    names = matrix.attribute_names
    return {*matrix.labels, *([] if names is None else names.tolist())}


def _disagreement(piece: Matrix, first: Matrix, what: str) -> InputError:
    return InputError(
        f"{piece.source} has {what}, unlike {first.source}. "
        "Give only the parts of one table, with the same columns and widths."
    )


def _join(pieces: Iterator[Matrix]) -> Matrix:
    held, size = list[Matrix](), 0
    for piece in pieces:
        dense = isinstance(piece.values, np.ndarray) and piece.values.dtype != object
        array: Any = piece.values
        if dense and array.size and (size := size + array.nbytes) > MOST_IN_MEMORY:
            piece = replace(piece, values=join([array], most_bytes=1))  # Moves it to scratch.
        held.append(piece)
    first, sources = held[0], [staged(each.values) for each in held]
    if all(isinstance(each, Sparse) for each in sources):
        from scipy.sparse import vstack

        values: Source = Sparse(vstack([each.matrix for each in sources]))  # type: ignore
    else:
        values = Joined(sources)
    return first.with_values(
        values,
        names=None if first.names is None else _concatenate([each.names for each in held]),
        labels=_JoinedLabels([each.labels for each in held]),
        in_memory=any(each.in_memory for each in held),
    )


def _concatenate(columns: list[Any]) -> Any:
    kinds = set(map(type, columns))
    joins = len(kinds) == 1 and hasattr(columns[0], "arrow")
    return type(columns[0]).join(columns) if joins else np.concatenate(columns)


@dataclass(frozen=True, eq=False)
class _JoinedLabels(Mapping[str, np.ndarray]):
    parts: list[Mapping[str, np.ndarray]]

    def __getitem__(self, name: str) -> np.ndarray:
        return _concatenate([each[name] for each in self.parts])

    def __iter__(self) -> Iterator[str]:
        return iter(self.parts[0])

    def __len__(self) -> int:
        return len(self.parts[0])


class Joined(Source):
    """Sources of one width, each below the last."""

    def __init__(self, sources: list[Any]) -> None:
        self.sources = [each if isinstance(each, Source) else Sliced(each) for each in sources]
        self.starts = np.cumsum([0, *(each.shape[0] for each in sources)]).tolist()
        self.shape = self.starts[-1], sources[0].shape[1]
        self.dtype = np.result_type(*{each.dtype for each in sources}).newbyteorder("=")
        self.is_sparse = all(each.is_sparse for each in self.sources)
        self.stored = sum(getattr(each, "stored", 0) for each in sources)

    def _parts(self, rows: slice) -> Iterator[tuple[Source, slice]]:
        for source, (start, stop) in zip(self.sources, pairwise(self.starts), strict=True):
            if length(own := overlap(rows, start, stop - start)) > 0:
                yield source, shift(own, start)

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        blocks = []
        for source, own in self._parts(rows):
            with reading(source.path):
                blocks.append(source.read(own, columns))
            if self.dtype.kind == "f":
                check_exact(blocks[-1], source.path)
        if len(blocks) == 1:
            return blocks[0].astype(self.dtype, copy=False)
        return np.concatenate(blocks, dtype=self.dtype)

    def read_sparse(self, rows: slice, columns: slice) -> Any:
        from scipy.sparse import vstack

        blocks = [source.read_sparse(own, columns) for source, own in self._parts(rows)]
        return vstack(blocks, "csr", self.dtype)
