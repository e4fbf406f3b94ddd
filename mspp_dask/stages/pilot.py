"""What a sample tells about the data. It steers speed only: no guarantee rests on it."""

from dataclasses import dataclass, replace

import numpy as np

from mspp_dask.kernels.encode import ROUNDING, sketch_rounding
from mspp_dask.kernels.rows import COMPLETE, INCOMPLETE
from mspp_dask.kernels.tiles import TIGHT
from mspp_dask.kernels.vectors import LEAF
from mspp_dask.stages.blas import one_blas_thread
from mspp_dask.stages.encoders import LEADING, Frame, Sketch, mapped_rows
from mspp_dask.stages.measure import Held, Measure, read_only

PROBES = 400  # Rows on either side whose distances are measured.
DEPTHS = (16, 32, 64, 128, 256)
TINY = 1e-30
FRAME_COLUMNS = 2**13  # Medians are taken so many columns at a time, to bound their memory.


@dataclass(frozen=True)
class Profile:
    """Quantiles of a distance between random points, with a power law for the unseen low tail."""

    shares: np.ndarray
    distances: np.ndarray

    @classmethod
    def of(cls, squares: np.ndarray, gain: float) -> "Profile":
        squares = squares.ravel() if squares.size else np.ones(1)
        # Beyond the low tail, one value stands for many.
        step = 1 + len(squares) // 4096 // 2 * 2
        some = np.sort(squares[::step])
        edge = some[len(some) // 64]
        squares = np.r_[np.sort(squares[squares < edge]), np.repeat(some[some >= edge], step)]
        count, anchor = len(squares), min(8, len(squares))
        ranks = np.unique(
            np.r_[np.geomspace(anchor, count, 32), np.linspace(anchor, count, 12)] // 1
        )
        steps = np.clip(anchor * 4.0 ** np.arange(-1, 3), 1, count)
        at = np.sqrt(np.maximum(squares[np.r_[ranks, steps].astype(int) - 1], TINY))
        at, slopes = at[: len(ranks)], np.diff(np.log(at[len(ranks) :])) / np.log(4)
        # One steep step is the edge of a cluster, and no law.
        slope = np.clip(min(slopes[1:].mean(), 2 * np.median(slopes)), 1e-3, 1)
        tail = np.geomspace(1e-12, 0.5, 16)
        shares = np.r_[tail * anchor, ranks] / count
        return cls(shares, np.r_[at[0] * tail**slope, at] / gain)

    def quantile(self, share: float) -> float:
        return float(np.exp(np.interp(np.log(share), np.log(self.shares), np.log(self.distances))))

    def share(self, radius: float) -> float:
        """Of all pairs, those within `radius`."""
        place = np.log(max(radius, self.distances[0], self.distances[-1] * 1e-9))
        return float(np.exp(np.interp(place, np.log(self.distances), np.log(self.shares))))

    def mean(self, values: np.ndarray) -> np.ndarray:
        """The mean over all pairs of something whose `values` at the quantiles are given."""
        return np.trapezoid(values, self.shares) + values[..., 0] * self.shares[0]


@dataclass(frozen=True)
class Trial:
    """How well a sketch would bound the distances."""

    sketch: Sketch
    boxes: Profile  # From a point to the box of a leaf.
    bounds: Profile
    slack: float = 0.0  # What rounding usually takes off a bound.


@dataclass(frozen=True)
class Pilot:
    frame: Frame
    norm: float  # Of a long row, from the centre.
    pairs: int  # How many were measured.
    distances: Profile
    trials: list[Trial]  # By depth, with those of the attributes themselves last.
    tight: float  # The share of pairs too close for products of float32.
    neighbourhood: float  # The usual radius of a point's neighbours, if they were asked for.


def rows_needed(deepest: int) -> int:
    """How many rows of either side a pilot can use."""
    return PROBES + 4 * deepest


def _frame(measure: Measure, values: np.ndarray, shapes: np.ndarray) -> Frame:
    """Medians, so that one wild row can do no harm."""
    centre, sizes = np.zeros(measure.attributes), np.zeros(len(values))
    for start in range(0, measure.attributes, FRAME_COLUMNS):
        columns = slice(start, start + FRAME_COLUMNS)
        mapped = mapped_rows(values[:, columns], shapes)
        ordered = np.sort(np.vstack([mapped, np.full(mapped.shape[1], np.nan)]), axis=0)
        middle = np.count_nonzero(ordered == ordered, axis=0) // 2
        if not measure.mirrored:
            centre[columns] = np.nan_to_num(ordered[middle, np.arange(len(middle))])
        sizes = np.maximum(sizes, np.abs(np.nan_to_num(mapped - centre[columns])).max(axis=1))
    size = np.median(sizes[sizes > 0]) if sizes.any() else 1
    return Frame(centre, 2.0 ** -np.clip(np.frexp(size)[1], -1000, 1000))


def _directions(rows: np.ndarray, count: int) -> np.ndarray:
    """Nearly the leading principal components, orthonormal to within rounding."""
    norms = np.linalg.norm(rows, axis=1, keepdims=True) + TINY
    rows = rows * np.minimum(1 / np.median(norms), 3 / norms)
    basis = np.random.default_rng(0).standard_normal((rows.shape[1], count), np.float32)
    basis = rows.T @ (rows @ basis) + 1e-3 * basis
    basis = np.linalg.qr(basis)[0]
    exact = np.linalg.qr((rows.T @ (rows @ basis) + 1e-6 * basis).astype(np.float64))[0]
    along = rows @ exact.astype(np.float32)
    turn = np.linalg.eigh((along.T @ along).astype(np.float64))[1][:, ::-1]
    return np.ascontiguousarray((exact @ turn).T, np.float32)


def _squares(left: np.ndarray, right: np.ndarray, mirrored: bool, shade: float) -> np.ndarray:
    """Squared distances, plus `shade` times the squared norms."""
    products = left @ right.T
    products = -2 * (np.abs(products) if mirrored else products)
    products += (1 + shade) * np.einsum("ij,ij->i", left, left)[:, None]
    products += (1 + shade) * np.einsum("ij,ij->i", right, right)
    return products


def _with_rest(rows: np.ndarray, heads: np.ndarray) -> np.ndarray:
    rest = np.einsum("ij,ij->i", rows, rows) - np.einsum("ij,ij->i", heads, heads)
    return np.column_stack([heads, np.sqrt(np.maximum(rest, 0))])


def _box_squares(left: np.ndarray, right: np.ndarray, points: int, mirrored: bool) -> np.ndarray:
    """Squared distances to boxes as wide as a k-d tree of `points` would leave them."""
    widths = 4 * np.vstack([left, right]).std(axis=0)
    for _ in range(int(np.log2(max(points / LEAF, 1)))):
        widths[np.argmax(widths)] /= 2
    gaps = [
        np.square(np.maximum(np.abs(left[:, None] - sign * right) - widths / 2, 0)).sum(axis=2)
        for sign in ((1, -1) if mirrored else (1,))
    ]
    return np.min(gaps, axis=0)


def _neighbourhoods(squares: np.ndarray, share: float) -> np.ndarray:
    """For each row, the squared radius that holds `share` of all points."""
    ordered, last = np.maximum(np.sort(squares, axis=1), TINY), squares.shape[1] - 1
    rank = share * squares.shape[1]
    if rank >= 2:
        return ordered[:, min(int(rank) - 1, last)]
    slope = np.median(np.log(ordered[:, min(7, last)] / ordered[:, min(1, last)])) / np.log(4)
    return ordered[:, min(1, last)] * (rank / 2) ** min(slope, 2)


def _trials(
    sketch: Sketch, rows: np.ndarray, boxes: Profile, bounds: Profile, sharp: Profile | None
) -> list[Trial]:
    """The trials of a sketch and of its coarse form, given some rows.

    `sharp` are the bounds where fine coordinates are subtracted, if the sample has need of that.
    """
    heads = rows if sketch.directions is None else rows @ sketch.directions[: sketch.depth].T
    norms = np.linalg.norm(rows.astype(float), axis=1)

    def slack(sketch: Sketch) -> float:
        out = np.empty((len(rows), sketch.words + 1), np.float32)[:, 1:]
        sketch.finish(np.ascontiguousarray(heads), norms, sketch.error, out)
        return 2 * float(np.median(out[:, -1])) / sketch.frame.gain

    trials = [Trial(sketch, boxes, sharp, slack(sketch)) if sharp else Trial(sketch, boxes, bounds)]
    if sketch.depth > 2 * LEADING and len(rows):
        coarse = replace(sketch, coarse=True)
        trials.append(Trial(coarse, boxes, bounds, slack(coarse)))
    return trials


def run_pilot(
    samples: list[Held],
    measure: Measure,
    points: int,
    deepest: int,
    near_share: float | None,
    two_sets: bool,
) -> Pilot:
    """Study a sample from either side of the pairs, with sketches up to `deepest` coordinates.

    For neighbours, `near_share` is the share of all points that are a point's. Distances are then
    scaled as if every point had the usual radius.
    """
    described = []
    for held in samples:
        values = held.take(np.random.default_rng(0).permutation(len(held.rows)))
        states, shapes, prints = measure.describe(values)
        if "ranks" not in measure.transforms:  # Near enough to the raw rows.
            measure.apply_filters(values, states)
        kept = np.sort(np.unique(prints[:, 0], return_index=True)[1])
        kept = kept[states[kept] <= INCOMPLETE]
        described.append((values[kept], shapes[kept], states[kept] == COMPLETE))
    frame = _frame(measure, *(np.vstack([side[k][:32] for side in described]) for k in (0, 1)))
    sides = []
    for values, shapes, complete in described:
        sides.append(np.empty((np.count_nonzero(complete), measure.attributes), np.float32))
        frame.place(read_only(values[complete]), shapes[complete], sides[-1])
    with one_blas_thread():  # More threads would spin on after, and may round differently.
        return _study(sides, frame, measure, points, deepest, near_share, two_sets)


def _study(
    sides: list[np.ndarray],
    frame: Frame,
    measure: Measure,
    points: int,
    deepest: int,
    near_share: float | None,
    two_sets: bool,
) -> Pilot:
    # Directions look too good on the rows that they came from, so probes are other rows.
    probes = [side[: min(PROBES, (len(side) + 1) // 2)] for side in sides]
    others = np.vstack([side[len(probe) :] for side, probe in zip(sides, probes, strict=True)])
    attributes, mirrored = measure.attributes, measure.mirrored
    depths = [d for d in DEPTHS if d <= min(deepest, 0.8 * attributes, len(others))]
    directions = _directions(others, max(depths)) if depths else np.empty((0, attributes), "f4")
    left, right = probes
    squares = _squares(left.astype(float), right.astype(float), mirrored, 8 * ROUNDING**2)
    scale, usual = np.ones((1, 1), np.float32), 1.0
    if near_share is not None and squares.size:
        mine = _neighbourhoods(squares, near_share)
        theirs = 0 if two_sets else _neighbourhoods(squares.T, near_share)
        usual = float(np.median(mine))
        scale = usual / np.maximum(np.maximum(mine[:, None], theirs), usual * 1e-6)

    def profile(squares: np.ndarray) -> Profile:
        return Profile.of(squares * scale, frame.gain)

    def boxes_of(sides: list[np.ndarray]) -> Profile:
        mine, theirs = (side[:48, :LEADING] for side in sides)
        gaps = _box_squares(mine, theirs, points, mirrored) if squares.size else squares
        return Profile.of(gaps * scale[:48, :48], frame.gain)

    lengths = np.add.outer(*(np.sum(probe**2, 1) for probe in probes))
    tight = np.count_nonzero(squares < TIGHT * lengths)
    heads, trials = [probe @ directions.T for probe in probes], []
    boxes = boxes_of(heads) if depths else None
    for depth in depths:
        assert boxes is not None
        both = [_with_rest(p, head[:, :depth]) for p, head in zip(probes, heads, strict=True)]
        rests = np.concatenate([s[:, -1] / (np.linalg.norm(s, axis=1) + TINY) for s in both])
        sketch = Sketch(frame, directions, depth, bool(np.median(rests) > 0.05))
        lower = _squares(both[0], both[1], mirrored, -sketch_rounding(depth + 3))
        sharp = None
        if tight > 4:
            mine, theirs = (head[:, :depth].astype(float) for head in heads)
            sharp = profile(np.maximum(lower, _squares(mine, theirs, mirrored, 0)))
        trials += _trials(sketch, left[:32], boxes, profile(lower), sharp)
    bounds = profile(squares - sketch_rounding(attributes + 3) * lengths)
    sharp = profile(squares) if tight > 4 else None
    trials += _trials(Sketch(frame, None, attributes), left[:32], boxes_of(probes), bounds, sharp)

    norms = np.linalg.norm(np.vstack(probes), axis=1)
    return Pilot(
        frame=frame,
        norm=float(np.quantile(norms, 0.95) if len(norms) else 1) / frame.gain,
        pairs=squares.size,
        # Codes cannot tell apart the points of a cluster that is far tighter than their cells.
        distances=Profile.of(squares * np.minimum(scale, 100), frame.gain),
        trials=trials,
        tight=tight / max(squares.size, 1),
        neighbourhood=np.sqrt(usual) / frame.gain,
    )
