"""The points of an application: surveyed once, then searched and read in any subsets."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from math import ceil, sqrt
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np

from mspp_dask.apps.base import AppSettings
from mspp_dask.apps.result import Outcome
from mspp_dask.execution.executor import Executor
from mspp_dask.execution.tasks import shared, task
from mspp_dask.io.matrix import Matrix, RowSource, read_rows
from mspp_dask.search.memory import check_budget
from mspp_dask.search.points import Points
from mspp_dask.search.rerank import rerank
from mspp_dask.search.row_statistics import RowStatistics, read_row_statistics
from mspp_dask.search.search import Search
from mspp_dask.settings import SearchSettings
from mspp_dask.spaces.base import RowView
from mspp_dask.spaces.dense.space import DenseSpace
from mspp_dask.spaces.row_states import INCOMPLETE

Edges = tuple[np.ndarray, np.ndarray, np.ndarray]  # i, j and score.

FEW_EDGES, EDGES_PER_POINT = 2**18, 16  # Listing this many costs no more than a search does.
SAMPLED_EDGES = 30  # What a sample holds if there are just that many.
EXACT: dict[str, Any] = {
    "recall": 1,
    "method": "auto",
    "bits": None,
    "rounds": None,
    "levels": None,
}


class Chosen:
    """Some ascending rows of a source, read a block of the source at a time."""

    def __init__(self, source: RowSource, rows: np.ndarray, height: int) -> None:
        self.source, self.rows, self.height = source, rows, height
        self.shape, self.dtype = (len(rows), source.shape[1]), source.dtype

    def __getitem__(self, span: slice, /) -> np.ndarray:
        rows = self.rows[span]
        runs = np.split(rows, np.flatnonzero(np.diff(rows // self.height)) + 1)
        return np.concatenate(
            [read_rows(self.source, run[0], run[-1] + 1)[run - run[0]] for run in runs]
        )


def _stacked(parts: list[list[np.ndarray]]) -> list[np.ndarray]:
    return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]


def _count_close(measure: DenseSpace, threshold: float, sides: list[RowView]) -> int:
    """The pairs within the threshold among a few points, or between two sets of them."""
    left, right = sides[0], sides[-1]
    score, worst = measure.scorer(left, right), measure.loss(np.full(1, threshold))
    count = 0
    for a in range(len(left.rows)):
        others = np.arange(len(right.rows) if len(sides) > 1 else a)
        count += int(np.sum(measure.loss(score(np.full_like(others, a), others, worst)) <= worst))
    return count


class Pool:
    """Rows are given, and returned, as positions in `matrix`. Subsets of them ascend."""

    def __init__(
        self,
        matrix: Matrix,
        asked: AppSettings,
        executor: Executor,
        settings: SearchSettings | None = None,
    ) -> None:
        self.matrix, self.executor, self.settings = matrix, executor, settings or asked.search()
        self.count, self.width = matrix.shape
        self.report = Outcome.begin(matrix, asked, executor)
        self.points = Points([matrix], self.settings, executor)
        self.measure: Any = self.points.space
        self.height = self.points.heights[0]

    def check_budget(self, extra_bytes: int = 0) -> None:
        """Refuse an application that cannot keep to the budget while it holds `extra_bytes`."""
        # A point may be on both sides of a search, and the application has arrays of its own.
        work = replace(self.points.workload, copies=2, extra_bytes=extra_bytes)
        check_budget(work, self.executor.memory)

    @cached_property
    def survey(self) -> RowStatistics:
        """Raises on a row that is at fault, and reports those that are left out."""
        self.check_budget()
        survey = read_row_statistics(self.points)
        self.points.release()
        self.report.left_out |= survey.left_out
        return survey

    @cached_property
    def usable(self) -> np.ndarray:
        return np.flatnonzero(self.survey.states <= INCOMPLETE)

    def reduce(
        self, stage: str, function: Callable[..., Any], merge: Callable[[list], Any], *more: Any
    ) -> Any:
        """The results of `function(block, *more)`, merged in order on the workers."""
        matrix, arguments = self.points.matrices[0], list(map(shared, more))
        if not self.count:
            return function(np.empty(matrix.shape), *more)
        blocks = matrix.blocks(self.height).to_delayed().ravel()
        with self.executor.stage(stage):
            return self.executor.reduce(
                [task(function, each, *arguments) for each in blocks], merge
            )

    def per_row(self, stage: str, function: Callable[..., Any], *more: Any) -> list[np.ndarray]:
        """The arrays that `function` returns for a block, with an item a row, for all rows."""
        return self.reduce(stage, function, _stacked, *more)

    def subset(self, rows: np.ndarray) -> Matrix:
        matrix = self.points.matrices[0]
        if len(rows) == self.count:
            return matrix
        values: Any = matrix.values
        indexable = isinstance(values, da.Array) or type(values) is np.ndarray
        values = values[rows] if indexable else Chosen(values, rows, self.height)
        return Matrix(values, source=matrix.source, in_memory=matrix.in_memory)

    def mapped(
        self, rows: np.ndarray, function: Callable[..., np.ndarray], width: int, dtype: Any
    ) -> Matrix:
        """What `function` makes of each block of some rows: at once if it is small, else lazily."""
        blocks, executor = self.subset(rows).blocks(self.height), self.executor
        chunks, meta = (blocks.chunks[0], (width,)), np.empty((0, 0), dtype)
        values = blocks.map_blocks(function, name=f"map-{uuid4().hex}", chunks=chunks, meta=meta)
        if small := executor.client is None and 16 * values.nbytes < executor.memory:
            with executor.stage("encode"):
                values = np.concatenate(executor.compute(list(values.to_delayed().ravel())))
        return Matrix(values, source=self.matrix.source, in_memory=small)

    def gather(self, rows: np.ndarray) -> np.ndarray:
        """The raw values of some rows, brought here."""
        with self.executor.stage("sample"):
            spans = pairwise(np.linspace(0, len(rows), min(len(rows), self.executor.slots) + 1))
            subset = self.subset(rows)
            return np.concatenate(
                self.executor.compute([subset.rows(int(a), int(b)) for a, b in spans])
            )

    def _search(self, rows: np.ndarray, others: np.ndarray | None, **changes: Any) -> Search:
        against = None if others is None else self.subset(others)
        return Search(self.subset(rows), replace(self.settings, **changes), self.executor, against)

    def edges(self, rows: np.ndarray, others: np.ndarray | None = None) -> Iterator[Edges]:
        """The answer among `rows`, or between them and `others`, in batches."""
        search = self._search(rows, others)
        for pairs in search.batches():
            yield rows[pairs.i], (rows if others is None else others)[pairs.j], pairs.score
        self.report.absorb(search.report)

    def pairs(self, rows: np.ndarray, others: np.ndarray | None = None, **changes: Any) -> Edges:
        """The answer at once, with some `changes` to the settings."""
        pairs = self._search(rows, others, **changes).collect()
        self.report.absorb(pairs.report)
        return rows[pairs.i], (rows if others is None else others)[pairs.j], pairs.score

    def scores(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The exact scores of pairs of different points."""
        keys = np.minimum(i, j).astype(np.int64) << 32 | np.maximum(i, j)
        keys, places = np.unique(keys, return_inverse=True)
        return rerank(self.points, keys).scores[places]

    @cached_property
    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.settings.seed)

    def draw(self, rows: np.ndarray, size: int) -> np.ndarray:
        """At most `size` of `rows`, at random."""
        return np.sort(self.random.choice(rows, min(size, len(rows)), replace=False))

    def crowding(self, rows: np.ndarray, others: np.ndarray | None = None) -> float:
        """The pairs within the threshold, estimated, as a multiple of those worth listing."""
        sides = [rows] if others is None else [rows, others]
        most = FEW_EDGES + EDGES_PER_POINT * sum(map(len, sides))
        if len(rows) * len(sides[-1]) <= most:
            return 0.0
        share = sqrt(SAMPLED_EDGES / most)
        drawn = [self.draw(side, ceil(share * len(side))) for side in sides]
        with self.executor.stage("sample"):
            held = list(map(self.points.view, drawn))
            counting = task(_count_close, self.measure, self.settings.threshold, held)
            (found,) = self.executor.compute([counting])
        return found * len(rows) / len(drawn[0]) * len(sides[-1]) / len(drawn[-1]) / most
