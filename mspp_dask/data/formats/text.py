"""CSV, TSV and other delimited text.

The first rows give the layout. Arrow parses the rest in blocks, and a block that is in any way
irregular goes row by row through `Layout.parse`, which reads it or names the fault.
"""

import csv
import io
import re
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from mspp_dask.data.files import open_binary, reading, suffixes
from mspp_dask.data.matrix import Matrix
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.scratch import gather
from mspp_dask.data.tables.cells import MISSING
from mspp_dask.data.tables.layout import Layout, find_layout, without_total
from mspp_dask.data.tables.rows import COMMENT_MARKS, Row, RowError, tidy
from mspp_dask.data.tables.text_columns import cells_of_column
from mspp_dask.data.threads import in_threads
from mspp_dask.errors import InputError

HEAD_BYTES = 2**16
HEAD_LINES = 12
BLOCK_BYTES = 2**22
MOST_ARROW_COLUMNS = 4096  # Beyond this, Arrow's cost per column outweighs its speed per cell.


def read_text(path: str, options: ReadSettings) -> Matrix:
    return gather(stream_text(path, options))


def stream_text(path: str, options: ReadSettings) -> Iterator[Matrix]:
    """The matrix in pieces of bounded size. Their names and labels may be Arrow arrays."""
    return without_total(_Text(path, options).pieces())


def read_text_cells(path: str, column: str | int, options: ReadSettings) -> list[str | None]:
    text = _Text(path, options, column)
    with text.open() as file:
        lines = io.TextIOWrapper(file, text.encoding, newline="")
        return cells_of_column(text.split(lines), column, path, options)


class _Text:
    """A file of text, with its encoding and its separator."""

    def __init__(self, path: str, options: ReadSettings, heading: str | int = 0) -> None:
        self.path, self.options = path, options
        with self.open() as file:
            self.encoding = options.encoding or _find_encoding(file.read(HEAD_BYTES), path)
        self.head = next(self.blocks()).decode().removeprefix("\ufeff")
        lines = self.head.splitlines()
        if options.separator is None and heading in (line.strip('" ') for line in lines[:1]):
            self.separator = "\0"  # The heading is all of its line, so commas below are text.
        else:
            self.separator = options.separator or _find_separator(lines, suffixes(path)[0])

    def open(self) -> IO[bytes]:
        return open_binary(self.path)

    def blocks(self) -> Iterator[bytes]:
        """Whole rows in UTF-8. The first block is small, but reaches into the data."""
        with reading(self.path), self.open() as file:
            recode = self.encoding.lower().replace("_", "-") not in ("utf-8", "utf8", "utf-8-sig")
            stream: Any = io.TextIOWrapper(file, self.encoding, newline="") if recode else file

            def take(size: int) -> bytes:
                block = stream.read(size) + stream.readline()
                return block.encode() if recode else block

            def take_rows(size: int) -> bytes:
                parts = [take(size)]
                quotes = _count(parts[0], b'"')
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

    def pieces(self) -> Iterator[Matrix]:
        layout = find_layout(list(self.rows(self.head, strict=False)), self.path, self.options)
        lines = io.StringIO(self.head, newline="").readlines()
        above = layout.first_line - 1
        yield layout.parse(tidy(self.split(["\n"] * above + lines[above:])))
        regular = len(layout.roles.header) <= MOST_ARROW_COLUMNS
        regular &= self.separator == " " or f'{self.separator} "' not in self.head

        def parse(numbered: tuple[int, bytes]) -> Matrix:
            number, block = numbered
            try:
                piece = _parse_regular(block, layout, self.separator) if regular else None
                return piece or layout.parse(self.rows(block.decode()))
            except RowError as error:
                before = zip(range(number), self.blocks(), strict=False)
                raise error.after(sum(len(each.splitlines()) for _, each in before)) from None

        blocks = enumerate(self.blocks())
        next(blocks)
        with reading(self.path):
            yield from in_threads(parse, blocks)


def _count(block: bytes, byte: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == byte[0])) if byte in block else 0


def _find_encoding(start: bytes, path: str) -> str:
    from charset_normalizer import from_bytes

    whole_lines = start[: start.rfind(b"\n") + 1] if b"\0" not in start else start
    encodings = ["utf_8", "utf_16", "cp1252"]
    best = from_bytes(whole_lines or start, cp_isolation=encodings, threshold=1).best()
    if best is None:
        raise InputError(f"{path} is not text in a common encoding. Give --encoding.")
    return "utf-8-sig" if best.encoding == "utf_8" else best.encoding


def _find_separator(lines: list[str], suffix: str) -> str:
    from clevercsv import Detector

    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith(COMMENT_MARKS)] or lines
    sample = "\n".join(line[:2000] for line in lines[-HEAD_LINES:])
    choices = [",", "\t", ";", "|"] + [" "] * (suffix not in (".csv", ".tsv"))
    dialect = Detector().detect(sample, delimiters=choices) if sample else None
    return (dialect and dialect.delimiter) or ("\t" if suffix == ".tsv" else ",")


def _parse_regular(block: bytes, layout: Layout, separator: str) -> Matrix | None:
    """The matrix in a block that has nothing but full rows of plain numbers and labels."""
    import pyarrow as pa
    import pyarrow.csv

    roles, quotes = layout.roles, _count(block, b'"')
    kinds = (roles.values, pa.float64()), (roles.labels, pa.string()), (layout.unused, pa.null())
    types = {str(k): kind for positions, kind in kinds for k in positions}
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=len(block) + 1,
                column_names=list(map(str, range(len(roles.header)))),
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=quotes > 0),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=list(MISSING - {""} if separator == " " else MISSING),
                decimal_point=layout.decimal,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if not table.num_rows or quotes % 2:
        return None
    (batch,) = table.combine_chunks().to_batches()
    values = np.asarray(batch.select(range(len(roles.values))).to_tensor(null_to_nan=True))
    if np.isnan(values[np.isnan(values[:, 0])]).all(axis=1).any():
        mark = re.escape(separator).encode()
        if re.search(rb'(?m)^(?:[#!`]|[ "]*%b[%b "]*\r?$)' % (mark, mark), block):
            return None  # Arrow took an empty row or a comment for missing values.
    labels = [_stripped(batch[str(k)]) for k in roles.labels]
    return roles.matrix(values, labels, in_memory=True)


def _stripped(cells: Any) -> Any:
    import pyarrow.compute

    return pyarrow.compute.utf8_trim_whitespace(cells)
