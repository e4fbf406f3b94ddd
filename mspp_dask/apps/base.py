"""What an application declares, and what it is given by Python or by its command."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

from mspp_dask.apps.result import Table
from mspp_dask.data.inputs import open_matrix
from mspp_dask.data.matrix import Matrix
from mspp_dask.data.options import ReadSettings
from mspp_dask.engine.api import sort_options
from mspp_dask.engine.result import Pairs
from mspp_dask.engine.runner import Progress, Runner
from mspp_dask.engine.search import Search
from mspp_dask.settings import Options, SearchSettings


def same(name: str) -> Any:
    """A field like the search's own option `name`."""
    original = SearchSettings.__dataclass_fields__[name]
    return field(default=original.default, metadata=original.metadata)


@dataclass(frozen=True, kw_only=True)
class AppSettings(Options):
    """Options that imply a search, which is checked along with them."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.search()

    def implied(self) -> dict[str, Any]:
        """Settings of the search that are not simply the options of the same name."""
        return {}

    def search(self) -> SearchSettings:
        shared = {each.name for each in fields(self)} & {f.name for f in fields(SearchSettings)}
        return SearchSettings(**{name: getattr(self, name) for name in shared} | self.implied())


Settings = TypeVar("Settings", bound=AppSettings)


@dataclass
class Call(Generic[Settings]):
    """One use of an application. The input is opened, and a cluster started, when first needed."""

    data: Any
    settings: Settings
    reading: ReadSettings
    files: Mapping[str, Any]  # A command's paths by option, or what Python gives in their place.
    open: Callable[[Any, ReadSettings], Matrix]
    start: Callable[[int | None], Runner]
    written: list[str] = field(default_factory=list)  # Files under names that no option gives.

    @cached_property
    def matrix(self) -> Matrix:
        return self.open(self.data, self.reading)

    @cached_property
    def runner(self) -> Runner:
        return self.start(self.settings.search().budget)

    def shape(self) -> dict[str, Any]:
        """All that a dry run can say where searches depend on what the first of them find."""
        return dict(zip(("points", "attributes"), self.matrix.shape, strict=True))

    def preview(self, matrix: Matrix | None = None) -> dict[str, Any]:
        """What a dry run says of the search that the settings imply."""
        matrix = matrix or self.matrix
        facts = Search(matrix, self.settings.search(), self.runner).preview()
        return {"points": matrix.shape[0], "attributes": matrix.shape[1]} | facts


@dataclass(frozen=True)
class Application(Generic[Settings]):
    """All that the command line, job files and dry runs need to know of an application."""

    settings: type[Settings]
    run: Callable[[Call[Settings]], Table | Pairs]  # The command writes the table that it returns.
    plan: Callable[[Call[Settings]], dict[str, Any]] = Call.preview
    files: type[Options] = Options  # The paths that the command takes, besides input and output.
    writes: tuple[str, ...] = ()  # Those of them that it writes.
    own_formats: tuple[str, ...] = ()  # Suffixes of outputs that `run` writes itself.

    def call(
        self,
        data: Any,
        client: Any,
        progress: Progress | None,
        options: dict[str, Any],
        **files: Any,
    ) -> Call[Settings]:
        """The call that the arguments of a public function make."""
        settings, reading = sort_options(options, self.settings, ReadSettings)
        start = partial(Runner, client, progress=progress)
        return Call(data, settings, reading, files, open_matrix, start)
