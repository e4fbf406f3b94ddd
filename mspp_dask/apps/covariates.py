"""Finds the covariates that users give, and lines them up with the samples of the input."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mspp_dask.apps.base import Call
from mspp_dask.apps.labels import line_up, match_values, side_table
from mspp_dask.errors import InputError, unknown
from mspp_dask.io.cells import find_decimal, kind_of_column, to_number
from mspp_dask.io.columns import SHOWN, as_text, is_categorical
from mspp_dask.io.labels import NULL_WORDS
from mspp_dask.io.matching import sample_keys
from mspp_dask.io.matrix import Matrix, is_a
from mspp_dask.preparation.covariates import PREFIX
from mspp_dask.settings import FACTOR, SearchSettings, covariate_terms, is_table_path

PLINK_IDS = re.compile("FID|IID|SID|PAT|MAT")
PLINK_MISSING = re.compile(r"-9(\.0*)?")
# Whole numbers that count up are often the codes of batches.
CODES = [set(range(start, start + count)) for start in (0, 1) for count in range(3, 30)]

Columns = dict[str, Any]


def attach_covariates(
    call: Call[Any], sets: list[Matrix], settings: SearchSettings, sheet: Any = None
) -> tuple[list[Matrix], SearchSettings]:
    """Return the sets with the covariates as labels of their attributes, and settings naming them.

    A covariate may also name a column of `sheet`, which is a table about the samples.
    """
    if settings.covariates is None:
        return sets, settings
    given: Any = settings.covariates
    matrix = sets[0]
    if names := covariate_terms(given):
        columns = {name: _named(name, sets, sheet) for name in names}
    elif is_table_path(given):
        columns = _from_file(os.fspath(given), matrix)
    elif is_a(given, "pandas", "DataFrame"):
        columns = _from_frame(given, matrix, call.data)
    else:
        columns = _from_arrays(given, matrix, call.data)
    if not columns:
        raise InputError("The covariates have no column besides the names of samples. Add one.")
    columns = {name: _typed(name, values) for name, values in columns.items()}
    described = [
        f"{name} ({len(set(values) - {''}):,} categories)" if values.dtype == object else name
        for name, values in columns.items()
    ]
    more = f" and {len(described) - SHOWN:,} more" * (len(described) > SHOWN)
    note = f"Regressed out {', '.join(described[:SHOWN])}{more}."
    for name, values in columns.items():
        if values.dtype != object and set(np.unique(values[values == values])) in CODES:
            note += f" {name} is taken as a number; factor({name}) makes categories of it."
    labels = {PREFIX + name: values for name, values in columns.items()}
    matrix = replace(
        matrix, attribute_labels={**matrix.attribute_labels, **labels}, notes=(*matrix.notes, note)
    )
    return [matrix, *sets[1:]], replace(settings, covariates=tuple(labels))


def _named(term: str, sets: list[Matrix], sheet: Any) -> Any:
    """The values of a label of either set, for the attributes of the first."""
    name, (first, *others) = FACTOR.sub(r"\1", term), sets
    if name in first.attribute_labels:
        return first.attribute_labels[name]
    for other in (each for each in others if name in each.attribute_labels):
        values = other.attribute_labels[name]
        if first.attribute_names is None or other.attribute_names is None:
            return _like(values, line_up(values, None, first.shape[1], "covariates", "samples"))
        return _by_name(other.attribute_names.tolist(), first.attribute_names.tolist(), values)
    known = _from_file(os.fspath(sheet), first) if isinstance(sheet, str | os.PathLike) else {}
    if name in known:
        return known[name]
    if name in first.labels:
        raise InputError(
            f"In {first.source}, {name!r} is a label of the points, but covariates describe the "
            "samples, which must be the attributes. Choose the other axis with --points."
        )
    if known := known | dict(first.attribute_labels):
        raise unknown("covariate", name, known)
    raise InputError(
        f"The samples of {first.source} have no labels, so none is called {name!r}. Give a table "
        "of covariates with a row for each sample, as a .csv, .tsv, .xlsx or .parquet file."
    )


def _from_file(path: str, matrix: Matrix) -> Columns:
    from mspp_dask.io.sample_sheets import read_columns

    with side_table("covariates"):
        header, cells = read_columns(path)
    names = set(() if matrix.attribute_names is None else matrix.attribute_names.tolist())
    if len(names.intersection(header[1:])) > max(len(names.intersection(each)) for each in cells):
        rows = [as_text(header[1:]), *map(as_text, zip(*cells[1:], strict=True))]
        header, cells = ["", *cells[0]], rows  # The samples are the columns, as in GTEx.
    return _from_table(header, cells, matrix)


def _from_frame(frame: Any, matrix: Matrix, data: Any) -> Columns:
    from mspp_dask.io.frames import frame_column

    header = list(map(str, frame.columns))
    cells = [frame_column(column) for _, column in frame.items()]
    names = set(() if matrix.attribute_names is None else matrix.attribute_names.tolist())
    if frame.index.nlevels == 2 and sample_keys(matrix):
        levels = [as_text(frame.index.get_level_values(k)) for k in (0, 1)]
        return _from_table(["FID", "IID", *header], [*levels, *cells], matrix)
    if any(_hits(each, names) for each in cells if each.dtype == object):
        return _from_table(header, cells, matrix)
    where = matrix.attribute_names, matrix.shape[1], "covariates", "samples", data
    return {
        name: _like(own, line_up(column, *where))
        for name, own, (_, column) in zip(header, cells, frame.items(), strict=True)
    }


def _from_arrays(given: Any, matrix: Matrix, data: Any) -> Columns:
    """Take one value for each sample, a column for each covariate, or a mapping to either."""
    if isinstance(given, Mapping) and not all(map(np.isscalar, given.values())):
        columns = {str(name): values for name, values in given.items()}
    elif isinstance(given, Mapping) or np.ndim(given) == 1:
        columns = {str(getattr(given, "name", None) or "column 1"): given}
    elif np.ndim(given) == 2:
        columns = {f"column {k + 1}": each for k, each in enumerate(np.asarray(given).T)}
    else:
        raise InputError(f"covariates={given!r} is no table. Give labels, a path or an array.")
    where = matrix.attribute_names, matrix.shape[1], "covariates", "samples", data
    return {name: _like(values, line_up(values, *where)) for name, values in columns.items()}


def _from_table(header: list[str], cells: list[Any], matrix: Matrix) -> Columns:
    """Match the rows to the samples by the column that names them, or else in order."""
    names = [] if matrix.attribute_names is None else matrix.attribute_names.tolist()
    # The later of equals, since PLINK's families are often named as their members.
    hits, place = max((_hits(each, set(names)), k) for k, each in enumerate(cells))
    ids = {k for k, heading in enumerate(header) if PLINK_IDS.fullmatch(heading)}
    if hits and matrix.genotypes and not any(header):  # As in the .eigenvec of PLINK 1.9.
        ids = set(range(place + 1))
    if not hits:
        unique = (
            k
            for k, each in enumerate(cells)
            if k in ids or (len(set(each)) == len(each) and kind_of_column(as_text(each)) == "t")
        )
        if (place := next(unique, -1)) < 0 and header[:1] == [""] and any(header):
            place = 0
        if place >= 0 and not names:
            raise InputError(
                f"The covariates are for names such as {cells[place][0]!r}, but the samples have "
                "no names. To match by order, give the covariates without that column."
            )
    given: list[Any] = as_text(cells[place]).tolist()
    if (keys := sample_keys(matrix)) and place == 1 and ids >= {0, 1}:
        pairs = list(zip(as_text(cells[0]).tolist(), given, strict=True))
        given, names = (pairs, keys) if set(pairs) & set(keys) else (given, names)
    if place >= 0 and len(set(names)) < len(names) and given != names:
        raise InputError(
            "Names of samples repeat in the input, so covariates cannot be matched to them. Make "
            "them unique or, for PLINK's files, give the columns FID and IID."
        )
    columns = {}
    for k in (k for k in range(len(cells)) if k not in {*ids, place}):
        values, name = cells[k], header[k] or f"column {k + 1}"
        if ids:
            values = _like(values, [None if PLINK_MISSING.fullmatch(str(x)) else x for x in values])
        if place < 0:
            values = _like(values, line_up(values, None, matrix.shape[1], "covariates", "samples"))
        name += f" ({k + 1})" * (name in columns)
        columns[name] = values if place < 0 else _by_name(given, names, values)
    return columns


def _hits(cells: Any, names: set[str]) -> int:
    """How many samples a column names. One whose values mostly repeat names none."""
    found = [cell for cell in as_text(cells).tolist() if cell in names]
    return len(set(found)) if 2 * len(set(found)) > len(found) else 0


def _by_name(given: list[Any], wanted: list[Any], values: Any) -> np.ndarray:
    rows = list(zip(given, values.tolist(), strict=True))
    return _like(values, match_values(rows, wanted, "covariates", "samples"))


def _like(original: Any, values: list[Any]) -> np.ndarray:
    """Make an array of `values`, which stays marked as categorical if the `original` is."""
    return as_text(values, is_categorical(original))


def _typed(name: str, values: Any) -> np.ndarray:
    """Return numbers with NaN, or categories with "", for a missing value."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf" and not FACTOR.match(name):
        numbers = values.astype(np.float64)
    else:
        cells = [cell.strip() for cell in as_text(np.asarray(values)).tolist()]
        cells = ["" if cell in NULL_WORDS else cell for cell in cells]
        if FACTOR.match(name) or is_categorical(values) or kind_of_column(cells) == "t":
            return as_text(cells)
        decimal = find_decimal([cells], f"the covariate {name!r}")
        parsed = [to_number(cell, decimal) for cell in cells]
        if None in parsed:
            raise InputError(
                f"The covariate {name!r} has {cells[parsed.index(None)]!r} among its numbers. "
                f"Correct it, or give the label factor({name}) to make categories of them all."
            )
        numbers = np.array(parsed, np.float64)
    if np.isinf(numbers).any() or np.isnan(numbers).all():
        raise InputError(f"The covariate {name!r} is infinite, or has no values. Leave it out.")
    return numbers
