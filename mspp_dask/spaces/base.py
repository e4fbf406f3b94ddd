"""What a search needs to know about its kind of points.

Three numbers say how close a pair is. The *score* is what users see. The *loss* is the score with
its sign set so that lower is closer. The *radius* is the distance that bounds and hash codes work
with, and it rises with the loss.

The first pass turns each row into a *record* of 32-bit words: its state (see `row_states.py`), a
hash by which duplicates are found, and then whatever an encoder makes of it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from mspp_dask.io.matrix import Matrix
from mspp_dask.io.sparse import dense_rows
from mspp_dask.registry import METRICS
from mspp_dask.settings import PointSettings
from mspp_dask.simd.arrays import read_only
from mspp_dask.spaces import row_states, transforms
from mspp_dask.spaces.encoders import Encoder, HashCode
from mspp_dask.spaces.pilot import PROBES, Pilot
from mspp_dask.spaces.row_kernels import EUCLIDEAN, describe_rows

if TYPE_CHECKING:
    import dask.array as da

STATE, HASH, RAW_HASH = 0, slice(1, 5), slice(5, 9)  # The columns at the start of a record.
LARGEST_FACTOR = 1e150  # Beyond it, an inner product could overflow.
READ_VALUE = 0.8  # Nanoseconds to read a value once.

# Given positions `a` in one row view and `b` in another, a scorer returns the pairs' exact scores,
# with NaN where a pair has none. The third argument bounds the loss, with one value or one for each
# pair, and a scorer may save time by returning NaN for pairs beyond it.
Scorer = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

# It calls a function on each raw block of every input, or on so many first rows of each.
EachBlock = Callable[[Callable[[Any], Any], int | None], list[Any]]


class RowView(NamedTuple):
    """Prepared points in a worker's memory. The point at position k is `values[rows[k]]`."""

    values: Any
    rows: np.ndarray

    @classmethod
    def of(cls, values: Any) -> "RowView":
        return cls(values, np.arange(values.shape[0], dtype=np.int32))

    def take(self, positions: np.ndarray | slice = slice(None)) -> Any:
        values = self.values[self.rows[positions]]
        return read_only(values) if isinstance(values, np.ndarray) else values


@lru_cache(maxsize=4)
def salts(count: int) -> np.ndarray:
    """Return fixed random words for hashing."""
    return np.random.default_rng(count).integers(2**64, size=count, dtype=np.uint64)


@dataclass(frozen=True)
class Space(ABC):
    """A kind of points under a metric. It holds no data, and so it can be sent to workers.

    A subclass must define `scorer`, and that is enough for an exact search by brute force. What it
    inherits assumes dense blocks of rows, whose radius is their distance, or 1 - score.

    Defining `hash_codes` adds hashing rounds and the scan. The other search methods each look for
    the type of space or pilot that their bounds hold for, and so take on its subclasses too.
    """

    settings: PointSettings
    attributes: int
    dtype: np.dtype  # It holds the values of every input.

    @classmethod
    def of(cls, matrices: list[Matrix], settings: PointSettings) -> "Space | None":
        """Return the space of these inputs, or None if they are not of this kind."""
        dtypes = (_kernel_dtype(matrix.values.dtype) for matrix in matrices)
        return cls(settings, matrices[0].shape[1], np.result_type(*dtypes))

    def fitted(self, points: int, each_block: EachBlock) -> "Space":
        """Return a space that holds rows in the same way, and suits the values of these better."""
        return self

    def for_subset(self, settings: PointSettings) -> "Space | None":
        """Return the space for some rows of what `reading` gave, if `of` could not tell it."""
        return None

    # Scores

    @abstractmethod
    def scorer(self, left: RowView, right: RowView) -> Scorer:
        """Return a function that scores points of `left` against points of `right`, in float64.

        Given positions `a` and `b`, it scores `left.take(a)` against `right.take(b)`, row by row
        (see `Scorer`). The rows are as `prepare` left them: by default they may be uint8, in which
        a difference wraps around, and may hold NaN.
        """

    @property
    def absolute(self) -> bool:
        """Whether a point is also close to its negation."""
        return self.settings.absolute

    @property
    def perfect(self) -> float:
        """The best score. It is that of two equal rows, if the space `has_perfect_score`."""
        return METRICS[self.settings.metric].best

    @property
    def has_perfect_score(self) -> bool:
        """If not, scores have any size, no radius is the least, and equal rows are not merged."""
        return bool(np.isfinite(self.perfect))

    def loss(self, score: np.ndarray | float) -> np.ndarray:
        if self.settings.is_distance:
            return np.asarray(score)
        return -np.abs(score) if self.absolute else -np.asarray(score)

    def radius(self, loss: np.ndarray | float) -> np.ndarray:
        """Return a radius that no pair of at most this loss exceeds, even after rounding."""
        if not self.has_perfect_score:  # Any positive function that rises with the loss will do.
            return np.exp(np.arcsinh(loss)) * (1 + 1e-9)
        return np.maximum(np.add(loss, self.perfect), 0) * (1 + 1e-9)

    def loss_at(self, radius: float) -> float:
        """Invert `radius`."""
        if not self.has_perfect_score:
            return float(np.sinh(np.log(radius))) if radius else -np.inf
        return radius - self.perfect

    # Holding points

    @property
    def transforms(self) -> list[str]:
        """The functions in `transforms.py` that rows go through, in order."""
        names = "log1p" * self.settings.log1p, METRICS[self.settings.metric].transform
        return [name for name in names if name]

    @property
    def row_values(self) -> int:
        """The number of values that a row stores, by which blocks and samples are sized."""
        return max(self.attributes, 1)

    @property
    def row_bytes(self) -> int:
        """The most memory that a prepared row takes."""
        return self.row_values * (8 if self.transforms else self.dtype.itemsize)

    def reading(self, matrix: Matrix) -> Matrix:
        """Return an input with the blocks of raw rows that `prepare` takes."""
        return dense_rows(matrix)

    def prepare(self, block: Any) -> Any:
        """Turn a block of raw rows into the form in which they are scored."""
        values = read_only(np.ascontiguousarray(block, self.dtype))
        for name in self.transforms:
            values = read_only(getattr(transforms, name)(values))
        return values

    def stack(self, blocks: list[Any]) -> RowView:
        """Join blocks of prepared rows."""
        return RowView.of(blocks[0] if len(blocks) == 1 else np.concatenate(blocks))

    def is_prepared(self, values: Any, on_cluster: bool) -> bool:
        """Tell whether tasks can score all of an input's `values` as they are, without a copy."""
        contiguous = isinstance(values, np.ndarray) and values.flags.c_contiguous
        return contiguous and not (on_cluster or self.transforms or values.dtype != self.dtype)

    def with_missing_values(self) -> "Space":
        """Return the space of the pairs in which a point is incomplete."""
        return self

    def for_any_pair(self) -> "Space":
        """Return a space whose `prepare` and `scorer` are right for complete and other points."""
        return self

    # The first pass

    @property
    def min_overlap(self) -> int:
        return self.settings.min_overlap or (self.attributes + 1) // 2

    @property
    def state_of_incomplete(self) -> int:
        """The state of a row with missing values, in a space that cannot score one."""
        return row_states.INCOMPLETE if self.settings.missing == "skip" else row_states.UNSCORABLE

    @property
    def header_words(self) -> int:
        """The words of a record that come before the encoder's."""
        return (RAW_HASH if self.settings.distinct else HASH).stop

    def describe(self, values: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the state, normalisation and 128-bit hash of each prepared row.

        Rows with the same hash must have the same score with every other row.
        """
        return describe_rows(values, EUCLIDEAN, self.min_overlap, salts(self.attributes))

    def raw_hashes(self, block: Any) -> np.ndarray:
        """Return hashes that agree for equal raw rows only, and not for proportional ones."""
        values = read_only(np.ascontiguousarray(block, self.dtype))
        return describe_rows(values, EUCLIDEAN, 0, salts(self.attributes))[2]

    def moments(self, block: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return how many values each raw row lacks, and the variance of its other values."""
        values = np.array(block, np.float64, order="C")
        missing = np.isnan(values)
        counts = np.maximum(self.attributes - np.count_nonzero(missing, axis=1), 1)
        with np.errstate(over="ignore"):
            values[missing] = 0
            values -= (values.sum(axis=1) / counts)[:, None]
            values[missing] = 0
            return self.attributes - counts, np.square(values, out=values).sum(axis=1) / counts

    def apply_filters(self, block: Any, states: np.ndarray) -> None:
        """Change the state of the raw rows that the settings leave out."""
        least_nonzero, least_frequency = self.settings.min_nonzero, self.settings.maf
        if not (least_nonzero or least_frequency):
            return
        present = block == block
        if least_nonzero:
            few = np.count_nonzero(present & (block != 0), axis=1) < least_nonzero
            states[few & (states <= row_states.INCOMPLETE)] = row_states.FEW_NONZERO
        if least_frequency:
            alleles = 2 * np.count_nonzero(present, axis=1)
            ones = np.sum(block, axis=1, where=present, dtype=np.float64)
            rare = np.minimum(ones, alleles - ones) / np.maximum(alleles, 1) < least_frequency
            states[rare & (states <= row_states.INCOMPLETE)] = row_states.RARE
            states[np.any((block < 0) | (block > 2), axis=1)] = row_states.NOT_GENOTYPES

    def encode(self, block: Any, encoder: Encoder | None) -> np.ndarray:
        """Return the records of a block of raw rows."""
        start = self.header_words
        records = np.empty((block.shape[0], start + (encoder.words if encoder else 0)), np.uint32)
        values = self.prepare(block)
        states, normalisations, hashes = self.describe(values)
        self.apply_filters(block, states)
        records[:, STATE], records[:, HASH] = states, hashes.view(np.uint32)
        if self.settings.distinct:
            records[:, RAW_HASH] = self.raw_hashes(block).view(np.uint32)
        if encoder is not None:
            encoder.encode(values, normalisations, records[:, start:])
        return records

    def states(self, block: Any) -> np.ndarray:
        """Return just the states of a block of raw rows."""
        return self.encode(block, None)[:, STATE].astype(np.uint8)

    def encoding_shortcut(
        self, values: Delayed | None, count: int, encoder: Encoder | None, most_rows: int
    ) -> tuple["da.Array", Callable[..., np.ndarray], Delayed] | None:
        """Offer a quicker way than `encode` to the records of an input that `is_prepared`.

        Returns blocks of at most `most_rows`, a function, and the function's last argument. It is
        called with the space, a block, the encoder and that argument.
        """
        return None

    @property
    def faults(self) -> dict[int, str]:
        """The states that stop a search. Each message goes on from "The point in row 3"."""
        no_logarithm = " or a value of -1 or less, which log1p cannot take" * self.settings.log1p
        largest = "1e300" if self.has_perfect_score else "1e150"
        faults = {
            row_states.INFINITE: f"holds infinity (or a size beyond {largest}){no_logarithm}. "
            "Remove the point, or make the value missing (NaN).",
            row_states.NOT_GENOTYPES: "has a value outside 0 to 2, so it is no genotype. "
            "Drop the option maf.",
            row_states.NEGATIVE: f"has a negative value, but metric {self.settings.metric} asks "
            "only whether an attribute is present. Give values of 0 or more, or choose cosine.",
            row_states.NOT_BITS: "has a value other than 0 and 1, so it is no row of bits. "
            "If its integers hold several bits each, set packed.",
            row_states.UNSCORABLE: f"has missing values, which metric {self.settings.metric} "
            "cannot leave aside. Fill them in, or set missing to skip.",
        }
        if self.settings.missing == "error":
            faults[row_states.INCOMPLETE] = faults[row_states.EMPTY] = (
                "has missing values. Fill them in, or set missing to pairwise or skip."
            )
        return faults

    @property
    def reasons(self) -> dict[int, str]:
        """The states that leave a row out, with the reason that the report gives."""
        settings, least = self.settings, self.min_overlap
        return {
            row_states.FLAT: "constant",
            row_states.EMPTY: f"fewer than {least} values" if least > 1 else "no values",
            row_states.SKIPPED: "missing values",
            row_states.FEW_NONZERO: f"fewer than {settings.min_nonzero} non-zero values",
            row_states.RARE: f"minor allele frequency below {settings.maf}",
            row_states.REPEATED: "equal to an earlier point",
        }

    # Planning. Costs are in nanoseconds of one core.

    @property
    def read_cost(self) -> float:
        """The cost of reading one point."""
        return READ_VALUE * self.row_values

    @property
    def score_cost(self) -> float:
        """The cost of scoring one pair."""
        return 60 + self.row_values * (0.1 + 0.03 * self.dtype.itemsize)

    @property
    def random_access(self) -> bool:
        """Whether any row can be read without those around it, wherever the input came from."""
        return False

    def pilot_rows(self, deep: bool) -> int:
        """Return how many rows a pilot can use from either side of the pairs."""
        return PROBES // 4

    def pilot(
        self,
        samples: list[RowView],
        points: int,
        neighbor_share: float | None,
        two_sets: bool,
        deep: bool,
    ) -> Pilot:
        """Study a sample from either side of the pairs, out of so many `points` in all.

        `neighbor_share` is the share of all points that are one point's neighbours, if those are
        wanted. A `deep` pilot may take longer, and is drawn only if a method asks for it.
        """
        left, right = samples
        a, b = np.indices((len(left.rows), len(right.rows)), np.int32)
        scores = self.scorer(left, right)(a.ravel(), b.ravel(), np.full(1, np.inf))
        radii = self.radius(self.loss(scores)).reshape(a.shape)
        return Pilot.from_radii(radii, neighbor_share)

    def hash_codes(
        self, pilot: Pilot, length: int, radius: float, seed: tuple[int, ...]
    ) -> Iterator[tuple[HashCode, float]]:
        """Yield codes of `length` bits that suit `radius`, each with its cost for one point.

        A space that yields any can be searched by hashing rounds and by a scan.
        """
        return iter(())


def _kernel_dtype(dtype: np.dtype) -> np.dtype:
    """Return the narrowest of the kernels' three types that holds `dtype`."""
    fitting = (kind for kind in (np.uint8, np.float32) if np.can_cast(dtype, kind))
    return np.dtype(next(fitting, np.float64))
