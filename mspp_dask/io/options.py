"""The options that say how to read an input."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from mspp_dask.errors import InputError
from mspp_dask.settings import READING, USUAL, Options, argument, option

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_HEADERS = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}


@dataclass(frozen=True, kw_only=True)
class TextSettings(Options):
    """How a table was saved. Whatever is left unset is taken from the file itself."""

    heading = READING

    header: str | int | None = option(
        None, str, "Whether a line names a table's columns: yes, no, or its number from 1."
    )
    separator: str | None = option(None, str, "The character between cells, or tab or space.")
    quotes: str | None = option(
        None, str, "Whether quotes enclose cells, or are plain text.", choices=("enclose", "plain")
    )
    encoding: str | None = option(None, str, "The encoding of text, such as cp1252.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("header", "separator", "encoding"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, str(getattr(self, name)))
        if self.header is not None and not str(self.header).isdecimal():
            if (header := _HEADERS.get(str(self.header).lower())) is None:
                raise InputError(
                    f"header={self.header!r} is unknown. Give yes, no or a line's number."
                )
            object.__setattr__(self, "header", header)
        if self.separator is not None:
            object.__setattr__(self, "separator", _SEPARATORS.get(self.separator, self.separator))
            if len(str(self.separator).encode()) != 1 or self.separator in '"\r\n':
                raise InputError(
                    f"separator={self.separator!r} cannot separate cells. "
                    "Give one ASCII character, or the word tab or space."
                )
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except LookupError:
                raise InputError(
                    f"encoding={self.encoding!r} is unknown. Give one such as utf-8 or cp1252."
                ) from None

    @property
    def header_line(self) -> int | None:
        """The number of the header's line: 0 if there is none, and None if it must be found."""
        if self.header is None or self.header == "yes":
            return None
        return 0 if self.header == "no" else int(self.header)


@dataclass(frozen=True, kw_only=True)
class ReadSettings(TextSettings):
    """Which part of an input is the matrix. Whatever is left unset is taken from the input."""

    heading = READING

    decimal: str | None = option(None, str, "The decimal mark in text.", choices=(".", ","))
    points: str | None = option(
        None, str, "Whether points are rows (the default) or columns.", choices=("rows", "columns")
    )
    columns: str | int | tuple[str | int, ...] | None = option(
        None, str, "Use only these columns: names, patterns or positions from 0, as a,b*,4:9."
    )
    skip_columns: str | int | tuple[str | int, ...] | None = option(
        None, str, "Leave these columns out of the matrix."
    )
    name_column: str | int | None = option(None, str, "The column that names the rows.")
    array: str | None = option(
        None, str, "Which array, sheet, layer or split to read, where the input holds several."
    )
    labels: str | tuple[str, ...] | None = option(
        None, str, "Columns that are labels, and not values, wherever an input has them."
    )
    text: str | int | bool | None = option(
        None,
        str,
        "The points are the texts in this column. Without a column (in Python, True) they are "
        "the lines of a file, or a list of strings.",
        group=USUAL,
    )
    missing_values: str | float | tuple[str | float, ...] | None = option(
        None, str, "Values that mean missing, as 0 or -999,-9."
    )
    packed: bool = option(False, bool, "The values are unsigned integers that hold bits.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.labels is not None:
            labels = self.labels.split(",") if isinstance(self.labels, str) else self.labels
            object.__setattr__(self, "labels", tuple(str(name).strip() for name in labels))
        if self.text is False or str(self.text).lower() == "true":
            object.__setattr__(self, "text", bool(self.text) or None)
        if self.text is not None:
            for name in ("columns", "skip_columns", "missing_values", "decimal"):
                if getattr(self, name) is not None:
                    raise InputError(f"{name} applies to numbers, and not to text. Drop it.")
            if self.points == "columns" or self.packed:
                raise InputError("Texts are the cells of one column. Drop points and packed.")
        if self.array is not None:
            object.__setattr__(self, "array", str(self.array))
        for name in ("columns", "skip_columns"):
            if isinstance(given := getattr(self, name), Iterable) and not isinstance(given, str):
                object.__setattr__(self, name, tuple(given))
        if self.packed and self.missing_values is not None:
            raise InputError("Packed bits cannot be missing. Drop missing_values, or packed.")
        if (given := self.missing_values) is not None:
            items: Any = given.split(",") if isinstance(given, str) else given
            items = items if isinstance(items, Iterable) else [items]
            object.__setattr__(self, "missing_values", tuple(str(item).strip() for item in items))

    @property
    def describe_table(self) -> bool:
        """Whether any option is given that says how to read the cells or columns of a table."""
        given = self.header, self.separator, self.quotes, self.decimal, self.name_column, self.text
        return any(each is not None for each in (*given, self.columns, self.skip_columns))

    @property
    def missing_numbers(self) -> tuple[float, ...]:
        """The numbers among `missing_values`."""
        return tuple(code for code in self._missing_codes() if not isinstance(code, str))

    @property
    def missing_words(self) -> tuple[str, ...]:
        """The rest of `missing_values`, which only the cells of a table can hold."""
        return tuple(code for code in self._missing_codes() if isinstance(code, str))

    def _missing_codes(self) -> Iterator[float | str]:
        for text in cast(tuple[str, ...], self.missing_values or ()):
            try:  # Integers stay exact, since a code may be the largest int64.
                yield int(text) if text.lstrip("+-").isdecimal() else float(text)
            except ValueError:
                yield text


@dataclass(frozen=True, kw_only=True)
class RecordingSettings(Options):
    """How a table of time series is laid out."""

    heading = READING

    series_by: Any = option(
        None,
        str,
        "The label that tells apart the series in one table.",
        accepts="str or array of shape (n_values,)",
    )
    time: str | None = option(
        None,
        str,
        "The columns that give the time, as date,hour; by default those that look like it. "
        "With none, rows are consecutive readings.",
    )
    time_format: str | None = option(
        None, str, "How times are written, as %d/%m/%Y; or s, ms, us or ns for a count since 1970."
    )
    timezone: str | None = option(None, str, "The zone of local times, such as Europe/Paris.")


@dataclass(frozen=True)
class MatrixInput(Options):
    """The first argument of every function that reads a matrix."""

    data: Any = field(
        metadata=argument(
            Path,
            "The matrix, with a point in each row: a file, a store, a URL, or several files as a "
            "folder, a glob or a list. In Python also an array, a tensor, a frame or a dataset.",
            accepts="path, URL, list of paths, array or table of shape (n_points, n_attributes)",
            key="input",
        )
    )
