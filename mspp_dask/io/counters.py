"""Tells columns that count or identify rows from columns that measure them, by their values.

Taken as a coordinate, a row number outweighs all the others, and it may have any heading.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

FEW_ROWS = 16  # Below this, a column such as 1, 2, 3 is as likely to be an example's values.
MANY_ROWS = 100
MANY_COLUMNS = 8
MOST_KEYS = 3  # More columns of distinct whole numbers than this are a table of counts.
UNLIKELY_REPEATS = 20  # Where chance would give this many repeats and there is none, it is a key.


class Verdict(NamedTuple):
    """Positions among the columns that were judged."""

    counters: list[int]
    doubtful: list[int]  # These could be either, and would decide the answer as values.


def numbered_family(header: Sequence[str]) -> list[bool]:
    """Mark the headings in the largest family such as e0, e1, e2, if it has many members."""
    stems = re.sub(r"\d+", "\0", "\1".join(header)).split("\1")[: len(header)]
    counts = Counter(stem for stem in stems if "\0" in stem)
    stem, size = counts.most_common(1)[0] if counts else ("", 0)
    return [size >= MANY_COLUMNS and each == stem for each in stems]


def is_whole(sample: np.ndarray) -> np.ndarray:
    """Mark the columns that hold some numbers, all of them whole."""
    present = np.isfinite(sample)
    return present.any(axis=0) & ((np.floor(sample) == sample) | ~present).all(axis=0)


def find_counters(sample: np.ndarray, in_family: np.ndarray, family_size: int) -> Verdict:
    """Judge the numeric columns of a table from its first rows.

    `in_family` marks the columns whose headings belong to a numbered family, which has
    `family_size` members in the whole table. Where those hold fractions, they are the coordinates
    of one vector, and whole numbers beside them stand out.
    """
    rows, width = sample.shape
    whole = is_whole(sample)
    wide = (~whole).sum() >= max(MANY_COLUMNS, 2 * int(whole.sum()))
    if rows < (3 if wide else FEW_ROWS) or not whole.any():
        return Verdict([], [])
    vector = in_family & ~whole
    beside_vector = whole & ~in_family & (np.count_nonzero(vector) >= MANY_COLUMNS)
    # A key or a counter has a value in nearly every row, and few of them are the same.
    distinct = 1 + np.count_nonzero(np.diff(np.sort(sample[:FEW_ROWS], axis=0), axis=0), axis=0)
    present = np.isfinite(sample)
    varied = (distinct >= 0.7 * min(rows, FEW_ROWS)) & (present.mean(axis=0) >= 0.9)
    full = {int(k): sample[present[:, k], k] for k in np.flatnonzero(whole & varied)}
    keys = [k for k, column in full.items() if len(np.unique(column)) == len(column)]
    counters = [
        k
        for k, column in full.items()
        if _counts_up(column)
        or (k in keys and rows >= FEW_ROWS and (beside_vector[k] or _never_repeats(column)))
    ]
    if 2 * len(counters) > width:  # A grid, or a table of ranks.
        return Verdict([], [])
    if counters and width == 2:  # A row number and a value, or x and y.
        return Verdict([], counters)

    with np.errstate(all="ignore"):
        masked = np.ma.masked_invalid(sample)
        spreads, squares = masked.std(axis=0).filled(0), (masked**2).mean(axis=0).filled(0)
    beside = [k for k in np.flatnonzero(beside_vector).tolist() if k not in counters]
    doubtful = [k for k in beside if squares[k] > squares[vector].mean() * family_size]
    keys = [k for k in keys if k not in counters]
    others = np.delete(spreads, counters + keys)
    if rows >= FEW_ROWS and len(keys) <= min(MOST_KEYS, len(others)):
        for k in keys:
            # The more that speaks for a key, the less it need stand out from the other columns.
            rising = np.all(np.diff(full[k]) > 0)
            many = rows >= MANY_ROWS or len(others) >= MANY_COLUMNS
            factor = 3 if rising else 10 if wide else 100 if many else np.inf
            doubtful += [k] * bool(spreads[k] / factor > others.max() > 0)
    # The key of a group of rows, such as the document that several passages come from.
    rest = np.delete(np.arange(width), counters)
    k = int(rest[spreads[rest].argmax()])
    if whole[k] and spreads[k] > 100 * np.sort(spreads[rest])[-2] > 0:
        runs = 1 + np.count_nonzero(np.diff(sample[:, k]))
        doubtful += [k] * bool(FEW_ROWS <= runs == len(np.unique(sample[:, k])) < 0.9 * rows)
    return Verdict(counters, sorted(set(doubtful)))


def _counts_up(column: np.ndarray) -> bool:
    """Whether nearly every step is the same. Joined tables may start again or repeat a row."""
    steps = np.diff(column)
    usual = np.median(steps)
    return bool(usual != 0 and np.mean(steps == usual) >= 0.9)


def _never_repeats(distinct: np.ndarray) -> bool:
    """Whether distinct whole numbers fill their range too densely to be distinct by chance."""
    count, span = len(distinct), np.ptp(distinct) + 1
    return bool(span == count or count * (count - 1) / 2 / span >= UNLIKELY_REPEATS)
