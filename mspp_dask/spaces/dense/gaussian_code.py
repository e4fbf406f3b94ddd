"""The hash code of dense rows, in which each bit comes from one Gaussian projection a·x.

A *sign* bit is the sign of a·x (Charikar 2002), and suits rows of unit length. A *parity* bit is
the parity of `floor(a·x / width + u)`, with u uniform on [0, 2) (after Datar et al. 2004).
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np

from mspp_dask.simd.arrays import aligned, read_only
from mspp_dask.simd.vectors import LEAF
from mspp_dask.spaces.dense import kernels
from mspp_dask.spaces.dense.pilot import DensePilot
from mspp_dask.spaces.dense.projection import Centring, projection_cost
from mspp_dask.spaces.encoders import HashCode

MOST_TOLERANCE = 2.0**-9
FLOAT64_SLOWNESS = 8
_DRAWING = Lock()  # Without it, every thread would draw its own copy of the weights.


@dataclass(frozen=True)
class GaussianCode(HashCode):
    """Parity bits if there is a `width`, and otherwise sign bits.

    Rounding flips a parity bit with a probability of at most `tolerance`.
    """

    centre: np.ndarray = field(compare=False, repr=False)
    length: int
    width: float | None
    tolerance: float
    seed: tuple[int, ...]

    @property
    def projections(self) -> int:
        return self.length

    def flip_probability(self, radius: np.ndarray | float) -> np.ndarray:
        if self.width is not None:
            return _parity_flips(np.divide(radius, self.width)) + 2 * self.tolerance
        attributes = len(self.centre)
        rounding = kernels.projection_error(attributes) * (np.sqrt(attributes) + 6)
        angle = 2 * np.arcsin(np.minimum(np.asarray(radius) / 2, 1))
        return np.minimum(angle / np.pi + 2 * rounding, 1)

    def describe(self) -> dict[str, Any]:
        if self.width is None:
            return {"code": "sign", "code_bits": self.length}
        return {"code": "parity", "code_bits": self.length, "cell_width": self.width}

    def encode(self, values: np.ndarray, normalisations: np.ndarray, out: np.ndarray) -> None:
        attributes = len(self.centre)
        with _DRAWING:
            weights, offsets = _draw_projections(self.seed, attributes, self.length)
        if self.width is None:
            centring = Centring(np.zeros(attributes))
        else:  # Under this clamp even the longest row keeps the tolerance in float64.
            clamp = self.tolerance * 2.0**52 / (attributes + 8) ** 2
            centring = Centring(self.centre, 1 / self.width, clamp)
        pieces = centring.projections(values, normalisations, weights, self.length)
        for rows, projected, norms in pieces:
            if self.width is not None:
                kernels.fold_parities(projected, offsets)
                long = np.flatnonzero((norms + 1) * _parity_error(attributes) > self.tolerance)
                if len(long):  # These rows would exceed the tolerance in float32.
                    centred = np.empty((len(long), attributes))
                    some = read_only(values[rows][long])
                    centring.place(some, normalisations[rows][long], centred)
                    precise = kernels.project_precisely(centred, weights)
                    kernels.fold_parities(precise, offsets)
                    projected[long] = precise
            kernels.pack_signs(projected, out[rows])


def sign_code(pilot: DensePilot, length: int, seed: tuple[int, ...]) -> tuple[HashCode, float]:
    """Return the code of sign bits, and its cost for one point."""
    centre = pilot.centring.centre
    return GaussianCode(centre, length, None, 0, seed), projection_cost(len(centre), length)


def parity_codes(
    pilot: DensePilot, length: int, radius: float, seed: tuple[int, ...]
) -> Iterator[tuple[HashCode, float]]:
    """Yield codes with a few cell widths that may suit `radius`, and their costs for one point."""
    centre, near = pilot.centring.centre, pilot.distribution.quantile(1e-4)
    widths = np.r_[
        radius * np.array([3, 4.2, 6, 12]), np.maximum([near / 4, near, 2 * near], 3 * radius)
    ]
    widths = np.clip(widths, max(pilot.norm * 1e-7, 1e-300), 1e305)
    # The widths lie on a grid, so that the last digits of the pilot's radii do not matter.
    for width in np.unique(2 ** (np.round(2 * np.log2(widths)) / 2)).tolist():
        rounding = (pilot.norm / width + 1) * _parity_error(len(centre))
        tolerance = min(float(2 ** np.ceil(np.log2(1.5 * rounding))), MOST_TOLERANCE)
        slowness = FLOAT64_SLOWNESS if rounding > tolerance else 1
        cost = projection_cost(len(centre), length) * slowness
        yield GaussianCode(centre, length, width, tolerance, seed), cost


def _parity_flips(ratio: np.ndarray) -> np.ndarray:
    """Return the probability that a parity bit differs, at `ratio` times the cell's width."""
    ratio = np.minimum(ratio, 10.0)
    series = sum(np.exp(-((np.pi * q * ratio) ** 2) / 2) / q**2 for q in (1, 3, 5, 7, 9, 11))
    # While hardly any step is longer than a cell, it is the mean step. Both forms err upwards.
    return np.minimum(ratio * np.sqrt(2 / np.pi), 0.5 - 4 / np.pi**2 * series)


def _parity_error(attributes: int) -> float:
    """Bound the mean error of a Gaussian projection in float32, as a share of the row's norm."""
    return 0.8 * np.sqrt(attributes) * kernels.projection_error(attributes)


@lru_cache(maxsize=2)
def _draw_projections(
    seed: tuple[int, ...], attributes: int, length: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return Gaussian weights in leaves, and offsets that are uniform on [0, 2)."""
    random = np.random.default_rng(seed)
    weights = aligned((length // LEAF, attributes, LEAF), np.float32)
    random.standard_normal(dtype=np.float32, out=weights)
    return weights, 2 * random.random(length, np.float32)
