"""Carries out a job: checks first, then the command's function, then the results."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from datetime import datetime
from itertools import chain
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from mspp_dask.data.files import atomic_file, check_writable, is_stream, writing
from mspp_dask.data.fingerprints import compare, fingerprint
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.writers import check_output, write_table
from mspp_dask.errors import InputError
from mspp_dask.runs import page, plans, reports
from mspp_dask.runs.context import Answer, Run, Screen, Table
from mspp_dask.runs.glimpse import Glimpse
from mspp_dask.runs.job import Job
from mspp_dask.runs.options import Output

if TYPE_CHECKING:
    from mspp_dask.runs.state import State


def execute(job: Job, screen: Screen) -> None:
    with ExitStack() as cleanup:
        run = Run(job, screen, cleanup)
        _check_targets(job)
        if job[Output].dry_run:
            print(plans.describe(run, _call(job.command.plan, run) if job.command.plan else {}))
        elif (folder := job[Output].state) is None:
            _compute(run, _fingerprints(job) if run.output else {})
        else:
            from mspp_dask.runs.state import State, identify, locked

            inputs = _fingerprints(job)
            for name in job.sources.keys() - inputs.keys():
                raise InputError(f"{name} is a pipe, whose changes state cannot see. Give a file.")
            cleanup.enter_context(locked(Path(folder)))
            run.state = State(Path(folder), identify(job, inputs), screen.say)
            if not _reuse(run, run.state):
                # Only now is it worth reading rows, by which a later run will know an append.
                inputs |= _fingerprints(job, by_rows=True) if job.command.appends else {}
                _compute(run, inputs)


def _call(function: str, run: Run) -> Any:
    return resolve_name(f"{__package__}.{function}")(run)


def _check_targets(job: Job) -> None:
    for name, path in job.targets.items():
        if job.makes_folders and "://" not in path and not Path(path).parent.exists():
            if job[Output].dry_run:
                continue
            with writing(path):
                Path(path).parent.mkdir(parents=True)
        if name == "output" and not path.lower().endswith(job.command.own_formats):
            check_output(path)
        elif name not in ("output", "store") and Path(path).is_dir():
            raise InputError(f"{name} {path} is a folder. Give the name of a file.")
        else:
            check_writable(path)


def _fingerprints(job: Job, by_rows: bool = False) -> dict[str, Any]:
    """A pipe has none, since reading it would use it up."""
    options = job[ReadSettings] if ReadSettings in job.parts else None
    return {
        name: fingerprint(path, options, by_rows=by_rows and name == "input")
        for name, path in job.sources.items()
        if not is_stream(path)
    }


def _compute(run: Run, inputs: dict[str, Any]) -> None:
    start, state, html = datetime.now().astimezone(), run.state, run.job.targets.get("html")
    answer: Answer = _call(run.job.command.function, run)
    batches, glimpse, kept = answer.batches, Glimpse(page.ROWS), []
    if batches is not None:
        # Most of the work comes before the first batch, so no file is opened until then.
        rest = iter(batches)
        batches = chain([next(rest)], rest)
        if html is not None:
            batches = glimpse.watch(batches)
        if state is not None:
            state.keep(batches)
            batches, kept = state.batches(), [state.table]
        _deliver(run, batches)
    report = reports.compose(run, answer, inputs, start)
    if html is not None:
        content = page.render(report, glimpse, answer)
        _write(content, html)
        if state is not None:
            _write(content, state.page)
            kept.append(state.page)
    if path := reports.report_path(run.output):
        reports.write_json(report, path)
    if state is not None:
        state.commit(kept, report=report, others=answer.files, **_written(run, answer.files))
    run.screen.say(report["summary"])


def _reuse(run: Run, state: State) -> bool:
    """End the job from its earlier answer, if nothing has changed. Otherwise say what has."""
    change, targets, say = state.change, run.job.targets, run.screen.say
    if change is None or (change.kind == "appended" and run.job.command.appends):
        return False
    if change.kind != "unchanged":
        say(f"Starting afresh: {change.why}.")
        return False
    record = state.record
    since = f"Nothing has changed since {record['report']['started']}"
    if run.output and record["targets"] == reports.plain(targets) and _intact(run, record):
        say(f"{since}: {run.output} is up to date.")
        return True
    copies = {"output": state.table, "html": state.page}
    if record["others"] or not all(
        name in copies and state.keeps(copies[name]) for name in {"output", *targets}
    ):
        say("Starting afresh: the files asked for are not all there, and the state has no copy.")
        return False
    _deliver(run, state.batches())
    if "html" in targets:
        _write(state.page.read_bytes(), targets["html"])
    if path := reports.report_path(run.output):
        settings = reports.plain(run.job.values)
        reports.write_json(record["report"] | {"settings": settings, "reused": True}, path)
    state.update(**_written(run, ()))
    say(f"{since}: this is the answer of that run.\n{record['report']['summary']}")
    return True


def _files(run: Run, others: Sequence[str]) -> list[str]:
    paths = [*run.job.targets.values(), reports.report_path(run.output), *others]
    return [path for path in paths if path is not None]


def _written(run: Run, others: Sequence[str]) -> dict[str, Any]:
    stamps = [None if is_stream(path) else fingerprint(path) for path in _files(run, others)]
    return {"targets": run.job.targets, "stamps": stamps}


def _intact(run: Run, record: dict[str, Any]) -> bool:
    try:
        stamps = reports.plain(_written(run, record["others"])["stamps"])
    except InputError:  # One is gone.
        return False
    pairs = zip(record["stamps"], stamps, strict=False)
    return all(old and new and compare(old, new).kind == "unchanged" for old, new in pairs)


def _deliver(run: Run, batches: Iterable[Table]) -> None:
    if run.output is None:
        run.screen.show(batches)
    else:
        write_table(batches, run.output)


def _write(content: bytes, path: str | Path) -> None:
    with atomic_file(path) as file:
        file.write(content)
