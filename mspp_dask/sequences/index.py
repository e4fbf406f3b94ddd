"""`SequenceIndex`: exact search of a collection, one query at a time or on Dask."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterable
from dataclasses import asdict
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.files import Where, absolute
from mspp_dask.search.result import Pairs, Report
from mspp_dask.sequences import storage
from mspp_dask.sequences.collection import Collection, build, spell_all
from mspp_dask.sequences.options import MatchSettings, PairSettings, SymbolSettings
from mspp_dask.sequences.scores import score_of
from mspp_dask.sequences.symbols import spell

if TYPE_CHECKING:
    from mspp_dask.execution.executor import Executor, Progress

_match_settings = lru_cache(typed=True)(MatchSettings)


class Match(NamedTuple):
    position: int  # From 0, among all the items given, the missing ones too.
    score: float


class SequenceReport(Report):
    """`points` counts the sequences, and `attributes` the symbols in the index."""

    def summary(self) -> str:
        _, *rest = super().summary().splitlines()
        read = f"Read {self.points:,} sequence{'s' * (self.points != 1)} from {self.source}."
        return "\n".join([read, *rest])


class SequenceIndex:
    """Finds the items in which a query scores best, as a scan with `similarity` would.

    Items are all str, all bytes, or all lists of tokens; None and NaN are skipped. `options` are
    `ignore_case`, `tidy_spaces`, `words` and `both_strands`. An index never changes, and threads
    may share it.

    >>> SequenceIndex(["a red hen", "the fox ran"]).search("fox")
    [Match(position=1, score=1.0)]
    """

    def __init__(
        self, items: Iterable[Any], *, names: Iterable[Any] | None = None, **options: bool
    ) -> None:
        start = time.perf_counter()
        self._collection: Collection = build(items, SymbolSettings(**options))
        self._saved: tuple[str, int] | None = None
        self._seconds = {"index": time.perf_counter() - start}
        self.source = "memory"
        self.names = _as_names(names, len(self))

    @classmethod
    def load(cls, path: Where) -> SequenceIndex:
        """Open a saved index. A local file is memory-mapped, so processes share one copy."""
        index, start = cls.__new__(cls), time.perf_counter()
        index._collection, index._stored_names, checksum = storage.load(path)
        index._saved, index.source = (absolute(path), checksum), str(path)
        index._seconds = {"load": time.perf_counter() - start}
        return index

    _stored_names: np.ndarray

    @cached_property
    def names(self) -> np.ndarray | None:
        """The items' names by position, if any were given."""
        return _as_names(json.loads(self._stored_names.tobytes()), len(self))

    @property
    def settings(self) -> SymbolSettings:
        return self._collection.settings

    @property
    def kind(self) -> str:
        """What the items are: text, bytes or tokens."""
        return self._collection.alphabet.kind

    @property
    def is_upper_case(self) -> bool:
        """Whether the items are text without a lower-case letter, once any case is folded."""
        symbols = self._collection.alphabet.symbols
        return self.kind == "text" and not any(chr(code).islower() for code in symbols)

    @property
    def nbytes(self) -> int:
        """The size of the index, without the names."""
        return sum(array.nbytes for array in (*self._collection.pool, self._collection.entry_of))

    def __len__(self) -> int:
        return len(self._collection.entry_of)

    def save(self, path: Where) -> None:
        """Write the index to one file, which appears whole or not at all."""
        storage.save(self._collection, self.names, path)

    def search(
        self,
        query: Any,
        top: int | None = 1,
        threshold: float | None = None,
        *,
        method: str = "exact",
    ) -> list[Match]:
        """The `top` best items that score at least `threshold`: best first, ties to the first.

        `top=None` returns all that reach `threshold`. `method="halving"` is approximate.
        """
        asked = _match_settings(top=_limit(top), threshold=threshold, method=method)
        collection = self._collection
        spelt = spell(query, collection.settings)
        if not len(collection.pool.first):
            return []
        symbols, size = collection.alphabet.encode(spelt), len(spelt)
        if collection.is_long(size):
            return [Match(*each) for each in collection.scan_long(symbols, -1, top, threshold)]
        queries = np.array([(0, size, -1)])
        rows = collection.totals(symbols, queries, asked.top, asked.threshold, method, len(self))
        matches = [Match(position, score_of(total, size)) for _, position, total in rows.tolist()]
        return [match for match in matches if match.score >= threshold] if threshold else matches

    def search_many(
        self,
        queries: Iterable[Any],
        top: int | None = 1,
        threshold: float | None = None,
        *,
        method: str = "exact",
        names: Iterable[Any] | None = None,
        client: Any = None,
        progress: Progress | None = None,
    ) -> Pairs:
        """`search` for each query, on Dask: `i` is the query and `j` the item, in order of `i`.

        `names` are those of the queries. Without `client`, the active one or else threads run it.
        """
        from mspp_dask.sequences.batches import search_batch

        settings = MatchSettings(top=_limit(top), threshold=threshold, method=method)
        spelt = spell_all(queries, self.settings)
        labels = _as_names(names, len(spelt))
        present = {k: query for k, query in enumerate(spelt) if query is not None}
        if not len(self._collection.pool.first):
            present = {}
        executor, held = self._start(client, progress)
        with executor.stage("search"):
            encoded = list(map(self._collection.alphabet.encode, present.values()))
            rows = search_batch(
                held, np.array(list(present), np.int64), encoded, settings, executor
            )
        pairs = self._result(rows, asdict(settings) | {"top": top}, executor, labels)
        pairs.report.notes.append(
            f"Searched for {len(spelt):,} quer{'ies' if len(spelt) != 1 else 'y'}."
        )
        if missing := [k for k, query in enumerate(spelt) if query is None]:
            pairs.report.left_out["blank or missing queries"] = missing
        pairs.report.method, pairs.report.recall = method, None if method == "halving" else 1.0
        return pairs

    def pairs(
        self,
        top: int | None = None,
        threshold: float | None = None,
        *,
        client: Any = None,
        progress: Progress | None = None,
    ) -> Pairs:
        """The best pairs of items, on Dask: 100 by default, or all that reach `threshold`.

        Pairs are directed: `i` is the query. They come best first, then in order of `(i, j)`.
        """
        from mspp_dask.sequences.batches import best_pairs

        settings = PairSettings(top=top, threshold=threshold)
        sizes = np.append(np.diff(self._collection.pool.starts), 0)[self._collection.entry_of]
        executor, held = self._start(client, progress)
        with executor.stage("pairs"):
            rows = best_pairs(held, sizes, settings, executor)
        return self._result(rows, asdict(settings), executor, self.names)

    def _start(self, client: Any, progress: Progress | None) -> tuple[Executor, Any]:
        from mspp_dask.execution.executor import Executor
        from mspp_dask.sequences.batches import Saved, share

        executor = Executor(client, progress=progress)
        return executor, share(self._collection, self._saved and Saved(*self._saved), executor)

    def _result(
        self, rows: np.ndarray, asked: dict[str, Any], executor: Executor, labels: np.ndarray | None
    ) -> Pairs:
        missing = np.flatnonzero(self._collection.entry_of < 0).tolist()
        report = SequenceReport(
            self.source,
            points=len(self),
            attributes=len(self._collection.pool.suffixes),
            settings=asked | asdict(self.settings),
            pairs=len(rows),
            left_out={"blank or missing": missing} if missing else {},
            seconds=self._seconds | executor.seconds,
        )
        i, j, score = (rows[name].copy() for name in ("i", "j", "score"))
        return Pairs(i, j, score, report, labels, self.names)


def _limit(top: int | None) -> int:
    """In Python, `top=None` sets no limit."""
    return sys.maxsize if top is None else top


def _as_names(names: Iterable[Any] | None, count: int) -> np.ndarray | None:
    if names is None:
        return None
    labels = np.array(["" if name is None else str(name) for name in names], object)
    if len(labels) != count:
        raise InputError(f"There are {len(labels):,} names for {count:,} sequences. Give one each.")
    return labels
