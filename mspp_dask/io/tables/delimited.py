"""Splits a delimited text file into blocks of whole rows, and blocks into cells.

Arrow's CSV reader is the only parser. charset-normalizer finds the encoding, and CleverCSV the
separator.
"""

import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from mspp_dask.errors import InputError
from mspp_dask.io.cells import VECTOR, kind_of
from mspp_dask.io.files import decoding, open_binary, open_text, suffixes
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.tables.rows import COMMENT_MARKS, Row, line_error

SAMPLE_BYTES = 2**16
SAMPLE_LINES = 12
MOST_LINE_BYTES = 32_000_000
MOST_COLUMNS = 1_000_000
UNIT = "\x1f"  # ASCII's unit separator stands in where a file has only one column.
QUOTED = rb'"(?:[^"]++|"")*+"'
SPACED_DECIMAL_COMMAS = re.compile(r"(?<!\S)(-?\d+,\d+(e[-+]?\d+)?( +|$)){2}", re.MULTILINE)


class Block(NamedTuple):
    line: int  # The number of its first line in the file.
    text: bytes  # Whole rows, in UTF-8.


class DelimitedFile:
    """A file of delimited text. `heading` is a column that the caller expects it to have."""

    def __init__(self, path: str, options: ReadSettings, heading: str | int | None = None) -> None:
        self.path, self.options = path, options
        with open_binary(path) as file:
            start = file.read(SAMPLE_BYTES)
        self.encoding = options.encoding or _find_encoding(start, path)
        utf8 = (self.encoding or "utf-8").lower().replace("_", "-") in ("utf-8", "utf8")
        # A binary stream would not see the end of a line in a lone carriage return.
        self.as_text = not utf8 or (b"\r" in start and b"\n" not in start)
        self.quotes = options.quotes != "plain"
        self.separator = ",\t;| "  # Until it is known, a quoted cell may follow any of these.
        self.separator = options.separator or self._find_separator(heading)

    def blocks(self, size: int, first_line: int = 1) -> Iterator[Block]:
        """Read from `first_line` on: a small block, then blocks of about `size` bytes."""
        path, line = self.path, 1
        opened: Any = open_text(path, self.encoding, "") if self.as_text else open_binary(path)
        with opened as stream:

            def read_lines(size: int) -> bytes:
                start, rest = stream.read(size), stream.readline(MOST_LINE_BYTES + 1)
                if len(rest) > MOST_LINE_BYTES:
                    raise InputError(
                        f"{path} has a line that is longer than the limit of {MOST_LINE_BYTES:,} "
                        "bytes. Check that it is a table, and save very wide data as .npy or Zarr."
                    )
                return (start + rest).encode() if self.as_text else start + rest

            while text := read_lines(size if line > first_line else min(size, SAMPLE_BYTES)):
                text = text.removeprefix(b"\xef\xbb\xbf") if line == 1 else text
                if line < first_line:
                    above = text.splitlines(keepends=True)[: first_line - line]
                    text, line = text[sum(map(len, above)) :], line + len(above)
                quotes = count(text, b'"') if self.quotes else 0
                if quotes % 2 and self._ends_in_quoted_cell(text):
                    longer = bytearray(text)
                    while quotes % 2 and (more := read_lines(0)):
                        longer += more
                        quotes += more.count(b'"')
                        if len(longer) > len(text) + MOST_LINE_BYTES:
                            raise self._unpaired_quotes(Block(line, text))
                    text = bytes(longer)
                if text.lstrip(b"\r\n"):
                    yield Block(line, text)
                line += count_lines(text)

    def rows(self, first_line: int = 1, strict: bool = True) -> Iterator[Row]:
        for block in self.blocks(SAMPLE_BYTES, first_line):
            yield from self.split(block, strict)

    def parse(
        self, text: bytes, width: int, types: dict[int, Any], empty_lines: bool = False, **how: Any
    ) -> Any:
        """Parse rows of `width` cells into one Arrow batch of the columns in `types`.

        With `empty_lines`, those count as rows. `how` holds more of Arrow's `ConvertOptions`.
        Raises `ValueError` if a row does not fit, or if there is none.
        """
        quotes = self.quotes and b'"' in text
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=len(text) + 1,
                column_names=list(map(str, range(width))),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                quote_char=quotes and '"',
                newlines_in_values=quotes,
                ignore_empty_lines=not empty_lines,
            ),
            pyarrow.csv.ConvertOptions(
                column_types={str(k): kind for k, kind in types.items()},
                include_columns=list(map(str, types)),
                **how,
            ),
        )
        (batch,) = table.combine_chunks().to_batches()
        return batch

    def split(self, block: Block, strict: bool = True) -> Iterator[Row]:
        """Split rows of any widths into cells. With `strict`, their quotes must pair up.

        Arrow needs rows of one width, so each cell is put on a line of its own, after a byte
        that UTF-8 never uses: FF ends a cell, and FE ends a row.
        """
        with decoding(self.path, self.encoding):
            block.text.decode()
        text, separator = self.without_padding(block.text), self.separator.encode()
        if strict and self.quotes and self._paired_length(text) < len(text):
            raise self._unpaired_quotes(Block(block.line, text))
        lines = text.splitlines()
        marked = re.sub(rb"\r\n?|\n", b"\xfe\\g<0>", text).replace(separator, b"\xff\n")
        cells = self.parse(marked + b"\xfe\n", 1, {0: pa.binary()})[0]
        size = np.frombuffer(cells.buffers()[1], np.int32)[len(cells)]
        joined = cells.buffers()[2][:size].to_pybytes().decode(errors="surrogateescape")
        # A line break is left after a marker only where it was inside quotes.
        joined = re.sub("\udcfe(?=[\r\n])", "", joined.replace("\udcff\n", self.separator))
        done = 0
        for record in joined.split("\udcfe")[:-1]:
            start = done
            done += 1 + record.count("\n") + record.count("\r") - record.count("\r\n")
            if record.count("\udcff") >= MOST_COLUMNS:
                raise line_error(
                    self.path,
                    block.line + start,
                    f" has more than the limit of {MOST_COLUMNS:,} cells. Write a series with one "
                    "value on each line, and save a wider matrix as .npy or Zarr.",
                )
            if start < len(lines) and lines[start]:
                quoted = self.quotes and lines[start].startswith(b'"')
                row = Row(block.line + start, record.split("\udcff"), quoted)
                if done > start + 1 and not any(map(VECTOR.match, row.cells)):
                    self._check_multiline(row, block.line + done - 1)
                yield row

    def without_padding(self, text: bytes) -> bytes:
        """Remove the spaces before cells, so that a run of spaces is one separator."""
        if self.separator == "\t" or b" " not in text:
            return text
        quotes = self.quotes and b'"' in text
        if self.separator == " " and not quotes:
            return b"\n".join(b" ".join(line.split()) for line in text.splitlines())
        cell = QUOTED if quotes else b"(?!)"
        last = rb"| +(?![^\r\n])" if self.separator == " " else b""
        return re.sub(rb"(?<![^%b])(?: *(%b)| +)%b" % (self._ends, cell, last), rb"\1", text)

    @property
    def _ends(self) -> bytes:
        """The characters that end a cell, for a regular expression."""
        return re.escape(self.separator).encode() + rb"\r\n"

    def _paired_length(self, text: bytes) -> int:
        """The length of `text` up to the first quoted cell that does not end with its quote."""
        pattern = rb'(?:[^"]++|(?<=[^%b])"|%b(?![^%b]))*+' % (self._ends, QUOTED, self._ends)
        return match.end() if (match := re.match(pattern, text)) else 0

    def _ends_in_quoted_cell(self, text: bytes) -> bool:
        text = self.without_padding(text)
        rest = text[self._paired_length(text) :]
        return bool(rest) and not re.match(QUOTED, rest)

    def _unpaired_quotes(self, block: Block) -> InputError:
        return line_error(
            self.path,
            block.line + count_lines(block.text[: self._paired_length(block.text)]),
            " has quotes that do not pair up. "
            "Close the quote and double any inside a quoted cell, or give --quotes plain.",
        )

    def _check_multiline(self, row: Row, last_line: int) -> None:
        """Refuse a row of several lines that may be several rows, joined by stray quotes.

        Text often holds commas, so unless tabs separate the cells, the lines must also agree on
        which columns hold numbers.
        """
        lines = filter(None, re.split("[\r\n]", self.separator.join(row.cells)))
        rows = [line.split(self.separator) for line in lines]
        if self.options.quotes or len(rows) < 2 or min(map(len, rows)) < len(row.cells):
            return
        kinds = [{kind_of(cell.strip()) for cell in column} for column in zip(*rows, strict=False)]
        numeric = any(column <= {"i", "f"} for column in kinds)
        mixed = any("t" in column and column & {"i", "f"} for column in kinds)
        tabs = self.separator == "\t" or (self.separator, suffixes(self.path)[0]) == (UNIT, ".tsv")
        if tabs or (len(set(map(len, rows))) == 1 and numeric and not mixed):
            raise line_error(
                self.path,
                row.line,
                f" opens a quote that runs to line {last_line}, yet each of these lines looks like "
                "a row. Give --quotes plain if they are rows, or --quotes enclose if they are one.",
            )

    def _find_separator(self, heading: str | int | None) -> str:
        lines: list[str] = []
        plain: list[str] = []
        for block in islice(self.blocks(SAMPLE_BYTES), 256):
            if block.line == 1:
                first = block.text[:1000].splitlines()[0].decode(errors="replace")
                if declared := re.match(r'"?sep=([ -~\t])"?\1*$', first, re.IGNORECASE):
                    return declared[1]  # Excel's convention.
                if heading == first.strip('" '):
                    return UNIT  # The heading fills its line, so commas below it are text.
            # Long cells in quotes or brackets would be cut short, and hide the separator.
            text = re.sub(rb'"\[[^]"]*\]"|\[[^][\r\n"]*\]', b"x", block.text).replace(b"\0", b"")
            lines = [x[:2000].decode(errors="ignore") for x in text.splitlines() if x.strip()]
            plain += [line for line in lines if not line.startswith(COMMENT_MARKS)]
            if len(plain) > SAMPLE_LINES + (self.options.header_line or 0):
                break
        sample, suffix = "\n".join((plain or lines)[-SAMPLE_LINES:]), suffixes(self.path)[0]
        choices = [",", "\t", ";", "|"] + [" "] * (suffix not in (".csv", ".tsv"))
        usual = "\t" if suffix == ".tsv" else ","
        if " " in choices and SPACED_DECIMAL_COMMAS.search(sample):
            choices.remove(",")
        if not any(mark in sample for mark in choices if mark != usual):
            return usual
        from clevercsv import Detector  # Imported only now, since that takes a quarter of a second.

        dialect = Detector().detect(sample, delimiters=choices)
        return (dialect and dialect.delimiter) or usual


def _find_encoding(start: bytes, path: str) -> str | None:
    """The encoding of a file that begins with `start`, or None for UTF-8."""
    from charset_normalizer import from_bytes

    whole_lines = start[: start.rfind(b"\n") + 1] if b"\0" not in start else start
    encodings = ["utf_8", "utf_16", "cp1252"]
    found = from_bytes(whole_lines or start, cp_isolation=encodings, threshold=math.inf)
    if any("utf_8" in each.could_be_from_charset for each in found):  # It never fits by chance.
        return None
    if (best := found.best()) is None:
        raise InputError(f"{path} is not text in a common encoding. Give --encoding.")
    return best.encoding


def count(text: bytes, byte: bytes) -> int:
    """Several times as quick as `text.count(byte)`, and lets other threads run meanwhile."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == byte[0])) if byte in text else 0


def count_lines(text: bytes) -> int:
    """The number of line breaks in `text`."""
    if b"\r" not in text:
        return count(text, b"\n")
    codes = np.frombuffer(text, np.uint8)
    pairs = np.count_nonzero((codes[:-1] == ord("\r")) & (codes[1:] == ord("\n")))
    return count(text, b"\n") + count(text, b"\r") - int(pairs)
