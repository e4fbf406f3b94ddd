"""What a command's function is given, and what it returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from mspp_dask.data.files import absolute
from mspp_dask.data.options import ReadSettings
from mspp_dask.runs import clusters, compiling
from mspp_dask.runs.job import Job, Kind
from mspp_dask.runs.options import Cluster, Output

if TYPE_CHECKING:
    import numpy as np

    from mspp_dask.data.matrix import Matrix
    from mspp_dask.engine.runner import Runner
    from mspp_dask.runs.state import State

Table = Mapping[str, "np.ndarray"]


class Screen(Protocol):
    """Whoever is watching: a person at a terminal, or a scheduler's log."""

    def say(self, text: str) -> None: ...

    def progress(self, stage: str, done: int, known: int) -> None: ...

    def show(self, batches: Iterable[Table]) -> None:
        """Present a result that has no output file."""


class Summarised(Protocol):
    """A dataclass, whose fields go into the JSON report."""

    def summary(self) -> str: ...


@dataclass(frozen=True)
class Answer:
    """`batches` may be lazy: `report` is read only after they are consumed."""

    batches: Iterable[Table] | None  # None if the function has written the output itself.
    report: Summarised | str
    files: tuple[str, ...] = ()  # Any that it wrote under names that no option gives.
    random_scores: Callable[[], np.ndarray] | None = None  # For the page's histogram.
    sides: tuple[Matrix, Matrix] | None = None  # The points of `i` and `j`, for the page's plots.


@dataclass
class Run:
    """A job under way. The cluster starts when it is first asked for."""

    job: Job
    screen: Screen
    cleanup: ExitStack
    state: State | None = None

    def __getitem__(self, kind: type[Kind]) -> Kind:
        return self.job[kind]

    @property
    def output(self) -> str | None:
        return self[Output].output

    def path(self, name: str = "input") -> str:
        """The file that option `name` gives. Remote workers have a working folder of their own."""
        path = self.job.sources[name]
        return path if self[Cluster].scheduler is None else absolute(path)

    def open(self, path: str, options: ReadSettings | None = None) -> Matrix:
        """Open a matrix, and make sure that the workers can too."""
        from mspp_dask.data.inputs import open_matrix

        matrix = open_matrix(path, options)
        if self[Cluster].scheduler is not None and not matrix.in_memory:
            clusters.check_reading(self.client, absolute(path), matrix)
        return matrix

    @cached_property
    def client(self) -> Any:
        """A `distributed.Client`, or None on threads."""
        client = self.cleanup.enter_context(clusters.connect(self[Cluster], self.screen.say))
        self.cleanup.enter_context(compiling.announced(client, self.screen.say))
        return client

    @property
    def cluster_unused(self) -> bool:
        """Whether a cluster was asked for, and the command has not called on it."""
        return bool(self[Cluster].scheduler or self[Cluster].workers) and "client" not in vars(self)

    @property
    def where(self) -> dict[str, Any]:
        """The keywords that make one of the package's public functions part of this run."""
        return {"client": self.client, "progress": self.screen.progress}

    def runner(self, memory: int | None = None) -> Runner:
        from mspp_dask.engine.runner import Runner

        return Runner(memory=memory, **self.where)
