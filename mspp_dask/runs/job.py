"""One command with its options, checked. The command line and job files both build this."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar, cast

import click

from mspp_dask.errors import InputError
from mspp_dask.runs import secrets
from mspp_dask.runs.commands import Command
from mspp_dask.runs.options import Cluster, Output, Page
from mspp_dask.settings import Options

Kind = TypeVar("Kind", bound=Options)


@dataclass(frozen=True)
class Job:
    command: Command
    parts: Mapping[type[Options], Options]
    file: str | None = None  # The job file that it came from.

    @classmethod
    def build(cls, command: Command, given: Mapping[str, Any]) -> "Job":
        """Check `given`, whose values may still be the text that was typed."""
        known = command.fields
        values = {name: _parse(known[name].metadata["kind"], text) for name, text in given.items()}
        for name in command.paths:
            if name in values:
                secrets.remember(values[name])
                if not values[name]:
                    raise InputError(f"{name} is empty. Give a path.")
        for name in command.arguments:
            if name not in values:
                raise InputError(f"{command.name} needs {name}. Give it one.")
        if values.get("output") == "-" and "output" not in command.arguments:
            del values["output"]
        parts = {
            kind: kind(**{f.name: values[f.name] for f in fields(kind) if f.name in values})
            for kind in command.classes
        }
        return cls(command, parts)

    def __getitem__(self, kind: type[Kind]) -> Kind:
        """The command's options of this class, or of a subclass of it."""
        return cast(Kind, next(part for part in self.parts.values() if isinstance(part, kind)))

    @property
    def folder(self) -> Path:
        """What relative paths start from."""
        return Path(self.file).parent if self.file else Path()

    @property
    def values(self) -> dict[str, Any]:
        return {
            name: value
            for part in reversed(list(self.parts.values()))
            for name, value in asdict(part).items()
        }

    @property
    def targets(self) -> dict[str, str]:
        """The files to write, by option."""
        values = self.values
        names = ("output", "html", *self.command.writes)
        return {name: values[name] for name in names if values.get(name) is not None}

    @property
    def sources(self) -> dict[str, str]:
        """The files to read, by option."""
        values, written = self.values, {"state", *self.targets}
        names = [name for name in self.command.paths if name not in written]
        return {name: values[name] for name in names if values[name] is not None}

    @property
    def question(self) -> dict[str, Any]:
        """The settings that decide the answer, as opposed to where and how it is worked out."""
        aside = {"memory", "partitions", *self.command.paths}
        aside |= {each.name for kind in (Output, Page, Cluster) for each in fields(kind)}
        return {name: value for name, value in self.values.items() if name not in aside}

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: each.default for name, each in self.command.fields.items()}


def _parse(kind: type, text: Any) -> Any:
    """Read typed text as `kind`. What cannot be read is left for `Options` to refuse."""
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
