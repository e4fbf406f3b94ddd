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
    """The sequences of a file, and their names."""

    items: list[Any]  # By position; None for a blank line or cell.
    names: list[Any]  # A record's identifier, a file's name, or else the text itself.


def format_of(path: Where) -> str | None:
    """The format that the suffix of `path` stands for."""
    return SUFFIXES.get(suffixes(path)[0])


def is_biological(path: Where, settings: FileSettings) -> bool:
    """Whether `path` is read as FASTA or FASTQ, where a letter means the same in either case."""
    return (settings.format or format_of(path)) in RECORD_PARSERS


def read_sequences(
    path: Where,
    *,
    format: str | None = None,
    column: str | int | None = None,
    name_column: str | int | None = None,
    sheet: str | None = None,
    header: str | int | None = None,
    separator: str | None = None,
    quotes: str | None = None,
    encoding: str | None = None,
) -> Sequences:
    """Read the sequences of a file, or each file of a folder as one sequence.

    Parameters
    ----------
    path : path or URL
        It may be compressed, and end in ``.gz``, ``.bz2`` or ``.xz``.
    format : {"lines", "table", "fasta", "fastq", "text", "binary"}, optional
        By default from the suffix. "text" and "binary" take whole files.
    column, name_column : str or int, optional
        The columns of a table that hold the sequences and their names: by name, or from 0.
    sheet : str, optional
        The sheet of a workbook.
    header, separator, quotes : optional
        How a table was saved, as for `open_matrix`; by default found from the file.
    encoding : str, optional
        The encoding of text; by default UTF-8.

    Returns
    -------
    items, names : list
        The sequences, with None for each blank line or cell, and a name for each.
    """
    settings = FileSettings(
        format=format,
        column=column,
        name_column=name_column,
        sheet=sheet,
        header=header,
        separator=separator,
        quotes=quotes,
        encoding=encoding,
    )
    return read(path, settings)


def read(path: Where, settings: FileSettings, otherwise: str = "lines") -> Sequences:
    """Read `path`, in the format `otherwise` if neither `settings` nor its suffix gives one."""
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
    """Mark blank texts as missing, since a lone space would score 1 in nearly every item."""
    return [text if text and not text.isspace() else None for text in texts]


def _file_name(name: str) -> str:
    """Escape the bytes of a file name that are not UTF-8, so that it can go into a table."""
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
