"""Carries out a job: it checks the paths, consults the state, calls the application and writes."""

from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from mspp_dask.errors import InputChanged
from mspp_dask.io.atomic import remove_remote_drafts
from mspp_dask.io.files import is_url
from mspp_dask.io.writers import Batch, write_table
from mspp_dask.jobs import outputs, page, plans, reports
from mspp_dask.jobs.call import JobCall, Screen
from mspp_dask.jobs.job import Job
from mspp_dask.jobs.preview import Preview
from mspp_dask.jobs.state import State, identify, locked


def execute(job: Job, screen: Screen) -> None:
    """Run `job`, with its progress and summary on `screen`."""
    try:
        with ExitStack() as resources:
            outputs.refuse_overwriting(job)
            call = JobCall(job, screen, resources)
            outputs.check(job)
            if job.options.dry_run:
                print(plans.describe(call))
            elif job.options.state is None:
                _compute(call)
            else:
                _run_with_state(call, Path(job.options.state))
    except BrokenPipeError as error:
        if job.options.dry_run or reports.report_path(job.options.output) is None:
            raise  # The reader of standard output has closed it.
        raise ConnectionError(f"A connection broke ({error}). Run the job again.") from error


def _run_with_state(call: JobCall, folder: Path) -> None:
    call.resources.enter_context(locked(folder))
    call.state = state = State(folder, identify(call.job, call.inputs), call.say)
    for url in filter(is_url, call.job.targets.values()):
        remove_remote_drafts(url)
    if _reuse(call, state):
        return
    state.add_checksums()
    try:
        _compute(call)
    except InputChanged:
        state.discard_unfinished()
        raise


def _reuse(call: JobCall, state: State) -> bool:
    """End the job with its earlier answer, if nothing has changed. Otherwise say what has."""
    job, change, record = call.job, state.change, state.record
    if change is None or change.kind == "appended":
        return False
    if change.kind == "changed":
        call.say(f"Starting afresh: {change.why}.")
        return False
    state.confirm()
    report = record["report"]
    since = f"Nothing has changed since {report['started']}"
    if not job.options.new_only and outputs.are_intact(job, record):
        call.say(f"{since}: {call.output} is up to date.")
        return True
    copies = {
        "output": job.is_table() and state.keeps(state.table),
        "html": state.keeps(state.page),
    }
    if record["others"] or not all(map(copies.get, {"output", *job.targets})):
        call.say(f"{since}, but the state has no copy of some files: running the command again.")
        return False
    report = report | {"settings": reports.plain(job.values), "reused": True}
    _write_kept(call, state, report, _new_rows(call, report))
    call.say(f"{since}: this is the answer of that run.\n{report['summary']}")
    return True


def _compute(call: JobCall) -> None:
    """Call the application, and write its table, page and report. A state gets them first."""
    job, state, start = call.job, call.state, datetime.now().astimezone()
    own_report, batches = _unpack(call.run(_apply))
    preview = Preview(page.ROWS if job.options.html else 0)
    batches = preview.watch(batches)
    if not job.is_table():
        list(batches)
    elif state is None:
        _write_rows(call, batches)
    else:
        state.keep(batches)
    if call.cluster_unused:
        call.say(f"{job.command.name} ran in this process: it has no work for a cluster.")
    report = reports.compose(job, own_report, call.inputs, start)
    html = page.render(report, preview, call) if job.options.html else None
    if state is None:
        outputs.write_beside(job, report, html)
    else:
        # Committed first, so that an output that cannot be written costs no second search.
        others = [path for path in call.written if path not in job.targets.values()]
        new = _new_rows(call, report)
        state.commit(job.is_table(), html, report=report, others=others, unwritten=_runs(new))
        _write_kept(call, state, report, new)
    call.say(report["summary"])


def _apply(call: Any) -> Any:
    """Call the application's function, and add the files that only its command writes."""
    app, suffix = call.job.command.application, call.job.own_format
    result = app.function(call)
    if suffix is not None:
        call.write(call.output, partial(app.formats[suffix], result))
    if app.side_files is not None:
        app.side_files(call, result)
    return result


def _unpack(result: Any) -> tuple[Any, Iterator[Batch]]:
    """The report and the rows of a result, of an iterator of results, or of a mere summary."""
    if isinstance(result, str):
        return reports.Summary(result), iter(())
    rest = result if isinstance(result, Iterator) else iter([result])
    first = next(rest)  # Most of the work comes before this, so no file is opened until then.
    return first.report, (each.columns() for each in chain([first], rest))


def _write_rows(call: JobCall, batches: Iterator[Batch]) -> None:
    if call.output is None:
        call.screen.show(batches)
    else:
        write_table(batches, call.output)


def _new_rows(call: JobCall, report: dict[str, Any]) -> np.ndarray | None:
    return call.wanted_rows(report["points"]) if call.job.options.new_only else None


def _runs(mask: np.ndarray | None) -> list[list[int]]:
    """Return where each run of true items starts and stops."""
    steps = np.diff(np.zeros(1, bool) if mask is None else mask, prepend=False, append=False)
    return np.flatnonzero(steps).reshape(-1, 2).tolist()


def _involving(new: np.ndarray, batches: Iterator[Batch], sides: str) -> Iterator[Batch]:
    for batch in batches:
        chosen = np.any([new[batch[side]] for side in sides if side in batch], axis=0)
        yield {name: column[chosen] for name, column in batch.items()}


def _write_kept(
    call: JobCall, state: State, report: dict[str, Any], new: np.ndarray | None
) -> None:
    """Write the outputs from the state's copy of the answer: all, or what involves `new` rows."""
    if new is not None:
        sides = "i" if "against" in call.job.sources else "ij"
        _write_rows(call, _involving(new, state.batches(), sides))
        call.say(f"Wrote only what involves the {np.count_nonzero(new):,} new rows.")
    elif state.keeps(state.table):
        _write_rows(call, state.batches())
    html = state.page.read_bytes() if call.job.options.html else None
    outputs.write_beside(call.job, report, html)
    # A part of the answer must not pass for the whole in a later run.
    stamps = outputs.fingerprints(call.job, state.record["others"]) if new is None else []
    state.update(stamps=stamps, unwritten=[])
