"""`SequenceIndex`, the public interface for searching a collection of sequences."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.files import Where, absolute
from mspp_dask.progress import Progress, showing
from mspp_dask.search.result import Pairs, Report
from mspp_dask.sequences import storage
from mspp_dask.sequences.collection import Collection, build, prepare_all
from mspp_dask.sequences.options import MatchSettings, PairSettings, SymbolSettings
from mspp_dask.sequences.scores import score_of
from mspp_dask.sequences.symbols import SequenceLike, prepare

if TYPE_CHECKING:
    from mspp_dask.execution.executor import Executor

Method = Literal["exact", "scan", "halving"]

_match_settings = lru_cache(typed=True)(MatchSettings)


class Match(NamedTuple):
    """An item that a search found."""

    position: int  # From 0, among all the items given, the missing ones too.
    score: float


class SequenceReport(Report):
    """A report whose `points` count sequences, and whose `attributes` count indexed symbols."""

    @property
    def opening(self) -> str:
        return f"Read {self.points:,} sequence{'s' * (self.points != 1)} from {self.source}."


class SequenceIndex:
    """An index that finds the items in which a query scores best by `similarity`.

    Its searches return what a scan of all items would. It never changes, so threads may share it.

    Parameters
    ----------
    items : iterable of str, of bytes, or of lists of hashable tokens
        None and NaN are skipped, but keep their positions.
    names : iterable, optional
        A name for each item, to be shown in results.
    ignore_case : bool
        Let upper and lower case match.
    tidy_spaces : bool
        Drop white space at the ends, and take any other run of it as one space.
    words : bool
        Take words, split at white space, as the symbols.
    both_strands : bool
        For DNA and RNA: also match the reverse complement.

    Examples
    --------
    >>> SequenceIndex(["a red hen", "the fox ran"]).search("fox")
    [Match(position=1, score=1.0)]
    """

    def __init__(
        self,
        items: Iterable[SequenceLike | None],
        *,
        names: Iterable[Any] | None = None,
        ignore_case: bool = False,
        tidy_spaces: bool = False,
        words: bool = False,
        both_strands: bool = False,
    ) -> None:
        start = time.perf_counter()
        settings = SymbolSettings(
            ignore_case=ignore_case, tidy_spaces=tidy_spaces, words=words, both_strands=both_strands
        )
        self._collection: Collection = build(items, settings)
        self._saved: tuple[str, int] | None = None
        self._seconds = {"index": time.perf_counter() - start}
        self.source = "memory"
        self.names = _as_names(names, len(self))

    @classmethod
    def load(cls, path: Where) -> SequenceIndex:
        """Open a saved index. A local file is memory-mapped, so processes share one copy.

        Parameters
        ----------
        path : path or URL
            A file written by `save` or by ``mspp seq index``.
        """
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
        """What counts as a symbol, in the items and in every query."""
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
        return sum(array.nbytes for array in (*self._collection.arrays, self._collection.entry_of))

    def __len__(self) -> int:
        return len(self._collection.entry_of)

    def __repr__(self) -> str:
        return f"<SequenceIndex of {len(self):,} items of {self.kind} from {self.source}>"

    def save(self, path: Where) -> None:
        """Write the index to one file, which appears whole or not at all.

        Parameters
        ----------
        path : path or URL
            The commands recognise an index by the suffix ``.seqindex``.
        """
        storage.save(self._collection, self.names, path)

    def search(
        self,
        query: SequenceLike,
        top: int | None = 1,
        threshold: float | None = None,
        *,
        method: Method = "exact",
    ) -> list[Match]:
        """Find the best items for one query, on the calling thread.

        Parameters
        ----------
        query : str, bytes or list of hashable tokens
            A sequence of the same kind as the items.
        top : int or None
            The most matches for a query; None sets no limit.
        threshold : float, optional
            The least score to return.
        method : {"exact", "scan", "halving"}
            "scan" is exact too, but slower. "halving" is approximate, and needs ``top=1``.

        Returns
        -------
        list of Match
            Best first, with ties in order of position.
        """
        asked = _match_settings(top=_limit(top), threshold=threshold, method=method)
        collection = self._collection
        prepared = prepare(query, collection.settings)
        if not len(collection.arrays.first):
            return []
        symbols, size = collection.alphabet.encode(prepared), len(prepared)
        if collection.is_long(size):
            return [Match(*each) for each in collection.scan_long(symbols, -1, top, threshold)]
        queries = np.array([(0, size, -1)])
        rows = collection.totals(symbols, queries, asked.top, asked.threshold, method, len(self))
        matches = [Match(position, score_of(total, size)) for _, position, total in rows.tolist()]
        return [match for match in matches if match.score >= threshold] if threshold else matches

    def search_many(
        self,
        queries: Iterable[SequenceLike | None],
        top: int | None = 1,
        threshold: float | None = None,
        *,
        method: Method = "exact",
        names: Iterable[Any] | None = None,
        client: Any = None,
        progress: Progress | bool | None = None,
    ) -> Pairs:
        """Find the best items for each of many queries, on Dask.

        Parameters
        ----------
        queries : iterable of sequences
            Of the same kind as the items. None and NaN are skipped, but keep their positions.
        top : int or None
            The most matches for a query; None sets no limit.
        threshold : float, optional
            The least score to return.
        method : {"exact", "scan", "halving"}
            "scan" is exact too, but slower. "halving" is approximate, and needs ``top=1``.
        names : iterable, optional
            A name for each query.
        client : distributed.Client, optional
            Where to run; by default on the active client, or else on threads.
        progress : bool or callable, optional
            True shows a bar. A function is called with the name of a stage, the number of its tasks
            that are done, and the number known.

        Returns
        -------
        Pairs
            ``i`` is the query and ``j`` the item, in order of ``i`` and then best first.
        """
        from mspp_dask.sequences.batches import search_batch

        settings = MatchSettings(top=_limit(top), threshold=threshold, method=method)
        prepared = prepare_all(queries, self.settings)
        labels = _as_names(names, len(prepared))
        present = {k: query for k, query in enumerate(prepared) if query is not None}
        if not len(self._collection.arrays.first):
            present = {}
        with self._running("search", client, progress) as (executor, source):
            encoded = list(map(self._collection.alphabet.encode, present.values()))
            rows = search_batch(
                source, np.array(list(present), np.int64), encoded, settings, executor
            )
        pairs = self._result(rows, asdict(settings) | {"top": top}, executor, labels, len(prepared))
        pairs.report.notes.append(
            f"Searched for {len(prepared):,} quer{'ies' if len(prepared) != 1 else 'y'}."
        )
        if missing := [k for k, query in enumerate(prepared) if query is None]:
            pairs.report.left_out["blank or missing queries"] = missing
        pairs.report.method, pairs.report.recall = method, None if method == "halving" else 1.0
        return pairs

    def pairs(
        self,
        top: int | None = None,
        threshold: float | None = None,
        *,
        client: Any = None,
        progress: Progress | bool | None = None,
    ) -> Pairs:
        """Find the best pairs of items, on Dask.

        Parameters
        ----------
        top : int, optional
            The most pairs to return: 100 by default, or all that reach `threshold`.
        threshold : float, optional
            The least score to return.
        client : distributed.Client, optional
            Where to run; by default on the active client, or else on threads.
        progress : bool or callable, optional
            True shows a bar. A function is called with the name of a stage, the number of its tasks
            that are done, and the number known.

        Returns
        -------
        Pairs
            Directed pairs, in which ``i`` is the query. Best first, then in order of ``(i, j)``.
        """
        from mspp_dask.sequences.batches import best_pairs

        settings = PairSettings(top=top, threshold=threshold)
        sizes = np.append(np.diff(self._collection.arrays.starts), 0)[self._collection.entry_of]
        with self._running("pairs", client, progress) as (executor, source):
            rows = best_pairs(source, sizes, settings, executor)
        return self._result(rows, asdict(settings), executor, self.names, len(self))

    @contextmanager
    def _running(
        self, stage: str, client: Any, progress: Progress | bool | None
    ) -> Iterator[tuple[Executor, Any]]:
        """Give an executor within `stage`, and the index in the form that its tasks take."""
        from mspp_dask.execution.executor import Executor
        from mspp_dask.sequences.batches import SavedIndex, share

        with showing(progress) as callback:
            executor = Executor(client, progress=callback)
            source = share(self._collection, self._saved and SavedIndex(*self._saved), executor)
            with executor.stage(stage):
                yield executor, source

    def _result(
        self,
        rows: np.ndarray,
        asked: dict[str, Any],
        executor: Executor,
        labels: np.ndarray | None,
        queries: int,
    ) -> Pairs:
        missing = np.flatnonzero(self._collection.entry_of < 0).tolist()
        report = SequenceReport(
            self.source,
            points=len(self),
            attributes=len(self._collection.arrays.suffixes),
            settings=asked | asdict(self.settings),
            pairs=len(rows),
            left_out={"blank or missing": missing} if missing else {},
            seconds=self._seconds | executor.seconds,
        )
        i, j, score = (rows[name].copy() for name in ("i", "j", "score"))
        return Pairs(i, j, score, report, labels, self.names, sizes=(queries, len(self)))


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
