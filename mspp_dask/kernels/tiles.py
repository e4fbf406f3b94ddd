"""All-pairs filters over tiles: Hamming distances, and lower bounds from sketches.

Points lie in *leaves* of LEAF, an array `(leaves, values, LEAF)`, and LEAVES leaves make a tile.
`visits` lists pairs of tiles. A *unit* is one visit's left tile against one of its right leaves.
A filter starts at `unit`, writes the positions of passing pairs to `out`, and stops between units
once it has `enough`. It returns the next unit and the count. Padding may pass.
"""

import numpy as np

from mspp_dask.kernels.compiler import kernel
from mspp_dask.kernels.scalars import lowest_bit
from mspp_dask.kernels.vectors import (
    CODE_ROWS,
    DOT_ROWS,
    LEAF,
    mark_codes_in_leaf,
    mark_near_sketches,
)

LEAVES = 8
TILE = LEAVES * LEAF


@kernel(inline="always")
def open_unit(visits: np.ndarray, unit: int, left_leaves: int, same: bool) -> tuple[int, int, int]:
    """The first left leaf of a unit, the one after its last, and its right leaf."""
    first = visits[unit // LEAVES, 0] * LEAVES
    leaf = visits[unit // LEAVES, 1] * LEAVES + unit % LEAVES
    return first, min(first + LEAVES, leaf + 1 if same else left_leaves), leaf


@kernel(inline="always")
def emit(marks: int, row: int, column: int, same: bool, out: np.ndarray, count: int) -> int:
    """Write out the marked pairs of one row. Within one set, only those above the diagonal."""
    if same and row >= column:
        marks &= -2 << (row - column)
    while marks:
        out[0, count], out[1, count] = row, column + lowest_bit(marks)
        marks &= marks - 1
        count += 1
    return count


@kernel(inline="always")
def spread(bounds: np.ndarray, start: int, out: np.ndarray) -> None:
    """Fill `out` from `bounds`, which holds one value in all or one per position."""
    if len(bounds) == 1:
        for k in range(len(out)):
            out[k] = bounds[0]
    else:
        part = bounds[start : start + len(out)]
        for k in range(len(part)):
            out[k] = part[k]


@kernel
def filter_codes(
    left: np.ndarray,
    right: np.ndarray,
    left_cuts: np.ndarray,
    right_cuts: np.ndarray,
    mirrored: bool,
    same: bool,
    visits: np.ndarray,
    unit: int,
    out: np.ndarray,
    enough: int,
) -> tuple[int, int]:
    """Pass the pairs whose codes are within the cut of either point."""
    words, count = left.shape[1], 0
    marks = np.zeros(CODE_ROWS, np.int64)
    mine, theirs = np.zeros(TILE, np.int32), np.zeros(LEAF, np.int32)
    while unit < len(visits) * LEAVES and count < enough:
        first, stop, leaf = open_unit(visits, unit, len(left), same)
        unit += 1
        if leaf >= len(right):
            continue
        spread(left_cuts, first * LEAF, mine)
        spread(right_cuts, leaf * LEAF, theirs)
        column = leaf * words * LEAF
        for row in range(first * LEAF, stop * LEAF, CODE_ROWS):
            start, own = row // LEAF * words * LEAF + row % LEAF, row - first * LEAF
            if mark_codes_in_leaf(
                left, start, right, column, LEAF, words, mine, own, theirs, 0, mirrored, marks
            ):
                for r in range(CODE_ROWS):
                    count = emit(marks[r], row + r, leaf * LEAF, same, out, count)
    return unit, count


@kernel(inline="always")
def _box_gap(left: np.ndarray, a: int, right: np.ndarray, b: int, mirrored: bool) -> float:
    """The squared distance between two boxes, each a middle and a half-width per coordinate."""
    plain = negated = np.float32(0)
    for k in range(left.shape[2]):
        reach = left[a, 1, k] + right[b, 1, k]
        plain += max(abs(left[a, 0, k] - right[b, 0, k]) - reach, np.float32(0)) ** 2
        negated += max(abs(left[a, 0, k] + right[b, 0, k]) - reach, np.float32(0)) ** 2
    return min(plain, negated) if mirrored else plain


@kernel(fastmath=True)
def tile_gaps(
    left: np.ndarray, right: np.ndarray, visits: np.ndarray, mirrored: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For each visit, the distance of its tiles' boxes, and the usual square between points."""
    gaps, usual = np.empty(len(visits), np.float32), np.empty(len(visits), np.float32)
    for v in range(len(visits)):
        a, b = visits[v, 0], visits[v, 1]
        gaps[v] = np.sqrt(_box_gap(left, a, right, b, mirrored))
        usual[v] = 0
        for k in range(left.shape[2]):
            widths = (left[a, 1, k] ** 2 + right[b, 1, k] ** 2) / 6
            usual[v] += (left[a, 0, k] - right[b, 0, k]) ** 2 + widths
    return gaps, usual


@kernel(inline="always")
def _limits(sketches: np.ndarray, leaf: int, radii: np.ndarray, out: np.ndarray) -> None:
    """Half the square of each point's radius, widened by the error of two sketches like its own."""
    spread(radii, leaf * LEAF, out)
    errors = sketches[leaf, -1]
    for c in range(LEAF):
        out[c] = np.float32(0.5001) * (out[c] + np.float32(2) * errors[c]) ** 2


@kernel(fastmath={"contract", "reassoc", "nnan", "nsz"})
def filter_sketches(
    left: np.ndarray,
    right: np.ndarray,
    left_boxes: np.ndarray,
    right_boxes: np.ndarray,
    left_radii: np.ndarray,
    right_radii: np.ndarray,
    mirrored: bool,
    same: bool,
    visits: np.ndarray,
    unit: int,
    out: np.ndarray,
    enough: int,
) -> tuple[int, int]:
    """Pass the pairs whose sketches are within the radius of either point.

    A sketch is its coordinates, the norm of the rest, half its squared norm, and its error.
    """
    size, count, loaded = left.shape[1] * LEAF, 0, -1
    depth = left.shape[1] - 3
    marks = np.zeros(DOT_ROWS, np.int64)
    mine, widest = np.zeros((LEAVES, LEAF), np.float32), np.zeros(LEAVES, np.float32)
    theirs, gaps = np.zeros(LEAF, np.float32), np.zeros((2, LEAF), np.float32)
    rows, starts = np.zeros(TILE + DOT_ROWS, np.int64), np.zeros(TILE + DOT_ROWS, np.int64)
    limits = np.zeros(TILE + DOT_ROWS, np.float32)
    while unit < len(visits) * LEAVES and count < enough:
        first, stop, leaf = open_unit(visits, unit, len(left), same)
        unit += 1
        if leaf >= len(right):
            continue
        if first != loaded:
            loaded = first
            for a in range(first, min(first + LEAVES, len(left))):
                _limits(left, a, left_radii, mine[a - first])
                widest[a - first] = _largest(mine[a - first])
        _limits(right, leaf, right_radii, theirs)
        their_widest = _largest(theirs)

        # List the left points that are near enough to the right leaf's box.
        held = 0
        for a in range(first, stop):
            reach = 2 * max(widest[a - first], their_widest)
            if _box_gap(left_boxes, a, right_boxes, leaf, mirrored) > reach:
                continue
            for side in range(1 + mirrored):
                gap = gaps[side]
                gap[:] = 0
                for k in range(right_boxes.shape[2]):
                    middle = -right_boxes[leaf, 0, k] if side else right_boxes[leaf, 0, k]
                    half, values = right_boxes[leaf, 1, k], left[a, k]
                    for c in range(len(gap)):
                        gap[c] += max(abs(values[c] - middle) - half, np.float32(0)) ** 2
            for c in range(LEAF):
                limit = mine[a - first, c]
                rows[held], starts[held], limits[held] = a * LEAF + c, a * size + c, limit
                held += min(gaps[0, c], gaps[int(mirrored), c]) <= 2 * max(limit, their_widest)

        for p in range(0, held, DOT_ROWS):
            mark_near_sketches(
                left, starts, limits, p, right, leaf * size, theirs, depth, mirrored, marks
            )
            for r in range(min(DOT_ROWS, held - p)):
                count = emit(marks[r], rows[p + r], leaf * LEAF, same, out, count)
    return unit, count


@kernel(inline="always")
def _largest(values: np.ndarray) -> float:
    most = values[0]
    for k in range(len(values)):
        most = max(most, values[k])
    return most
