"""Gaussian points with planted close pairs, for the demo, the benchmarks and the tests."""

from collections.abc import Iterator

import numpy as np

BLOCK_VALUES = 2**22
NOISE = (0.05, 0.5)


class Planted:
    """Row `j[k]` is row `i[k]` plus Gaussian noise of deviation `noise[k]`, and `i[k] < j[k]`."""

    def __init__(self, points: int, attributes: int, pairs: int, seed: int = 0) -> None:
        self.shape, self.seed = (points, attributes), seed
        rows = np.random.default_rng([seed, 0]).choice(points, (pairs, 2), replace=False)
        self.i, self.j = np.sort(rows, axis=1).T
        self.noise = np.linspace(*NOISE, pairs, dtype=np.float32)

    def blocks(self) -> Iterator[np.ndarray]:
        """The float32 rows, in order. No row is held back for a partner in a later block."""
        points, attributes = self.shape
        height = max(1, BLOCK_VALUES // attributes)
        for start in range(0, points, height):
            stop = min(start + height, points)
            block = self._gaussian((stop - start, attributes), 1, start)
            for k in np.flatnonzero((start <= self.i) & (self.i < stop)).tolist():
                block[self.i[k] - start] = self._gaussian((attributes,), 2, k)
            for k in np.flatnonzero((start <= self.j) & (self.j < stop)).tolist():
                row = block[self.j[k] - start]
                row[:] = self._gaussian((attributes,), 2, k) + self.noise[k] * row
            yield block

    def array(self) -> np.ndarray:
        return np.concatenate(list(self.blocks()))

    def found(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Whether each pair `(i, j)` is a planted one."""
        return np.isin(np.int64(self.shape[0]) * i + j, self.shape[0] * self.i + self.j)

    def _gaussian(self, shape: tuple[int, ...], *stream: int) -> np.ndarray:
        return np.random.default_rng([self.seed, *stream]).standard_normal(shape, np.float32)
