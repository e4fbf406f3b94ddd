"""What `--dry-run` prints."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from mspp_dask.jobs.call import JobCall
from mspp_dask.jobs.state import State, identify
from mspp_dask.messages import hide_secrets, printable


def _bytes(count: int) -> str:
    from dask.utils import format_bytes

    return format_bytes(count)


def _duration(seconds: float) -> str:
    for unit, length in (("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"roughly {seconds / length:,.0f} {unit}"
    return f"roughly {seconds:.0f} s" if seconds >= 1 else "under a second"


FIRST = ("points", "attributes", "method")
WORDING: dict[str, tuple[str, Callable[[Any], str]]] = {
    "bits": ("bits in a key", str),
    "memory_per_worker": ("memory per worker", _bytes),
    "passes": ("passes over the data", str),
    "seconds": ("time", _duration),
    "pairs": ("pairs", "about {:,.0f}".format),
}


def describe(call: JobCall) -> str:
    job, plan = call.job, call.job.command.application.plan
    facts, client = plan(call) if plan else {}, call.client
    lines = {"command": job.command.name, **job.sources, "output": "standard output", **job.targets}
    if (state := job.options.state) is not None:
        lines["state"] = f"{state}, {_since_last_run(call, Path(state))}"
    if client is not None:
        threads = client.nthreads()
        lines["workers"] = f"{len(threads)}, with {sum(threads.values())} threads in all"
    for name in sorted(facts, key=lambda name: name not in FIRST):
        value = facts[name]
        label, word = WORDING.get(name, (name.replace("_", " "), _text))
        if value is not None:
            lines[label] = word(value)
    width = max(map(len, lines)) + 1
    return "\n".join(
        f"{label + ':':{width}} {printable(hide_secrets(text))}" for label, text in lines.items()
    )


def _since_last_run(call: JobCall, folder: Path) -> str:
    change = State(folder, identify(call.job, call.inputs), call.say).change
    if change is None:
        return "which has no answer yet"
    if change.kind == "unchanged":
        return "whose answer is up to date; the plan is that of a fresh run"
    if change.kind == "appended":
        return f"since which {change.why}; the plan is that of a fresh run"
    return f"whose answer is of no use: {change.why}"


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else str(value)
