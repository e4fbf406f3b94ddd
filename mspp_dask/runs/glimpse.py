"""A bounded look at a result that streams past."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mspp_dask import errors
from mspp_dask.runs.context import Table

MOST_SCORES = 100_000


class Glimpse:
    """Keeps the first `most` rows, and every k-th score."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.count = 0
        self.columns: dict[str, bool] = {}  # Whether each is numeric.
        self.rows: list[dict[str, Any]] = []
        self.scores = np.empty(0)
        self._stride = 1

    def watch(self, batches: Iterable[Table]) -> Iterator[Table]:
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
        return [[printable(value) for value in row.values()] for row in self.rows]


def printable(value: Any) -> str:
    """Scores to six figures, and names with control characters spelt out."""
    if isinstance(value, float):
        return f"{value:#.6g}"
    return errors.printable(str(value))
