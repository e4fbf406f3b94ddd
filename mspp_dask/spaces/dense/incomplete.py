"""What a search learns about dense rows with missing values, and how it brings them together."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mspp_dask.spaces.dense.projection import Centring, column_medians, normalised_rows
from mspp_dask.spaces.pilot import Pilot

SAMPLE_VALUES = 2**19
COMMON = 0.8  # Unit rows are stored as differences only from a centre at least this long.
REFINEMENTS = 3


@dataclass(frozen=True)
class Segment:
    """Attributes on which two rows have a score of their own. A pair's score is a weighted sum."""

    start: int
    width: int
    min_overlap: int
    weight: float = 1.0

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.width)


@dataclass(frozen=True)
class IncompletePilot(Pilot):
    centring: Centring
    spread: float  # The usual distance of a normalised row from the centre.
    missing: float  # The share of the values.

    @classmethod
    def of_complete(cls, pilot: Any, unit: bool) -> Self:
        """Make do with the `DensePilot` of a sample that has no missing values."""
        centring = Centring(0 * pilot.centring.centre) if unit else pilot.centring
        spread = 1.0 if unit else pilot.norm
        return cls(pilot.pairs, pilot.distribution, pilot.neighbourhood, centring, spread, 0.01)


def fit_to_centre(
    values: np.ndarray, normalisations: np.ndarray, centre: np.ndarray, centred: bool
) -> np.ndarray:
    """Normalise each row to the length, and if `centred` the mean, of `centre` on its attributes.

    Neither changes a score. Without this, rows that follow the same column offsets would differ by
    the offsets of their missing values, which may be far more than their own variation.
    """
    if not centre.any():
        return normalisations
    present, (shift, mean, scale) = values == values, normalisations.T
    sums, squares = (np.einsum("ij,j->i", present, each) for each in (centre, centre**2))
    level = centred * sums / np.maximum(np.count_nonzero(present, axis=1), 1)
    variation = squares - sums * level
    with np.errstate(all="ignore"):
        fitted = scale * np.sqrt(variation)
        fits = np.column_stack([shift, mean - level / fitted, fitted])
    sound = (variation > 1e-3) & np.isfinite(fits).all(axis=1)
    return np.where(sound[:, None], fits, normalisations)


def common_profile(
    values: np.ndarray, normalisations: np.ndarray, centred: bool
) -> tuple[np.ndarray, float]:
    """Return the row that a sample of unit rows stays near, or zeros, and their usual distance."""
    centre = np.zeros(values.shape[1])
    for _ in range(REFINEMENTS):
        rows = normalised_rows(values, fit_to_centre(values, normalisations, centre, centred))
        centre = column_medians(rows)
        if (length := np.sqrt(np.square(centre).sum())) < COMMON:
            return 0 * centre, 1.0
        spread = float(np.sqrt(np.median(np.nansum(np.square(rows - centre), axis=1))))
        centre = (centre / length).astype(np.float32).astype(np.float64)
    return centre, spread
