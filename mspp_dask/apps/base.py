"""What an application declares, and what it is given when Python or its command calls it.

An application is a settings class and one function of a `Call`::

    @application(OutlierSettings)
    def find_outliers(call: Call[OutlierSettings]) -> Table: ...

Users call that function with the fields of the class as its arguments. Its command runs the same
function, with a `Call` that also has a cluster, a state folder and a log.

This module imports neither Dask nor Numba, so that a job with nothing to do ends at once.
"""

from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, fields
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, ParamSpec, TypeVar

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.inputs import open_matrix
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import MatrixInput, ReadSettings
from mspp_dask.io.stamps import Snapshot, blaming_changes, check_all, checked, snapshots_of
from mspp_dask.io.writers import check_output
from mspp_dask.progress import Progress, showing
from mspp_dask.settings import RUNNING, Options, SearchSettings, covariate_labels, option
from mspp_dask.signatures import signature_of

if TYPE_CHECKING:
    from distributed import Client

    from mspp_dask.execution.executor import Executor
else:
    Client = object


def same(name: str) -> Any:
    """Declare a field like the search's own option `name`."""
    original = SearchSettings.__dataclass_fields__[name]
    about = {**original.metadata, "group": SearchSettings.group_of(name)}
    return field(default=original.default, metadata=about)


@dataclass(frozen=True, kw_only=True)
class CallSettings(ReadSettings):
    """The arguments that every application has. They imply a search, which is checked with them."""

    client: Client | None = option(
        None,
        object,
        "The cluster to run on; by default the active client, or else Dask's threads.",
        accepts="distributed.Client",
        group=RUNNING,
    )
    progress: Progress | bool | None = option(
        None,
        object,
        "True shows a bar. A function is called with the name of a stage, the number of its tasks "
        "that are done, and the number known so far.",
        accepts="bool or callable",
        group=RUNNING,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (
            self.progress is None or isinstance(self.progress, bool) or callable(self.progress)
        ):
            raise InputError(f"progress={self.progress!r} is not a function. Give one, or True.")
        self.search()

    def implied(self) -> dict[str, Any]:
        """Settings of the search that are not simply the options of the same name."""
        return {}

    def search(self) -> SearchSettings:
        return self.part(SearchSettings, **self.implied())


@dataclass(frozen=True, kw_only=True)
class AppSettings(CallSettings, MatrixInput):
    """The arguments of an application whose input is a matrix."""


Settings = TypeVar("Settings", bound=Options)
Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")


class Earlier(NamedTuple):
    """The answer of the last run, for an input that has since only gained rows."""

    places: np.ndarray  # The position now of each row of that time. New files may lie between.
    table: dict[str, np.ndarray]
    report: dict[str, Any]


class Call(Generic[Settings]):
    """One use of an application, from Python. `jobs.call.JobCall` extends it for commands.

    The input is opened, and a cluster started, when they are first needed.
    """

    folder = Path()  # What relative paths start from.
    output: str | None = None  # The file that a command writes its table to.
    has_state = False
    new_only = False  # Whether a command writes only what involves a new row.

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.cleanup = ExitStack()  # Closed once the result is complete.
        self.written: list[str] = []
        # What an HTML page can show besides the table, if the application provides it.
        self.random_scores: Callable[[], np.ndarray] | None = None
        self.sides: tuple[Matrix, Matrix] | None = None  # The points of `i`, and those of `j`.
        self.duplicates: Callable[[], dict[str, Any]] | None = None  # Groups and examples.
        self.picture: Callable[[], bytes] | None = None  # Gives a PNG, by matplotlib.
        self._snapshots: list[Snapshot] = []
        self._writers: dict[str, Callable[[str], object]] = {}

    @property
    def data(self) -> Any:
        """The first argument: a path, or in Python an object."""
        return getattr(self.settings, self.settings.ordered_fields()[0].name)

    @cached_property
    def reading(self) -> ReadSettings:
        reading, named = self.settings.part(ReadSettings), getattr(self.settings, "label_names", ())
        named += covariate_labels(getattr(self.settings, "covariates", None))
        return reading.changed(labels=(*(reading.labels or ()), *named)) if named else reading

    @cached_property
    def matrix(self) -> Matrix:
        return self.open(self.data)

    def open(self, data: Any) -> Matrix:
        """Open a matrix. There will be no answer if its files change before the call ends."""
        matrix = open_matrix(data, self.reading)
        self._snapshots += snapshots_of([matrix])
        return matrix

    @cached_property
    def client(self) -> Any:
        """A `distributed.Client`, or None for the active one or threads."""
        return getattr(self.settings, "client", None)

    @cached_property
    def progress(self) -> Progress | None:
        return self.cleanup.enter_context(showing(getattr(self.settings, "progress", None)))

    @cached_property
    def executor(self) -> "Executor":
        from mspp_dask.execution.executor import Executor

        searches = isinstance(self.settings, CallSettings)
        budget = self.settings.search().budget if searches else None  # type: ignore[attr-defined]
        return Executor(self.client, budget, self.progress)

    def say(self, text: str) -> None:
        """Put a line in the log of a command."""

    def write(self, path: Any, writer: Callable[[str], object]) -> None:
        """Have `writer(path)` called once the answer is known to stand, unless `path` is None."""
        if path is not None:
            self._writers[str(path)] = writer

    def earlier(
        self, obstacles: Mapping[str, bool], unchanged: bool = False, text: Container[str] = ()
    ) -> Earlier | None:
        """Return the answer to build on, if there is a state and rows were appended since.

        `obstacles` are reasons why the application cannot, each with whether it holds. Ask for
        this before a checkpoint or the code cache. With `unchanged`, no row need have been added.
        Of its columns of text, the table has only those named in `text`.
        """
        return None

    def wanted_rows(self, count: int) -> np.ndarray:
        """Tell which of the input's rows to write of: all, or with `new_only` the new ones."""
        return np.ones(count, bool)

    def checkpoint(self, name: str = "") -> Any:
        """Return where the search `name` can save its progress, or None without a state."""
        return None

    def code_cache(self) -> Any:
        """Return where a search can keep the codes of the input, or None without a state."""
        return None

    def check_inputs(self) -> None:
        """Raise `InputChanged` if the files of an input have changed since they were opened."""
        check_all(self._snapshots)

    def run(self, function: Callable[["Call[Settings]"], Returned]) -> Returned:
        """Call an application's function. It may return its result as an iterator of batches."""
        with self.cleanup, blaming_changes(self._snapshots):
            result: Any = function(self)
            if isinstance(result, Iterator):
                return self._stream(result, self.cleanup.pop_all())  # type: ignore[return-value]
            self._finish()
        return result

    def _stream(self, batches: Iterator[Any], cleanup: ExitStack) -> Iterator[Any]:
        with cleanup, self.cleanup, blaming_changes(self._snapshots):
            yield from checked(batches, self._finish)

    def _finish(self) -> None:
        self.check_inputs()
        while self._writers:
            path, writer = self._writers.popitem()
            writer(path)
            self.written.append(path)


def ties_to_all_rows(matrix: Matrix, settings: SearchSettings) -> dict[str, bool]:
    """Return the reasons why new rows may change the answer for old ones, and which hold."""
    return {
        "normalize depends on all rows": settings.normalize == "counts",
        "TF-IDF depends on all texts": matrix.is_text and settings.metric == "cosine",
        "only gives positions, which new files may shift": (
            settings.only is not None and matrix.names is None and bool(matrix.shards)
        ),
    }


def plan_shape(call: Call[Any]) -> dict[str, Any]:
    """All that a dry run can say where later searches depend on what the first one finds."""
    return dict(zip(("points", "attributes"), call.matrix.reported_shape, strict=True))


def plan_search(call: Call[Any], matrix: Matrix | None = None) -> dict[str, Any]:
    """What a dry run says of the search that the settings imply."""
    from mspp_dask.preparation import prepare
    from mspp_dask.search.search import Search

    prepared = prepare([matrix or call.matrix], call.settings.search(), call.executor)
    search = Search(prepared.matrix, prepared.settings, call.executor)
    return {
        "points": search.report.points,
        "attributes": search.report.attributes,
    } | search.preview()


class Application(NamedTuple):
    """What a command needs to know of an application. See `application` for the fields."""

    settings: type[Options]
    function: Callable[[Call[Any]], Any]
    plan: Callable[[Call[Any]], dict[str, Any]] | None
    formats: Mapping[str, Callable[[Any, str], None]]
    side_files: Callable[[Call[Any], Any], None] | None


def application(
    settings: Callable[Parameters, Settings],
    *,
    plan: Callable[[Call[Settings]], dict[str, Any]] | None = None,
    formats: Mapping[str, Callable[[Any, str], None]] | None = None,
    side_files: Callable[[Call[Settings], Any], None] | None = None,
) -> Callable[[Callable[[Call[Settings]], Returned]], Callable[Parameters, Returned]]:
    """Turn a function of a `Call` into a public function that takes the fields of `settings`.

    The other arguments serve the command alone. `plan` returns the facts that a dry run prints.
    `formats` maps suffixes of `--output` to functions that write the result, in place of its table.
    `side_files` is given the result, and may `call.write` files that no option names.
    """
    kind: Any = settings

    def decorate(function: Callable[[Call[Settings]], Returned]) -> Callable[Parameters, Returned]:
        @wraps(function)
        def public(*arguments: Any, **keywords: Any) -> Returned:
            given = kind.build(*arguments, **keywords)
            _check_targets(given)
            return Call(given).run(function)

        declared = Application(kind, function, plan, formats or {}, side_files)
        public.application = declared  # type: ignore[attr-defined]
        return signature_of(settings)(public)

    return decorate


def _check_targets(settings: Options) -> None:
    """Refuse, before any work, a file that cannot be written or that is also read."""
    paths = [each for each in fields(settings) if each.metadata["kind"] is Path]
    value = partial(getattr, settings)
    for each in paths:
        if each.metadata["writes"]:
            others = [value(other.name) for other in paths if other is not each]
            check_output(value(each.name), others, table=each.metadata["writes"] == "table")
