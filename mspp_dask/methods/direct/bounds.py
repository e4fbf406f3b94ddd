"""The spaces that can bound the pairs of panels, with what that costs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mspp_dask.methods.direct import dense, genotypes
from mspp_dask.methods.direct.kernels import PANEL
from mspp_dask.simd.arrays import read_only
from mspp_dask.simd.vectors import DOT_ROWS, FLOAT_SLOWNESS
from mspp_dask.spaces.base import RowView, Space
from mspp_dask.spaces.dense.space import DenseSpace
from mspp_dask.spaces.genotypes.space import GenotypeSpace

Widths = tuple[np.ndarray, np.ndarray]  # Of the rows and of the columns.


class Bounds(NamedTuple):
    # It takes the space, the rows, the columns, the panels' ranges and the largest loss that is
    # wanted, and fills `lower`, as `kernels.py` describes it.
    fill: Callable[[Any, RowView, RowView, np.ndarray, float, np.ndarray], Widths]
    attribute_cost: float  # Nanoseconds for one attribute of one pair.
    most_partners: float  # With more for each point, another method is likely to be quicker.


def _dense(
    space: DenseSpace,
    rows: RowView,
    columns: RowView,
    ranges: np.ndarray,
    bound: float,
    lower: np.ndarray,
) -> Widths:
    centre, placed = columns.values[columns.rows[0]].astype(np.float64), list[np.ndarray]()
    for view, padding in (rows, DOT_ROWS), (columns, PANEL):
        out = np.empty((len(view.rows) + padding, space.attributes), np.float32)
        out[len(view.rows) :] = 0
        placed += out, *dense.place_rows(read_only(view.values), view.rows, space.kind, centre, out)
    dense.bound_panels(*placed[:2], *placed[3:5], ranges, space.absolute, lower)
    return placed[2], placed[5]


def _genotypes(
    space: Space,
    rows: RowView,
    columns: RowView,
    ranges: np.ndarray,
    bound: float,
    lower: np.ndarray,
) -> Widths:
    sides = read_only(rows.values), rows.rows, read_only(columns.values), columns.rows
    sizes = space.attributes, space.min_overlap
    genotypes.bound_variants(*sides, ranges, *sizes, space.absolute, -bound, lower)
    widths = np.full(max(len(rows.rows), len(columns.rows)) + PANEL, genotypes.WIDTH, np.float32)
    return widths, widths


# A subclass of one of these spaces may score otherwise, and so needs a row of its own.
BOUNDS: dict[type[Space], Bounds] = {
    DenseSpace: Bounds(_dense, 0.012 * FLOAT_SLOWNESS, 1000),
    GenotypeSpace: Bounds(_genotypes, 0.004 * FLOAT_SLOWNESS, np.inf),
}
