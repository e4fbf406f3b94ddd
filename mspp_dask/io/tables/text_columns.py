"""Reads the cells of a table as text, where a column of text is wanted and not a matrix."""

from collections.abc import Iterator

from mspp_dask.io.columns import find_column
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.tables.header import find_header
from mspp_dask.io.tables.rows import Table, first_rows, line_error, stripped


def whole_rows(
    table: Table, column: str | int, options: ReadSettings
) -> tuple[list[str], Iterator[list[str]]]:
    """Return the header of a table that has this `column` of text, and its rows as they stand."""
    head = first_rows(stripped(table.rows(strict=False)), options.header_line)
    _, header, first_line = find_header(head, table.path, options, column)
    position, width = find_column(header, column), len(header)

    def rows() -> Iterator[list[str]]:
        for row in table.rows(first_line):
            empty = not "".join(row.cells).strip() and (width > 1 or row.cells != [""])
            if empty or (row.marked and len(row.cells) < width):
                continue
            if len(row.cells) <= position or any(row.cells[width:]):
                raise line_error(
                    table.path,
                    row.line,
                    f" has {len(row.cells)} cells, but the header has {width}. "
                    "Put quotes around text that holds the separator, or check --separator.",
                )
            yield row.cells if len(row.cells) == width else (row.cells + [""] * width)[:width]

    return header, rows()


def cells_of_column(table: Table, column: str | int, options: ReadSettings) -> list[str | None]:
    """Return the cells of a column as they stand, with None for empty ones."""
    header, rows = whole_rows(table, column, options)
    position = find_column(header, column)
    return [cells[position] or None for cells in rows]
