"""Builds the index of a collection of sequences, and searches it on the calling thread."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.sequences.kernels.arrays import LONGEST_QUERY, LOW_BITS, IndexArrays, common_prefixes
from mspp_dask.sequences.kernels.pair import sum_triangles
from mspp_dask.sequences.kernels.search import all_totals, search_queries
from mspp_dask.sequences.options import METHODS, SymbolSettings
from mspp_dask.sequences.scores import score_of
from mspp_dask.sequences.suffixes import sorted_matches, suffix_array
from mspp_dask.sequences.symbols import (
    KINDS,
    Alphabet,
    Prepared,
    is_missing,
    join,
    prepare,
    reverse_complement,
)

MATCH_DTYPE = np.dtype([("i", np.int64), ("j", np.int64), ("score", np.float64)])
LONG_QUERY = 100_000
EXACT_IN_FLOATS = 200_000  # Up to this length, a query's scores need no more than float64.


@dataclass(frozen=True)
class Collection:
    """Indexed items. Equal items are stored once, as an *entry*."""

    settings: SymbolSettings
    alphabet: Alphabet
    arrays: IndexArrays
    entry_of: np.ndarray  # By position; -1 where the item is missing.

    def items_as_queries(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the positions, symbols and bounds of the items start:stop, for `match`."""
        positions = start + np.flatnonzero(self.entry_of[start:stop] >= 0)
        entries = self.entry_of[positions]
        starts, ends = self.arrays.starts[entries], self.arrays.starts[entries + 1]
        sizes = (ends - starts) // (2 if self.settings.both_strands else 1) - 1
        bounds = np.append(0, np.cumsum(sizes))
        places = np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], sizes)
        return positions, self.arrays.text[places].astype(np.uint32), bounds

    def totals(
        self,
        symbols: np.ndarray,
        queries: np.ndarray,
        top: int | None,
        threshold: float | None,
        method: str,
        most_rows: int,
    ) -> np.ndarray:
        """Run `search_queries` on this collection, which must not be empty."""
        return search_queries(
            self.arrays,
            self.alphabet.size,
            symbols,
            queries,
            min(top or len(self.entry_of), len(self.entry_of)),
            threshold or 0.0,
            METHODS.index(method),
            most_rows,
        )

    def is_long(self, size: Any) -> Any:
        """Whether queries of `size` symbols are too long for the index, and need `scan_long`."""
        return (size > LONGEST_QUERY) | (size > max(LONG_QUERY, len(self.arrays.text) // 400))

    def _long_totals(self, query: np.ndarray, skipped: int) -> np.ndarray:
        """Return each entry's total in two parts. That of `skipped` may be left at 0."""
        text, starts, size = self.arrays.text, self.arrays.starts, len(query)
        # An automaton this large misses the cache at each step. Sorting each pair is quicker,
        # unless the query would be sorted too often.
        if len(self.arrays.first) * size > 2 * len(text) + 5 * size:
            return all_totals(self.arrays, self.alphabet.size, query)
        head = np.append(query, self.alphabet.size - 1).astype(text.dtype)
        totals = np.zeros((len(self.arrays.first), 2), np.int64)
        for entry in np.setdiff1d(np.arange(len(totals)), skipped):
            joined = np.concatenate([head, text[starts[entry] : starts[entry + 1]]])
            totals[entry] = sum_triangles(sorted_matches(joined, size)[0])
        return totals

    def scan_long(
        self, query: np.ndarray, excluded: int, top: int | None, threshold: float | None
    ) -> list[tuple[int, float]]:
        """Return the best positions and their scores for a query of any length."""
        alone = excluded >= 0 and np.count_nonzero(self.entry_of == self.entry_of[excluded]) == 1
        totals = self._long_totals(query, self.entry_of[excluded] if alone else -1)
        positions = np.setdiff1d(np.flatnonzero(self.entry_of >= 0), excluded)
        high, low = totals[self.entry_of[positions]].T
        rows = np.stack([positions, high, low], 1)[np.lexsort((-low, -high))[:top]].tolist()
        scored = [(at, score_of((high << LOW_BITS) + low, len(query))) for at, high, low in rows]
        return [(at, score) for at, score in scored if score >= (threshold or 0)]

    def match(
        self,
        positions: np.ndarray,
        symbols: np.ndarray,
        bounds: np.ndarray,
        *,
        top: int | None,
        threshold: float | None,
        most_rows: int,
        method: str = "exact",
        from_items: bool = False,
    ) -> np.ndarray:
        """Return the matches of many queries as MATCH_DTYPE, by query and then best first.

        Query k is `symbols[bounds[k]:bounds[k + 1]]`, and is reported as `positions[k]`. With
        `from_items`, the queries are the items at those positions, and do not match themselves.
        """
        if not len(self.arrays.first):
            return np.empty(0, MATCH_DTYPE)
        excluded = positions if from_items else np.full(len(positions), -1)
        sizes = np.diff(bounds)
        usual = np.flatnonzero(~self.is_long(sizes))
        queries = np.stack([bounds[:-1], bounds[1:], excluded], 1)[usual]
        number, found, total = self.totals(symbols, queries, top, threshold, method, most_rows).T
        check_rows(len(found), most_rows)
        rows, size = np.empty(len(found), MATCH_DTYPE), sizes[usual[number]]
        rows["i"], rows["j"] = positions[usual[number]], found
        rows["score"] = total / np.maximum(size * (size + 1) * (size + 2) // 6, 1)
        for row in np.flatnonzero(size > EXACT_IN_FLOATS):
            rows["score"][row] = score_of(int(total[row]), int(size[row]))
        rows = rows[rows["score"] >= (threshold or 0)]
        for k in np.flatnonzero(self.is_long(sizes)):
            best = self.scan_long(symbols[bounds[k] : bounds[k + 1]], excluded[k], top, threshold)
            added = np.array([(positions[k], *match) for match in best], MATCH_DTYPE)
            rows = np.insert(rows, np.searchsorted(rows["i"], positions[k]), added)
        return rows


def check_rows(rows: int, most: int) -> None:
    if rows > most:
        raise InputError(
            f"The answer has over {most:,} rows, which is more than fits in memory. "
            "Raise threshold, or give a lower top."
        )


def prepare_all(items: Iterable[Any], settings: SymbolSettings) -> list[Prepared | None]:
    """Prepare each item, and put None in the place of each missing one."""
    if isinstance(items, str | bytes | PathLike):
        raise InputError(
            f"{items!r:.60} is one sequence or path, not a collection. "
            "Give a list, or read a file with read_sequences."
        )
    unordered = isinstance(items, Set | Mapping)  # Positions in those would mean nothing.
    if unordered or not isinstance(items, Iterable) or hasattr(items, "columns"):
        raise InputError(
            f"A {type(items).__name__} is not a list of sequences. Give a list, or one column."
        )
    plain, fold = not (settings.tidy_spaces or settings.words), settings.ignore_case
    prepared: list[Prepared | None] = []
    try:
        for item in items.to_pylist() if hasattr(items, "to_pylist") else items:
            if plain and type(item) is str and item.isascii():
                prepared.append(item.lower() if fold else item)
            else:
                prepared.append(None if is_missing(item) else prepare(item, settings))
    except InputError as error:
        raise InputError(f"At position {len(prepared)}: {error}") from None
    if len(kinds := set(map(type, prepared)) & KINDS.keys()) > 1:
        mixed = " and ".join(sorted(KINDS[kind] for kind in kinds))
        raise InputError(f"These sequences mix {mixed}. Make them all of one kind.")
    return prepared


def build(items: Iterable[Any], settings: SymbolSettings) -> Collection:
    """Index `items`."""
    entries: dict[Prepared, int] = {}
    entry_of = np.array(
        [
            -1 if item is None else entries.setdefault(item, len(entries))
            for item in prepare_all(items, settings)
        ],
        np.int32,
    )
    pieces = list(entries)
    if settings.both_strands:
        pieces = [strand for item in pieces for strand in (item, reverse_complement(item))]
    alphabet, text, starts = join(pieces)
    if settings.both_strands:
        starts = starts[::2].copy()
    # The suffixes that start at a separator sort first.
    suffixes = (suffix_array(text) if pieces else np.empty(0, np.int32))[len(pieces) :].view("u4")
    suffix_entries = np.repeat(np.arange(len(entries), dtype=np.uint32), np.diff(starts))[suffixes]
    lcp = common_prefixes(text, suffixes)
    arrays = IndexArrays(text, starts, *_link_equal_items(entry_of), suffixes, suffix_entries, lcp)
    return Collection(settings, alphabet, arrays, entry_of)


def _link_equal_items(entry_of: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `IndexArrays.first` and `IndexArrays.next_equal`."""
    order = np.argsort(entry_of, kind="stable")[np.count_nonzero(entry_of < 0) :].astype(np.int32)
    repeated = np.diff(entry_of[order], prepend=-1) == 0
    next_equal = np.full(len(entry_of), -1, np.int32)
    next_equal[order[:-1][repeated[1:]]] = order[repeated]
    return order[~repeated], next_equal
