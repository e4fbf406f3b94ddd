"""What a person or a log sees. Results go to standard output, all else to standard error."""

import io
import logging
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from mspp_dask.errors import printable
from mspp_dask.runs.context import Screen, Table
from mspp_dask.runs.secrets import hide

LOG_SECONDS = 30
SHOWN_ROWS = 1000


@contextmanager
def open_screen(quiet: bool = False, dated: bool = False) -> Iterator[Screen]:
    """`dated` puts the time before each line of a log."""
    screen = Quiet() if quiet else Bars() if sys.stderr.isatty() else Log(dated)
    logger, relay = logging.getLogger("mspp_dask"), Relay(screen)
    logger.addHandler(relay)
    try:
        yield screen
    finally:
        logger.removeHandler(relay)
        screen.clear()


def _safe(text: str) -> str:
    return printable(hide(text), keep="\n")


class Relay(logging.Handler):
    """Shows what the package logs, such as the warning of a long wait."""

    def __init__(self, screen: Screen) -> None:
        super().__init__()
        self.screen = screen

    def emit(self, record: logging.LogRecord) -> None:
        self.screen.say(record.getMessage())


class Quiet:
    def say(self, text: str) -> None:
        pass

    def progress(self, stage: str, done: int, known: int) -> None:
        pass

    def clear(self) -> None:
        pass

    def show(self, batches: Iterable[Table]) -> None:
        from mspp_dask.data.writers import write_table

        if sys.stdout.isatty():
            self._tabulate(batches)
        else:
            write_table(self._cleared(batches), None)

    def _cleared(self, batches: Iterable[Table]) -> Iterator[Table]:
        """The far end of a pipe may print to the terminal that the bars are on."""
        for batch in batches:
            self.clear()
            yield batch

    def _tabulate(self, batches: Iterable[Table]) -> None:
        from rich import box, console, table, text

        from mspp_dask.runs.glimpse import Glimpse

        glimpse = Glimpse(SHOWN_ROWS)
        for _ in glimpse.watch(batches):
            pass
        self.clear()
        shown = table.Table(box=box.SIMPLE_HEAD, show_edge=False)
        for name, numeric in glimpse.columns.items():
            justify: Any = "right" if numeric else "left"
            shown.add_column(
                text.Text(printable(name)), justify=justify, no_wrap=numeric, overflow="fold"
            )
        for row in glimpse.cells():
            shown.add_row(*map(text.Text, row))
        console.Console().print(shown)
        if (more := glimpse.count - SHOWN_ROWS) > 0:
            print(f"... and {more:,} more row{'s' * (more > 1)}. Keep them all with -o FILE.")


class Log(Quiet):
    """Plain lines, with a sign of life now and then."""

    def __init__(self, dated: bool) -> None:
        self.dated = dated
        self.last = time.monotonic()

    def say(self, text: str) -> None:
        now = f"{datetime.now().astimezone().isoformat(timespec='seconds')} " * self.dated
        try:
            sys.stderr.writelines(f"{now}{line}\n" for line in _safe(text).splitlines())
        except OSError:  # The job goes on without its log.
            sys.stderr = io.StringIO()

    def progress(self, stage: str, done: int, known: int) -> None:
        if time.monotonic() - self.last >= LOG_SECONDS:
            self.last = time.monotonic()
            self.say(f"{stage}: {done:,} of {known:,} tasks")


class Bars(Quiet):
    """One progress bar per stage, which vanish at the end."""

    def __init__(self) -> None:
        from rich import console, progress

        self.bars = progress.Progress(
            progress.SpinnerColumn(),
            "{task.description}",
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self.stages: dict[str, Any] = {}

    def say(self, text: str) -> None:
        self.bars.console.out(_safe(text), highlight=False)

    def progress(self, stage: str, done: int, known: int) -> None:
        if stage not in self.stages:
            self.stages[stage] = self.bars.add_task(stage)
        self.bars.update(self.stages[stage], completed=done, total=known)
        self.bars.start()

    def clear(self) -> None:
        if self.bars.live.is_started:
            self.bars.stop()
