"""Carries out a job: checks first, then the command's function, then the results."""

from contextlib import ExitStack
from pkgutil import resolve_name
from typing import Any

from mspp_dask.data.writers import check_output, write_table
from mspp_dask.runs.context import Answer, Run, Screen
from mspp_dask.runs.job import Job


def execute(job: Job, screen: Screen) -> None:
    with ExitStack() as cleanup:
        run = Run(job, screen, cleanup)
        if run.output is not None and not run.output.endswith(job.command.own_formats):
            check_output(run.output)
        answer: Answer = _call(job.command.function, run)
        if answer.batches is not None and run.output is None:
            screen.show(answer.batches)
        elif answer.batches is not None:
            write_table(answer.batches, run.output)
        screen.say(answer.report if isinstance(answer.report, str) else answer.report.summary())


def _call(function: str, run: Run) -> Any:
    return resolve_name(f"{__package__}.{function}")(run)
