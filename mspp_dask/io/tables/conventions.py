"""What some kinds of table declare about themselves: GCT's shape, and MaxQuant's zeros."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from mspp_dask.errors import InputError
from mspp_dask.io.tables.rows import Row

# R's `read.delim` turns the spaces of these headings into dots, and other tools into underscores.
MAXQUANT = re.compile(r"(majority.)?protein.ids$|lfq.intensity|ibaq|reporter.intensity", re.I)
INTENSITY = re.compile(r"((lfq|reporter).)?intensity|ibaq(?!.peptides)|top3", re.I)
MAXQUANT_NOTE = "Read zeros of MaxQuant's intensities as missing."


def maxquant_intensities(header: Sequence[str]) -> list[int]:
    """The columns in which 0 means that a protein was not detected."""
    if not any(map(MAXQUANT.match, header)):
        return []
    return [k for k, heading in enumerate(header) if INTENSITY.match(heading)]


class Gct(NamedTuple):
    """The second line of a GCT file. Version 1.2 gives only the first two numbers."""

    rows: int
    samples: int
    row_annotations: int = 1  # Columns between the names and the values.
    sample_annotations: int = 0  # Rows between the header and the values.

    def check(self, found: int, what: str, declared: int, source: str) -> None:
        if found != declared:
            raise InputError(
                f"{source} has {found:,} {what}, but its second line declares {declared:,}. "
                "Check that the file is whole, or correct that line."
            )


def read_preamble(rows: Iterable[Row], source: str) -> tuple[Gct | None, Iterator[Row]]:
    """The declared shape if the table is GCT, and its rows without those that GCT adds."""
    rows = iter(rows)
    start = list(islice(rows, 3))
    version = start[0].cells[0] if start else ""
    if version.startswith("%%MatrixMarket"):
        raise InputError(f"{source} is in Matrix Market format. End its name in .mtx.")
    if version not in ("#1.2", "#1.3"):
        return None, chain(start, rows)
    shape = " ".join(start[1].cells).split() if len(start) == 3 else []
    if len(shape) != (2 if version == "#1.2" else 4) or not all(map(str.isdecimal, shape)):
        raise InputError(f"{source} starts as GCT {version[1:]}, but its shape does not follow.")
    gct = Gct(*map(int, shape))
    return gct, chain(start[2:], islice(rows, gct.sample_annotations, None))
