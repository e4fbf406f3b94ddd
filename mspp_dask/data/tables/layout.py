"""Works out from a table's first rows where its matrix lies, and reads rows accordingly."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from mspp_dask.data.columns import IDENTIFIER, Roles, assign_roles, listed
from mspp_dask.data.matrix import Matrix
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.tables.cells import (
    MISSING,
    TWO_READINGS,
    find_decimal,
    has_bare_fractions,
    is_number,
    kind_of,
    kind_of_column,
    to_number,
)
from mspp_dask.data.tables.headers import column_names, find_header, tally
from mspp_dask.data.tables.rows import Row, RowError, empty_table
from mspp_dask.errors import InputError

TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
VECTOR = re.compile(r"\[\s*-?\d+\.\d[-+\deE.,\s]*\]")
_AS_NAN = dict.fromkeys(MISSING, "nan")


@dataclass(frozen=True)
class Layout:
    source: str
    first_line: int  # Of the data.
    decimal: str
    roles: Roles
    unused: list[int]  # Columns with no name, and no value in the first rows.
    fractional: set[int]  # Columns in which 1,234 may be a slip for 1.234, or the reverse.
    lone_words: dict[
        int, Row
    ]  # Columns that are labels by one word in the first rows, and its row.

    def parse(self, rows: Iterable[Row]) -> Matrix:
        """The matrix in some rows of the data."""
        roles, width = self.roles, len(self.roles.header)
        values, labels = [], []
        for row in rows:
            if row.is_comment(width) or (width > 1 and row.cells == [""]):
                continue
            cells = row.cells if len(row.cells) == width else self._fit(row)
            if self.unused and any(cells[k] for k in self.unused):
                fault = " has a value in a column with no name. Name it, or give --columns."
                raise RowError(self.source, row.line, fault)
            values.append(self._numbers([cells[k] for k in roles.values], row.line))
            labels.append([cells[k] for k in roles.labels])
        return roles.matrix(
            np.array(values, np.float64).reshape(len(values), len(roles.values)),
            list(np.array(labels, object).reshape(len(labels), len(roles.labels)).T),
            in_memory=True,
        )

    def finish(self, pieces: Iterable[Matrix]) -> Iterator[Matrix]:
        """All pieces of the table, checked, less a last row that is named as their total."""
        pieces = iter(pieces)
        last = next(pieces)
        for piece in pieces:
            if piece.shape[0]:
                yield self._checked(last)
                last = piece
        columns = [*last.labels.values(), *([] if last.names is None else [last.names])]
        if last.shape[0] and any(TOTAL.fullmatch(str(column[-1])) for column in columns):
            note = "Left out the last row, which is named as a total."
            last = replace(last.part(0, last.shape[0] - 1), notes=(*last.notes, note))
        yield self._checked(last)

    def _checked(self, piece: Matrix) -> Matrix:
        for k, row in self.lone_words.items():
            if any(map(is_number, set(piece.labels[self.roles.header[k]].tolist()))):
                self._number(row.cells[k], k, row.line)  # Raises: the word was a stray one.
        return piece

    def _fit(self, row: Row) -> list[str]:
        width = len(self.roles.header)
        lacking = range(len(row.cells), width)
        if any(row.cells[width:]) or not set(lacking) <= set(self.unused):
            raise RowError(
                self.source,
                row.line,
                f" has {len(row.cells)} cell{'s' * (len(row.cells) > 1)}, but the table has "
                f"{width} columns. Mend or remove that line, or check --separator and --header.",
            )
        return row.cells[:width] + [""] * len(lacking)

    def _numbers(self, cells: list[str], line: int) -> Sequence[float]:
        text = "\0".join(cells)
        if "_" not in text and (self.decimal == "." or "." not in text):  # `float` accepts 309_1.
            plain = cells if self.decimal == "." else text.replace(",", ".").split("\0")
            with suppress(ValueError):
                return list(map(float, map(_AS_NAN.get, plain, plain)))
        return [self._number(*each, line) for each in zip(cells, self.roles.values, strict=True)]

    def _number(self, cell: str, k: int, line: int) -> float:
        number, name = to_number(cell, self.decimal), self.roles.header[k]
        if number is None:
            fault = (
                f"is not a number{' with a decimal comma' * (self.decimal == ',')}. Correct it, or "
                f"leave it empty if it is missing. If the column holds labels, give --skip-columns "
                f"{name or k}." + " If the line is a header, give --header yes." * (line == 1)
            )
        elif k in self.fractional and self.decimal not in cell and TWO_READINGS.fullmatch(cell):
            fault = (
                "has another mark than the numbers above it. Correct it, or give "
                f"--decimal {self.decimal} to read it as thousands."
            )
        else:
            return number
        place = f", column {k + 1}{f' ({name})' * bool(name)}"
        raise RowError(self.source, line, f"{place}: {cell[:40]!r} {fault}")


def find_layout(rows: list[Row], source: str, options: ReadSettings) -> Layout:
    gaps, rows = rows, _without_preface([row for row in rows if row.filled], source, options)
    is_gct = gaps[0].cells[0] == "#1.2"
    kinds = _kinds_below(rows)
    width = len(kinds)
    if options.header_line is None:
        top = find_header(rows, kinds, source, certain=options.header == "yes")
    else:
        top = next((row for row in rows if row.line == options.header_line), None)
        if options.header_line and top is None:
            raise InputError(f"Line {options.header} of {source} is empty. Check --header.")
    first_line = _first_line(gaps[gaps.index(rows[0]) :], top, kinds)
    body = [row for row in rows if row.line >= first_line and len(row.cells) == width]
    body = [row for row in body if not row.is_comment(width)]
    header = column_names(top, body, width, source) if top else [""] * width
    columns = _columns(body, width)
    # Without a header, an empty column is one of missing values, unless it is at an edge.
    blank = [k for k in range(width) if not header[k] and not any(columns[k])]
    unused = [k for k in blank if top or k in (0, width - 1)]
    index = 0 if top and not header[0] and 0 not in unused else None
    found = list(map(kind_of_column, columns))
    for k in [k for k, kind in enumerate(found) if kind == " " and k not in unused]:
        found[k] = "t" if IDENTIFIER.fullmatch(header[k]) else "e"
    roles = assign_roles(header, "".join(found).replace("e", "f"), options, index)
    decimal = options.decimal or find_decimal([columns[k] for k in roles.values], source)
    fractional = {k for k in roles.values if has_bare_fractions(columns[k], decimal)}
    if all(found[k] != "f" for k in roles.values):  # Nothing has shown what a mark means.
        fractional = set(roles.values)
    guessed = [k for k in roles.guessed if header[k]]
    for k in guessed:
        cell = columns[k][0] if body else ""
        if VECTOR.fullmatch(cell) and cell.count(".") > max(2, len(roles.values)):
            raise InputError(
                f"In {source}, the column {header[k]!r} holds vectors as text. Save the table as "
                f"Parquet with them as lists, or give --skip-columns {header[k]} to do without."
            )
    words = {k: [row for row in body if row.cells[k] not in MISSING] for k in guessed}

    notes = [*roles.notes, *["No line names the columns."] * (top is None)]
    if above := (top.line if top else first_line) - 1:
        notes.append(f"Passed over {above:,} line{'s' * (above > 1)} above the table.")
    if body and (empty := [k for k in roles.values if found[k] == "e"]):
        notes.append(f"No value in the first {len(body):,} rows of {listed(header, empty)}.")
    notes += ["Read commas as decimal marks."] * (decimal == ",")
    return Layout(
        source,
        first_line,
        decimal,
        replace(roles, notes=(" ".join(notes),), genes="points" if is_gct else roles.genes),
        unused if options.columns is None else [],
        set() if options.decimal else fractional,
        {k: rows[0] for k, rows in words.items() if len(rows) == 1 < len(body)},
    )


def _columns(rows: list[Row], width: int) -> list[tuple[str, ...]]:
    return list(zip(*(row.cells for row in rows), strict=True)) or [()] * width


def _without_preface(rows: list[Row], source: str, options: ReadSettings) -> list[Row]:
    version = rows[0].cells[0] if rows and options.header_line is None else None
    if version == "#1.3":
        raise InputError(f"{source} is in GCT 1.3, which is not supported. Save it as GCT 1.2.")
    rows = rows[2:] if version == "#1.2" else rows  # GCT's version, and its shape.
    if not rows:
        raise empty_table(source)
    return rows


def _kinds_below(rows: list[Row]) -> str:
    """What each column holds in the later rows, which are past any title or header."""
    plain = [row for row in rows if not row.marked]
    numeric = [row for row in plain if any(map(is_number, row.cells))]
    numeric = numeric or [row for row in rows if not row.is_comment(len(row.cells))] or rows
    later = numeric[len(numeric) // 2 :]
    width = Counter(len(row.cells) for row in reversed(later)).most_common(1)[0][0]
    later = [row for row in later if len(row.cells) == width]
    return "".join(map(kind_of_column, _columns(later, width)))


def _first_line(rows: list[Row], top: Row | None, kinds: str) -> int:
    """Where the data starts: under the header and any row of dashes for units, or under titles."""
    if top is not None:
        under = next((row for row in rows if row.line == top.line + 1), None)
        dashes = under and len(kinds) > 1 and set("".join(under.cells)) == {"-"}
        return top.line + 1 + bool(dashes)
    for row in rows:
        title = row.filled == 1 and kind_of(row.cells[0]) == "t" and len(kinds) > 1
        fits = len(row.cells) == len(kinds) and not tally(row, kinds)[1]
        if not (title or row.is_comment(len(kinds))) and (fits or tally(row, kinds)[0]):
            return row.line
    return rows[0].line
