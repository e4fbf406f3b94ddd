"""Builds the `mspp` command from the table of commands."""

from dataclasses import Field
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import Any

import click

from mspp_dask import __version__, settings
from mspp_dask.jobs.commands import COMMANDS, GROUPS, Command, takes_paths
from mspp_dask.jobs.job import Job
from mspp_dask.jobs.options import JobOptions

SHORT = {"output": ["-o"], "quiet": ["-q"]}
PLACEHOLDERS = {bool: "", int: "N", float: "X", Path: "PATH"}


class OrderedGroup(click.Group):
    """Lists its commands in the order of the table."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


class LazyCommand(click.Command):
    """A row of the table. Its options are looked up once it is chosen, as that may load Dask."""

    def __init__(self, row: Command) -> None:
        run = partial(_run_command, row)
        super().__init__(row.name.split()[-1], callback=run, help=row.help, short_help=row.help)
        self.row = row

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        if not self.params:
            self.params = [
                click.Argument([key], required=True, nargs=-1 if takes_paths(each) else 1)
                if each.metadata["required"]
                else _option(each)
                for key, each in self.row.fields.items()
            ]
        return super().get_params(ctx)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A shell turns `--against test/*` into words that would pass for more of the input."""
        words, rest = list(args), super().parse_args(ctx, args)
        paths = ctx.params.get("input")
        if isinstance(paths, tuple) and len(paths) > 1 and tuple(words[: len(paths)]) != paths:
            raise click.UsageError(
                f"Got an extra argument ({paths[-1]}). Give all the files of the input before any "
                "option, and put quotes around a pattern that follows an option.",
                ctx,
            )
        return rest

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Show an example, and then the options in their groups, the usual ones first."""
        with formatter.section("Example"):
            formatter.write(f"  mspp {self.row.name} {self.row.example}\n")
        groups: dict[str, list[tuple[str, str]]] = {group: [] for group in settings.GROUPS}
        for each in self.get_params(ctx):
            if record := isinstance(each, click.Option) and each.get_help_record(ctx):
                groups[self._group_of(str(each.name))].append(record)
        for group, records in groups.items():
            if records:
                with formatter.section(group):
                    formatter.write_dl(records)

    def _group_of(self, name: str) -> str:
        for kind in (self.row.application.settings, JobOptions):
            if name in kind.__dataclass_fields__:
                return kind.group_of(name)
        return settings.RUNNING


def flag(each: Field[Any]) -> str:
    name = each.name.replace("_", "-")
    deniable = each.metadata["kind"] is bool and each.default is not False
    return f"--{name}/--no-{name}" if deniable else f"--{name}"


def placeholder(each: Field[Any]) -> str:
    return PLACEHOLDERS.get(each.metadata["kind"], "NAME" if each.metadata["choices"] else "TEXT")


def _option(each: Field[Any]) -> click.Option:
    """An option whose value stays text, or None if absent. `Job.build` parses and checks it."""
    about, names = each.metadata, [*SHORT.get(each.name, []), flag(each), each.name]
    if about["kind"] is bool:
        return click.Option(names, is_flag=True, default=None, help=about["help"])
    # An option that may also be True can be given without a value.
    bare: dict[str, Any] = (
        {"is_flag": False, "flag_value": "true"} if "bool" in str(each.type) else {}
    )
    notes = [" | ".join(about["choices"])] if about["choices"] else []
    notes += [f"default: {each.default}"] if each.default not in (None, ()) else []
    return click.Option(
        names,
        metavar=placeholder(each),
        **bare,
        help=about["help"] + (f"  [{'; '.join(notes)}]" if notes else ""),
    )


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _execute(job: Job, dated: bool = False) -> None:
    from mspp_dask.cli.screens import open_screen
    from mspp_dask.jobs.execute import execute

    with open_screen(job.options.quiet, dated) as screen:
        execute(job, screen)


def _run_command(row: Command, /, **values: Any) -> None:
    _execute(Job.build(row, _given(values)))


def _run_file(file: str, day: datetime | None, **overrides: Any) -> None:
    from mspp_dask.jobs.jobfiles import load_job

    _execute(load_job(file, _given(overrides), day.date() if day else date.today()), dated=True)


def _build() -> click.Group:
    root = OrderedGroup(
        "mspp",
        help="Find the most similar pairs among millions of points, with guaranteed recall.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    click.version_option(__version__, message="mspp %(version)s")(root)
    for row in COMMANDS.values():
        group = row.name.rpartition(" ")[0]
        parent: Any = root
        if group:
            parent = root.commands.setdefault(group, OrderedGroup(group, help=GROUPS[group]))
        parent.add_command(LazyCommand(row))
    day = click.Option(
        ["--date", "day"],
        type=click.DateTime(["%Y-%m-%d"]),
        metavar="YYYY-MM-DD",
        help="What {date} stands for in the file's paths.  [default: today]",
    )
    params = [click.Argument(["file"]), day, *map(_option, JobOptions.ordered_fields())]
    about = "Run the job that a YAML file describes. Options given here override the file's."
    root.add_command(click.Command("run", None, _run_file, params, about, short_help=about))
    return root


mspp = _build()
