"""The points of a search as Dask collections. A second set's ids follow those of the first."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from math import ceil
from operator import getitem
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import Delayed

from mspp_dask.data.matrix import BLOCK_VALUES, Matrix, read_rows
from mspp_dask.engine.graph import shared, task
from mspp_dask.engine.memory import Workload, check_budget
from mspp_dask.engine.runner import Runner
from mspp_dask.engine.shelf import Shelf, Unreadable
from mspp_dask.stages.encoders import Bits, Encoder, encode_block, lead
from mspp_dask.stages.measure import Held, Measure
from mspp_dask.stages.rounds import Coded
from mspp_dask.stages.sliding import SLIDING_ROWS, encode_windows, slides
from mspp_dask.stages.windows import Windows

logger = logging.getLogger("mspp_dask")

Rows = np.ndarray | slice
Blocks = list[tuple[int, Delayed]]  # The height and the records of each.


def _compact(rows: np.ndarray) -> Rows:
    """Ascending rows, as a slice if they have no gaps."""
    gapless = rows[-1] - rows[0] + 1 == len(rows)
    return slice(int(rows[0]), int(rows[-1]) + 1) if gapless else rows.astype(np.int32)


def _runs(ids: np.ndarray, edges: list[int]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield k and the `ids` from `edges[k]` to `edges[k + 1]`, where there are any."""
    places = np.searchsorted(ids, np.array(edges, ids.dtype))
    for k in np.flatnonzero(np.diff(places)):
        yield int(k), ids[places[k] : places[k + 1]]


def _pick(block: np.ndarray, rows: Rows, measure: Measure) -> np.ndarray:
    return measure.prepare(block[rows])


def _stack(pieces: list[np.ndarray]) -> Held:
    values = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
    return Held(values, np.arange(len(values), dtype=np.int32))


def _pick_codes(blocks: list[np.ndarray], start: int, rows: Rows, first: int) -> Coded:
    codes = np.concatenate([block[:, first:] for block in blocks])
    return np.arange(start, start + len(codes), dtype=np.int32)[rows], codes[rows]


@dataclass(frozen=True)
class Encoded:
    """Records of all points. Group k is some blocks, for ids from `edges[k]` to `edges[k + 1]`."""

    encoder: Encoder | None
    measure: Measure
    groups: list[list[Delayed]]
    edges: list[int]

    def codes(self, ids: np.ndarray) -> list[Delayed]:
        """Pieces of `(ids, codes)`."""
        edges, first = self.edges, lead(self.measure)
        return [
            task(_pick_codes, self.groups[k], edges[k], _compact(own - edges[k]), first)
            for k, own in _runs(ids, edges)
        ]


def workload(count: int, measure: Measure, runner: Runner, pairs: int = 0) -> Workload:
    """The shape of a search of `count` points for so many `pairs`, as the budget counts it."""
    settings = measure.settings
    # Among fewer points, projecting them costs more than comparing them all.
    may_hash = settings.method != "exact" and settings.recall < 1
    may_hash &= settings.method != "auto" or count > 512
    shape = count, measure.attributes, measure.row_bytes
    return Workload(*shape, runner.threads, runner.client is not None, pairs, may_hash)


class Points:
    def __init__(
        self,
        matrices: list[Matrix],
        measure: Measure,
        runner: Runner,
        shelf: Shelf | None = None,
        pairs: int = 0,
    ) -> None:
        self.given, self.measure, self.runner = matrices, measure, runner
        self.shelf = shelf if len(matrices) == 1 else None
        self.starts = list(accumulate((matrix.shape[0] for matrix in matrices), initial=0))
        self.count = self.starts[-1]
        self.workload = workload(self.count, measure, runner, pairs)
        # Small enough for the budget and to occupy every thread, large enough to be worth a task.
        even = max(self.count * measure.attributes // (4 * runner.slots), 2**18)
        values = min(BLOCK_VALUES, measure.attributes << 16, runner.task_memory // 64, even)
        self.heights = [matrix.height(values) for matrix in matrices]
        self.matrices = list(map(self._within_reach, matrices, self.heights))
        self.ready = list(map(self._ready, matrices))
        self.windowed = all(isinstance(matrix.values, Windows) for matrix in matrices)

    def _within_reach(self, matrix: Matrix, height: int) -> Matrix:
        """Send values that live in this process to the workers, once."""
        values, (count, width) = matrix.values, matrix.shape
        if self.runner.client is None or not matrix.in_memory or not count:
            return matrix
        spans = list(pairwise([*range(0, count, height), count]))
        cut = getattr(values, "part", partial(read_rows, values))  # Some rows travel compactly.
        with self.runner.stage("send"):  # In the graph, unlike scattered, they outlive a worker.
            parts = self.runner.persist([shared(cut(*span)) for span in spans])
        blocks = [
            da.from_delayed(task(getitem, part, slice(None)), (stop - start, width), values.dtype)
            for part, (start, stop) in zip(parts, spans, strict=True)
        ]
        return matrix.with_values(da.concatenate(blocks), in_memory=False)

    def _ready(self, matrix: Matrix) -> Delayed | None:
        """The values, if tasks can score them as they lie."""
        values = matrix.values
        if self.measure.transforms or values.dtype != self.measure.dtype:
            return None
        if isinstance(values, Windows):
            return self.runner.persist([shared(values)])[0]
        at_hand = isinstance(values, np.ndarray) and values.flags.c_contiguous
        return shared(values) if at_hand and self.runner.client is None else None

    @property
    def held_bytes(self) -> int:
        """What `hold` takes per point."""
        return 4 + self.measure.row_bytes * any(values is None for values in self.ready)

    def hold(self, ids: np.ndarray) -> Delayed:
        """The prepared rows of some ascending `ids` of one set. Reads only blocks that have any."""
        side = int(np.searchsorted(self.starts, ids[0], "right")) - 1
        matrix, rows = self.matrices[side], ids - self.starts[side]
        if self.ready[side] is not None:
            return task(Held, self.ready[side], rows.astype(np.int32))
        edges = [*range(0, matrix.shape[0], self.heights[side]), matrix.shape[0]]
        pieces = [
            task(
                _pick,
                matrix.rows(int(own[0]), int(own[-1]) + 1),
                _compact(own - own[0]),
                self.measure,
            )
            for _, own in _runs(rows, edges)
        ]
        return task(_stack, pieces)

    def check_budget(self, encoder: Encoder, rounds: bool = False) -> None:
        """Refuse a plan whose codes do not fit the budget."""
        projections = encoder.length if isinstance(encoder, Bits) else 0
        check_budget(self.workload, self.runner.memory, encoder.words, projections, rounds)

    def encode(self, encoder: Encoder | None, keep: bool = True) -> Encoded:
        """Encode block by block: now if the records are to be kept, else whenever they are used."""
        if encoder is not None:
            self.check_budget(encoder)
        width = lead(self.measure) + (encoder.words if encoder else 0)
        with self.runner.stage("encode"):
            if keep and self.shelf is not None and isinstance(encoder, Bits):
                sets = [self._shelved(self.shelf, encoder)]
            else:
                sets = self._mapped(encoder, width, keep)
        groups, edges = [], [0]
        for own in sets:
            heights, blocks = zip(*own, strict=True)
            fitting = self.runner.task_memory // (64 * width * max(heights))
            count = self.runner.slots * ceil(len(blocks) / max(1, fitting) / self.runner.slots)
            step = ceil(len(blocks) / count) if keep else 1
            for start, stop in pairwise([*range(0, len(blocks), step), len(blocks)]):
                groups.append(list(blocks[start:stop]))
                edges.append(edges[-1] + sum(heights[start:stop]))
        return Encoded(encoder, self.measure, groups, edges)

    def _shelved(self, shelf: Shelf, code: Bits) -> Blocks:
        def encode() -> Blocks:
            parts = shelf.blocks(self.matrices[0], self.heights[0], self.measure, code)
            heights, blocks = zip(*parts, strict=True)
            return list(zip(heights, self.runner.persist(blocks), strict=True))

        try:
            return encode()
        except Unreadable as error:
            logger.warning(f"Encoding all rows again: {error} is damaged, or a worker lacks it.")
            shelf.clear()
            return encode()

    def _mapped(self, encoder: Encoder | None, width: int, keep: bool) -> list[Blocks]:
        measure, how = shared(self.measure), shared(encoder)
        arrays: list[da.Array] = []
        for matrix, height, ready in zip(self.matrices, self.heights, self.ready, strict=True):
            if not (count := matrix.shape[0]):
                continue
            encode: tuple[Any, ...]
            if self.windowed and slides(self.measure, encoder):
                height = min(SLIDING_ROWS, 1 + self.runner.task_memory // (64 * width))
                blocks, encode = da.arange(count, chunks=height)[:, None], (encode_windows, ready)
            else:
                blocks, encode = matrix.blocks(height), (encode_block,)
            chunks, meta = (blocks.chunks[0], (width,)), np.empty((0, 0), np.uint32)
            name = f"encode-{how.key}-{len(arrays)}".replace("shared-", "")
            arrays.append(
                blocks.map_blocks(*encode, measure, how, name=name, chunks=chunks, meta=meta)
            )
        return [
            list(zip(array.chunks[0], array.to_delayed(not keep).ravel(), strict=True))
            for array in (self.runner.persist(arrays) if keep else arrays)
        ]
