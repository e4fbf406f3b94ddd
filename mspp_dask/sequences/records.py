"""Parses lines of text, FASTA and FASTQ, and stops reading a file that passes a limit of size."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, AnyStr

from mspp_dask.errors import InputError
from mspp_dask.execution.memory_limit import memory_limit

MOST_LINE_CHARACTERS = 32_000_000  # Where each line is a sequence.
MEMORY_PER_CHARACTER = 8  # Less than an index takes, so nothing that would fit is refused.
_CHUNK = 2**20

# How files of records begin. Read as plain text, their headers would be taken for sequences.
_OPENINGS = {
    "FASTA": r"(;.*\n\s*)*>.*\n\s*[A-Za-z*.-]+[ \t]*$",
    "FASTQ": r"@.*\n.*\n\+",
    "GenBank": r"LOCUS {2,}\S+ +\d+ (bp|aa)\b",
    "EMBL or UniProt": r"ID {3}\S.*\d+ (BP|AA)\.$",
    "SAM": r"@(HD\tVN|SQ\tSN):",
}


def read_chunks(file: IO[AnyStr], source: str) -> Iterator[AnyStr]:
    """The content in pieces. A small compressed file may hold more than memory does."""
    most, size = memory_limit() // MEMORY_PER_CHARACTER, 0
    while chunk := file.read(_CHUNK):
        if (size := size + len(chunk)) > most:
            raise InputError(
                f"{source} holds more than {most:,} characters, which is the most that can be "
                "searched in this much memory. Split it into parts, or use a larger machine."
            )
        yield chunk


def split_lines(chunks: Iterable[str], source: str, longest: int | None = None) -> Iterator[str]:
    """The lines of text that comes in chunks, each of at most `longest` characters."""
    return chain.from_iterable(_lines_by_chunk(chunks, source, longest))


def _lines_by_chunk(chunks: Iterable[str], source: str, longest: int | None) -> Iterator[list[str]]:
    unfinished: list[str] = []
    for chunk in chunks:
        lines = chunk.split("\n")
        unfinished.append(lines[0])
        if longest is not None and sum(map(len, unfinished)) > longest:
            raise InputError(
                f"{source} has a line that is longer than the limit of {longest:,} characters. "
                "If the whole file is one sequence, give --format text; else save it as FASTA."
            )
        if len(lines) > 1:
            lines[0] = "".join(unfinished)
            unfinished = [lines.pop()]
            yield lines
    if last := "".join(unfinished):
        yield [last]


def refuse_records(opening: str, source: str, plain_format: str) -> None:
    """Refuse a file that was about to be read as `plain_format`, if it starts like records."""
    opening = opening[:_CHUNK].lstrip()
    for name, pattern in _OPENINGS.items():
        if re.match(pattern, opening, re.MULTILINE):
            readable = name in ("FASTA", "FASTQ")
            cure = (
                f"Give this file with --format {name.lower()}" if readable else "Save it as FASTA"
            )
            raise InputError(
                f"{source} starts like {name}, but would be read as plain text. "
                f"{cure}, or give --format {plain_format}."
            )


def parse_fasta(lines: Iterable[str], source: str) -> Iterator[tuple[str, str]]:
    """The name and the sequence of each record."""
    name, parts = None, list[str]()
    for number, line in enumerate(chain(map(str.strip, lines), ">"), 1):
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
            words = line.split()
            if len(words) > 1 and (words[0].isdigit() or words[-1].isdigit()):
                raise InputError(
                    f"{source} has a number among the letters of line {number}, which would be "
                    "compared as part of the sequence. Remove the numbering of the lines."
                )
            parts += words


def parse_fastq(lines: Iterable[str], source: str) -> Iterator[tuple[str, str]]:
    """The name and the bases of each record of four lines."""
    numbered = enumerate(map(str.strip, lines), 1)
    for number, header in numbered:
        if not header:
            continue
        rest = [line for _, line in islice(numbered, 3)]
        whole = len(rest) == 3 and rest[1].startswith("+") and len(rest[0]) == len(rest[2])
        if not (whole and header.startswith("@")):
            raise InputError(
                f"{source} has no whole FASTQ record at line {number}: '@name', the bases, '+', "
                "and a quality for each base. Check that the file is not cut short."
            )
        yield _identifier(header), rest[0]


def _identifier(header: str) -> str:
    return next(iter(header[1:].split(maxsplit=1)), "")
