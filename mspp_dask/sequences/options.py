"""The options for sequences. This module imports nothing heavy."""

from dataclasses import dataclass

from mspp_dask.errors import InputError
from mspp_dask.settings import DEFAULT_TOP, Options, option

FORMATS = ("lines", "table", "fasta", "fastq", "text", "binary")
METHODS = ("exact", "scan", "halving")


@dataclass(frozen=True, kw_only=True)
class SymbolSettings(Options):
    """What counts as a symbol, and as the same symbol."""

    ignore_case: bool = option(False, bool, "Let upper and lower case match.")
    words: bool = option(False, bool, "Take words, split at white space, as the symbols.")
    both_strands: bool = option(False, bool, "For DNA: also match the reverse complement.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.words and self.both_strands:
            raise InputError("words is for prose, and both_strands for DNA. Give one of them.")


@dataclass(frozen=True, kw_only=True)
class ScoreSettings(Options):
    symmetric: bool = option(False, bool, "Give the mean of the scores in both directions.")
    cube_root: bool = option(False, bool, "Give the cube root, which reads more like a share.")


@dataclass(frozen=True, kw_only=True)
class MatchSettings(Options):
    """What to return for each query."""

    top: int | None = option(
        None, int, "Matches per query: 1 by default, or all that reach a threshold.", least=1
    )
    threshold: float | None = option(None, float, "The least score to return.", least=0, most=1)
    method: str = option(
        "exact", str, "scan is exact too, but slow; halving is approximate.", choices=METHODS
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.top is None and self.threshold is None:
            object.__setattr__(self, "top", 1)
        if self.method == "halving" and self.top != 1:
            raise InputError("method='halving' finds one item. Give top=1, or another method.")


@dataclass(frozen=True, kw_only=True)
class PairSettings(Options):
    """Which pairs of a collection to return."""

    top: int | None = option(
        None, int, "Best pairs to return: 100 by default, or all that reach a threshold.", least=1
    )
    threshold: float | None = option(None, float, "The least score to return.", least=0, most=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.top is None and self.threshold is None:
            object.__setattr__(self, "top", DEFAULT_TOP)


@dataclass(frozen=True, kw_only=True)
class FileSettings(Options):
    """How to find the sequences in a file."""

    format: str | None = option(
        None, str, "By default from the suffix. text and binary take whole files.", choices=FORMATS
    )
    column: str | int | None = option(
        None, str, "The column of a table that holds the sequences: a name, or a position from 0."
    )
    name_column: str | int | None = option(None, str, "The column of a table that names them.")
    sheet: str | None = option(None, str, "The sheet of a workbook.")
    header: str | None = option(
        None, str, "Whether a table has a line of column names.", choices=("yes", "no")
    )
    separator: str | None = option(None, str, "The character between cells, or tab or space.")
    encoding: str | None = option(None, str, "The encoding of text, if not UTF-8, such as cp1252.")
