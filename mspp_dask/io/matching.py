"""Matching by name: the attributes of two sets, and values that users give for named things.

Names that are given but cannot be matched are refused. They are never replaced by position.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.mapped import take_attributes
from mspp_dask.io.matrix import Matrix

ABSENT = -1
SHOWN = 3


def match_names(
    wanted: Sequence[Hashable], given: Sequence[Hashable], wanted_in: str, given_in: str
) -> np.ndarray:
    """Return the position in `given` of each name in `wanted`, or `ABSENT`.

    Equal lists match one to one, even if names repeat. Otherwise it is an error if no name is
    shared, or if a shared name repeats on either side. `wanted_in` and `given_in` say where the
    names come from, for those messages.

    >>> match_names(["a", "b", "c"], ["c", "a"], "the input", "the table").tolist()
    [1, -1, 0]
    """
    if list(wanted) == list(given):
        return np.arange(len(wanted))
    places = {name: place for place, name in enumerate(given)}
    shared = places.keys() & set(wanted)
    if len(wanted) and len(given) and not shared:
        raise InputError(
            f"There are names such as {given[0]!r} in {given_in}, but names such as {wanted[0]!r} "
            f"in {wanted_in}, and none is in both. Use the same names, and check which axis is "
            "which (--points). To match by order, give one of them without names."
        )
    for names, where in (wanted, wanted_in), (given, given_in):
        repeated = (name for name, times in Counter(names).items() if times > 1 and name in shared)
        if (name := next(repeated, None)) is not None:
            raise InputError(
                f"The name {name!r} occurs more than once in {where}, so it cannot be matched. "
                "Make the names unique, or give the same names in the same order."
            )
    return np.array([places.get(name, ABSENT) for name in wanted], np.int64)


def sample_keys(matrix: Matrix) -> list[tuple[str, str]] | None:
    """The family and individual ID of each attribute, if the attributes are PLINK's samples."""
    families, names = matrix.attribute_labels.get("family"), matrix.attribute_names
    if not matrix.genotypes or families is None or names is None:
        return None
    return list(zip(map(str, families), names.tolist(), strict=True))


def match_attributes(first: Matrix, second: Matrix, shared_only: bool = False) -> list[Matrix]:
    """Return both sets with the same attributes, in the order of the first. Nothing is read.

    If either set has no names for its attributes, they are taken in order.
    """
    if (names := attribute_keys(first, second)) is None:
        if shared_only:
            raise InputError(
                f"shared_only matches attributes by name, but {first.source} and {second.source} "
                "do not both name theirs. Add names, or drop shared_only."
            )
        return [first, second]
    sources = f"the attributes of {first.source}", f"those of the second set, {second.source}"
    places = match_names(*names, *sources)
    shared = np.flatnonzero(places != ABSENT)
    unshared = [
        np.setdiff1d(np.arange(len(own)), used)
        for own, used in zip(names, (shared, places), strict=True)
    ]
    differences = "; ".join(
        f"only the {side} has {_listed([own[k] for k in alone])}"
        for side, own, alone in zip(("first", "second"), names, unshared, strict=True)
        if len(alone)
    )
    if differences and not shared_only:
        cure = f"; a search can also use the {len(shared):,} that both have, with --shared-only"
        if 2 * len(shared) < min(map(len, names)):
            cure = f", as only {len(shared):,} are in both"
        raise InputError(
            f"{first.source} and {second.source} do not have the same attributes: {differences}. "
            f"Correct the names{cure}."
        )
    if differences:
        note = f"Used the {len(shared):,} attributes that both sets have; {differences}."
        second = replace(second, notes=(*second.notes, note))
    elif names[0] != names[1]:
        note = "Matched the attributes of the two sets by name, as their order differs."
        second = replace(second, notes=(*second.notes, note))
    return [take_attributes(first, shared), take_attributes(second, places[shared])]


def attribute_keys(first: Matrix, second: Matrix) -> tuple[list, list] | None:
    """What identifies the attributes of each set, or None if they go by position."""
    if (mine := sample_keys(first)) and (theirs := sample_keys(second)):
        return mine, theirs
    names: list[list] = [
        [] if each.attribute_names is None else each.attribute_names.tolist()
        for each in (first, second)
    ]
    if not any(names):
        return None
    # The labels 0, 1, 2... are what pandas gives to columns that have no names.
    numbers = [list(map(str, range(max(map(len, names)))))] * 2
    unnamed = [own in ([], default) for own, default in zip(names, numbers, strict=True)]
    if not any(unnamed):
        return names[0], names[1]
    if not all(unnamed) and sorted(names[unnamed.index(False)]) == sorted(numbers[0]):
        if all(names):
            return names[0], names[1]
        raise InputError(
            f"The columns of {(first, second)[unnamed.index(False)].source} are numbered out of "
            "order, and those of the other set have no names. Sort them, or name both."
        )
    return None


def _listed(names: list) -> str:
    more = f" and {len(names) - SHOWN:,} more" if len(names) > SHOWN else ""
    return ", ".join(map(repr, names[:SHOWN])) + more
