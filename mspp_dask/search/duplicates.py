"""Groups of equal points. Only the first member is searched, and its pairs are expanded."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mspp_dask.search.kernels import expand_pairs
from mspp_dask.search.scored_pairs import ScoredPairs
from mspp_dask.simd.scalars import LOW

PIECE = 2**17


@dataclass(frozen=True)
class DuplicateGroups:
    """Group c is `members[bounds[c]:bounds[c + 1]]`, ascending. Groups ascend by first member."""

    members: np.ndarray
    bounds: np.ndarray

    @classmethod
    def from_labels(cls, ids: np.ndarray, labels: np.ndarray) -> "DuplicateGroups":
        """Group `ids` by label, and drop those that are alone."""
        order = np.argsort(ids)
        ids = ids[order]
        _, first, index, sizes = np.unique(labels[order], True, True, True)
        keys = np.sort((ids[first[index]] << 32 | ids)[sizes[index] > 1])
        members = keys & LOW
        return cls(members, np.r_[np.flatnonzero(keys >> 32 == members), len(keys)])

    @property
    def firsts(self) -> np.ndarray:
        return self.members[self.bounds[:-1]]

    @property
    def lasts(self) -> np.ndarray:
        return self.members[self.bounds[1:] - 1]

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.bounds)

    @property
    def others(self) -> np.ndarray:
        """The members that are not the first of their group."""
        return np.delete(self.members, self.bounds[:-1])

    def wider_than(self, width: int, count: int) -> "DuplicateGroups":
        """Keep the groups whose first `count` members are at least `width` before their last.

        However an exclusion zone of half that width lies, so many members are outside it. Such a
        group is as good a neighbour to every point, and its members need no neighbour from another.
        """
        members, sizes, bounds = self.members, self.sizes, self.bounds
        ends = (members.take(k, mode="clip") for k in (bounds[1:] - count, bounds[:-1] + count - 1))
        wide = (sizes >= 2 * count) & (np.subtract(*ends) >= width)
        return DuplicateGroups(members[np.repeat(wide, sizes)], np.r_[0, np.cumsum(sizes[wide])])

    def spans(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a list of members, and where in it the group of each id starts and stops."""
        spans = len(self.members) + np.arange(len(ids))[:, None] + np.arange(2)
        if len(self.members):
            firsts = self.firsts
            place = np.minimum(np.searchsorted(firsts, ids), len(firsts) - 1)
            leads = firsts[place] == ids
            spans[leads] = self.bounds[place[leads, None] + np.arange(2)]
        return np.concatenate([self.members, ids]), spans

    def group_sizes(self, ids: np.ndarray) -> np.ndarray:
        return np.diff(self.spans(ids)[1])[:, 0]

    def expand(
        self, pairs: ScoredPairs, apart: int, most: int
    ) -> Iterator[tuple[ScoredPairs, int]]:
        """Yield the pairs of members, with ids at least `apart`, that `pairs` stand for.

        A pair `(i, i)` stands for those within a group. Each pair gives at most its first `most`.
        Every piece comes with the number of `pairs` that have been expanded in full.
        """
        if not len(self.members):
            yield pairs, pairs.size
            return
        for start in range(0, pairs.size, PIECE):
            part = pairs.take(slice(start, start + PIECE))
            members, spans = self.spans(np.column_stack([part.i, part.j]).ravel())
            cursor = np.zeros(5, np.int64)
            while cursor[0] < part.size:
                keys, sources = np.empty(PIECE, np.int64), np.empty(PIECE, np.int64)
                count = expand_pairs(
                    members, spans.reshape(-1, 4), apart, most, cursor, keys, sources
                )
                yield (
                    ScoredPairs(keys[:count], part.scores[sources[:count]]),
                    start + int(cursor[0]),
                )

    def first_members(self, pairs: ScoredPairs, most: int, after: int | None = None) -> ScoredPairs:
        """Replace each `j` by the first `most` members of its group, from `i + after` if given."""
        members, spans = self.spans(pairs.j)
        if after is not None:
            keys = np.repeat(self.firsts, self.sizes) << 32 | self.members
            starts = np.searchsorted(keys, pairs.j << 32 | pairs.i + after)
            spans[:, 0] = np.clip(starts, spans[:, 0], spans[:, 1])
        counts = np.minimum(spans[:, 1] - spans[:, 0], most)
        sources = np.repeat(np.arange(pairs.size), counts)
        places = np.arange(len(sources)) + (spans[:, 0] - np.cumsum(counts) + counts)[sources]
        return ScoredPairs(pairs.i[sources] << 32 | members[places], pairs.scores[sources])
