"""The pilot of a dense space, which also fits principal components and tries out their bounds."""

from dataclasses import dataclass, replace

import numpy as np

from mspp_dask.execution.blas import one_blas_thread
from mspp_dask.simd.arrays import read_only
from mspp_dask.simd.vectors import LEAF, ROUNDING
from mspp_dask.spaces.base import RowView, Space
from mspp_dask.spaces.dense.incomplete import IncompletePilot
from mspp_dask.spaces.dense.kernels import TIGHT, filter_rounding
from mspp_dask.spaces.dense.pca_bound import LEADING, PcaBound
from mspp_dask.spaces.dense.projection import Centring, column_medians, normalised_rows
from mspp_dask.spaces.pilot import PROBES, TINY, Distribution, Pilot, neighbourhoods
from mspp_dask.spaces.row_states import COMPLETE, INCOMPLETE

DEPTHS = (16, 32, 64, 128, 256)  # The numbers of principal components that are tried.
MEDIAN_COLUMNS = 2**13  # Medians are taken so many columns at a time, to bound their memory.


@dataclass(frozen=True)
class Trial:
    """How tight one lower bound is on the sample."""

    bound: PcaBound
    boxes: Distribution  # Of the distance from a point to the bounding box of a leaf.
    bounds: Distribution  # Of the lower bound of a pair.
    slack: float = 0.0  # What rounding usually takes off that.


@dataclass(frozen=True)
class DensePilot(Pilot):
    centring: Centring
    norm: float  # That of a long row, measured from the centre.
    trials: list[Trial]  # By depth. Those that keep all the attributes come last.
    tight: float  # The share of pairs that are too close for float32 products to tell apart.
    incomplete: IncompletePilot | None = None  # If the sample has missing values.


def median_centring(space: Space, values: np.ndarray, normalisations: np.ndarray) -> Centring:
    """Centre and scale by medians, so that one wild row can do no harm."""
    centre, sizes = np.zeros(space.attributes), np.zeros(len(values))
    for start in range(0, space.attributes, MEDIAN_COLUMNS):
        columns = slice(start, start + MEDIAN_COLUMNS)
        rows = normalised_rows(values[:, columns], normalisations)
        if not space.absolute:
            centre[columns] = column_medians(rows)
        sizes = np.maximum(sizes, np.abs(np.nan_to_num(rows - centre[columns])).max(axis=1))
    size = np.median(sizes[sizes > 0]) if sizes.any() else 1
    return Centring(centre, 2.0 ** -np.clip(np.frexp(size)[1], -1000, 1000))


def leading_directions(rows: np.ndarray, count: int) -> np.ndarray:
    """Approximate the leading principal components by randomised subspace iteration."""
    norms = np.linalg.norm(rows, axis=1, keepdims=True) + TINY
    rows = rows * np.minimum(1 / np.median(norms), 3 / norms)
    basis = np.random.default_rng(0).standard_normal((rows.shape[1], count), np.float32)
    basis = rows.T @ (rows @ basis) + 1e-3 * basis
    basis = np.linalg.qr(basis)[0]
    exact = np.linalg.qr((rows.T @ (rows @ basis) + 1e-6 * basis).astype(np.float64))[0]
    along = rows @ exact.astype(np.float32)
    turn = np.linalg.eigh((along.T @ along).astype(np.float64))[1][:, ::-1]
    return np.ascontiguousarray((exact @ turn).T, np.float32)


def _squares(left: np.ndarray, right: np.ndarray, absolute: bool, shade: float) -> np.ndarray:
    """Squared distances, plus `shade` times the squared norms."""
    products = left @ right.T
    products = -2 * (np.abs(products) if absolute else products)
    products += (1 + shade) * np.einsum("ij,ij->i", left, left)[:, None]
    products += (1 + shade) * np.einsum("ij,ij->i", right, right)
    return products


def _with_residual(rows: np.ndarray, heads: np.ndarray) -> np.ndarray:
    rest = np.einsum("ij,ij->i", rows, rows) - np.einsum("ij,ij->i", heads, heads)
    return np.column_stack([heads, np.sqrt(np.maximum(rest, 0))])


def _box_squares(left: np.ndarray, right: np.ndarray, points: int, absolute: bool) -> np.ndarray:
    """Squared distances to boxes as wide as a k-d tree of `points` would leave them."""
    widths = 4 * np.vstack([left, right]).std(axis=0)
    for _ in range(int(np.log2(max(points / LEAF, 1)))):
        widths[np.argmax(widths)] /= 2
    gaps = [
        np.square(np.maximum(np.abs(left[:, None] - sign * right) - widths / 2, 0)).sum(axis=2)
        for sign in ((1, -1) if absolute else (1,))
    ]
    return np.min(gaps, axis=0)


def _trials(
    bound: PcaBound,
    rows: np.ndarray,
    boxes: Distribution,
    bounds: Distribution,
    sharp: Distribution | None,
) -> list[Trial]:
    """Return the trials of a bound and of its quantised form, given some rows.

    `sharp` is given for tight clusters, where the filter subtracts coordinates for a better bound.
    """
    heads = rows if bound.directions is None else rows @ bound.directions[: bound.depth].T
    norms = np.linalg.norm(rows.astype(float), axis=1)

    def slack(bound: PcaBound) -> float:
        out = np.empty((len(rows), bound.words + 1), np.float32)[:, 1:]
        bound.pack(np.ascontiguousarray(heads), norms, bound.error, out)
        return 2 * float(np.median(out[:, -1])) / bound.centring.gain

    trials = [Trial(bound, boxes, sharp, slack(bound)) if sharp else Trial(bound, boxes, bounds)]
    if bound.depth > 2 * LEADING and len(rows):
        quantised = replace(bound, quantised=True)
        trials.append(Trial(quantised, boxes, bounds, slack(quantised)))
    return trials


def run_pilot(
    samples: list[RowView],
    space: Space,
    points: int,
    deepest: int,
    neighbor_share: float | None,
    two_sets: bool,
) -> DensePilot:
    """Study a sample from either side of the pairs, with bounds of up to `deepest` components.

    For neighbours, `neighbor_share` is the share of all points that are a point's. Distances are
    then scaled as if every point had the usual radius.
    """
    described = []
    for view in samples:
        values = view.take(np.random.default_rng(0).permutation(len(view.rows)))
        states, normalisations, hashes = space.describe(values)
        if set(space.transforms) <= {"log1p"}:  # Near enough to the raw rows.
            space.apply_filters(values, states)
        kept = np.sort(np.unique(hashes[:, 0], return_index=True)[1])
        kept = kept[states[kept] <= INCOMPLETE]
        described.append((values[kept], normalisations[kept], states[kept] == COMPLETE))
    centring = median_centring(
        space, *(np.vstack([side[k][:32] for side in described]) for k in (0, 1))
    )
    sides = []
    for values, normalisations, complete in described:
        sides.append(np.empty((np.count_nonzero(complete), space.attributes), np.float32))
        centring.place(read_only(values[complete]), normalisations[complete], sides[-1])
    with one_blas_thread():  # More threads would spin on after, and may round differently.
        return _study(sides, centring, space, points, deepest, neighbor_share, two_sets)


def _study(
    sides: list[np.ndarray],
    centring: Centring,
    space: Space,
    points: int,
    deepest: int,
    neighbor_share: float | None,
    two_sets: bool,
) -> DensePilot:
    # Directions look too good on the rows that they came from, so probes are other rows.
    probes = [side[: min(PROBES, (len(side) + 1) // 2)] for side in sides]
    others = np.vstack([side[len(probe) :] for side, probe in zip(sides, probes, strict=True)])
    attributes, absolute = space.attributes, space.absolute
    depths = [d for d in DEPTHS if d <= min(deepest, 0.8 * attributes, len(others))]
    directions = leading_directions(others, max(depths)) if depths else others[:0]
    left, right = probes
    squares = _squares(left.astype(float), right.astype(float), absolute, 8 * ROUNDING**2)
    scale, usual = np.ones((1, 1), np.float32), 1.0
    if neighbor_share is not None and squares.size:
        mine = neighbourhoods(squares, neighbor_share)
        theirs = 0 if two_sets else neighbourhoods(squares.T, neighbor_share)
        usual = float(np.median(mine))
        scale = usual / np.maximum(np.maximum(mine[:, None], theirs), usual * 1e-6)

    def fitted(squares: np.ndarray) -> Distribution:
        return Distribution.of(squares * scale, centring.gain)

    def boxes_of(sides: list[np.ndarray]) -> Distribution:
        mine, theirs = (side[:48, :LEADING] for side in sides)
        gaps = _box_squares(mine, theirs, points, absolute) if squares.size else squares
        return Distribution.of(gaps * scale[:48, :48], centring.gain)

    lengths = np.add.outer(*(np.sum(probe**2, 1) for probe in probes))
    tight = np.count_nonzero(squares < TIGHT * lengths)
    heads, trials = [probe @ directions.T for probe in probes], []
    boxes = boxes_of(heads) if depths else None
    for depth in depths:
        assert boxes is not None
        both = [_with_residual(p, head[:, :depth]) for p, head in zip(probes, heads, strict=True)]
        rests = np.concatenate([s[:, -1] / (np.linalg.norm(s, axis=1) + TINY) for s in both])
        bound = PcaBound(centring, directions, depth, bool(np.median(rests) > 0.05))
        lower = _squares(both[0], both[1], absolute, -filter_rounding(depth + 3))
        sharp = None
        if tight > 4:
            mine, theirs = (head[:, :depth].astype(float) for head in heads)
            sharp = fitted(np.maximum(lower, _squares(mine, theirs, absolute, 0)))
        trials += _trials(bound, left[:32], boxes, fitted(lower), sharp)
    bounds = fitted(squares - filter_rounding(attributes + 3) * lengths)
    sharp = fitted(squares) if tight > 4 else None
    trials += _trials(
        PcaBound(centring, None, attributes), left[:32], boxes_of(probes), bounds, sharp
    )

    norms = np.linalg.norm(np.vstack(probes), axis=1)
    return DensePilot(
        centring=centring,
        norm=float(np.quantile(norms, 0.95) if len(norms) else 1) / centring.gain,
        pairs=squares.size,
        # Codes cannot tell apart the points of a cluster that is far tighter than their cells.
        distribution=Distribution.of(squares * np.minimum(scale, 100), centring.gain),
        trials=trials,
        tight=tight / max(squares.size, 1),
        neighbourhood=np.sqrt(usual) / centring.gain,
    )
