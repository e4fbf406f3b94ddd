"""Decides which columns of a table are the matrix, which are labels, and which names the rows."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import numpy as np

from mspp_dask.data.matrix import Matrix
from mspp_dask.data.options import ReadSettings
from mspp_dask.errors import InputError, unknown

# Formats whose rows are genes, known by these columns, which are labels even if they hold numbers.
NAMED_FORMATS = {
    "featureCounts": ("geneid", "chr", "start", "end", "strand", "length"),
    "GEO": ("id_ref",),
}
# Headings of columns that identify rows. Whole numbers under one are not measurements.
IDENTIFIER = re.compile(
    r"(?i:(.*[ _.])?id|index|unnamed: 0|row\.?names?|(gene|probe|sample)(id)?|name|entrez(id)?)"
    r"|.*[a-z]ID"
)
DATES = ("date", "timestamp")
SHOWN = 8


@dataclass(frozen=True)
class Roles:
    """Positions in `header`. A column that is in neither `values` nor `labels` is not read."""

    header: Sequence[str]
    values: list[int]
    labels: list[int]
    name: int | None
    notes: tuple[str, ...]
    guessed: list[int]  # The labels that are so only because they hold text.
    genes: str | None  # As in `Matrix`.

    @cached_property
    def attribute_names(self) -> np.ndarray | None:
        names = [self.header[k] for k in self.values]
        return as_text(names) if any(names) else None

    def matrix(self, values: Any, labels: Sequence[Any], **more: Any) -> Matrix:
        """The table as a matrix, given its values and its label columns."""
        return Matrix(
            values,
            names=None if self.name is None else labels[self.labels.index(self.name)],
            attribute_names=self.attribute_names,
            labels={
                self.header[k]: column
                for k, column in zip(self.labels, labels, strict=True)
                if self.header[k]
            },
            notes=self.notes,
            genes=self.genes,
            **more,
        )


def assign_roles(
    header: Sequence[str],
    kinds: str,
    options: ReadSettings,
    index: int | None = None,
    has_names: bool = False,
) -> Roles:
    """Give each column its role.

    `kinds` has a letter for each: f for numbers, i for whole numbers, t for text, and a space for
    a column to pass over. `index` is the column that the format itself says names the rows, and
    with `has_names` they are named from outside the columns.
    """
    keys = [] if index is None else [index]
    if options.name_column is not None:
        keys.insert(0, find_column(header, options.name_column))
    lowered = [name.lower() for name in header]
    formats = [known for known in NAMED_FORMATS.values() if set(known) <= set(lowered)]
    keys += [lowered.index(name) for known in formats for name in known]
    if lowered[:2] == ["name", "description"]:  # As in GCT.
        keys += [0, 1]
    countable = [k for k, kind in enumerate(kinds) if kind in "it"]
    identifiers = [k for k in countable if IDENTIFIER.fullmatch(header[k])]
    dates = [k for k in countable if lowered[k] in DATES]
    numeric = without([k for k, kind in enumerate(kinds) if kind in "if"], keys)
    wanted = without(numeric, identifiers + dates) or numeric
    if options.columns is not None:
        wanted = find_columns(header, options.columns)
    skipped = find_columns(header, options.skip_columns)
    values = without(wanted, skipped)
    text = [k for k, kind in enumerate(kinds) if kind == "t"]
    naming = without(keys + identifiers + without(text + dates, skipped), values)
    labels = without(sorted({*naming, *skipped}), values)
    name = naming[0] if naming and (options.name_column is not None or not has_names) else None
    if not values:
        raise InputError(
            f"No column of numbers is left among {listed(header, range(len(header))) or 'none'}. "
            "If the table has some, check --separator, --header, --columns and --skip-columns."
        )
    note = f"Took {len(values):,} column{'s' * (len(values) > 1)} as values"
    note += f": {listed(header, values, 3)}." if any(header) else "."
    if name is not None:
        note += f" Names come from {listed(header, [name])}."
    if others := without(labels, [name]):
        note += f" Labels, not values: {listed(header, others)}."
    guessed = without(text, keys + identifiers + dates + skipped) * (options.columns is None)
    return Roles(header, values, labels, name, (note,), guessed, "points" if formats else None)


def without(positions: Sequence[int], others: Collection[int | None]) -> list[int]:
    unwanted = set(others)
    return [k for k in positions if k not in unwanted]


def listed(header: Sequence[str], positions: Sequence[int], most: int = SHOWN) -> str:
    """Some columns, for a message."""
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


def as_text(values: Any) -> np.ndarray:
    """Names of any type as an array of `str`. A missing one is empty."""
    if isinstance(values, np.ndarray):
        if values.dtype == object and set(map(type, values.tolist())) <= {str}:
            return values
        values = (values.astype(str) if values.dtype.kind in "mM" else values).tolist()
    text = (item if type(item) is str else _as_text(item) for item in values)
    return np.fromiter(text, object, len(values))


def _as_text(item: Any) -> str:
    if isinstance(item, bytes):
        return item.decode(errors="replace")
    return "" if item is None or (isinstance(item, float) and np.isnan(item)) else str(item)
