"""Keeps a bounded sample of a result that is streamed, for a page or a terminal."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mspp_dask.io.writers import Batch
from mspp_dask.search.result import format_cell

MOST_SCORES = 100_000


class Preview:
    """Keeps the first `most` rows, and evenly spaced scores."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.count = 0
        self.columns: dict[str, bool] = {}  # Whether each is numeric.
        self.rows: list[dict[str, Any]] = []
        self.scores = np.empty(0)
        self._stride = 1

    def watch(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            self.columns = {name: values.dtype.kind in "iuf" for name, values in batch.items()}
            heads = [values[: self.most - len(self.rows)].tolist() for values in batch.values()]
            self.rows += [dict(zip(batch, row, strict=True)) for row in zip(*heads, strict=True)]
            if "score" in batch:
                new = batch["score"][-self.count % self._stride :: self._stride]
                self.scores = np.concatenate([self.scores, new])
                while len(self.scores) > MOST_SCORES:
                    self.scores, self._stride = self.scores[::2], 2 * self._stride
            self.count += len(next(iter(batch.values())))
            yield batch

    def cells(self) -> list[list[str]]:
        return [[format_cell(value) for value in row.values()] for row in self.rows]
