"""CSV, TSV and other delimited text.

The first rows give the layout. Arrow parses the rest in blocks, and a block that is in any way
irregular goes row by row through `Layout.parse`, which reads it or names the fault.
"""

import csv
import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from mspp_dask.data.files import open_binary, reading, suffixes
from mspp_dask.data.matrix import Matrix
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.scratch import gather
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
    with text.decoding(), text.open() as file:
        lines = io.TextIOWrapper(file, text.encoding, newline="")
        return cells_of_column(text.split(lines), column, path, options)


class _Text:
    """A file of text, with its encoding and its separator."""

    def __init__(self, path: str, options: ReadSettings, heading: str | int = 0) -> None:
        self.path, self.options = path, options
        with self.open() as file:
            self.encoding = options.encoding or _find_encoding(file.read(HEAD_BYTES), path)
        with self.decoding():
            self.head = next(self.blocks()).decode().removeprefix("\ufeff")
        lines = self.head.splitlines()
        if options.separator is None and lines and heading == lines[0].strip('" '):
            self.separator = "\0"  # The heading is all of its line, so commas below are text.
        else:
            self.separator = options.separator or _find_separator(lines, suffixes(path)[0])

    def open(self) -> IO[bytes]:
        return open_binary(self.path)

    @contextmanager
    def decoding(self) -> Iterator[None]:
        with reading(self.path):
            try:
                yield
            except UnicodeError:
                raise InputError(
                    f"{self.path} is not all in the encoding {self.encoding.removesuffix('-sig')}. "
                    "Give the right one with --encoding, such as cp1252 for a file from Windows."
                ) from None

    def blocks(self) -> Iterator[bytes]:
        """Whole rows in UTF-8. The first block is small, but reaches into the data."""
        with self.decoding(), self.open() as file:
            recode = self.encoding.lower().replace("_", "-") not in ("utf-8", "utf8", "utf-8-sig")
            stream: Any = io.TextIOWrapper(file, self.encoding, newline="") if recode else file

            def take(size: int) -> bytes:
                block = stream.read(size) + stream.readline()
                return block.encode() if recode else block

            def take_rows(size: int) -> bytes:
                parts = [take(size)]
                quotes = count(parts[0], b'"')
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
            strict=strict,
        )
        done = 0
        try:
            for cells in reader:
                yield done + 1, cells
                done = reader.line_num
        except csv.Error as error:
            raise RowError(
                self.path,
                done + 1,
                f" has quotes that do not pair up ({error}). "
                "Close the quote, and double any quote inside a quoted cell.",
            ) from None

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
                piece = parse_regular(block, layout, self.separator) if regular else None
                return piece or layout.parse(self.rows(block.decode()))
            except RowError as error:
                before = zip(range(number), self.blocks(), strict=False)
                raise error.after(sum(len(each.splitlines()) for _, each in before)) from None

        blocks = enumerate(self.blocks())
        next(blocks)
        with self.decoding():
            yield from in_threads(parse, blocks)


def _find_encoding(start: bytes, path: str) -> str:
    from charset_normalizer import from_bytes

    whole_lines = start[: start.rfind(b"\n") + 1] if b"\0" not in start else start
    encodings = ["utf_8", "utf_16", "cp1252"]
    found = from_bytes(whole_lines or start, cp_isolation=encodings, threshold=math.inf)
    if any("utf_8" in each.could_be_from_charset for each in found):  # It never fits by chance.
        return "utf-8-sig"
    if (best := found.best()) is None:
        raise InputError(f"{path} is not text in a common encoding. Give --encoding.")
    return best.encoding


def _find_separator(lines: list[str], suffix: str) -> str:
    from clevercsv import Detector

    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith(COMMENT_MARKS)] or lines
    sample = "\n".join(line[:2000] for line in lines[-HEAD_LINES:])
    choices = [",", "\t", ";", "|"] + [" "] * (suffix not in (".csv", ".tsv"))
    dialect = Detector().detect(sample, delimiters=choices) if sample else None
    return (dialect and dialect.delimiter) or ("\t" if suffix == ".tsv" else ",")
