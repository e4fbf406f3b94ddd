"""What a person or a log sees. Results go to standard output, all else to standard error."""

import io
import logging
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from mspp_dask.io.writers import Batch, write_table
from mspp_dask.jobs.call import Screen
from mspp_dask.jobs.preview import Preview
from mspp_dask.messages import printable, safe
from mspp_dask.progress import ProgressBar

LOG_SECONDS = 30
SHOWN_ROWS = 1000


@contextmanager
def open_screen(quiet: bool = False, dated: bool = False) -> Iterator[Screen]:
    """`dated` puts the time before each line of a log."""
    screen = Quiet() if quiet else Terminal() if sys.stderr.isatty() else Log(dated)
    logger, relay = logging.getLogger("mspp_dask"), Relay(screen)
    logger.addHandler(relay)
    try:
        yield screen
    finally:
        logger.removeHandler(relay)
        screen.clear()


class Relay(logging.Handler):
    """Shows what the package logs, such as the warning of a long wait."""

    def __init__(self, screen: Screen) -> None:
        super().__init__()
        self.screen = screen

    def emit(self, record: logging.LogRecord) -> None:
        self.screen.say(record.getMessage())


class Quiet:
    """Shows the result, and nothing else."""

    def say(self, text: str) -> None:
        pass

    def progress(self, stage: str, done: int, known: int) -> None:
        pass

    def clear(self) -> None:
        pass

    def show(self, batches: Iterable[Batch]) -> None:
        if sys.stdout.isatty():
            self._tabulate(batches)
        else:
            write_table(self._cleared(batches), None)

    def _cleared(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """The far end of a pipe may print to the terminal that the bar is on."""
        for batch in batches:
            self.clear()
            yield batch

    def _tabulate(self, batches: Iterable[Batch]) -> None:
        from rich import box, console, table, text

        preview = Preview(SHOWN_ROWS)
        for _ in preview.watch(batches):
            pass
        self.clear()
        shown = table.Table(box=box.SIMPLE_HEAD, show_edge=False)
        for name, numeric in preview.columns.items():
            justify: Any = "right" if numeric else "left"
            shown.add_column(
                text.Text(printable(name)), justify=justify, no_wrap=numeric, overflow="fold"
            )
        for row in preview.cells():
            shown.add_row(*map(text.Text, row))
        console.Console().print(shown)
        if (more := preview.count - SHOWN_ROWS) > 0:
            print(f"... and {more:,} more row{'s' * (more > 1)}. Keep them all with -o FILE.")


class Log(Quiet):
    """Plain lines, with the progress every `LOG_SECONDS`."""

    def __init__(self, dated: bool) -> None:
        self.dated = dated
        self.last = time.monotonic()

    def say(self, text: str) -> None:
        now = f"{datetime.now().astimezone().isoformat(timespec='seconds')} " * self.dated
        try:
            sys.stderr.writelines(f"{now}{line}\n" for line in safe(text).splitlines())
        except OSError:  # The job goes on without its log.
            sys.stderr = io.StringIO()

    def progress(self, stage: str, done: int, known: int) -> None:
        if time.monotonic() - self.last >= LOG_SECONDS:
            self.last = time.monotonic()
            self.say(f"{stage}: {done:,} of {known:,} tasks")


class Terminal(Quiet):
    """Messages above a progress bar, which vanishes at the end."""

    def __init__(self) -> None:
        self.bar = ProgressBar(transient=True)

    def say(self, text: str) -> None:
        self.bar.console.out(safe(text), highlight=False)

    def progress(self, stage: str, done: int, known: int) -> None:
        self.bar(stage, done, known)

    def clear(self) -> None:
        self.bar.close()
