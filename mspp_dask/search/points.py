"""The points of a search as Dask collections: to be encoded, or fetched for scoring."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from math import ceil
from operator import getitem
from typing import Any

import numpy as np
from dask.delayed import Delayed

from mspp_dask.execution.executor import Executor
from mspp_dask.execution.tasks import shared, task
from mspp_dask.io.mapped import take_points
from mspp_dask.io.matrix import BLOCK_VALUES, Matrix, read_rows
from mspp_dask.registry import METRICS, RESTRICTIONS, load
from mspp_dask.search.code_cache import CodeCache, UnreadableCodes
from mspp_dask.search.memory import Workload, check_budget
from mspp_dask.search.pair_sets.restrictions import Restriction
from mspp_dask.settings import SearchSettings
from mspp_dask.spaces.base import RowView, Space
from mspp_dask.spaces.encoders import BinaryCode, Encoder, HashCode

logger = logging.getLogger("mspp_dask")

Rows = np.ndarray | slice
Blocks = list[tuple[int, Delayed]]  # The height of each block, and its records.
Coded = tuple[np.ndarray, np.ndarray]  # Ascending ids, and the encoder's words for each.


@dataclass(frozen=True)
class Records:
    """The records of all points. Group k is the blocks for ids `edges[k]` to `edges[k + 1]`."""

    encoder: Encoder | None
    header_words: int
    groups: list[list[Delayed]]
    edges: list[int]

    def codes(self, ids: np.ndarray) -> list[Delayed]:
        """Return tasks that each give a `Coded` piece of some ascending `ids`."""
        edges, first = self.edges, self.header_words
        return [
            task(_pick_codes, self.groups[k], edges[k], _compact(own - edges[k]), first)
            for k, own in _runs(ids, edges)
        ]


class Points:
    """One input or two, in the space that suits them unless a `space` is given.

    Ids go on through the second input.
    """

    def __init__(
        self,
        matrices: list[Matrix],
        settings: SearchSettings,
        executor: Executor,
        code_cache: CodeCache | None = None,
        space: Space | None = None,
    ) -> None:
        spaces = (load(name).of(matrices, settings) for name in METRICS[settings.metric].spaces)
        self.space: Space = space or next(filter(None, spaces))
        matrices = list(map(self.space.reading, matrices))
        self.inputs, self.settings, self.executor = matrices, settings, executor
        self.code_cache = code_cache if len(matrices) == 1 else None
        self.starts = list(accumulate((matrix.shape[0] for matrix in matrices), initial=0))
        self.count = self.starts[-1]
        # Blocks are small enough for the budget and to occupy every thread, but worth a task.
        even = max(self.count * self.space.row_values // (4 * executor.slots), 2**18)
        values = min(BLOCK_VALUES, self.space.row_values << 16, executor.task_memory // 64, even)
        self.heights = [matrix.height(values) for matrix in matrices]
        self._records: Records | None = None
        # Among fewer points, projecting them costs more than comparing them all.
        method = settings.chosen_method
        may_hash = method != "exact" and (method != "auto" or self.count > 512)
        shape = self.count, self.space.row_values, self.space.row_bytes
        self.workload = Workload(*shape, executor.threads, executor.client is not None, 0, may_hash)
        self.space = self.space.fitted(self.count, self._each_block)

    @cached_property
    def restrictions(self) -> tuple[Restriction, ...]:
        """Those that the settings ask for."""
        asked = (load(name).asked_for(self.inputs, self.settings) for name in RESTRICTIONS)
        return tuple(filter(None, asked))

    @cached_property
    def matrices(self) -> list[Matrix]:
        """The inputs, as the workers can read them."""
        return list(map(self._send, self.inputs, self.heights))

    @property
    def view_bytes(self) -> int:
        """The memory that `view` takes for each point."""
        return 4 + self.space.row_bytes * any(values is None for values in self._prepared)

    def view(self, ids: np.ndarray, space: Space | None = None) -> Delayed:
        """Return a task that gives the `RowView` of some ascending `ids` of one input.

        It reads only the blocks that hold any of them. The `space` of a part may prepare them.
        """
        space = space or self.space
        side = int(np.searchsorted(self.starts, ids[0], "right")) - 1
        rows = ids - self.starts[side]
        if self._prepared[side] is not None:
            return task(RowView, self._prepared[side], rows.astype(np.int32))
        matrix, pieces = self.matrices[side], []
        for _, own in _runs(
            rows, [*range(0, matrix.shape[0], self.heights[side]), matrix.shape[0]]
        ):
            block = matrix.rows(int(own[0]), int(own[-1]) + 1)
            pieces.append(task(_pick_rows, block, _compact(own - own[0]), space))
        return task(space.stack, pieces)

    def views(self, groups: list[np.ndarray]) -> list[Delayed]:
        """Like `view` for each group of ids. A block is read once for all the groups."""
        picks: dict[tuple[int, int], list[tuple[int, Rows]]] = {}
        for number, ids in enumerate(groups):
            side = int(np.searchsorted(self.starts, ids[0], "right")) - 1
            if self._prepared[side] is None:
                height, count = self.heights[side], self.inputs[side].shape[0]
                for k, own in _runs(ids - self.starts[side], [*range(0, count, height), count]):
                    picks.setdefault((side, k), []).append((number, _compact(own - k * height)))
        pieces: list[list[Delayed]] = [[] for _ in groups]
        for (side, k), wanted in sorted(picks.items()):
            block = self.matrices[side].rows(k * self.heights[side], (k + 1) * self.heights[side])
            picked = task(_pick_each, block, tuple(rows for _, rows in wanted), self.space)
            for place, (number, _) in enumerate(wanted):
                pieces[number].append(task(getitem, picked, place))
        both = zip(pieces, groups, strict=True)
        return [task(self.space.stack, own) if own else self.view(ids) for own, ids in both]

    def states(self) -> np.ndarray:
        """Check every row, and return its state."""
        tasks = []
        for matrix, height in zip(self.matrices, self.heights, strict=True):
            tasks += [task(self.space.states, block) for block in matrix.block_tasks(height)]
        return np.concatenate(self.executor.compute(tasks))

    def gather(self, ids: np.ndarray) -> Any:
        """Bring the prepared rows of some ascending `ids` of one input to this process."""
        parts = np.array_split(ids, min(len(ids), self.executor.slots))
        with self.executor.stage("sample"):
            blocks = self.executor.compute([task(RowView.take, self.view(part)) for part in parts])
        return self.space.stack(blocks).values

    def take(self, rows: np.ndarray) -> Matrix:
        """Return some ascending ids of one input, as the input of another search."""
        side = int(np.searchsorted(self.starts, rows[0], "right")) - 1 if len(rows) else 0
        return take_points(self.matrices[side], rows - self.starts[side], self.heights[side])

    def reduce(
        self, stage: str, function: Callable[..., Any], merge: Callable[[list], Any], *more: Any
    ) -> Any:
        """Call `function(block, *more)` on the first input's raw blocks, and merge in order."""
        matrix, arguments = self.matrices[0], list(map(shared, more))
        if not matrix.shape[0]:
            return function(np.empty(matrix.shape), *more)
        tasks = [task(function, block, *arguments) for block in matrix.block_tasks(self.heights[0])]
        with self.executor.stage(stage):
            return self.executor.reduce(tasks, merge)

    def per_row(self, stage: str, function: Callable[..., Any], *more: Any) -> list[np.ndarray]:
        """Like `reduce`, for a `function` that returns several arrays with an item for each row."""
        return self.reduce(stage, function, _concatenate_each, *more)

    def check_budget(
        self, encoder: Encoder | None = None, rounds: bool = False, point_bytes: int = 0
    ) -> None:
        """Refuse a search that would not fit the budget with this encoder and `point_bytes`."""
        sizes = (encoder.words, encoder.projections) if encoder else (0, 0)
        extra = self.workload.extra_bytes + self.count * point_bytes
        check_budget(
            replace(self.workload, extra_bytes=extra), self.executor.memory, *sizes, rounds
        )

    def can_keep(self, encoder: Encoder | None) -> bool:
        """Tell whether the workers keep the records. Unlike bits, floats can outgrow the input."""
        if encoder is None or isinstance(encoder, BinaryCode):
            return True
        return self.executor.fits(self.count * (self.view_bytes + 8 * encoder.words + 48))

    def encode(self, encoder: Encoder | None) -> Records:
        """Encode all points, unless this very encoder was the last to do so.

        Records that the workers cannot keep are computed again whenever they are used.
        """
        if self._records is None or self._records.encoder is not encoder:
            self.check_budget(encoder)
            self.release()
            self._records = self._encode(encoder)
        return self._records

    def release(self) -> None:
        """Free the records that the workers keep."""
        self._records = None

    def _each_block(self, function: Callable[[Any], Any], rows: int | None) -> list[Any]:
        blocks: list[Delayed] = []
        for matrix, height in zip(self.matrices, self.heights, strict=True):
            count = min(matrix.shape[0], rows or matrix.shape[0])
            blocks += [matrix.rows(k, min(k + height, count)) for k in range(0, count, height)]
        with self.executor.stage("sample"):
            return self.executor.compute([task(function, block) for block in blocks])

    def _encode(self, encoder: Encoder | None) -> Records:
        executor, keep = self.executor, self.can_keep(encoder)
        width = self.space.header_words + (encoder.words if encoder else 0)
        with executor.stage("encode"):
            if self.code_cache is not None and isinstance(encoder, HashCode):
                sets = [self._through_cache(self.code_cache, encoder)]
            else:
                sets = self._map_blocks(encoder, width, keep)
        groups, edges = [], [0]
        for own in sets:
            heights, blocks = zip(*own, strict=True)
            fitting = executor.task_memory // (64 * width * max(heights))
            count = executor.slots * ceil(len(blocks) / max(1, fitting) / executor.slots)
            step = ceil(len(blocks) / count) if keep else 1
            for start, stop in pairwise([*range(0, len(blocks), step), len(blocks)]):
                groups.append(list(blocks[start:stop]))
                edges.append(edges[-1] + sum(heights[start:stop]))
        return Records(encoder, self.space.header_words, groups, edges)

    def _map_blocks(self, encoder: Encoder | None, width: int, keep: bool) -> list[Blocks]:
        import dask.array as da  # It is slow to import, and a direct search does without it.

        space, how, arrays = shared(self.space), shared(encoder), list[da.Array]()
        most_rows = 1 + self.executor.task_memory // (64 * width)
        for side, values in enumerate(self._prepared):
            if not (count := self.inputs[side].shape[0]):
                continue
            blocks, encode, *more = self.space.encoding_shortcut(
                values, count, encoder, most_rows
            ) or (self.matrices[side].blocks(self.heights[side]), type(self.space).encode)
            name = f"encode-{how.key}-{side}".replace("shared-", "")
            shape = {"chunks": (blocks.chunks[0], (width,)), "meta": np.empty((0, 0), np.uint32)}
            arrays.append(da.map_blocks(encode, space, blocks, how, *more, name=name, **shape))
        return [
            list(zip(array.chunks[0], array.to_delayed(not keep).ravel(), strict=True))
            for array in (self.executor.persist(arrays) if keep else arrays)
        ]

    def _through_cache(self, cache: CodeCache, code: HashCode) -> Blocks:
        def encode() -> Blocks:
            parts = cache.blocks(self.matrices[0], self.heights[0], self.space, code)
            heights, blocks = zip(*parts, strict=True)
            return list(zip(heights, self.executor.persist(blocks), strict=True))

        try:
            return encode()
        except UnreadableCodes as error:
            logger.warning(f"Encoding all rows again: {error} is damaged, or a worker lacks it.")
            cache.clear()
            return encode()

    @cached_property
    def _prepared(self) -> list[Delayed | None]:
        """The values of each input, if tasks can score them as they are."""
        found: list[Delayed | None] = []
        on_cluster = self.executor.client is not None
        for matrix in self.inputs:
            if not self.space.is_prepared(matrix.values, on_cluster):
                found.append(None)
            elif on_cluster:
                found += self.executor.persist([shared(matrix.values)])
            else:
                found.append(shared(matrix.values))
        return found

    def _send(self, matrix: Matrix, height: int) -> Matrix:
        """Send values that live in this process to the workers, once."""
        values, (count, width) = matrix.values, matrix.shape
        if self.executor.client is None or not matrix.in_memory or not count:
            return matrix
        import dask.array as da

        spans = list(pairwise([*range(0, count, height), count]))
        cut = getattr(values, "part", partial(read_rows, values))  # Some rows have a compact form.
        # Data in the graph survives the loss of a worker, which scattered data does not.
        with self.executor.stage("send"):
            parts = self.executor.persist([shared(cut(*span)) for span in spans])
        meta = read_rows(values, 0, 0) if matrix.has_sparse_blocks else None
        blocks = [
            da.from_delayed(
                task(getitem, part, slice(None)), (stop - start, width), values.dtype, meta
            )
            for part, (start, stop) in zip(parts, spans, strict=True)
        ]
        stored = None if meta is None else matrix.stored_width
        return matrix.with_values(da.concatenate(blocks), in_memory=False, mean_stored=stored)


def _concatenate_each(parts: list[list[np.ndarray]]) -> list[np.ndarray]:
    return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]


def _compact(rows: np.ndarray) -> Rows:
    """Return ascending rows as a slice if they are consecutive."""
    consecutive = rows[-1] - rows[0] + 1 == len(rows)
    return slice(int(rows[0]), int(rows[-1]) + 1) if consecutive else rows.astype(np.int32)


def _runs(ids: np.ndarray, edges: list[int]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield k and the `ids` from `edges[k]` to `edges[k + 1]`, where there are any."""
    places = np.searchsorted(ids, np.array(edges, ids.dtype))
    for k in np.flatnonzero(np.diff(places)):
        yield int(k), ids[places[k] : places[k + 1]]


def _pick_rows(block: Any, rows: Rows, space: Space) -> Any:
    whole = isinstance(rows, slice) and rows.stop - rows.start == block.shape[0]
    return space.prepare(block if whole else block[rows])


def _pick_each(block: Any, wanted: tuple[Rows, ...], space: Space) -> list[Any]:
    return [_pick_rows(block, rows, space) for rows in wanted]


def _pick_codes(blocks: list[np.ndarray], start: int, rows: Rows, first: int) -> Coded:
    edges = list(accumulate(map(len, blocks), initial=0))
    places = np.arange(edges[-1], dtype=np.int32)[rows]
    codes = [blocks[k][_compact(own - edges[k]), first:] for k, own in _runs(places, edges)]
    return places + np.int32(start), np.concatenate(codes)
