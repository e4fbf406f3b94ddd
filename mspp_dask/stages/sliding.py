"""Sketches the windows of a series by running sums and FFTs, at a cost that ignores their width.

Both lose digits to whatever else is in the stretch of series that they cover. A window that would
be less accurate than its sketch claims, or is flat, or has a gap, is encoded as any other row is.
"""

import numpy as np
from scipy import fft

from mspp_dask.kernels.encode import projection_error
from mspp_dask.kernels.rows import COMPLETE, INCOMPLETE, LARGEST
from mspp_dask.stages.encoders import (
    PIECE_VALUES,
    PRINT,
    STATE,
    Encoder,
    Sketch,
    encode_block,
    lead,
)
from mspp_dask.stages.measure import Measure
from mspp_dask.stages.windows import Windows, window_sums

LEAST_WIDTH = 64  # Narrower windows are cheaper to copy.
LEAST_STRETCH = 4096
SLIDING_ROWS = 2**15  # Of a block.
DOUBT = 1e-7  # The share of a squared norm that may be lost: far less than float32 sums lose.
MULTIPLIERS = np.array([[0x9E3779B97F4A7C15], [0xD1342543DE82EF95]], np.uint64)


def slides(measure: Measure, encoder: Encoder | None) -> bool:
    """Whether `encode_windows` can stand in for `encode_block`."""
    settings = measure.settings
    filtered = settings.log1p or settings.distinct or settings.min_nonzero or settings.maf
    plain = settings.metric in ("euclidean", "pearson") and not filtered
    projects = isinstance(encoder, Sketch) and encoder.directions is not None
    return plain and projects and measure.attributes >= LEAST_WIDTH


def encode_windows(
    rows: np.ndarray, windows: Windows, measure: Measure, sketch: Sketch
) -> np.ndarray:
    """The records of some consecutive `rows`."""
    assert sketch.directions is not None
    windows, width = windows.part(rows.min(), rows.max() + 1), windows.width
    records = np.empty((len(rows), lead(measure) + sketch.words), np.uint32)
    sketches, sure = records[:, lead(measure) :].view(np.float32), np.empty(len(rows), bool)
    weights = np.vstack([sketch.directions[: sketch.depth], sketch.frame.centre])
    length = fft.next_fast_len(min(max(LEAST_STRETCH, 8 * width), len(windows.series)), real=True)
    spectra, step = fft.rfft(weights, length).conj(), length - width + 1
    error = projection_error(width) * np.sqrt(sketch.depth)
    with np.errstate(all="ignore"):
        for start in range(0, len(rows), step):
            own = slice(start, start + step)
            heads, norms, sure[own] = _project(
                windows.part(start, start + step), weights, spectra, length, measure.unit, sketch
            )
            sketch.finish(heads, norms, error, sketches[own])
        # Windows with equal steps differ by a constant, which a correlation ignores.
        series = np.diff(windows.series) if measure.unit else windows.series
        prints = _fingerprints(series, width - measure.unit)
    records[:, STATE], records[:, PRINT] = COMPLETE, prints.view(np.uint32)
    if measure.settings.missing == "skip" and not np.any(np.abs(windows.series) > LARGEST):
        gapped = window_sums(np.isnan(windows.series), width) > 0  # Nobody reads their sketches.
        records[gapped, STATE], sure[gapped] = INCOMPLETE, True
    others, step = np.flatnonzero(~sure), max(1, PIECE_VALUES // width)
    for start in range(0, len(others), step):
        some = others[start : start + step]
        records[some] = encode_block(windows[some], measure, sketch)
    complete = records[:, STATE, None] == COMPLETE
    np.copyto(records[:, PRINT], prints.view(np.uint32), where=complete)
    return records


def _project(
    windows: Windows,
    weights: np.ndarray,
    spectra: np.ndarray,
    length: int,
    unit: bool,
    sketch: Sketch,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each placed window's products with the directions, its norm, and whether both are sound."""
    width, frame, finite = windows.width, sketch.frame, np.isfinite(windows.series)
    level = np.mean(windows.series, where=finite) if finite.any() else 0.0
    values = np.where(finite, windows.series - level, 0)
    sums, squares = window_sums(values, width), window_sums(values**2, width)
    products = fft.irfft(spectra * fft.rfft(values, length), length)[:, : len(windows)]

    energy, centre = np.sum(values**2), frame.centre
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
    norms = np.sqrt(norms) * frame.gain
    heads = np.multiply(products[:-1].T, frame.gain, np.empty((len(norms), sketch.depth), "f4"))
    return heads, norms, sure & (norms < frame.clamp)


def _fingerprints(series: np.ndarray, width: int) -> np.ndarray:
    """128 bits for each window, from those of two shorter windows that cover it."""
    prints, covered = _stirred(np.tile((series + 0.0).view(np.uint64), (2, 1))), 1
    while covered < width:
        step = min(covered, width - covered)
        prints = _stirred(prints[:, :-step] * MULTIPLIERS + prints[::-1, step:])
        covered += step
    return np.ascontiguousarray(prints.T)


def _stirred(words: np.ndarray) -> np.ndarray:
    words ^= words >> 32
    words *= MULTIPLIERS
    words ^= words >> 29
    return words
