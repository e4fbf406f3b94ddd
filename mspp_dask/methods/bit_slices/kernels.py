"""Kernels that cut rows of bits into slices, and that reject pairs by counting in them.

`slices[t, k]` is a mask of the points of tile t that *lack* bit k. One more slice, of zeros, pads
the lists of bits. A counter for each point of a tile is kept in *planes*, one mask for each binary
digit. It starts at the complement of the number of bits that the point may lack, so that it
overflows when the point lacks more.
"""

import numpy as np

from mspp_dask.methods.tiles.kernels import LEAVES, TILE, emit
from mspp_dask.simd.jit import kernel
from mspp_dask.simd.masks import MASK_WORDS, is_full, load_mask, repeated, store_mask
from mspp_dask.simd.scalars import lowest_bit, prefetch
from mspp_dask.simd.vectors import LEAF

GROUP = 8  # The slices that are added between two looks at the counters.
MOST_PLANES, MOST_FETCHED = 12, 8
MOST_LISTED = 2**MOST_PLANES - GROUP  # A row's further bits are not counted, which rejects less.


@kernel
def cut_slices(rows: np.ndarray, order: np.ndarray, slices: np.ndarray) -> None:
    """Transpose the complement of `rows[order]`, 64 by 64 bits. The padding lacks every bit."""
    square = np.empty((LEAF, rows.shape[1]), np.uint64)
    for leaf in range(len(slices) * LEAVES):
        for r in range(LEAF):
            place = leaf * LEAF + r
            row = rows[order[min(place, len(order) - 1)]]
            for k in range(len(row)):
                square[r, k] = ~row[k] if place < len(order) else ~np.uint64(0)
        step, low = 32, np.uint64(2**32 - 1)
        while step:  # Swap the two quarters off the diagonal, in ever smaller squares.
            shift = np.uint64(step)
            for r in range(LEAF):
                for k in range(0 if r & step else rows.shape[1]):
                    unequal = ((square[r, k] >> shift) ^ square[r + step, k]) & low
                    square[r, k] ^= unequal << shift
                    square[r + step, k] ^= unequal
            step >>= 1
            low ^= low << np.uint64(step)
        for k in range(rows.shape[1]):
            for r in range(LEAF):
                slices[leaf // LEAVES, 64 * k + r, leaf % LEAVES] = square[r, k]


@kernel
def _list_bits(tile: np.ndarray, rarest: np.ndarray, lists: np.ndarray) -> None:
    """List, for each point of a tile, where the slices of its set bits start, rarest first."""
    sizes = np.zeros(TILE, np.int64)
    for k in rarest:
        for leaf in range(LEAVES):
            points = ~tile[k, leaf]
            while points:
                r = leaf * LEAF + lowest_bit(points)
                points &= points - np.uint64(1)
                if sizes[r] < MOST_LISTED:
                    lists[r, sizes[r]] = k * MASK_WORDS
                    sizes[r] += 1
    for r in range(TILE):
        for k in range(sizes[r], sizes[r] + GROUP):
            lists[r, k] = (len(tile) - 1) * MASK_WORDS


@kernel
def _slot_of(
    a: int, left: np.ndarray, rarest: np.ndarray, lists: np.ndarray, listed: np.ndarray
) -> int:
    """Return where the lists of left tile `a` are. If need be, they replace the lowest tile's."""
    lowest = 0
    for slot in range(len(listed)):
        if listed[slot] == a:
            return slot
        lowest = slot if listed[slot] < listed[lowest] else lowest
    _list_bits(left[a], rarest, lists[lowest])
    listed[lowest] = a
    return lowest


@kernel(inline="always")
def _may_lack(limit: float, relative: bool, mine: int, theirs: int) -> int:
    """Return how many of a row's `mine` set bits a close row with `theirs` may lack."""
    distance = limit * (mine + theirs) if relative else limit
    return min(int((distance + mine - theirs) / 2 + 2) - 2, mine, MOST_LISTED)


@kernel
def _allowances(
    limits: np.ndarray, relative: bool, mine: int, theirs: np.ndarray, planes: np.ndarray
) -> int:
    """Write to `planes` what the points of a tile may lack by their limits, and return the most."""
    allowed, most = np.zeros(TILE, np.int64), -1
    for c in range(len(limits)):
        count = _may_lack(limits[c], relative, mine, theirs[c])
        allowed[c], most = max(count, 0), max(count, most)
    planes[:] = 0
    for p in range(MOST_PLANES):
        for leaf in range(LEAVES if most >> p > 0 else 0):
            word, some = 0, allowed[leaf * LEAF : (leaf + 1) * LEAF]
            for c in range(len(some)):
                word |= (some[c] >> p & 1) << c
            planes[p, leaf] = word
    return most


@kernel(inline="always")
def _add(x, y, z):  # type: ignore[no-untyped-def]
    """Return the low and the high digit of the sum of three masks."""
    odd = x ^ y
    return odd ^ z, (x & y) | (odd & z)


@kernel(inline="always")
def _start_counters(allowed: int, theirs: np.ndarray, digits: int, start: np.ndarray) -> None:
    """Set `start` to the complement of the larger of `allowed` and each point's own allowance."""
    larger = repeated(0)
    for p in range(digits):
        larger = _add(load_mask(theirs, p * MASK_WORDS), repeated((allowed >> p & 1) - 1), larger)[
            1
        ]
    for p in range(digits):
        mine, own = repeated(-(allowed >> p & 1)), load_mask(theirs, p * MASK_WORDS)
        store_mask(start, p * MASK_WORDS, mine ^ (larger & (mine ^ own)) ^ repeated(-1))


@kernel(inline="always")
def _add_two(ones, tile, bits, k):  # type: ignore[no-untyped-def]
    return _add(ones, load_mask(tile, bits[np.uint64(k)]), load_mask(tile, bits[np.uint64(k + 1)]))


@kernel
def _count_lacking(
    tile: np.ndarray, bits: np.ndarray, first: int, stop: int, counters: np.ndarray, digits: int
) -> bool:
    """Add the slices `bits[first:stop]`, and tell whether some point's counter does not overflow.

    `counters[0]` has the planes to start from. The mask of overflows is left in `counters[1, 0]`.
    """
    ones, twos = load_mask(counters, 0), load_mask(counters, MASK_WORDS)
    fours, over, source = load_mask(counters, 2 * MASK_WORDS), repeated(0), 0
    k = first
    while (k < stop) & (not is_full(over)):  # With a second exit, Numba would count references.
        ones, a = _add_two(ones, tile, bits, k)
        ones, b = _add_two(ones, tile, bits, k + 2)
        twos, c = _add(twos, a, b)
        ones, a = _add_two(ones, tile, bits, k + 4)
        ones, b = _add_two(ones, tile, bits, k + 6)
        twos, d = _add(twos, a, b)
        fours, carry = _add(fours, c, d)
        for p in range(3, digits):
            plane = load_mask(counters, source + p * MASK_WORDS)
            store_mask(counters, (MOST_PLANES + p) * MASK_WORDS, plane ^ carry)
            carry = carry & plane
        over, source, k = over | carry, MOST_PLANES * MASK_WORDS, k + GROUP
    store_mask(counters, MOST_PLANES * MASK_WORDS, over)
    return not is_full(over)


@kernel
def filter_slices(
    left: np.ndarray,
    right: np.ndarray,
    left_ones: np.ndarray,
    right_ones: np.ndarray,
    rarest: np.ndarray,
    lists: np.ndarray,
    listed: np.ndarray,
    relative: bool,
    left_limits: np.ndarray,
    right_limits: np.ndarray,
    absolute: bool,
    same: bool,
    visits: np.ndarray,
    strip: int,
    out: np.ndarray,
    enough: int,
) -> tuple[int, int]:
    """Pass the pairs that may be within the limit of either point.

    A limit is a Hamming distance, which if `relative` is a share of the set bits of both rows. The
    numbers of those ascend within each tile. Here a strip is one left leaf against the right tile.
    `lists` keeps the output of `_list_bits` for the few left tiles in `listed`, between calls too.
    """
    width, count = lists.shape[2], 0
    bits, theirs = lists.reshape(-1), np.zeros((MOST_PLANES, MASK_WORDS), np.int64)
    counters = np.zeros((2, MOST_PLANES, MASK_WORDS), np.int64)
    while strip < len(visits) * LEAVES and count < enough:
        a, b = visits[strip // LEAVES, 0], visits[strip // LEAVES, 1]
        # Each row fetches some slices of the next tile, which is too large to arrive on demand.
        after = visits[min(strip // LEAVES + 1, len(visits) - 1), 1]
        fetched = min(right.shape[1] // TILE, MOST_FETCHED) * MASK_WORDS * (after != b)
        ahead, slot = after * right[0].size, -1
        tile, their_ones = right[b], right_ones[b * TILE : (b + 1) * TILE]
        their_limits = right_limits[b * TILE : (b + 1) * TILE]
        ones, limit, allowed, most, digits = -1, -1.0, -1, -1, 3
        for r in range(strip % LEAVES * LEAF, TILE):
            if r % LEAF == 0 and count >= enough:
                break
            strip, row = strip + (r % LEAF == 0), a * TILE + r
            if row >= len(left_ones):
                continue
            own = left_limits[min(row, len(left_limits) - 1)]
            own = max(own, right_limits[0]) if len(right_limits) == 1 else own
            if left_ones[row] != ones and len(right_limits) > 1:
                most = _allowances(their_limits, relative, left_ones[row], their_ones, theirs)
            if left_ones[row] != ones or own != limit:
                ones, limit, digits = left_ones[row], own, 3
                allowed = _may_lack(limit, relative, ones, their_ones[0])
                while max(allowed, most) >> digits > 0:
                    digits += 1
                _start_counters(max(allowed, 0), theirs, digits, counters)
            if max(allowed, most) < 0:
                continue
            if slot < 0:
                slot = _slot_of(a, left, rarest, lists, listed)
            for k in range(r * fetched, (r + 1) * fetched, MASK_WORDS):
                prefetch(right, ahead + k)
            first = (slot * TILE + r) * width
            if _count_lacking(tile, bits, first, first + min(ones, MOST_LISTED), counters, digits):
                for leaf in range(LEAVES):
                    column = b * TILE + leaf * LEAF
                    if not (same and column + LEAF <= row):
                        count = emit(~counters[1, 0, leaf], row, column, same, out, count)
    return strip, count
