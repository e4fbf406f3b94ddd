"""Tells numbers, missing values and words apart in the cells of a table."""

import math
import re
from collections import Counter
from collections.abc import Iterable

from mspp_dask.errors import InputError

MISSING = frozenset(
    spelling
    for mark in ("", "?", ".", "-", "NA", "N/A", "NaN", "Null", "None", "#N/A", "<NA>")
    for spelling in (mark, mark.lower(), mark.upper())
)
_CONSTANTS = {"true": 1.0, "false": 0.0} | {
    sign + word: float(sign + word)
    for sign in ("", "+", "-")
    for word in ("inf", "infinity", "nan")
}


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands}'’ \u00a0\u202f]\d{{3}})+"
    digits = rf"(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[-+−]?(?:{digits})(?:[eE][-+]?\d+)?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_PLAIN = {
    decimal: str.maketrans(decimal + "−", ".-", thousands + "'’ \u00a0\u202f")
    for decimal, thousands in (".,", ",.")
}
_ORNAMENTS = "$€£¥%()<>~ \u00a0"


def to_number(cell: str, decimal: str) -> float | None:
    """The value of a stripped cell: NaN if it is missing, and None if it is a word."""
    if _NUMBER[decimal].fullmatch(cell):
        return float(cell.translate(_PLAIN[decimal]))
    return math.nan if cell in MISSING else _CONSTANTS.get(cell.lower())


def kind_of(cell: str) -> str:
    """i for a whole number, f for what is meant as any other number, t for text, or a space."""
    if cell in MISSING:
        return " "
    if cell.isdecimal():
        return "i"
    bare = cell.strip(_ORNAMENTS)
    if _NUMBER["."].fullmatch(bare) or _NUMBER[","].fullmatch(bare) or cell.lower() in _CONSTANTS:
        return "f"
    return "t"


def kind_of_column(cells: Iterable[str]) -> str:
    """The same for a column. A few words among numbers do not make it text: they are faults."""
    total: Counter[str] = Counter()
    distinct: Counter[str] = Counter()
    for cell, count in Counter(cells).items():
        kind = kind_of(cell)
        total[kind] += count
        distinct[kind] += 1
    if all(counts["t"] > counts["i"] + counts["f"] for counts in (total, distinct)):
        return "t"
    return "f" if total["f"] else "i" if total["i"] else " "


def find_decimal(cells: Iterable[str], source: str) -> str:
    """The decimal mark of some numbers."""
    votes = {".": 0, ",": 0}
    doubtful = None
    for cell in cells:
        marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
        if len(marks) == 1:
            votes[marks[0]] += 1
        elif marks and "," in cell:
            doubtful = cell
    if doubtful and not any(votes.values()):
        raise InputError(
            f"In {source}, the comma in {doubtful!r} may mark decimals or thousands. "
            "Give --decimal , for the first or --decimal . for the second."
        )
    return max(votes, key=votes.__getitem__)
