"""What preparation steps share: their result, and a pass that adds up totals block by block."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from dask.delayed import delayed

from mspp_dask.execution.executor import Executor
from mspp_dask.io.matrix import Matrix, read_rows
from mspp_dask.io.sources import BLOCK_VALUES
from mspp_dask.settings import SearchSettings

BYTES_PER_VALUE = 64  # The memory allowed for each value of a block, with its temporary copies.


@dataclass(frozen=True)
class Prepared:
    """The sets to search, and the settings that remain for the search to apply."""

    sets: list[Matrix]
    settings: SearchSettings

    @property
    def matrix(self) -> Matrix:
        return self.sets[0]

    @property
    def against(self) -> Matrix | None:
        return self.sets[1] if len(self.sets) > 1 else None


def with_note(sets: list[Matrix], note: str) -> list[Matrix]:
    """Add a sentence to the summary."""
    return [replace(sets[0], notes=(*sets[0].notes, note)), *sets[1:]]


def add_up(
    sets: list[Matrix], function: Callable[[np.ndarray], np.ndarray], executor: Executor
) -> np.ndarray:
    """Return the sum of `function(block)` over all blocks of rows.

    The sum does not depend on the blocks only if it is exact, as sums of whole numbers are.
    """
    total = function(np.empty((0, sets[0].shape[1])))
    with executor.stage("totals"):
        for matrix in (each for each in sets if each.shape[0]):
            height = matrix.height(min(BLOCK_VALUES, executor.task_memory // BYTES_PER_VALUE))
            starts = range(0, matrix.shape[0], height)
            if matrix.in_memory and executor.client is not None:  # Sending would cost more.
                total += sum(function(read_rows(matrix.values, k, k + height)) for k in starts)
            else:
                blocks = matrix.blocks(height).to_delayed().ravel()
                tasks = [delayed(function)(block) for block in blocks]
                total += executor.reduce(tasks, partial(np.sum, axis=0))
    return total
