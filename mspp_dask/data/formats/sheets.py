"""Spreadsheets, through python-calamine."""

from dataclasses import replace
from itertools import islice
from typing import Any

from mspp_dask.data.files import need, open_binary
from mspp_dask.data.matrix import Matrix
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.tables.layout import find_layout
from mspp_dask.data.tables.rows import empty_table, tidy
from mspp_dask.data.tables.text_columns import cells_of_column
from mspp_dask.errors import InputError, unknown

HEAD_CELLS = 50_000
HEAD_ROWS = 50


def read_sheet(path: str, options: ReadSettings) -> Matrix:
    name, table = _table(path, options)
    mark = options.decimal or "."
    cells = [(k, [_as_number(cell, mark) for cell in row]) for k, row in enumerate(table, 1)]
    rows = list(tidy(cells))
    height = (options.header_line or 0) + max(HEAD_ROWS, HEAD_CELLS // len(table[0]))
    layout = find_layout(list(islice(rows, height)), path, options)
    (matrix,) = layout.finish([layout.parse(row for row in rows if row.line >= layout.first_line)])
    return replace(matrix, notes=(f"Read the sheet {name!r}.", *matrix.notes))


def read_sheet_cells(path: str, column: str | int, options: ReadSettings) -> list[str | None]:
    rows = (list(map(_as_text, row)) for row in _table(path, options)[1])
    return cells_of_column(enumerate(rows, 1), column, path, options)


def _table(path: str, options: ReadSettings) -> tuple[str, list[list[Any]]]:
    """The name of the chosen sheet, and its rows."""
    with open_binary(path) as file:
        book = need("python_calamine", "excel").CalamineWorkbook.from_filelike(file)
    if options.array is not None and options.array not in book.sheet_names:
        raise unknown("sheet", options.array, book.sheet_names)
    names = book.sheet_names if options.array is None else [options.array]
    sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    sheets = {name: sheet for name, sheet in sheets.items() if sheet.height}
    if not sheets:
        raise empty_table(path)
    tables = {name: sheet.to_python(skip_empty_area=False) for name, sheet in sheets.items()}
    with_numbers = [
        name
        for name, table in tables.items()
        if sum(any(type(cell) in (int, float) for cell in row) for row in table) > 1
    ]
    name, *others = with_numbers or tables
    if others:
        raise InputError(
            f"{path} has several sheets: {', '.join([name, *others])}. Choose one with --array."
        )
    return name, tables[name]


def _as_text(cell: Any) -> str:
    return repr(cell).removesuffix(".0") if type(cell) is float else str(cell)


def _as_number(cell: Any, decimal: str) -> str:
    text = _as_text(cell)
    if type(cell) is not float:
        return text
    # A fourth decimal keeps 1.234 from being read as thousands.
    return (text + "0" * (text[-4:-3] == "." and "e" not in text)).replace(".", decimal)
