"""Encodes windows by running sums and FFTs, at a cost that does not grow with their width.

An FFT loses digits to the other values in the stretch of series that it covers. A window that would
be less accurate than its bound claims is encoded as a dense row.
"""

import numpy as np
from scipy import fft

from mspp_dask.spaces.base import HASH, STATE, Space
from mspp_dask.spaces.dense.kernels import projection_error
from mspp_dask.spaces.dense.pca_bound import PcaBound
from mspp_dask.spaces.dense.projection import PIECE_VALUES
from mspp_dask.spaces.row_states import COMPLETE, INCOMPLETE
from mspp_dask.spaces.windows.moments import EPSILON, Moments, gains_of
from mspp_dask.spaces.windows.series import Windows

LEAST_STRETCH = 4096  # The values that one FFT covers.
DOUBT = 1e-7  # The share of a squared norm that may be lost: far less than float32 sums lose.
MULTIPLIERS = np.array([[0x9E3779B97F4A7C15], [0xD1342543DE82EF95]], np.uint64)


def stretch_length(windows: Windows) -> int:
    """Return how many values an FFT should cover."""
    wanted = min(max(LEAST_STRETCH, 8 * windows.width), windows.series.shape[1])
    return fft.next_fast_len(wanted, real=True)


def encode_windows(
    space: Space, rows: np.ndarray, bound: PcaBound | None, windows: Windows
) -> np.ndarray:
    """Return the records of the windows at the consecutive offsets `rows`."""
    windows = windows.part(rows.min(), rows.max() + 1)
    records = np.zeros((len(rows), space.header_words + (bound.words if bound else 0)), np.uint32)
    gapped = windows.gapped()  # These are never compared.
    if bound is not None:
        with np.errstate(all="ignore"):
            sure = _reduce(windows, bound, records[:, space.header_words :].view(np.float32))
        others, step = np.flatnonzero(~sure & ~gapped), max(1, PIECE_VALUES // space.attributes)
        for start in range(0, len(others), step):
            some = others[start : start + step]
            records[some] = space.encode(windows[some], bound)
    records[:, STATE] = np.where(gapped, INCOMPLETE, COMPLETE)
    records[:, HASH] = _row_hashes(windows).view(np.uint32)
    return records


def _reduce(windows: Windows, bound: PcaBound, out: np.ndarray) -> np.ndarray:
    """Write the reduced points to `out`, and return which of them are accurate."""
    assert bound.directions is not None
    width, centring, length = windows.width, bound.centring, stretch_length(windows)
    moments = Moments.of(windows, gains_of([windows]), np.ones(len(windows), bool))
    # A window is its mean plus the rest, and so is the centre. The FFT covers only the rests.
    centre = (centring.centre * moments.gain).reshape(-1, width)
    levels = centre.mean(axis=1) * bool(moments.weight)
    centre = centre - levels[:, None]
    weights = np.vstack([bound.directions[: bound.depth], centre.ravel()])
    by_channel = weights.reshape(len(weights), -1, width).swapaxes(0, 1)
    totals = by_channel.sum(axis=2, keepdims=True)
    spectra = fft.rfft(by_channel - totals / width, length).conj()
    offsets, centre_energy = (weights @ centre.ravel())[:, None], np.sum(centre**2)
    error = projection_error(windows.shape[1]) * np.sqrt(bound.depth)
    gain, sure = centring.gain / moments.gain, np.empty(len(windows), bool)
    for start in range(0, len(windows), length - width + 1):
        own = slice(start, start + length - width + 1)
        energy = moments.energy[own].copy()
        products, covered = np.zeros((len(weights), len(energy))), 0.0
        for c, values in enumerate(moments.values[:, start : start + length]):
            rest, scales = values - values.mean(), moments.scales[c, own]
            sums = fft.irfft(spectra[c] * fft.rfft(rest, length), length)[:, : len(energy)]
            products += np.multiply(sums, scales, out=sums)
            covered += np.sum(rest**2) * scales**2
            if moments.weight:
                means = (values[: len(energy)] - levels[c]) - moments.leads[c, own]
                products += totals[c] * means
                energy += width * means**2
        norms = energy - 2 * products[-1] + centre_energy
        lost = length * EPSILON * (covered + centre_energy) + moments.doubt * energy / width
        sure[own] = (lost < DOUBT * norms) & (norms > 1e-250)
        norms = np.sqrt(norms) * gain
        sure[own] &= norms < centring.clamp
        products -= offsets
        heads = np.multiply(products[:-1].T, gain, np.empty((len(norms), bound.depth), "f4"))
        bound.pack(heads, norms, error, out[own])
    return sure


def _row_hashes(windows: Windows) -> np.ndarray:
    """Hash each window to 128 bits, by doubling: from two shorter windows that cover it."""
    # Windows with equal steps differ by a constant, which z-normalising removes.
    series = np.diff(windows.series) if windows.normalised else windows.series
    width, covered = windows.width - windows.normalised, 1
    hashes = np.zeros((2, series.shape[1]), np.uint64)
    for channel in series:
        hashes = _mixed(hashes[::-1] * MULTIPLIERS + (channel + 0.0).view(np.uint64))
    while covered < width:
        step = min(covered, width - covered)
        hashes = _mixed(hashes[:, :-step] * MULTIPLIERS + hashes[::-1, step:])
        covered += step
    return np.ascontiguousarray(hashes.T)


def _mixed(words: np.ndarray) -> np.ndarray:
    words ^= words >> 32
    words *= MULTIPLIERS
    words ^= words >> 29
    return words
