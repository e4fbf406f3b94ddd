"""The rows of a table, as cells of text with their line numbers."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple, Protocol

from mspp_dask.errors import InputError
from mspp_dask.io.cells import VECTOR, kind_of

COMMENT_MARKS = ("#", "!", "```")
SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")


class Row(NamedTuple):
    line: int  # Counted from 1.
    cells: list[str]
    quoted: bool = False  # The first cell was in quotes, so the row is not a comment.

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def marked(self) -> bool:
        """Whether the row starts as a comment does. A header or a point's name may do so too."""
        first = "" if self.quoted else self.cells[0]
        return first.startswith(COMMENT_MARKS) and not SPREADSHEET_ERROR.fullmatch(first)

    def is_comment(self, width: int) -> bool:
        """Whether the row is marked, and is not a point whose name starts with the mark."""
        values = (cell and (kind_of(cell) != "t" or VECTOR.match(cell)) for cell in self.cells[1:])
        return self.marked and (
            self.cells[0].startswith("# ") or len(self.cells) != width or not any(values)
        )


class Table(Protocol):
    """A text file or a sheet."""

    path: str

    def rows(self, first_line: int = 1, strict: bool = True) -> Iterator[Row]:
        """The rows from `first_line` on. Without `strict`, a title may hold stray quotes."""


def stripped(rows: Iterable[Row]) -> Iterator[Row]:
    """Strip the cells and drop empty rows. A lone empty cell stays: it is a gap in a series."""
    for line, cells, quoted in rows:
        if any(bare := list(map(str.strip, cells))) or cells == [""]:
            yield Row(line, bare, quoted)


def first_rows(rows: Iterable[Row], header_line: int | None) -> list[Row]:
    """Take enough rows to find the layout: 64 kB and 33 rows, or fewer rows if they are wide."""
    taken, memory = [], 0
    count = cells = characters = widest = 0  # Below the header, and without comments.
    for row in islice(rows, 20_000 + (header_line or 0)):
        taken.append(row)
        size = sum(map(len, row.cells)) + len(row.cells)
        memory += size + 50 * len(row.cells)
        if not row.marked and row.line > (header_line or 0):
            count, cells, characters = count + 1, cells + len(row.cells), characters + size
            widest = max(widest, len(row.cells))
        enough = count > 32 or cells > max(2**18, 4 * widest)
        if (enough and characters > 2**16) or memory > 2**28:
            break
    return taken


def columns_of(rows: list[Row], width: int) -> list[tuple[str, ...]]:
    return list(zip(*(row.cells for row in rows), strict=True)) or [()] * width


def line_error(source: str, line: int, fault: str) -> InputError:
    return InputError(f"{source}, line {line}{fault}")


def empty_table(source: str) -> InputError:
    return InputError(f"{source} is empty. Check the step that wrote it.")
