"""The `Call` that a command gives its application, with the job's cluster, state and log."""

from collections.abc import Container, Iterable, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from mspp_dask.apps.base import Call, Earlier
from mspp_dask.errors import InputChanged, InputError
from mspp_dask.io.files import absolute, is_stream
from mspp_dask.io.fingerprints import Fingerprint, compare, fingerprint, with_rows
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.shards import expand, is_pattern
from mspp_dask.io.stamps import Snapshot
from mspp_dask.io.writers import Batch
from mspp_dask.jobs import clusters, compiling
from mspp_dask.jobs.job import Job
from mspp_dask.jobs.state import State
from mspp_dask.progress import Progress


class Screen(Protocol):
    """Whoever is watching: a person at a terminal, or a scheduler's log."""

    def say(self, text: str) -> None: ...

    def progress(self, stage: str, done: int, known: int) -> None: ...

    def show(self, batches: Iterable[Batch]) -> None:
        """Present a result that has no output file."""


class JobCall(Call[Any]):
    """Takes note of the job's inputs as they are now. `resources` holds its cluster."""

    def __init__(self, job: Job, screen: Screen, resources: ExitStack) -> None:
        super().__init__(job.settings)
        self.job, self.screen, self.resources = job, screen, resources
        self.folder = Path(job.file).parent if job.file else Path()
        self.output, self.has_state = job.options.output, job.options.state is not None
        self.new_only = job.options.new_only
        self.state: State | None = None
        self._files: dict[str, Snapshot] = {}
        for name, path in job.sources.items():
            if not is_stream(path):
                self._files[name] = Snapshot.take(path)
            elif self.has_state:
                raise InputError(f"{name} is a pipe, whose changes state cannot see. Give a file.")
        self._snapshots += self._files.values()
        self.inputs: dict[str, Fingerprint] = {}  # For the report and the state.
        if self.output or self.has_state:
            reading = self.reading if isinstance(job.settings, ReadSettings) else None
            self.inputs = {name: fingerprint(each, reading) for name, each in self._files.items()}

    def open(self, data: Any) -> Matrix:
        """Also make sure that the workers of a running cluster can read the matrix."""
        matrix = super().open(data)
        if self.job.options.scheduler is not None and not matrix.in_memory:
            path = absolute(data)
            path = expand(path).paths[-1] if is_pattern(path) else path
            clusters.check_reading(self.client, path, matrix)
        return matrix

    @cached_property
    def client(self) -> Any:
        client = self.resources.enter_context(clusters.connect(self.job.options, self.say))
        self.resources.enter_context(compiling.announced(client, self.say))
        return client

    @cached_property
    def progress(self) -> Progress:
        return self.screen.progress

    @property
    def cluster_unused(self) -> bool:
        """Whether a cluster was asked for, and the application has not called on it."""
        options = self.job.options
        return bool(options.scheduler or options.workers) and "client" not in vars(self)

    def say(self, text: str) -> None:
        self.screen.say(text)

    def earlier(
        self, obstacles: Mapping[str, bool], unchanged: bool = False, text: Container[str] = ()
    ) -> Earlier | None:
        if self.state is None:
            return None
        # The next run will know appended rows by this.
        self.inputs["input"] = with_rows(self.inputs["input"], self.matrix, self.reading)
        return self.state.earlier(obstacles, unchanged, text)

    def wanted_rows(self, count: int) -> np.ndarray:
        if self.state is None or not self.new_only:
            return super().wanted_rows(count)
        return self.state.new_rows(count)

    def checkpoint(self, name: str = "") -> Any:
        return self.state and self.state.checkpoint(name)

    def code_cache(self) -> Any:
        return self.state and self.state.code_cache()

    def check_inputs(self) -> None:
        """Rows that are appended to a store meanwhile can be left for the next run."""
        for name, snapshot in self._files.items():
            try:
                snapshot.check()
            except InputChanged:
                old = self.inputs.get(name, {})
                if not (snapshot.is_folder and "matrix" in old):
                    raise
                if compare(old, fingerprint(snapshot.path, self.reading)).kind != "appended":
                    raise
