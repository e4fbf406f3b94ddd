"""Kernels that improve lists of near points, by the distance between quantised points.

A *table* has a row for each point, with its entries in ascending order. An *entry* holds the bits
of half a squared distance in float32 above the position of the other point, so entries sort by
distance. A kernel writes only the rows that it is given, and what it writes to one row does not
depend on the others.
"""

from typing import Any

import numpy as np

from mspp_dask.simd.bytes import byte_square, mark_near_bytes
from mspp_dask.simd.jit import kernel
from mspp_dask.simd.scalars import LOW, lowest_bit, prefetch
from mspp_dask.simd.vectors import DOT_ROWS, LEAF

EMPTY = 0x7F800000 << 32 | 2**31 - 1  # Nobody, at an infinite distance.
BATCH = 8 * DOT_ROWS  # Rows that share one load of a leaf.

_inlined = kernel(no_cpython_wrapper=True, allocates=False, forceinline=True)


@_inlined
def _entry(square: Any, position: int) -> Any:
    return np.int64(np.float32(max(square, np.float32(0))).view(np.int32)) << 32 | position


@_inlined
def _limit(table: np.ndarray, row: int) -> np.float32:
    return np.int32(table[row, -1] >> 32).view(np.float32)


@_inlined
def _insert(table: np.ndarray, row: int, entry: int) -> int:
    """Put an entry in its place, once. Returns the place, or the width if nothing changed."""
    width, place = table.shape[1], 0
    if entry >= table[row, width - 1]:
        return width
    for k in range(width):
        place += table[row, k] < entry
    if table[row, place] == entry:
        return width
    for k in range(width - 1, place, -1):
        table[row, np.uint64(k)] = table[row, np.uint64(k - 1)]
    table[row, place] = entry
    return place


@kernel
def search_cells(
    points: np.ndarray,
    visitors: np.ndarray,
    bounds: np.ndarray,
    leaves: np.ndarray,
    edges: np.ndarray,
    offset: int,
    table: np.ndarray,
) -> None:
    """Offer the members of each cell to the rows of `table` that visit it.

    Cell c has the positions from `edges[c]` to `edges[c + 1]` in `leaves`, with any others that
    share a leaf with them. Its visitors are `visitors[bounds[c]:bounds[c + 1]]`, which are rows of
    `points` and of `table`. Row r is never offered position `r + offset`, which is itself.
    """
    words = points.shape[1]
    starts, limits = np.zeros(BATCH, np.int64), np.zeros(BATCH, np.float32)
    marks, squares = np.zeros(DOT_ROWS, np.int64), np.zeros((DOT_ROWS, LEAF), np.float32)
    nothing = np.full(LEAF, -np.inf, np.float32)
    for cell in range(len(edges) - 1):
        for top in range(bounds[cell], bounds[cell + 1], BATCH):
            held = min(BATCH, bounds[cell + 1] - top)
            for p in range(held):
                starts[p], limits[p] = visitors[top + p] * words, _limit(table, visitors[top + p])
                for k in range(0, words + 15, 16):
                    prefetch(points, starts[p] + k)
            for leaf in range(edges[cell] // LEAF, -(-edges[cell + 1] // LEAF)):
                column = leaf * words * LEAF
                for p in range(0, held, DOT_ROWS):
                    mark_near_bytes(
                        points, starts, limits, p, 1, leaves, column, nothing, words, marks, squares
                    )
                    for r in range(min(DOT_ROWS, held - p)):
                        row, near = visitors[top + p + r], marks[r]
                        while near:
                            c = lowest_bit(near)
                            near &= near - 1
                            position = leaf * LEAF + c
                            if position < edges[-1] and position != row + offset:
                                _insert(table, row, _entry(squares[r, c], position))
                                limits[p + r] = _limit(table, row)


@kernel
def add_reverse(lists: np.ndarray, start: int, table: np.ndarray) -> None:
    """Offer each point to those that it lists. `table` has the rows of the points from `start`."""
    for point in range(len(lists)):
        for k in range(lists.shape[1]):
            entry = lists[point, k]
            row = (entry & LOW) - start
            if 0 <= row < len(table):
                _insert(table, row, entry & ~LOW | point)


@kernel
def explore(
    points: np.ndarray, graph: np.ndarray, start: int, expansions: int, table: np.ndarray
) -> None:
    """Search `graph` best first from each of the points from `start` on, and fill `table`.

    So many times, the search takes the nearest point whose neighbours it has not yet met.
    """
    words, degree = points.shape[1], graph.shape[1]
    beam = np.empty((1, max(table.shape[1], expansions)), np.int64)
    fresh, width = np.empty(degree + 1, np.int64), beam.shape[1]
    # For the current row r, a point has 2r + 1 here once it is met, and 2r + 2 once expanded.
    stamps = np.zeros(len(points), np.uint32)
    for row in range(len(table)):
        point, met, cursor = start + row, 2 * row + 1, 0
        beam[:], stamps[point] = EMPTY, met
        for k in range(degree):
            if graph[point, k] != EMPTY:
                stamps[graph[point, k] & LOW] = met
                if k < width:
                    beam[0, k] = graph[point, k]
        for _ in range(expansions):
            while cursor < width and beam[0, cursor] != EMPTY:
                if stamps[beam[0, cursor] & LOW] == met:
                    break
                cursor += 1
            if cursor == width or beam[0, cursor] == EMPTY:
                break
            nearest, count = beam[0, cursor] & LOW, 0
            stamps[nearest] = met + 1
            for k in range(degree):
                if graph[nearest, k] == EMPTY:
                    break
                other = graph[nearest, k] & LOW
                fresh[count], stamp = other, stamps[other]
                count += stamp < met
                stamps[other] = max(stamp, np.uint32(met))
            for k in range(count):
                for word in range(0, words + 15, 16):
                    prefetch(points, fresh[k] * words + word)
            for k in range(count):
                square = byte_square(points, point * words, fresh[k] * words, words)
                cursor = min(cursor, _insert(beam, 0, _entry(square, fresh[k])))
        for k in range(table.shape[1]):
            table[row, k] = beam[0, k]
