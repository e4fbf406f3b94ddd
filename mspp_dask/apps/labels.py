"""Values that users give for each point or sample: in order, by name, or in a table."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mspp_dask.apps.pool import Pool
from mspp_dask.data.inputs import open_matrix, read_text_column
from mspp_dask.data.matrix import is_a, read_rows
from mspp_dask.data.options import ReadSettings
from mspp_dask.errors import InputError
from mspp_dask.settings import Options, option

LEADING_COLUMNS = 4  # Of a table of groups, those that may hold the samples' names.


@dataclass(frozen=True, kw_only=True)
class PriorityFile(Options):
    priorities: str | None = option(
        None, Path, "A table of names and numbers. Those with higher numbers are kept first."
    )


def line_up(given: Any, names: np.ndarray | None, count: int, what: str, of: str) -> list[Any]:
    """One value for each of `count` things, and None where a mapping gives none.

    `given` maps names (or positions, if there are no names) to values, or lists them in order.
    """
    if is_a(given, "pandas", "Series"):
        index, values = given.index, given.astype(object).where(given.notna(), None).tolist()
        named = names is not None and (
            index.dtype.kind not in "iu" or set(map(str, index)) <= set(names)
        )
        given = _by_name(zip(index, values, strict=True), what) if named else values
    if not isinstance(given, Mapping):
        if len(values := list(given)) != count:
            raise InputError(
                f"There are {len(values):,} {what} for {count:,} {of}. "
                "Give one for each, in order, or give them by name."
            )
        return values
    keys = list(map(str, range(count) if names is None else names))
    known = {str(key): value for key, value in given.items()}
    if known and keys and known.keys().isdisjoint(keys):
        raise _other_names(what, next(iter(known)), of, keys[0])
    return [known.get(key) for key in keys]


def _other_names(what: str, theirs: str, of: str, ours: str) -> InputError:
    return InputError(
        f"The {what} are for names such as {theirs!r}, but the {of} have names such as {ours!r}. "
        "Use the same names, and check which axis is which (--points)."
    )


def _by_name(rows: Iterable[tuple[Any, Any]], what: str) -> dict[str, Any]:
    known: dict[str, Any] = {}
    for name, value in rows:
        if str(earlier := known.setdefault(str(name), value)) != str(value):
            raise InputError(f"The {what} give {name!r} both {earlier} and {value}. Keep one.")
    return known


def rank_priorities(given: Any, pool: Pool, of: str) -> np.ndarray:
    """Keys that sort the highest priority first, and last whatever has none."""
    names, count = pool.matrix.names, pool.count
    if given is None:
        return np.zeros(count)
    if isinstance(given, str | os.PathLike):
        with _side_table("priorities"):
            table = open_matrix(given)
        if table.shape[1] != 1:
            raise InputError(
                f"{given} has {table.shape[1]} columns of numbers. "
                "Give priorities as one column, with or without a column of names."
            )
        given = read_rows(table.values, 0, table.shape[0])[:, 0].tolist()
        if table.names is not None:
            given = _by_name(zip(table.names, given, strict=True), "priorities")
    values = line_up(given, names, count, "priorities", of)
    try:
        keys = -np.array(values, np.float64).reshape(count)  # NaN sorts last.
    except (TypeError, ValueError):
        raise InputError("The priorities are not all numbers. Give one number for each.") from None
    if lacking := np.count_nonzero(np.isnan(keys)):
        pool.report.notes.append(f"Of the {of}, {lacking:,} have no priority, and come last.")
    return keys


def read_groups(
    path: str,
    column: str | None,
    names: np.ndarray | None,
    count: int,
    separator: str | None = None,
) -> Any:
    """The groups in a table: by the samples' names, or in order if either side has no names."""

    def cells(column: str | int, header: str | None = None) -> list[str | None]:
        with _side_table("groups"):
            found = read_text_column(path, column, ReadSettings(header=header, separator=separator))
        return [cell and (cell.strip() or None) for cell in found]

    def samples_named(cells: list[str | None]) -> int:
        hits = [cell for cell in cells if cell in known]
        return len(set(hits)) if 2 * len(set(hits)) > len(hits) else 0  # Groups repeat.

    known, leading = set(() if names is None else names.tolist()), [cells(0)]
    with suppress(InputError):  # There may be fewer.
        leading.extend(cells(place) for place in range(1, LEADING_COLUMNS))
    distinct = len(set(leading[0])) == len(leading[0]) > 0
    if distinct and len(leading) == 1 and separator is None:  # No groups, then, but PLINK's rows.
        return read_groups(path, column, names, count, "space")
    # The later of equals, as PLINK's tables start with a family that may be named as its member.
    named, ids = max((samples_named(each), place) for place, each in enumerate(leading))
    if not named:
        ids = 0 if len(leading) > 1 and distinct else -1
        if known and ids == 0:
            raise _other_names("groups", str(leading[0][0]), "samples", min(known))
    filled = [place for place, each in enumerate(leading) if any(each) and place != ids]
    others = [place for place in filled if place > ids] or filled or [0]
    if column is None and (len(others) > 1 or len(leading) == LEADING_COLUMNS):
        raise InputError(
            f"{path} has several columns that could hold the groups. Choose one with --group-by."
        )
    # What was taken for a header may be the first sample.
    lacking = named < len(known) if named else len(leading[0]) == count - 1
    header = "no" if lacking and (column is None or column.isdecimal()) else None
    groups = cells(column or others[0], header)
    if not named:
        return groups
    # From the end, as a header of several lines may be cut differently for each column.
    rows = zip(reversed(cells(ids, header)), reversed(groups), strict=False)
    return _by_name((row for row in rows if row[0] in known), "groups")


@contextmanager
def _side_table(what: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(
            f"{error} (This is the table of {what}, which options for reading do not apply to.)"
        ) from None
