"""Finds the columns of a table by name, pattern or position, and names them in messages."""

import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from mspp_dask.errors import InputError, unknown

# Headings of columns that identify rows. Whole numbers under one are not measurements.
IDENTIFIER = re.compile(
    r"(?i:(.*[ _.])?id|index|unnamed: 0|row\.?names?|(gene|probe|sample)(id)?|name|entrez(id)?)"
    r"|.*[a-z]ID"
)
SHOWN = 8
_CATEGORIES = np.dtype(object, metadata={"categorical": True})


def without(positions: Sequence[int], others: Collection[int | None]) -> list[int]:
    """Return the positions that are not among `others`, in their order."""
    unwanted = set(others)
    return [k for k in positions if k not in unwanted]


def listed(header: Sequence[str], positions: Sequence[int], most: int = SHOWN) -> str:
    """Name the first few of some columns, for a message."""
    names = [repr(header[k][:40]) if header[k] else f"column {k}" for k in positions[:most]]
    more = len(positions) - most
    return ", ".join(names) + (f" and {more:,} more" if more > 0 else "")


def find_columns(
    header: Sequence[str], given: str | int | Sequence[str | int] | None, count: int | None = None
) -> list[int]:
    """Return the positions that an option such as `a,b*,4:9` stands for, in its order.

    Columns after the first `count` are found only by their exact names.
    """
    if given is None:
        return []
    if isinstance(given, str):
        given = [given] if given in header else [part.strip() for part in given.split(",")]
    parts = given if isinstance(given, Sequence) else [given]
    by_name: dict[str, list[int]] = {}
    for k, name in enumerate(header):
        by_name.setdefault(name, []).append(k)
    counted = header[:count]
    found = (
        (by_name.get(part) if isinstance(part, str) else None) or _match(counted, str(part))
        for part in parts
    )
    return list(dict.fromkeys(k for positions in found for k in positions))


def find_column(header: Sequence[str], given: str | int) -> int:
    """Return the position of the one column that a name, pattern or position stands for."""
    found = find_columns(header, [given])
    if len(found) > 1:
        raise InputError(f"{given!r} matches {len(found)} columns. Give the position of one.")
    return found[0]


def _match(header: Sequence[str], part: str) -> Sequence[int]:
    positions = range(len(header))
    if span := re.fullmatch(r"(-?\d+)?:(-?\d+)?", part):
        found = positions[slice(*[int(end) if end else None for end in span.groups()])]
    elif re.fullmatch(r"-?\d+", part):
        found = positions[int(part) :][: -len(header) <= int(part)]
    elif matches := [k for k in positions if fnmatchcase(header[k].lower(), part.lower())]:
        return matches
    elif any(header) and len(header) <= 100:
        raise unknown("column", part, filter(None, header))
    else:
        found = range(0)
    if not found:
        raise InputError(
            f"There is no column {part!r} among {listed(header, positions)}. "
            f"Give a name, or a position from 0 to {len(header) - 1}."
        )
    return found


def is_categorical(values: Any) -> bool:
    """Whether values are declared to be categories, even if they look like numbers."""
    dtype = getattr(values, "dtype", None)
    return str(dtype) == "category" or getattr(dtype, "metadata", None) == _CATEGORIES.metadata


def as_text(values: Any, categorical: bool = False) -> np.ndarray:
    """Convert names of any type to an array of `str`. A missing name becomes empty."""
    if categorical:
        return np.fromiter(as_text(values), _CATEGORIES, len(values))
    if isinstance(values, np.ndarray):
        if values.dtype == object and set(map(type, values.tolist())) <= {str}:
            return values
        if values.dtype.kind == "U":
            return values.astype(object)
        values = (values.astype(str) if values.dtype.kind in "mM" else values).tolist()
    text = (item if type(item) is str else _as_text(item) for item in values)
    return np.fromiter(text, object, len(values))


def _as_text(item: Any) -> str:
    if isinstance(item, bytes):
        return item.decode(errors="replace")
    return "" if item is None or (isinstance(item, float) and np.isnan(item)) else str(item)
