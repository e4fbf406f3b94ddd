"""Numbered rows of cells."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mspp_dask.data.tables.cells import is_number
from mspp_dask.errors import InputError

COMMENT_MARKS = ("#", "!", "```")
SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")


class Row(NamedTuple):
    line: int  # From 1.
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def marked(self) -> bool:
        """Whether it starts as a comment does. A header or a row's name may do so too."""
        first = self.cells[0]
        return first.startswith(COMMENT_MARKS) and not SPREADSHEET_ERROR.fullmatch(first)

    def is_comment(self, width: int) -> bool:
        """Whether it is marked, and is not a row of data whose name starts with the mark."""
        return self.marked and (
            self.cells[0].startswith("# ")
            or len(self.cells) != width
            or not any(map(is_number, self.cells[1:]))
        )


class RowError(InputError):
    """A fault in one row. `line` counts from the start of the rows that were being read."""

    def __init__(self, source: str, line: int, fault: str) -> None:
        super().__init__(source, line, fault)

    def __str__(self) -> str:
        return "{}, line {}{}".format(*self.args)

    def after(self, lines: int) -> "RowError":
        source, line, fault = self.args
        return RowError(source, line + lines, fault)


def tidy(rows: Iterable[tuple[int, list[str]]]) -> Iterator[Row]:
    """Strip the cells and drop empty rows, but not a lone empty cell: in a series it is a gap."""
    for line, cells in rows:
        stripped = list(map(str.strip, cells))
        if any(stripped) or cells == [""]:
            yield Row(line, stripped)


def empty_table(source: str) -> InputError:
    return InputError(f"{source} is empty. Check the step that wrote it.")
