"""Values that users give for each point or sample, such as priorities: by name, or in order."""

import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mspp_dask.apps.result import Outcome
from mspp_dask.errors import InputError
from mspp_dask.io.folders import is_column
from mspp_dask.io.inputs import open_matrix
from mspp_dask.io.labels import check_label, label_positions
from mspp_dask.io.matching import ABSENT, match_names
from mspp_dask.io.matrix import Matrix, is_a, read_rows
from mspp_dask.settings import PairChoice, option


@dataclass(frozen=True, kw_only=True)
class PrioritySettings(PairChoice):
    """For applications that keep some points and drop others."""

    priorities: Any = option(
        None,
        Path,
        "A column of the input, or a table of names and numbers; in Python also a mapping, a "
        "Series or a number for each point. Those with higher numbers are kept first.",
        accepts="str, path, mapping or array",
    )
    priority_column: str | None = option(
        None, str, "The column of priorities, where its name could be taken for a path."
    )

    def __post_init__(self) -> None:
        if self.priority_column is not None and self.priorities is not None:
            raise InputError("priorities and priority_column say the same thing. Give one of them.")
        if is_column(self.priorities):
            vars(self).update(priority_column=self.priorities, priorities=None)
        super().__post_init__()

    @property
    def label_names(self) -> tuple[str, ...]:
        return super().label_names + tuple(filter(None, [self.priority_column]))


def line_up(
    given: Any, names: np.ndarray | None, count: int, what: str, of: str, data: Any = None
) -> list[Any]:
    """Return one value for each of `count` things, and None where a mapping gives none.

    `given` lists the values in order, or maps names to them; if the things have no names, it maps
    positions. `data` is the input as the user gave it, which a pandas Series may be a column of.
    """
    keys = list(map(str, range(count) if names is None else names))
    if is_a(given, "pandas", "Series"):
        index, values = given.index, given.astype(object).where(given.notna(), None).tolist()
        labels, frame = list(map(str, index)), is_a(data, "pandas", "DataFrame")
        if frame and len(index) == count and any(map(index.equals, data.axes)):
            return values
        unlabelled = index.dtype.kind in "iu" and np.array_equal(index, range(len(index)))
        if unlabelled and (names is None or set(labels) != set(keys)):
            given = values
        elif names is None and not frame:
            raise InputError(
                f"The {what} have an index, with labels such as {labels[0]!r}, but the {of} have "
                "no names. Name them too, or match by order with .to_numpy()."
            )
        else:
            return match_values(list(zip(labels, values, strict=True)), keys, what, of)
    if isinstance(given, Mapping):
        return match_values([(str(key), value) for key, value in given.items()], keys, what, of)
    if len(values := list(given)) != count:
        raise InputError(
            f"There are {len(values):,} {what} for {count:,} {of}. "
            "Give one for each, in order, or give them by name."
        )
    return values


def match_values(
    given: Sequence[tuple[Any, Any]], names: Sequence[Hashable], what: str, of: str
) -> list[Any]:
    """Return the value that the `(name, value)` rows give to each of `names`, or None."""
    if [name for name, _ in given] == list(names):
        return [value for _, value in given]
    known: dict[Hashable, Any] = {}
    for name, value in given:
        if str(earlier := known.setdefault(name, value)) != str(value):
            raise InputError(f"The {what} give {name!r} both {earlier} and {value}. Keep one.")
    distinct, values = list(dict.fromkeys(names)), list(known.values())
    places = match_names(distinct, list(known), f"the {of}", f"the {what}").tolist()
    found = {name: values[k] for name, k in zip(distinct, places, strict=True) if k != ABSENT}
    return [found.get(name) for name in names]


def rank_priorities(
    settings: PrioritySettings, matrix: Matrix, of: str, report: Outcome, data: Any = None
) -> np.ndarray:
    """Return keys that sort the highest priority first, and last whatever has none."""
    given, names, count = settings.priorities, matrix.names, matrix.shape[0]
    if settings.priority_column is not None:
        keys = _column_keys(matrix, settings.priority_column)
    elif given is not None:
        keys = _given_keys(given, names, count, of, data)
    else:
        return np.zeros(count)
    if lacking := np.count_nonzero(np.isnan(keys)):  # NaN sorts last.
        report.notes.append(f"Of the {of}, {lacking:,} have no priority, and come last.")
    return keys


def _column_keys(matrix: Matrix, name: str) -> np.ndarray:
    """Rank a label of numbers or times. Large integers would not be told apart as floats."""
    check_label(matrix, name)
    try:
        values, known, _ = label_positions([matrix], name)
    except InputError:
        raise InputError(
            f"In {matrix.source}, the column {name!r} cannot give priorities. Give numbers that "
            "fit 64 bits, with a decimal point, or times such as 2024-01-31 12:00:00."
        ) from None
    return np.where(known, -np.unique(values, return_inverse=True)[1], np.nan)


def _given_keys(given: Any, names: np.ndarray | None, count: int, of: str, data: Any) -> np.ndarray:
    if isinstance(given, str | os.PathLike):
        with side_table("priorities"):
            table = open_matrix(given)
        if table.shape[1] != 1:
            raise InputError(
                f"{given} has {table.shape[1]} columns of numbers. "
                "Give priorities as one column, with or without a column of names."
            )
        given = read_rows(table.values, 0, table.shape[0])[:, 0].tolist()
        if table.names is not None:
            rows = list(zip(table.names.tolist(), given, strict=True))
            wanted = list(map(str, range(count) if names is None else names))
            given = match_values(rows, wanted, "priorities", of)
    values = line_up(given, names, count, "priorities", of, data)
    try:
        return -np.array(values, np.float64).reshape(count)
    except (TypeError, ValueError):
        raise InputError("The priorities are not all numbers. Give one number for each.") from None


@contextmanager
def side_table(what: str) -> Iterator[None]:
    """Say in an error that it is about the table of `what`, and not about the input."""
    try:
        yield
    except InputError as error:
        raise InputError(
            f"{error} (This is the table of {what}, which options for reading do not apply to.)"
        ) from None
