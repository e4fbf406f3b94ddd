"""Kernels that reject pairs of reduced points by bounding boxes, and then by their distance."""

import numpy as np

from mspp_dask.methods.tiles.kernels import LEAVES, TILE, emit, open_strip, spread
from mspp_dask.simd.dots import add_dots, mark_near_points
from mspp_dask.simd.jit import kernel
from mspp_dask.simd.quantised import RUN_WORDS, add_quantised_dots
from mspp_dask.simd.scalars import popcount
from mspp_dask.simd.vectors import DOT_ROWS, LEAF, ROUNDING, SLAB
from mspp_dask.spaces.dense.kernels import TIGHT

HALVING = np.float32(0.70718)  # A little above the root of a half.


@kernel(inline="always")
def _box_distance(
    left: np.ndarray, a: int, right: np.ndarray, b: int, absolute: bool
) -> np.float32:
    """The squared distance between two boxes, each a middle and a half-width per coordinate."""
    plain = negated = np.float32(0)
    for k in range(left.shape[2]):
        reach = left[a, 1, k] + right[b, 1, k]
        plain += max(abs(left[a, 0, k] - right[b, 0, k]) - reach, np.float32(0)) ** 2
        negated += max(abs(left[a, 0, k] + right[b, 0, k]) - reach, np.float32(0)) ** 2
    return min(plain, negated) if absolute else plain


@kernel(inline="always")
def _distances_to_box(
    leaves: np.ndarray, leaf: int, boxes: np.ndarray, box: int, absolute: bool, scratch: np.ndarray
) -> None:
    """Set `scratch[0]` to the squared distances from the points of a leaf to a box."""
    for side in range(1 + absolute):
        to_box = scratch[side]
        to_box[:] = 0
        for k in range(boxes.shape[2]):
            middle = -boxes[box, 0, k] if side else boxes[box, 0, k]
            half, values = boxes[box, 1, k], leaves[leaf, k]
            for c in range(len(to_box)):
                to_box[c] += max(abs(values[c] - middle) - half, np.float32(0)) ** 2
    for c in range(LEAF * absolute):
        scratch[0, c] = min(scratch[0, c], scratch[1, c])


@kernel(fastmath={"contract"})
def _differences(point: np.ndarray, leaf: np.ndarray, absolute: bool, out: np.ndarray) -> None:
    """Set `out[0]` to at most half the squared distances of a point to those of a leaf."""
    sums, signs, largest = out[0], out[1], 0
    for k in range(len(point) * absolute):
        largest = k if abs(point[k]) > abs(point[largest]) else largest
    # Negated the other way, a point is at least that largest coordinate away.
    most = point[largest] ** 2 if absolute else np.float32(3e38)
    for c in range(len(sums)):
        opposed = absolute & ((leaf[largest, c] < 0) != (point[largest] < 0))
        sums[c], signs[c] = 0, 1 - 2 * opposed
    for k in range(len(point)):
        value, values = point[k], leaf[k]
        for c in range(len(sums)):
            sums[c] += (signs[c] * values[c] - value) ** 2
    half = np.float32(0.5 - (len(point) + 4) * ROUNDING)
    for c in range(len(sums)):
        sums[c] = half * min(sums[c], most)


@kernel(fastmath={"contract", "reassoc", "nsz"})
def tile_distances(
    left: np.ndarray,
    right: np.ndarray,
    mine: np.ndarray,
    theirs: np.ndarray,
    visits: np.ndarray,
    absolute: bool,
) -> np.ndarray:
    """Return for each visit the typical squared distance of its pairs, or -1 if none is near.

    Each tile has a box, and in `mine` or `theirs` its largest radius and error.
    """
    usual = np.full(len(visits), -1, np.float32)
    for v in range(len(visits)):
        a, b = visits[v, 0], visits[v, 1]
        reach = 1.001 * (max(mine[a, 0], theirs[b, 0]) + mine[a, 1] + theirs[b, 1])
        if _box_distance(left, a, right, b, absolute) > reach * reach:
            continue
        usual[v] = 0
        for k in range(left.shape[2]):
            widths = (left[a, 1, k] ** 2 + right[b, 1, k] ** 2) / 6
            usual[v] += (left[a, 0, k] - right[b, 0, k]) ** 2 + widths
    return usual


@kernel(inline="always")
def _reach(points: np.ndarray, leaf: int, radii: np.ndarray, out: np.ndarray) -> None:
    """Write each point's radius and error, scaled so that a square of them is half a square."""
    spread(radii, leaf * LEAF, out[0])
    for c in range(LEAF):
        out[0, c] *= HALVING
        out[1, c] = HALVING * points[leaf, -1, c]


@kernel(fastmath={"contract", "reassoc", "nnan", "nsz"})
def filter_by_bound(
    left: np.ndarray,
    right: np.ndarray,
    left_boxes: np.ndarray,
    right_boxes: np.ndarray,
    fine: int,
    lower: np.ndarray,
    left_radii: np.ndarray,
    right_radii: np.ndarray,
    absolute: bool,
    same: bool,
    visits: np.ndarray,
    strip: int,
    out: np.ndarray,
    enough: int,
) -> tuple[int, int]:
    """Pass the pairs whose reduced points are within the radius of either point.

    `spaces/dense/pca_bound.py` gives their layout, with `fine` coordinates in float32. Unless
    `lower` is empty, it receives a lower bound on the distance of each pair that passes.
    """
    words, count, loaded = left.shape[1], 0, -1
    size, marks = words * LEAF, np.zeros(DOT_ROWS, np.int64)
    mine, widest = np.zeros((LEAVES, 2, LEAF), np.float32), np.zeros((LEAVES, 2), np.float32)
    theirs, scratch = np.zeros((2, LEAF), np.float32), np.zeros((2, LEAF), np.float32)
    rows, starts = np.zeros(TILE + DOT_ROWS, np.int64), np.zeros(TILE + DOT_ROWS, np.int64)
    reach, near = np.zeros((TILE + DOT_ROWS, 2), np.float32), np.zeros(LEAF, np.int32)
    tail_step = LEAF if words > min(fine, SLAB) + 3 else 0  # Without tails, one block of zeros.
    tails = np.zeros(TILE * tail_step + (2 * DOT_ROWS + 1) * LEAF, np.float32)
    tails = tails[-np.int64(tails.ctypes.data) // 4 % 16 :]  # Starts on a cache line.
    squares, tails = tails[: DOT_ROWS * LEAF], tails[DOT_ROWS * LEAF :]
    while strip < len(visits) * LEAVES and count < enough:
        first, stop, leaf = open_strip(visits, strip, len(left), same)
        strip += 1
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
            if _box_distance(left_boxes, a, right_boxes, leaf, absolute) > 2 * most * most:
                continue
            reaching = radius
            if radius > 2 * widest[a - first, 0]:  # Often that of an outlier, far from this box.
                _distances_to_box(right, leaf, left_boxes, a, absolute, scratch)
                reaching, slack = np.float32(0), widest[a - first, 1] + error
                for c in range(LEAF):
                    limit = theirs[0, c] + slack
                    within = scratch[0, c] <= (limit + limit) * limit
                    reaching = max(reaching, theirs[0, c] if within else np.float32(0))
            _distances_to_box(left, a, right_boxes, leaf, absolute, scratch)
            to_box = scratch[0]
            for c in range(len(near)):
                limit = max(radii[c], reaching) + errors[c] + error
                near[c] = to_box[c] <= (limit + limit) * limit
            for c in range(LEAF):
                slot = np.uint64(held)
                rows[slot], starts[slot] = a * LEAF + c, a * size + c
                reach[slot, 0], reach[slot, 1] = radii[c], errors[c]
                held += near[c]

        # Many coordinates go a slab at a time, so that the right leaf's stays in the cache.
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
                add_quantised_dots(left, starts, p, right, column, k * LEAF, length, tails)
        for p in range(0, held, DOT_ROWS):
            mark_near_points(
                left, starts, reach, p, right, column, theirs, min(fine, SLAB), fine * LEAF,
                tails, p * tail_step, absolute, marks, squares,
            )  # fmt: skip
            for r in range(min(DOT_ROWS, held - p)):
                if not marks[r]:
                    continue
                a, own = rows[p + r] // LEAF, rows[p + r] % LEAF
                if popcount(marks[r]) > 4 and reach[p + r, 0] ** 2 < TIGHT * left[a, fine + 1, own]:
                    _differences(left[a, :fine, own], right[leaf], absolute, scratch)
                    kept = 0
                    for c in range(LEAF):
                        square = squares[r * LEAF + c] = max(squares[r * LEAF + c], scratch[0, c])
                        limit = max(reach[p + r, 0], theirs[0, c]) + reach[p + r, 1] + theirs[1, c]
                        kept |= (square <= limit * limit) << c
                    marks[r] &= kept
                before, count = count, emit(marks[r], rows[p + r], leaf * LEAF, same, out, count)
                for e in range(before, count if len(lower) else 0):
                    c = out[1, e] % LEAF
                    distance = np.sqrt(max(squares[r * LEAF + c], np.float32(0)))
                    lower[e] = (distance - reach[p + r, 1] - theirs[1, c]) / HALVING
    return strip, count


@kernel(inline="always")
def _largest(values: np.ndarray) -> float:
    most = values[0]
    for k in range(len(values)):
        most = max(most, values[k])
    return most
