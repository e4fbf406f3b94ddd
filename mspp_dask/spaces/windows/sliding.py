"""Reduces windows to their principal components by running sums and FFTs, whatever their width.

Both lose digits to the other values in the stretch of series that they cover. A window that would
be less accurate than its bound claims, is flat, or has a missing value is encoded as a dense row.
"""

import numpy as np
from scipy import fft

from mspp_dask.spaces.base import HASH, STATE
from mspp_dask.spaces.dense.kernels import projection_error
from mspp_dask.spaces.dense.pca_bound import PcaBound
from mspp_dask.spaces.dense.projection import PIECE_VALUES
from mspp_dask.spaces.dense.space import DenseSpace
from mspp_dask.spaces.row_kernels import LARGEST
from mspp_dask.spaces.row_states import COMPLETE, INCOMPLETE
from mspp_dask.spaces.windows.series import Windows, window_sums

LEAST_STRETCH = 4096  # The values that one FFT covers.
DOUBT = 1e-7  # The share of a squared norm that may be lost: far less than float32 sums lose.
MULTIPLIERS = np.array([[0x9E3779B97F4A7C15], [0xD1342543DE82EF95]], np.uint64)


def encode_windows(
    space: DenseSpace, rows: np.ndarray, bound: PcaBound, windows: Windows
) -> np.ndarray:
    """Return the records of the windows at the consecutive offsets `rows`."""
    assert bound.directions is not None
    windows, width = windows.part(rows.min(), rows.max() + 1), windows.width
    records = np.empty((len(rows), space.header_words + bound.words), np.uint32)
    reduced, sure = records[:, space.header_words :].view(np.float32), np.empty(len(rows), bool)
    weights = np.vstack([bound.directions[: bound.depth], bound.centring.centre])
    length = fft.next_fast_len(min(max(LEAST_STRETCH, 8 * width), len(windows.series)), real=True)
    spectra, step = fft.rfft(weights, length).conj(), length - width + 1
    error = projection_error(width) * np.sqrt(bound.depth)
    with np.errstate(all="ignore"):
        for start in range(0, len(rows), step):
            own = slice(start, start + step)
            heads, norms, sure[own] = _project(
                windows.part(start, start + step), weights, spectra, length, space.unit, bound
            )
            bound.pack(heads, norms, error, reduced[own])
        # Windows with equal steps differ by a constant, which a correlation ignores.
        series = np.diff(windows.series) if space.unit else windows.series
        hashes = _row_hashes(series, width - space.unit)
    records[:, STATE], records[:, HASH] = COMPLETE, hashes.view(np.uint32)
    if space.settings.missing == "skip" and not np.any(np.abs(windows.series) > LARGEST):
        incomplete = window_sums(np.isnan(windows.series), width) > 0  # These are never compared.
        records[incomplete, STATE], sure[incomplete] = INCOMPLETE, True
    others, step = np.flatnonzero(~sure), max(1, PIECE_VALUES // width)
    for start in range(0, len(others), step):
        some = others[start : start + step]
        records[some] = space.encode(windows[some], bound)
    complete = records[:, STATE, None] == COMPLETE
    np.copyto(records[:, HASH], hashes.view(np.uint32), where=complete)
    return records


def _project(
    windows: Windows,
    weights: np.ndarray,
    spectra: np.ndarray,
    length: int,
    unit: bool,
    bound: PcaBound,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each centred window's projections, its norm, and whether both are accurate."""
    width, centring, finite = windows.width, bound.centring, np.isfinite(windows.series)
    level = np.mean(windows.series, where=finite) if finite.any() else 0.0
    values = np.where(finite, windows.series - level, 0)
    sums, squares = window_sums(values, width), window_sums(values**2, width)
    products = fft.irfft(spectra * fft.rfft(values, length), length)[:, : len(windows)]

    energy, centre = np.sum(values**2), centring.centre
    if unit:
        spread = squares - sums**2 / width
        products -= np.outer(weights.sum(axis=1), sums / width)
        products *= spread**-0.5
        norms = 1 - 2 * products[-1] + centre @ centre
        energy = np.where(spread > 1e-250, energy / spread, np.inf)
    else:
        centre = centre - level
        norms = squares - 2 * (products[-1] - level * sums) + centre @ centre
        energy += abs(level) * np.sqrt(energy * width)
    products -= (weights @ centre)[:, None]

    lost = length * np.finfo(float).eps * (energy + centre @ centre)
    sure = (lost < DOUBT * norms) & (norms > 1e-250) & (window_sums(~finite, width) == 0)
    norms = np.sqrt(norms) * centring.gain
    heads = np.multiply(products[:-1].T, centring.gain, np.empty((len(norms), bound.depth), "f4"))
    return heads, norms, sure & (norms < centring.clamp)


def _row_hashes(series: np.ndarray, width: int) -> np.ndarray:
    """Hash each window to 128 bits, by doubling: from two shorter windows that cover it."""
    hashes, covered = _mixed(np.tile((series + 0.0).view(np.uint64), (2, 1))), 1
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
