"""CSV, TSV and other delimited text.

The first rows give the layout. Arrow parses the rest in blocks, and a block that is in any way
irregular goes row by row through `Layout.parse`, which reads it or names the fault.
"""

import csv
import io
import math
from collections.abc import Iterator
from typing import Any

from mspp_dask.data.files import decoding, open_binary, open_text, reading, suffixes
from mspp_dask.data.matrix import Matrix
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.scratch import gather
from mspp_dask.data.tables.cells import kind_of
from mspp_dask.data.tables.layout import Layout, find_layout
from mspp_dask.data.tables.regular import count, parse_regular
from mspp_dask.data.tables.rows import COMMENT_MARKS, Row, RowError, tidy
from mspp_dask.data.tables.text_columns import cells_of_column
from mspp_dask.data.threads import in_threads
from mspp_dask.errors import InputError

HEAD_BYTES = 2**16
HEAD_LINES = 12
BLOCK_BYTES = 2**22


def read_text(path: str, options: ReadSettings) -> Matrix:
    return gather(stream_text(path, options))


def stream_text(path: str, options: ReadSettings) -> Iterator[Matrix]:
    """The matrix in pieces of bounded size. Their names and labels may be Arrow arrays."""
    text = _Text(path, options)
    layout = find_layout(list(text.rows(text.head, strict=False)), path, options)
    return layout.finish(text.pieces(layout))


def read_text_cells(path: str, column: str | int, options: ReadSettings) -> list[str | None]:
    text = _Text(path, options, column)
    with open_text(path, text.encoding, newline="") as lines:
        return cells_of_column(text.split(lines), column, path, options)


class _Text:
    """A file of text, with its encoding and its separator."""

    def __init__(self, path: str, options: ReadSettings, heading: str | int = 0) -> None:
        self.path, self.options = path, options
        with open_binary(path) as file:
            start = file.read(HEAD_BYTES)
        self.encoding = options.encoding or _find_encoding(start, path)
        utf8 = (self.encoding or "utf-8").lower().replace("_", "-") in ("utf-8", "utf8")
        # Only a stream of text sees the end of a line in a lone carriage return.
        self.recode = not utf8 or (b"\r" in start and b"\n" not in start)
        self.quoted = options.quotes != "plain"
        with decoding(path, self.encoding):
            self.head = next(self.blocks()).decode().removeprefix("\ufeff")
        lines, suffix = self.head.splitlines(), suffixes(path)[0]
        if options.separator is None and lines and heading == lines[0].strip('" '):
            # The heading is all of its line, so commas below are text.
            self.separator, self.tabbed = "\0", suffix == ".tsv"
        else:
            self.separator = options.separator or _find_separator(lines, suffix)
            self.tabbed = self.separator == "\t"

    def blocks(self) -> Iterator[bytes]:
        """Whole rows in UTF-8. The first block is small, but reaches into the data."""
        path, recode = self.path, self.recode
        opened: Any = open_text(path, self.encoding, newline="") if recode else open_binary(path)
        with opened as stream:

            def take(size: int) -> bytes:
                block = stream.read(size) + stream.readline()
                return block.encode() if recode else block

            def take_rows(size: int) -> bytes:
                parts = [take(size)]
                quotes = count(parts[0], b'"') if self.quoted else 0
                while quotes % 2 and len(parts) < 1000:  # A quoted cell may span lines.
                    parts.append(take(0))
                    quotes += parts[-1].count(b'"')
                return b"".join(parts)

            head, marks = b"", tuple(mark.encode() for mark in COMMENT_MARKS)
            while more := take_rows(max(HEAD_BYTES, len(head) // 2)):
                head += more
                lines = head.splitlines()[self.options.header_line or 0 :]
                if sum(bool(line) and not line.startswith(marks) for line in lines) > HEAD_LINES:
                    break
            yield head
            while block := take_rows(BLOCK_BYTES):
                yield block

    def split(self, lines: Any, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
        """Each row's first line and its cells."""
        csv.field_size_limit(2**31 - 1)
        if self.separator == " ":
            lines = map(str.strip, lines)
        reader = csv.reader(
            lines,
            delimiter=self.separator,
            skipinitialspace=self.separator != "\t",
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            strict=strict,
        )
        done = 0
        try:
            for cells in reader:
                if reader.line_num > done + 1 and self.hides_rows(cells):
                    raise RowError(
                        self.path,
                        done + 1,
                        f" opens a quote that runs to line {reader.line_num}, yet each of these "
                        "lines looks like a row. Give --quotes plain if they are rows, or "
                        "--quotes enclose if they are one.",
                    )
                yield done + 1, cells
                done = reader.line_num
        except csv.Error as error:
            raise RowError(
                self.path,
                done + 1,
                f" has quotes that do not pair up ({error}). "
                "Close the quote and double any inside a quoted cell, or give --quotes plain.",
            ) from None

    def hides_rows(self, cells: list[str]) -> bool:
        """Whether a row of several lines may be several rows, which stray quotes have joined.

        Text often holds commas, so between those the lines must also agree in where numbers are.
        """
        text = io.StringIO(self.separator.join(cells), newline="")
        rows = [line.rstrip("\r\n").split(self.separator) for line in text if line.strip("\r\n")]
        if self.options.quotes or len(rows) < 2 or min(map(len, rows)) < len(cells):
            return False
        kinds = [{kind_of(cell.strip()) for cell in column} for column in zip(*rows, strict=False)]
        numbered = any(column <= {"i", "f"} for column in kinds)
        mixed = any("t" in column and column & {"i", "f"} for column in kinds)
        return self.tabbed or (len(set(map(len, rows))) == 1 and numbered and not mixed)

    def rows(self, text: str, strict: bool = True) -> Iterator[Row]:
        return tidy(self.split(io.StringIO(text, newline=""), strict))

    def pieces(self, layout: Layout) -> Iterator[Matrix]:
        lines = io.StringIO(self.head, newline="").readlines()
        above = layout.first_line - 1
        yield layout.parse(tidy(self.split(["\n"] * above + lines[above:])))
        regular = self.separator == " " or f'{self.separator} "' not in self.head

        def parse(numbered: tuple[int, bytes]) -> Matrix:
            number, block = numbered
            try:
                quoted = self.quoted and b'"' in block
                piece = parse_regular(block, layout, self.separator, quoted) if regular else None
                if piece and quoted and piece.shape[0] < _count_lines(block):
                    list(self.split(io.StringIO(block.decode(), newline="")))  # Checks the quotes.
                return piece or layout.parse(self.rows(block.decode()))
            except RowError as error:
                before = zip(range(number), self.blocks(), strict=False)
                raise error.after(sum(len(each.splitlines()) for _, each in before)) from None

        blocks = enumerate(self.blocks())
        next(blocks)
        with reading(self.path), decoding(self.path, self.encoding):
            yield from in_threads(parse, blocks)


def _count_lines(block: bytes) -> int:
    return max(count(block, b"\n"), count(block, b"\r")) + (block[-1] not in b"\r\n")


def _find_encoding(start: bytes, path: str) -> str | None:
    """None stands for UTF-8."""
    from charset_normalizer import from_bytes

    whole_lines = start[: start.rfind(b"\n") + 1] if b"\0" not in start else start
    encodings = ["utf_8", "utf_16", "cp1252"]
    found = from_bytes(whole_lines or start, cp_isolation=encodings, threshold=math.inf)
    if any("utf_8" in each.could_be_from_charset for each in found):  # It never fits by chance.
        return None
    if (best := found.best()) is None:
        raise InputError(f"{path} is not text in a common encoding. Give --encoding.")
    return best.encoding


def _find_separator(lines: list[str], suffix: str) -> str:
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith(COMMENT_MARKS)] or lines
    sample = "\n".join(line[:2000] for line in lines[-HEAD_LINES:]).replace("\0", "")
    choices = [",", "\t", ";", "|"] + [" "] * (suffix not in (".csv", ".tsv"))
    usual = "\t" if suffix == ".tsv" else ","
    if not any(mark in sample for mark in choices if mark != usual):
        return usual
    from clevercsv import Detector  # This takes a quarter of a second.

    dialect = Detector().detect(sample, delimiters=choices)
    return (dialect and dialect.delimiter) or usual
