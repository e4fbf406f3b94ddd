"""The text of word2vec, fastText and GloVe: a word and its numbers on each line, between spaces.

The first two begin with the number of words and their width. No character in a word is special, so
`"`, `#` and `NA` are words like any other.
"""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from mspp_dask.errors import InputError
from mspp_dask.io import arrow
from mspp_dask.io.files import open_binary, open_text
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.scratch import gather
from mspp_dask.io.threads import in_threads

BLOCK_CHARACTERS = 2**22
SAMPLE_BYTES, SAMPLE_LINES = 2**18, 50
_COUNTS = re.compile(r"(\d+) (\d+) ?")
_NUMBER = r"[-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?"
_ENTRY = re.compile(rf"(\S+)((?: {_NUMBER}){{2,}}) ?", re.ASCII)
_FRACTION = re.compile(r" -?\d+\.\d+(e[-+]?\d+)?$")


def is_listing(path: str) -> bool:
    """Whether a .txt file starts as word vectors do."""
    with open_binary(path) as file:
        start = file.read(SAMPLE_BYTES).decode("utf-8-sig", "replace")
    lines = list(filter(None, re.split(r"\r?\n", start)[:-1]))[:SAMPLE_LINES]
    counts = _COUNTS.fullmatch(lines[0]) if lines else None
    lines = lines[bool(counts) :]
    entries = list(filter(None, map(_ENTRY.fullmatch, lines)))
    widths = {entry[2].count(" ") for entry in entries}
    if len(widths) != 1 or not _ENTRY.fullmatch(lines[0]):
        return False
    if counts:
        return widths == {int(counts[2])}
    # Without counts, it must not look like a table of numbers, or like R's, with names in quotes.
    worded = any(re.fullmatch(r"(?!(?i:nan?|inf)$)[^\W\d].*", entry[1]) for entry in entries)
    return worded and "." in entries[0][2] and 5 * len(entries) >= 4 * len(lines)


def read_word_vectors(path: str, options: ReadSettings) -> Matrix:
    return gather(_pieces(path, options))


def _pieces(path: str, options: ReadSettings) -> Iterator[Matrix]:
    with open_text(path, options.encoding, "\n") as file:
        first = file.readline()
        counts = _COUNTS.fullmatch(first.rstrip("\r\n"))
        width = int(counts[2]) if counts else first.rstrip(" \r\n").count(" ")
        if not width:
            raise InputError(f"{path} does not start with a word and its numbers. Check the file.")

        def blocks() -> Iterator[tuple[int, list[str]]]:
            number = 1 + bool(counts)
            rest = iter(lambda: file.readlines(BLOCK_CHARACTERS), [])
            for lines in chain([[] if counts else [first]], rest):
                yield number, lines
                number += len(lines)

        total = 0
        for piece in in_threads(lambda block: _convert(*block, width, path), blocks()):
            total += piece.shape[0]
            yield piece
    if counts and total != int(counts[1]):
        raise InputError(
            f"{path} declares {int(counts[1]):,} words, but has {total:,}. "
            "Check that it is whole, or correct its first line."
        )


def _convert(first_line: int, lines: list[str], width: int, path: str) -> Matrix:
    words, vectors = [], []
    for number, line in enumerate(lines, first_line):
        if not (line := line.rstrip(" \r\n")):
            continue
        spaces = line.count(" ")
        # Some of GloVe's words hold spaces, as in ". . .".
        word = line.partition(" ")[0] if spaces == width else line.rsplit(" ", width)[0]
        if spaces < width or _FRACTION.search(word):
            raise InputError(
                f"{path}, line {number} has {spaces} numbers, where others have {width}. Mend "
                "or remove that line. To read the file as a table, give --separator space."
            )
        words.append(word)
        vectors.append(line[len(word) + 1 :])
    batch = pa.RecordBatch.from_arrays([arrow.from_text(vectors)], ["vector"])
    values = arrow.to_values(batch, width, source=f"{path} (row 0 is line {first_line})")
    notes = ("Read a word and its vector from each line.",)
    return Matrix(values, np.array(words, object), notes=notes, in_memory=True)
