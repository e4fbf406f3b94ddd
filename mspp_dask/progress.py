"""The progress bar of the command line, and of `progress=True` in Python."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Called with a stage's name, the number of its tasks that are done, and the number known so far.
Progress = Callable[[str, int, int], None]


class ProgressBar:
    """One line on standard error that follows the current stage. It appears at the first call."""

    def __init__(self, transient: bool = False) -> None:
        from rich import console, progress

        # A notebook redraws a line as a terminal does, which needs no widgets.
        notebook = "ipykernel" in sys.modules or None
        self.console = console.Console(stderr=True, force_jupyter=False, force_terminal=notebook)
        self._bar = progress.Progress(
            "{task.description:<10}",
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            console=self.console,
            transient=transient,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("")

    def __call__(self, stage: str, done: int, known: int) -> None:
        self._bar.update(self._task, description=stage, completed=done, total=known)
        self._bar.start()

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()


@contextmanager
def showing(progress: Progress | bool | None) -> Iterator[Progress | None]:
    """Give the callback for a `progress` argument, which is a bar if that is True."""
    if progress is not True:
        yield progress or None
        return
    bar = ProgressBar()
    try:
        yield bar
    finally:
        bar.close()
