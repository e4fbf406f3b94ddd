"""Writes the reference of commands into a page: `python -m mspp_dask.cli.reference PAGE`."""

import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import Field
from pathlib import Path
from typing import Any

from mspp_dask.cli.parser import flag, placeholder
from mspp_dask.jobs.commands import COMMANDS
from mspp_dask.jobs.options import JobOptions

MARKER = "<!-- The rest is written by: python -m mspp_dask.cli.reference docs/commands.md -->\n"
COMMON = [each for each in JobOptions.ordered_fields() if each.name != "new_only"]


def reference() -> str:
    """Options that several commands have are described once, in a table after the commands."""
    uses = Counter(each for command in COMMANDS.values() for each in command.fields.values())
    parts = []
    for command in COMMANDS.values():
        options = [each for each in command.fields.values() if not each.metadata["required"]]
        arguments = [key.upper() for key, each in command.fields.items() if each not in options]
        usage = " ".join(["mspp", command.name, *arguments])
        example = f"```sh\nmspp {command.name} {command.example}\n```"
        parts += [f"### `{usage}`", command.help, example]
        if own := [each for each in options if uses[each] == 1]:
            parts.append(_table(own))
        if shared := [each for each in options if uses[each] > 1 and each not in COMMON]:
            parts.append(f"Shared options: {', '.join(f'`{flag(each)}`' for each in shared)}.")
    shared = [each for each in uses if uses[each] > 1 and each not in COMMON]
    parts += ["### Options of every command", _table(COMMON)]
    parts += [
        "### Shared options",
        _table(each for each in shared if not each.metadata["required"]),
    ]
    return "\n" + "\n\n".join(parts) + "\n"


def _table(options: Iterable[Field[Any]]) -> str:
    rows = ["| Option | Meaning | Default |", "|---|---|---|"]
    for each in options:
        choices = ", ".join(f"`{choice}`" for choice in each.metadata["choices"])
        meaning = each.metadata["help"].replace("*", r"\*") + (
            f" One of {choices}." * bool(choices)
        )
        default = "" if each.default is None or each.default is False else f"`{each.default}`"
        rows.append(f"| `{f'{flag(each)} {placeholder(each)}'.strip()}` | {meaning} | {default} |")
    return "\n".join(rows)


if __name__ == "__main__":
    page = Path(sys.argv[1])
    page.write_text(page.read_text("utf-8").partition(MARKER)[0] + MARKER + reference(), "utf-8")
