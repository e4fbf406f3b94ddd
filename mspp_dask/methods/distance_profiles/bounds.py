"""Lower bounds on a distance profile, one stretch of the series at a time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft

from mspp_dask.spaces.windows.moments import EPSILON, Moments
from mspp_dask.spaces.windows.series import Windows
from mspp_dask.spaces.windows.sliding import stretch_length


class Query(NamedTuple):
    """A window, in the terms of `Moments`."""

    spectra: np.ndarray  # Of each channel about its mean, times -2 and its scale.
    norms: np.ndarray  # Of the same.
    firsts: np.ndarray
    leads: np.ndarray
    energy: float


@dataclass(frozen=True, eq=False)
class Stretches:
    """A series cut into overlapping stretches of `length` values, each with `step` windows."""

    moments: Moments
    length: int
    step: int
    spectra: np.ndarray  # By stretch and channel.
    errors: np.ndarray  # The most that the FFT changes a product with a query of norm 1.

    @classmethod
    def of(cls, windows: Windows, gains: np.ndarray, usable: np.ndarray) -> "Stretches":
        moments, length = Moments.of(windows, gains, usable), stretch_length(windows)
        step = length - windows.width + 1
        rests = np.zeros((-(-len(windows) // step), windows.channels, length))
        with np.errstate(all="ignore"):
            for k, rest in enumerate(rests):
                values = moments.values[:, k * step : k * step + length]
                np.subtract(values, values.mean(axis=1, keepdims=True), rest[:, : values.shape[1]])
            norms = np.sqrt(np.einsum("kcl,kcl->kc", rests, rests))
        return cls(
            moments, length, step, fft.rfft(rests), norms * (length * EPSILON + moments.doubt)
        )

    def __len__(self) -> int:
        return len(self.spectra)

    def query(self, source: Moments, i: int) -> Query:
        """Prepare window `i` of `source`, which has the same gains as this series."""
        values, leads = source.values[:, i : i + source.width], source.leads[:, i]
        rests = (values - values[:, :1] + leads[:, None]) * (-2 * source.scales[:, i, None])
        spectra = fft.rfft(rests, self.length).conj()
        return Query(spectra, np.linalg.norm(rests, axis=1), values[:, 0], leads, source.energy[i])

    def lower_bounds(self, query: Query, k: int) -> np.ndarray:
        """Bound the distances to the windows of stretch `k`. It is infinite for those left out."""
        moments, own = self.moments, slice(k * self.step, (k + 1) * self.step)
        energy, kept = moments.energy[own], 1 - 4 * moments.doubt
        squares = (energy + query.energy) * kept
        products = fft.irfft(self.spectra[k] * query.spectra, self.length)[:, : len(energy)]
        for c, product in enumerate(products):
            product -= query.norms[c] * self.errors[k, c]
            squares += np.multiply(product, moments.scales[c, own], out=product)
            if moments.weight:
                gaps = moments.values[c, own][: len(energy)] - query.firsts[c]
                gaps -= moments.leads[c, own] - query.leads[c]
                squares += moments.weight * kept * gaps**2
        if not np.isfinite(squares.sum()):  # Where the sums are out of range, they tell nothing.
            squares = np.where(energy == np.inf, np.inf, np.nan_to_num(squares, posinf=0))
        np.sqrt(np.maximum(squares, 0, out=squares), out=squares)
        return np.multiply(squares, (1 - 1e-9) / moments.gain, out=squares)
