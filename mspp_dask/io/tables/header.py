"""Finds the row that names a table's columns.

`kinds` has a letter for each column, as from `kind_of_column`, judged well below any header.
"""

import math
import re
from collections import Counter
from itertools import pairwise

from mspp_dask.errors import InputError
from mspp_dask.io.cells import VECTOR, is_number, kind_of, kind_of_column, to_number
from mspp_dask.io.columns import IDENTIFIER
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.tables.rows import Row, columns_of, empty_table, line_error

SURELY_ORDERED = 8  # So many numbers in rising order are hardly chance.


def find_header(
    rows: list[Row], source: str, options: ReadSettings, column: str | int | None = None
) -> tuple[Row | None, list[str], int]:
    """Find the header among a table's first rows, given any `column` of text that is wanted.

    Returns the header's row or None, a heading for each column, and the first line of the data.
    """
    plain = [_simplified(row, options.missing_words) for row in rows]
    if not (filled := [row for row in plain if row.filled]):
        raise empty_table(source)
    kinds = _column_kinds(filled, numbers_expected=column is None)
    if (line := options.header_line) is None:
        top = _guess_header(filled, kinds, source, options.header == "yes", column)
        line = top.line if top else 0
    top = next((row for row in rows if row.line == line), None)
    if line and top is None:
        raise InputError(f"Line {line} of {source} is empty. Check --header.")
    first_line, width = _first_line(plain, top, kinds), len(kinds)
    body = data_rows(rows, first_line, width)
    return top, _headings(top, body, width, source) if top else [""] * width, first_line


def data_rows(rows: list[Row], first_line: int, width: int) -> list[Row]:
    """The rows from `first_line` on that have the table's width and are not comments."""
    full = (row for row in rows if row.line >= first_line and len(row.cells) == width)
    return [row for row in full if not row.is_comment(width)]


def _simplified(row: Row, missing_words: tuple[str, ...]) -> Row:
    """The row with a number for each vector, and NA for the user's words for missing values."""
    if not missing_words and "[" not in "".join(row.cells):
        return row
    cells = ["NA" if x in missing_words else "0.5" if VECTOR.match(x) else x for x in row.cells]
    return row._replace(cells=cells)


def _column_kinds(rows: list[Row], numbers_expected: bool) -> str:
    """What each column holds in the later half of the rows, which is past any title or header."""
    numeric = [row for row in rows if not row.marked and any(map(is_number, row.cells))]
    uncommented = [row for row in rows if not row.is_comment(len(row.cells))]
    data = (numbers_expected and numeric) or uncommented or rows
    later = data[len(data) // 2 :]
    width = Counter(len(row.cells) for row in reversed(later)).most_common(1)[0][0]
    later = [row for row in later if len(row.cells) == width]
    return "".join(map(kind_of_column, columns_of(later, width)))


def _first_line(rows: list[Row], top: Row | None, kinds: str) -> int:
    """Where the data starts: under the header and any row of dashes for units, or under titles."""
    if top is not None:
        below = [row for row in rows if row.line > top.line]
        dashes = bool(below) and len(kinds) > 1 and set("".join(below[0].cells)) == {"-"}
        return next((row.line for row in below[dashes:]), top.line + 1 + dashes)
    for row in rows:
        numbers, words = _tally(row, kinds)
        title = row.filled == 1 and kind_of(row.cells[0]) == "t" and len(kinds) > 1
        fits = len(row.cells) == len(kinds) and not words
        if not (title or row.is_comment(len(kinds))) and (fits or numbers):
            return row.line
    return rows[0].line


def _tally(row: Row, kinds: str) -> tuple[int, int]:
    """How many numbers and how many words a row has in the columns that hold numbers."""
    found = [kind_of(cell) for cell, kind in zip(row.cells, kinds, strict=False) if kind in "if"]
    return found.count("i") + found.count("f"), found.count("t")


def _guess_header(
    rows: list[Row], kinds: str, source: str, certain: bool, column: str | int | None
) -> Row | None:
    """The last full row of words above the first full row of numbers, or else that row itself."""
    width, used = len(kinds), len(kinds) - kinds.count(" ")
    if isinstance(column, str) and not column.isdecimal():
        named = (row for row in rows if column.lower() in map(str.lower, row.cells))
        if found := next(named, None):
            return found
    if column is not None or not set(kinds) & set("if"):
        # Words cannot be told from headings, so only numbers show that a header is lacking.
        full = next((row for row in rows if row.filled >= used - 1 and not row.marked), None)
        if full is None or not _tally(full, kinds)[0]:
            return full
    worded: list[Row] = []
    first = None
    for row in rows:
        numbers, words = _tally(row, kinds)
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
            raise line_error(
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


def _is_count_up(cells: list[str]) -> bool:
    """Whether the cells are 0, 1, 2, ... or 1, 2, 3, ..."""
    return any(cells == [str(k + start) for k in range(len(cells))] for start in (0, 1))


def _is_header(first: Row, below: list[Row], kinds: str, source: str) -> bool:
    """Whether a first row with numbers in it is a header, as of years or of pandas' 0, 1, 2."""
    cells, corner, named = first.cells, first.cells[0], kinds[0] == "t"
    headings = [corner, *(cell for cell, kind in zip(cells, kinds, strict=True) if kind == "t")]
    leading = [row.cells[0] for row in below]
    if not corner and all(leading) and (named or _is_count_up(leading)):
        return True
    positions = [k for k, kind in enumerate(kinds) if kind in "if"]

    def steps(row: Row) -> set[float]:
        numbers = (to_number(row.cells[k], ".") for k in positions)
        return {b - a for a, b in pairwise(math.nan if x is None else x for x in numbers)}

    def rises(row: Row) -> bool:
        return all(step > 0 for step in steps(row))

    ambiguous = line_error(
        source,
        first.line,
        " holds numbers that may be values, or may name the columns. "
        "Give --header no for the first or --header yes for the second.",
    )
    if any(map(IDENTIFIER.fullmatch, headings)):
        # Among word vectors, `name` and `id` are words like any other.
        unordered = len({step > 0 for step in steps(first)}) > 1
        if unordered and all(kind_of(cells[k]) == "f" for k in positions):
            raise ambiguous
        return True
    if named and re.search(r"\d", corner):
        return False
    if len({cells[k] for k in positions}) < max(2, len(positions)):
        return False
    others = [row.cells[k] for row in below for k in positions]
    fractions = sum("." in cell or "," in cell for cell in others)
    unlike = all(cells[k].isdecimal() for k in positions) and 2 * fractions > len(others)
    counted = cells[positions[0]] == "0" and _is_count_up([cells[k] for k in positions])
    if len(positions) == 2:
        return counted and unlike and len(below) > 4
    long = len(positions) >= SURELY_ORDERED
    ordered = rises(first) and (long or (named and len(positions) > 3 and len(steps(first)) == 1))
    if unlike and (counted or (named and rises(first))):
        return True
    if (counted or ordered or (named and unlike)) and not all(map(rises, below)):
        raise ambiguous
    return False


def _headings(top: Row, body: list[Row], width: int, source: str) -> list[str]:
    """A heading for each of `width` columns."""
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
            kind == "t" or _is_count_up(leading) or (kind == "i" and width > 2)
        ):
            return ["", *names]
    if len(names) != width:
        raise line_error(
            source,
            top.line,
            f" names {len(names)} columns, but the rows below have {width}. "
            "Check --separator and --decimal, or give the right line with --header.",
        )
    return names
