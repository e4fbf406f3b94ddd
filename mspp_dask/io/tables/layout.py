"""Finds the matrix in a table from its first rows, and converts rows of cells to numbers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from mspp_dask.io.arrow import from_numpy, from_text, to_values
from mspp_dask.io.cells import (
    MISSING,
    TWO_READINGS,
    find_decimal,
    has_bare_fractions,
    is_number,
    kind_of_column,
    to_number,
)
from mspp_dask.io.columns import IDENTIFIER, listed
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.roles import SAMPLE_ROWS, Roles, find_roles
from mspp_dask.io.tables.conventions import MAXQUANT_NOTE, Gct, maxquant_intensities, read_preamble
from mspp_dask.io.tables.header import data_rows, find_header
from mspp_dask.io.tables.rows import Row, Table, columns_of, first_rows, line_error, stripped
from mspp_dask.io.tables.totals import without_total
from mspp_dask.io.values import EXACT_INTEGERS, check_exact

_TYPES = {"i": pa.int64(), "f": pa.float64(), " ": pa.float64(), "t": pa.string()}
_INTEGER = re.compile(r"[-+−]?[\d\s'’]+([.,]0*)?|[-+−]?\d+([.,]\d{3}){2,}")


@dataclass(frozen=True)
class Layout:
    """Where a table's matrix lies, and how its numbers are written."""

    source: str
    first_line: int  # Of the data.
    roles: Roles
    decimal: str
    missing: dict[str, str]  # Maps each spelling of a missing value to "nan".
    unused: list[int]  # Columns with no heading, and no value in the first rows.
    fractional: set[int]  # Columns in which 1,234 may be a slip for 1.234, or the reverse.
    one_word: dict[int, Row]  # Columns taken as labels because of a single word, and its first row.
    zero_is_missing: np.ndarray  # For each column of values.
    gct: Gct | None

    def convert(self, rows: Iterable[Row], line: int = 1) -> Matrix:
        """Convert rows of the data, from `line` on, cell by cell. Name the line of any fault."""
        roles, labels = self.roles, []
        values: list[Any] = []
        for row in self.records(rows):
            cells = [row.cells[k] for k in roles.values]
            values.append(cells[0] if roles.width else self.numbers(cells, row.line))
            labels.append([row.cells[k] for k in roles.labels])
        columns = list(np.array(labels, object).reshape(len(labels), len(roles.labels)).T)
        if roles.width:
            return self.matrix(self.vectors(from_text(values), line), columns)
        return self.matrix(np.array(values, float).reshape(-1, len(roles.values)), columns)

    def records(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The rows that are points, stripped, and each with a cell for every column."""
        width = len(self.roles.header)
        for row in stripped(rows):
            if row.is_comment(width):
                self._check_comment(row)
            elif row.filled or width == 1:
                yield self._fitted(row)

    def vectors(self, column: Any, line: int) -> np.ndarray:
        """Parse an Arrow column of vectors that are written as text, from `line` on."""
        batch = pa.RecordBatch.from_arrays([column], [self.roles.header[self.roles.values[0]]])
        return to_values(batch, self.roles.width, source=f"{self.source} (row 0 is line {line})")

    def matrix(self, values: np.ndarray, labels: Sequence[Any]) -> Matrix:
        if self.zero_is_missing.any():
            values = np.where(self.zero_is_missing & (values == 0), np.nan, values)
        return self.roles.matrix(values, labels, in_memory=True, decimal=self.decimal)

    def finish(self, pieces: Iterable[Matrix]) -> Iterator[Matrix]:
        """Apply the checks that need the whole table to its consecutive pieces."""
        count = 0
        for piece in without_total(pieces):
            count += piece.shape[0]
            for k, row in self.one_word.items():
                if any(map(is_number, set(piece.labels[self.roles.header[k]].tolist()))):
                    self._number(row.cells[k], k, row.line)  # Raises: the word is among numbers.
            yield piece
        if not count:
            yield self.convert([])  # A table without rows still has its columns.
        if self.gct:
            self.gct.check(count, "rows", self.gct.rows, self.source)

    def _check_comment(self, row: Row) -> None:
        roles = self.roles
        whole = len(row.cells) == len(roles.header) and 0 in roles.labels
        if whole and all(is_number(row.cells[k]) for k in roles.values):
            fault = " may be a comment or a point. Remove the line, or put its name in quotes."
            raise line_error(self.source, row.line, fault)

    def _fitted(self, row: Row) -> Row:
        width, found = len(self.roles.header), len(row.cells)
        if found != width:
            if any(row.cells[width:]) or not set(range(found, width)) <= set(self.unused):
                raise line_error(
                    self.source,
                    row.line,
                    f" has {found} cell{'s' * (found > 1)}, but the table has {width} columns. "
                    "Mend or remove that line, or check --separator and --header.",
                )
            row = row._replace(cells=row.cells[:width] + [""] * (width - found))
        if any(row.cells[k] for k in self.unused):
            fault = " has a value in a column with no name. Name it, or give --columns."
            raise line_error(self.source, row.line, fault)
        return row

    def numbers(self, cells: list[str], line: int) -> Sequence[float]:
        """Convert the cells of one row's values."""
        text = "\0".join(cells)
        if "_" not in text and (self.decimal == "." or "." not in text):  # `float` accepts 309_1.
            plain = cells if self.decimal == "." else text.replace(",", ".").split("\0")
            with suppress(ValueError):
                numbers = list(map(float, map(self.missing.get, plain, plain)))
                if not any(map(float(EXACT_INTEGERS).__le__, map(abs, numbers))):
                    return numbers
        return [self._number(*each, line) for each in zip(cells, self.roles.values, strict=True)]

    def _number(self, cell: str, k: int, line: int) -> float:
        number, name = to_number(self.missing.get(cell, cell), self.decimal), self.roles.header[k]
        place = f", column {k + 1}{f' ({name})' * bool(name)}"
        if number is None:
            fault = (
                f"is not a number{' with a decimal comma' * (self.decimal == ',')}. Correct it, or "
                "name it with --missing-values if it is missing. If the column holds labels, give "
                f"--skip-columns {name or k}."
            ) + " If the line is a header, give --header yes." * (line == 1)
        elif k in self.fractional and self.decimal not in cell and TWO_READINGS.fullmatch(cell):
            fault = (
                "has another mark than the numbers above it. Correct it, or give "
                f"--decimal {self.decimal} to read it as thousands."
            )
        else:
            if EXACT_INTEGERS <= abs(number) < np.inf and _INTEGER.fullmatch(cell):
                digits = re.sub(r"\D", "", cell.partition(self.decimal)[0])
                check_exact(np.array([int(digits)], object), f"{self.source}, line {line}{place}")
            return number
        raise line_error(self.source, line, f"{place}: {cell[:40]!r} {fault}")


def find_layout(table: Table, options: ReadSettings) -> Layout:
    source = table.path
    gct, rows = read_preamble(stripped(table.rows(strict=False)), source)
    head = first_rows(rows, options.header_line)
    if gct:
        options = replace(options, header=head[0].line)
    top, header, first_line = find_header(head, source, options)
    width = len(header)
    body = data_rows(head, first_line, width)
    columns = columns_of(body, width)
    missing = dict.fromkeys([*MISSING, *options.missing_words], "nan")
    if options.missing_words:
        columns = [tuple("NA" if x and x in missing else x for x in each) for each in columns]

    # Without a header, an empty column is one of missing values, unless it is at an edge.
    blank = [k for k in range(width) if not header[k] and not any(columns[k])]
    unused = [k for k in blank if top or k in (0, width - 1)]
    index = [0] if top and not header[0] and 0 not in unused else []
    kinds = list(map(kind_of_column, columns))
    types = [_TYPES[kind] for kind in kinds]
    for k in (k for k, kind in enumerate(kinds) if kind == " "):
        types[k] = pa.string() if IDENTIFIER.fullmatch(header[k]) else types[k]
    for k in unused:
        types[k] = pa.null()
    if index and not any(map(IDENTIFIER.fullmatch, header)):
        types[0] = pa.string()  # Even whole numbers name the rows, unless a column of IDs does.
    if gct:
        index = list(range(1 + gct.row_annotations))
        gct.check(width - len({*index, *unused}), "samples", gct.samples, source)

    def select(positions: Sequence[int]) -> Any:
        arrays = [_sample(columns[k][:SAMPLE_ROWS], types[k] == pa.string()) for k in positions]
        return pa.RecordBatch.from_arrays(arrays, [header[k] for k in positions])

    schema = pa.schema(zip(header, types, strict=True))
    roles = find_roles(schema, select, options, index=index, source=source)
    numeric = [] if roles.width else roles.values
    decimal = options.decimal or find_decimal([columns[k] for k in numeric], source)
    fractional = {k for k in numeric if has_bare_fractions(columns[k], decimal)}
    if all(kinds[k] != "f" for k in numeric):  # Nothing has shown what a mark means.
        fractional = set(numeric)
    one_word = {
        k: next(row for row in body if row.cells[k] in words)
        for k in roles.guessed
        if header[k] and len(body) > 1 and len(words := set(columns[k]) - MISSING) == 1
    }
    zero_is_missing = np.isin(roles.values, maxquant_intensities(header))

    notes = [*roles.notes, *["No line names the columns."] * (top is None)]
    if above := (top.line if top else first_line) - 1:
        notes.append(f"Passed over {above:,} line{'s' * (above > 1)} above the table.")
    if body and (empty := [k for k in numeric if kinds[k] == " "]):
        notes.append(f"No value in the first {len(body):,} rows of {listed(header, empty)}.")
    notes += ["Read commas as decimal marks."] * (decimal == ",")
    notes += [MAXQUANT_NOTE] * int(zero_is_missing.any())
    return Layout(
        source,
        first_line,
        replace(roles, notes=(" ".join(notes),), genes="points" if gct else roles.genes),
        decimal,
        missing,
        unused if options.columns is None else [],
        set() if options.decimal else fractional,
        one_word,
        zero_is_missing,
        gct,
    )


def _sample(cells: Sequence[str], is_text: bool) -> Any:
    """The first cells of a column as an Arrow array, by which `find_roles` judges it."""
    if is_text:
        return from_text(cells)
    with suppress(ValueError):
        return from_numpy(np.array([cell.replace(",", ".") or "nan" for cell in cells], float))
    numbers = (to_number(cell, ".") or to_number(cell, ",") for cell in cells)
    return from_numpy(np.array(list(numbers), float))
