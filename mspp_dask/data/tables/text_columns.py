"""Takes one column of text from a table of cells."""

from collections.abc import Iterable
from itertools import chain, islice

from mspp_dask.data.columns import find_column
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.tables.rows import Row, RowError, empty_table

MOST_LINES_ABOVE = 100


def cells_of_column(
    numbered: Iterable[tuple[int, list[str]]], column: str | int, source: str, options: ReadSettings
) -> list[str | None]:
    """The cells under the header as they stand, with None for empty ones."""
    rows = (Row(line, cells) for line, cells in numbered if cells == [""] or "".join(cells).strip())
    head = list(islice(rows, MOST_LINES_ABOVE + (options.header_line or 0)))
    if not head:
        raise empty_table(source)
    plain = [row for row in head if not row.marked] or head
    width = len(plain[-1].cells)
    if options.header_line is None:
        wanted = str(column).lower()
        named = (row for row in head if wanted in (cell.strip().lower() for cell in row.cells))
        full = (row for row in plain if row.filled > min(2, width - 2))
        top = next(chain(() if wanted.isdecimal() else named, full), plain[0])
    else:
        above = [row for row in head if row.line <= options.header_line]
        top = above[-1] if above else Row(0, [""] * width)
    short = len(top.cells) == width - 1 and all(
        len(row.cells) == width and row.cells[-1] for row in plain if row.line > top.line
    )
    header = [""] * short + [cell.strip() for cell in top.cells]
    position = find_column(header, column)
    found = []
    for row in chain(head, rows):
        if row.line <= top.line or (
            len(row.cells) < len(header) and (row.marked or not row.filled)
        ):
            continue
        if len(row.cells) <= position or any(row.cells[len(header) :]):
            raise RowError(
                source,
                row.line,
                f" has {len(row.cells)} cells, but the header has {len(header)}. "
                "Put quotes around text that holds the separator, or check --separator.",
            )
        found.append(row.cells[position] or None)
    return found
