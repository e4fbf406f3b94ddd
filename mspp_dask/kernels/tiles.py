"""All-pairs filters over tiles: Hamming distances, and lower bounds from sketches.

Points lie in *leaves* of LEAF, an array `(leaves, values, LEAF)`, and LEAVES leaves make a tile.
`visits` lists pairs of tiles. A *unit* is one visit's left tile against one of its right leaves.
A filter starts at `unit`, writes the positions of passing pairs to `out`, and stops between units
once it has `enough`. It returns the next unit and the count. Padding may pass.
"""

import numpy as np

from mspp_dask.kernels.coarse import RUN_WORDS, add_coarse_dots
from mspp_dask.kernels.compiler import kernel
from mspp_dask.kernels.dots import add_dots, mark_near_sketches
from mspp_dask.kernels.encode import ROUNDING
from mspp_dask.kernels.hamming import mark_codes_in_leaf
from mspp_dask.kernels.scalars import lowest_bit, popcount
from mspp_dask.kernels.vectors import CODE_ROWS, DOT_ROWS, LEAF, SLAB

LEAVES = 8
TILE = LEAVES * LEAF
# Products of float32 cannot tell apart squares below about this share of the squared norms.
TIGHT = np.float32(1e-3)
HALVING = np.float32(0.70718)  # A little above the root of a half.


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
                left, start, right, column, words, mine, own, theirs, mirrored, marks
            ):
                for r in range(CODE_ROWS):
                    count = emit(marks[r], row + r, leaf * LEAF, same, out, count)
    return unit, count


@kernel(inline="always")
def _box_gap(left: np.ndarray, a: int, right: np.ndarray, b: int, mirrored: bool) -> np.float32:
    """The squared distance between two boxes, each a middle and a half-width per coordinate."""
    plain = negated = np.float32(0)
    for k in range(left.shape[2]):
        reach = left[a, 1, k] + right[b, 1, k]
        plain += max(abs(left[a, 0, k] - right[b, 0, k]) - reach, np.float32(0)) ** 2
        negated += max(abs(left[a, 0, k] + right[b, 0, k]) - reach, np.float32(0)) ** 2
    return min(plain, negated) if mirrored else plain


@kernel(inline="always")
def _gaps_to_box(
    leaves: np.ndarray, leaf: int, boxes: np.ndarray, box: int, mirrored: bool, gaps: np.ndarray
) -> None:
    """Set `gaps[0]` to the squared distances from the points of a leaf to a box."""
    for side in range(1 + mirrored):
        gap = gaps[side]
        gap[:] = 0
        for k in range(boxes.shape[2]):
            middle = -boxes[box, 0, k] if side else boxes[box, 0, k]
            half, values = boxes[box, 1, k], leaves[leaf, k]
            for c in range(len(gap)):
                gap[c] += max(abs(values[c] - middle) - half, np.float32(0)) ** 2
    for c in range(LEAF * mirrored):
        gaps[0, c] = min(gaps[0, c], gaps[1, c])


@kernel(fastmath={"contract"})
def _differences(point: np.ndarray, leaf: np.ndarray, mirrored: bool, out: np.ndarray) -> None:
    """Set `out[0]` to at most half the squared distances of a point to those of a leaf."""
    sums, signs, largest = out[0], out[1], 0
    for k in range(len(point) * mirrored):
        largest = k if abs(point[k]) > abs(point[largest]) else largest
    # Mirrored the other way, a point is at least that largest coordinate away.
    most = point[largest] ** 2 if mirrored else np.float32(3e38)
    for c in range(len(sums)):
        opposed = mirrored & ((leaf[largest, c] < 0) != (point[largest] < 0))
        sums[c], signs[c] = 0, 1 - 2 * opposed
    for k in range(len(point)):
        value, values = point[k], leaf[k]
        for c in range(len(sums)):
            sums[c] += (signs[c] * values[c] - value) ** 2
    half = np.float32(0.5 - (len(point) + 4) * ROUNDING)
    for c in range(len(sums)):
        sums[c] = half * min(sums[c], most)


@kernel
def list_visits(mine: np.ndarray, turns: np.ndarray, lags: np.ndarray, tiles: int) -> np.ndarray:
    """Pair each of `mine` with those of the `tiles` that lie `lags` on, turned round by `turns`."""
    visits, count = np.empty((len(mine) * min(len(lags), tiles), 2), np.int32), 0
    for row in range(len(mine)):
        a, turn = mine[row], turns[row] % tiles
        for lag in lags:
            if 0 <= a + lag < tiles:
                b = a + lag + turn
                visits[count, 0], visits[count, 1] = a, b - tiles * (b >= tiles)
                count += 1
    return visits[:count]


@kernel(fastmath={"contract", "reassoc", "nsz"})
def tile_gaps(
    left: np.ndarray,
    right: np.ndarray,
    mine: np.ndarray,
    theirs: np.ndarray,
    visits: np.ndarray,
    mirrored: bool,
) -> np.ndarray:
    """For each visit, the usual square between the points of its tiles; -1 if none can be near.

    Each tile has a box, and in `mine` or `theirs` its largest radius and error.
    """
    usual = np.full(len(visits), -1, np.float32)
    for v in range(len(visits)):
        a, b = visits[v, 0], visits[v, 1]
        reach = 1.001 * (max(mine[a, 0], theirs[b, 0]) + mine[a, 1] + theirs[b, 1])
        if _box_gap(left, a, right, b, mirrored) > reach * reach:
            continue
        usual[v] = 0
        for k in range(left.shape[2]):
            widths = (left[a, 1, k] ** 2 + right[b, 1, k] ** 2) / 6
            usual[v] += (left[a, 0, k] - right[b, 0, k]) ** 2 + widths
    return usual


@kernel(inline="always")
def _reach(sketches: np.ndarray, leaf: int, radii: np.ndarray, out: np.ndarray) -> None:
    """Write each point's radius and error, scaled so that a square of them is half a square."""
    spread(radii, leaf * LEAF, out[0])
    for c in range(LEAF):
        out[0, c] *= HALVING
        out[1, c] = HALVING * sketches[leaf, -1, c]


@kernel(fastmath={"contract", "reassoc", "nnan", "nsz"})
def filter_sketches(
    left: np.ndarray,
    right: np.ndarray,
    left_boxes: np.ndarray,
    right_boxes: np.ndarray,
    fine: int,
    lower: np.ndarray,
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

    A sketch is `fine` coordinates, the norm of the rest, half its squared norm, any runs of coarse
    coordinates, and its error. Unless `lower` is empty, it gets a bound on each pair's distance.
    """
    words, count, loaded = left.shape[1], 0, -1
    size, marks = words * LEAF, np.zeros(DOT_ROWS, np.int64)
    mine, widest = np.zeros((LEAVES, 2, LEAF), np.float32), np.zeros((LEAVES, 2), np.float32)
    theirs, gaps = np.zeros((2, LEAF), np.float32), np.zeros((2, LEAF), np.float32)
    rows, starts = np.zeros(TILE + DOT_ROWS, np.int64), np.zeros(TILE + DOT_ROWS, np.int64)
    reach, near = np.zeros((TILE + DOT_ROWS, 2), np.float32), np.zeros(LEAF, np.int32)
    tail_step = LEAF if words > min(fine, SLAB) + 3 else 0  # Without tails, one block of zeros.
    tails = np.zeros(TILE * tail_step + (2 * DOT_ROWS + 1) * LEAF, np.float32)
    tails = tails[-np.int64(tails.ctypes.data) // 4 % 16 :]  # Starts on a cache line.
    squares, tails = tails[: DOT_ROWS * LEAF], tails[DOT_ROWS * LEAF :]
    while unit < len(visits) * LEAVES and count < enough:
        first, stop, leaf = open_unit(visits, unit, len(left), same)
        unit += 1
        if leaf >= len(right):
            continue
        if first != loaded:
            loaded = first
            for a in range(min(LEAVES, len(left) - first)):
                _reach(left, first + a, left_radii, mine[a])
                widest[a, 0], widest[a, 1] = _largest(mine[a, 0]), _largest(mine[a, 1])
        _reach(right, leaf, right_radii, theirs)
        radius, error = _largest(theirs[0]), _largest(theirs[1])

        # List the left points that are near enough to the right leaf's box.
        held = 0
        for a in range(first, stop):
            radii, errors = mine[a - first, 0], mine[a - first, 1]
            most = max(widest[a - first, 0], radius) + widest[a - first, 1] + error
            if _box_gap(left_boxes, a, right_boxes, leaf, mirrored) > 2 * most * most:
                continue
            reaching = radius
            if radius > 2 * widest[a - first, 0]:  # Often that of an outlier, far from this box.
                _gaps_to_box(right, leaf, left_boxes, a, mirrored, gaps)
                reaching, slack = np.float32(0), widest[a - first, 1] + error
                for c in range(LEAF):
                    limit = theirs[0, c] + slack
                    within = gaps[0, c] <= (limit + limit) * limit
                    reaching = max(reaching, theirs[0, c] if within else np.float32(0))
            _gaps_to_box(left, a, right_boxes, leaf, mirrored, gaps)
            gap = gaps[0]
            for c in range(len(near)):
                limit = max(radii[c], reaching) + errors[c] + error
                near[c] = gap[c] <= (limit + limit) * limit
            for c in range(LEAF):
                slot = np.uint64(held)
                rows[slot], starts[slot] = a * LEAF + c, a * size + c
                reach[slot, 0], reach[slot, 1] = radii[c], errors[c]
                held += near[c]

        # Deep sketches go a slab at a time, so that the right leaf's stays in the cache.
        column = leaf * size
        for k in range((held + DOT_ROWS) * tail_step):
            tails[k] = 0
        for k in range(SLAB, fine, SLAB):
            slab, depth = k * LEAF, min(SLAB, fine - k)
            for p in range(0, held, DOT_ROWS):
                add_dots(
                    left, starts, p, slab, LEAF, right, column + slab, depth, tails, p * LEAF, LEAF
                )
        for k in range(fine + 2, words - 1, RUN_WORDS):
            length = min(RUN_WORDS, words - 1 - k)
            for p in range(0, held, DOT_ROWS):
                add_coarse_dots(left, starts, p, right, column, k * LEAF, length, tails)
        for p in range(0, held, DOT_ROWS):
            mark_near_sketches(
                left, starts, reach, p, right, column, theirs, min(fine, SLAB), fine * LEAF,
                tails, p * tail_step, mirrored, marks, squares,
            )  # fmt: skip
            for r in range(min(DOT_ROWS, held - p)):
                if not marks[r]:
                    continue
                a, own = rows[p + r] // LEAF, rows[p + r] % LEAF
                if popcount(marks[r]) > 4 and reach[p + r, 0] ** 2 < TIGHT * left[a, fine + 1, own]:
                    _differences(left[a, :fine, own], right[leaf], mirrored, gaps)
                    kept = 0
                    for c in range(LEAF):
                        square = squares[r * LEAF + c] = max(squares[r * LEAF + c], gaps[0, c])
                        limit = max(reach[p + r, 0], theirs[0, c]) + reach[p + r, 1] + theirs[1, c]
                        kept |= (square <= limit * limit) << c
                    marks[r] &= kept
                before, count = count, emit(marks[r], rows[p + r], leaf * LEAF, same, out, count)
                for e in range(before, count if len(lower) else 0):
                    c = out[1, e] % LEAF
                    distance = np.sqrt(max(squares[r * LEAF + c], np.float32(0)))
                    lower[e] = (distance - reach[p + r, 1] - theirs[1, c]) / HALVING
    return unit, count


@kernel(inline="always")
def _largest(values: np.ndarray) -> float:
    most = values[0]
    for k in range(len(values)):
        most = max(most, values[k])
    return most
