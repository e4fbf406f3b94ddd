"""Reads sequences from lines of text, a column of a table, FASTA, FASTQ, or whole files."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import fields
from itertools import chain, islice
from typing import IO, Any, NamedTuple

from mspp_dask.data.files import (
    Where,
    absolute,
    listing,
    locate,
    open_binary,
    open_text,
    reading,
    suffixes,
)
from mspp_dask.data.inputs import BY_SUFFIX, read_text_column
from mspp_dask.data.options import ReadSettings, TextSettings
from mspp_dask.errors import InputError
from mspp_dask.sequences.options import INDEX_SUFFIX, FileSettings

SUFFIXES = {
    **dict.fromkeys([".fa", ".fasta", ".fas", ".fna", ".faa", ".ffn", ".frn", ".fsa"], "fasta"),
    **dict.fromkeys([".fq", ".fastq"], "fastq"),
    **{suffix: "table" for suffix, row in BY_SUFFIX.items() if row.cells and row.module != "text"},
    **dict.fromkeys([".csv", ".tsv"], "table"),  # Other text is read as lines.
    ".bin": "binary",
}


class Sequences(NamedTuple):
    items: list[Any]  # By position; None for a blank line or cell.
    names: list[Any]  # A record's identifier, a file's name, or else the text itself.


def format_of(path: Where) -> str | None:
    """The format that the suffix of `path` stands for."""
    return SUFFIXES.get(suffixes(path)[0])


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
    name = _file_name(source.rpartition("/")[2])
    with reading(source):
        system, inner = locate(source)
        if form == "table":
            return _table(os.fspath(path), settings)
        if settings.column is not None or settings.name_column is not None:
            raise InputError(f"{path} is not read as a table, so it has no columns to choose.")
        if system.isdir(inner):
            if form not in (None, "text", "binary"):
                raise InputError(f"{path} is a folder. Give a file, or format text or binary.")
            names = sorted(each for each in listing(source) if "/." not in f"/{each}")
            items = [_whole(f"{source}/{each}", form, settings.encoding) for each in names]
            return Sequences(items, list(map(_file_name, names)))
        if form == "binary":
            return Sequences([_whole(source, form, None)], [name])
        with open_text(source, settings.encoding) as file:
            if form in ("fasta", "fastq"):
                records = list((_fasta if form == "fasta" else _fastq)(_numbered(file), source))
                return Sequences([item for _, item in records], [each for each, _ in records])
            content = file.read()
    if form is None:
        _refuse_records(content, source)
    if (form or otherwise) == "text":
        return Sequences([content.removesuffix("\n")], [name])
    lines = _without_blanks(content.removesuffix("\n").split("\n"))
    return Sequences(lines, lines)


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
    return Sequences(items, read_text_column(path, settings.name_column, table))


def _whole(source: str, form: str | None, encoding: str | None) -> str | bytes:
    if form == "binary":
        with open_binary(source) as raw:
            return raw.read()
    with open_text(source, encoding) as file:
        return file.read().removesuffix("\n")


def _refuse_records(content: str, source: str) -> None:
    """FASTA or FASTQ under another suffix would otherwise give a wrong answer in silence."""
    lines = content[:100_000].lstrip().split("\n", 3)
    fasta = len(lines) > 1 and lines[0].startswith(">") and lines[1].strip().isalpha()
    fastq = len(lines) > 3 and lines[0].startswith("@") and lines[2].startswith("+")
    if fasta or fastq:
        form = "fasta" if fasta else "fastq"
        raise InputError(
            f"{source} starts like {form.upper()}, but its suffix does not say so. "
            f"Give --format {form}, or --format lines."
        )


def _numbered(file: IO[str]) -> Iterator[tuple[int, str]]:
    return enumerate(map(str.strip, file), 1)


def _identifier(header: str) -> str:
    return next(iter(header[1:].split(maxsplit=1)), "")


def _fasta(lines: Iterator[tuple[int, str]], source: str) -> Iterator[tuple[str, str]]:
    name, parts = None, list[str]()
    for number, line in chain(lines, [(0, ">")]):
        if line.startswith(">"):
            if name is not None:
                yield name, "".join(parts)
            name, parts = _identifier(line), []
        elif line and not line.startswith(";"):
            if name is None or ">" in line:
                raise InputError(
                    f"{source} is not FASTA at line {number}: each record starts with a line that "
                    "starts with '>'. Mend it, or give another --format."
                )
            parts += line.split()


def _fastq(lines: Iterator[tuple[int, str]], source: str) -> Iterator[tuple[str, str]]:
    for number, header in lines:
        if not header:
            continue
        rest = [line for _, line in islice(lines, 3)]
        whole = len(rest) == 3 and rest[1].startswith("+") and len(rest[0]) == len(rest[2])
        if not (whole and header.startswith("@")):
            raise InputError(
                f"{source} has no whole FASTQ record at line {number}: '@name', the bases, '+', "
                "and a quality for each base. Check that the file is not cut short."
            )
        yield _identifier(header), rest[0]
