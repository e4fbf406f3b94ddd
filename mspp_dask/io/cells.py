"""Tells numbers, missing values and words apart in the cells of a table."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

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
# The start of a vector that is written as text. An interval such as [0,10] is not one.
VECTOR = re.compile(r"\[\s*(?:(?:[-+.\deE]+[,\s]+){2}[-.\d]|-?\d\.\d+, -?\d\.\d+\])")
TWO_READINGS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_ALL_PLAIN = re.compile(r"(?:-?\d++(?:[.,]\d++)?(?:e[-+]?\d++)?\0)++")
ENOUGH_VOTES = 1000
_ORNAMENTS = "$€£¥%()<>~ \u00a0"


def to_number(cell: str, decimal: str) -> float | None:
    """The value of a stripped cell: NaN if it is missing, and None if it is a word."""
    if _NUMBER[decimal].fullmatch(cell):
        return float(cell.translate(_PLAIN[decimal]))
    return math.nan if cell in MISSING else _CONSTANTS.get(cell.lower())


def kind_of(cell: str) -> str:
    """Classify a cell: "i" for an integer, "f" for another number, "t" for text, " " if missing.

    A cell such as `12%` or `<0.1` counts as a number, so that it is reported and not passed over.
    """
    if cell in MISSING:
        return " "
    if cell.removeprefix("-").isdecimal():
        return "i"
    bare = cell.strip(_ORNAMENTS).removesuffix("-")
    if _NUMBER["."].fullmatch(bare) or _NUMBER[","].fullmatch(bare) or cell.lower() in _CONSTANTS:
        return "f"
    return "t"


def is_number(cell: str) -> bool:
    return kind_of(cell) in "if"


def kind_of_column(cells: Iterable[str]) -> str:
    """Classify a column as `kind_of` does a cell. It is text only if most of its cells are."""
    cells = [cell for cell in cells if cell not in MISSING]
    if _ALL_PLAIN.fullmatch(text := "\0".join([*cells, ""])):  # A shortcut for wide tables.
        return "f" if "." in text or "," in text or "e" in text else "i"
    total: Counter[str] = Counter()
    distinct: Counter[str] = Counter()
    for cell, count in Counter(cells).items():
        kind = kind_of(cell)
        total[kind] += count
        distinct[kind] += 1
    if all(counts["t"] > counts["i"] + counts["f"] for counts in (total, distinct)):
        return "t"
    return "f" if total["f"] else "i" if total["i"] else " "


def find_decimal(columns: Sequence[Sequence[str]], source: str) -> str:
    """Find the decimal mark of some columns of numbers, or refuse them if it is ambiguous."""
    votes = {".": 0, ",": 0}
    doubtful = []
    for column in columns:
        if max(votes.values()) > ENOUGH_VOTES:
            break
        if not (marked := [cell for cell in column if "." in cell or "," in cell]):
            continue
        either = [cell for cell in marked if TWO_READINGS.fullmatch(cell)]
        for cell in set(marked).difference(either):
            for mark, pattern in _NUMBER.items():
                votes[mark] += bool(pattern.fullmatch(cell))
        # 1.234 is a fraction, unless it stands among whole numbers that stop short of 1000.
        whole = [len(cell.lstrip("-0")) for cell in column if cell.lstrip("-").isdecimal()]
        among_counts = len(either) > 1 and 0 < max(whole, default=0) < 4
        doubtful += [cell for cell in either if "," in cell or among_counts]
    if doubtful and not any(votes.values()):
        mark, other = (",", ".") if "," in doubtful[0] else (".", ",")
        raise InputError(
            f"In {source}, the mark in {doubtful[0]!r} may set off decimals or thousands. "
            f"Give --decimal {mark} for the first or --decimal {other} for the second."
        )
    return max(votes, key=votes.__getitem__)


def has_bare_fractions(column: Sequence[str], decimal: str) -> bool:
    """Whether a column has fractions, none of which sets off its thousands."""
    if ("," if decimal == "." else ".") not in (text := "".join(column)):
        return decimal in text
    fractions = "".join(cell for cell in column if decimal in cell)
    return bool(fractions) and ("," if decimal == "." else ".") not in fractions
