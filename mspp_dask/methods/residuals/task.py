"""The tasks that lay out a group of rows, and that find the candidates between two groups."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mspp_dask.methods.residuals import kernels
from mspp_dask.methods.residuals.kernels import CHUNK, PANEL
from mspp_dask.search.pair_sets.kernels import PairTest, wanted_keys
from mspp_dask.simd.arrays import aligned
from mspp_dask.spaces.base import RowView
from mspp_dask.spaces.residuals.kernels import BASELINE_SQUARES, SPIKE_SQUARES, TOTAL
from mspp_dask.spaces.residuals.space import Axes, ResidualSpace, arrays_of

BASELINE_AXES, SAMPLED_TOTALS = 15, 64
ROUNDING = 1.01 * kernels.ROUNDINGS * 2.0**-24
CANCELLATION = 1e-12  # More than float64 loses of a sum of squares.


def baseline_axes(space: ResidualSpace) -> Axes:
    """The axes that are removed, and then those that best span the baselines of any totals."""
    model, removed = space.model, space.removed.basis
    expected = np.outer(np.geomspace(1e-3, 1e3, SAMPLED_TOTALS) * space.attributes, model.depths)
    variances = np.maximum(expected * (1 + expected / model.theta), model.least_variance)
    baselines = expected / np.sqrt(variances)
    weighted = baselines * np.sqrt(model.sizes)
    weighted /= np.linalg.norm(weighted, axis=1, keepdims=True)
    shapes = np.linalg.svd(weighted, full_matrices=False)[2][:BASELINE_AXES] / np.sqrt(model.sizes)
    return Axes.of(np.linalg.qr(np.hstack([removed, shapes.T[model.levels]]))[0].T, model)


@dataclass(frozen=True)
class Group:
    """Rows of length 1, in the order of their `ranks`, in which those with more counts come first.

    Two rows' score is the product of their spikes, plus that of their `coordinates` times `signs`.
    It is off by at most the sum of their `errors`.
    """

    ids: np.ndarray
    ranks: np.ndarray
    spikes: tuple[np.ndarray, ...]
    coordinates: np.ndarray
    signs: np.ndarray
    errors: np.ndarray

    def __sizeof__(self) -> int:
        """Let Dask see the memory of the arrays."""
        return sum(array.nbytes for array in (*self.spikes, self.coordinates))


def build_group(space: ResidualSpace, axes: Axes, ids: np.ndarray, view: RowView) -> Group:
    stored = np.diff(view.values.indptr)[view.rows].astype(np.int64)
    ranks = (space.attributes - stored) << 32 | ids
    order = np.argsort(ranks)
    sums, of_baseline, of_spikes, lengths = space.sums(view, order, axes)
    lengths = np.nan_to_num(lengths, nan=np.inf)  # Such a row has no score, whatever is estimated.
    rows, totals = view.rows[order].astype(np.int32), sums[:, TOTAL].copy()
    spikes = kernels.lay_out(arrays_of(view), rows, totals, lengths, tuple(space.model))

    # On the axes, the rows' own product takes the place of the spikes'.
    kept = (of_baseline + of_spikes)[:, len(space.removed.level_basis) :]
    signs = np.repeat([1.0, -1.0], [kept.shape[1], of_spikes.shape[1]])
    squares = sums[:, BASELINE_SQUARES] * (1 + CANCELLATION) - np.square(of_baseline).sum(axis=1)
    lost = np.sqrt(np.maximum(squares, 0)) / lengths
    errors = lost + lost**2 / 2 + ROUNDING * sums[:, SPIKE_SQUARES] / lengths**2 / 2 + 1e-9
    errors[lengths == np.inf] = 0
    coordinates = np.hstack([kept, of_spikes]) / lengths[:, None]
    coordinates[lengths == np.inf] = np.nan
    return Group(ids[order], ranks[order], spikes, coordinates, signs, errors)


class Candidates(NamedTuple):
    """Pairs with the least and the most that their score, or its size, can be."""

    keys: np.ndarray
    lows: np.ndarray
    highs: np.ndarray


def likeliest(parts: list[Candidates], capacity: int | None) -> tuple[Candidates, float]:
    """Keep the pairs that may be among the `capacity` best, and return the least such score."""
    keys, lows, highs = map(np.concatenate, zip(*parts, strict=True))
    least = np.partition(lows, -capacity)[-capacity] if capacity and len(keys) > capacity else -2
    return Candidates(*(each[highs >= least] for each in (keys, lows, highs))), float(least)


def search_groups(
    groups: list[Group], test: PairTest, absolute: bool, capacity: int | None, least: float
) -> Candidates:
    """Find the pairs within one group, or between two, whose score may reach `least`."""
    found, count = [Candidates(np.empty(0, np.int64), np.empty(0), np.empty(0))], 0
    panel = aligned((CHUNK, PANEL), np.float32)
    sums = aligned((max(len(group.ids) for group in groups), PANEL), np.float32)
    panel[:] = sums[:] = 0
    for dense, sparse in zip(groups, groups[::-1], strict=True):
        for start in range(0, len(dense.ids), PANEL):
            # A pair is estimated where the row with more counts is in the panel.
            first = int(np.searchsorted(sparse.ranks, dense.ranks[start], "right"))
            own, scores = slice(start, start + PANEL), np.zeros((len(sparse.ids) - first, PANEL))
            kernels.add_products(dense.spikes, start, sparse.spikes, first, panel, sums, scores)
            scores = scores[:, : len(dense.ids[own])]
            scores += sparse.coordinates[first:] @ (dense.coordinates[own] * dense.signs).T
            scores = np.abs(scores, out=scores) if absolute else scores
            a, b = np.nonzero(scores + dense.errors[own] >= least - sparse.errors[first:, None])
            ordered = sparse.ranks[first + a] > dense.ranks[start + b]
            ends: Any = (np.int32(first) + a[ordered], np.int32(start) + b[ordered])
            a, b, keys = wanted_keys(
                *(x.astype(np.int32) for x in ends), sparse.ids, dense.ids, test
            )
            estimates, errors = scores[a - first, b - start], sparse.errors[a] + dense.errors[b]
            found.append(Candidates(keys, estimates - errors, estimates + errors))
            if capacity and (count := count + len(keys)) > capacity:
                best, floor = likeliest(found, capacity)
                found, count, least = [best], 0, max(least, floor)
    return likeliest(found, capacity)[0]
