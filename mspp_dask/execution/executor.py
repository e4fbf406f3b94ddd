"""Runs Dask graphs on threads or on a cluster, and keeps account of the stages."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from typing import Any

import dask
import dask.system
import dask.threaded
from dask.delayed import Delayed

from mspp_dask.execution.memory_limit import memory_limit
from mspp_dask.execution.tasks import task
from mspp_dask.progress import Progress

FAN_IN = 8
# Arrays in memory travel in the graph, and a user could do nothing about Dask's warning.
ANY_SIZE = {"distributed.admin.large-graph-warning-threshold": "1 PB"}


def active_client() -> Any:
    """Return the default `distributed.Client`, if this process has made one."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


class Executor:
    """The one place that knows whether there is a cluster.

    `slots` tasks run at once. Each worker may use `memory` bytes, and each task `task_memory`.
    """

    def __init__(
        self, client: Any = None, memory: int | None = None, progress: Progress | None = None
    ) -> None:
        self.client = client or active_client()
        self.progress = progress
        self.seconds: dict[str, float] = {}
        self._stage = "work"
        self._tasks: dict[str, list[int]] = {}
        if self.client is None:
            threads = [dask.config.get("num_workers", None) or dask.system.CPU_COUNT]
            limits = []
        else:
            if not self.client.nthreads():
                # An adaptive cluster starts a worker only for a task, and keeps one for its result.
                self._first_task = self.client.submit(int, pure=False)
                self._first_task.result()
            workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
            threads = [worker["nthreads"] for worker in workers]
            limits = [worker["memory_limit"] for worker in workers if worker["memory_limit"]]
        self.workers = len(threads)
        self.slots = sum(threads)
        # Half is left for the interpreter, its libraries and results in transit.
        self.memory = memory or min(limits or [memory_limit()]) // 2
        self.threads = max(threads)
        self.task_memory = self.memory // self.threads

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Count the time and the tasks inside towards stage `name`, and not an enclosing one."""
        outer, self._stage = self._stage, name
        start, booked = time.perf_counter(), sum(self.seconds.values())
        try:
            yield
        finally:
            inner = sum(self.seconds.values()) - booked
            self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start - inner
            self._stage = outer

    def compute(self, tasks: Sequence[Delayed]) -> list[Any]:
        """Run `tasks`, and return their results."""
        if self.client is None:
            return list(dask.compute(*tasks, scheduler=self._on_threads, optimize_graph=False))
        with dask.config.set(ANY_SIZE):
            futures = self.client.compute(list(tasks), optimize_graph=False)
        if self.progress is not None:
            self._watch(futures)
        return self.client.gather(futures)

    def persist(self, collections: Sequence[Any]) -> list[Any]:
        """Compute `collections` and leave them with the workers."""
        if self.client is None:
            # `dask.persist` would take a bound method for a client's.
            return list(dask.persist(*collections, scheduler=partial(self._on_threads)))
        from distributed import futures_of

        with dask.config.set(ANY_SIZE):
            held = self.client.persist(list(collections))
        self._watch(futures_of(held))
        return held

    def spread(self, tasks: Sequence[Delayed]) -> list[Delayed]:
        """Like `persist`, with the workers taking turns. Later tasks then follow their inputs."""
        if self.client is None or not (workers := sorted(self.client.nthreads())):
            return self.persist(tasks)
        from distributed import futures_of

        with dask.config.set(ANY_SIZE):
            held = [
                self.client.persist(each, workers=[worker], allow_other_workers=True)
                for each, worker in zip(tasks, cycle(workers))
            ]
        self._watch(futures_of(held))
        return held

    def reduce(self, tasks: Sequence[Delayed], merge: Callable[[list[Any]], Any]) -> Any:
        """Merge the results of `tasks` in a tree on the workers, and bring the root here."""
        level = list(tasks)
        if self.client is not None and self.progress is not None:
            level = self.persist(level)
        while len(level) > 1:
            level = [task(merge, level[k : k + FAN_IN]) for k in range(0, len(level), FAN_IN)]
        return self.compute(level)[0]

    def fits(self, size: float) -> bool:
        """Tell whether the workers can keep `size` bytes in all, beside their running tasks."""
        return size <= self.memory * self.workers / 3

    def _count(self, done: int, known: int) -> None:
        if self.progress is not None:
            tasks = self._tasks.setdefault(self._stage, [0, 0])
            tasks[:] = tasks[0] + done, tasks[1] + known
            self.progress(self._stage, *tasks)

    def _on_threads(self, graph: Any, keys: Any, **options: Any) -> Any:
        def started(graph: Any, state: dict[str, Any]) -> None:
            self._count(0, len(state["ready"]) + len(state["waiting"]))

        callbacks = [(None, started, None, lambda *done: self._count(1, 0), None)]
        return dask.threaded.get(graph, keys, callbacks=callbacks, **options)

    def _watch(self, futures: list[Any]) -> None:
        from distributed import as_completed

        self._count(0, len(futures))
        for future in as_completed(futures, loop=self.client.loop):
            if future.status == "error":
                future.result()
            self._count(1, 0)
