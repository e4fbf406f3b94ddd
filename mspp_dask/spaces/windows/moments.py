"""The moments by which a covariance of two windows gives their distance.

Summed over the channels, the squared distance of windows i and j, times `gain` squared, is

    energy[i] + energy[j] - 2 * scales[i] * scales[j] * covariance + weight * (mean[i] - mean[j])**2

where the covariance is the sum of products about the means. Raw windows have scales of 1 and a
weight of their width, and z-normalised ones a weight of 0. Whatever is too large or too small to be
accurate is NaN, so a filter must pass the pairs for which it gets NaN.
"""

from typing import NamedTuple

import numpy as np

from mspp_dask.spaces.windows.kernels import window_moments
from mspp_dask.spaces.windows.series import Windows

EPSILON = float(np.finfo(float).eps)


class Moments(NamedTuple):
    """All but `energy` have a row for each channel."""

    values: np.ndarray  # The series, scaled by powers of two and with its gaps filled.
    leads: np.ndarray  # Each window's first value, less its mean.
    spreads: np.ndarray  # Its sum of squares about the mean.
    scales: np.ndarray
    energy: np.ndarray  # It is infinite for a window that takes no part.
    width: int
    weight: float
    gain: float
    doubt: float  # The share of each term of the formula that rounding may have changed.

    @classmethod
    def of(cls, windows: Windows, gains: np.ndarray, usable: np.ndarray) -> "Moments":
        """Take the moments of `windows`. `gains` come from `gains_of`."""
        width = windows.width
        leads, spreads = np.empty((2, windows.channels, len(windows)))
        with np.errstate(all="ignore"):
            values = windows.series * gains[:, None]
            for channel, lead, spread in zip(values, leads, spreads, strict=True):
                _fill_gaps(channel)
                window_moments(channel, width, lead, spread)
            if windows.normalised:
                scales, varied = np.sqrt(width / spreads), spreads != 0
                scales[~varied], energy = 0, float(width) * varied.sum(axis=0)
            else:
                scales, energy = np.ones_like(spreads), spreads.sum(axis=0)
        energy[~usable] = np.inf
        weight, gain = (0.0, 1.0) if windows.normalised else (float(width), float(gains[0]))
        doubt = EPSILON * (width + 32) ** 2
        return cls(values, leads, spreads, scales, energy, width, weight, gain, doubt)


def gains_of(sides: list[Windows]) -> np.ndarray:
    """Return for each channel a power of two that brings its usual step near to 1."""
    gains = []
    for channel in range(sides[0].channels):
        rows = slice(channel, channel + 1) if sides[0].normalised else slice(None)
        stride = 1 + max(map(len, sides)) // 4096
        steps = np.hstack([s.series[rows, 1::stride] - s.series[rows, :-1:stride] for s in sides])
        sizes = np.abs(steps[(steps != 0) & (steps == steps)])
        usual = np.median(sizes) if len(sizes) else 1
        gains.append(2.0 ** -np.clip(np.frexp(usual)[1], -1000, 1000))
    return np.array(gains)


def _fill_gaps(values: np.ndarray) -> None:
    """Repeat the last value before each gap, which keeps running sums as small as they were."""
    if (missing := np.isnan(values)).any():
        places = np.where(missing, missing.argmin(), np.arange(len(values)))
        values[:] = 0 if missing.all() else values[np.maximum.accumulate(places)]
