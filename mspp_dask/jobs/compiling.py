"""Tells the user when Numba is compiling kernels, in this process or on a worker."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

TOPIC = "mspp-compiling"
NOTICE = "Compiling kernels for this processor. They are cached, so later runs start sooner."


@contextmanager
def announced(client: Any, say: Callable[[str], None]) -> Iterator[None]:
    notice = cache(lambda: say(NOTICE))
    if client is not None:
        client.subscribe_topic(TOPIC, lambda event: notice())
        client.run(_report_from_worker)
    from numba.core import event

    with event.install_listener("numba:compile", _listener(notice)):
        yield


def _report_from_worker(dask_worker: Any) -> None:
    from numba.core import event

    if TOPIC not in dask_worker.extensions:
        dask_worker.extensions[TOPIC] = _listener(lambda: dask_worker.log_event(TOPIC, None))
        event.register("numba:compile", dask_worker.extensions[TOPIC])


def _listener(notice: Callable[[], None]) -> Any:
    from numba.core.event import Listener

    class Compiling(Listener):
        def on_start(self, event: Any) -> None:
            if event.data["dispatcher"].py_func.__module__.startswith("mspp_dask."):
                notice()

        def on_end(self, event: Any) -> None:
            pass

    return Compiling()
