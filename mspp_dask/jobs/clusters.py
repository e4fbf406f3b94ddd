"""Starts or joins a Dask cluster, and checks that it can do the job."""

from __future__ import annotations

import json
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mspp_dask import __version__
from mspp_dask.errors import InputError
from mspp_dask.io.drafts import scratch_folder
from mspp_dask.io.files import is_web, locate
from mspp_dask.jobs.imports import importing
from mspp_dask.jobs.options import Cluster

if TYPE_CHECKING:
    from mspp_dask.io.matrix import Matrix

POLL_SECONDS = 1
LEAST_GREETING_SECONDS = 2
# Dask's defaults open the dashboard to every interface.
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@contextmanager
def connect(options: Cluster, say: Callable[[str], None]) -> Iterator[Any]:
    """Give a client for the cluster that `options` ask for, or None for threads."""
    import dask

    with ExitStack() as stack:
        if folder := dask.config.get("temporary-directory", None):
            Path(folder).mkdir(parents=True, exist_ok=True)
            scratch = stack.enter_context(scratch_folder(folder))
            stack.enter_context(dask.config.set({"temporary-directory": str(scratch)}))
        if options.scheduler is not None:
            client = stack.enter_context(_join(options))
            # An adaptive cluster starts a worker only for a task, and keeps one for its result.
            stack.callback(client.submit(int, pure=False).release)
            _await_workers(client, options, say)
            check_versions(client)
            stack.enter_context(_watching(client, options))
            yield client
        elif options.workers is not None:
            yield stack.enter_context(local_client(options.workers, options.threads))
        else:
            with dask.config.set({"num_workers": options.threads} if options.threads else {}):
                yield None


@contextmanager
def local_client(workers: int, threads: int | None = None) -> Iterator[Any]:
    """Start worker processes that listen on loopback only."""
    with importing():
        from dask.system import CPU_COUNT
        from distributed import Client, LocalCluster

    def start() -> Any:
        _block_ctrl_c()
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=threads or max(1, CPU_COUNT // workers),
            silence_logs=logging.ERROR,
            scheduler_kwargs={"dashboard": False},  # Its port is never shown, and it loads slowly.
            **LOOPBACK,
        )
        return started.enter_context(cluster)

    with ExitStack() as started:
        # A signal interrupts only the main thread, so no cluster is ever left half started.
        with ThreadPoolExecutor(1) as aside:
            cluster = aside.submit(start).result()
        client = started.enter_context(Client(cluster))
        loaded = [name for name in list(sys.modules) if name.startswith("mspp_dask.")]
        client.run(_prepare_worker, loaded)
        yield client


def _block_ctrl_c() -> None:
    """Keep Ctrl-C from the processes that this thread starts, since the client closes them."""
    if os.name == "posix":
        from multiprocessing import resource_tracker

        resource_tracker.ensure_running()  # Starting it later would lift the block.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


def _prepare_worker(modules: list[str]) -> None:
    """Import `modules` on all workers at once. Left to their first tasks, they would take turns."""
    with importing():
        for name in modules:
            import_module(name)
    # A busy worker may outlive its scheduler for a moment, and would log that with a traceback.
    logging.getLogger("distributed.worker").addFilter(
        lambda record: "with scheduler during heartbeat" not in str(record.msg)
    )


def _join(options: Cluster) -> Any:
    """Return a client of the running scheduler that `options` name."""
    from distributed import Client

    address = options.scheduler
    if options.scheduler_file is not None:
        try:  # Dask would wait for ever for a file that is not there.
            address = json.loads(Path(options.scheduler_file).read_bytes())["address"]
        except (OSError, ValueError, LookupError, TypeError):
            raise InputError(
                f"scheduler {address!r} is neither an address, such as tcp://HOST:8786, nor a "
                "scheduler file. Give one of those."
            ) from None
    try:
        _greet(str(address), max(options.wait, LEAST_GREETING_SECONDS))
        return Client(address)
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot use scheduler {options.scheduler}: {error}. Check it and Dask's TLS settings."
        ) from None
    except OSError as error:
        raise ConnectionError(
            f"Cannot reach scheduler {options.scheduler}: {error}. "
            "Check that it is running, that this is its own port and not its dashboard's, "
            "and that both sides agree on TLS."
        ) from None


def _greet(address: str, seconds: float) -> None:
    """Ask for the scheduler's identity. A client would wait for ever on another kind of server."""
    import asyncio

    from distributed import Security
    from distributed.core import rpc

    async def ask() -> None:
        secure = Security().get_connection_args("client")
        async with rpc(address, connection_args=secure) as scheduler:
            await scheduler.identity()

    try:
        asyncio.run(asyncio.wait_for(ask(), seconds))
    except TimeoutError:
        raise TimeoutError(f"no scheduler answered within {seconds:g} s") from None


def _await_workers(client: Any, options: Cluster, say: Callable[[str], None]) -> None:
    wanted = options.workers or 1
    deadline = time.monotonic() + options.wait
    if len(client.nthreads()) < wanted:
        say(f"Waiting up to {options.wait:g} s for {wanted} worker{'s' * (wanted > 1)}.")
    while (present := len(client.nthreads())) < wanted:
        if time.monotonic() > deadline:
            raise ConnectionError(
                f"Scheduler {options.scheduler} has {present} of {wanted} workers after "
                f"{options.wait:g} s. Start them with `dask worker`, or raise wait."
            )
        time.sleep(0.1)


@contextmanager
def _watching(client: Any, options: Cluster) -> Iterator[None]:
    """Give up on a cluster without a scheduler or workers, for which Dask would go on waiting."""
    done, no_workers = threading.Event(), threading.Event()

    def watch() -> None:
        seen = time.monotonic()
        while not done.wait(POLL_SECONDS):
            # A client that has lost its scheduler has lost its results, even if it reconnects.
            if client.status != "running":
                # Closing it in mid-attempt logs a traceback.
                logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
                return client.close()
            if client.scheduler_info(n_workers=1)["workers"]:
                seen = time.monotonic()
            elif time.monotonic() - seen > options.wait:
                no_workers.set()
                return client.close()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except Exception as error:
        if client.status == "running":
            raise
        cause = f"has had no worker for {options.wait:g} s" if no_workers.is_set() else "is gone"
        raise ConnectionError(
            f"Scheduler {options.scheduler} {cause}. Mend the cluster, and run the job again."
        ) from error
    finally:
        done.set()


def check_versions(client: Any) -> None:
    """Refuse workers that have another version of this package, or none."""

    # Nested, so that it travels by value to workers that lack the package.
    def installed():  # type: ignore[no-untyped-def]
        try:
            import mspp_dask
        except ImportError:
            return "no"
        return f"version {mspp_dask.__version__} of"

    wrong = {at: has for at, has in client.run(installed).items() if has != installed()}
    if wrong:
        at, has = next(iter(wrong.items()))
        raise InputError(
            f"{_name_workers(at, len(wrong))} has {has} mspp-dask, and this is version "
            f"{__version__}. Install the same version on every worker, and restart them."
        )


def check_reading(client: Any, path: str, matrix: Matrix) -> None:
    """Have every worker find the input and read its last row as this process does."""
    here = _probe(path, matrix.values)
    answers = client.run(_probe, path, matrix.values, on_error="return")
    wrong = {at: answer for at, answer in answers.items() if answer != here}
    if wrong:
        at, answer = next(iter(wrong.items()))
        cause = repr(answer) if isinstance(answer, Exception) else "it holds other values there"
        raise InputError(
            f"{_name_workers(at, len(wrong))} cannot read {path}: {cause}. Mount it at the same "
            "path on every worker, or put it in an object store and give them its credentials."
        )


def _probe(path: str, values: Any) -> bytes:
    import numpy as np

    # Zarr reads a store that is not there as zeros, so a read alone would prove nothing.
    if not is_web(path):
        system, name = locate(path)
        system.info(name)
    rows = values.shape[0]
    return np.asarray(values[max(0, rows - 1) : rows]).tobytes()


def _name_workers(address: str, count: int) -> str:
    return f"Worker {address}" + (f" (one of {count})" if count > 1 else "")
