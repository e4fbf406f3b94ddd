"""Carries out a job: checks first, then the command's function, then the results."""

from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from itertools import chain
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from mspp_dask.data.files import is_stream, is_url, remove_remote_drafts
from mspp_dask.data.fingerprints import compare, fingerprint, with_rows
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.stamps import Snapshot, blaming_changes, checked
from mspp_dask.errors import InputChanged, InputError
from mspp_dask.runs import outputs, page, plans, reports
from mspp_dask.runs.context import Answer, Run, Screen
from mspp_dask.runs.glimpse import Glimpse
from mspp_dask.runs.imports import importing
from mspp_dask.runs.job import Job
from mspp_dask.runs.options import Output
from mspp_dask.runs.state import State, identify, locked


def execute(job: Job, screen: Screen) -> None:
    try:
        _execute(job, screen)
    except BrokenPipeError as error:
        if job[Output].dry_run or reports.report_path(job[Output].output) is None:
            raise  # The reader has seen enough.
        raise ConnectionError(f"A connection broke ({error}). Run the job again.") from error


def _execute(job: Job, screen: Screen) -> None:
    asked = job[Output]
    outputs.refuse_overwriting(job)
    snapshots = _snapshots(job)
    options = job[ReadSettings] if ReadSettings in job.parts else None
    needed = asked.output or asked.state or asked.dry_run
    inputs = {name: fingerprint(each, options) for name, each in snapshots.items() if needed}
    outputs.check(job)
    with ExitStack() as cleanup:
        run = Run(job, screen, cleanup)
        if asked.dry_run:
            facts = _call(job.command.plan, run) if job.command.plan else {}
            print(plans.describe(run, facts, inputs))
            return
        if asked.state is not None:
            cleanup.enter_context(locked(Path(asked.state)))
            state = run.state = State(Path(asked.state), identify(job, inputs), screen.say)
            for url in filter(is_url, job.targets.values()):
                remove_remote_drafts(url)
            if _reuse(run, state):
                return
            state.add_checksums()
            if job.command.appends:  # Only now is it worth reading rows, to know an append by.
                inputs["input"] = with_rows(inputs["input"])
        try:
            with blaming_changes(snapshots.values()):
                _compute(run, inputs, partial(_check_inputs, snapshots, inputs))
        except InputChanged:
            if run.state is not None:
                run.state.discard_unfinished()
            raise


def _call(function: str, run: Run) -> Any:
    with importing():
        work = resolve_name(f"{__package__}.{function}")
    return work(run)


def _snapshots(job: Job) -> dict[str, Snapshot]:
    found = {}
    for name, path in job.sources.items():
        if not is_stream(path):
            found[name] = Snapshot.take(path)
        elif job[Output].state is not None:
            raise InputError(f"{name} is a pipe, whose changes state cannot see. Give a file.")
    return found


def _check_inputs(snapshots: dict[str, Snapshot], inputs: dict[str, Any]) -> None:
    """Raise `InputChanged` if an input has, unless it is a store that has only gained rows."""
    for name, snapshot in snapshots.items():
        try:
            snapshot.check()
        except InputChanged:
            old = inputs.get(name, {})
            if not (snapshot.is_folder and "matrix" in old):
                raise
            new = fingerprint(snapshot.path) | {"options": old["options"]}
            if compare(old, new).kind != "appended":
                raise


def _compute(run: Run, inputs: dict[str, Any], check: Callable[[], None]) -> None:
    start, state, paged = datetime.now().astimezone(), run.state, "html" in run.job.targets
    answer: Answer = _call(run.job.command.function, run)
    glimpse = Glimpse(page.ROWS * paged)
    if answer.batches is not None:
        # Most of the work comes before the first batch, so no file is opened until then.
        rest = glimpse.watch(checked(answer.batches, check))
        batches = chain([next(rest)], rest)
        if state is None:
            outputs.write_rows(run, batches)
        else:
            state.keep(batches)
    else:
        check()
    if run.cluster_unused:
        run.screen.say(f"{run.job.command.name} ran in this process: it has no work for a cluster.")
    report = reports.compose(run, answer, inputs, start)
    html = page.render(report, glimpse, answer) if paged else None
    if state is None:
        outputs.write_beside(run, report, html)
    else:
        # Committed first, so that an output that cannot be written costs no second search.
        state.commit(answer.batches is not None, html, report=report, others=answer.files)
        _write_kept(run, state, report)
    run.screen.say(report["summary"])


def _reuse(run: Run, state: State) -> bool:
    """End the job from its earlier answer, if nothing has changed. Otherwise say what has."""
    job, change, record, say = run.job, state.change, state.record, run.screen.say
    if change is None or (change.kind == "appended" and job.command.appends):
        return False
    if change.kind != "unchanged":
        say(f"Starting afresh: {change.why}.")
        return False
    report = record["report"]
    state.confirm()
    since = f"Nothing has changed since {report['started']}"
    if outputs.are_intact(job, record):
        say(f"{since}: {run.output} is up to date.")
        return True
    copies = {
        "output": outputs.is_table(job) and state.keeps(state.table),
        "html": state.keeps(state.page),
    }
    if record["others"] or not all(map(copies.get, {"output", *job.targets})):
        say("Starting afresh: the files asked for are not all there, and the state has no copy.")
        return False
    _write_kept(run, state, report | {"settings": reports.plain(job.values), "reused": True})
    say(f"{since}: this is the answer of that run.\n{report['summary']}")
    return True


def _write_kept(run: Run, state: State, report: dict[str, Any]) -> None:
    if state.keeps(state.table):
        outputs.write_rows(run, state.batches())
    html = state.page.read_bytes() if "html" in run.job.targets else None
    outputs.write_beside(run, report, html)
    state.update(stamps=outputs.recognisable(run.job, state.record["others"]))
