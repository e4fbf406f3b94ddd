"""Matches groups, from a table or from Python, to the samples of the input."""

import os
from collections.abc import Mapping
from contextlib import suppress
from itertools import count, islice, permutations
from typing import Any

from mspp_dask.apps.labels import line_up, match_values, side_table
from mspp_dask.errors import InputError
from mspp_dask.io.formats.plink import clean_phenotypes
from mspp_dask.io.inputs import read_text_column
from mspp_dask.io.matching import sample_keys
from mspp_dask.io.matrix import Matrix, is_a
from mspp_dask.io.options import ReadSettings

LEADING_COLUMNS = 4  # The samples' names are looked for in these, and only then in the rest.
PLINK_HEADINGS = {"fid", "#fid", "iid", "#iid"}

Cells = list[str | None]


def match_groups(given: Any, column: str | None, matrix: Matrix, data: Any) -> list[Any]:
    """Return the group of each attribute of `matrix`, or None. `data` is the user's own input."""
    names, keys = matrix.attribute_names, sample_keys(matrix)
    if isinstance(given, str | os.PathLike):
        given = _read_groups(os.fspath(given), column, matrix)
    elif keys and (isinstance(given, Mapping) or is_a(given, "pandas", "Series")):
        rows = list(given.items())
        if rows and isinstance(rows[0][0], tuple):
            rows = [(tuple(map(str, key)), group) for key, group in rows]
            return match_values(rows, keys, "groups", "samples")
        if [name for name, _ in rows] != list(range(len(keys))):
            _require_unique_ids(keys)
    return line_up(given, names, matrix.shape[1], "groups", "samples", data)


def _require_unique_ids(keys: list[tuple[str, str]]) -> None:
    if len({name for _, name in keys}) < len(keys):
        raise InputError(
            "Individual IDs repeat across the families of the input, and the groups match no "
            "family IDs. Give both as in the .fam file: FID IID PHENO, or keys (FID, IID)."
        )


def _read_groups(path: str, column: str | None, matrix: Matrix) -> list[Any]:
    """Return each sample's group: by name, or in order if the table has no names."""
    table = _Table(path)
    names = [] if matrix.attribute_names is None else matrix.attribute_names.tolist()
    keys = sample_keys(matrix)
    family_columns = table.family_columns(keys) if keys else ()
    id_columns = family_columns or table.name_column(set(names))
    if not id_columns:
        table.read_all()
        id_columns = table.name_column(set(names))
    if not id_columns:
        return _in_order(table, column, names)
    if keys and not family_columns:
        _require_unique_ids(keys)

    groups = table.groups(column, id_columns)
    # Rows are paired from the end, as the header is cut off only where a column is named.
    columns = [groups, *(table.columns[place] for place in id_columns)]
    rows = list(zip(*map(reversed, columns), strict=False))[::-1]
    wanted = keys if keys and family_columns else [(name,) for name in names]
    known = set(wanted)
    given = [(row[1:], row[0]) for row in rows if row[1:] in known]
    if not family_columns:
        given, wanted = [(key[0], group) for key, group in given], names
    groups = match_values(given, wanted, "groups", "samples")
    if family_columns or table.has_plink_header or (keys and "-9" in groups):
        return clean_phenotypes([group or "" for group in groups]).tolist()
    return groups


def _in_order(table: "_Table", column: str | None, names: list[str]) -> Cells:
    """The groups of a table in which no column matches the samples' names."""
    if len(table.filled) > 1:
        for cells in (table.columns[place][1:] for place in table.filled):
            if table.has_plink_header or not cells or _look_like_names(cells):
                ours = f"names such as {names[0]!r}" if names else "no names"
                raise InputError(
                    f"The groups in {table.path} are for names such as {cells[0]!r}, but the "
                    f"samples have {ours}. Use the same names, and check which axis is which "
                    "(--points). To match by order, give the column of groups alone."
                    if cells
                    else f"{table.path} lists no samples. Give a row for each."
                )
    groups = table.groups(column, ())
    uncut = table.header == "no" and (column is None or column.isdecimal())
    return (
        groups[1:] if uncut and groups and groups[0] not in groups[1:] else groups
    )  # Groups repeat.


def _look_like_names(cells: Cells) -> bool:
    """Groups repeat, and measurements have decimals. Other cells are taken to be names."""
    decimals = any(cell and "." in cell and cell.strip("-.0123456789") == "" for cell in cells)
    return 2 * len(set(cells)) > len(cells) and not decimals


class _Table:
    """The leading columns of a table as text, each with its heading if the file has one."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.separator: str | None = None
        self.header: str | None = "no"
        try:
            self.columns = self._leading()
        except InputError:  # Lines above the header do not fit the table.
            self.header = None
            self.columns = self._leading()
        if len(self.columns) == 1 and 2 * len(set(self.columns[0])) > len(self.columns[0]):
            self.separator = "space"  # These are no groups, but rows as PLINK writes them.
            self.columns = self._leading()
        headings = {str(cells[0]).lower() for cells in self.columns if cells}
        self.has_plink_header = bool(headings & PLINK_HEADINGS)

    @property
    def filled(self) -> list[int]:
        return [place for place, cells in enumerate(self.columns) if any(cells)]

    def read_all(self) -> None:
        if len(self.columns) == LEADING_COLUMNS:
            self.columns = self._leading(None)

    def _cells(self, column: str | int, header: str | None) -> Cells:
        reading = ReadSettings(header=header, separator=self.separator)
        with side_table("groups"):
            cells = read_text_column(self.path, column, reading)
        return [cell and (cell.strip() or None) for cell in cells]

    def _leading(self, most: int | None = LEADING_COLUMNS) -> list[Cells]:
        columns = [self._cells(0, self.header)]
        with suppress(InputError):  # There may be fewer.
            columns.extend(self._cells(k, self.header) for k in islice(count(), 1, most))
        return columns

    def family_columns(self, keys: list[tuple[str, str]]) -> tuple[int, ...]:
        """The positions of the columns FID and IID, if they name any of these samples."""
        if len(self.filled) < 3:
            return ()
        known = set(keys)

        def hits(places: tuple[int, ...]) -> int:
            rows = zip(*(self.columns[place] for place in places), strict=False)
            return len(known.intersection(rows))

        best = max(permutations(self.filled, 2), key=hits)
        # A column of phenotypes can agree with numeric family IDs by chance.
        named = max(len({name for _, name in keys}.intersection(each)) for each in self.columns)
        return best if hits(best) and (best == (0, 1) or hits(best) >= named) else ()

    def name_column(self, names: set[str]) -> tuple[int, ...]:
        """The position of the column with most of the names, if any has some."""

        def hits(cells: Cells) -> int:
            found = [cell for cell in cells if cell in names]
            distinct = len(set(found))
            return distinct if 2 * distinct > len(found) or distinct == len(names) else 0

        # The later of equals, since PLINK's families are often named as their members.
        most, place = max((hits(cells), place) for place, cells in enumerate(self.columns))
        return (place,) if most else ()

    def groups(self, column: str | None, id_columns: tuple[int, ...]) -> Cells:
        """The column that was asked for, or else the only one that can hold the groups."""
        if column is not None:
            return self._cells(column, self.header if column.isdecimal() else None)
        others = [place for place in self.filled if place not in id_columns]
        others = [place for place in others if place > max(id_columns, default=-1)] or others or [0]
        if len(others) > 1 or len(self.columns) >= LEADING_COLUMNS:
            raise InputError(
                f"{self.path} has several columns that could hold the groups. "
                "Choose one with --group-by."
            )
        return self.columns[others[0]]
