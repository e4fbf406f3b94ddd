"""The options that commands share: where results go, and where the work runs."""

from dataclasses import dataclass, field
from pathlib import Path

from mspp_dask.errors import InputError
from mspp_dask.settings import RUNNING, USUAL, Options, argument, option

STATE_FILES = {
    "record": "mspp-state.json",
    "table": "mspp-table.parquet",
    "page": "mspp-page.html",
    "checkpoint": "mspp-checkpoint.npz",
    "codes": "mspp-codes",
    "lock": "mspp.lock",
}


@dataclass(frozen=True)
class FileInput(Options):
    """The first argument of a command that has no function in Python's API."""

    input: str = field(metadata=argument(Path, "The file, store or URL to read."))


@dataclass(frozen=True, kw_only=True)
class Cluster(Options):
    """Where the work runs."""

    heading = RUNNING

    scheduler: str | None = option(
        None, str, "Run on a Dask cluster: its scheduler's address, or a scheduler file."
    )
    workers: int | None = option(
        None, int, "Start this many local processes; with a scheduler, wait for so many.", least=1
    )
    threads: int | None = option(
        None, int, "Threads per local process; by default all cores are used.", least=1
    )
    wait: float = option(
        120,
        float,
        "Seconds to wait for a scheduler and its workers, at the start or once all are lost.",
        least=0,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scheduler is not None and self.threads is not None:
            raise InputError(
                "threads cannot change a running cluster. Drop it, or give workers --nthreads."
            )
        port = (self.scheduler or "").rpartition(":")[2]
        if port.isdecimal() and int(port) > 65535:  # The resolver would wrap it round.
            raise InputError(f"scheduler {self.scheduler} has no valid port. Give up to 65535.")

    @property
    def scheduler_file(self) -> str | None:
        """`scheduler`, unless it has the form of an address."""
        if self.scheduler is None or "://" in self.scheduler:
            return None
        return None if self.scheduler.rpartition(":")[2].isdigit() else self.scheduler


@dataclass(frozen=True, kw_only=True)
class JobOptions(Cluster):
    """The options of every command."""

    heading = RUNNING

    output: str | None = option(
        None,
        Path,
        "Where to write; the suffix sets the format. By default, standard output.",
        writes="table",
        group=USUAL,
    )
    html: str | None = option(
        None, Path, "Also write a self-contained page about the result.", writes="file", group=USUAL
    )
    state: str | None = option(
        None, Path, "A folder that lets the job resume, and skip what is unchanged."
    )
    new_only: bool = option(
        False, bool, "With state, write only what involves rows that are new since the last run."
    )
    dry_run: bool = option(False, bool, "Check the job and print its plan, but do not run it.")
    quiet: bool = option(False, bool, "Show no progress and no summary.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.new_only and self.state is None:
            raise InputError("new_only needs to know what the last run saw. Give state too.")
        if self.state is not None and "://" in self.state:
            raise InputError(
                f"state={self.state!r} is a URL, where no lock can be held. "
                "Give a folder on a local or mounted disk."
            )
