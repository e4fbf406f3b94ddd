"""Encoders turn rows into 32-bit words: bits to hash and scan, or sketches that bound distances."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from threading import Lock
from typing import Protocol

import numpy as np

from mspp_dask.kernels import encode
from mspp_dask.kernels.coarse import coarse_words
from mspp_dask.kernels.layout import to_leaves
from mspp_dask.kernels.vectors import DOT_ROWS, HALF_LEAF, LEAF, WORD_GROUP
from mspp_dask.stages import guarantee
from mspp_dask.stages.measure import Measure, read_only

CLAMP = 1e15  # Keeps squared norms within float32.
PIECE_VALUES = 2**19
LEADING = 16  # Coordinates of a sketch that sort points and bound leaves.
STATE, PRINT, PLAIN_PRINT = 0, slice(1, 5), slice(5, 9)  # Columns that lead a record.


class Encoder(Protocol):
    @property
    def words(self) -> int: ...

    def encode(self, values: np.ndarray, shapes: np.ndarray, out: np.ndarray) -> None:
        """Write the words of prepared rows to `out`."""


def lead(measure: Measure) -> int:
    """How many columns of a record come before its code."""
    return (PLAIN_PRINT if measure.settings.distinct else PRINT).stop


def encode_block(block: np.ndarray, measure: Measure, encoder: Encoder | None) -> np.ndarray:
    """One record per raw row: its state, its fingerprints, then its code."""
    start = lead(measure)
    records = np.empty((len(block), start + (encoder.words if encoder else 0)), np.uint32)
    values = measure.prepare(block)
    states, shapes, prints = measure.describe(values)
    measure.apply_filters(block, states)
    records[:, STATE], records[:, PRINT] = states, prints.view(np.uint32)
    if measure.settings.distinct:
        records[:, PLAIN_PRINT] = measure.plain_fingerprints(block).view(np.uint32)
    if encoder is not None:
        encoder.encode(values, shapes, records[:, start:])
    return records


def aligned(shape: tuple[int, ...], dtype: type | np.dtype) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector load spans two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def in_leaves(points: np.ndarray, order: np.ndarray | None = None) -> np.ndarray:
    """`points[order]`, of 32-bit values, as an array `(leaves, values, LEAF)`."""
    leaves = aligned((-(-len(points) // LEAF), points.shape[1], LEAF), np.uint32)
    order = np.arange(len(points)) if order is None else order
    to_leaves(np.ascontiguousarray(points).view(np.uint32), order, leaves)
    return leaves.view(points.dtype)


def projected_columns(wanted: int) -> int:
    """How many products are computed for the sake of `wanted`."""
    return HALF_LEAF if 0 < wanted <= HALF_LEAF else -(-wanted // LEAF) * LEAF


@dataclass(frozen=True)
class Frame:
    """Where mapped rows are put before they are rounded to float32."""

    centre: np.ndarray
    gain: float = 1.0
    clamp: float = CLAMP

    def place(self, values: np.ndarray, shapes: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Fill the first rows of `out`, and return their norms."""
        return encode.map_rows(values, shapes, self.centre, self.gain, self.clamp, out)

    def projections(
        self,
        values: np.ndarray,
        shapes: np.ndarray,
        weights: np.ndarray | None = None,
        wanted: int = 0,
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield some rows, their products with `wanted` weights (or themselves) and their norms."""
        columns = projected_columns(wanted)
        height = min(PIECE_VALUES // (values.shape[1] + columns), len(values))
        height = (height // DOT_ROWS + 1) * DOT_ROWS
        mapped = aligned((height, values.shape[1]), np.float32)
        mapped[-DOT_ROWS:] = 0  # What lies beyond the last row is projected too.
        projected = mapped if weights is None else aligned((height, columns), np.float32)
        for start in range(0, len(values), height):
            rows = slice(start, start + height)
            norms = self.place(values[rows], shapes[rows], mapped)
            if weights is not None:
                encode.project(mapped[: -(-len(norms) // DOT_ROWS) * DOT_ROWS], weights, projected)
            yield rows, projected[: len(norms)], norms


_drawing = Lock()  # Without it, every thread would draw its own copy of the weights.


@lru_cache(maxsize=2)
def _gaussian(seed: tuple[int, ...], attributes: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Weights in leaves, and offsets that are uniform on [0, 2)."""
    random = np.random.default_rng(seed)
    weights = aligned((length // LEAF, attributes, LEAF), np.float32)
    random.standard_normal(dtype=np.float32, out=weights)
    return weights, 2 * random.random(length, np.float32)


def parity_error(attributes: int) -> float:
    """The mean error of a Gaussian projection in float32, per unit of the row's norm."""
    return 0.8 * np.sqrt(attributes) * encode.projection_error(attributes)


@dataclass(frozen=True)
class Bits:
    """Independent bits with a known law, each from one Gaussian projection.

    With a `width` a bit is the parity of a cell of that width; without, it is the sign.
    Rounding flips a parity with a probability of at most `tolerance`.
    """

    centre: np.ndarray = field(compare=False, repr=False)
    length: int
    width: float | None
    tolerance: float
    seed: tuple[int, ...]

    @property
    def words(self) -> int:
        return self.length // 32

    def flips(self, radius: np.ndarray | float) -> np.ndarray:
        """The most probability with which points within `radius` differ in a bit."""
        if self.width is not None:
            return guarantee.parity_flips(np.divide(radius, self.width)) + 2 * self.tolerance
        attributes = len(self.centre)
        rounding = encode.projection_error(attributes) * (np.sqrt(attributes) + 6)
        return np.minimum(guarantee.sign_flips(np.asarray(radius)) + 2 * rounding, 1)

    def encode(self, values: np.ndarray, shapes: np.ndarray, out: np.ndarray) -> None:
        attributes = len(self.centre)
        with _drawing:
            weights, offsets = _gaussian(self.seed, attributes, self.length)
        if self.width is None:
            frame = Frame(np.zeros(attributes))
        else:  # Under this clamp even the longest row keeps the tolerance in float64.
            clamp = self.tolerance * 2.0**52 / (attributes + 8) ** 2
            frame = Frame(self.centre, 1 / self.width, clamp)
        for rows, projected, norms in frame.projections(values, shapes, weights, self.length):
            if self.width is not None:
                encode.fold_parities(projected, offsets)
                long = np.flatnonzero((norms + 1) * parity_error(attributes) > self.tolerance)
                if len(long):
                    mapped = np.empty((len(long), attributes))
                    frame.place(read_only(values[rows][long]), shapes[rows][long], mapped)
                    precise = encode.project_precisely(mapped, weights)
                    encode.fold_parities(precise, offsets)
                    projected[long] = precise
            encode.pack_signs(projected, out[rows])


@dataclass(frozen=True)
class Sketch:
    """Coordinates along `depth` orthonormal directions, which bound a distance from below.

    Without `directions` they are the attributes themselves.
    """

    frame: Frame = field(compare=False, repr=False)
    directions: np.ndarray | None = field(compare=False, repr=False)
    depth: int
    with_rest: bool = False  # Whether the norm of what is left serves as one more coordinate.
    coarse: bool = False  # Whether all but the leading coordinates are rounded to bytes.

    @property
    def fine(self) -> int:
        return min(self.depth, LEADING) if self.coarse else self.depth

    @property
    def words(self) -> int:
        return self.fine + coarse_words(self.depth - self.fine) + 3

    @property
    def error(self) -> float:
        """The most that rounding moves the coordinates, per unit of the row's norm."""
        if self.directions is None:
            return 2 * encode.ROUNDING
        return encode.projection_error(self.directions.shape[1]) * np.sqrt(self.depth)

    def encode(self, values: np.ndarray, shapes: np.ndarray, out: np.ndarray) -> None:
        weights = None if self.directions is None else in_leaves(self.directions[: self.depth])
        sketches = out.view(np.float32)
        for rows, heads, norms in self.frame.projections(values, shapes, weights, self.depth):
            self.finish(heads, norms, self.error, sketches[rows])

    def finish(self, heads: np.ndarray, norms: np.ndarray, error: float, out: np.ndarray) -> None:
        errors = error, encode.sketch_rounding(self.words)
        encode.finish_sketches(heads, norms, self.depth, self.fine, *errors, self.with_rest, out)


@dataclass(frozen=True, eq=False)
class Masked:
    """Rows that may have missing values, as `filter_masked` takes them."""

    frame: Frame

    @property
    def words(self) -> int:
        return 3 * len(self.frame.centre) + 2

    def encode(self, values: np.ndarray, shapes: np.ndarray, out: np.ndarray) -> None:
        points = out.view(np.float32)
        for rows, mapped, _ in self.frame.projections(values, shapes):
            present = values[rows] == values[rows]
            steps = np.minimum(shapes[rows, 2:], 1)
            points[rows] = np.hstack([mapped, mapped**2, present, present.sum(1)[:, None], steps])


@dataclass(frozen=True, eq=False)
class OneHot:
    """The paper's code: for each attribute, one bit per cluster of its values."""

    edges: np.ndarray  # (attributes, levels - 1): the midpoints between sorted centres.

    @property
    def levels(self) -> int:
        return self.edges.shape[1] + 1

    @property
    def length(self) -> int:
        return len(self.edges) * self.levels

    @property
    def words(self) -> int:
        return -(-self.length // (32 * WORD_GROUP)) * WORD_GROUP

    def encode(self, values: np.ndarray, shapes: np.ndarray, out: np.ndarray) -> None:
        starts = self.levels * np.arange(len(self.edges))
        height = max(1, 8 * PIECE_VALUES // self.length)
        for start in range(0, len(values), height):
            rows = slice(start, start + height)
            mapped = mapped_rows(values[rows], shapes[rows])
            clusters = np.count_nonzero(mapped[:, :, None] > self.edges, axis=2)
            bits = np.zeros((len(mapped), 32 * self.words), bool)
            np.put_along_axis(bits, starts + clusters, True, axis=1)
            out[rows] = np.packbits(bits, axis=1, bitorder="little").view(np.uint32)


def mapped_rows(values: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Rows under their metric's map, in float64. Missing values stay so."""
    with np.errstate(invalid="ignore"):
        return ((values - shapes[:, :1]) - shapes[:, 1:2]) * shapes[:, 2:]
