"""The space of dense rows.

Each of its metrics normalises single rows (by ranking, centring or scaling them) and then takes
their Euclidean distance, which is the radius. A negative correlation is closeness to the negated
row. So the same bounds and hash codes serve all four metrics.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mspp_dask.registry import METRICS
from mspp_dask.simd.arrays import read_only
from mspp_dask.spaces import row_kernels, row_states
from mspp_dask.spaces.base import RowView, Scorer, Space, salts
from mspp_dask.spaces.dense.gaussian_code import parity_codes, sign_code
from mspp_dask.spaces.dense.incomplete import (
    SAMPLE_VALUES,
    IncompletePilot,
    Segment,
    common_profile,
)
from mspp_dask.spaces.dense.pca_bound import PcaBound
from mspp_dask.spaces.dense.pilot import DEPTHS, DensePilot, median_centring, run_pilot
from mspp_dask.spaces.dense.projection import Centring, projection_cost
from mspp_dask.spaces.dense.scores import score_pairs
from mspp_dask.spaces.encoders import HashCode
from mspp_dask.spaces.pilot import PROBES, Pilot

KINDS = {
    "distance": row_kernels.EUCLIDEAN,
    "angle": row_kernels.COSINE,
    "correlation": row_kernels.PEARSON,
    "biweights": row_kernels.COSINE,
    "ranks": row_kernels.SPEARMAN,
}
DEEPEST = {False: 64, True: DEPTHS[-1]}  # The components that a usual and a deep pilot fit.


@dataclass(frozen=True)
class DenseSpace(Space):
    @property
    def kind(self) -> int:
        """The metric, as the kernels know it."""
        return KINDS[METRICS[self.settings.metric].compares]

    @property
    def unit(self) -> bool:
        """Whether normalised rows have length 1, so that scores are their products."""
        return self.kind != row_kernels.EUCLIDEAN

    def scorer(self, left: RowView, right: RowView) -> Scorer:
        return self.segment_scorer(left, right, Segment(0, self.attributes, self.min_overlap))

    def segment_scorer(self, left: RowView, right: RowView, segment: Segment) -> Scorer:
        """Return a scorer that looks at only one segment of the attributes."""
        mine = np.zeros((len(left.values) * self.unit, 3))
        theirs = np.zeros((len(right.values) * self.unit, 3))
        normalisations = mine, mine if left.values is right.values else theirs
        rows = (
            *_flattened(left.values, segment.start),
            *_flattened(right.values, segment.start),
            segment.width,
        )
        metric = self.kind, self.absolute, segment.min_overlap

        def score(a: np.ndarray, b: np.ndarray, bound: np.ndarray) -> np.ndarray:
            return score_pairs(*rows, *normalisations, left.rows[a], right.rows[b], *metric, bound)

        return score

    def radius(self, loss: np.ndarray | float) -> np.ndarray:
        if not self.unit:
            return super().radius(loss)
        return np.sqrt(2 * np.maximum(np.add(loss, 1), 0) + 1e-15) * (1 + 1e-9)

    def loss_at(self, radius: float) -> float:
        return radius**2 / 2 - 1 if self.unit else radius

    def with_missing_values(self) -> Space:
        return IncompleteSpace(self.settings, self.attributes, self.dtype)

    def describe(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        words = salts(self.attributes)
        return row_kernels.describe_rows(values, self.kind, self.min_overlap, words)

    def states(self, block: Any) -> np.ndarray:
        """A row of ordinary length is complete, so only the others need a closer look."""
        if self.transforms or block.dtype not in (np.float32, np.float64):
            return super().states(block)
        with np.errstate(all="ignore"):
            squares = np.vecdot(block, block)
        plain = (squares > 1e-30) & (squares < 1e30)
        if self.kind == row_kernels.PEARSON:
            plain &= (block[:, 0] != block[:, -1]) | (block[:, 0] != block[:, self.attributes // 2])
        states, odd = np.zeros(len(block), np.uint8), np.flatnonzero(~plain)
        if len(odd):
            states[odd] = self.describe(self.prepare(block[odd]))[0]
        self.apply_filters(block, states)
        return states

    @property
    def reasons(self) -> dict[int, str]:
        flat = {row_states.FLAT: "all zero"} if self.kind == row_kernels.COSINE else {}
        return super().reasons | flat

    def pilot_rows(self, deep: bool) -> int:
        return PROBES + 4 * DEEPEST[deep]

    def pilot(
        self,
        samples: list[RowView],
        points: int,
        neighbor_share: float | None,
        two_sets: bool,
        deep: bool,
    ) -> Pilot:
        pilot = run_pilot(samples, self, points, DEEPEST[deep], neighbor_share, two_sets)
        if self.settings.missing != "pairwise" or not any(map(_lacks_values, samples)):
            return pilot
        space = IncompleteSpace(self.settings, self.attributes, self.dtype)
        return replace(
            pilot, incomplete=space.pilot(samples, points, neighbor_share, two_sets, deep)
        )

    def hash_codes(
        self, pilot: Pilot, length: int, radius: float, seed: tuple[int, ...]
    ) -> Iterator[tuple[HashCode, float]]:
        assert isinstance(pilot, DensePilot)
        if self.unit:
            yield sign_code(pilot, length, seed)
        if not self.absolute:  # Only sign bits turn into their complement when a row is negated.
            yield from parity_codes(pilot, length, radius, seed)

    def reduction_cost(self, bound: PcaBound) -> float:
        """Return the cost of reading one row and reducing it for `bound`."""
        projections = 0 if bound.directions is None else bound.depth
        return self.read_cost + projection_cost(self.attributes, projections)


@dataclass(frozen=True)
class IncompleteSpace(DenseSpace):
    """Dense rows with missing values. A pair is scored on the attributes that both rows have.

    That gives a row no normalisation of its own, and so neither the bound from principal components
    nor the hash codes hold here. `methods/masked` has the bound that does.
    """

    @property
    def segments(self) -> tuple[Segment, ...]:
        return (Segment(0, self.attributes, self.min_overlap),)

    def with_missing_values(self) -> Space:
        return self

    @property
    def score_cost(self) -> float:
        return 100 + self.attributes * (12 if self.kind == row_kernels.SPEARMAN else 1)

    def pilot_rows(self, deep: bool) -> int:
        return PROBES // 4

    def pilot(
        self,
        samples: list[RowView],
        points: int,
        neighbor_share: float | None,
        two_sets: bool,
        deep: bool,
    ) -> IncompletePilot:
        # Scoring is slow here, so a small input gets a small sample.
        size = max(4, min(points // 40, self.pilot_rows(deep), SAMPLE_VALUES // self.attributes))
        random = np.random.default_rng(0)
        few = [RowView.of(view.take(random.permutation(len(view.rows))[:size])) for view in samples]
        radii = Space.pilot(self, few, points, neighbor_share, two_sets, deep)
        values = read_only(np.vstack([view.values[:32] for view in few]))
        states, normalisations, _ = self.describe(values)
        values, normalisations = (
            a[states <= row_states.INCOMPLETE] for a in (values, normalisations)
        )
        missing = np.count_nonzero(values != values) / (values.size + 1)
        if self.unit:
            centred = self.kind != row_kernels.COSINE
            profiles = [
                common_profile(
                    values[:, each.columns], normalisations[:, 3 * k : 3 * k + 3], centred
                )
                for k, each in enumerate(self.segments)
            ]
            centring = Centring(np.concatenate([centre for centre, _ in profiles]))
            spread = max(spread for _, spread in profiles)
        else:
            centring = median_centring(self, values, normalisations)
            spread = radii.distribution.quantile(0.5) / 2**0.5
        fields = radii.pairs, radii.distribution, radii.neighbourhood
        return IncompletePilot(*fields, centring, spread, missing)

    def hash_codes(
        self, pilot: Pilot, length: int, radius: float, seed: tuple[int, ...]
    ) -> Iterator[tuple[HashCode, float]]:
        return iter(())


def _lacks_values(view: RowView) -> bool:
    return view.values.dtype.kind == "f" and bool(np.isnan(view.take()).any())


def _flattened(values: np.ndarray, start: int) -> tuple[np.ndarray, int]:
    """Return the values from `start` on as one axis, and the step from one row to the next."""
    return read_only(values.reshape(-1)[start:]), values.shape[1]
