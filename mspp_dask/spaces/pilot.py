"""What a pilot sample tells about the data. It affects only speed: no guarantee rests on it."""

from dataclasses import dataclass

import numpy as np

PROBES = 400  # The rows on either side whose pairs are measured.
TINY = 1e-30


@dataclass(frozen=True)
class Distribution:
    """The distribution of the radius of a random pair, as quantiles.

    The closest pairs are too rare to be in a sample, so the low tail is extended by a power law.
    """

    shares: np.ndarray
    radii: np.ndarray

    @classmethod
    def of(cls, squares: np.ndarray, gain: float) -> "Distribution":
        """Fit squared radii that were measured after the points were multiplied by `gain`."""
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
        return float(np.exp(np.interp(np.log(share), np.log(self.shares), np.log(self.radii))))

    def share(self, radius: float) -> float:
        """Return the share of all pairs that are within `radius`."""
        place = np.log(max(radius, self.radii[0], self.radii[-1] * 1e-9))
        return float(np.exp(np.interp(place, np.log(self.radii), np.log(self.shares))))

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Return the mean over all pairs of a function, given its `values` at `radii`."""
        return np.trapezoid(values, self.shares) + values[..., 0] * self.shares[0]


@dataclass(frozen=True)
class Pilot:
    pairs: int  # How many were measured.
    distribution: Distribution
    neighbourhood: float  # The usual radius of a point's neighbours, if those are wanted.

    @classmethod
    def from_radii(cls, radii: np.ndarray, neighbor_share: float | None) -> "Pilot":
        """Summarise a table of radii between two samples, with NaN where a pair has no score."""
        known = np.isfinite(radii)
        largest = radii[known].max(initial=0) or 1.0
        gain = 1.0 if 1e-9 < largest < 1e100 else 1 / largest  # So that squares stay in range.
        squares = np.where(known, radii * gain, max(largest * gain, 1)) ** 2
        usual = 1.0
        if neighbor_share is not None and squares.size:
            usual = float(np.median(neighbourhoods(squares, neighbor_share)))
        return cls(squares.size, Distribution.of(squares, gain), usual**0.5 / gain)


def neighbourhoods(squares: np.ndarray, share: float) -> np.ndarray:
    """Return for each row of squared radii the one that holds `share` of all points."""
    ordered, last = np.maximum(np.sort(squares, axis=1), TINY), squares.shape[1] - 1
    rank = share * squares.shape[1]
    if rank >= 2:
        return ordered[:, min(int(rank) - 1, last)]
    slope = np.median(np.log(ordered[:, min(7, last)] / ordered[:, min(1, last)])) / np.log(4)
    return ordered[:, min(1, last)] * (rank / 2) ** min(slope, 2)
