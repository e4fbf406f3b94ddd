"""The table of commands, from which the command line, job files and the reference all follow.

To add a command, add a row and write its function, which takes a `Run` and returns an `Answer`.
Import only `Options` classes here, from modules that load nothing heavy: `mspp --help` loads this.
An application needs no row here, as it has one in `apps.APPS`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import Field, dataclass, fields
from pathlib import Path
from typing import Any

from mspp_dask.apps import APPS, App
from mspp_dask.data.options import ReadSettings
from mspp_dask.runs.options import Against, Cluster, Demo, Input, Output, Page
from mspp_dask.sequences import options as seq
from mspp_dask.settings import Options, SearchSettings


@dataclass(frozen=True)
class Command:
    """An option of kind `Path` names a file that is read, unless it is among `writes`."""

    name: str  # Two words make a subcommand of a group in `GROUPS`.
    help: str
    function: str  # "module:function" in this package, imported when the command runs.
    options: tuple[type[Options], ...]  # `Output` and `Cluster` come with every command.
    arguments: tuple[str, ...] = ("input",)  # Required, and given by position on a command line.
    writes: tuple[str, ...] = ()  # Besides `output` and `html`.
    own_formats: tuple[str, ...] = ()  # Suffixes of outputs that the function writes itself.
    plan: str | None = None  # A function that returns a dict of facts for a dry run.
    appends: bool = False  # Whether the function can build on `State.change` of kind appended.

    @property
    def classes(self) -> tuple[type[Options], ...]:
        return (*self.options, Output, Cluster)

    @property
    def fields(self) -> dict[str, Field[Any]]:
        """Every option by name. Of two with one name, the first is shown, and both are set."""
        found: dict[str, Field[Any]] = {}
        for kind in self.classes:
            for each in sorted(fields(kind), key=lambda each: _generation(kind, each.name)):
                found.setdefault(each.name, each)
        return found

    @property
    def paths(self) -> list[str]:
        return [name for name, each in self.fields.items() if each.metadata["kind"] is Path]


def _generation(kind: type, name: str) -> int:
    """How far up `name` was declared, so that a command's own options are listed first."""
    return next(k for k, base in enumerate(kind.__mro__) if name in base.__annotations__)


COMMON = fields(Output) + fields(Cluster)
GROUPS = {"seq": "Score, search and pair sequences by contextual similarity."}

_ROWS: list[Command | App] = [
    Command(
        "demo",
        "Find planted pairs in a generated store, on a local cluster.",
        "demo:run_demo",
        (Demo, Page),
        arguments=(),
        writes=("store",),
    ),
    Command(
        "pairs",
        "Find the most similar pairs of points.",
        "pairs:run_pairs",
        (Input, Against, SearchSettings, ReadSettings, Page),
        plan="pairs:plan_pairs",
        appends=True,
    ),
    Command(
        "ingest",
        "Convert a matrix in any format into a well-chunked Zarr store.",
        "ingest:run_ingest",
        (Input, ReadSettings),
        arguments=("input", "output"),
        own_formats=("",),
    ),
    *APPS,
    Command(
        "seq score",
        "Score how much of QUERY occurs in TEXT. Each is a file, or else the sequence itself.",
        "sequences:run_score",
        (seq.ScoreSettings, seq.SymbolSettings, seq.FileSettings),
        arguments=("query", "text"),
    ),
    Command(
        "seq search",
        "Find the items of a collection, or of a saved index, in which each query scores best.",
        "sequences:run_search",
        (Input, seq.QuerySettings, seq.MatchSettings, seq.SymbolSettings, seq.FileSettings),
        plan="sequences:plan_index",
    ),
    Command(
        "seq pairs",
        "Find the most similar pairs in a collection or a saved index. i is the query.",
        "sequences:run_pairs",
        (Input, seq.PairSettings, seq.SymbolSettings, seq.FileSettings, Page),
        plan="sequences:plan_index",
    ),
    Command(
        "seq index",
        f"Index a collection once, for later searches. OUTPUT ends in {seq.INDEX_SUFFIX}.",
        "sequences:run_index",
        (Input, seq.SymbolSettings, seq.FileSettings),
        arguments=("input", "output"),
        own_formats=("",),
    ),
]
ROWS = {row.name: row for row in _ROWS}


class _Commands(Mapping[str, Command]):
    """Looking up an application loads its module, which declares its options."""

    def __getitem__(self, name: str) -> Command:
        if isinstance(row := ROWS[name], Command):
            return row
        from mspp_dask.runs.apps import application

        app = application(name)
        return Command(
            name,
            row.help,
            "apps:run_app",
            (Input, app.files, app.settings, ReadSettings),
            writes=app.writes,
            own_formats=app.own_formats,
            plan="apps:plan_app",
        )

    def __iter__(self) -> Iterator[str]:
        return iter(ROWS)

    def __len__(self) -> int:
        return len(ROWS)


COMMANDS = _Commands()
