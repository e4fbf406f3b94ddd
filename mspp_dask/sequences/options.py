"""The options for sequences. This module imports nothing heavy, so that `--help` is quick."""

from dataclasses import dataclass
from pathlib import Path

from mspp_dask.errors import InputError
from mspp_dask.io.options import TextSettings
from mspp_dask.settings import DEFAULT_TOP, Options, option

FORMATS = ("lines", "table", "fasta", "fastq", "text", "binary")
METHODS = ("exact", "scan", "halving")
INDEX_SUFFIX = ".seqindex"


@dataclass(frozen=True, kw_only=True)
class SymbolSettings(Options):
    """What counts as a symbol, and as the same symbol."""

    ignore_case: bool = option(False, bool, "Let upper and lower case match.")
    tidy_spaces: bool = option(
        False, bool, "Drop white space at the ends, and take any other run of it as one space."
    )
    words: bool = option(False, bool, "Take words, split at white space, as the symbols.")
    both_strands: bool = option(False, bool, "For DNA: also match the reverse complement.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.words and self.both_strands:
            raise InputError("words is for prose, and both_strands for DNA. Give one of them.")


@dataclass(frozen=True, kw_only=True)
class ScoreSettings(Options):
    """The arguments and options of `mspp seq score`."""

    query: str = option(None, str, "A sequence, or a file of them.")
    text: str = option(None, str, "The same for what the query is looked for in.")
    literal: bool = option(False, bool, "Take QUERY and TEXT as they stand, never as file names.")
    spans: bool = option(False, bool, "List the matches that make up the score.")
    symmetric: bool = option(False, bool, "Give the mean of the scores in both directions.")
    cube_root: bool = option(False, bool, "Give the cube root, which reads more like a share.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.spans and (self.symmetric or self.cube_root):
            raise InputError("spans add up to the plain score. Drop symmetric and cube_root.")


@dataclass(frozen=True, kw_only=True)
class QuerySettings(Options):
    """Where the queries of `mspp seq search` come from."""

    query: str | None = option(None, str, "The sequence to look for.")
    queries: str | None = option(None, Path, "A file of sequences to look for.")
    query_format: str | None = option(
        None, str, "The format of that file; by default from its suffix.", choices=FORMATS
    )
    query_column: str | int | None = option(
        None, str, "Its column, if it is a table; by default as for the input."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.query is None) == (self.queries is None):
            raise InputError("Give either --query TEXT or --queries FILE.")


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
class FileSettings(TextSettings):
    """How to find the sequences in a file."""

    format: str | None = option(
        None, str, "By default from the suffix. text and binary take whole files.", choices=FORMATS
    )
    column: str | int | None = option(
        None, str, "The column of a table that holds the sequences: a name, or a position from 0."
    )
    name_column: str | int | None = option(None, str, "The column of a table that names them.")
    sheet: str | None = option(None, str, "The sheet of a workbook.")
