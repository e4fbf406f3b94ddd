"""The restrictions that users ask for: by group, by position, and by naming points."""

import re
from datetime import timedelta
from difflib import get_close_matches
from fractions import Fraction
from math import ceil, floor
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io import labels
from mspp_dask.io.columns import as_text
from mspp_dask.io.matrix import Matrix
from mspp_dask.search.pair_sets.restrictions import ANY_KEY, Counter, KeyRange
from mspp_dask.settings import SearchSettings

LENGTHS = {"": 1, "bp": 1, "kb": 10**3, "mb": 10**6}
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
DURATIONS = {"ns": 1, "us": 10**3, "ms": 10**6} | {unit: s * 10**9 for unit, s in _SECONDS.items()}
_AMOUNT = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?) *([a-z]*)")
CHOSEN, OTHER = 0, 1


class Within(KeyRange):
    """The pairs whose labels are equal."""

    @classmethod
    def asked_for(cls, matrices: list[Matrix], settings: SearchSettings) -> Self | None:
        if settings.within is None:
            return None
        groups = labels.label_groups(matrices, settings.within)
        return cls.of(groups, groups, groups, f"no {settings.within}")

    def count(self, ids: np.ndarray, groups: np.ndarray, rest: Counter) -> int:
        return rest(ids, _subgroups(groups, self.keys[ids]))


class Across(KeyRange):
    """The pairs whose labels differ."""

    gathers = False

    @classmethod
    def asked_for(cls, matrices: list[Matrix], settings: SearchSettings) -> Self | None:
        if settings.across is None:
            return None
        groups = labels.label_groups(matrices, settings.across)
        return cls.of(groups, groups + 1, ANY_KEY, f"no {settings.across}")

    def count(self, ids: np.ndarray, groups: np.ndarray, rest: Counter) -> int:
        return rest(ids, groups) - rest(ids, _subgroups(groups, self.keys[ids]))


def _subgroups(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    if not groups.any():
        return keys.astype(np.int64)
    return np.unique(groups << 32 | keys, return_inverse=True)[1]


class Only(KeyRange):
    """The pairs that include a chosen point."""

    gathers = False

    @classmethod
    def asked_for(cls, matrices: list[Matrix], settings: SearchSettings) -> Self | None:
        if settings.only is None:
            return None
        # Points of a second set have no neighbours of their own.
        chosen = _chosen(matrices[:1] if settings.neighbors else matrices, settings.only)
        keys = np.full(sum(matrix.shape[0] for matrix in matrices), OTHER)
        keys[chosen] = CHOSEN
        return cls.of(keys, np.where(keys == CHOSEN, CHOSEN, ANY_KEY), OTHER)

    def with_lists(self, ids: np.ndarray) -> np.ndarray:
        return ids[self.keys[ids] == CHOSEN]

    def count(self, ids: np.ndarray, groups: np.ndarray, rest: Counter) -> int:
        others = self.keys[ids] == OTHER
        return rest(ids, groups) - rest(ids[others], groups[others])


def _chosen(matrices: list[Matrix], given: Any) -> np.ndarray:
    """Return the ids of the points with these names in any set, or of these rows of the first."""
    first, count = matrices[0], matrices[0].shape[0]
    names = [np.full(m.shape[0], None) if m.names is None else m.names for m in matrices]
    if isinstance(given, str):
        whole = "," not in given or any(given in own.tolist() for own in names)
        given = [given] if whole else [part.strip() for part in given.split(",") if part.strip()]
    given = [given] if isinstance(given, Integral) else given
    given = np.asarray(given if hasattr(given, "__array__") else list(given))
    if given.ndim != 1 or not len(given) or (given.dtype == bool and len(given) != count):
        raise InputError(f"only takes some names or rows, or a mask of all {count:,}. Give those.")
    if given.dtype == bool:
        return np.flatnonzero(given)
    texts = as_text(given).tolist()
    wanted = set(texts)
    everyone = (
        [name for own in names for name in own.tolist()]
        if any(m.names is not None for m in matrices)
        else []
    )
    if not (absent := wanted.difference(everyone)):
        return np.flatnonzero([name in wanted for name in everyone])
    # Numbers are rows only where they cannot be meant as names.
    numbered = first.names is not None and any(name.isdecimal() for name in everyone[:count])
    if all(map(str.isdecimal, texts)) and not numbered:
        if max(rows := list(map(int, texts))) < count:
            return np.array(rows)
        raise InputError(f"only has row {max(rows):,}, but the last is {count - 1:,}. Check it.")
    name = next(text for text in texts if text in absent)
    close = get_close_matches(name, list(filter(None, everyone[:100_000])), n=1)
    more = f" ({len(absent) - 1:,} more are absent too)" * (len(absent) > 1)
    cure = f"Did you mean {close[0]!r}?" if close else "Remove it, or check --name-column."
    if not everyone:
        cure = "Its points have no names, so give rows from 0."
    raise InputError(f"only names {name!r}, which is no point of {first.source}{more}. {cure}")


class Apart(KeyRange):
    """The pairs whose positions differ by at least `min_apart` and at most `max_apart`.

    A key is the rank of a position. Those of variants are ranked by chromosome first.
    """

    @classmethod
    def asked_for(cls, matrices: list[Matrix], settings: SearchSettings) -> Self | None:
        if settings.min_apart is None and settings.max_apart is None:
            return None
        variants = labels.are_variants(matrices)
        if settings.position is None and not variants:
            raise InputError(
                "min_apart and max_apart need to know where each point is. "
                "Name a label of numbers or times with position."
            )
        name = settings.position or labels.POSITION
        values, known, kind = labels.label_positions(matrices, name)
        least = _amount("min_apart", settings.min_apart, kind) or Fraction(0)
        most = _amount("max_apart", settings.max_apart, kind)
        if most is not None and least > most:
            raise InputError("min_apart is more than max_apart, so no pair counts. Lower it.")
        regions = np.zeros(len(values), np.int64)
        if variants:
            regions += labels.label_groups(matrices, labels.CHROMOSOME)
            known = known & (regions != labels.NO_GROUP)

        # Rank the positions, and then the places, which are a region and such a rank in one word.
        levels, ranks = _ranked(values[known])
        places, own = _ranked(regions[known] << 32 | ranks)
        region, level = places >> 32 << 32, places & 2**32 - 1
        first = np.searchsorted(places, region | _levels_within(levels, least, False)[level])
        last = np.full(len(places), ANY_KEY)
        if most is not None:
            last = np.searchsorted(places, region | _levels_within(levels, most, True)[level]) - 1
        table = np.full((3, len(values)), -1)
        table[:, known] = own, first[own], last[own]
        reason = f"no chromosome or no {name}" if variants else f"no {name}"
        return cls.of(table[0], table[1], table[2], reason)


def _ranked(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct values in order, and the rank of each value among them."""
    order = np.argsort(values, kind="stable")  # It is quick on the sorted runs that files have.
    values, ranks = values[order], np.empty(len(values), np.int64)
    new = np.r_[True, values[1:] != values[:-1]][: len(values)]
    ranks[order] = np.cumsum(new) - 1
    return values[new], ranks


def _levels_within(levels: np.ndarray, amount: Fraction, inclusive: bool) -> np.ndarray:
    """Return for each of some ascending levels the first that is `amount` above it, or beyond."""
    if levels.dtype.kind == "i":
        gap = floor(amount) + 1 if inclusive else ceil(amount)
        if not len(levels) or gap > int(levels[-1]) - int(levels[0]):
            return np.full(len(levels), len(levels))
        offsets = (levels - levels[0]).view(np.uint64)  # These hold any difference of two.
        reached = np.searchsorted(offsets, offsets + np.uint64(gap))
        return np.where(offsets > offsets[-1] - np.uint64(gap), len(levels), reached)
    # Bisect on the difference itself, since adding the amount to a level would round otherwise.
    low, high, limit = np.arange(len(levels)), np.full(len(levels), len(levels)), float(amount)
    while (open_ := low < high).any():
        middle = (low + high) // 2
        gaps = levels.take(middle, mode="clip") - levels
        short = open_ & (gaps <= limit if inclusive else gaps < limit)
        low, high = np.where(short, middle + 1, low), np.where(short, high, middle)
    return low


def _amount(option: str, given: Any, kind: str) -> Fraction | None:
    """Return a distance exactly, in the unit of the positions. That of times is a nanosecond."""
    if given is None:
        return None
    text = str(given).strip().lower()
    if isinstance(given, timedelta | np.timedelta64):
        exact = np.timedelta64(getattr(given, "asm8", given))  # That of pandas has nanoseconds.
        text = f"{exact.astype('m8[ns]').astype(np.int64)}ns"
    elif isinstance(given, Real) and not isinstance(given, Integral):
        text = repr(float(given))
    units = LENGTHS if kind == "numbers" else DURATIONS | {"": 0}
    match = _AMOUNT.fullmatch(text)
    if not match or match[2] not in units or (Fraction(match[1]) and not units[match[2]]):
        wanted = "0 or more, as 500 or 20kb" if kind == "numbers" else "a unit, as 30s, 12h or 7d"
        raise InputError(f"{option}={given!r} is no distance between {kind}. Give {wanted}.")
    return min(Fraction(match[1]) * units[match[2]], Fraction(2**65))
