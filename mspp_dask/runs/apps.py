"""Runs any application as a command."""

from pkgutil import resolve_name
from typing import Any

from mspp_dask.apps.base import Application, Call
from mspp_dask.data.options import ReadSettings
from mspp_dask.runs.context import Answer, Run
from mspp_dask.runs.outputs import is_table


def application(name: str) -> Application:
    return resolve_name(f"mspp_dask.apps.{name}:APP")


def _call(run: Run) -> tuple[Application, Call]:
    app, files = application(run.job.command.name), run.job.sources | run.job.targets
    return app, Call(run.path(), run[app.settings], run[ReadSettings], files, run.open, run.runner)


def run_app(run: Run) -> Answer:
    app, call = _call(run)
    found = app.run(call)
    batches = [found.columns()] if is_table(run.job) else None
    return Answer(batches, found.report, tuple(call.written))


def plan_app(run: Run) -> dict[str, Any]:
    app, call = _call(run)
    return app.plan(call)
