"""JSON Lines: an object on each line, or an array of numbers. Arrow parses blocks of lines."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.json

from mspp_dask.errors import InputError
from mspp_dask.io.file_tables import About, FileTable
from mspp_dask.io.files import open_text
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.scratch import TableSpool
from mspp_dask.io.shards import Shards
from mspp_dask.io.tabular import ArrowTable, Batch
from mspp_dask.io.threads import in_threads

BLOCK_CHARACTERS = 2**22
VECTOR_COLUMN = "vector"  # The name for lines that are bare arrays.
_TEXT_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+")|NaN')
_BARE_VECTOR = re.compile(r"\s*\[\s*(?:[-\d]|null|NaN)")


class JsonLinesTable(FileTable):
    """The files are parsed once, by this process, into a scratch file."""

    in_memory = True

    def __init__(self, path: str, shards: Shards | None, options: ReadSettings) -> None:
        spool, blocks = TableSpool(), []
        for each in shards.paths if shards else [path]:
            parsed = in_threads(partial(_parse, each), _blocks(each, options))
            blocks.append(list(map(spool.add, parsed)))
        self.blocks = [spool.tables(places) for places in blocks]
        self.tables: list[Any] = []
        super().__init__(path, shards, options)
        if not self.header:
            raise InputError(f"{path} is empty. Check the step that wrote it.")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def describe(self, part: int) -> About:
        try:
            table = pa.concat_tables(
                self.blocks[part] or [pa.table({})], promote_options="permissive"
            )
        except pa.ArrowException as error:
            raise _irregular(self.paths[part], error) from None
        self.tables.append(table)
        return About(table.schema, len(table))

    def part_batches(
        self, part: int, rows: slice, names: list[str], height: int, width: int
    ) -> Iterator[Batch]:
        table = ArrowTable(self.tables[part].select(names))
        return table.batches(rows, range(len(names)), height, width)

    def lines(self) -> Iterator[list[str]]:
        """Yield the line of each row as it was written, in blocks."""
        for path in self.paths:
            for _, lines in _blocks(path, self.options):
                yield [line.rstrip("\r\n") for line in lines if line.strip()]


def _blocks(path: str, options: ReadSettings) -> Iterator[tuple[int, list[str]]]:
    """Yield lists of lines, each with the number of its first."""
    number = 1
    with open_text(path, options.encoding) as file:
        while lines := file.readlines(BLOCK_CHARACTERS):
            if any(map(str.strip, lines)):
                yield number, lines
            number += len(lines)


def _parse(path: str, block: tuple[int, list[str]]) -> Any:
    number, lines = block
    filled = list(filter(str.strip, lines))
    if _BARE_VECTOR.match(filled[0]):
        filled = [f'{{"{VECTOR_COLUMN}":{line}}}' for line in filled]
    text = "".join(filled).encode()
    if b"NaN" in text:  # Python writes it for a missing number, though JSON has no such word.
        text = _TEXT_OR_NAN.sub(lambda found: found[1] or b"null", text)
    size = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)

    def read(fields: list[Any]) -> Any:
        types = pyarrow.json.ParseOptions(pa.schema(fields), newlines_in_values=False)
        return pyarrow.json.read_json(pa.BufferReader(text), size, types)

    try:
        table = read([])
    except pa.ArrowException as error:
        if row := re.search(r" in row (\d+)", str(error)):
            numbers = [number + k for k, line in enumerate(lines) if line.strip()]
            path = f"{path}, line {numbers[min(int(row[1]), len(numbers) - 1)]},"
        raise _irregular(path, error) from None
    if len(table) != len(filled):
        raise _irregular(path, "its lines and its objects are not as many")
    # Arrow reads text such as "2020-01-01" as a time, and rounds integers beyond 64 bits.
    as_written = [_as_written(field, text) for field in table.schema]
    if as_written != list(table.schema):
        with suppress(pa.ArrowInvalid):
            return read(as_written)
        raise _irregular(path, "it has whole numbers of over 18 digits among fractions")
    return table


def _as_written(field: Any, text: bytes) -> Any:
    if pa.types.is_timestamp(field.type):
        return field.with_type(pa.string())
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct([_as_written(each, text) for each in field.type]))
    if pa.types.is_list(field.type):
        return field.with_type(pa.list_(_as_written(field.type.value_field, b"")))
    key = b'"%b"' % field.name.encode()
    if field.type == pa.float64() and re.search(re.escape(key) + rb"\s*:\s*-?\d{19,}\s*[,}]", text):
        return field.with_type(pa.decimal128(38))
    return field


def _irregular(place: str, cause: object) -> InputError:
    told = re.sub(r"^JSON parse error: |\.? in row \d+", "", str(cause)).rstrip(".")
    return InputError(
        f"{place} cannot be read as JSON Lines ({told}). Write one whole object on each line, "
        "with one type of value under each key."
    )
