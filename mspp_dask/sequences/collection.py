"""An indexed collection of sequences as arrays: how it is built, and how it is searched."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.sequences.kernels.common import LIMB, LONGEST_QUERY, Pool, common_prefixes
from mspp_dask.sequences.kernels.pair import sum_triangles
from mspp_dask.sequences.kernels.search import all_totals, search_queries
from mspp_dask.sequences.options import METHODS, SymbolSettings
from mspp_dask.sequences.scores import score_of
from mspp_dask.sequences.suffixes import sorted_matches, suffix_array
from mspp_dask.sequences.symbols import (
    KINDS,
    Alphabet,
    Spelt,
    is_missing,
    join,
    reverse_complement,
    spell,
)

ROW = np.dtype([("i", np.int64), ("j", np.int64), ("score", np.float64)])
LONG_QUERY = 100_000
EXACT_IN_FLOATS = 200_000  # Up to this length, a query's scores need no more than float64.


@dataclass(frozen=True)
class Collection:
    settings: SymbolSettings
    alphabet: Alphabet
    pool: Pool
    entry_of: np.ndarray  # By position; -1 where the item is missing.

    def own_queries(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The items start:stop that are present: positions, symbols, and bounds in those."""
        positions = start + np.flatnonzero(self.entry_of[start:stop] >= 0)
        entries = self.entry_of[positions]
        starts, ends = self.pool.starts[entries], self.pool.starts[entries + 1]
        sizes = (ends - starts) // (2 if self.settings.both_strands else 1) - 1
        bounds = np.append(0, np.cumsum(sizes))
        places = np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], sizes)
        return positions, self.pool.text[places].astype(np.uint32), bounds

    def totals(
        self,
        symbols: np.ndarray,
        queries: np.ndarray,
        top: int | None,
        threshold: float | None,
        method: str,
        most_rows: int,
    ) -> np.ndarray:
        """`search_queries` on this pool, which must have an entry."""
        return search_queries(
            self.pool,
            self.alphabet.size,
            symbols,
            queries,
            min(top or len(self.entry_of), len(self.entry_of)),
            threshold or 0.0,
            METHODS.index(method),
            most_rows,
        )

    def is_long(self, size: Any) -> Any:
        """Whether queries of `size` symbols are for `scan_long`: the index cannot help them."""
        return (size > LONGEST_QUERY) | (size > max(LONG_QUERY, len(self.pool.text) // 400))

    def _long_totals(self, query: np.ndarray, unwanted: int) -> np.ndarray:
        """Both parts of the total of each entry. That of entry `unwanted` may be left at 0."""
        text, starts, size = self.pool.text, self.pool.starts, len(query)
        # An automaton this large misses the cache at each step. Sorting each pair is quicker,
        # unless the query would be sorted too often.
        if len(self.pool.first) * size > 2 * len(text) + 5 * size:
            return all_totals(self.pool, self.alphabet.size, query)
        head = np.append(query, self.alphabet.size - 1).astype(text.dtype)
        totals = np.zeros((len(self.pool.first), 2), np.int64)
        for entry in np.setdiff1d(np.arange(len(totals)), unwanted):
            joined = np.concatenate([head, text[starts[entry] : starts[entry + 1]]])
            totals[entry] = sum_triangles(sorted_matches(joined, size)[0])
        return totals

    def scan_long(
        self, query: np.ndarray, barred: int, top: int | None, threshold: float | None
    ) -> list[tuple[int, float]]:
        """The best positions and their scores for a query of any length."""
        alone = barred >= 0 and np.count_nonzero(self.entry_of == self.entry_of[barred]) == 1
        totals = self._long_totals(query, self.entry_of[barred] if alone else -1)
        positions = np.setdiff1d(np.flatnonzero(self.entry_of >= 0), barred)
        high, low = totals[self.entry_of[positions]].T
        rows = np.stack([positions, high, low], 1)[np.lexsort((-low, -high))[:top]].tolist()
        scored = [(at, score_of((high << LIMB) + low, len(query))) for at, high, low in rows]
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
        own: bool = False,
    ) -> np.ndarray:
        """The matches of many queries as ROWs: by query, best first.

        `own` queries are items of the pool, and do not match themselves.
        """
        if not len(self.pool.first):
            return np.empty(0, ROW)
        barred = positions if own else np.full(len(positions), -1)
        sizes = np.diff(bounds)
        usual = np.flatnonzero(~self.is_long(sizes))
        queries = np.stack([bounds[:-1], bounds[1:], barred], 1)[usual]
        number, found, total = self.totals(symbols, queries, top, threshold, method, most_rows).T
        check_rows(len(found), most_rows)
        rows, size = np.empty(len(found), ROW), sizes[usual[number]]
        rows["i"], rows["j"] = positions[usual[number]], found
        rows["score"] = total / np.maximum(size * (size + 1) * (size + 2) // 6, 1)
        for row in np.flatnonzero(size > EXACT_IN_FLOATS):
            rows["score"][row] = score_of(int(total[row]), int(size[row]))
        rows = rows[rows["score"] >= (threshold or 0)]
        for k in np.flatnonzero(self.is_long(sizes)):
            best = self.scan_long(symbols[bounds[k] : bounds[k + 1]], barred[k], top, threshold)
            added = np.array([(positions[k], *match) for match in best], ROW)
            rows = np.insert(rows, np.searchsorted(rows["i"], positions[k]), added)
        return rows


def check_rows(rows: int, most: int) -> None:
    if rows > most:
        raise InputError(
            f"The answer has over {most:,} rows, which is more than fits in memory. "
            "Raise threshold, or give a lower top."
        )


def spell_all(items: Iterable[Any], settings: SymbolSettings) -> list[Spelt | None]:
    """Spell each item by position, with None for those that are missing."""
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
    spelt: list[Spelt | None] = []
    try:
        for item in items.to_pylist() if hasattr(items, "to_pylist") else items:
            if plain and type(item) is str and item.isascii():
                spelt.append(item.lower() if fold else item)
            else:
                spelt.append(None if is_missing(item) else spell(item, settings))
    except InputError as error:
        raise InputError(f"At position {len(spelt)}: {error}") from None
    if len(kinds := set(map(type, spelt)) & KINDS.keys()) > 1:
        mixed = " and ".join(sorted(KINDS[kind] for kind in kinds))
        raise InputError(f"These sequences mix {mixed}. Make them all of one kind.")
    return spelt


def build(items: Iterable[Any], settings: SymbolSettings) -> Collection:
    entries: dict[Spelt, int] = {}
    entry_of = np.array(
        [
            -1 if item is None else entries.setdefault(item, len(entries))
            for item in spell_all(items, settings)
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
    owners = np.repeat(np.arange(len(entries), dtype=np.uint32), np.diff(starts))[suffixes]
    shared = common_prefixes(text, suffixes)
    pool = Pool(text, starts, *_chain_copies(entry_of), suffixes, owners, shared)
    return Collection(settings, alphabet, pool, entry_of)


def _chain_copies(entry_of: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `Pool.first` and `Pool.next_copy`."""
    order = np.argsort(entry_of, kind="stable")[np.count_nonzero(entry_of < 0) :].astype(np.int32)
    repeated = np.diff(entry_of[order], prepend=-1) == 0
    next_copy = np.full(len(entry_of), -1, np.int32)
    next_copy[order[:-1][repeated[1:]]] = order[repeated]
    return order[~repeated], next_copy
