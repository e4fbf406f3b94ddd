"""Takes one column of text from a table."""

from mspp_dask.io.columns import find_column
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.tables.header import find_header
from mspp_dask.io.tables.rows import Table, first_rows, line_error, stripped


def cells_of_column(table: Table, column: str | int, options: ReadSettings) -> list[str | None]:
    """The cells of a column as they stand, with None for empty ones."""
    head = first_rows(stripped(table.rows(strict=False)), options.header_line)
    _, header, first_line = find_header(head, table.path, options, column)
    position, width = find_column(header, column), len(header)
    found = []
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
        found.append(row.cells[position] or None)
    return found
