"""One command with its options, checked. The command line and job files both build this."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

import click

from mspp_dask.errors import InputError
from mspp_dask.jobs.commands import Command
from mspp_dask.jobs.options import JobOptions
from mspp_dask.messages import remember_secrets
from mspp_dask.settings import Options, is_path

RESOURCES = ("memory", "partitions")  # Settings that never change an answer.


@dataclass(frozen=True)
class Job:
    command: Command
    settings: Options  # Of the application.
    options: JobOptions
    file: str | None = None  # The job file that it came from.

    @classmethod
    def build(cls, command: Command, given: Mapping[str, Any]) -> "Job":
        """Check `given`, whose values may still be the text that was typed."""
        values = {}
        for key, each in command.fields.items():
            if key in given:
                values[each.name] = value = _parse(each.metadata["kind"], given[key])
            elif each.metadata["required"]:
                raise InputError(f"{command.name} needs {key}. Give it one.")
            if key in given and each.metadata["kind"] is Path:
                remember_secrets(value)
                if not value:
                    raise InputError(f"{key} is empty. Give a path.")
        own = {each.name for each in fields(command.application.settings)}
        settings = command.application.settings(**{name: values[name] for name in own & {*values}})
        rest = {name: value for name, value in values.items() if name not in own}
        if rest.get("output") == "-":
            del rest["output"]
        return cls(command, settings, settings.part(JobOptions, **rest))

    @cached_property
    def values(self) -> dict[str, Any]:
        """Every argument and option, by its name on the command line."""
        return {
            key: getattr(
                self.settings if hasattr(self.settings, each.name) else self.options, each.name
            )
            for key, each in self.command.fields.items()
        }

    def _paths(self, written: bool) -> dict[str, str]:
        return {
            key: self.values[key]
            for key, each in self.command.fields.items()
            if is_path(each, self.values[key]) and bool(each.metadata["writes"]) == written
            if self.values[key] is not None and key != "state"
        }

    @property
    def sources(self) -> dict[str, str]:
        """The files to read, by option."""
        return self._paths(written=False)

    @property
    def targets(self) -> dict[str, str]:
        """The files to write, by option, with `output` first."""
        return dict(sorted(self._paths(written=True).items(), key=lambda item: item[0] != "output"))

    @property
    def question(self) -> dict[str, Any]:
        """The settings that decide the answer, as opposed to where and how it is worked out."""
        aside = {*RESOURCES, *(each.name for each in fields(JobOptions))}
        return {name: value for name, value in self.settings.as_dict().items() if name not in aside}

    @property
    def own_format(self) -> str | None:
        """The suffix of the output, if the application writes that format in place of a table."""
        output = (self.options.output or "").lower()
        return next(filter(output.endswith, self.command.application.formats), None)

    def is_table(self, key: str = "output") -> bool:
        """Whether the file that option `key` names is written as a table."""
        own = key == "output" and self.own_format
        return self.command.fields[key].metadata["writes"] == "table" and not own


def _parse(kind: type, text: Any) -> Any:
    """Read typed text as `kind`. What cannot be read is left for `Options` to refuse."""
    if kind is Path and isinstance(text, list | tuple):
        from mspp_dask.io.shards import path_of  # `mspp --help` does not load NumPy.

        return _parse(kind, text[0] if len(text) == 1 else path_of(text) or "")
    if not isinstance(text, str):
        return text
    if kind is Path:
        return os.path.expanduser(text.removeprefix("file://"))  # noqa: PTH111 (keeps a URL whole)
    try:
        if kind is bool and text:
            return click.BOOL.convert(text, None, None)
        if kind is int and (number := Decimal(text)) == number.to_integral() and abs(number) < 1e30:
            return int(number)
        if kind is float:
            return float(text)
    except (ArithmeticError, ValueError, click.BadParameter):
        pass
    return text
