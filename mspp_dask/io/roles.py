"""Decides which columns of a table are values, which are labels, and which names the rows.

Frames, Parquet, ARFF, delimited text and sheets all ask `find_roles`, so the same table is read in
the same way whatever it was saved as.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mspp_dask.errors import InputError
from mspp_dask.io import arrow
from mspp_dask.io.cells import MISSING
from mspp_dask.io.columns import IDENTIFIER, as_text, find_column, find_columns, listed, without
from mspp_dask.io.counters import find_counters, is_whole, numbered_family
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings

SAMPLE_ROWS = 1000
JUDGED_COLUMNS = 32  # In a wide table: this many at each end, and as many that are unlike the rest.
# Formats whose rows are genes, known by these columns, which are labels even if they hold numbers.
NAMED_FORMATS = {
    "featureCounts": ("geneid", "chr", "start", "end", "strand", "length"),
    "GEO": ("id_ref",),
}
DATES = ("date", "timestamp")

# The kinds of column.
WHOLE, NUMBER, TEXT, VECTOR = "whole", "number", "text", "vector"
CATEGORY = "category"  # A label that does not name rows unless it is asked to.
NESTED = "nested"  # Arrays of numbers in a form that is not a vector.
OTHER = "other"
_NUMBER_KINDS = {pa.float64().id: NUMBER, pa.float32().id: NUMBER, pa.int64().id: WHOLE}

_NUMBER = r"(?:[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf|infinity)|none|null|\.\.\.|…)"
_NUMBERS = rf"(?i)^[\s\[({{]*{_NUMBER}(?:[\s\[\](),;|]+{_NUMBER})+[\s\])}},]*$"
_BRACKETED = re.compile(r"\s*(?:[\[({]|array\(|tensor\().*[\])}]\s*", re.DOTALL)
_INNER_LIST = re.compile(r"[\d\]][\s,]*\[")

Sampler = Callable[[list[int]], Any]


class Schema(NamedTuple):
    """Stands in for an Arrow schema, which takes long to build for a wide table."""

    names: list[str]
    types: list[Any]
    metadata: None = None


@dataclass(frozen=True)
class Roles:
    """Positions in `header`. A column that is in neither `values` nor `labels` is not read."""

    header: Sequence[str]
    values: list[int]
    labels: list[int]
    name: int | None
    notes: tuple[str, ...]
    guessed: list[int]  # The columns that are labels only because they hold text.
    genes: str | None  # As in `Matrix`.
    width: int | None = None  # If `values` is one column of vectors, their length.

    @cached_property
    def attribute_names(self) -> np.ndarray | None:
        names = [self.header[k] for k in self.values]
        return as_text(names) if any(names) and self.width is None else None

    def matrix(self, values: Any, labels: Sequence[Any], **more: Any) -> Matrix:
        """Return the table as a matrix, given its values and its label columns."""
        titles = [self.header[k] for k in self.labels]
        return Matrix(
            values,
            names=None if self.name is None else labels[self.labels.index(self.name)],
            attribute_names=self.attribute_names,
            labels={title: each for title, each in zip(titles, labels, strict=True) if title},
            header=tuple(self.header),
            notes=self.notes,
            genes=self.genes,
            **more,
        )


def find_roles(
    schema: Any,
    sample: Sampler,
    options: ReadSettings,
    *,
    index: Sequence[int] = (),
    categories: Sequence[int] = (),
    positions: int | None = None,
    source: str = "the table",
) -> Roles:
    """Give each column of an Arrow schema its role, or refuse a table that is ambiguous.

    Parameters
    ----------
    sample : callable
        Takes positions of columns, and returns their first rows as an Arrow table or batch.
    index : sequence of int
        The columns that the format says name the rows, such as the levels of a pandas index.
    categories : sequence of int
        Other columns that the format says are labels, such as a partition key.
    positions : int, optional
        How many columns an option may choose by position or by pattern, if not all. An index is
        no column to the user, though it is stored as one.
    """
    header, types = schema.names, schema.types
    kinds = [_NUMBER_KINDS.get(each.id) or kind_of_type(each) for each in types]
    leftover = [k for k in index if len(index) == 1 and kinds[k] == WHOLE and not header[k]]
    for k in (*index, *categories):
        kinds[k] = CATEGORY
    chosen = find_columns(header, options.columns, positions)
    skipped = find_columns(header, options.skip_columns, positions)
    if options.labels:
        named = [k for k, name in enumerate(header) if name in options.labels]
        skipped += [k for k in named if kinds[k] in (WHOLE, NUMBER)]
    asked = [] if options.name_column is None else [find_column(header, options.name_column)]
    declared, genes = _declared_labels(header)
    keys = asked + without(index, leftover) + declared

    def of_kind(*wanted: str) -> list[int]:
        return [k for k, each in enumerate(kinds) if each in wanted]

    def numbers(columns: list[int]) -> np.ndarray:
        rows, words = sample(columns)[:SAMPLE_ROWS], options.missing_words
        return arrow.to_values(rows, source=source, missing_words=words, exact=False)

    text, numeric = of_kind(TEXT), without(of_kind(WHOLE, NUMBER), keys)
    identifiers = _identifiers(header, kinds, numbers, keys + skipped)
    dates = [k for k in of_kind(WHOLE) if header[k].lower() in DATES]
    values = without(without(numeric, identifiers + dates) or numeric, skipped)
    counters: list[int] = []
    if options.columns is not None:
        values = without(chosen, skipped)
        vectors = [k for k in values if kinds[k] == VECTOR]
        vectors += _text_vectors(without(text, without(text, values)), sample, header, 0, source)
    else:
        vectors = without(of_kind(VECTOR), skipped)
        if vectors and options.array is not None:
            vectors = find_columns(header, options.array)
        if not vectors:
            _refuse_nested(without(of_kind(NESTED), skipped), header, source)
            unnamed = without(text, keys + skipped)
            vectors = _text_vectors(unnamed, sample, header, len(values), source)
        if not vectors:
            counters = _counters(values, kinds, numbers, header, source)
        values = vectors or without(values, counters)
    _check_values(values, vectors, types, header, source)

    naming = keys + identifiers + without(text + dates, skipped) + counters + leftover
    name = next(iter(without(naming, values)), None)
    beside = numeric if vectors else []  # Beside vectors, even numbers are labels.
    labels = without(sorted({*naming, *skipped, *beside, *of_kind(CATEGORY)}), values)
    width = _width(sample(values), f"{listed(header, values)} of {source}") if vectors else None
    guessed = (
        [] if options.columns is not None else without(text, keys + identifiers + skipped + values)
    )
    guessed = [k for k in guessed if header[k].lower() not in DATES]
    note = _describe(header, values, without(labels, leftover), name, width, name in index)
    if unread := without([k for k in of_kind(OTHER, NESTED) if header[k]], labels + values):
        note += f" Passed over {listed(header, unread)}."
    return Roles(header, values, labels, name, (note,), guessed, genes, width)


def kind_of_type(of: Any) -> str:
    """Return the kind of a column of this Arrow type."""
    types = pa.types
    if isinstance(of, pa.FixedShapeTensorType):
        # With permuted axes, the stored order of the numbers is not the tensor's own.
        in_order = not of.permutation or of.permutation == sorted(of.permutation)
        return kind_of_type(of.storage_type) if in_order else NESTED
    if isinstance(of, pa.BaseExtensionType):
        stored = kind_of_type(of.storage_type)
        if stored in (WHOLE, NUMBER):  # The numbers stand for something else, such as a period.
            return NUMBER if of.extension_name == "arrow.bool8" else CATEGORY
        return stored
    if types.is_dictionary(of):
        return TEXT if kind_of_type(of.value_type) == TEXT else CATEGORY
    if types.is_run_end_encoded(of):
        return kind_of_type(of.value_type)
    if types.is_integer(of) or (types.is_decimal(of) and of.scale <= 0):
        return WHOLE
    if types.is_floating(of) or types.is_boolean(of) or types.is_decimal(of):
        return NUMBER
    inner = {kind_of_type(of.field(k).type) for k in range(of.num_fields)}
    if isinstance(of, arrow.LISTS) and inner & {WHOLE, NUMBER}:
        return VECTOR
    if inner & {VECTOR, NESTED}:
        return NESTED
    return OTHER if inner or types.is_null(of) else TEXT


def _declared_labels(header: Sequence[str]) -> tuple[list[int], str | None]:
    """Return the columns that a known format has as labels, and the axis of its genes."""
    lowered = [name.lower() for name in header]
    formats = [known for known in NAMED_FORMATS.values() if set(known) <= set(lowered)]
    labels = [lowered.index(name) for known in formats for name in known]
    if lowered[:2] == ["name", "description"]:  # As in GCT.
        labels += [0, 1]
    return labels, "points" if formats else None


def _identifiers(
    header: Sequence[str], kinds: Sequence[str], numbers: Sampler, settled: list[int]
) -> list[int]:
    """Return the columns of text or whole numbers that have a heading such as `id`."""
    named = [k for k, name in enumerate(header) if IDENTIFIER.fullmatch(name)]
    # ARFF has only floats, and pandas turns integers into floats where one is missing.
    floats = without([k for k in named if kinds[k] == NUMBER], settled)
    whole = is_whole(numbers(floats)).tolist() if floats else []
    whole_floats = {k for k, each in zip(floats, whole, strict=True) if each}
    return [k for k in named if kinds[k] in (WHOLE, TEXT) or k in whole_floats]


def _counters(
    numeric: list[int], kinds: Sequence[str], numbers: Sampler, header: Sequence[str], source: str
) -> list[int]:
    if len(numeric) < 2:
        return []
    family = dict(zip(numeric, numbered_family([header[k] for k in numeric]), strict=True))
    judged, most = numeric, JUDGED_COLUMNS
    if len(numeric) > 4 * most:
        outside = [k for k in numeric if not family[k]][:most]
        integers = [k for k in numeric if kinds[k] == WHOLE][:most]
        judged = sorted({*numeric[:most], *numeric[-most:], *outside, *integers})
    in_family = np.array([family[k] for k in judged])
    verdict = find_counters(numbers(judged), in_family, sum(family.values()))
    if doubtful := [judged[k] for k in verdict.doubtful]:
        cure = ",".join(header[k] or str(k) for k in doubtful)
        raise InputError(
            f"In {source}, the whole numbers in {listed(header, doubtful)} may number or label the "
            "rows, and as values they would outweigh the other columns. Give --skip-columns "
            f"{cure} if they are labels, or list all the values with --columns."
        )
    return [judged[k] for k in verdict.counters]


def _refuse_nested(nested: list[int], header: Sequence[str], source: str) -> None:
    if nested:
        raise InputError(
            f"In {source}, {listed(header, nested)} holds arrays of numbers that are not plain "
            "vectors. Save each as one flat list, or choose the values with --columns."
        )


def _text_vectors(
    text: list[int], sample: Sampler, header: Sequence[str], rivals: int, source: str
) -> list[int]:
    """Return the columns of text that hold the values as vectors, beside `rivals` numeric ones."""
    found = []
    for k, column in zip(text, sample(text).columns if text else [], strict=True):
        column = arrow.plain(column[:SAMPLE_ROWS].drop_null()[:32])
        cells = (
            column.to_pylist() if column.type in arrow.TEXT or "binary" in str(column.type) else []
        )
        if cells and isinstance(cells[0], bytes):
            sizes = set(map(len, cells))  # As from `ndarray.tobytes`, whose type is not recorded.
            if len(sizes) == 1 and max(sizes) > max(64, 4 * rivals):
                _refuse_nested([k], header, source)
            continue
        cells = [cell for cell in cells if cell not in MISSING and cell != "[]"]
        if 2 * len(vectors := _printed_vectors(cells)) <= len(cells):
            continue
        if any(map(_INNER_LIST.search, vectors)):
            _refuse_nested([k], header, source)
        lengths, _ = arrow.split_vectors(arrow.from_text(vectors), f"{header[k]!r} of {source}")
        codes = len(set(lengths)) > 1 and not any("." in cell for cell in vectors)
        interval = lengths.max() == 2 and rivals > 4
        if rivals and (codes or interval):
            continue
        if lengths.max() < rivals:
            raise InputError(
                f"In {source}, {listed(header, [k])} holds vectors of {lengths.max()} numbers as "
                f"text, beside {rivals} columns of numbers. Give --columns {header[k] or k} to "
                f"search the vectors, or --skip-columns {header[k] or k} to search the columns."
            )
        found.append(k)
    return found


def _printed_vectors(cells: list[str]) -> list[str]:
    """Keep the cells that are numbers in brackets or, without brackets, several fractions."""
    cells = [cell for cell in cells if _BRACKETED.fullmatch(cell) or cell.count(".") >= 3]
    if not cells:
        return []
    bare = pc.replace_substring_regex(arrow.from_text(cells), arrow.VECTOR_WRAPPERS, " ")
    matches = pc.match_substring_regex(bare, _NUMBERS).to_pylist()
    return [cell for cell, match in zip(cells, matches, strict=True) if match]


def _check_values(
    values: list[int], vectors: list[int], types: Sequence[Any], header: Sequence[str], source: str
) -> None:
    if not values:
        raise InputError(
            f"No column of numbers is left among {listed(header, range(len(header))) or 'none'}. "
            "If the table has some, check --separator, --header, --columns and --skip-columns."
        )
    if vectors and len(values) > 1:
        raise InputError(
            f"In {source}, there are vectors in {listed(header, vectors)}. "
            "Choose one column alone with --columns."
        )
    for of in {types[k] for k in values if types[k].id not in _NUMBER_KINDS}:
        held = of.value_type if pa.types.is_dictionary(of) else of
        if held not in (*arrow.TEXT, pa.null()) and kind_of_type(held) not in (
            WHOLE,
            NUMBER,
            VECTOR,
        ):
            column = listed(header, [k for k in values if types[k] == of])
            raise InputError(f"In {source}, {column} holds no numbers but {of}. Check --columns.")


def _width(table: Any, title: str) -> int:
    """Return the length of the longest vector in a sample, or 0 if it has none."""
    return int(arrow.split_vectors(table.column(0)[:SAMPLE_ROWS], title)[0].max(initial=0))


def _describe(
    header: Sequence[str],
    values: list[int],
    labels: list[int],
    name: int | None,
    width: int | None,
    indexed: bool,
) -> str:
    if width is None:
        note = f"Took {len(values):,} column{'s' * (len(values) > 1)} as values"
        note += f": {listed(header, values, 3)}." if any(header) else "."
    else:
        note = f"Took the vectors in {listed(header, values)} as values."
    if name is not None:
        origin = "the index" if indexed and not header[name] else listed(header, [name])
        note += f" Names come from {origin}."
    if others := without(labels, [name]):
        note += f" Labels, not values: {listed(header, others)}."
    return note
