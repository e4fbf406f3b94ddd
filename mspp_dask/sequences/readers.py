"""Reads sequences from lines of text, a column of a table, FASTA, FASTQ, or whole files."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import fields
from itertools import chain
from typing import Any, NamedTuple

from mspp_dask.errors import InputError
from mspp_dask.io.files import (
    Where,
    absolute,
    child,
    is_folder,
    listing,
    open_binary,
    open_text,
    reading,
    split,
    suffixes,
)
from mspp_dask.io.formats import BY_SUFFIX
from mspp_dask.io.inputs import read_text_column
from mspp_dask.io.options import ReadSettings, TextSettings
from mspp_dask.sequences import records
from mspp_dask.sequences.options import INDEX_SUFFIX, FileSettings

SUFFIXES = {
    **dict.fromkeys([".fa", ".fasta", ".fas", ".fna", ".faa", ".ffn", ".frn", ".fsa"], "fasta"),
    **dict.fromkeys([".fq", ".fastq"], "fastq"),
    **{suffix: "table" for suffix, row in BY_SUFFIX.items() if row.cells and not row.stream},
    **dict.fromkeys([".csv", ".tsv"], "table"),  # Other text is read as lines.
    ".bin": "binary",
}
RECORD_PARSERS = {"fasta": records.parse_fasta, "fastq": records.parse_fastq}


class Sequences(NamedTuple):
    items: list[Any]  # By position; None for a blank line or cell.
    names: list[Any]  # A record's identifier, a file's name, or else the text itself.


def format_of(path: Where) -> str | None:
    """The format that the suffix of `path` stands for."""
    return SUFFIXES.get(suffixes(path)[0])


def is_biological(path: Where, settings: FileSettings) -> bool:
    """Whether `path` is read as FASTA or FASTQ, where a letter means the same in either case."""
    return (settings.format or format_of(path)) in RECORD_PARSERS


def read_sequences(path: Where, **options: Any) -> Sequences:
    """Read a file or URL, compressed or not, or the files in a folder, each as one sequence.

    `options` are the fields of `FileSettings`, such as `format`, `column` and `encoding`.
    """
    return read(path, FileSettings(**options))


def read(path: Where, settings: FileSettings, otherwise: str = "lines") -> Sequences:
    """`otherwise` is the format where neither `settings` nor the suffix gives one."""
    if suffixes(path)[0] == INDEX_SUFFIX:
        raise InputError(f"{path} is an index, to be searched. Give the file it was built from.")
    found = _read(path, settings, otherwise)
    if all(item is None for item in found.items):
        where = "" if settings.column is None else f" in column {settings.column}"
        raise InputError(f"{path} holds no sequences{where}. Check the step that wrote it.")
    return found


def _read(path: Where, settings: FileSettings, otherwise: str) -> Sequences:
    source = absolute(path)
    form = settings.format or ("table" if settings.column is not None else format_of(source))
    name = _file_name(split(source)[1])
    with reading(source):
        if form == "table":
            return _table(os.fspath(path), settings)
        if settings.column is not None or settings.name_column is not None:
            raise InputError(f"{path} is not read as a table, so it has no columns to choose.")
        if is_folder(source):
            if form not in (None, "text", "binary"):
                raise InputError(f"{path} is a folder. Give a file, or format text or binary.")
            names = sorted(each for each in listing(source) if "/." not in f"/{each}")
            items = [_whole(child(source, each), form, settings.encoding) for each in names]
            return Sequences(items, list(map(_file_name, names)))
        if form == "binary":
            return Sequences([_whole(source, form, None)], [name])
        if (form or otherwise) == "text":
            return Sequences([_whole(source, form, settings.encoding)], [name])
        with open_text(source, settings.encoding) as file:
            return _from_lines(records.read_chunks(file, source), source, form)


def _from_lines(chunks: Iterator[str], source: str, form: str | None) -> Sequences:
    if form in RECORD_PARSERS:
        found = list(RECORD_PARSERS[form](records.split_lines(chunks, source), source))
        return Sequences([item for _, item in found], [name for name, _ in found])
    opening = next(chunks, "")
    if form is None:
        records.refuse_records(opening, source, "lines")
    lines = records.split_lines(chain([opening], chunks), source, records.MOST_LINE_CHARACTERS)
    items = _without_blanks(lines)
    return Sequences(items, items)


def _without_blanks(texts: Iterable[str | None]) -> list[str | None]:
    """A lone space would be contained in nearly every other item, and so head every answer."""
    return [text if text and not text.isspace() else None for text in texts]


def _file_name(name: str) -> str:
    """Bytes that are no text cannot go into a table as they are."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _table(path: str, settings: FileSettings) -> Sequences:
    if settings.column is None:
        raise InputError(
            f"{path} is a table. Say which column holds the sequences, as in --column name, "
            "or give --format lines."
        )
    saved = {each.name: getattr(settings, each.name) for each in fields(TextSettings)}
    table = ReadSettings(array=settings.sheet, **saved)
    items = _without_blanks(read_text_column(path, settings.column, table))
    if settings.name_column is None:
        return Sequences(items, items)
    if len(names := read_text_column(path, settings.name_column, table)) != len(items):
        raise InputError(f"It is unclear which line of {path} is the header. Give --header.")
    return Sequences(items, names)


def _whole(source: str, form: str | None, encoding: str | None) -> str | bytes:
    if form == "binary":
        with open_binary(source) as raw:
            return b"".join(records.read_chunks(raw, source))
    with open_text(source, encoding) as file:
        content = "".join(records.read_chunks(file, source))
    if form is None:
        records.refuse_records(content, source, "text")
    return content.removesuffix("\n")
