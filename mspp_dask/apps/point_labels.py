"""Labels that options name or give as arrays, and those that a table of pairs carries."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np

from mspp_dask.apps.base import Call
from mspp_dask.errors import InputError
from mspp_dask.io import labels
from mspp_dask.io.columns import as_text
from mspp_dask.io.matrix import Matrix, is_a
from mspp_dask.settings import PairChoice, SearchSettings, option

LABEL_OPTIONS = ("within", "across", "position")


@dataclass(frozen=True, kw_only=True)
class CarrySettings(PairChoice):
    """For applications whose table has pairs."""

    heading = PairChoice.heading

    carry: Any = option(
        None,
        str,
        "Add LABEL_i and LABEL_j to the table for these labels, as a,b. Variants carry their "
        "chromosome and position unless this is given.",
        accepts="str, list of str, or mapping of names to arrays",
    )

    @property
    def carried_names(self) -> tuple[str, ...]:
        given = self.carry.split(",") if isinstance(self.carry, str) else self.carry
        names = () if given is None else tuple(given)
        if not all(isinstance(name, str) for name in names):
            raise InputError("carry takes names of labels. Give an array as {name: array}.")
        return tuple(filter(None, map(str.strip, names)))

    @property
    def label_names(self) -> tuple[str, ...]:
        return super().label_names + self.carried_names


def attach_labels(call: Call[Any], sets: list[Matrix]) -> tuple[list[Matrix], SearchSettings]:
    """Return the sets with the arrays that options give as labels, and settings that name those."""
    settings, carry = call.settings.search(), getattr(call.settings, "carry", None)
    given, names = dict(carry) if isinstance(carry, Mapping) else {}, dict[str, Any]()
    for key in LABEL_OPTIONS:
        if not isinstance(value := getattr(settings, key), str | None):
            names[key] = f"label in {key}"
            given[names[key]] = value
    if not given:
        return sets, settings
    data = [call.data, getattr(call.settings, "against", None)]
    arrays = {name: _for_each_set(value, name, sets, data) for name, value in given.items()}
    labelled = []
    for side, matrix in enumerate(sets):
        own: Any = MappingProxyType({name: parts[side] for name, parts in arrays.items()})
        labelled.append(replace(matrix, labels=ChainMap(own, matrix.labels)))  # type: ignore[arg-type]
    return labelled, replace(settings, **names)


def _for_each_set(given: Any, what: str, sets: list[Matrix], data: list[Any]) -> list[np.ndarray]:
    if not hasattr(given, "__len__"):
        raise InputError(
            f"The {what} is {given!r}. Give a column's name, or a value for each point."
        )
    if len(sets) == 1:
        given = [given]
    elif not (isinstance(given, tuple | list) and len(given) == 2 and np.ndim(given[0])):
        if len(given) != sum(matrix.shape[0] for matrix in sets):
            raise InputError(f"With against, the {what} needs an array for each set. Give (a, b).")
        return np.split(_array(given, what), [sets[0].shape[0]])
    return [_lined_up(*each, what) for each in zip(given, sets, data, strict=False)]


def _lined_up(given: Any, matrix: Matrix, data: Any, what: str) -> np.ndarray:
    """Put a label in the order of the points. A mapping or a Series is matched by name."""
    count, by_name = matrix.shape[0], isinstance(given, Mapping)
    if is_a(given, "pandas", "Series"):  # These two cases are quick, and keep the type.
        own = is_a(data, "pandas", "DataFrame") and given.index.equals(data.index)
        by_name = not (own or (matrix.names is None and np.array_equal(given.index, range(count))))
    if by_name:
        from mspp_dask.apps.labels import line_up

        given = line_up(given, matrix.names, count, f"values of the {what}", "points", data)
    if len(values := _array(given, what)) != count:
        raise InputError(
            f"The {what} has {len(values):,} values for {count:,} points. Give one for each."
        )
    return values


def _array(given: Any, what: str) -> np.ndarray:
    """Return NumPy's numbers and times as they are, and the rest as text, which rounds nothing."""
    if np.ndim(given[:1] if isinstance(given, list | tuple) else given) != 1:
        raise InputError(f"The {what} is not a list of values. Give one value for each point.")
    if isinstance(given, np.ma.MaskedArray):
        given = given.tolist()
    if isinstance(dtype := getattr(given, "dtype", None), np.dtype) and dtype.kind in "biufmM":
        return np.asarray(given)
    if hasattr(given, "isna"):  # From pandas.
        given = [None if null else x for x, null in zip(given.tolist(), given.isna(), strict=True)]
    items = given.to_pylist() if hasattr(given, "to_pylist") else list(given)
    kinds = set(map(type, items))
    if kinds in ({int}, {float}) and (values := np.array(items)).dtype.kind == (
        "i" if kinds == {int} else "f"
    ):
        return values
    if float in kinds:  # 1 and 1.0 are one label.
        items = [
            int(x) if type(x) is float and x.is_integer() and abs(x) < 2**53 else x for x in items
        ]
    return as_text(items)


def carried_labels(
    settings: CarrySettings, left: Matrix, right: Matrix
) -> dict[str, tuple[Any, Any]]:
    """Return each label that the table carries, for all points i and for all points j.

    A label that only one of two sets has is empty for the other. `file` and `row` come first, and
    are None for a set that is not in several files.
    """
    names = settings.carried_names
    if settings.carry is None and labels.are_variants([left, right]):
        names = labels.CHROMOSOME, labels.POSITION

    def column(matrix: Matrix, name: str) -> Any:
        if name in matrix.labels or not (name in left.labels or name in right.labels):
            return labels.label_column(matrix, name)
        return np.full(matrix.shape[0], "", object)

    origins = left.origins, right.origins
    return {key: (origins[0].get(key), origins[1].get(key)) for key in origins[0] | origins[1]} | {
        name: (own := column(left, name), own if right is left else column(right, name))
        for name in names
    }
