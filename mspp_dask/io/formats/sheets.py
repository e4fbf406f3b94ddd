"""Spreadsheets, through python-calamine. Their cells become text, and are read as a CSV's are."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mspp_dask.errors import InputError, unknown
from mspp_dask.io.files import need, open_binary, suffixes
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.plain_texts import in_slices, table_of_rows
from mspp_dask.io.scratch import gather
from mspp_dask.io.tables.layout import find_layout
from mspp_dask.io.tables.records import records_of
from mspp_dask.io.tables.rows import Row, empty_table
from mspp_dask.io.tables.text_columns import cells_of_column, whole_rows
from mspp_dask.io.tabular import ArrowTable, read_table


def read_sheet(path: str, options: ReadSettings) -> Matrix:
    if options.text is not None:
        # Without `table`, its records are read again, and numbers among them become numbers.
        return replace(read_table(ArrowTable(_as_texts(path, options), path), options), table=None)
    sheet = Sheet(path, options.array, options.decimal or ".")
    layout = find_layout(sheet, options)
    line = layout.first_line
    matrix = gather(layout.finish([layout.convert(sheet.rows(line), line)]))
    return replace(matrix, notes=(f"Read the sheet {sheet.name!r}.", *matrix.notes))


def read_sheet_records(path: str, options: ReadSettings) -> Iterator[Any]:
    if options.text is not None:
        return in_slices(_as_texts(path, options))
    return records_of(Sheet(path, options.array, options.decimal or "."), options)


def read_sheet_cells(path: str, column: str | int, options: ReadSettings) -> list[str | None]:
    return cells_of_column(Sheet(path, options.array), column, options)


def _as_texts(path: str, options: ReadSettings) -> Any:
    column = 0 if options.text is True else options.text or 0
    return table_of_rows(*whole_rows(Sheet(path, options.array), column, options))


class Sheet:
    """The sheet called `name`, or else the one visible sheet that has numbers.

    With `decimal`, numbers are written with that mark, and so that it cannot be misread.
    """

    def __init__(self, path: str, name: str | None, decimal: str | None = None) -> None:
        self.path, self.decimal = path, decimal
        calamine = need("python_calamine", "excel")
        with open_binary(path) as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        if name is not None and name not in book.sheet_names:
            raise unknown("sheet", name, book.sheet_names)
        shown = calamine.SheetVisibleEnum.Visible
        visible = [each.name for each in book.sheets_metadata if each.visible == shown]
        merges = suffixes(path)[0] != ".ods"  # The library does not report those of OpenDocument.
        tables = {each: _cells(book, each, merges) for each in ([name] if name else visible)}
        if not (filled := [each for each in tables if tables[each]]):
            raise empty_table(path)
        self.name, *others = [each for each in filled if _has_numbers(tables[each])] or filled
        if others:
            names = ", ".join([self.name, *others])
            raise InputError(f"{path} has several sheets: {names}. Choose one with --array.")
        self.cells = tables[self.name]

    def rows(self, first_line: int = 1, strict: bool = True) -> Iterator[Row]:
        for line, cells in enumerate(self.cells[first_line - 1 :], first_line):
            yield Row(line, list(map(self._as_text, cells)))

    def _as_text(self, cell: Any) -> str:
        if type(cell) is not float:
            return str(cell)
        text = repr(cell).removesuffix(".0")
        if self.decimal is None:
            return text
        # A fourth decimal keeps 1.234 from being read as thousands.
        return (text + "0" * (text[-4:-3] == "." and "e" not in text)).replace(".", self.decimal)


def _cells(book: Any, name: str, merges: bool) -> list[list[Any]]:
    """A sheet's rows. A cell that is merged over several rows counts in each of them."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    rows = sheet.to_python(skip_empty_area=False) if sheet.height else []
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _has_numbers(rows: list[list[Any]]) -> bool:
    return sum(any(type(cell) in (int, float) for cell in row) for row in rows) > 1
