"""Values that users give for each point or sample: in order, by name, or in a table."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from mspp_dask.data.inputs import open_matrix, read_text_column
from mspp_dask.data.matrix import is_a, read_rows
from mspp_dask.data.options import ReadSettings
from mspp_dask.errors import InputError


def line_up(given: Any, names: np.ndarray | None, count: int, what: str, of: str) -> list[Any]:
    """One value for each of `count` things, and None where a mapping gives none.

    `given` maps names (or positions, if there are no names) to values, or lists them in order.
    """
    if is_a(given, "pandas", "Series"):
        index, values = given.index, given.astype(object).where(given.notna(), None).tolist()
        named = names is not None and (
            index.dtype.kind not in "iu" or set(map(str, index)) <= set(names)
        )
        given = _by_name(index, values, what) if named else values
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
        raise InputError(
            f"The {what} are for names such as {next(iter(known))!r}, but the {of} have names such "
            f"as {keys[0]!r}. Use the same names, and check which axis is which (--points)."
        )
    return [known.get(key) for key in keys]


def _by_name(names: Any, values: Any, what: str) -> dict[str, Any]:
    known: dict[str, Any] = {}
    for name, value in zip(map(str, names), values, strict=True):
        if str(earlier := known.setdefault(name, value)) != str(value):
            raise InputError(f"The {what} give {name!r} both {earlier} and {value}. Keep one.")
    return known


def rank_priorities(given: Any, names: np.ndarray | None, count: int, of: str) -> np.ndarray:
    """Keys that sort the highest priority first, and last whatever has none."""
    if given is None:
        return np.zeros(count)
    if isinstance(given, str | os.PathLike):
        table = open_matrix(given)
        if table.shape[1] != 1:
            raise InputError(
                f"{given} has {table.shape[1]} columns of numbers. "
                "Give priorities as one column, with or without a column of names."
            )
        given = read_rows(table.values, 0, table.shape[0])[:, 0].tolist()
        if table.names is not None:
            given = _by_name(table.names, given, "priorities")
    values = line_up(given, names, count, "priorities", of)
    try:
        return -np.array(values, np.float64).reshape(count)  # NaN sorts last.
    except (TypeError, ValueError):
        raise InputError("The priorities are not all numbers. Give one number for each.") from None


def read_groups(path: str, column: str | None, names: np.ndarray | None, count: int) -> Any:
    """The groups in a table: by the names in its first column, or else in order."""

    def cells(column: str | int, header: str | None) -> list[str | None]:
        found = read_text_column(path, column, ReadSettings(header=header))
        return [cell and (cell.strip() or None) for cell in found]

    known = set(() if names is None else names.tolist())
    firsts = cells(0, None)
    if known.isdisjoint(firsts):
        if column is None and len(set(firsts)) == len(firsts) > 2:
            return dict(zip(map(str, firsts), cells(1, None), strict=True))  # Others' names.
        return cells(column or 0, "no" if len(firsts) == count - 1 and not column else None)
    # What was taken for a header may be the first sample.
    header = "no" if column is None and not known <= set(firsts) else None
    named = zip(cells(0, header), cells(column or 1, header), strict=True)
    return _by_name(*zip(*(row for row in named if row[0] in known), strict=True), "groups")
