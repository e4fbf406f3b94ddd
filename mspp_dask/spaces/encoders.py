"""The interfaces of encoders, which turn each point into a few 32-bit words to filter pairs by.

Encoders are frozen dataclasses, so that a checkpoint can hold them.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np


class Encoder(ABC):
    @property
    def projections(self) -> int:
        """The number of random directions that it keeps in memory, each as long as a row."""
        return 0

    @property
    @abstractmethod
    def words(self) -> int:
        """The number of words for one point."""

    @abstractmethod
    def encode(self, values: Any, normalisations: np.ndarray, out: np.ndarray) -> None:
        """Write the words of prepared rows to `out`. They must not depend on a row's block."""


class BinaryCode(Encoder):
    """Bits on which hashing rounds can run. They are padded with zeros to a multiple of 256."""

    length: int  # In bits.
    seed: tuple[int, ...]  # It also draws the keys of the rounds.

    @property
    def words(self) -> int:
        return -(-self.length // 256) * 8

    def key_mask(self, index: int, bits: int) -> np.ndarray:
        """Return the key of round `index`. By default it is `bits` columns, drawn at random."""
        return draw_mask(self.seed, self.length, self.words, index, bits)


class HashCode(BinaryCode):
    """A code of random bits, each of which tells two points apart independently of the others.

    The recall guarantee of hashing rests on that independence, and on `flip_probability`.
    """

    @abstractmethod
    def flip_probability(self, radius: np.ndarray | float) -> np.ndarray:
        """Bound from above the probability that two points within `radius` differ in a bit."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Return the parameters that the report shows."""


def draw_mask(seed: tuple[int, ...], length: int, words: int, index: int, bits: int) -> np.ndarray:
    """Draw the key of round `index`: `bits` of the `length` columns, without replacement."""
    random = np.random.default_rng((*seed, 1 + index))
    columns = np.zeros(32 * words, bool)
    columns[random.choice(length, min(bits, length), replace=False)] = True
    return np.packbits(columns, bitorder="little").view(np.uint32)
