"""The neighbours that constant windows have and are, which follow from a rule and need no search.

Z-normalised, a constant window is all zeros, as in STUMPY. Its distance to another window is then
the root of the number of that one's values in channels that vary. Nearly all its pairs are ties.
"""

from dataclasses import replace

import numpy as np

from mspp_dask.apps.series.series import Series
from mspp_dask.settings import SearchSettings


def flat_marks(sides: list[Series]) -> np.ndarray:
    """Mark the ids of the windows that z-normalise to zeros, counted on through a second input."""
    return np.concatenate([side.windows.flat() & side.windows.normalised for side in sides])


def flat_neighbors(sides: list[Series], asked: SearchSettings) -> tuple[np.ndarray, np.ndarray]:
    """Return each window's least distance in a pair with a flat window, and its partner or -1."""
    first, last = sides[0], sides[-1]
    distances, partners = np.full(len(first.windows), np.inf), np.full(len(first.windows), -1)
    if not flat_marks(sides).any():
        return distances, partners
    mine, theirs = _varying_channels(first), _varying_channels(last)
    cases = [(mine >= 0, theirs == 0)]
    cases += [(mine == 0, theirs == count) for count in range(1, first.windows.channels + 1)]
    for owners, others in cases:
        i, candidates = np.flatnonzero(owners & (partners < 0)), np.flatnonzero(others)
        for own, allowed in _by_group(sides, asked, i, candidates):
            j = _nearest(own, allowed, first.exclusion) if len(sides) == 1 else allowed[0]
            found = np.broadcast_to(j, own.shape) >= 0
            own, j = own[found], np.broadcast_to(j, own.shape)[found]
            distances[own], partners[own] = (
                np.sqrt(first.windows.width * (mine[own] + theirs[j])),
                j,
            )
    return distances, partners


def _varying_channels(side: Series) -> np.ndarray:
    """Count the channels of each window that are not constant. It is -1 for one with a gap."""
    varying = [~replace(side.windows, series=each).flat() for each in side.windows.series]
    return np.where(side.gapped, -1, np.sum(varying, axis=0))


def _by_group(
    sides: list[Series], asked: SearchSettings, i: np.ndarray, j: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Split the ids `i` into groups, each with those of `j` that it may be paired with, if any."""
    first, last = sides[0], sides[-1]
    groups = [(i, j)]
    if first.groups and len(j):
        theirs = last.series_of(j)
        owners = np.split(i, np.searchsorted(i, first.starts[1:]))
        groups = [
            (own, j[first.may_meet(k, last, asked)[theirs]])
            for k, own in enumerate(owners)
            if len(own)
        ]
    return [(own, allowed) for own, allowed in groups if len(allowed)]


def _nearest(i: np.ndarray, others: np.ndarray, exclusion: int) -> np.ndarray:
    """Return the nearest of `others` outside each zone, or -1. Of two, it is the earlier."""
    padded = np.r_[-(2**40), others, 2**41]
    before = padded[np.searchsorted(padded, i - exclusion) - 1]
    after = padded[np.searchsorted(padded, i + exclusion, "right")]
    return np.maximum(np.where(i - before <= after - i, before, after), -1)
