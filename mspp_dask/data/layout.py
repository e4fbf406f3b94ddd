"""Finds the matrix in a table of cells, from its first rows: under titles, beside labels."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mspp_dask.data.cells import find_decimal, kind_of, kind_of_column, to_number
from mspp_dask.data.columns import IDENTIFIER, Roles, assign_roles, listed
from mspp_dask.data.matrix import Matrix, check_limits
from mspp_dask.data.options import ReadSettings
from mspp_dask.errors import InputError

COMMENT_MARKS = ("#", "!", "```")
TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)


class Row(NamedTuple):
    line: int  # From 1.
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def marked(self) -> bool:
        """Whether it starts as a comment does. A header or a row's name may do so too."""
        return self.cells[0].startswith(COMMENT_MARKS)


class RowError(InputError):
    """A fault in one row. `line` counts from the start of the rows that were being read."""

    def __init__(self, source: str, line: int, fault: str) -> None:
        super().__init__(source, line, fault)

    def __str__(self) -> str:
        return "{}, line {}{}".format(*self.args)

    def after(self, lines: int) -> "RowError":
        source, line, fault = self.args
        return RowError(source, line + lines, fault)


@dataclass(frozen=True)
class Layout:
    source: str
    first_line: int  # Of the data.
    decimal: str
    roles: Roles
    unused: list[int]  # Columns with no name, and no value in the first rows.

    def parse(self, rows: Iterable[Row]) -> Matrix:
        """The matrix in some rows of the data."""
        roles, width = self.roles, len(self.roles.header)
        values, labels = [], []
        for row in rows:
            cells = row.cells
            if row.marked and (len(cells) < width or not any(map(_is_number, cells[1:]))):
                if cells[0] != "#N/A" and (width > 1 or not cells[0].startswith("#")):
                    continue
                if cells[0][:2] in ("#", "# "):
                    continue
            if len(cells) != width:
                cells = self._fit(row)
            if self.unused and any(cells[k] for k in self.unused):
                raise RowError(
                    self.source,
                    row.line,
                    " has a value in a column with no name. Name it, or give --columns.",
                )
            values.append(self._numbers([cells[k] for k in roles.values], row.line))
            labels.append([cells[k] for k in roles.labels])
        return roles.matrix(
            np.array(values, np.float64).reshape(len(values), len(roles.values)),
            list(np.array(labels, object).reshape(len(labels), len(roles.labels)).T),
            in_memory=True,
        )

    def _fit(self, row: Row) -> list[str]:
        width = len(self.roles.header)
        lacking = range(len(row.cells), width)
        if any(row.cells[width:]) or not set(lacking) <= set(self.unused):
            raise RowError(
                self.source,
                row.line,
                f" has {len(row.cells)} cells, but the table has {width} columns. "
                "Mend or remove that line, or check --separator and --header.",
            )
        return row.cells[:width] + [""] * len(lacking)

    def _numbers(self, cells: list[str], line: int) -> Sequence[float | None]:
        if self.decimal == "." and "_" not in "".join(cells):  # `float` would accept 309_1.
            try:
                return list(map(float, cells))
            except ValueError:
                pass
        numbers = [to_number(cell, self.decimal) for cell in cells]
        if None in numbers:
            at = numbers.index(None)
            k = self.roles.values[at]
            name = self.roles.header[k]
            raise RowError(
                self.source,
                line,
                f", column {k + 1}{f' ({name})' * bool(name)}: {cells[at][:40]!r} is not a number"
                f"{' with a decimal comma' * (self.decimal == ',')}. Correct it, or leave it "
                f"empty if it is missing. If the column holds labels, give --skip-columns {name or k}.",
            )
        return numbers


def tidy(rows: Iterable[tuple[int, list[str]]]) -> Iterator[Row]:
    """Strip the cells, and drop empty rows."""
    for line, cells in rows:
        stripped = list(map(str.strip, cells))
        if any(stripped) or cells == [""]:  # A lone pair of quotes is a gap in a series.
            yield Row(line, stripped)


def find_layout(rows: list[Row], source: str, options: ReadSettings) -> Layout:
    """Work out the layout of a table from its first rows."""
    if options.header_line is None and rows and rows[0].cells[0] == "#1.2":
        rows = rows[2:]  # GCT's version and shape.
    elif rows and rows[0].cells[0] == "#1.3":
        raise InputError(f"{source} is in GCT 1.3, which is not supported. Save it as GCT 1.2.")
    if not rows:
        raise InputError(f"{source} is empty. Check the step that wrote it.")
    plain = [row for row in rows if not row.marked]
    numeric = [row for row in plain if any(map(_is_number, row.cells))] or plain or rows
    later = numeric[len(numeric) // 2 :]
    width = Counter(len(row.cells) for row in later).most_common(1)[0][0]
    later = [row for row in later if len(row.cells) == width]
    kinds = _kinds(later, width)
    if options.header_line is None:
        top = _find_header(rows, kinds, source, options.header == "yes")
    else:
        top = next((row for row in rows if row.line == options.header_line), None)
        if options.header_line and top is None:
            raise InputError(f"Line {options.header_line} of {source} is empty. Check --header.")
    if top is not None:
        first_line = top.line + 1
    else:
        first_line = next((row for row in plain if _tally(row, kinds)[0]), rows[0]).line
        for row in reversed([row for row in plain if row.line < first_line]):
            if len(row.cells) != width or _tally(row, kinds)[1] or row.cells[0]:
                break
            first_line = row.line  # Every value in it is missing.
    body = [row for row in rows if row.line >= first_line and len(row.cells) == width]
    body = [row for row in body if not row.marked] or body
    header, index = _column_names(top, body, width, source)
    if body:
        kinds = _kinds(body, width)
    else:
        kinds = "".join("t" if IDENTIFIER.fullmatch(name) else " " for name in header)
    # Without a header, an empty column is one of missing values, unless it is at an edge.
    blank = [k for k in range(width) if not header[k] and not any(row.cells[k] for row in body)]
    unused = [k for k in blank if top is not None or k in (0, width - 1)]
    kinds = "".join(" " if k in unused else kind.replace(" ", "f") for k, kind in enumerate(kinds))
    if index is not None and index in unused:
        index = None
    roles = assign_roles(header, kinds, options, index)
    check_limits(0, len(roles.values) * (options.points != "columns"), source)
    decimal = options.decimal or find_decimal(
        (row.cells[k] for row in body for k in roles.values), source
    )
    notes = ["No line names the columns."] * (top is None)
    if (above := (top.line if top else first_line) - 1) > 0:
        notes.append(f"Passed over {above:,} line{'s' * (above > 1)} above the table.")
    notes += ["Read commas as decimal marks."] * (decimal == ",")
    roles = replace(roles, notes=(" ".join([*roles.notes, *notes]),))
    return Layout(source, first_line, decimal, roles, unused * (options.columns is None))


def without_total(pieces: Iterable[Matrix]) -> Iterator[Matrix]:
    """The pieces of a table, less a last row that is named as their total."""
    last = None
    for piece in pieces:
        if last is None or piece.shape[0]:
            if last is not None:
                yield last
            last = piece
    assert last is not None
    columns = [*last.labels.values(), *([] if last.names is None else [last.names])]
    if last.shape[0] and any(TOTAL.fullmatch(column[-1]) for column in columns):
        note = "Left out the last row, which is named as a total."
        last = replace(last.part(0, last.shape[0] - 1), notes=(*last.notes, note))
    yield last


def _is_number(cell: str) -> bool:
    return kind_of(cell) in "if"


def _kinds(rows: list[Row], width: int) -> str:
    return "".join(kind_of_column([row.cells[k] for row in rows]) for k in range(width))


def _tally(row: Row, kinds: str) -> tuple[int, int]:
    """How many numbers and how many words a row has in the columns that hold numbers."""
    found = [kind_of(cell) for cell, kind in zip(row.cells, kinds, strict=False) if kind in "if"]
    return found.count("i") + found.count("f"), found.count("t")


def _find_header(rows: list[Row], kinds: str, source: str, certain: bool) -> Row | None:
    """The last full row of words above the first full row of numbers."""
    width = len(kinds)
    used = width - kinds.count(" ")
    candidates: list[Row] = []
    first = None
    for row in rows:
        numbers, words = _tally(row, kinds)
        # Titles and `key, value` lines fill two cells at most.
        full = row.filled >= min(used - 1, max(3, used // 2))
        if numbers and not row.marked and len(row.cells) == width and numbers >= words:
            first = first or row
            if row.filled > 2 or used <= 2:
                first = row if candidates and candidates[-1].line > first.line else first
                break
        elif (
            full and row.filled and (words or not set(kinds) & set("if") or len(row.cells) < width)
        ):
            if row.marked and (
                len(row.cells) < width or row.filled < used or row.cells[0][0] != "#"
            ):
                continue
            if any(kind_of(cell) == "t" for cell in row.cells) and numbers <= words:
                candidates.append(row)
                first = None
            if not set(kinds) & set("if"):
                return row
    top = candidates[-1] if candidates else None
    if first and (top is None or top.filled < min(2, used) or top.marked):
        below = [row for row in rows if row.line > first.line and len(row.cells) == width]
        if (certain and top is None) or _names_columns(first, below, kinds, source):
            return first
    if len(candidates) > 1 and top:
        above = candidates[-2]
        if above.line == top.line - 1 and not above.marked and above.filled >= max(top.filled, 1):
            words_at = [k for k, cell in enumerate(top.cells[:width]) if kinds[k] in "if" and cell]
            raise RowError(
                source,
                top.line,
                f" has words such as {listed(top.cells, words_at or [0], 1)} where numbers belong, "
                f"as has line {above.line}, so either may name the columns. "
                f"Remove one of them, or give --header {top.line}.",
            )
    return top


def _names_columns(first: Row, below: list[Row], kinds: str, source: str) -> bool:
    """Whether a first row with numbers in it is a header, as of years or of pandas' 0, 1, 2."""
    cells, corner = first.cells, first.cells[0]
    if not below:
        return False
    if any(
        kind == "t" and IDENTIFIER.fullmatch(cell) for cell, kind in zip(cells, kinds, strict=True)
    ):
        return True
    leading = [row.cells[0] for row in below]
    counting = leading in ([str(k + start) for k in range(len(below))] for start in (0, 1))
    if IDENTIFIER.fullmatch(corner) or (
        not corner and all(leading) and (kinds[0] == "t" or counting)
    ):
        return True
    positions = [k for k, kind in enumerate(kinds) if kind in "if"]
    values = [to_number(cells[k], ".") for k in positions]
    numbers = [value for value in values if value is not None and math.isfinite(value)]
    if len(numbers) < max(2, len(values)) or len(set(numbers)) < len(numbers):
        return False
    if kinds[0] == "t" and re.search(r"\d", corner):
        return False  # Named like the other rows.
    others = [row.cells[k] for row in below for k in positions]
    whole = all(cells[k].isdecimal() for k in positions)
    unlike = whole and 2 * sum("." in cell or "," in cell for cell in others) > len(others)
    steps = {after - before for before, after in pairwise(numbers)}
    pandas = whole and numbers[0] == 0 and steps == {1}
    if len(numbers) == 2:
        return pandas and unlike and len(below) > 4
    ordered = min(steps) > 0 and (len(steps) == 1 or len(numbers) > 7)
    if unlike and (pandas or (ordered and kinds[0] == "t")):
        return True
    if (
        pandas
        or (kinds[0] == "t" and unlike)
        or (ordered and len(numbers) > 7 - 4 * (kinds[0] == "t"))
    ):
        rising = (
            all(a < b for a, b in pairwise(to_number(row.cells[k], ".") or 0 for k in positions))
            for row in below
        )
        if not all(rising):
            raise RowError(
                source,
                first.line,
                " holds numbers that may be values, or may name the columns. "
                f"Give --header no for the first or --header yes for the second.",
            )
    return False


def _column_names(
    top: Row | None, body: list[Row], width: int, source: str
) -> tuple[list[str], int | None]:
    """The name of each column, and the column that names the rows if the header shows one."""
    if top is None:
        return [""] * width, None
    names = [top.cells[0].lstrip("# ") if top.marked else top.cells[0], *top.cells[1:]]
    while len(names) > width and not names[-1]:
        names.pop()
    if len(names) == width - 1 and body and not any(row.cells[-1] for row in body):
        names.append("")
    elif len(names) == width - 1 and len({row.cells[0] for row in body}) == len(body):
        names.insert(0, "")  # R leaves out the heading of its row names, which never repeat.
    if len(names) != width:
        raise RowError(
            source,
            top.line,
            f" names {len(names)} columns, but the rows below have {width}. "
            "Check --separator and --decimal, or give the right line with --header.",
        )
    return names, None if names[0] else 0
