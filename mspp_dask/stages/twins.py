"""Classes of equal points. The first member is searched for all, and its pairs are expanded."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mspp_dask.kernels.answers import expand_pairs
from mspp_dask.kernels.rows import INCOMPLETE
from mspp_dask.stages.encoders import STATE
from mspp_dask.stages.keepers import Found

PIECE = 2**17


def split_prints(
    blocks: list[np.ndarray], start: int, columns: slice, parts: int
) -> list[np.ndarray]:
    """Rows `(two halves of a fingerprint, id)` of the usable records, in `parts` by fingerprint."""
    usable = np.flatnonzero(np.concatenate([block[:, STATE] <= INCOMPLETE for block in blocks]))
    prints = np.concatenate([block[:, columns] for block in blocks]).view(np.int64)
    table = np.column_stack([prints.take(usable, axis=0), usable + start])
    return [table] if parts == 1 else [table[table[:, 0] % parts == part] for part in range(parts)]


def equal_rows(pieces: list[np.ndarray]) -> np.ndarray:
    """Rows `(id, first id with the same fingerprint)` of the points that have an equal."""
    table = np.concatenate(pieces)
    halves = np.sort(table[:, 0])
    repeated = np.unique(halves[1:][halves[1:] == halves[:-1]])
    if not len(repeated):
        return np.empty((0, 2), np.int64)
    table = table[repeated.take(np.searchsorted(repeated, table[:, 0]), mode="clip") == table[:, 0]]
    table = table[np.lexsort(table.T[::-1])]
    starts = np.r_[True, np.any(table[1:, :2] != table[:-1, :2], axis=1)]
    return np.column_stack([table[:, 2], table[starts, 2][np.cumsum(starts) - 1]])


@dataclass(frozen=True)
class Twins:
    """Class c is `members[bounds[c]:bounds[c + 1]]`, ascending. Classes ascend by first member."""

    members: np.ndarray
    bounds: np.ndarray

    @classmethod
    def from_labels(cls, ids: np.ndarray, labels: np.ndarray) -> "Twins":
        """Group `ids` by label, and drop those that are alone."""
        order = np.argsort(ids)
        ids = ids[order]
        _, first, index, sizes = np.unique(labels[order], True, True, True)
        keys = np.sort((ids[first[index]] << 32 | ids)[sizes[index] > 1])
        members = keys & (2**32 - 1)
        return cls(members, np.r_[np.flatnonzero(keys >> 32 == members), len(keys)])

    @property
    def firsts(self) -> np.ndarray:
        return self.members[self.bounds[:-1]]

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.bounds)

    @property
    def followers(self) -> np.ndarray:
        return np.delete(self.members, self.bounds[:-1])

    def spans(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A list of members, and the start and stop in it of the class that each id leads."""
        spans = len(self.members) + np.arange(len(ids))[:, None] + np.arange(2)
        if len(self.members):
            firsts = self.firsts
            place = np.minimum(np.searchsorted(firsts, ids), len(firsts) - 1)
            leads = firsts[place] == ids
            spans[leads] = self.bounds[place[leads, None] + np.arange(2)]
        return np.concatenate([self.members, ids]), spans

    def class_sizes(self, ids: np.ndarray) -> np.ndarray:
        return np.diff(self.spans(ids)[1])[:, 0]

    def expand(self, found: Found, apart: int, most: int) -> Iterator[tuple[Found, int]]:
        """Yield the pairs of members, `apart` or more, that pairs of first members stand for.

        A pair `(i, i)` stands for those within a class. Each gives only its first `most`. Every
        piece comes with the index in `found` before which all is done.
        """
        if not len(self.members):
            yield found, found.size
            return
        for start in range(0, found.size, PIECE):
            part = found.take(slice(start, start + PIECE))
            members, spans = self.spans(np.column_stack([part.i, part.j]).ravel())
            cursor = np.zeros(5, np.int64)
            while cursor[0] < part.size:
                keys, sources = np.empty(PIECE, np.int64), np.empty(PIECE, np.int64)
                count = expand_pairs(
                    members, spans.reshape(-1, 4), apart, most, cursor, keys, sources
                )
                yield Found(keys[:count], part.scores[sources[:count]]), start + int(cursor[0])

    def first_members(self, found: Found, most: int) -> Found:
        """Replace each `j` by the first `most` members of its class."""
        members, spans = self.spans(found.j)
        counts = np.minimum(spans[:, 1] - spans[:, 0], most)
        sources = np.repeat(np.arange(found.size), counts)
        places = np.arange(len(sources)) + (spans[:, 0] - np.cumsum(counts) + counts)[sources]
        return Found(found.i[sources] << 32 | members[places], found.scores[sources])
