"""Finds the row that names a table's columns. `kinds` is what the rows far below it hold."""

import math
import re
from itertools import pairwise

from mspp_dask.data.columns import IDENTIFIER
from mspp_dask.data.tables.cells import kind_of, kind_of_column, to_number
from mspp_dask.data.tables.rows import Row, RowError

SURELY_ORDERED = 8  # So many numbers in rising order are hardly chance.


def tally(row: Row, kinds: str) -> tuple[int, int]:
    """How many numbers and how many words a row has in the columns that hold numbers."""
    found = [kind_of(cell) for cell, kind in zip(row.cells, kinds, strict=False) if kind in "if"]
    return found.count("i") + found.count("f"), found.count("t")


def find_header(rows: list[Row], kinds: str, source: str, certain: bool) -> Row | None:
    """The last full row of words above the first full row of numbers, or else that row itself."""
    width, used = len(kinds), len(kinds) - kinds.count(" ")
    if not set(kinds) & set("if"):
        return next((row for row in rows if row.filled >= used - 1 and not row.marked), None)
    worded: list[Row] = []
    first = None
    for row in rows:
        numbers, words = tally(row, kinds)
        if numbers >= max(1, words) and len(row.cells) == width and not row.marked:
            first = first or row
            if row.filled > 2 or used <= 2:  # A `key, value` line above the table fills two cells.
                break
        elif (
            (words >= max(1, numbers) or (len(row.cells) < width and not numbers))
            and _could_name_columns(row, width, used)
            and "t" in map(kind_of, row.cells)
        ):
            worded.append(row)
            first = None
    top = worded[-1] if worded else None
    if first and (top is None or top.filled < min(2, used) or top.marked):
        below = [row for row in rows if row.line > first.line and len(row.cells) == width]
        if (certain and top is None) or (below and _is_header(first, below, kinds, source)):
            return first
    for above, lower in pairwise(worded[-2:]):
        if above.line == lower.line - 1 and not above.marked and above.filled >= lower.filled:
            columns = zip(lower.cells, kinds, strict=False)
            k = next((k for k, (cell, kind) in enumerate(columns) if cell and kind in "if"), 0)
            raise RowError(
                source,
                lower.line,
                f", column {k + 1}: {lower.cells[k][:40]!r} is not a number, and line "
                f"{above.line} could name the columns as well as this one. Correct or remove one "
                f"of them, or give --header {lower.line}.",
            )
    return top


def _could_name_columns(row: Row, width: int, used: int) -> bool:
    if row.marked:  # As in `#CHROM`, or what `numpy.savetxt` writes.
        return row.cells[0].startswith("#") and len(row.cells) == width and row.filled >= used
    return row.filled >= min(used - 1, max(3, used // 2))


def _counts(cells: list[str]) -> bool:
    return any(cells == [str(k + start) for k in range(len(cells))] for start in (0, 1))


def _is_header(first: Row, below: list[Row], kinds: str, source: str) -> bool:
    """Whether a first row with numbers in it is a header, as of years or of pandas' 0, 1, 2."""
    cells, corner, named = first.cells, first.cells[0], kinds[0] == "t"
    headings = [corner, *(cell for cell, kind in zip(cells, kinds, strict=True) if kind == "t")]
    leading = [row.cells[0] for row in below]
    if any(map(IDENTIFIER.fullmatch, headings)):
        return True
    if not corner and all(leading) and (named or _counts(leading)):
        return True
    if named and re.search(r"\d", corner):
        return False
    positions = [k for k, kind in enumerate(kinds) if kind in "if"]

    def steps(row: Row) -> set[float]:
        numbers = (to_number(row.cells[k], ".") for k in positions)
        return {b - a for a, b in pairwise(math.nan if x is None else x for x in numbers)}

    def rises(row: Row) -> bool:
        return all(step > 0 for step in steps(row))

    if len({cells[k] for k in positions}) < max(2, len(positions)):
        return False
    others = [row.cells[k] for row in below for k in positions]
    fractions = sum("." in cell or "," in cell for cell in others)
    unlike = all(cells[k].isdecimal() for k in positions) and 2 * fractions > len(others)
    counted = cells[positions[0]] == "0" and _counts([cells[k] for k in positions])
    if len(positions) == 2:
        return counted and unlike and len(below) > 4
    long = len(positions) >= SURELY_ORDERED
    ordered = rises(first) and (long or (named and len(positions) > 3 and len(steps(first)) == 1))
    if unlike and (counted or (named and rises(first))):
        return True
    if (counted or ordered or (named and unlike)) and not all(map(rises, below)):
        raise RowError(
            source,
            first.line,
            " holds numbers that may be values, or may name the columns. "
            "Give --header no for the first or --header yes for the second.",
        )
    return False


def column_names(top: Row, body: list[Row], width: int, source: str) -> list[str]:
    """A name for each of `width` columns."""
    names = [top.cells[0].lstrip("# ") if top.marked else top.cells[0], *top.cells[1:]]
    while len(names) > width and not names[-1]:
        names.pop()
    if len(names) == width - 1 and body:
        if not any(row.cells[-1] for row in body):
            return [*names, ""]
        # R leaves out the heading of its row names. They never repeat, as halves of 1,5 would.
        leading = [row.cells[0] for row in body]
        kind = kind_of_column(leading)
        if len(set(leading)) == len(body) and (
            kind == "t" or _counts(leading) or (kind == "i" and width > 2)
        ):
            return ["", *names]
    if len(names) != width:
        raise RowError(
            source,
            top.line,
            f" names {len(names)} columns, but the rows below have {width}. "
            "Check --separator and --decimal, or give the right line with --header.",
        )
    return names
